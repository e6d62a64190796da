"""The addresses of a routed port: its gateways, and the two ends of a route."""

from ipaddress import (
    IPv4Address,
    IPv4Interface,
    IPv4Network,
    IPv6Address,
    IPv6Interface,
    IPv6Network,
    ip_network,
)
from typing import Annotated

from pydantic import PlainValidator

from hipwan_controller.intent._problems import quote, suggest
from hipwan_controller.intent._values import address_and_length, prefix, reserved_as, several, single

Address = IPv4Address | IPv6Address
Prefix = IPv4Network | IPv6Network
Gateway = IPv4Interface | IPv6Interface

_MAX_GATEWAYS = 16
_DEFAULT = "default"
_UNROUTABLE = {
    ip_network("0.0.0.0/32"): "the unspecified address",
    ip_network("0.0.0.0/8"): "reserved",
    ip_network("127.0.0.0/8"): "loopback",
    ip_network("169.254.0.0/16"): "link-local",
    ip_network("224.0.0.0/4"): "multicast",
    ip_network("255.255.255.255/32"): "the broadcast address",
    ip_network("::/128"): "the unspecified address",
    ip_network("::1/128"): "loopback",
    ip_network("::ffff:0:0/96"): "IPv4-mapped",
    ip_network("::/80"): "reserved",
    ip_network("fe80::/10"): "link-local",
    ip_network("ff00::/8"): "multicast",
}


def _unroutable(address: Address, length: int) -> str | None:
    """What a prefix is, if no router forwards to any of it."""
    found = (what for block, what in _UNROUTABLE.items() if length >= block.prefixlen and address in block)
    return next(found, None)


def _gateways(given: object) -> tuple[Gateway, ...]:
    texts = several(given, '"gateways"', if_empty="give the switch's address on this LAN")
    if len(texts) > _MAX_GATEWAYS:
        raise ValueError(f"a port can have {_MAX_GATEWAYS} gateways; this has {len(texts):,}")
    by_address: dict[Address, Gateway] = {}
    for gateway in map(_gateway, texts):
        if other := by_address.get(gateway.ip):
            raise ValueError(f"the gateways {other} and {gateway} have the same address; keep one")
        by_address[gateway.ip] = gateway
    return tuple(sorted(by_address.values(), key=lambda gateway: (gateway.version, int(gateway))))


def _gateway(text: str) -> Gateway:
    gateway = address_and_length(text)
    if gateway is None:
        raise ValueError(
            f'{quote(text)} cannot be a gateway; write it as "198.18.1.1/24" or "2001:db8:1::1/64"'
        )
    address, subnet = gateway.ip, gateway.network
    usual = f"{address}/{24 if address.version == 4 else 64}"
    if what := _unroutable(address, address.max_prefixlen):
        raise ValueError(
            f"gateway {quote(text)} is {what}, which is never routed; use an address of the LAN's own subnet"
        )
    if "/" not in text:
        raise ValueError(f'gateway {quote(text)} needs the prefix length of its subnet, as in "{usual}"')
    if subnet.prefixlen in (0, subnet.max_prefixlen):
        flaw = "has no room for a host" if subnet.prefixlen else "is every address there is"
        raise ValueError(
            f"the subnet {subnet} of gateway {address} {flaw}; "
            f'give the prefix length of the LAN, as in "{usual}"'
        )
    if what := reserved_as(address, subnet):
        raise ValueError(
            f"gateway {address} is the {what} of its subnet {subnet}; "
            f'give the switch an address inside it, such as "{subnet[1]}/{subnet.prefixlen}"'
        )
    return gateway


def _destination(given: object) -> Prefix | None:
    text = single(given, '"to"')
    if text.lower() == _DEFAULT:
        return None
    to = prefix(text)
    if to is None:
        form = 'write it as "198.19.0.0/16", or use a single address or "default"'
        raise ValueError(f"{quote(text)} cannot be a prefix; {suggest(text, [_DEFAULT], otherwise=form)}")
    if what := _unroutable(to.network_address, to.prefixlen):
        remedy = 'for every address, write "default"' if to.is_unspecified else "remove the route"
        raise ValueError(f"{quote(text)} is {what}, which is never routed; {remedy}")
    return to


def _next_hop(given: object) -> Address:
    text = single(given, '"via"')
    bare = address_and_length(text.partition("%")[0])
    if bare is None:
        raise ValueError(f'{quote(text)} cannot be a next hop; write the router\'s address, as "198.18.2.9"')
    if "/" in text or "%" in text:
        raise ValueError(f'the next hop {quote(text)} must be an address alone; did you mean "{bare.ip}"?')
    return bare.ip


Gateways = Annotated[tuple[Gateway, ...], PlainValidator(_gateways, json_schema_input_type=str | list[str])]
Destination = Annotated[Prefix | None, PlainValidator(_destination, json_schema_input_type=str)]
"""None is the default route, of whichever family the next hop has."""
NextHop = Annotated[Address, PlainValidator(_next_hop, json_schema_input_type=str)]
