"""From a run's records to its rows and findings, one module per kind of experiment."""
