"""What makes NATs and endpoints work: each router's nftables rules.

A hub answers at its production endpoint, so that the file needs no change for the lab. Its NAT router, if it
has one, forwards the port, and `wan` maps an endpoint that is not the hub's public address and port.
"""

from collections.abc import Iterator
from typing import NamedTuple

from hipwan_hip import HIP_PORT
from hipwan_lab._layout import DELAY_LINE, UPLINK, WAN, Address, Layout, Nat

# A NAT takes its outside UDP ports from one block at a time. The first holds HIP's own port, which a cone
# NAT therefore keeps if it can, and the last ends below the ports that the router's own programs get.
_BLOCK = 1000
_BLOCKS = range(10_000, 32_000, _BLOCK)


class _Socket(NamedTuple):
    address: Address
    port: int

    def matched(self, side: str) -> str:
        return f"{family(self.address)} {side}addr {self.address} udp {side}port {self.port}"

    def as_target(self) -> str:
        host = f"[{self.address}]" if self.address.version == 6 else self.address
        return f"{family(self.address)} to {host}:{self.port}"


def family(address: Address) -> str:
    """As nftables calls it."""
    return "ip6" if address.version == 6 else "ip"


def ruleset(layout: Layout, router: str) -> str:
    """It replaces the router's last, in one step."""
    nat, forwards = layout.node(router).nat, list(_forwards(layout, router))
    leaving = f'oifname "{UPLINK}" ' if nat else ""
    # A forward holds in both directions, whoever speaks first.
    inward = [f"{outside.matched('d')} dnat {inside.as_target()}" for outside, inside in forwards]
    outward = [f"{leaving}{inside.matched('s')} snat {outside.as_target()}" for outside, inside in forwards]
    chains = {"nat hook prerouting priority dstnat": inward, "nat hook postrouting priority srcnat": outward}
    if nat:
        ports = _outside_ports(nat, {outside.port for outside, _ in forwards})
        manner = " fully-random" if nat.symmetric else ""
        outward.append(f"{leaving}meta l4proto udp masquerade to :{ports[0]}-{ports[-1]}{manner}")
        outward.append(f"{leaving}masquerade{manner}")
        # What has no binding gets no answer, and must not take the port from a binding to come.
        unbound = f'iifname "{UPLINK}" udp dport {_BLOCKS.start}-{_BLOCKS.stop - 1} ct state new drop'
        chains["filter hook input priority filter"] = [unbound]
    elif forwards and layout.delay_us:
        # What comes out of the delay line was translated on its way in.
        chains["filter hook prerouting priority raw"] = [f'iifname "{DELAY_LINE}" notrack']
    body = "".join(
        f"chain c{index} {{ type {hook}; {'; '.join(rules)}; }}\n"
        for index, (hook, rules) in enumerate(chains.items())
        if rules
    )
    return f"add table inet nat\ndelete table inet nat\ntable inet nat {{\n{body}}}\n"


def translates(layout: Layout, router: str) -> bool:
    """Whether the router has, or after a move may have, anything to translate."""
    return bool(layout.node(router).nat) or (router == WAN and any(node.endpoint for node in layout.nodes))


def _outside_ports(nat: Nat, forwarded: set[int]) -> range:
    blocks = [range(start, start + _BLOCK) for start in _BLOCKS]
    free = [block for block in blocks if not any(port in block for port in forwarded)] or blocks
    return free[nat.rebindings % len(free)]


def _forwards(layout: Layout, router: str) -> Iterator[tuple[_Socket, _Socket]]:
    """The outside and the inside of each."""
    for hub in layout.nodes:
        if not (hub.endpoint and hub.uplink):
            continue
        hidden = hub.uplink.router != WAN
        for own, public in zip(hub.addresses, layout.public_addresses(hub.name), strict=True):
            door = _Socket(public, hub.endpoint.port if hidden else HIP_PORT)
            advertised = _Socket(hub.endpoint.address or public, hub.endpoint.port)
            if hidden and router == hub.uplink.router:
                yield door, _Socket(own, HIP_PORT)
            elif router == WAN and advertised != door and advertised.address.version == public.version:
                yield advertised, door
