"""`compare-optimizers`: every contestant searches the same frames of the same clean games."""
