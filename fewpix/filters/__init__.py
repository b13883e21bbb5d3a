"""What stands between the screen and the agent: its own resizing, and defences."""
