"""Making an event's JSON fit its declared types, where a value is of the wrong plain type.

msgspec checks a struct when it is decoded, and not when it is built, so `Reply(None)` or `Image(data, None)` can get as
far as the journal. Some stored journals hold such events. A mended value means what it meant to the writer's process.
"""

import math
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect as types

from .events import Stored

_SHAPES: dict[type, tuple[type, ...]] = {
    dict: (types.StructType, types.DictType),
    list: (types.VarTupleType, types.TupleType),
    type(None): (types.NoneType,),
}


@cache
def _stored() -> types.Type:
    return types.type_info(Stored)


def mended(data: Any) -> Any:
    """What has no mend, such as an unknown kind of event, is left as it is for the decoder to refuse."""
    return _fitted(data, _stored())


def _fitted(value: Any, wanted: types.Type) -> Any:
    match wanted, value:
        case types.UnionType(options), _:
            return _fitted(value, _likeliest(value, options))
        case types.StructType(fields=fields), dict():
            return value | {f.name: _fitted(value[f.name], f.type) for f in fields if f.name in value}
        case types.DictType(value_type=inner), dict():
            return {key: _fitted(item, inner) for key, item in value.items()}
        case types.VarTupleType(inner), list():
            return [_fitted(item, inner) for item in value]
        case types.StructType() | types.DictType(), None:
            return {}
        case types.StrType(), _ if not isinstance(value, str):
            return "" if value is None else msgspec.json.encode(value).decode()
        case types.BoolType(), _:
            return bool(value)
        case types.IntType() | types.FloatType(), None:  # NaN and infinity are written as null
            return 0
        case types.IntType(), float() | bool() if math.isfinite(value):
            return int(value)
        case types.FloatType(), bool():
            return float(value)
    return value


def _likeliest(value: Any, options: tuple[types.Type, ...]) -> types.Type:
    shaped = [option for option in options if isinstance(option, _SHAPES.get(type(value), ()))]
    for option in shaped:
        if not isinstance(option, types.StructType) or option.tag in (None, value.get(option.tag_field)):
            return option
    return types.AnyType() if shaped else options[0]
