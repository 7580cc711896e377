"""segue: a durable, auditable runtime for teams of LLM agents."""

from importlib import import_module as _import_module

from . import events, guards, views
from ._kernel.budget import Budget, Usage
from ._kernel.content import File, Image, Text
from ._kernel.errors import (
    Busy,
    ContextTooLong,
    DefinitionError,
    Incompatible,
    InvalidInput,
    MissingExtra,
    ModelError,
    NotFound,
    NotPending,
    OutcomeUnknown,
    SegueError,
    StepFailed,
    StoreError,
    ToolError,
    TurnFailed,
)
from ._kernel.messages import Message
from ._kernel.pauses import Pause
from ._kernel.transcript import Line
from ._runtime.blocking import run
from ._runtime.conversation import Conversation
from ._runtime.flows.context import Attempt, FlowContext
from ._runtime.runtime import Runtime
from ._runtime.setup import Clash, Compaction, Origin
from ._runtime.turn import Turn
from ._team.agents import Agent, Flow, Person, flow
from ._team.context import Context
from ._team.edges import Brief, Edge, ask_human, delegate, detour, handoff, retry, take_back
from ._team.middleware import Middleware
from ._team.router import Router
from ._team.routing import Route, Routing
from ._team.tools import BreakLoop, Exit, Tool, ask_user, tool
from .models._model import Model

__all__ = [
    "Agent",
    "Attempt",
    "BreakLoop",
    "Brief",
    "Budget",
    "Busy",
    "Clash",
    "Compaction",
    "Context",
    "ContextTooLong",
    "Conversation",
    "DefinitionError",
    "Edge",
    "Exit",
    "File",
    "Flow",
    "FlowContext",
    "Image",
    "Incompatible",
    "InvalidInput",
    "Line",
    "Message",
    "Middleware",
    "MissingExtra",
    "Model",
    "ModelError",
    "NotFound",
    "NotPending",
    "Origin",
    "OutcomeUnknown",
    "Pause",
    "Person",
    "Route",
    "Router",
    "Routing",
    "Runtime",
    "SegueError",
    "StepFailed",
    "StoreError",
    "Text",
    "Tool",
    "ToolError",
    "Turn",
    "TurnFailed",
    "Usage",
    "ask_human",
    "ask_user",
    "delegate",
    "detour",
    "events",
    "flow",
    "guards",
    "handoff",
    "retry",
    "run",
    "take_back",
    "tool",
    "views",
]


def __getattr__(name: str) -> object:
    """`segue.testing` and its like are loaded when they are first used."""
    if name in ("testing", "patterns", "mcp", "a2a", "otel", "server", "cluster"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
