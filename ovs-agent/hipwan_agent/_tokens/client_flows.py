"""The flows of a user's switch: a wire, from which only first packets to chosen services turn off."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network, IPv6Network

from hipwan_agent._packets import TCP, UDP
from hipwan_agent._tokens.stamping import KNOWN_FOR, KNOWN_MAC
from hipwan_channel import TOKEN_PORT, Service

OUTSIDE, INSIDE, AGENT = 1, 2, 3
METER = "meter=1 pktps burst bands=type=drop rate=5000 burst_size=5000"

_KNOWN, _DECIDING = 1, 2
_MOST_KNOWN = 10_000
_TO_AGENT = f"meter:1,output:{AGENT}"


def flows(services: Sequence[Service]) -> Iterator[str]:
    """As ovs-ofctl reads them."""
    yield f"priority=0,in_port={INSIDE},actions=output:{OUTSIDE}"
    yield f"priority=0,in_port={OUTSIDE},actions=output:{INSIDE}"
    yield f"priority=0,in_port={AGENT},actions=output:{OUTSIDE}"
    yield f"table={_DECIDING},priority=1,reg0=1,actions=output:{OUTSIDE}"
    yield f"table={_DECIDING},priority=0,actions={_TO_AGENT}"
    for version, udp in ((4, "udp"), (6, "udp6")):
        yield f"priority=1,in_port={AGENT},dl_dst={KNOWN_MAC},{udp},actions={_learn(version, 'src', 'dst')}"
    for service in services:
        for prefix in service.addresses:
            yield from _diverting(service, prefix)


def _diverting(service: Service, prefix: IPv4Network | IPv6Network) -> Iterator[str]:
    address, six = ("nw", "") if prefix.version == 4 else ("ipv6", "6")
    out = f"in_port={INSIDE},vlan_tci=0,ip_frag=not_later,{address}_dst={prefix}"
    back = f"in_port={OUTSIDE},vlan_tci=0,ip_frag=not_later,{address}_src={prefix},udp{six}"
    protocols = service.protocols or (TCP, UDP)
    ports = [f"{value}/{mask:#x}" for each in service.ports for value, mask in each.masks()] or ["0/0"]
    for port in ports if TCP in protocols else ():
        yield f"priority=1,{out},tcp{six},tp_dst={port},tcp_flags=+syn-ack,actions={_TO_AGENT}"
    if UDP in protocols:
        yield f"priority=2,{back},tp_src={TOKEN_PORT},tp_dst={TOKEN_PORT},actions={_TO_AGENT}"
        decide, learn = f"resubmit(,{_KNOWN}),resubmit(,{_DECIDING})", _learn(prefix.version, "dst", "src")
        for port in ports:
            yield f"priority=1,{out},udp{six},tp_dst={port},actions={decide}"
            yield f"priority=1,{back},tp_src={port},actions={learn},output:{INSIDE}"


def _learn(version: int, near: str, far: str) -> str:
    """`near` and `far` say which end of this packet is the user's, and which the service's."""
    address, ethertype = ("ip", 0x0800) if version == 4 else ("ipv6", 0x86DD)
    ends = (f"{field}_src={field}_{near},{field}_dst={field}_{far}" for field in (address, "udp"))
    return (
        f"learn(table={_KNOWN},hard_timeout={KNOWN_FOR},limit={_MOST_KNOWN},eth_type={ethertype:#x},"
        f"nw_proto={UDP},{','.join(ends)},load:1->reg0)"
    )
