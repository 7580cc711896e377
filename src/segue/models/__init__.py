"""Models: `Model` adds settings to a name, and the rest is what you need to write a `Provider` of your own."""

from .._kernel.errors import AttachmentRefused
from .._kernel.messages import Message, Opaque, Tokens, ToolCall
from ._model import Model
from ._protocol import Citation, HostedUse, OutputSpec, Provider, RawCall, Reply, Request, ToolSpec, Wait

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
