"""The single values of a network file: names, interfaces, addresses and descriptions."""

import re
import unicodedata
from ipaddress import (
    IPv4Address,
    IPv4Interface,
    IPv4Network,
    IPv6Address,
    IPv6Interface,
    IPv6Network,
    ip_interface,
)
from typing import Annotated

from pydantic import AfterValidator, PlainValidator

from hipwan_controller.intent._model import HubEndpoint, Party
from hipwan_controller.intent._problems import quote

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?")
_INTERFACE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_BRACKETED = re.compile(r"\[(.*:.*)\](?::(.*))?")
_NAME_AND_PORT = re.compile(r"([^:]*):([^:]*)")
_MAX_INTERFACE = 15  # Linux's IFNAMSIZ, less the final zero
_MAX_DNS_NAME = 253
_MAX_DESCRIPTION = 1000
_HITS = IPv6Network("2001:20::/28")  # RFC 7343

ANY_SWITCH = "any"
USER_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]{0,63}")


def single(given: object, what: str) -> str:
    """The text of a value that cannot be a list or a mapping."""
    if given is None:
        raise ValueError(f"{what} needs a value")
    if not isinstance(given, str):
        raise ValueError(f"{what} must be a single value, not a list or a mapping")
    return given.strip()


def several(given: object, what: str, *, if_empty: str) -> list[str]:
    """The texts of a list, or of a single value, which commas may divide. There is at least one."""
    if given == []:
        raise ValueError(f"{what} cannot be an empty list; {if_empty}")
    if isinstance(given, dict):
        raise ValueError(f"{what} must be a single value or a list, not a mapping")
    items = (
        [single(x, f"each item of {what}") for x in given]
        if isinstance(given, list)
        else [single(given, what)]
    )
    texts = [text.strip() for item in items for text in item.split(",")]
    if not all(texts):
        raise ValueError(f"{what} needs a value" if len(texts) == 1 else f"each item of {what} needs a value")
    return texts


def address_and_length(text: str) -> IPv4Interface | IPv6Interface | None:
    """An address with no prefix length gets the longest."""
    try:
        return None if "%" in text else ip_interface(text)
    except ValueError:
        return None


def prefix(text: str) -> IPv4Network | IPv6Network | None:
    """A prefix or a single address. One with host bits is refused, since it may mean either."""
    found = address_and_length(text)
    if found and found.ip != found.network.network_address:
        raise ValueError(
            f'{quote(text)} has host bits set; did you mean "{found.network}", or "{found.ip}" alone?'
        )
    return found.network if found else None


def reserved_as(address: IPv4Address | IPv6Address, subnet: IPv4Network | IPv6Network) -> str | None:
    """What `subnet` itself uses `address` for, if anything."""
    # A subnet of two has no address of its own (RFC 3021, RFC 6164).
    if subnet.max_prefixlen - subnet.prefixlen <= 1:
        return None
    if address == subnet.network_address:
        return "network address"
    return "broadcast address" if address.version == 4 and address == subnet.broadcast_address else None


def _name(text: str) -> str:
    if ":" in text:
        raise ValueError(f"{quote(text)} cannot be a name; put a space after the colon")
    if not _NAME.fullmatch(text):
        raise ValueError(
            f'{quote(text)} cannot be a name; use up to 63 of a-z, A-Z, 0-9, "-" and "_", '
            "with a letter or digit at each end"
        )
    return text


def _interface(text: str) -> str:
    if not _INTERFACE.fullmatch(text):
        raise ValueError(
            f'{quote(text)} cannot be an interface; use a letter or digit, then those or ".", "-", "_"'
        )
    if len(text) > _MAX_INTERFACE:
        raise ValueError(f"interface {quote(text)} is longer than the {_MAX_INTERFACE} characters of Linux")
    if text == "lo" or text.startswith("hipwan"):
        raise ValueError(f"interface {quote(text)} is the switch's own; name the one that faces the LAN")
    return text


def _description(text: str) -> str:
    if len(text) > _MAX_DESCRIPTION:
        raise ValueError(f"a description can have {_MAX_DESCRIPTION} characters; this has {len(text)}")
    for char in text:
        if unicodedata.category(char) == "Cc" and char not in "\n\t":
            raise ValueError(f"a description cannot hold the control character {quote(char)}")
    return text.strip()


def _endpoint(text: object) -> HubEndpoint:
    form = (
        'write a DNS name or an address, and perhaps a port, as in "east.example.net:10500" '
        'or, with the quotes, "[2001:db8::1]:10500"'
    )
    if not isinstance(text, str):
        raise ValueError(f"an endpoint is a single value; {form}")
    parts = _BRACKETED.fullmatch(text) or _NAME_AND_PORT.fullmatch(text)
    written, port = parts.groups() if parts else (text, None)
    host = _ipv6_host(written) if ":" in written else _name_or_ipv4(written)
    if host is None or "/" in text:
        raise ValueError(f"{quote(text)} cannot be an endpoint; {form}")
    if port is None:
        return HubEndpoint(host=host)
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ValueError(f"the port of endpoint {quote(text)} must be a number from 1 to 65535")
    return HubEndpoint(host=host, port=int(port))


def _name_or_ipv4(text: str) -> str | None:
    host = text.lower().removesuffix(".")
    labels = host.split(".")
    if not labels[-1].isdigit():
        return host if len(host) <= _MAX_DNS_NAME and all(map(_DNS_LABEL.fullmatch, labels)) else None
    try:
        address = IPv4Address(host)
    except ValueError:
        return None
    return None if address.is_unspecified or address.is_multicast or address.is_reserved else host


def _ipv6_host(text: str) -> str | None:
    try:
        address = IPv6Address(text)
    except ValueError:
        return None
    if address.ipv4_mapped:
        return _name_or_ipv4(str(address.ipv4_mapped))
    if address.is_link_local or address.scope_id:
        raise ValueError(f"the endpoint {quote(text)} holds on one link only; give a routed address")
    if address in _HITS:
        raise ValueError(f"the endpoint {quote(text)} is a HIT; give the switch's address on the WAN")
    return None if address.is_unspecified or address.is_multicast else str(address)


def _host_address(given: object) -> IPv4Interface | IPv6Interface:
    text = single(given, "an address")
    address = address_and_length(text)
    if address is None:
        raise ValueError(f'{quote(text)} cannot be an address; write it as "198.18.0.250/24"')
    if "/" not in text:
        usual = f"{address.ip}/{24 if address.version == 4 else 64}"
        raise ValueError(f'the address {quote(text)} needs its prefix length, as in "{usual}"')
    if not _suits_a_host(address):
        raise ValueError(f"{quote(text)} is not an address that a host can use; choose one inside the subnet")
    return address


def _suits_a_host(address: IPv4Interface | IPv6Interface) -> bool:
    ip, subnet = address.ip, address.network
    if ip.is_unspecified or ip.is_multicast or ip.is_loopback or ip.is_reserved:
        return False
    if isinstance(ip, IPv6Address) and (ip.is_link_local or ip.is_site_local):
        return False
    # In a subnet of one there is no peer.
    return 0 < subnet.prefixlen < subnet.max_prefixlen and not reserved_as(ip, subnet)


def _party(given: object) -> Party:
    text = single(given, "each side of a rule")
    if ":" not in text:
        return Party() if text == ANY_SWITCH else Party(name=_name(text))
    try:
        hit = IPv6Address(text.removeprefix("[").removesuffix("]").removesuffix("/128"))
    except ValueError:
        hit = None
    if hit is None or hit not in _HITS or hit.scope_id:
        raise ValueError(f"{quote(text)} is not a HIT, which lies in {_HITS}; `hipwan status` shows each one")
    return Party(hit=hit)


Name = Annotated[str, AfterValidator(_name)]
Interface = Annotated[str, AfterValidator(_interface)]
Description = Annotated[str, AfterValidator(_description)]
Endpoint = Annotated[HubEndpoint, PlainValidator(_endpoint, json_schema_input_type=str)]
HostAddress = Annotated[
    IPv4Interface | IPv6Interface, PlainValidator(_host_address, json_schema_input_type=str)
]
Side = Annotated[Party, PlainValidator(_party, json_schema_input_type=str)]
