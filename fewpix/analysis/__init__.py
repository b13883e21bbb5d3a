"""Intervals, tests and rankings over episodes. Nothing here knows a kind of experiment."""
