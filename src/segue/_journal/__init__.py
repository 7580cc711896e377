"""Reading and writing conversations. Nothing here knows an agent, a tool or a model."""
