"""The `ip -batch` commands that give an uplink its addresses and routes, at either end of its cable."""

from collections.abc import Iterable

from hipwan_lab._layout import GATEWAY_NUMBER, Address, Layout, Uplink, address_on

_IPV6_GATEWAY = "fe80::1"
_LAST_RESORT = 9999


def connect(layout: Layout, name: str) -> list[str]:
    """For a node that has just been powered: its own uplink, and its end of the uplinks of others."""
    own = layout.node(name).uplink
    commands = _take(own, own.addresses, layout.mtu) if own and not own.ospf else []
    for client in layout.behind(name):
        if not layout.uplink(client.name).ospf:
            commands += serve(layout, client.name)
    return commands


def change(old: Uplink, new: Uplink, mtu: int) -> list[str]:
    """For the node whose uplink it is. An address that it keeps is not touched."""
    lost = [f"address delete {_assignment(old, each)}" for each in old.addresses if each not in new.addresses]
    gained = _take(new, (each for each in new.addresses if each not in old.addresses), mtu)
    if new.interface != old.interface:
        return [*gained, *lost, f"link set {old.interface} down"]
    # An IPv4 route goes with its interface's last address, and an IPv6 route does not.
    if 6 in old.versions and 6 not in new.versions:
        lost.append(f"route delete default via {_IPV6_GATEWAY} dev {old.interface}")
    return [*lost, *gained]


def serve(layout: Layout, client: str) -> list[str]:
    """For the client's router."""
    uplink, device = layout.uplink(client), layout.downlink(client)
    commands = [f"link set {device} mtu {layout.mtu} up"]
    for address in uplink.addresses:
        own = address_on(uplink.router, GATEWAY_NUMBER, address.version)
        for each in (own,) if address.version == 4 else (f"{own} nodad", f"{_IPV6_GATEWAY}/64 nodad"):
            commands.append(f"address replace {each} dev {device}")
        commands.append(f"route replace {address} dev {device}")
    return commands


def bury(addresses: Iterable[Address]) -> list[str]:
    """For a router. What is sent to these addresses vanishes, with no ICMP, until they are served again."""
    return [
        command
        for address in addresses
        for command in (f"route delete {address}", f"route replace blackhole {address} metric {_LAST_RESORT}")
    ]


def _take(uplink: Uplink, addresses: Iterable[Address], mtu: int) -> list[str]:
    commands = [f"link set {uplink.interface} mtu {mtu} up"]
    for address in addresses:
        gateway = _IPV6_GATEWAY if address.version == 6 else address_on(uplink.router, GATEWAY_NUMBER, 4)
        commands.append(f"address add {_assignment(uplink, address)}{' nodad' * (address.version == 6)}")
        commands.append(f"route replace default via {gateway} dev {uplink.interface}")
    return commands


def _assignment(uplink: Uplink, address: Address) -> str:
    peer = f" peer {address_on(uplink.router, GATEWAY_NUMBER, 4)}" if address.version == 4 else "/128"
    return f"{address}{peer} dev {uplink.interface}"
