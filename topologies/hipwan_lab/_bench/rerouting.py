"""A routed network with no controller: finding a new host, and losing a hub or a path."""

from dataclasses import dataclass
from functools import partial

from hipwan_lab import _power
from hipwan_lab._bench.datagrams import Datagrams
from hipwan_lab._bench.traffic import both_ways, unicast
from hipwan_lab._bench.trial import Event, Rig, Timing, Trial, await_hubs, running, uses
from hipwan_lab._cuts import cut, heal
from hipwan_lab._lab import Lab
from hipwan_lab._layout import CONTROLLER

_NETWORK = """
switches:
  east: {role: hub}
  west: {role: hub}
  north: {role: hub}
  ohio: {hubs: [east, north]}
  idaho: {hubs: [east, west]}
  texas: {hubs: [west, north]}
networks:
  office:
    kind: l3
    ports:
      - {switch: ohio, interface: lan0, gateways: [198.18.1.1/24, "2001:db8:1::1/64"]}
      - {switch: idaho, interface: lan0, gateways: [198.18.2.1/24, "2001:db8:2::1/64"]}
      - {switch: texas, interface: lan0, gateways: [198.18.3.1/24, "2001:db8:3::1/64"]}
lab:
  wan: {delay: 10ms}
  hosts:
"""
# Each host's switch, and the numbers of its subnet and of itself.
_HOSTS = {
    "plc": ("ohio", 1, 2),
    "scada": ("idaho", 2, 2),
    "hmi": ("texas", 3, 2),
    "newcomer": ("texas", 3, 9),
}
_FAMILIES = {"IPv4": "198.18.{}.{}", "IPv6": "2001:db8:{}::{}"}
_ADDRESSES = {
    f"{host}:{family}": pattern.format(subnet, number)
    for host, (_, subnet, number) in _HOSTS.items()
    for family, pattern in _FAMILIES.items()
}
_PRIMARIES = {"ohio": "east", "idaho": "east", "texas": "west"}
_FAILURES = {"active hub": ("east", None), "path from a spoke to its hub": ("ohio", "east")}


@dataclass(frozen=True)
class Contact:
    name: str
    reached_ms: int | None
    """From sending the first packet to the first arrival of any. None if none came."""
    first_packet_arrived: bool

    def __str__(self) -> str:
        if self.reached_ms is None:
            return f"{self.name}: not reached"
        fate = "arrived" if self.first_packet_arrived else "was lost"
        return f"{self.name}: reached after {self.reached_ms} ms; the first packet {fate}"


@dataclass(frozen=True)
class Rerouting:
    contacts: list[Contact]
    events: list[Event]

    def __str__(self) -> str:
        width = max(len(event.name) for event in self.events)
        columns = "".join(f"{family} {way}".rjust(10) for family in _FAMILIES for way in ("out", "in"))
        lines = [
            "Three hubs, controller stopped:",
            *(f"  {contact}" for contact in self.contacts),
            f"  {'':<{width}}{'Longest interruption, ms':>40}",
            f"  {'':<{width}}{columns}  Duplicates",
        ]
        for event in self.events:
            cells = "".join(
                f"{_longest(event, f'plc:{family} >'):>10}{_longest(event, f'> plc:{family}'):>10}"
                for family in _FAMILIES
            )
            duplicates = sum(each.duplicates for each in event.streams.values())
            lines.append(f"  {event.name:<{width}}{cells}{duplicates:>12}{event.verdict}")
        return "\n".join(lines)


def measure(rig: Rig, timing: Timing) -> Rerouting:
    hosts = "".join(
        f"    {host}: {{switch: {switch}, interface: lan0, "
        f'address: [{_ADDRESSES[f"{host}:IPv4"]}/24, "{_ADDRESSES[f"{host}:IPv6"]}/64"]}}\n'
        for host, (switch, *_) in _HOSTS.items()
    )
    streams = [
        stream
        for family in _FAMILIES
        for peer in ("scada", "hmi")
        for stream in both_ways(f"plc:{family}", f"{peer}:{family}")
    ]
    with rig.lab(_NETWORK + hosts) as lab:
        await_hubs(lab, _PRIMARIES)
        _power.stop(lab, CONTROLLER)
        with running(Datagrams(lab, streams, _ADDRESSES), timing, rig.say) as trial:
            # The running streams have made hmi known, and have shown plc its gateway.
            contacts = [
                _contact(lab, rig, timing, name, host, family)
                for family in _FAMILIES
                for name, host in (("a known host", "hmi"), ("a host never seen", "newcomer"))
            ]
            at_home, moved = partial(uses, lab, _PRIMARIES), partial(uses, lab, {"ohio": "north"})
            for name, ends in _FAILURES.items():
                trial.watch(f"{name} cut", partial(cut, lab, *ends), moved)
                trial.watch(f"{name} healed", partial(heal, lab, *ends), at_home)
    return Rerouting(contacts, trial.events)


def _contact(lab: Lab, rig: Rig, timing: Timing, name: str, host: str, family: str) -> Contact:
    stream = unicast(f"plc:{family}", f"{host}:{family}")
    with Datagrams(lab, [stream], _ADDRESSES) as traffic:
        arrivals = traffic.arrivals[stream.name, host]
        # A first packet that was held back may well come after later ones.
        Trial(traffic, timing, rig.say).settle(lambda: bool(arrivals))
    reached_ms = round((arrivals[0].at - traffic.sent[stream.name][0]) * 1000) if arrivals else None
    contact = Contact(f"{family} to {name}", reached_ms, any(each.number == 0 for each in arrivals))
    rig.say(str(contact))
    return contact


def _longest(event: Event, direction: str) -> int:
    return max(each.interruption_ms for name, each in event.streams.items() if direction in name)
