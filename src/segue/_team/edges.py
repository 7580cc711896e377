"""The three ways to move control, their payloads, and the rungs of their failure ladders."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypedDict, Unpack

from pydantic import BaseModel, ConfigDict, Field

from .._kernel.budget import Budget
from .._kernel.errors import DefinitionError
from ..views._choose import View
from .agents import Agent, Flow, as_tool
from .tools import Condition, OnMessage, frozen


class Brief(BaseModel):
    """What the receiver needs in order to do the job."""

    model_config = ConfigDict(defer_build=True)

    goal: str = Field(description="What is to be achieved.")
    confirmed_facts: list[str] = Field(default=[], description="What is known already, and need not be asked again.")
    open_questions: list[str] = Field(default=[], description="What is still to be found out.")
    allowed_tools: list[str] | None = Field(
        default=None, description="The only tools that may be used. Leave out for all."
    )
    priority: str = Field(default="normal", description="How urgent it is: low, normal, high or urgent.")
    expected_format: str = Field(default="", description="The form that the answer should take.")


@dataclass(frozen=True, slots=True)
class Retry:
    attempts: int
    delay: float


@dataclass(frozen=True, slots=True)
class AskHuman:
    question: str


@dataclass(frozen=True, slots=True)
class TakeBack:
    pass


def retry(n: int = 1, *, delay: float = 0.1) -> Retry:
    """For `on_failure=`: try the failed step up to `n` more times. The wait starts near `delay` seconds and doubles."""
    if type(n) is not int or n < 0 or not isinstance(delay, (int, float)) or not delay >= 0:
        raise DefinitionError(f"retry({n!r}, delay={delay!r}) needs a count and a number of seconds, both 0 or more.")
    return Retry(n, delay)


def ask_human(question: str = "") -> AskHuman:
    """For `on_failure=`: pause with `question`, and take a reviewer's `answer` as the result."""
    return AskHuman(question)


def take_back() -> TakeBack:
    """For `on_failure=`: give the conversation back to the sender, undo changes to the state, and say what failed."""
    return TakeBack()


Rung = Retry | AskHuman | TakeBack | Agent | Flow | str | Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False)
class Edge:
    """Made by `handoff`, `detour` or `delegate`."""

    kind: Literal["handoff", "detour", "delegate"]
    target: Agent | Flow | str
    _: KW_ONLY
    name: str = ""
    description: str = ""
    payload: Any = None
    view: View | None = None
    when: Condition | None = None
    on_transfer: Callable[..., Any] | None = None
    approval: bool | Condition = False
    on_message: OnMessage = "withdraw"
    deadline: float | None = None
    on_failure: Sequence[Rung] = ()
    budget: Budget | None = None
    sticky: bool = True
    returns: str = ""
    writes: Sequence[str] = ()
    forward: bool = False
    queue: str | None = None
    approvers: int = 1
    remember: bool = False
    background: bool = False
    render: Callable[[Any], str] | None = None

    def __post_init__(self) -> None:
        rungs = [r if r in (retry, ask_human, take_back) else as_tool(r) for r in frozen(self.on_failure)]
        object.__setattr__(self, "on_failure", tuple(rungs))
        object.__setattr__(self, "writes", frozen(self.writes))

    def __repr__(self) -> str:
        return f"{self.kind}({self.target!r})"


class EdgeOptions(TypedDict, total=False):
    name: str
    """The name of the tool that the model is shown. The default is made from the target's name."""
    description: str
    """What the model is told of that tool. The default is made from the target's description."""
    payload: Any
    """A pydantic type in place of the default arguments. The receiver is shown it."""
    render: Callable[[Any], str]
    """Puts the payload into the words that the receiver reads, in place of its JSON."""
    view: View
    """Which part of the history the receiver is shown, from `segue.views`."""
    when: Condition
    """The edge is hidden while this is false."""
    on_transfer: Callable[..., Any]
    """Gets the payload, and a `Context` if it has such a parameter. If it raises, the edge is not taken."""
    approval: bool | Condition
    """Wait for a person before it is taken: always, or when this function of the `Context` is true."""
    approvers: int
    """How many different people must approve. Above 1, it implies `approval=True`."""
    on_message: OnMessage
    """With `hold`, the approval is a reviewer's: a user's message does not withdraw it."""
    deadline: float
    """Seconds after which an open approval counts as rejected."""
    on_failure: Sequence[Rung]
    """What to try, in order, if the receiver fails: `retry(n)`, agents, functions, `ask_human()` or `take_back()`."""
    budget: Budget
    """The limits on the work behind this edge."""


def handoff(target: Agent | str, *, sticky: bool = True, **options: Unpack[EdgeOptions]) -> Edge:
    """Give the conversation to `target`.

    Args:
        target: An agent, or the name of one on the team.
        sticky: If false, it has the conversation only for the rest of this turn.
        options: Those that every edge takes, which `EdgeOptions` describes.
    """
    return Edge("handoff", target, sticky=sticky, **options)


def detour(
    target: Agent | str,
    *,
    returns: Literal["dialogue", "result", "transcript"] = "dialogue",
    **options: Unpack[EdgeOptions],
) -> Edge:
    """Let `target` talk to the user until it calls `complete_or_escalate`.

    Args:
        target: An agent, or the name of one on the team.
        returns: What the caller then reads: the `dialogue`, the `result` alone, or the `transcript` with its calls.
        options: Those that every edge takes, which `EdgeOptions` describes.
    """
    return Edge("detour", target, returns=returns, **options)


def delegate(
    target: Agent | Flow | str,
    *,
    returns: Literal["result", "transcript"] = "result",
    writes: Sequence[str] = (),
    forward: bool = False,
    queue: str | None = None,
    remember: bool = False,
    background: bool = False,
    **options: Unpack[EdgeOptions],
) -> Edge:
    """Have `target` do some work out of the user's sight.

    Args:
        target: An agent or a flow, or the name of one on the team.
        returns: What the caller reads: the `result` alone, or the `transcript` with the worker's calls.
        writes: The keys of the worker's state that come back.
        forward: Pass the answer to the user with no further model call, if this was its reply's only call.
        queue: On a cluster, the queue whose workers do the work.
        remember: Make the work a named task, which keeps its history for follow-ups.
        background: Make it such a task, whose caller goes on at once and gets the output later, as a notice.
        options: Those that every edge takes, which `EdgeOptions` describes.
    """
    return Edge(
        "delegate",
        target,
        returns=returns,
        writes=writes,
        forward=forward,
        queue=queue,
        remember=remember,
        background=background,
        **options,
    )
