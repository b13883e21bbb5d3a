"""Where frames come from: Atari games, or the user's own gymnasium environment."""
