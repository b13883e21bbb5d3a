"""The threats beyond one frame. The paper's own, which they build on, is in `fewpix/painting.py`."""
