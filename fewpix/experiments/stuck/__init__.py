"""`stuck`: pixels that stay the same for a whole game, as on a damaged sensor."""
