"""The numbers of a network file: times, rates, volumes, counts and VLANs."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated

from pydantic import PlainValidator, ValidationInfo

from hipwan_controller.intent._problems import quote
from hipwan_controller.intent._values import single

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{1,9})?)"
_MILLISECONDS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1000),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60_000),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3_600_000),
    **dict.fromkeys(("d", "day", "days"), 86_400_000),
}
# A capital B is bytes, unless "bit" is spelt out.
_RATE = re.compile(_NUMBER + r" *([kKmMgG]?)(?:(?i:bits?(?:/s|/sec|ps)?)|bps|b/s)")
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
# "Gb" is how bits are written. In one case throughout, a volume can only mean bytes.
_VOLUME = re.compile(_NUMBER + r" *(?![KMGT]i?b$)(?ai:([kmgt])(i?)b(?:ytes?)?)")
_VLANS = range(1, 4095)
_MAX_TRUNK = 256


def _milliseconds(text: str) -> Fraction | None:
    match = re.fullmatch(_NUMBER + r" *([a-z]+)", text.lower())
    return Fraction(match[1]) * _MILLISECONDS[match[2]] if match and match[2] in _MILLISECONDS else None


def _seconds(text: str) -> Fraction | None:
    milliseconds = _milliseconds(text)
    return milliseconds and milliseconds / 1000


def _bits_a_second(text: str) -> Fraction | None:
    match = _RATE.fullmatch(text)
    return Fraction(match[1]) * _MULTIPLES[match[2].lower()] if match else None


def _bytes(text: str) -> Fraction | None:
    if not (match := _VOLUME.fullmatch(text)):
        return None
    power = "kmgt".index(match[2].lower()) + 1
    return Fraction(match[1]) * Fraction(1024 if match[3] else 1000) ** power


def _frames_a_second(text: str) -> Fraction | None:
    return _count(text.lower().removesuffix("pps").rstrip())


def _count(text: str) -> Fraction | None:
    return Fraction(text) if re.fullmatch(r"[0-9]{1,15}", text) else None


def _within(read: Callable[[str], Fraction | None], lowest: str, highest: str, form: str) -> PlainValidator:
    """A value that `read` understands, between two bounds that are written as the file would write them."""
    low, high = read(lowest), read(highest)
    assert low is not None
    assert high is not None

    def validate(given: object, info: ValidationInfo) -> int:
        text = single(given, f'"{info.field_name}"')
        refusal = f'"{info.field_name}" cannot be {quote(text)}'
        value = read(text)
        if value is None:
            raise ValueError(f"{refusal}; write {form}")
        if not low <= value <= high:
            raise ValueError(f"{refusal}; it must be from {lowest} to {highest}")
        return round(value)

    return PlainValidator(validate, json_schema_input_type=str if read("1") is None else int | str)


def vlan_id(given: object) -> int:
    text = single(given, "a VLAN")
    if not re.fullmatch(r"[0-9]{1,4}", text) or int(text) not in _VLANS:
        raise ValueError(f"{quote(text)} cannot be a VLAN; use a number from 1 to 4094")
    return int(text)


def _trunk(given: object) -> tuple[int, ...]:
    vlans: set[int] = set()
    for item in given if isinstance(given, list) else [given]:
        for span in single(item, 'each item of "trunk"').split(","):
            vlans.update(_span(span))
            if len(vlans) > _MAX_TRUNK:
                raise ValueError(f"a trunk can carry {_MAX_TRUNK} VLANs at most; list only those in use")
    if not vlans:
        raise ValueError('"trunk" is empty; list its VLANs, or remove it to take untagged frames')
    return tuple(sorted(vlans))


def _span(text: str) -> range:
    match = re.fullmatch(r" *([0-9]+) *[-\N{EN DASH}] *([0-9]+) *", text)
    first, last = map(vlan_id, match.groups() if match else (text, text))
    if first > last:
        raise ValueError(f'the range {quote(text.strip())} runs backwards; write "{last}-{first}"')
    return range(first, last + 1)


_TIME = 'a time with its unit, as in "700ms", "5s", "10min" or "1h"'
_BITS = 'bits a second with a unit that cannot be taken for bytes, as in "500kbit", "100mbit" or "1gbit"'
_BYTES = 'bytes with a unit that cannot be taken for bits, as in "500MB", "256GB" or "1TiB"'

DetectionMs = Annotated[int, _within(_milliseconds, "200ms", "120s", _TIME)]
HoldDownMs = Annotated[int, _within(_milliseconds, "2.5s", "1h", _TIME)]
KeepaliveMs = Annotated[int, _within(_milliseconds, "1s", "120s", _TIME)]
RekeyIntervalS = Annotated[int, _within(_seconds, "5s", "7d", _TIME)]
RekeyVolume = Annotated[int, _within(_bytes, "1MB", "100TB", _BYTES)]
KeyLifetimeS = Annotated[int, _within(_seconds, "1min", "365d", _TIME)]
AgeingS = Annotated[int, _within(_seconds, "5s", "18h", _TIME)]
BitRate = Annotated[int, _within(_bits_a_second, "64kbit", "100gbit", _BITS)]
FrameRate = Annotated[int, _within(_frames_a_second, "1", "10000000", 'frames a second, as in "100pps"')]
MacCount = Annotated[int, _within(_count, "1", "1000000", "a whole number")]
Preference = Annotated[int, _within(_count, "1", "1000", "a whole number; the lowest wins")]
Vlan = Annotated[int, PlainValidator(vlan_id, json_schema_input_type=int | str)]
Trunk = Annotated[tuple[int, ...], PlainValidator(_trunk, json_schema_input_type=int | str | list[int | str])]
