"""`harden`: trains a repair filter for an agent, and checks what it costs in clean play."""
