"""Lists what a program can depend on: names, parameters, attributes, commands, flags and routes.

    python -m tests.surface.surface        adds what is new to promised.txt, and never takes anything out

A line is a thing and its features. `0:name` is a parameter's position, `name=` its keyword, `.name` an attribute, and
`!name` something that every caller must give.
"""

import dis
import inspect
import pkgutil
import typing
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel

import segue
from segue import _cli
from segue._runtime.conversation import Stream
from segue._stores.protocol import Summary
from segue.models._protocol import Profile
from segue.server import create_app

PROMISED = Path(__file__).with_name("promised.txt")
FOLDERS = ("segue.compat", "segue.examples")
# segue makes these and programs only read them, so their constructors are not promised.
GIVEN = {
    "Attempt", "Branch", "Check", "Clash", "Context", "Conversation", "Edge", "Flow", "FlowContext", "History",
    "MissingExtra", "Origin", "Pause", "Profile", "Provider", "StepFailed", "Stream", "Summary", "Tool", "Turn",
    "TurnFailed", "Usage",
}  # fmt: skip
BETWEEN_PARTS = {f"segue.cluster.Temporal.{name}" for name in ("check", "submit", "close")}


def modules():
    names = [found.name for found in pkgutil.walk_packages(segue.__path__, "segue.") if "._" not in found.name]
    return [module for module in (segue, *map(import_module, names)) if module.__name__ not in FOLDERS]


def parameters(function):
    try:
        listed = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    except ValueError:
        return set()
    features = set()
    for index, each in enumerate(listed):
        if each.name.startswith("_"):
            continue
        if each.kind is each.VAR_POSITIONAL:
            features.add("*")
        elif each.kind is each.VAR_KEYWORD:
            typed = typing.get_origin(each.annotation) is typing.Unpack
            features |= {f"{key}=" for key in each.annotation.__args__[0].__annotations__} if typed else {"**"}
        else:
            features |= {f"{index}:{each.name}"} if each.kind is not each.KEYWORD_ONLY else set()
            features |= {f"{each.name}="} if each.kind is not each.POSITIONAL_ONLY else set()
            features |= {f"!{each.name}"} if each.default is each.empty else set()
    return features


def members(name, cls):
    if issubclass(cls, BaseModel):
        cls.model_rebuild()  # A model whose build is deferred has no signature until it is used.
    features = set() if cls.__name__ in GIVEN or issubclass(cls, segue.events.Event) else parameters(cls)
    for base in cls.__mro__:
        if issubclass(cls, Exception) and base not in (cls, object, BaseException, Exception):
            features.add(f"({base.__name__})")
        if not base.__module__.startswith("segue"):
            continue
        code = dis.get_instructions(base.__init__) if inspect.isfunction(base.__init__) else ()
        assigned = [each.argval for each in code if each.opname == "STORE_ATTR"]
        for key in {*vars(base), *vars(base).get("__annotations__", ()), *assigned}:
            if key.startswith(("_", "model_config")) or f"{name}.{key}" in BETWEEN_PARTS:
                continue
            if inspect.isroutine(method := getattr(cls, key, None)):
                yield (
                    f"{name}.{key}",
                    parameters(method) | ({"async"} if inspect.iscoroutinefunction(method) else set()),
                )
            else:
                features.add(f".{key}")
    yield name, features


def library():
    for module in modules():
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.isclass(value):
                yield from members(name, value)
            else:
                yield name, parameters(value) if inspect.isfunction(value) else set()
    for cls in (Stream, Summary, Profile):
        yield from members(cls.__name__, cls)


def commands():
    targets = {(name,): f".{target}" for panel in _cli.COMMANDS.values() for name, (target, _) in panel.items()}
    for words, target in (targets | _cli.NESTED).items():
        app = typer.Typer(add_completion=False)
        app.command()(_cli._imported(target))
        listed = typer.main.get_command(app).params
        arguments = [each.name for each in listed if each.param_type_name == "argument"]
        features = {f"{index}:{name}" for index, name in enumerate(arguments)}
        features |= {flag for each in listed for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")}
        yield " ".join(("segue", *words)), features | {f"!{each.name}" for each in listed if each.required}


def routes():
    document = create_app(segue.Runtime()).openapi()

    def fields(schema):
        if "$ref" in schema:
            return fields(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        inner = next(iter(schema.get("anyOf", ())), None) or schema.get("items")
        return fields(inner) if inner else (schema.get("properties", {}), schema.get("required", ()))

    def body(part):
        return fields(part.get("content", {}).get("application/json", {}).get("schema", {}))

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            sent, required = body(operation.get("requestBody", {}))
            query = [each for each in operation.get("parameters", ()) if each["in"] != "path"]
            features = {f"?{each['name']}" for each in query} | {f"{name}=" for name in sent}
            features |= {f"!{name}" for name in (*required, *(each["name"] for each in query if each["required"]))}
            answers = [answer for status, answer in operation["responses"].items() if status.startswith("2")]
            yield f"{method.upper()} {path}", features | {f".{name}" for each in answers for name in body(each)[0]}


def current():
    return dict((*library(), *commands(), *routes()))


def promised():
    known = {}
    for name, _, features in (line.partition(" |") for line in PROMISED.read_text().splitlines()):
        known.setdefault(name, set()).update(features.split())
    return known


if __name__ == "__main__":
    PROMISED.touch()
    known, lines = promised(), PROMISED.read_text().splitlines()
    for name, features in current().items():  # No line is ever changed. What a name gains gets a line of its own.
        new = {each for each in features - known[name] if each[0] != "!"} if name in known else features
        if new or name not in known:
            lines.append(" ".join([name, "|", *sorted(new)]))
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(lines, key=lambda line: line.partition(" |")[0])))
