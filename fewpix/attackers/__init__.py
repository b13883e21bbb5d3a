"""What attacks one frame: the few-pixel search, the forced action and the exhaustive scan."""
