"""The step in which an agent's model is asked."""
