"""Frozen dataclasses to and from JSON, guided by their type annotations."""

import base64
import dataclasses
import json
from enum import Enum
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

_T = TypeVar("_T")
_TAG = "type"
_WrittenAsText = IPv4Address | IPv6Address | IPv4Network | IPv6Network


class ChannelError(Exception):
    """The other side sent what cannot be understood, went silent, or hung up."""


def encode(value: object) -> bytes:
    return json.dumps(_flatten(value), separators=(",", ":")).encode()


def decode(shape: type[_T], data: bytes) -> _T:
    """Read back a `shape` that `encode` wrote."""
    return cast(_T, _checked(shape, _parse(data)))


def decode_one_of(shapes: UnionType, data: bytes) -> Any:
    """Read whichever of `shapes` the data names, or return None if it names another."""
    value = _parse(data)
    known = any(shape.__name__ == value.get(_TAG) for shape in get_args(shapes))
    return _checked(shapes, value) if known else None


def _parse(data: bytes) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ChannelError("not JSON") from error
    if not isinstance(value, dict):
        raise ChannelError("not a JSON object")
    return value


def _checked(shape: Any, value: dict[str, Any]) -> Any:
    try:
        return _build(shape, value)
    except (ValueError, TypeError) as error:
        raise ChannelError(f"malformed {value.get(_TAG, 'message')!s:.40}: {error}") from error


def _flatten(value: object) -> object:
    if dataclasses.is_dataclass(value):
        fields = {field.name: _flatten(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {_TAG: type(value).__name__, **fields}
    if isinstance(value, tuple):
        return [_flatten(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, _WrittenAsText):
        return str(value)
    return value


@cache
def _field_types(shape: type) -> dict[str, Any]:
    return get_type_hints(shape)


def _build(shape: Any, value: Any) -> Any:
    if isinstance(shape, UnionType):
        return _build_first_that_fits(get_args(shape), value)
    if get_origin(shape) is tuple:
        return tuple(_build(get_args(shape)[0], item) for item in _expect(list, value))
    if isinstance(shape, type) and dataclasses.is_dataclass(shape):
        given = _expect(dict, value)
        fields = _field_types(shape).items()
        return shape(**{name: _build(kind, given[name]) for name, kind in fields if name in given})
    if shape is bytes:
        return base64.b64decode(_expect(str, value), validate=True)
    if shape in (int, str, bool, NoneType):
        return _expect(shape, value)
    if issubclass(shape, Enum | _WrittenAsText):
        return shape(_expect(str, value))
    raise NotImplementedError(f"the channel cannot carry {shape}")


def _build_first_that_fits(shapes: tuple[Any, ...], value: Any) -> Any:
    for shape in shapes:
        if dataclasses.is_dataclass(shape):
            if isinstance(value, dict) and value.get(_TAG) == cast(type, shape).__name__:
                return _build(shape, value)
            continue
        try:
            return _build(shape, value)
        except (ValueError, TypeError):
            continue
    raise TypeError(f"expected {' or '.join(shape.__name__ for shape in shapes)}")


def _expect(kind: type[_T], value: object) -> _T:
    # Not isinstance: a boolean must not pass for a number.
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value
