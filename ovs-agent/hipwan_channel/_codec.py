"""Frozen dataclasses to and from JSON, guided by their type annotations."""

import base64
import dataclasses
import json
from collections.abc import Callable
from enum import Enum
from functools import cache, lru_cache, partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

_T = TypeVar("_T")
_TAG = "type"
_WrittenAsText = IPv4Address | IPv6Address | IPv4Network | IPv6Network
_Builder = Callable[[Any], Any]
_ADDRESSES_KEPT = 4096


class ChannelError(Exception):
    """The other side sent what cannot be understood, went silent, or hung up."""


def encode(value: object) -> bytes:
    return json.dumps(value, default=_flatten, separators=(",", ":"), check_circular=False).encode()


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
        return _builder_of(shape)(value)
    except (ValueError, TypeError) as error:
        raise ChannelError(f"malformed {value.get(_TAG, 'message')!s:.40}: {error}") from error


def _flatten(value: object) -> object:
    """Whatever JSON has no form for."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, _WrittenAsText):
        return _text_of(value)
    shape: Any = type(value)
    return {_TAG: shape.__name__, **{name: getattr(value, name) for name in _field_names(shape)}}


@cache
def _field_names(shape: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(shape))


# The same few addresses come in message after message, and are slow to write and to read.
@lru_cache(_ADDRESSES_KEPT, typed=True)
def _text_of(address: _WrittenAsText) -> str:
    return str(address)


@lru_cache(_ADDRESSES_KEPT)
def _from_text(shape: _Builder, text: str) -> Any:
    return shape(text)


@cache
def _builder(shape: Any, _order: tuple[Any, ...] = ()) -> _Builder:
    """Unions that differ only in their order are equal, and `_order` tells them apart."""
    if isinstance(shape, UnionType):
        return _union_builder(get_args(shape))
    if get_origin(shape) is tuple:
        item = _builder_of(get_args(shape)[0])
        return lambda value: tuple(map(item, _expect(list, value)))
    if isinstance(shape, type) and dataclasses.is_dataclass(shape):
        fields = {name: _builder_of(kind) for name, kind in get_type_hints(shape).items()}
        return lambda value: shape(
            **{name: fields[name](each) for name, each in _expect(dict, value).items() if name in fields}
        )
    if shape is bytes:
        return lambda value: base64.b64decode(_expect(str, value), validate=True)
    if shape in (int, str, bool, NoneType):
        return partial(_expect, shape)
    if issubclass(shape, Enum | _WrittenAsText):
        return lambda value: _from_text(shape, _expect(str, value))
    raise NotImplementedError(f"the channel cannot carry {shape}")


def _builder_of(shape: Any) -> _Builder:
    return _builder(shape, get_args(shape))


def _union_builder(shapes: tuple[Any, ...]) -> _Builder:
    tagged = {
        cast(type, each).__name__: _builder_of(each) for each in shapes if dataclasses.is_dataclass(each)
    }
    others = [_builder_of(each) for each in shapes if not dataclasses.is_dataclass(each)]
    is_optional = NoneType in shapes

    def build(value: Any) -> Any:
        if value is None and is_optional:
            return None
        if isinstance(value, dict) and (named := tagged.get(str(value.get(_TAG)))):
            return named(value)
        for other in others:
            try:
                return other(value)
            except (ValueError, TypeError):
                continue
        raise TypeError(f"expected {' or '.join(shape.__name__ for shape in shapes)}")

    return build


def _expect(kind: type[_T], value: object) -> _T:
    # Not isinstance: a boolean must not pass for a number.
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value
