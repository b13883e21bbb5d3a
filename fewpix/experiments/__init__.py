"""What the kinds of experiment share, and then one folder for each kind."""
