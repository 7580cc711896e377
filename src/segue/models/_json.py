"""JSON for the wire. msgspec does the work, and the standard library takes over for text that is not valid Unicode."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from .._kernel.codec import repaired

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def dump(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _repaired(value)


def load(data: bytes | bytearray | str) -> Any:
    """Raises `ValueError` for what is not JSON."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeError):
        text = data if isinstance(data, str) else data.decode(errors="replace")
        return json.loads(_repaired(json.loads(text)))


def _repaired(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, default=lambda raw: json.loads(bytes(raw)))
    return str(repaired(text)).encode()


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Objects merge, `None` removes, and anything else replaces."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(result.get(key), Mapping):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def given(**fields: Any) -> dict[str, Any]:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}
