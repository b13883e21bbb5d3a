"""Stored runs: the folder format, the workers that fill it, and the reader."""
