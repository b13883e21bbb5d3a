"""Where frames come from: Atari games or the user's own environment, their starts, and the one play loop."""
