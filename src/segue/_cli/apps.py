"""From APP and the options to a `Runtime`. Code is loaded only from what the user typed, never from a store."""

import asyncio
import inspect
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any

from .._kernel.errors import DefinitionError, MissingExtra, NotFound
from .._runtime.conversation import Conversation
from .._runtime.runtime import Runtime, core_of, rebuilt
from .._stores import open_store
from .._team.agents import Agent, Flow
from .._team.names import did_you_mean
from ..examples import NAMES
from ..models._families import EXAMPLE
from .faults import describe, told
from .options import DEFAULT_MODEL, DEFAULT_STORE

Loaded = Agent | Flow | Runtime
_FORMS = f"APP is module:name, file.py:name, or an example: {', '.join(NAMES)}."


def load(app: str) -> Loaded:
    """What APP names. Without `:name`, the name is `app`."""
    where, colon, name = app.rpartition(":")
    if not colon or "\\" in name or "/" in name:
        where, name = app, "app"
    found: Any = _module(f"segue.examples.{app}" if app in NAMES else where, app)
    for part in name.split("."):
        if not hasattr(found, part):
            teams = [key for key, value in getattr(found, "__dict__", {}).items() if isinstance(value, Loaded)]
            choices = ", ".join(f"{where}:{key}" for key in teams[:8])
            hint = f"Name one of: {choices}." if teams else "It has no Agent, flow or Runtime."
            raise DefinitionError(f"{where} has no {name!r}. {hint}")
        found = getattr(found, part)
    if callable(found) and not isinstance(found, Loaded | type):
        with _users_code(app):
            found = found()
            if inspect.iscoroutine(found):
                with ThreadPoolExecutor(1) as pool:  # The caller may be inside an event loop.
                    found = pool.submit(asyncio.run, found).result()
    if type(found).__module__.startswith("agents."):
        raise DefinitionError(
            f"{app} is an agent of the OpenAI Agents SDK. Wrap it, as in `app = adopt({name})`, with `adopt` from "
            "segue.compat.openai_agents."
        )
    if not isinstance(found, Loaded):
        raise DefinitionError(
            f"{app} gives a {type(found).__name__}. Name an Agent, a flow, a Runtime, or a function that returns one."
        )
    return found


def build(app: str | Loaded, model: Any = None, store: Any = None, *, create: bool = True, **options: Any) -> Runtime:
    """The runtime for a command. What is given here wins over the app's own options, and those over the defaults.

    `observers` are added to the app's. Without `create`, a store that is not there is an error.
    """
    loaded = load(app) if isinstance(app, str) else app
    own = core_of(loaded).options if isinstance(loaded, Runtime) else {}
    options["model"] = _first(model, own.get("model"), DEFAULT_MODEL)
    options["store"] = open_store(_first(store, own.get("store"), DEFAULT_STORE), create=create)
    options["observers"] = [*own.get("observers", ()), *options.get("observers", ())]
    try:
        return rebuilt(loaded, **options) if isinstance(loaded, Runtime) else Runtime(loaded, **options)
    except MissingExtra as error:
        if f"'{DEFAULT_MODEL}'" not in str(error):
            raise
        raise DefinitionError(f"{told(error)}\nOr name a model, which needs no extra: --model {EXAMPLE}") from None


def reader(store: Any, **options: Any) -> Runtime:
    """A runtime with no team, for commands that need no declarations. It never creates a store."""
    return Runtime(store=open_store(_first(store, DEFAULT_STORE), create=False), **options)


async def existing(runtime: Runtime, id: str) -> Conversation:
    chat = runtime.conversation(id)
    store = core_of(runtime).store
    if not (await store.head(chat.id) or await store.letters(chat.id)):
        raise NotFound(f"there is no conversation {id!r} in this store. `segue list` shows those that there are.")
    return chat


def _first(*choices: Any) -> Any:
    return next(choice for choice in choices if choice is not None)


def _module(where: str, app: str) -> ModuleType:
    if where.endswith(".py") or os.sep in where:
        return _file(Path(where).expanduser(), app)
    if not all(part.isidentifier() for part in where.split(".")):
        raise DefinitionError(f"{app!r} names no app. {_FORMS}")
    if app not in NAMES:
        _search(Path.cwd())
    with _users_code(app):
        try:
            return import_module(where)
        except ModuleNotFoundError as error:
            if not f"{where}.".startswith(f"{error.name}."):
                raise
    raise DefinitionError(f"there is no module {where!r}.{did_you_mean(where, NAMES)} {_FORMS}")


def _file(path: Path, app: str) -> ModuleType:
    if not os.path.isfile(path) or path.suffix != ".py":
        near = did_you_mean(str(path), [str(other) for other in path.parent.glob("*.py")])
        raise DefinitionError(f"there is no Python file {path}.{near} {_FORMS}")
    path = path.resolve()
    known = sys.modules.get(path.stem)
    if known is not None and getattr(known, "__file__", None) == str(path):
        return known
    _search(path.parent)
    spec = util.spec_from_file_location(path.stem if known is None else f"_app_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    with _users_code(app):
        spec.loader.exec_module(module)
    return module


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


@contextmanager
def _users_code(app: str) -> Iterator[None]:
    """What it prints stays out of a command's output, and what it raises names its file and line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as error:
        raise DefinitionError(f"{app} could not be loaded. {describe(error)}") from error
