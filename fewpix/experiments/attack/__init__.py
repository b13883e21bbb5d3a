"""`attack`: whole games under attack, each beside a clean game from the same start."""
