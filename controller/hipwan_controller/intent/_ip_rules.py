"""What an IP rule matches: reading each value, and writing a rule back as the file would have it."""

import re
from collections.abc import Sequence
from ipaddress import IPv6Network
from math import prod
from typing import Annotated

from pydantic import PlainValidator, ValidationInfo

from hipwan_controller.intent._model import IpRule
from hipwan_controller.intent._problems import quote, suggest
from hipwan_controller.intent._routes import Prefix
from hipwan_controller.intent._values import prefix, several

_ANY = "any"
_IF_EMPTY = f'to match everything, write "{_ANY}"'
_PROTOCOLS = {
    "icmp": 1,
    "igmp": 2,
    "tcp": 6,
    "udp": 17,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "icmpv6": 58,
    "ospf": 89,
    "vrrp": 112,
    "sctp": 132,
}
_PROTOCOL_NAMES = {number: name for name, number in _PROTOCOLS.items()}
_WITH_PORTS = {_PROTOCOLS["tcp"], _PROTOCOLS["udp"]}
_PORTS = range(1 << 16)
_SPAN = re.compile(r"([0-9]{1,5})(?: *[-\N{EN DASH}] *([0-9]{1,5}))?")


def ip_rule_text(rule: IpRule) -> str:
    """`rule` as one item of `rules:`."""
    src, dst = (_list_text([_prefix_text(each) for each in side]) for side in (rule.src, rule.dst))
    values = {
        "action": str(rule.action),
        **({"between": f"[{src}, {dst}]"} if rule.both_ways else {"src": src, "dst": dst}),
        "protocol": _list_text([_PROTOCOL_NAMES.get(number, str(number)) for number in rule.protocols]),
        "port": _list_text([_span_text(span) for span in rule.ports]),
        "source_port": _list_text([_span_text(span) for span in rule.source_ports]),
    }
    return f"{{{', '.join(f'{key}: {text}' for key, text in values.items() if text != _ANY)}}}"


def _list_text(items: Sequence[str]) -> str:
    return f"[{', '.join(items)}]" if len(items) > 1 else items[0] if items else _ANY


def _prefix_text(each: Prefix) -> str:
    text = str(each.network_address if each.prefixlen == each.max_prefixlen else each)
    # YAML takes a colon at either end of a bare word for its own.
    return f'"{text}"' if each.version == 6 else text


def _span_text(span: range) -> str:
    return f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0])


def flaw_of(rule: IpRule) -> str | None:
    """Why the parts of `rule` do not go together, if they do not."""
    if (rule.ports or rule.source_ports) and not (rule.protocols and _WITH_PORTS.issuperset(rule.protocols)):
        key = "port" if rule.ports else "source_port"
        others = [number for number in rule.protocols if number not in _WITH_PORTS]
        if not others:
            return f'"{key}" needs a protocol; add "protocol: tcp", "udp" or "[tcp, udp]"'
        other = _PROTOCOL_NAMES.get(others[0], f"protocol {others[0]}")
        return f'"{key}" goes only with tcp and udp; give {other} a rule of its own'
    src, dst = ({each.version for each in side} or {4, 6} for side in (rule.src, rule.dst))
    if not src & dst:
        return (
            f"{rule.src[0]} is IPv{min(src)} and {rule.dst[0]} is IPv{min(dst)}, so this rule could never "
            "match; give both sides addresses of the same family"
        )
    if src & dst == {4} and rule.protocols == (_PROTOCOLS["icmpv6"],):
        return 'icmpv6 could never match this rule\'s IPv4 addresses; use "protocol: icmp"'
    return None


def expansion_of(rule: IpRule) -> int:
    """How many combinations of values a switch must hold for `rule`, since a flow matches one of each."""
    masks = (sum(map(_masks, spans)) for spans in (rule.ports, rule.source_ports))
    counts = (len(rule.src), len(rule.dst), len(rule.protocols), *masks, 1 + rule.both_ways)
    return prod(count or 1 for count in counts)


def _masks(span: range) -> int:
    """How many aligned blocks, each a power of two long, cover `span`."""
    count, start = 0, span.start
    while start < span.stop:
        alignment = start & -start or len(_PORTS)
        start += min(alignment, 1 << (span.stop - start).bit_length() - 1)
        count += 1
    return count


def _addresses(given: object, info: ValidationInfo) -> tuple[Prefix, ...]:
    what = 'each side of "between"' if info.field_name == "between" else f'"{info.field_name}"'
    # A protected service refuses "any", so it is no remedy there.
    may_be_any = info.field_name != "address"
    texts = several(given, what, if_empty=_IF_EMPTY if may_be_any else "name at least one")
    prefixes = [_rule_prefix(text, may_be_any=may_be_any) for text in texts if text.lower() != _ANY]
    if len(prefixes) < len(texts):
        return ()
    kept: list[Prefix] = []
    for each in sorted(prefixes, key=lambda each: (each.version, int(each.network_address), each.prefixlen)):
        if not kept or each.network_address not in kept[-1]:
            kept.append(each)
    return tuple(kept)


def _rule_prefix(text: str, *, may_be_any: bool) -> Prefix:
    found = prefix(text)
    if found is None:
        form = 'write it as "198.18.0.1", "198.18.0.0/24" or "2001:db8::/32"'
        remedy = suggest(text, [_ANY], otherwise=f'{form}, or use "any"') if may_be_any else form
        raise ValueError(f"{quote(text)} cannot be an IP address; {remedy}")
    if isinstance(found, IPv6Network) and (mapped := found.network_address.ipv4_mapped):
        meant = f"{mapped}/{found.prefixlen - 96}".removesuffix("/32")
        raise ValueError(f'{quote(text)} is IPv4-mapped, which no packet carries; did you mean "{meant}"?')
    return found


def _protocols(given: object) -> tuple[int, ...]:
    texts = several(given, '"protocol"', if_empty=_IF_EMPTY)
    numbers = [_protocol(text) for text in texts if text.lower() != _ANY]
    if len(numbers) < len(texts):
        return ()
    implied = {_PROTOCOLS["icmpv6"]} if _PROTOCOLS["icmp"] in numbers else set()
    return tuple(sorted(set(numbers) - implied))


def _protocol(text: str) -> int:
    if text.lower() in _PROTOCOLS:
        return _PROTOCOLS[text.lower()]
    if re.fullmatch(r"[0-9]{1,3}", text) and 1 <= int(text) <= 255:
        return int(text)
    if text.lower() == "both":
        raise ValueError(f'{quote(text)} cannot be a protocol; did you mean "[tcp, udp]"?')
    form = f'use a number from 1 to 255, "any", or one of {", ".join(_PROTOCOLS)}'
    # "ip" is how routers' ACLs say any, and it is no misspelling of "icmp".
    remedy = form if text.lower() == "ip" else suggest(text, [*_PROTOCOLS, _ANY], otherwise=form)
    raise ValueError(f"{quote(text)} cannot be a protocol; {remedy}")


def _ports(given: object, info: ValidationInfo) -> tuple[range, ...]:
    texts = several(given, f'"{info.field_name}"', if_empty=_IF_EMPTY)
    spans = [_span(text) for text in texts if text.lower() != _ANY]
    if len(spans) < len(texts):
        return ()
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return tuple(merged)


def _span(text: str) -> range:
    match = _SPAN.fullmatch(text)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (-1, -1)
    if first not in _PORTS or last not in _PORTS:
        raise ValueError(
            f"{quote(text)} cannot be a TCP or UDP port; "
            'use a number from 0 to 65535, or a range such as "1000-2000"'
        )
    if first > last:
        raise ValueError(f'the range {quote(text)} runs backwards; write "{last}-{first}"')
    return range(first, last + 1)


Addresses = Annotated[tuple[Prefix, ...], PlainValidator(_addresses, json_schema_input_type=str | list[str])]
Protocols = Annotated[
    tuple[int, ...], PlainValidator(_protocols, json_schema_input_type=int | str | list[int | str])
]
Ports = Annotated[
    tuple[range, ...], PlainValidator(_ports, json_schema_input_type=int | str | list[int | str])
]
