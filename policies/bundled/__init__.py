"""Small policies that ship with fewpix; `fewpix_policies.training` makes them."""
