"""Makes policies from live torch modules, and converts them to Networks where that is possible."""
