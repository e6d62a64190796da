"""Seeded random intents, and what each promises, worked out without the flows."""

from collections import defaultdict
from ipaddress import IPv4Interface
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
    Switch,
    Verdict,
)
from tests.planning.fabric import Lan
from tests.planning.frames import mac
from tests.planning.intents import desired_of, enrolment


class Host(NamedTuple):
    lan: Lan
    mac: int
    network: str
    vlan: int
    """The VLAN inside the network, which only a trunk has."""


def random_desired(random, size, after=None):
    """The same size gives the same names, so that one result can follow another."""
    names = [f"s{number}" for number in range(1, size + 1)]
    hubs = random.sample(names, min(size, random.choice([1, 2, 2, 3, 3, 3, 4, 4, 5, 8])))
    networks = {f"n{n}": _network(random, n, names) for n in range(random.randint(1, 4))}
    switches = {name: _switch(random, name, hubs, networks) for name in names}
    intent = Intent(switches=switches, networks=networks, firewall=_firewall(random, names, hubs))
    return desired_of(intent, after=after, drained=[hub for hub in hubs if random.random() < 0.15])


def _switch(random, name, hubs, networks):
    management = None
    if random.random() < 0.15:
        stars = [network.name for network in networks.values() if not network.mesh]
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
        for port in network.ports:
            for vlan in port.trunk or [0]:
                lans[network.name, vlan].append(Lan(port.switch, port.interface, vlan or port.vlan or 0))
    for switch in intent.switches.values():
        if switch.management:
            lans[switch.management.network, 0].append(Lan(switch.name, "management"))
    return {
        domain: [Host(lan, mac(number), *domain) for lan, number in zip(members, count(1))]
        for domain, members in lans.items()
    }
