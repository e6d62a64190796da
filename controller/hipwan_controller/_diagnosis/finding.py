"""Where an address is."""

from collections.abc import Iterator, Mapping, Sequence

from hipwan_channel import AskHosts, AskLans, Hosts, KnownHost, Question
from hipwan_controller._diagnosis.queries import Ip, address_text
from hipwan_controller._diagnosis.reports import Evidence, Found, LearnedHost, Place, Silence
from hipwan_controller._diagnosis.switches import Switches
from hipwan_controller._pipeline import UPLINK_PLACE, LanAttachment, Segment
from hipwan_controller.intent import Network

_MANAGEMENT = "hipwan-mgmt"


def interface_of(lan: LanAttachment) -> str:
    return lan.port.interface if lan.port else _MANAGEMENT


def certainty(place: Place) -> int:
    """The lowest is the most certain. A host that was seen is as sure in one way as in another."""
    return max(list(Evidence).index(place.evidence), 1)


def describe_host(segments: Mapping[int, Segment], host: KnownHost) -> LearnedHost | None:
    """None if the plan no longer has its network or its port."""
    if (segment := segments.get(host.domain >> 12)) is None:
        return None
    lan = next(
        (each for each in segment.lans if (each.domain, each.ofport) == (host.domain, host.place)), None
    )
    peer = next((tunnel.peer for tunnel in segment.tunnels if tunnel.place == host.place), None)
    if not (lan or peer):
        return None
    return LearnedHost(
        network=segment.network.name,
        mac=host.mac.hex(":"),
        ip=str(host.address) if host.address else None,
        interface=interface_of(lan) if lan else None,
        vlan=(lan.wire_vlan if lan else host.domain & 0xFFF) or None,
        behind="hubs" if host.place == UPLINK_PLACE else peer,
        age_s=host.age,
    )


def find(switches: Switches, address: bytes | Ip, networks: Sequence[Network]) -> Found:
    search = _Search(switches, networks)
    places = search.for_mac(address) if isinstance(address, bytes) else search.for_ip(address)
    return Found(
        address=address_text(address),
        places=tuple(sorted(places, key=lambda place: (certainty(place), place.age_s or 0))),
        silent=tuple(Silence(switch=name, cause=cause) for name, cause in sorted(search.silent.items())),
    )


class _Search:
    def __init__(self, switches: Switches, networks: Sequence[Network]) -> None:
        self.silent: dict[str, str] = {}
        self._switches = switches
        self._networks = {network.name: network for network in networks}
        self._topology = switches.planner.topology

    def for_mac(self, mac: bytes) -> list[Place]:
        sites = {site for name in self._networks for site in self._topology.sites[name]}
        hubs = {hub for site in sites for hub in self._topology.hubs.get(site, ())}
        heard = self._ask(dict.fromkeys(sites | hubs, AskHosts(mac=mac)))
        places = list(_local(heard, Evidence.LEARNED))
        found_in = {place.network for place in places}
        # A hub that is not a site only relays, so a host behind it is really behind some spoke.
        hearsay = {
            (host.network, host.behind)
            for _, host in heard
            if host.behind in self.silent and host.behind in self._topology.sites[host.network]
        }
        return places + [
            Place(network=network, switch=switch, mac=mac.hex(":"), evidence=Evidence.BEHIND)
            for network, switch in sorted(hearsay)
            if switch and network not in found_in
        ]

    def for_ip(self, ip: Ip) -> list[Place]:
        offers = [place for network in self._networks.values() for place in _offers(network, ip)]
        asked = AskHosts(addresses=(ip,))
        places = list(_local(self._ask({offer.switch: asked for offer in offers}), Evidence.LEARNED))
        bridged = tuple(name for name, network in self._networks.items() if not network.routed)
        if bridged and not (ip.is_multicast or ip.is_unspecified):
            sites = {site for name in bridged for site in self._topology.sites[name]}
            probe = AskLans(address=ip, networks=bridged)
            places += _local(self._ask(dict.fromkeys(sites, probe)), Evidence.ANSWERED)
        found_in = {place.network for place in places}
        return places + [offer for offer in offers if offer.network not in found_in]

    def _ask(self, questions: Mapping[str, Question]) -> list[tuple[str, LearnedHost]]:
        answers, causes = self._switches.ask_each(questions, Hosts)
        self.silent |= causes
        return [
            (name, host)
            for name, answer in sorted(answers.items())
            for known in answer.hosts
            if (host := describe_host(self._switches.segments(name), known))
            and host.network in self._networks
        ]


def _local(heard: Sequence[tuple[str, LearnedHost]], evidence: Evidence) -> Iterator[Place]:
    for switch, host in heard:
        if host.interface:
            yield Place(switch=switch, evidence=evidence, **host.model_dump(exclude={"behind"}))


def _offers(network: Network, ip: Ip) -> list[Place]:
    """The ports that offer the longest prefix with this address, the preferred first."""
    offers = [
        (prefix, preference, via, port)
        for port in network.ports
        for prefix, preference, via in (
            *((gateway.network, port.preference, None) for gateway in port.gateways),
            *((route.to, route.preference, str(route.via)) for route in port.routes),
        )
        if ip in prefix
    ]
    longest = max((prefix.prefixlen for prefix, *_ in offers), default=0)
    offers.sort(key=lambda offer: (offer[1], offer[3].redundancy.rank if offer[3].redundancy else 0))
    return [
        Place(
            network=network.name,
            switch=port.switch,
            interface=port.interface,
            vlan=port.vlan,
            ip=str(ip),
            evidence=Evidence.ROUTE if via else Evidence.SUBNET,
            prefix=str(prefix),
            via=via,
        )
        for prefix, _, via, port in offers
        if prefix.prefixlen == longest
    ]
