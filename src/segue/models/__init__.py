"""Models: `Model` adds settings to a name, and the rest is what you need to write a `Provider` of your own."""

from .._kernel.errors import AttachmentRefused
from .._kernel.messages import Citation, HostedUse, Message, Opaque, Tokens, ToolCall, Wait
from ._model import Model
from ._protocol import OutputSpec, Provider, RawCall, Reply, Request, ToolSpec

__all__ = [
    "AttachmentRefused",
    "Citation",
    "HostedUse",
    "Message",
    "Model",
    "Opaque",
    "OutputSpec",
    "Provider",
    "RawCall",
    "Reply",
    "Request",
    "Tokens",
    "ToolCall",
    "ToolSpec",
    "Wait",
]
