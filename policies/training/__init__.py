"""How the bundled agents are made: by Double DQN, or by distilling a trained policy. See docs/reference/training.md."""
