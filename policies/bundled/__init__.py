"""Small distilled policies that ship with fewpix; `fewpix_policies.distill` trains them."""
