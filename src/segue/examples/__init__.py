"""Teams to run and to learn from. Each has `app`, suggested `OPENINGS` and a `SAMPLE` customer's messages."""

NAMES = ("travel", "support", "aml", "research")
