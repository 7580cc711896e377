"""How a command becomes events, and how the loop is then run."""
