"""Events and JSON values to bytes and back. The limit of depth and the repair of text are here, and nowhere else."""

import numbers
import os
from typing import Any

import msgspec

from .chain import FORMAT, Record
from .errors import InvalidInput, StoreError
from .events import AnyEvent, Erased, Event, Opened, Stored
from .mending import mended

MAX_DEPTH = 64
UNREADABLE = (msgspec.MsgspecError, ValueError, TypeError, OverflowError, RecursionError)
encode = msgspec.json.Encoder().encode
read = msgspec.json.Decoder(Stored).decode


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is nested more than {MAX_DEPTH} levels deep")


def from_json(data: bytes | str) -> Any:
    """Raises `ValueError` for what is not JSON, or is nested so deeply that some process might fail to read it."""
    try:
        value = msgspec.json.decode(data)
    except RecursionError:
        raise TooDeep from None
    if len(data) > 2 * MAX_DEPTH and _too_deep(value, data):
        raise TooDeep
    return value


def _too_deep(value: Any, data: bytes | str) -> bool:
    raw = data.encode() if isinstance(data, str) else data
    if raw.count(b"[") + raw.count(b"{") <= MAX_DEPTH:
        return False
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [v for v in level if type(v) in (dict, list)]
        if not level:
            return False
        level = [inner for v in level for inner in (v.values() if type(v) is dict else v)]
    return True


def repaired(value: Any) -> Any:
    """`value` with each lone surrogate, which UTF-8 cannot hold, replaced by U+FFFD."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {repaired(key): repaired(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [repaired(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, msgspec.Struct):
        fields = {name: repaired(getattr(value, name)) for name in value.__struct_fields__}
        return msgspec.structs.replace(value, **fields)
    return value


def _builtin(value: Any) -> Any:
    """For the look-alikes of plain values, such as NumPy's numbers."""
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, (str, os.PathLike)):
        return repaired(str.__str__(os.fsdecode(value)))
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def storable(event: Event) -> bytes:
    """The bytes of an event that does not come back from `encode` and `read` as it stands."""
    try:
        body = encode(
            read(encode(mended(msgspec.json.decode(msgspec.json.encode(repaired(event), enc_hook=_builtin)))))
        )
    except UNREADABLE as error:
        raise InvalidInput(
            f"a value cannot be stored, because its {event.kind!r} event could not be read back: {error}."
        ) from None
    return body


def _read_stored(body: bytes) -> AnyEvent:
    try:
        event: AnyEvent = read(body)
    except msgspec.ValidationError:
        event = read(encode(mended(msgspec.json.decode(body))))
    return event


def decode(record: Record, conversation: str = "") -> AnyEvent:
    if record.body is None:
        return Erased(record.kind, record.label, seq=record.seq, at=record.at, conversation=conversation)
    try:
        event = _read_stored(record.body)
    except UNREADABLE as error:
        raise StoreError(
            f"event {record.seq} cannot be read ({error}). If a newer segue wrote it, upgrade segue; "
            "otherwise run `segue verify` and restore the store from a backup."
        ) from None
    if isinstance(event, Opened) and event.format > FORMAT:
        raise StoreError(f"the journal has format {event.format}, and this segue reads up to {FORMAT}. Upgrade segue.")
    event.conversation = conversation
    return event
