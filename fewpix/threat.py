"""What an attacker can change. A Threat is the only place where a candidate becomes pixels."""

PAINTS = ("replace", "add")
CHANNELS = ("all", "newest")
VALUES = ("any", "extreme")
SURFACES = ("frame", "screen")
FEEDBACKS = ("probabilities", "action")
