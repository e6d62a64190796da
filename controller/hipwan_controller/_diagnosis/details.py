"""A switch's own account of itself, as pages and REST show it."""

from dataclasses import asdict

from hipwan_channel import PortFacts, TunnelFacts
from hipwan_controller._diagnosis.reports import Counters, GateDetail, PortDetail, Rate, TunnelDetail
from hipwan_controller._state import TunnelState


def tunnel_detail(facts: TunnelFacts, rates: tuple[Rate, ...]) -> TunnelDetail:
    age, trip = facts.key_age_ms, facts.exchange_round_trip_us
    return TunnelDetail(
        peer=facts.peer,
        state=TunnelState.UP if facts.alive else TunnelState.DOWN,
        remote=facts.remote,
        cipher=facts.cipher,
        dh_group=facts.dh_group,
        post_quantum=facts.post_quantum,
        outbound_spi=facts.outbound_spi,
        key_age_s=None if age is None else age / 1000,
        exchange_round_trip_ms=None if trip is None else trip / 1000,
        mtu=facts.mtu,
        path_mtu=facts.path_mtu,
        fragments_pass=facts.fragments_pass,
        lost_frames=facts.lost_frames,
        counters=Counters(**asdict(facts.traffic)),
        rates=rates,
        last_error=facts.last_error,
    )


def port_detail(facts: PortFacts) -> PortDetail:
    return PortDetail(
        interface=facts.interface,
        link=facts.link,
        gates=tuple(GateDetail(network=g.network, vlan=g.vlan or None, open=g.open) for g in facts.gates),
        counters=Counters(**asdict(facts.traffic)),
        fault=facts.fault,
    )
