"""Live torch modules: how to call them, and whether they are a Network in disguise."""
