"""From two addresses to the frame that one would send the other, and the port at which it enters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, ip_address

from hipwan_channel import AskHosts, Hosts, TracedFrame, TracedPacket
from hipwan_controller._diagnosis.finding import certainty, find, interface_of
from hipwan_controller._diagnosis.queries import (
    PROTOCOLS,
    Ip,
    TraceQuery,
    address_text,
    parse_address,
    parse_mac,
)
from hipwan_controller._diagnosis.reports import Evidence, Found, Outcome, Place
from hipwan_controller._diagnosis.switches import Switches
from hipwan_controller._pipeline import GatewayAttachment, LanAttachment
from hipwan_controller._refusals import MalformedError
from hipwan_controller.intent import Network

_ETHERTYPES = {4: 0x0800, 6: 0x86DD}
_NOT_IP = 0x88B5
_SOME_MAC, _SOME_PORT = bytes.fromhex("026869707401"), 49152
_SOME_SRC, _SOME_DST = IPv4Address("192.0.2.1"), IPv4Address("192.0.2.2")


class NoFrameError(Exception):
    """The trace ends before it has begun."""

    def __init__(self, sentence: str, outcome: Outcome = Outcome.UNKNOWN) -> None:
        super().__init__(sentence if outcome is not Outcome.UNKNOWN else f"cannot tell: {sentence}")
        self.outcome = outcome


@dataclass(frozen=True)
class Start:
    network: Network
    source: Place
    destination: Place | None
    frame: TracedFrame
    words: str
    notes: Sequence[str]


@dataclass
class _End:
    given: bytes | Ip
    mac: bytes | None
    ip: Ip | None = field(init=False)

    def __post_init__(self) -> None:
        self.ip = None if isinstance(self.given, bytes) else self.given
        if isinstance(self.given, bytes):
            if self.mac not in (None, self.given):
                raise MalformedError("one host is given two MACs; give its IP address beside one of them")
            self.mac = self.given

    def __str__(self) -> str:
        return address_text(self.given)

    def find(self, switches: Switches, networks: Sequence[Network]) -> Found:
        found = find(switches, self.mac or self.given, networks)
        if self.mac and self.ip and not found.places:
            return find(switches, self.ip, networks)
        return found

    def learn(self, places: Sequence[Place], other: Ip | None) -> None:
        self.mac = self.mac or next((parse_mac(place.mac) for place in places if place.mac), None)
        ips = sorted((ip_address(place.ip) for place in places if place.ip), key=lambda ip: ip.version)
        self.ip = self.ip or next(
            (ip for ip in ips if ip.version == (other or ip).version and not ip.is_link_local), None
        )


def prepare(switches: Switches, query: TraceQuery) -> Start:
    src, dst = (
        _End(parse_address(given), None if mac is None else parse_mac(mac))
        for given, mac in ((query.src, query.src_mac), (query.dst, query.dst_mac))
    )
    if src.ip and dst.ip and src.ip.version != dst.ip.version:
        raise MalformedError(f"{src} and {dst} are of two IP versions; give two of one")
    query.protocol_number(4)
    sources = _sources(switches, query, src)
    near = [switches.intent.networks[name] for name in dict.fromkeys(place.network for place in sources)]
    found = dst.find(switches, near)
    source = _choose(sources, found.places, query)
    network = switches.intent.networks[source.network]
    targets = [place for place in found.places if place.network == network.name]
    if not targets:
        _refuse_strangers(switches, network, src, dst)
    src.learn([place for place in sources if place.network == network.name], dst.ip)
    dst.learn(targets, src.ip)

    lan = _lan(switches, source)
    notes = [f"{silence.switch} did not answer: {silence.cause}" for silence in found.silent]
    for end, places in ((src, sources), (dst, targets)):
        if len(macs := sorted({p.mac for p in places if p.mac and p.network == network.name})) > 1:
            notes.append(f"several hosts have the address {end}: {', '.join(macs)}")
    if not network.routed:
        targets = _in_domain(switches, lan, targets, src, dst)
    frame = _frame(switches, query, network, source, lan, src, dst, found, notes)
    return Start(network, source, next(iter(targets), None), frame, _words(frame, query), notes)


def _sources(switches: Switches, query: TraceQuery, src: _End) -> list[Place]:
    networks = switches.networks(query.network)
    if query.switch is not None:
        switches.check_switch(query.switch)

    def fits(place: Place) -> bool:
        wanted = ((query.switch, place.switch), (query.interface, place.interface), (query.vlan, place.vlan))
        return all(want in (None, have) for want, have in wanted)

    found = src.find(switches, networks)
    if places := [place for place in found.places if fits(place)]:
        return places
    if query.switch is None:
        raise NoFrameError(
            f"no switch has seen {src}{_silence(found)}; say where it is with --from SWITCH "
            "(a host that is silent, or that an ACL denies, is not learned)"
        )
    ports = [
        Place(
            network=segment.network.name,
            switch=query.switch,
            interface=interface_of(lan),
            vlan=lan.wire_vlan or None,
            evidence=Evidence.GIVEN,
        )
        for segment in switches.segments(query.switch).values()
        for lan in segment.lans
        if query.network in (None, segment.network.name) and (lan.port or query.interface)
    ]
    if places := [place for place in ports if fits(place)]:
        return places
    raise MalformedError(f"{query.switch} has no such port; `hipwan export` shows its networks and VLANs")


def _choose(sources: Sequence[Place], targets: Sequence[Place], query: TraceQuery) -> Place:
    """The surest place of the source, and of two that are as sure, the one in the destination's network."""

    def rank(place: Place) -> tuple[int, int]:
        company = (certainty(target) for target in targets if target.network == place.network)
        return certainty(place), min(company, default=len(Evidence))

    best = [place for place in sources if rank(place) == min(map(rank, sources))]
    if len(names := sorted({place.network for place in best})) > 1:
        raise NoFrameError(f"the source may be in {' or '.join(names)}; choose with --network")
    if len(best) > 1 and best[0].evidence is Evidence.GIVEN:
        raise NoFrameError(
            f"{query.switch} has several ports in {names[0]}; choose with --interface and --vlan"
        )
    return best[0]


def _refuse_strangers(switches: Switches, network: Network, src: _End, dst: _End) -> None:
    others = [other for other in switches.networks(None) if other is not network]
    for place in dst.find(switches, others).places:
        if place.evidence is not Evidence.ROUTE:
            sentence = f"never delivered: {src} is in network {network.name}, and {dst} in {place.network}"
            raise NoFrameError(sentence, Outcome.DROPPED)


def _in_domain(
    switches: Switches, lan: LanAttachment, targets: Sequence[Place], src: _End, dst: _End
) -> list[Place]:
    same = [t for t in targets if t.interface is None or _lan(switches, t).domain == lan.domain]
    if targets and not same:
        sentence = f"never delivered: {src} and {dst} are in different VLANs of network {targets[0].network}"
        raise NoFrameError(sentence, Outcome.DROPPED)
    return same


def _lan(switches: Switches, place: Place) -> LanAttachment:
    for segment in switches.segments(place.switch).values():
        for lan in segment.lans if segment.network.name == place.network else ():
            if (interface_of(lan), lan.wire_vlan or None) == (place.interface, place.vlan):
                return lan
    raise NoFrameError(f"{place.mac} is behind {place.switch}, which is offline or did not answer")


def _frame(
    switches: Switches,
    query: TraceQuery,
    network: Network,
    source: Place,
    lan: LanAttachment,
    src: _End,
    dst: _End,
    found: Found,
    notes: list[str],
) -> TracedFrame:
    if src.mac is None and source.via:
        routers = switches.ask(source.switch, AskHosts(addresses=(ip_address(source.via),)), Hosts).hosts
        src.mac = next((router.mac for router in routers if router.domain == lan.domain), None)
    if src.mac is None:
        notes.append(f"the MAC of {src} is not known, so rules about it were not tried; give --src-mac")
    to = lan.mac if isinstance(lan, GatewayAttachment) else dst.mac or _group_mac(dst.ip)
    if to is None:
        raise NoFrameError(
            f"no host of {network.name} answers for {dst}{_silence(found)}; give its MAC, or that of the "
            "router on the way, with --dst-mac"
        )
    if src.ip and dst.ip:
        packet = _packet(query, src.ip, dst.ip)
    elif network.routed:
        raise NoFrameError(f"{network.name} is routed, and no gateway knows both IP addresses; give those")
    elif network.ip_acl:
        packet = None
        notes.append(f"the IP ACL of {network.name} was not tried; give both IP addresses for that")
    else:
        packet = _packet(query, _SOME_SRC, _SOME_DST)
    return TracedFrame(
        ofport=lan.ofport,
        src=src.mac or _SOME_MAC,
        dst=to,
        ethertype=_ETHERTYPES[packet.src.version] if packet else _NOT_IP,
        packet=packet,
        tags=(lan.wire_vlan,) if lan.wire_vlan else (),
    )


def _packet(query: TraceQuery, src: Ip, dst: Ip) -> TracedPacket:
    protocol = query.protocol_number(src.version)
    if protocol in (PROTOCOLS["tcp"], PROTOCOLS["udp"]):
        return TracedPacket(
            src=src, dst=dst, protocol=protocol, src_port=_SOME_PORT, dst_port=query.port or _SOME_PORT
        )
    return TracedPacket(src=src, dst=dst, protocol=protocol)


def _group_mac(ip: Ip | None) -> bytes | None:
    """RFC 1112 §6.4 and RFC 2464 §7."""
    if ip is None or not ip.is_multicast:
        return b"\xff" * 6 if ip == IPv4Address("255.255.255.255") else None
    return (
        (0x01005E000000 | int(ip) & 0x7FFFFF).to_bytes(6) if ip.version == 4 else b"\x33\x33" + ip.packed[12:]
    )


def _words(frame: TracedFrame, query: TraceQuery) -> str:
    macs = f"{frame.src.hex(':')} > {frame.dst.hex(':')}"
    size = f", {query.size} bytes" if query.size else ""
    if (packet := frame.packet) is None:
        return f"{macs}, not IP{size}"
    name = next(
        (name for name, n in PROTOCOLS.items() if n == packet.protocol), f"protocol {packet.protocol}"
    )
    ips = "" if packet.src is _SOME_SRC else f" {packet.src} > {packet.dst}"
    return f"{macs}, {name}{ips}{f' port {packet.dst_port}' if packet.dst_port else ''}{size}"


def _silence(found: Found) -> str:
    names = ", ".join(silence.switch for silence in found.silent[:5])
    return f", but {names}{' and more' * (len(found.silent) > 5)} did not answer" if names else ""
