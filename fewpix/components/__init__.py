"""From `name(key=value)` or an object to fresh optimizers, initializers, objectives and triggers."""
