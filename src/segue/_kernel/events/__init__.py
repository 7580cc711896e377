"""The journal's vocabulary. An event is a fact: what was decided is stored, so a deploy changes only the future.

Stored journals depend on these names and fields. A field may be added with a default, and none renamed or removed.
"""

from .agents import (
    Asked,
    Climbed,
    Concluded,
    Delta,
    Failed,
    Finished,
    Guarded,
    Intercepted,
    Joined,
    Limited,
    Moved,
    Replied,
    Routed,
    Summarized,
    Withheld,
)
from .base import SETTLEMENTS, Durable, Event, Settlement, Status, TaskEnding, Until, Verdict
from .calls import (
    Called,
    Decided,
    Deferred,
    Delegated,
    Emitted,
    Endorsed,
    Late,
    Paused,
    Recalled,
    Reported,
    Settled,
    Started,
    Steered,
    Won,
)
from .inbox import Dropped, Fired, Heard, Imported, Posted, Received, Released, Said, Seated, Taken
from .turns import (
    Began,
    Cancelled,
    Delivered,
    Ended,
    Erased,
    Extended,
    Forked,
    Opened,
    Redacted,
    Renamed,
    Resumed,
    Spent,
)

Stored = (
    Opened | Redacted | Forked | Renamed | Received | Began | Resumed | Cancelled | Ended | Routed | Guarded | Asked
    | Replied | Summarized | Called | Started | Delegated | Settled | Late | Paused | Decided | Joined | Moved
    | Finished | Failed | Climbed | Spent | Emitted | Withheld | Concluded | Extended | Delivered | Posted | Fired
    | Dropped | Imported | Heard | Seated | Taken | Said | Released | Endorsed | Steered | Deferred | Recalled
    | Reported | Won | Intercepted | Limited
)  # fmt: skip
AnyEvent = Stored | Delta | Erased
"""For type checkers, which can narrow a union by its `kind` and cannot narrow a base class."""

__all__ = [
    "SETTLEMENTS",
    "AnyEvent",
    "Asked",
    "Began",
    "Called",
    "Cancelled",
    "Climbed",
    "Concluded",
    "Decided",
    "Deferred",
    "Delegated",
    "Delivered",
    "Delta",
    "Dropped",
    "Durable",
    "Emitted",
    "Ended",
    "Endorsed",
    "Erased",
    "Event",
    "Extended",
    "Failed",
    "Finished",
    "Fired",
    "Forked",
    "Guarded",
    "Heard",
    "Imported",
    "Intercepted",
    "Joined",
    "Late",
    "Limited",
    "Moved",
    "Opened",
    "Paused",
    "Posted",
    "Recalled",
    "Received",
    "Redacted",
    "Released",
    "Renamed",
    "Replied",
    "Reported",
    "Resumed",
    "Routed",
    "Said",
    "Seated",
    "Settled",
    "Settlement",
    "Spent",
    "Started",
    "Status",
    "Steered",
    "Stored",
    "Summarized",
    "Taken",
    "TaskEnding",
    "Until",
    "Verdict",
    "Withheld",
    "Won",
]
