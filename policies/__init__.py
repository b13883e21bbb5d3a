"""Networks, checkpoint readers and fast queries for fewpix, loaded through entry points."""
