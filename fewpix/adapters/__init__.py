"""Base classes that fit a search method or a toolkit's algorithm to the Optimizer protocol."""
