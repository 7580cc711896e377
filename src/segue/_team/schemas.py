"""Checking arguments against a JSON Schema that was written for another language or an older draft."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import pydantic_core
from jsonschema import FormatChecker, ValidationError, validators
from referencing import Registry

from .._kernel.writes import Data

# A schema that names no draft is read by the newest in which it is valid.
_DRAFTS = (validators.Draft202012Validator, validators.Draft7Validator, validators.Draft4Validator)
_UNBALANCED = ("missing )", "unbalanced parenthesis", "unterminated character set")
_FORMATS = FormatChecker(())


def validator_of(schema: Data) -> Any:
    """Raises `ValueError` for a schema that is not valid."""
    named = validators.validator_for(schema, _DRAFTS[0]) if isinstance(schema.get("$schema"), str) else None
    problems = []
    for draft in _DRAFTS if named is None else (named,):
        problem = next(draft(draft.META_SCHEMA, format_checker=_FORMATS).iter_errors(schema), None)
        if problem is None:
            # With "$schema", a reference to the root would go back to the stock validator.
            bare = {key: value for key, value in schema.items() if key != "$schema"}
            return _tolerant(draft)(bare, registry=Registry())  # an empty registry fetches no remote $ref
        problems.append(problem.message)
    raise ValueError(problems[0])


@_FORMATS.checks("regex")
def _may_be_regex(pattern: object) -> bool:
    """JSON Schema's patterns are JavaScript's, so only what is wrong in both languages is refused."""
    try:
        re.compile(re.sub(r"\[\^?\]", ".", str(pattern)))
    except re.error as error:
        return not error.msg.startswith(_UNBALANCED)
    return True


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], object]:
    """Python's engine, or else pydantic's, which knows `\\p{L}` and `(?<name>)`. What neither reads is not checked."""
    with suppress(re.error):
        return re.compile(pattern).search
    with suppress(pydantic_core.SchemaError):
        return pydantic_core.SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python
    return lambda text: True


def _pattern(validator: Any, pattern: str, instance: Any, schema: Data) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matcher(pattern)(instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _unless_foreign(keyword: Callable[..., Any]) -> Callable[..., Any]:
    """These keywords give `patternProperties` to `re` themselves, so they are passed over where it cannot read one."""

    def check(validator: Any, value: Any, instance: Any, schema: Data) -> Iterator[ValidationError]:
        with suppress(re.error):
            yield from keyword(validator, value, instance, schema)

    return check


@cache
def _tolerant(draft: Any) -> Any:
    keywords = {name: _unless_foreign(check) for name, check in draft.VALIDATORS.items() if name.endswith("Properties")}
    return validators.extend(draft, {**keywords, "pattern": _pattern})  # type: ignore[no-untyped-call]
