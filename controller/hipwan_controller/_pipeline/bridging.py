"""A learning bridge for each network, which runs in the switch and never asks the controller."""

from collections.abc import Iterator

from hipwan_channel import Datapath
from hipwan_controller._pipeline.bridge import Bridge, Segment
from hipwan_controller._pipeline.flows import LEARNED_COOKIE, Bits, Flow, Learn, Output, Resubmit, flow, match
from hipwan_controller._pipeline.labels import add_label
from hipwan_controller._pipeline.tables import NETWORK, OUT_PORT, Table

AGEING_TIME = 300


def flows(bridge: Bridge) -> Iterator[Flow]:
    for segment in bridge.segments:
        yield from _learning(segment)
        yield from _forwarding(bridge.datapath, segment)


def _learning(segment: Segment) -> Iterator[Flow]:
    # One flow and one cookie for each port, so that a port that leaves takes its hosts along, and only those.
    for ofport in [port.ofport for port in segment.ports] + [tunnel.ofport for tunnel in segment.tunnels]:
        learn = Learn(
            table=Table.LEARNED,
            cookie=LEARNED_COOKIE | segment.number << 16 | ofport,
            hard_timeout=AGEING_TIME,
            matches=((Bits(NETWORK, 32), segment.number), (Bits("eth_dst", 48), Bits("eth_src", 48))),
            loads=((Bits(OUT_PORT, 16), ofport),),
        )
        yield flow(
            f"network {segment.name} learns its hosts",
            Table.LEARNING,
            100,
            match(in_port=ofport, **{NETWORK: segment.number}),
            learn,
            Resubmit(Table.LEARNED),
            Resubmit(Table.FORWARDING),
        )


def _forwarding(datapath: Datapath, segment: Segment) -> Iterator[Flow]:
    # Open vSwitch never outputs to the port that a frame came in on, which is all that a star needs.
    label = add_label(datapath, segment.number)
    to_lan = [Output(port.ofport) for port in segment.ports]
    to_tunnels = [Output(tunnel.ofport) for tunnel in segment.tunnels]

    rule = f"network {segment.name} knows the destination"
    for output in to_lan + to_tunnels:
        known = match(**{NETWORK: segment.number, OUT_PORT: output.port})
        yield flow(rule, Table.FORWARDING, 100, known, *(() if output in to_lan else label), output)

    everywhere = (*to_lan, *(label if to_tunnels else ()), *to_tunnels)
    in_network = match(**{NETWORK: segment.number})
    yield flow(f"network {segment.name} floods", Table.FORWARDING, 0, in_network, *everywhere)
