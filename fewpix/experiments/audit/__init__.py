"""`audit`: a fixed set of attacks, and the lowest return that any of them leaves."""
