"""Trains the bundled agents by Double DQN. See docs/reference/training.md."""
