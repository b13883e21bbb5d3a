"""What the kinds of experiment share, and then one folder for each kind. `catalogue.py` lists the kinds."""
