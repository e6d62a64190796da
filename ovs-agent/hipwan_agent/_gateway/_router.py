"""All of a switch's gateways. Frames and the time go in; frames and a deadline come out."""

from collections.abc import Collection, Iterable
from random import Random

from hipwan_agent._gateway import _discovery, _frames
from hipwan_agent._gateway._announcing import Announcing
from hipwan_agent._gateway._icmp import Errors, Problem, echo_reply
from hipwan_agent._gateway._port import NAMELESS, Port
from hipwan_agent._gateway._refreshing import Neighbour, Refreshing
from hipwan_agent._gateway._resolution import Resolution
from hipwan_agent._packets import ICMP, TCP, UDP, Address, Packet
from hipwan_channel import Errand, Gateway


class Router:
    """Frames have a virtio header before them, in both directions."""

    def __init__(self, now: float, random: Random) -> None:
        self._outbox: list[bytes] = []
        self._errors = Errors(now)
        self._resolution = Resolution(self._outbox.append)
        self._refreshing = Refreshing(self._outbox.append)
        self._announcing = Announcing(self._outbox.append, random)
        self._ports: dict[tuple[int, int], Port] = {}
        """By OpenFlow port and VLAN."""
        self._serving: dict[tuple[int, int], Port] = {}
        """Those that no shut gate silences."""
        self._carrier: Collection[int] = ()
        self._open_gates: Collection[tuple[int, int]] = ()

    def set_gateways(self, gateways: Iterable[Gateway], now: float) -> None:
        before, self._ports = self._ports, {}
        for gateway in gateways:
            old = before.get(place := (gateway.ofport, gateway.vlan))
            self._ports[place] = old if old and old.gateway == gateway else Port(gateway)
        for place, old in before.items():
            if (new := self._ports.get(place)) is not old:
                self._announcing.take_leave(old, new)
        self._settle(now)

    def set_links(
        self, carrier: Collection[int], open_gates: Collection[tuple[int, int]], now: float
    ) -> None:
        """`carrier` are the LAN ports that have a link. Each gate is a domain and a port."""
        self._carrier, self._open_gates = carrier, open_gates
        self._settle(now)

    def receive(self, frame: bytes, now: float) -> None:
        if (arrival := _frames.parse(frame)) is None:
            return
        port, packet = self._serving.get((arrival.ofport, arrival.vlan)), arrival.packet
        match arrival.errand:
            case Errand.ASKED if port and packet:
                self._answer_lan(port, packet, arrival.mac, now)
            case Errand.HEARD if port and (address := _discovery.speaker(arrival)):
                self._resolution.hear(port, address, now)
                self._refreshing.hear(port, address)
            case Errand.UNRESOLVED if port and packet:
                self._resolution.hold(port, packet, frame, now)
            case Errand.EXPIRED if port and packet and _is_between_hosts(port, packet):
                source = port.address_for_errors(packet.source, packet.destination)
                self._complain(packet, Problem.EXPIRED, port.gateway.number, source, now)
            case Errand.VISITING if port and packet and not _is_link_local(packet):
                if reply := self._reply(port, packet, now):
                    self._outbox.append(_frames.route(port.gateway.number, reply))
            case Errand.UNROUTABLE if packet:
                self._complain(packet, Problem.NO_ROUTE, arrival.vlan, NAMELESS[packet.version], now)

    def review(self, neighbours: Iterable[Neighbour], now: float) -> list[Neighbour]:
        """Take in all that the flows have learned, every REVIEW_INTERVAL. Return what they must forget."""
        ports = {(port.gateway.domain, port.gateway.ofport): port for port in self._serving.values()}
        learned = ((port, each) for each in neighbours if (port := ports.get((each.domain, each.ofport))))
        return self._refreshing.review(learned, now)

    def deadline(self) -> float | None:
        """When to call `expire`. That does a bounded amount of work, so it may be due again at once."""
        deadlines = (part.deadline() for part in (self._resolution, self._refreshing, self._announcing))
        return min((each for each in deadlines if each is not None), default=None)

    def expire(self, now: float) -> None:
        self._announcing.expire(now)
        self._refreshing.expire(now)
        for port, frame in self._resolution.expire(now):
            arrival = _frames.parse(frame)
            if arrival and (packet := arrival.packet) and port.is_other_host(packet.source):
                source = port.address_for_errors(port.next_hop(packet.destination) or packet.destination)
                self._complain(packet, Problem.NO_HOST, port.gateway.number, source, now)

    def take_frames(self) -> list[bytes]:
        frames = self._outbox.copy()
        self._outbox.clear()
        return frames

    def _settle(self, now: float) -> None:
        serving = {
            place: port
            for place, port in self._ports.items()
            if not port.gateway.guarded or (port.gateway.domain, port.gateway.ofport) in self._open_gates
        }
        ports = set(serving.values())
        if serving != self._serving:
            self._serving = serving
            self._resolution.keep_only(ports)
            self._refreshing.keep_only(ports)
        self._announcing.set_ports({port for port in ports if port.gateway.ofport in self._carrier}, now)

    def _answer_lan(self, port: Port, packet: Packet, mac: bytes, now: float) -> None:
        # A group cannot have sent it, and the answer would go to all of its members.
        if mac[0] & 1:
            return
        if advertisement := _discovery.answer(port, packet, mac):
            self._outbox.append(advertisement)
        elif _discovery.solicits_router(packet):
            self._announcing.solicit(port, now)
        elif reply := self._reply(port, packet, now):
            self._outbox.append(_frames.emit(port.gateway, mac, reply))

    def _reply(self, port: Port, packet: Packet, now: float) -> bytes | None:
        """A gateway answers ping, and serves nothing else."""
        if packet.destination not in port.addresses or not port.is_other_host(packet.source):
            return None
        if packet.protocol == ICMP[packet.version]:
            return echo_reply(packet)
        problem = Problem.NO_PORT if packet.protocol in (TCP, UDP) else Problem.NO_PROTOCOL
        return self._errors.about(packet, problem, port.gateway.number, packet.destination, now)

    def _complain(self, packet: Packet, problem: Problem, network: int, source: Address, now: float) -> None:
        if not _is_link_local(packet) and (
            error := self._errors.about(packet, problem, network, source, now)
        ):
            self._outbox.append(_frames.route(network, error))


def _is_between_hosts(port: Port, packet: Packet) -> bool:
    destination = packet.destination
    return port.is_other_host(packet.source) and (
        port.is_other_host(destination) or destination in port.addresses
    )


def _is_link_local(packet: Packet) -> bool:
    """No route leads back from or to such an address (RFC 4291 §2.5.6)."""
    return packet.version == 6 and (packet.source.is_link_local or packet.destination.is_link_local)
