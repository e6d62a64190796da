"""Which routed ports a lab host can hear, and so which gateways are its own."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network

from hipwan_controller.intent import Intent, Network, Port
from hipwan_lab._layout import Plug
from hipwan_lab._scenario import Host, LabSection


@dataclass(frozen=True)
class Attachment:
    """One of a host's addresses, and a gateway on its LAN whose subnet holds it."""

    address: IPv4Interface | IPv6Interface
    gateway: IPv4Interface | IPv6Interface
    port: Port


def attachments(host: Host, networks: Iterable[Network], lab: LabSection) -> list[Attachment]:
    """In the order of the host's addresses. Hosts send untagged frames, which no VLAN port takes."""
    lan = _lan(Plug(node=host.switch, interface=host.interface), lab)
    ports = [
        port
        for network in networks
        for port in network.ports
        if not port.vlan and Plug(node=port.switch, interface=port.interface) in lan
    ]
    return [
        Attachment(address, gateway, port)
        for address in host.address
        for port in ports
        for gateway in port.gateways
        if address.ip in gateway.network and address.ip != gateway.ip
    ]


def default_routes(host: Host, intent: Intent, lab: LabSection) -> tuple[str, ...]:
    """Commands for `ip -batch`, one for each family in which the host has a gateway."""
    routes: dict[int, str] = {}
    for each in attachments(host, intent.networks.values(), lab):
        # The host's own prefix may be narrower than the port's.
        onlink = "" if each.gateway.ip in each.address.network else " onlink"
        routes.setdefault(
            each.address.version, f"route replace default via {each.gateway.ip} dev eth0{onlink}"
        )
    if (sides := intent.tokens.gateways.get(host.switch)) and sides.inside == host.interface:
        for address in host.address:
            routes.setdefault(
                address.version, f"route replace default via {router_of(address.network)} dev eth0"
            )
    return tuple(routes.values())


def router_of(subnet: IPv4Network | IPv6Network) -> IPv4Address | IPv6Address:
    """Of a subnet behind a gateway for flow tokens."""
    return subnet.network_address + 1


def _lan(port: Plug, lab: LabSection) -> set[Plug]:
    lan = {port}
    while beyond := {end for cable in lab.cables if lan.intersection(cable) for end in cable} - lan:
        lan |= beyond
    return lan
