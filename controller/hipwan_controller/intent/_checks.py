"""The faults that take two places in a network file to see."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from ipaddress import IPv4Address, IPv6Address

from hipwan_controller.intent._kind_checks import kind_faults
from hipwan_controller.intent._model import Role, Switch
from hipwan_controller.intent._problems import Faults, KeyPath, quote, suggest
from hipwan_controller.intent._route_checks import route_faults
from hipwan_controller.intent._schema import (
    FirewallEntry,
    MacAclEntry,
    ManagementEntry,
    NetworkEntry,
    NetworkFile,
    PortEntry,
    SwitchEntry,
)
from hipwan_controller.intent._tokens import TokensEntry, token_faults
from hipwan_controller.intent._values import ANY_SWITCH

# Looking for a near miss takes time in proportion to the number of names.
_SUGGESTIONS = 50
_MAX_HUBS = 2
_UNTAGGED = 0


def find_faults(
    file: NetworkFile, switches: Mapping[str, Switch], line_of: Callable[[KeyPath], int]
) -> Faults:
    """`switches` are those of `file`, with its defaults filled in."""
    checks = _Checks(switches, file.networks)
    yield from _lookalikes(("switches",), switches)
    yield from _lookalikes(("networks",), file.networks)
    yield from checks.defaults(file.defaults)
    for name, switch in (file.switches or {}).items():
        yield from checks.switch(name, switch)
    for name, network in file.networks.items():
        yield from checks.network(name, network)
        yield from kind_faults(name, network)
        yield from route_faults(name, network, line_of) if network.routed else _contradictions(name, network)
        yield from _lone_groups(name, network)
        yield from _rules_for_absent_vlans(name, network)
    yield from checks.firewall(file.firewall)
    yield from _lookalikes(("tokens", "services"), file.tokens.services)
    yield from checks.tokens(file.tokens)


def _lookalikes(section: KeyPath, names: Iterable[str]) -> Faults:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(name.lower(), name)) != name:
            yield (*section, name), f"{quote(name)} differs from {quote(other)} only in case; rename one"


def _contradictions(name: str, network: NetworkEntry) -> Faults:
    if network.ageing and network.aging:
        yield ("networks", name, "aging"), '"aging" is another spelling of "ageing"; keep one'
    if network.isolate_spokes and network.topology == "mesh":
        message = 'a mesh has no spokes to isolate; remove "isolate_spokes" or "topology: mesh"'
        yield ("networks", name, "isolate_spokes"), message


def _lone_groups(name: str, network: NetworkEntry) -> Faults:
    places = defaultdict[str, list[int]](list)
    for index, port in enumerate(network.ports):
        if port.redundancy_group:
            places[port.redundancy_group] += [index] * len(port.switch)
    for group, indices in places.items():
        if len(indices) == 1:
            message = (
                f"redundancy group {quote(group)} has one port in network {quote(name)}; "
                "give the same group to the other port on that LAN"
            )
            yield ("networks", name, "ports", indices[0], "redundancy_group"), message


def _rules_for_absent_vlans(name: str, network: NetworkEntry) -> Faults:
    carried = {vlan for port in network.ports for vlan in port.trunk}
    acls: dict[KeyPath, MacAclEntry | None] = {(): network.mac_acl}
    acls |= {("ports", index): port.mac_acl for index, port in enumerate(network.ports)}
    for owner, acl in acls.items():
        for index, rule in enumerate(acl.rules if acl else ()):
            if rule.vlan and rule.vlan not in carried:
                message = (
                    f"no trunk of network {quote(name)} carries VLAN {rule.vlan}, so this rule could never "
                    'match; the frames of a port with "vlan" count as "vlan: untagged"'
                )
                yield ("networks", name, *owner, "mac_acl", "rules", index, "vlan"), message


class _Checks:
    def __init__(self, switches: Mapping[str, Switch], networks: Mapping[str, NetworkEntry]) -> None:
        self._switches = switches
        self._routed = {name for name, network in networks.items() if network.routed}
        self._has_hub = any(switch.role is Role.HUB for switch in switches.values())
        self._members = {
            name: {switch for port in network.ports for switch in port.switch if switch in switches}
            for name, network in networks.items()
        }
        for name, switch in switches.items():
            if switch.management and switch.management.network in networks:
                self._members[switch.management.network].add(name)
        self._meshed = {
            switch
            for name, network in networks.items()
            if network.topology == "mesh"
            for switch in self._members[name]
        }
        self._holder_of: dict[tuple[str, IPv4Address | IPv6Address], str] = {}
        self._networks_on = defaultdict[tuple[str, str], dict[int, str]](dict)
        """For each interface, the network that takes each VLAN of its wire."""
        self._kinds_seen: set[tuple[str, str, str, bool]] = set()
        self._undefined_so_far = 0

    def defaults(self, entry: SwitchEntry) -> Faults:
        if entry.endpoint:
            yield ("defaults", "endpoint"), "an endpoint belongs to one hub; move it there"
        if entry.management:
            yield ("defaults", "management"), "a management address belongs to one switch; move it there"
        yield from self._chosen_hubs(("defaults", "hubs"), entry.hubs)

    def switch(self, name: str, entry: SwitchEntry) -> Faults:
        path = ("switches", name)
        is_hub = self._switches[name].role is Role.HUB
        if entry.endpoint and not is_hub and name not in self._meshed:
            message = (
                f"{quote(name)} is a spoke, and only a hub or a member of a mesh has an endpoint; "
                'remove it or add "role: hub"'
            )
            yield (*path, "endpoint"), message
        if entry.hubs and is_hub:
            yield (*path, "hubs"), f'{quote(name)} is a hub, and only a spoke has "hubs"; remove them'
        else:
            yield from self._chosen_hubs((*path, "hubs"), entry.hubs)
        if entry.management:
            yield from self._management(name, entry.management)

    def network(self, name: str, entry: NetworkEntry) -> Faults:
        for index, port in enumerate(entry.ports):
            path = ("networks", name, "ports", index, "switch")
            if not port.switch:
                yield path, "the list of switches is empty; name one or remove the port"
            for position, switch in enumerate(port.switch):
                if switch not in self._switches:
                    yield (*path, position), self._undefined_switch(switch)
                elif clash := self._claim(name, switch, port, routed=entry.routed):
                    yield (*path, position), clash
        if len(self._members[name]) > 1 and not self._has_hub and entry.topology != "mesh":
            message = (
                f"network {quote(name)} spans several switches but there is no hub; "
                'give one "role: hub", or the network "topology: mesh"'
            )
            yield ("networks", name), message

    def firewall(self, entry: FirewallEntry) -> Faults:
        if entry.rules and ANY_SWITCH in self._switches:
            yield ("switches", ANY_SWITCH), 'to the firewall, "any" means every switch; rename this one'
        for index, rule in enumerate(entry.rules):
            path = ("firewall", "rules", index)
            places = (("between", 0), ("between", 1)) if rule.between else (("src",), ("dst",))
            for place, side in zip(places, rule.sides, strict=True):
                if side.name and side.name not in self._switches:
                    yield (*path, *place), self._undefined_switch(side.name)
            a, b = rule.sides
            if a == b and (a.name or a.hit):
                yield path, 'both sides of this rule are the same switch; make one another switch, or "any"'

    def tokens(self, entry: TokensEntry) -> Faults:
        """Call it after `network`, which notes the interfaces that are taken."""
        taken = {where: min(vlans.values()) for where, vlans in self._networks_on.items() if vlans}
        return token_faults(
            entry, lambda name: None if name in self._switches else self._undefined_switch(name), taken
        )

    def _management(self, switch: str, entry: ManagementEntry) -> Faults:
        path = ("switches", switch, "management")
        network, address = entry.network, entry.address.ip
        if network not in self._members:
            remedy = self._remedy(network, self._members, "networks")
            yield (*path, "network"), f"network {quote(network)} is not defined; {remedy}"
        elif network in self._routed:
            message = (
                f'network {quote(network)} is routed, and "management" joins a switch to a broadcast domain; '
                "name an L2 network"
            )
            yield (*path, "network"), message
        elif (holder := self._holder_of.setdefault((network, address), switch)) != switch:
            message = f"{quote(holder)} already has {address} in network {quote(network)}; choose another"
            yield (*path, "address"), message

    def _claim(self, network: str, switch: str, port: PortEntry, *, routed: bool) -> str | None:
        """Give a port its share of an interface, or say why it cannot have it."""
        interface = f"interface {quote(port.interface)} of {quote(switch)}"
        taken = self._networks_on[switch, port.interface]
        wanted = port.trunk or (port.vlan or _UNTAGGED,)
        for vlan in wanted:
            if vlan in taken:
                already = f"{interface} is already in network {quote(taken[vlan])}"
                if vlan == _UNTAGGED:
                    return f'{already}; to share it, give one of the ports a "vlan"'
                return f"VLAN {vlan} on {already}; give each VLAN to one port"
        taken |= dict.fromkeys(wanted, network)
        if routed:
            return None
        kind = (network, switch, port.interface, bool(port.trunk))
        if kind not in self._kinds_seen:
            self._kinds_seen.add(kind)
            return None
        if port.trunk:
            return f"{interface} already has a trunk in network {quote(network)}; list all the VLANs in one"
        return (
            f"{interface} already has a port without tags in network {quote(network)}, and a second would "
            'join two VLANs into one; use "trunk" to keep them apart, or another network'
        )

    def _chosen_hubs(self, path: KeyPath, hubs: list[str]) -> Faults:
        seen = set()
        for index, hub in enumerate(hubs):
            if hub not in self._switches:
                yield (*path, index), self._undefined_switch(hub)
            elif self._switches[hub].role is not Role.HUB:
                yield (*path, index), f'{quote(hub)} is not a hub; name one that has "role: hub"'
            elif hub in seen:
                yield (*path, index), f"hub {quote(hub)} is listed twice; keep one"
            seen.add(hub)
        if len(seen) > _MAX_HUBS:
            yield path, "a spoke has a primary hub and a standby; name two hubs at most"

    def _undefined_switch(self, name: str) -> str:
        return f"switch {quote(name)} is not defined; {self._remedy(name, self._switches, 'switches')}"

    def _remedy(self, name: str, defined: Collection[str], section: str) -> str:
        self._undefined_so_far += 1
        choices = defined if self._undefined_so_far <= _SUGGESTIONS else ()
        return suggest(name, choices, otherwise=f'add it under "{section}"')
