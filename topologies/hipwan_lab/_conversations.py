"""Choosing which of a file's hosts the demo lets talk, and how."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from socket import IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_TCP

from hipwan_controller.intent import IpAcl, IpRule, Network, Verdict
from hipwan_lab._gateways import attachments
from hipwan_lab._iperf import IPERF_PORT
from hipwan_lab._scenario import LabSection, Scenario

_Address = IPv4Address | IPv6Address


@dataclass(frozen=True)
class End:
    host: str
    address: _Address


@dataclass(frozen=True)
class Conversation:
    client: End
    server: End
    pings: bool
    tcp_port: int | None


def conversations(scenario: Scenario) -> list[Conversation]:
    """Pair the first host of each network with those at other sites, in the ways that its IP ACL allows."""
    found = []
    for network in scenario.intent.networks.values():
        pairs = _routed_pairs if network.routed else _bridged_pairs
        talks = (_allowed(network.ip_acl or IpAcl(), *pair) for pair in pairs(network, scenario.lab))
        found += [talk for talk in talks if talk.pings or talk.tcp_port]
    return found


def _bridged_pairs(network: Network, lab: LabSection) -> Iterator[tuple[End, End]]:
    ports = {(port.switch, port.interface) for port in network.ports if not (port.vlan or port.trunk)}
    hosts = [
        (End(name, address.ip), host.switch, address.network)
        for name, host in lab.hosts.items()
        if (host.switch, host.interface) in ports
        for address in host.address
        if address.version == 4
    ]
    for end, switch, subnet in hosts[1:]:
        if switch != hosts[0][1] and subnet == hosts[0][2]:
            yield hosts[0][0], end


def _routed_pairs(network: Network, lab: LabSection) -> Iterator[tuple[End, End]]:
    offers = [(gateway.network, port.preference) for port in network.ports for gateway in port.gateways]
    hosts = {
        End(name, each.address.ip): host.switch
        for name, host in lab.hosts.items()
        for each in attachments(host, [network], lab)
        # Nothing reaches a site that only stands by for its subnet.
        if each.port.preference == min(offer for subnet, offer in offers if subnet == each.gateway.network)
    }
    for version in (4, 6):
        ends = [end for end in hosts if end.address.version == version]
        yield from ((ends[0], end) for end in ends[1:] if hosts[end] != hosts[ends[0]])


def _allowed(acl: IpAcl, client: End, server: End) -> Conversation:
    rules = [rule for rule in acl.rules if _concerns(rule, client.address, server.address)]

    def allows(protocols: set[int], port: int = 0) -> bool:
        for rule in rules:
            # The client's port is its kernel's choice, so only a rule that denies is assumed to match it.
            if rule.source_ports and (rule.action is Verdict.ALLOW or not port):
                continue
            if protocols & set(rule.protocols or protocols) and (
                not rule.ports or any(port in span for span in rule.ports)
            ):
                return rule.action is Verdict.ALLOW
        return acl.default is Verdict.ALLOW

    icmp = {IPPROTO_ICMP} if client.address.version == 4 else {IPPROTO_ICMP, IPPROTO_ICMPV6}
    ports = [IPERF_PORT, *(span[-1] for rule in rules for span in rule.ports)]
    return Conversation(
        client, server, allows(icmp), next((p for p in ports if allows({IPPROTO_TCP}, p)), None)
    )


def _concerns(rule: IpRule, client: _Address, server: _Address) -> bool:
    def holds(prefixes: tuple[IPv4Network | IPv6Network, ...], address: _Address) -> bool:
        return not prefixes or any(address in prefix for prefix in prefixes)

    ways = [(client, server), (server, client)] if rule.both_ways else [(client, server)]
    return any(holds(rule.src, a) and holds(rule.dst, b) for a, b in ways)
