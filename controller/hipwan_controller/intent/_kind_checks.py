"""The keys that suit only one kind of network."""

from hipwan_controller.intent._problems import Faults, quote
from hipwan_controller.intent._schema import NetworkEntry, PortEntry

_NO_BRIDGE = "it learns no MACs across sites; remove the key"
_L2_NETWORK_KEYS = {
    "ageing": _NO_BRIDGE,
    "aging": _NO_BRIDGE,
    "dhcp": "DHCP never leaves its site; remove the key",
    "bpdu": "BPDUs never leave their site; remove the key",
    "isolate_spokes": 'it tells sites apart by address; deny their subnets to each other in an "ip_acl"',
}
_L2_PORT_KEYS = {
    "trunk": 'each VLAN is a subnet of its own; write one port with "vlan" and "gateways" for each',
    "broadcast_limit": "broadcasts never leave their site; remove the key",
}
_L3_PORT_KEYS = ("gateways", "routes", "preference", "router_advertisements")


def kind_faults(name: str, network: NetworkEntry) -> Faults:
    given = network.model_fields_set - (set() if network.isolate_spokes else {"isolate_spokes"})
    for key, why in _L2_NETWORK_KEYS.items():
        if key in given and network.routed:
            yield ("networks", name, key), _only_l2(key, name, why)
    for index, port in enumerate(network.ports):
        for key, message in (_routed_port if network.routed else _bridged_port)(name, port).items():
            yield ("networks", name, "ports", index, key), message


def _only_l2(key: str, network: str, why: str) -> str:
    return f'"{key}" is for L2 networks, and {quote(network)} is routed, so {why}'


def _routed_port(network: str, port: PortEntry) -> dict[str, str]:
    given = port.model_fields_set
    faults = {key: _only_l2(key, network, why) for key, why in _L2_PORT_KEYS.items() if key in given}
    if not port.gateways:
        faults["gateways"] = (
            f'a port of the routed network {quote(network)} needs "gateways"; '
            'give the switch\'s address on that LAN, as in "gateways: [198.18.1.1/24]"'
        )
    elif port.router_advertisements and not port.has_ipv6:
        faults["router_advertisements"] = (
            'router advertisements need an IPv6 gateway; add one, as in "2001:db8:1::1/64", or remove the key'
        )
    return faults


def _bridged_port(network: str, port: PortEntry) -> dict[str, str]:
    # One line is enough for a port, since one remedy serves for all of its keys.
    for key in _L3_PORT_KEYS:
        if key in port.model_fields_set:
            remedy = 'add "kind: l3" to the network, or remove the key'
            return {key: f'"{key}" is for routed networks, and {quote(network)} is L2; {remedy}'}
    return {}
