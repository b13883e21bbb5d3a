"""Experiments: each is a settings class that splits into units of work and summarises their records."""
