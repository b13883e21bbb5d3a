"""Stored runs: the folder format, and the workers that fill it. Nothing here knows a kind of experiment."""
