"""The words of a network file that say how tunnels may be keyed and encrypted."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import PlainValidator, ValidationInfo, WithJsonSchema

from hipwan_controller.intent._problems import quote, suggest
from hipwan_controller.intent._values import several, single
from hipwan_hip import DhGroup, EspCipher, KeyType, PostQuantum

_Choice = TypeVar("_Choice", bound=str)

ALGORITHMS: Mapping[str, tuple[str, ...]] = {
    "ciphers": tuple(EspCipher),
    "dh_groups": tuple(group.label for group in DhGroup),
    "identities": tuple(KeyType),
}
"""For each key of a switch that lists algorithms, all that it can list, the best first."""

_ANY = "any"
_NO_CIPHER = re.compile(r"null.*|none|off|false|no|plain(text)?|clear(text)?")
_ALWAYS_ENCRYPTED = "because no frame crosses the WAN unencrypted"
# A tool that reads and writes YAML 1.1 turns "off" into "false".
_OFF = ("false", "no")


def _folded(word: str) -> str:
    return re.sub(r"[-_ \N{EN DASH}]", "", word.casefold())


def _choose(word: str, choices: Iterable[_Choice], refusal: str) -> _Choice:
    """Case and hyphens do not matter, so "AES256-GCM" and "P-384" are understood."""
    known = {_folded(choice): choice for choice in choices}
    if _folded(word) not in known:
        *others, last = map(quote, known.values())
        remedy = suggest(word, known.values(), otherwise=f"use {', '.join(others)} or {last}")
        raise ValueError(f"{refusal} {quote(word)}; {remedy}")
    return known[_folded(word)]


def _allowed(given: object, info: ValidationInfo) -> tuple[str, ...]:
    key = str(info.field_name)
    words = several(given, f'"{key}"', if_empty=f'name at least one, or write "{_ANY}"')
    if _ANY in map(_folded, words):
        if len(words) > 1:
            raise ValueError(f'"{_ANY}" allows all, and so cannot be one of several "{key}"; keep one form')
        return ()
    return tuple(dict.fromkeys(_choose(word, ALGORITHMS[key], f'"{key}" cannot have') for word in words))


def _ciphers(given: object, info: ValidationInfo) -> tuple[str, ...]:
    if given is None:
        raise ValueError(
            f'"ciphers" cannot be null or blank, {_ALWAYS_ENCRYPTED}; name one, or write "{_ANY}"'
        )
    for item in given if isinstance(given, list) else [given]:
        words = ["null"] if item is None else item.split(",") if isinstance(item, str) else []
        if word := next((each.strip() for each in words if _NO_CIPHER.fullmatch(_folded(each))), None):
            raise ValueError(
                f'"ciphers" cannot have {quote(word)}, {_ALWAYS_ENCRYPTED}; '
                f'the fastest on a router without AES instructions is "{EspCipher.CHACHA20_POLY1305}"'
            )
    return _allowed(given, info)


def _post_quantum(given: object) -> PostQuantum:
    word = single(given, '"post_quantum"')
    return (
        PostQuantum.OFF if _folded(word) in _OFF else _choose(word, PostQuantum, '"post_quantum" cannot be')
    )


def _one_or_more(key: str) -> WithJsonSchema:
    words = list(map(str, ALGORITHMS[key]))
    items: dict[str, Any] = {"type": "array", "items": {"type": "string", "enum": words}, "minItems": 1}
    return WithJsonSchema({"anyOf": [{"type": "string", "enum": [*words, _ANY]}, items]})


Ciphers = Annotated[tuple[EspCipher, ...], PlainValidator(_ciphers), _one_or_more("ciphers")]
DhGroups = Annotated[tuple[str, ...], PlainValidator(_allowed), _one_or_more("dh_groups")]
Identities = Annotated[tuple[KeyType, ...], PlainValidator(_allowed), _one_or_more("identities")]
PostQuantumChoice = Annotated[
    PostQuantum,
    PlainValidator(_post_quantum),
    WithJsonSchema({"type": "string", "enum": list(map(str, PostQuantum))}),
]
