"""What a MAC rule matches: reading each value, and writing a rule back as the file would have it."""

import re
from typing import Annotated

from pydantic import PlainValidator

from hipwan_controller.intent._model import MacPattern, MacRule
from hipwan_controller.intent._problems import quote, suggest
from hipwan_controller.intent._quantities import vlan_id
from hipwan_controller.intent._values import single

_BITS = 48
_ALL = (1 << _BITS) - 1
_GROUP_BIT = 1 << 40
_WORDS = {
    "any": MacPattern(),
    "broadcast": MacPattern(address=_ALL, mask=_ALL),
    "multicast": MacPattern(address=_GROUP_BIT, mask=_GROUP_BIT),
}
_OCTETS = re.compile(r"[0-9a-f]{1,2}([:-])[0-9a-f]{1,2}(\1[0-9a-f]{1,2}){4}")
_LONGER_GROUPS = re.compile(r"[0-9a-f]{4}([.-])[0-9a-f]{4}\1[0-9a-f]{4}|[0-9a-f]{6}-?[0-9a-f]{6}")

ETHERTYPES = {
    "ipv4": 0x0800,
    "arp": 0x0806,
    "wake-on-lan": 0x0842,
    "rarp": 0x8035,
    "ipv6": 0x86DD,
    "lacp": 0x8809,
    "mpls": 0x8847,
    "pppoe-discovery": 0x8863,
    "pppoe-session": 0x8864,
    "eapol": 0x888E,
    "profinet": 0x8892,
    "ethercat": 0x88A4,
    "powerlink": 0x88AB,
    "goose": 0x88B8,
    "sampled-values": 0x88BA,
    "lldp": 0x88CC,
    "sercos": 0x88CD,
    "mrp": 0x88E3,
    "macsec": 0x88E5,
    "ptp": 0x88F7,
    "prp": 0x88FB,
    "hsr": 0x892F,
}
_ETHERTYPE_NAMES = {number: name for name, number in ETHERTYPES.items()}
_LOWEST_ETHERTYPE = 0x0600
_TAGS = (0x8100, 0x88A8)
_UNTAGGED = "untagged"


def rule_text(rule: MacRule) -> str:
    """`rule` as one item of `rules:`."""
    src, dst = pattern_text(rule.src), pattern_text(rule.dst)
    keys = [f"action: {rule.action}"]
    if rule.both_ways:
        keys.append(f"between: [{src}, {dst}]")
    else:
        keys += [f"{key}: {text}" for key, text in (("src", src), ("dst", dst)) if text != "any"]
    if rule.ethertype is not None:
        keys.append(f"ethertype: {_ETHERTYPE_NAMES.get(rule.ethertype, f'{rule.ethertype:#06x}')}")
    if rule.vlan is not None:
        keys.append(f"vlan: {rule.vlan or _UNTAGGED}")
    return f"{{{', '.join(keys)}}}"


def pattern_text(pattern: MacPattern) -> str:
    for word, meaning in _WORDS.items():
        if pattern == meaning:
            return word
    address, length = _mac_text(pattern.address), pattern.mask.bit_count()
    if pattern.mask == _ALL:
        return address
    return f"{address}/{length if pattern.mask == _leading(length) else _mac_text(pattern.mask)}"


def _mac_text(number: int) -> str:
    return number.to_bytes(_BITS // 8).hex(":")


def _leading(bits: int) -> int:
    return _ALL ^ (_ALL >> bits)


def mac_pattern(given: object) -> MacPattern:
    text = single(given, "a MAC address")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    before, slash, after = (part.strip() for part in text.lower().partition("/"))
    address = mac_number(before)
    if address is None:
        form = 'write it as "02:00:00:00:00:01", or use "any", "broadcast" or "multicast"'
        raise ValueError(f"{quote(text)} cannot be a MAC address; {suggest(text, _WORDS, otherwise=form)}")
    mask = _mask(after) if slash else _ALL
    if mask is None:
        raise ValueError(
            f'the mask of {quote(text)} must be a number of bits up to 48, or like "ff:ff:ff:00:00:00"'
        )
    pattern = MacPattern(address=address & mask, mask=mask)
    if pattern.address != address:
        raise ValueError(f'{quote(text)} has bits outside its mask; did you mean "{pattern_text(pattern)}"?')
    return pattern


def _mask(text: str) -> int | None:
    if re.fullmatch(r"[0-9]{1,2}", text):
        return _leading(int(text)) if int(text) <= _BITS else None
    return mac_number(text)


def mac_number(text: str) -> int | None:
    """`text` is in small letters."""
    if match := _OCTETS.fullmatch(text):
        return int.from_bytes(int(octet, 16) for octet in text.split(match[1]))
    return int(re.sub("[.-]", "", text), 16) if _LONGER_GROUPS.fullmatch(text) else None


def _ethertype(given: object) -> int:
    text = single(given, "an EtherType")
    word = text.lower()
    if word in ETHERTYPES:
        return ETHERTYPES[word]
    if not re.fullmatch(r"0x[0-9a-f]{1,4}", word):
        form = 'write it in hexadecimal, as in "0x88a4", or use a name such as "ipv4" or "profinet"'
        raise ValueError(f"{quote(text)} cannot be an EtherType; {suggest(text, ETHERTYPES, otherwise=form)}")
    number = int(word, 16)
    if number < _LOWEST_ETHERTYPE:
        raise ValueError(f"{quote(text)} is a frame's length, not an EtherType; those start at 0x0600")
    if number in _TAGS:
        raise ValueError(f'{quote(text)} marks a VLAN tag, and rules see the type behind it; use "vlan"')
    return number


def _rule_vlan(given: object) -> int:
    text = single(given, "a VLAN")
    if text.lower() == _UNTAGGED:
        return 0
    try:
        return vlan_id(text)
    except ValueError as error:
        raise ValueError(f'{error}, or "{_UNTAGGED}"') from None


Mac = Annotated[MacPattern, PlainValidator(mac_pattern, json_schema_input_type=str)]
EtherType = Annotated[int | None, PlainValidator(_ethertype, json_schema_input_type=str)]
RuleVlan = Annotated[int | None, PlainValidator(_rule_vlan, json_schema_input_type=int | str)]
