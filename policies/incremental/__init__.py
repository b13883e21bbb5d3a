"""Fast queries: only the differences that a candidate causes are pushed through the network."""
