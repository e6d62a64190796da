"""Seeded random intents, and what each promises, worked out without the flows."""

from collections import defaultdict
from dataclasses import replace
from ipaddress import IPv4Interface, ip_interface, ip_network
from itertools import count
from typing import NamedTuple

from hipwan_controller.intent import (
    Firewall,
    FirewallRule,
    Intent,
    Management,
    Network,
    Party,
    Port,
    Role,
    Route,
    Switch,
    Verdict,
)
from tests.planning.fabric import Lan
from tests.planning.frames import mac
from tests.planning.intents import desired_of, enrolment

STATIC_PREFIXES = (
    *("0.0.0.0/0", "10.0.0.0/8", "10.0.0.0/18", "10.0.5.0/24", "10.0.5.128/25", "198.19.0.0/16"),
    *("::/0", "2001:db8::/32", "2001:db8:ffff::/48"),
)


class Host(NamedTuple):
    lan: Lan
    mac: int
    network: str
    vlan: int
    """The VLAN inside the network, which only a trunk has."""


def random_desired(random, size, after=None, routed=False):
    """The same size gives the same names, so that one result can follow another."""
    names = [f"s{number}" for number in range(1, size + 1)]
    hubs = random.sample(names, min(size, random.choice([1, 2, 2, 3, 3, 3, 4, 4, 5, 8])))
    networks = {f"n{n}": _network(random, n, names) for n in range(random.randint(1, 4))}
    if routed:
        # The last network stays bridged, unless it is the only one.
        networks |= {name: _routed(random, networks[name]) for name in list(networks)[:-1] or networks}
    switches = {name: _switch(random, name, hubs, networks) for name in names}
    intent = Intent(switches=switches, networks=networks, firewall=_firewall(random, names, hubs))
    return desired_of(intent, after=after, drained=[hub for hub in hubs if random.random() < 0.15])


def _switch(random, name, hubs, networks):
    management = None
    if random.random() < 0.15:
        stars = [network.name for network in networks.values() if not (network.mesh or network.routed)]
        address = IPv4Interface(f"198.18.0.{name[1:]}/24")
        management = Management(network=random.choice(stars), address=address) if stars else None
    if name in hubs:
        return Switch(name=name, role=Role.HUB, management=management)
    asked = random.sample(hubs, min(len(hubs), random.choice([0, 0, 0, 0, 1, 2, 2])))
    return Switch(name=name, hubs=tuple(asked), management=management)


def _network(random, number, names):
    """Networks share the interface lan0, where the first is untagged and each has VLANs of its own."""
    mesh = number > 0 and random.random() < 0.35
    sites = random.sample(names, random.randint(2, min(len(names), 8 if number else len(names))))
    if not number and random.random() < 0.5:
        sites = names
    first_vlan, ports = 10 * number + 10, []
    for site in sites:
        choices = [
            Port(switch=site, interface="lan0", vlan=first_vlan if number else None),
            Port(switch=site, interface=f"own{number}", vlan=random.choice([None, 10, 11])),
            Port(
                switch=site, interface="lan0", trunk=(first_vlan + 1, first_vlan + 2)[: random.randint(1, 2)]
            ),
        ]
        ports += random.sample(choices, random.choice([1, 1, 2, 3]))
    isolate = not mesh and random.random() < 0.25
    return Network(name=f"n{number}", ports=tuple(ports), mesh=mesh, isolate_spokes=isolate)


def _routed(random, network):
    """Every network uses the same subnets. Some prefixes hold others, and some are offered more than once."""
    ports = []
    for number, port in enumerate((port for port in network.ports if not port.trunk), 1):
        gateways = (f"10.{number >> 6}.{4 * number & 255}.1/24", f"2001:db8:{number:x}::1/64")
        ports.append(replace(port, gateways=tuple(map(ip_interface, gateways))))
    for prefix in map(ip_network, random.sample(STATIC_PREFIXES, random.randint(0, 6))):
        offers = random.sample(range(len(ports)), min(len(ports), random.choice([1, 1, 2, 4])))
        for preference, index in enumerate(offers, 1):
            via = ports[index].gateways[prefix.version == 6].ip + 1
            route = Route(to=prefix, via=via, preference=preference)
            ports[index] = replace(ports[index], routes=(*ports[index].routes, route))
    return replace(network, ports=tuple(ports), routed=True, isolate_spokes=False)


def _firewall(random, names, hubs):
    def party(name):
        return Party(name=name) if random.random() < 0.7 else Party(hit=enrolment(int(name[1:])).identity.hit)

    rules = [
        FirewallRule(
            action=Verdict.DENY,
            a=party(random.choice(random.choice([hubs, names]))),
            b=party(random.choice(hubs)),
        )
        for _ in range(random.choice([0, 0, 0, 1, 2, 5]))
    ]
    return Firewall(rules=tuple(rules))


def hosts_by_domain(intent):
    """One host on every LAN. Each broadcast domain uses the same MAC addresses."""
    lans = defaultdict(list)
    for network in intent.networks.values():
        for port in () if network.routed else network.ports:
            for vlan in port.trunk or [0]:
                lans[network.name, vlan].append(Lan(port.switch, port.interface, vlan or port.vlan or 0))
    for switch in intent.switches.values():
        if switch.management:
            lans[switch.management.network, 0].append(Lan(switch.name, "management"))
    return {
        domain: [Host(lan, mac(number), *domain) for lan, number in zip(members, count(1))]
        for domain, members in lans.items()
    }
