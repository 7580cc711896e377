"""The loop."""

import asyncio


class Halt(BaseException):
    """Unwinds a step after `Run.fault` is set. It is no `Exception`, so it cannot pass for a tool's or a model's."""


def interrupted(error: BaseException) -> bool:
    """Whether `error` stops the run, as opposed to being a fault of the user code that raised it."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return not isinstance(error, Exception)
