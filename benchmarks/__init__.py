"""Measurements behind docs/. Run one as `python -m benchmarks.NAME`."""
