"""What steps share: calls to models, tools and users' callbacks, pauses, and what travels along an edge."""
