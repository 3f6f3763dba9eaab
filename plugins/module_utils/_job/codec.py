"""Dataclasses to JSON values and back, with every type checked on the way in.

Unknown keys are ignored and missing ones take their defaults, so a field with a default can be added to a record
without a new format version. A class whose fields have changed more than that reads them in its method `from_stored`.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import typing
from enum import Enum
from typing import Any, Callable, Mapping, TypeVar, Union

T = TypeVar("T")
_PLAIN = frozenset((str, int, float, bool, type(None)))
_LONG = 16


class FormatError(ValueError):
    """The data does not have the shape of the class asked for."""


def encode(value: Any, special: Mapping[type, Callable[[Any], Any]] | None = None) -> Any:
    return _encode(value, special or {}, {})


def _encode(value: Any, special: Mapping[type, Callable[[Any], Any]], long: dict[int, Any]) -> Any:
    """`long` has the long tuples that are done, by their id. All nodes' records share one for the members."""
    kind: Any = type(value)
    if kind in special:
        return special[kind](value)
    if kind in _PLAIN or isinstance(value, Enum):
        return value if kind in _PLAIN else value.value
    if dataclasses.is_dataclass(value):
        return {name: _encode(getattr(value, name), special, long) for name in _field_names(kind)}
    if isinstance(value, (list, tuple)):
        items = long.get(id(value)) or [_encode(item, special, long) for item in value]
        return long.setdefault(id(value), items) if len(value) >= _LONG else items
    return {key: _encode(item, special, long) for key, item in value.items()} if isinstance(value, dict) else value


@functools.lru_cache(maxsize=None)
def _field_names(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls))


def decode(cls: type[T], data: Any) -> T:
    decoded: T = _decoder(cls)(data, cls.__name__)  # type: ignore[arg-type]
    return decoded


@functools.lru_cache(maxsize=None)
def _decoder(hint: Any) -> Callable[[Any, str], Any]:
    """A function of the data and of where it lies. Looking into a type costs more than decoding a value of it."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return lambda data, _where: data
    if origin is Union or type(hint).__name__ == "UnionType":  # the controller's `X | None`
        return lambda data, where: None if data is None else _decoder(arguments[0])(data, where)
    if origin is tuple:
        return _tuple_decoder(_decoder(arguments[0]))
    if origin is dict:
        item = _decoder(arguments[1])
        return lambda data, where: {key: item(each, where) for key, each in _expect(data, dict, where).items()}
    if dataclasses.is_dataclass(hint):
        fields = {key: _decoder(each) for key, each in typing.get_type_hints(hint).items()}
        return functools.partial(_decode_fields, hint, fields)
    return functools.partial(_decode_scalar, hint)


def _tuple_decoder(item: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    """Each node's record lists all members, so equal long lists share one tuple, or the cost would be quadratic."""
    last: tuple[Any, tuple[Any, ...]] = (None, ())

    def decoder(data: Any, where: str) -> tuple[Any, ...]:
        nonlocal last
        (known, decoded), is_long = last, len(_expect(data, (list, tuple), where)) >= _LONG
        if not (is_long and data is not known and data == known):
            decoded = tuple(item(each, where) for each in data)
            last = (data, decoded) if is_long else last
        return decoded

    return decoder


def _decode_fields(cls: Any, fields: Mapping[str, Callable[[Any, str], Any]], data: Any, where: str) -> Any:
    if type(data) is cls:  # pylint: disable=unidiomatic-typecheck
        return data
    _expect(data, dict, where)
    values = {key: decoder(data[key], f"{where}.{key}") for key, decoder in fields.items() if key in data}
    try:
        return getattr(cls, "from_stored", cls)(**values)
    except TypeError as error:
        raise FormatError(f"{where} is incomplete: {error}") from None


def _decode_scalar(hint: Any, data: Any, where: str) -> Any:
    accepted = (str, int) if issubclass(hint, Enum) else (int, float) if hint is float else hint
    try:
        value = hint(_expect(data, accepted, where))
    except (ValueError, OverflowError) as error:
        raise FormatError(f"{where}: {error}") from None
    if hint is float and not math.isfinite(value):
        raise FormatError(f"{where} is not a finite number")
    return value


def _expect(data: Any, kinds: Any, where: str) -> Any:
    if not isinstance(data, kinds):
        raise FormatError(f"{where} cannot be a {type(data).__name__}")
    return data
