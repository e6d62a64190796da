"""Which sites of each network lose or gain each other, leaving aside what ACLs let through.

A set of sites is the bits of an integer, so that 1,000 sites cost 1,000 operations and not a million.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from hipwan_controller._changes.wording import listed, port_text, ports_by_key
from hipwan_controller._plan import Planner
from hipwan_controller._protection import mismatches
from hipwan_controller._routes import RoutingTable
from hipwan_controller._topology import Link
from hipwan_controller.intent import Intent, Network, Role

_MOST_GROUPS = 12

Effect = Literal["loses", "gains", "may_change"]


@dataclass(frozen=True, kw_only=True)
class Reachability:
    network: str
    effect: Effect
    sites: tuple[str, ...]
    peers: tuple[str, ...] = ()
    """Whom each of the sites loses or gains. Empty where the message is about prefixes, ports or ACLs."""
    message: str


def compare_reachability(before: Planner, after: Planner) -> Iterator[Reachability]:
    spoilt = _unkeyable_links(after) - _unkeyable_links(before)
    for name in sorted(before.topology.sites.keys() | after.topology.sites.keys()):
        old, new = (planner.desired.intent.networks.get(name) for planner in (before, after))
        sites = sorted({site for each in (before, after) for site in each.topology.sites.get(name, ())})
        bits = {site: 1 << index for index, site in enumerate(sites)}
        had, has = _reach(before, name, bits), _reach(after, name, bits)
        # Hosts that were bridged do not find each other once they are routed, nor the reverse.
        rebuilt = bool(old and new and old.routed != new.routed)
        sides: tuple[tuple[Effect, dict[str, int], dict[str, int], Planner], ...] = (
            ("loses", had, has, after),
            ("gains", has, had, before),
        )
        for effect, present, missing, other in sides:
            pairs = {site: peers if rebuilt else peers & ~missing[site] for site, peers in present.items()}
            outside = set(sites).difference(other.topology.sites.get(name, ()))
            for group, peers, exact in _groups(pairs, bits):
                moved = sorted(outside.intersection((*group, *peers)))
                stayed = {*group, *peers} - outside
                if outside.issuperset(group) or outside.issuperset(peers) or len(stayed) < 2:
                    cause = (
                        f"the network {'no longer' if effect == 'loses' else 'now'} includes {listed(moved)}"
                    )
                else:
                    cause = _cause(before, after, name)
                message = f"In {name}, {_clause(effect, group, peers, exact=exact)}: {cause}."
                yield Reachability(network=name, effect=effect, sites=group, peers=peers, message=message)
        if old and new:
            yield from _lans(old, new, before.topology.sites[name] & after.topology.sites[name])
            yield from _prefixes(old, new)
            yield from _gateways(old, new)
            yield from _filters(old, new, tuple(sorted(after.topology.sites[name])))
            yield from _management(before.desired.intent, after.desired.intent, name)
            yield from _endpoints(before, after, name)
            yield from _keys(spoilt, after, name)


def _reach(planner: Planner, name: str, bits: Mapping[str, int]) -> dict[str, int]:
    """For each site, the others that it can reach."""
    reach = dict.fromkeys(bits, 0)
    intent, topology = planner.desired.intent, planner.topology
    if (network := intent.networks.get(name)) is None:
        return reach
    sites = topology.sites[name]
    if network.mesh:
        for link in topology.links:
            if link.initiator in sites and link.responder in sites:
                reach[link.initiator] |= bits[link.responder]
                reach[link.responder] |= bits[link.initiator]
    else:
        # Frames meet in the core, or at a hub that is an island, or never leave their site.
        hubs = {site: (*topology.hubs.get(site, ()), site)[0] for site in sites}
        meets_at = {site: None if hub in topology.core else hub for site, hub in hubs.items()}
        meeting = defaultdict[str | None, int](int)
        for site, place in meets_at.items():
            meeting[place] |= bits[site]
        spokes = sum(bits[site] for site in sites if intent.switches[site].role is Role.SPOKE)
        for site, place in meets_at.items():
            isolated = network.isolate_spokes and bits[site] & spokes
            reach[site] = meeting[place] & ~(spokes if isolated else bits[site])
    for site, sharing in _sharing_a_vlan(intent, network, sites, bits):
        reach[site] &= sharing
    return reach


def _sharing_a_vlan(
    intent: Intent, network: Network, sites: frozenset[str], bits: Mapping[str, int]
) -> Iterator[tuple[str, int]]:
    """A VLAN that a trunk carries through reaches only the trunks that have it too."""
    vlans = defaultdict[str, set[int]](set)
    for port in network.ports:
        vlans[port.switch].update(port.trunk or (0,))
    carriers = defaultdict[int, int](int)
    for site in sites:
        if (management := intent.switches[site].management) and management.network == network.name:
            vlans[site].add(0)
        for vlan in vlans[site]:
            carriers[vlan] |= bits[site]
    for site in sites:
        sharing = 0
        for vlan in vlans[site]:
            sharing |= carriers[vlan]
        yield site, sharing


def _groups(
    pairs: dict[str, int], bits: Mapping[str, int]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...], bool]]:
    """Cover the pairs with few groups of sites that have the same peers. A last, inexact one has the rest."""

    def names(mask: int) -> tuple[str, ...]:
        return tuple(site for site, bit in bits.items() if bit & mask)

    def worth(candidate: tuple[int, int]) -> tuple[int, bool, int]:
        peers, group = candidate
        size = group.bit_count()
        inner = size * (size - 1) // 2 if peers & group else 0
        return size * (peers & ~group).bit_count() + inner, inner > 0, -size

    for _ in range(_MOST_GROUPS):
        apart, together = defaultdict[int, int](int), defaultdict[int, int](int)
        for site, peers in pairs.items():
            if peers:
                apart[peers] |= bits[site]
                together[peers | bits[site]] |= bits[site]
        if not apart:
            return
        peers, group = max((*apart.items(), *together.items()), key=worth)
        yield names(group), names(peers), True
        pairs = {site: rest & ~group for site, rest in pairs.items() if not bits[site] & group}
    if left := tuple(site for site, peers in pairs.items() if peers):
        yield left, left, False


def _clause(effect: Effect, group: Sequence[str], peers: Sequence[str], *, exact: bool) -> str:
    verb = "can no longer reach" if effect == "loses" else "can now reach"
    if not exact:
        return f"some of {listed(group)} {verb} each other"
    own = set(group)
    others = [peer for peer in peers if peer not in own]
    whom = ["each other"] * (len(others) < len(peers)) + [listed(others)] * bool(others)
    return f"{listed(group)} {verb} {(', nor ' if effect == 'loses' else ', and ').join(whom)}"


def _cause(before: Planner, after: Planner, name: str) -> str:
    old, new = before.desired.intent, after.desired.intent
    was, now = old.networks[name], new.networks[name]
    if was.routed != now.routed:
        return f"it changes from {'routed to bridged' if was.routed else 'bridged to routed'}"
    suspects = {
        "isolate_spokes": was.isolate_spokes != now.isolate_spokes,
        "the firewall": old.firewall != new.firewall,
        "the topology": was.mesh != now.mesh,
        "the hubs": before.topology.core != after.topology.core,
    }
    return (
        f"this follows from the change to {listed([k for k, v in suspects.items() if v]) or 'ports or roles'}"
    )


def _lans(old: Network, new: Network, staying: frozenset[str]) -> Iterator[Reachability]:
    """A site may stay in the network while one of its LANs, or a VLAN of its trunk, does not."""
    sides: tuple[tuple[Effect, Network, Network, str], ...] = (
        ("loses", old, new, "leave"),
        ("gains", new, old, "join"),
    )
    for effect, present, missing, verb in sides:
        alike, others = defaultdict[str, list[str]](list), ports_by_key(missing)
        for key, port in ports_by_key(present).items():
            if port.switch in staying and key not in others:
                alike[port_text(port)].append(port.switch)
            elif key in others and (vlans := sorted(set(port.trunk) - set(others[key].trunk))):
                alike[f"VLAN {listed([str(vlan) for vlan in vlans])} of {port.interface}"].append(port.switch)
        for lan, sites in alike.items():
            message = f"In {new.name}, the hosts on {lan} at {listed(sites)} {verb} the network."
            yield Reachability(network=new.name, effect=effect, sites=tuple(sites), message=message)


def _prefixes(old: Network, new: Network) -> Iterator[Reachability]:
    had, has = (
        {str(prefix): ports[0].switch for prefix, ports in RoutingTable(network).offers.items()}
        for network in (old, new)
    )
    findings: tuple[tuple[Effect, dict[str, str], str], ...] = (
        ("loses", {p: site for p, site in had.items() if p not in has}, "the route to {} at {} goes"),
        ("gains", {p: site for p, site in has.items() if p not in had}, "there is now a route to {} at {}"),
        ("may_change", {p: s for p, s in has.items() if had.get(p, s) != s}, "the route to {} moves to {}"),
    )
    for effect, prefixes, clause in findings:
        if sites := tuple(sorted(set(prefixes.values()))):
            message = f"In {new.name}, {clause.format(listed(prefixes), listed(sites))}."
            yield Reachability(network=new.name, effect=effect, sites=sites, message=message)


def _gateways(old: Network, new: Network) -> Iterator[Reachability]:
    """A subnet or a route may stay while the address that its packets are sent to does not."""
    ports = ports_by_key(old)
    alike = defaultdict[tuple[Effect, str], list[tuple[str, str]]](list)
    for key, port in ports_by_key(new).items():
        if not (old.routed and new.routed and (was := ports.get(key))):
            continue
        subnets, kept = {g.network for g in port.gateways}, {g.ip for g in port.gateways}
        for gateway in was.gateways:
            if gateway.network in subnets and gateway.ip not in kept:
                clause = "the hosts that use {} at {} lose their gateway"
                alike["loses", clause].append((str(gateway.ip), port.switch))
        if was.router_advertisements and not port.router_advertisements:
            clause = "the hosts that rely on router advertisements on {} at {} lose their IPv6 gateway"
            alike["loses", clause].append((port_text(port), port.switch))
        routers = {route.to: route.via for route in was.routes}
        for route in port.routes:
            if routers.get(route.to, route.via) != route.via:
                clause = "the route to {} at {} gets another next hop"
                alike["may_change", clause].append((str(route.to), port.switch))
    for (effect, clause), found in alike.items():
        things, sites = (tuple(dict.fromkeys(column)) for column in zip(*found, strict=True))
        message = f"In {new.name}, {clause.format(listed(things), listed(sites))}."
        yield Reachability(network=new.name, effect=effect, sites=sites, message=message)


def _management(old: Intent, new: Intent, name: str) -> Iterator[Reachability]:
    had, has = (
        {
            switch.name: str(switch.management.address.ip)
            for switch in intent.switches.values()
            if switch.management and switch.management.network == name
        }
        for intent in (old, new)
    )
    if gone := {site: address for site, address in sorted(had.items()) if has.get(site) != address}:
        message = f"In {name}, the management address {listed(gone.values())} of {listed(gone)} goes."
        yield Reachability(network=name, effect="loses", sites=tuple(gone), message=message)


def _carriers(planner: Planner, name: str) -> frozenset[str]:
    """The switches whose tunnels carry a network."""
    if len(sites := planner.topology.sites[name]) < 2:
        return frozenset()
    starred = () if planner.desired.intent.networks[name].mesh else sites
    return sites.union(*(planner.topology.hubs.get(site, ()) for site in starred))


def _unkeyable_links(planner: Planner) -> set[Link]:
    return {link for link in planner.topology.links if any(mismatches(planner.desired, link))}


def _keys(spoilt: set[Link], after: Planner, name: str) -> Iterator[Reachability]:
    """Another hub may stand in, so the sites are not sure to lose each other."""
    carriers = _carriers(after, name)
    if lost := [link for link in sorted(spoilt) if {link.initiator, link.responder} <= carriers]:
        tunnels = listed([f"{link.initiator} to {link.responder}" for link in lost])
        sites = tuple(sorted({end for link in lost for end in (link.initiator, link.responder)}))
        message = f"In {name}, no traffic can pass from {tunnels}: the ends allow no keys in common."
        yield Reachability(network=name, effect="may_change", sites=sites, message=message)


def _endpoints(before: Planner, after: Planner, name: str) -> Iterator[Reachability]:
    """Nothing here can tell whether a switch answers at its new address."""
    old, new, topology = before.desired.intent.switches, after.desired.intent.switches, after.topology
    dialled = _carriers(after, name).intersection(old, (link.responder for link in topology.links))
    if moved := tuple(sorted(each for each in dialled if old[each].endpoint != new[each].endpoint)):
        message = f"In {name}, the endpoint of {listed(moved)} changes, and tunnels to a wrong one fail."
        yield Reachability(network=name, effect="may_change", sites=moved, message=message)


def _filters(old: Network, new: Network, sites: tuple[str, ...]) -> Iterator[Reachability]:
    ports = ports_by_key(old)
    own = {
        p.switch for key, p in ports_by_key(new).items() if key in ports and ports[key].mac_acl != p.mac_acl
    }
    for what, where in (
        ("the MAC ACL", sites if old.mac_acl != new.mac_acl else ()),
        ("the IP ACL", sites if old.ip_acl != new.ip_acl else ()),
        ("a port's MAC ACL", tuple(sorted(own))),
    ):
        if where:
            message = f"In {new.name}, {what} changes, which may stop or admit traffic at {listed(where)}."
            yield Reachability(network=new.name, effect="may_change", sites=where, message=message)
