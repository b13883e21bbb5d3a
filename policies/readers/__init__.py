"""Checkpoint formats, read into a Network without running any of their code."""
