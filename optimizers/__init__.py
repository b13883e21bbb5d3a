"""Search methods for fewpix, one module each, loaded through entry points."""
