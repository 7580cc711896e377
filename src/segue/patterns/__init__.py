"""The standard ways to arrange a team. Each gives an `Agent` or a `Flow`, so each can be a member of another.

They use segue's public names alone: copy one and change it.
"""

from ._agents import deep_agent, supervisor, swarm
from ._flows import Branch, debate, loop, parallel, pipeline, race

__all__ = ["Branch", "debate", "deep_agent", "loop", "parallel", "pipeline", "race", "supervisor", "swarm"]
