"""The list of switches, each one's summary, and how one joins."""

from dataclasses import asdict, dataclass
from datetime import timedelta
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from flask import render_template, request

from hipwan_controller.intent import Intent, Port
from hipwan_controller.service import (
    ConflictError,
    SwitchState,
    SwitchStatus,
    TunnelDetail,
    UnknownError,
    UserRole,
)
from hipwan_web._context import current_controller
from hipwan_web._pages import traffic
from hipwan_web._pages.conditions import Condition, Survey, Use, survey
from hipwan_web._pages.listing import listed
from hipwan_web._pages.visitors import needs, pages, visitor

TOKEN_LIFETIME = timedelta(days=30)

blueprint = pages("switches")
blueprint.add_app_template_filter(traffic.bit_rate)
blueprint.add_app_template_filter(traffic.graph)


@dataclass(frozen=True)
class _Tunnel:
    peer: str
    use: Use
    detail: TunnelDetail | None


@blueprint.get("/switches")
def index() -> str:
    found = survey(current_controller().status())
    conditions, wanted = found.conditions, request.args.get("state", "")

    def is_wanted(condition: Condition) -> bool:
        return condition.is_trouble if wanted == "trouble" else wanted in ("", condition.key)

    page = listed(
        (switch for switch in found.status.switches if is_wanted(conditions[switch.name])),
        text=lambda s: f"{identifiers(s)} {s.description} {s.role} {s.datapath or ''} {s.version or ''}",
        orders={
            "name": lambda s: s.name.casefold(),
            "status": lambda s: conditions[s.name].rank,
            "hit": lambda s: _as_number(s.hit),
            "address": lambda s: _as_number(s.address),
            "seen": lambda s: -s.last_seen.timestamp() if s.last_seen else 0,
            "datapath": lambda s: s.datapath or "",
            "version": lambda s: [part.zfill(8) for part in (s.version or "").split(".")],
            "revision": lambda s: s.revision or 0,
        },
    )
    return render_template("switches/list.html", page=page, survey=found, choices=Condition)


@blueprint.get("/switches/<name>")
def show(name: str) -> str:
    controller, found = current_controller(), survey_with(name)
    switch, state, silence = found.switches[name], None, None
    if switch.online:
        try:
            state = controller.diagnosis.state(name, doctor=False)
        except ConflictError as error:
            silence = str(error)
    tunnels = listed(
        _tunnels(found, name, state),
        text=lambda tunnel: f"{tunnel.peer} {tunnel.use.label}",
        orders={
            "state": lambda tunnel: (tunnel.use.tone == "good", tunnel.use is Use.PLANNED, tunnel.peer),
            "peer": lambda tunnel: tunnel.peer.casefold(),
            "traffic": lambda tunnel: -_latest_rate(tunnel.detail),
        },
    )
    return render_switch(
        "summary",
        found,
        name,
        state=state,
        silence=silence,
        tunnels=tunnels,
        ports=_ports(controller.intent, name),
        port_details={port.interface: port for port in state.ports} if state else {},
        alarms=[alarm for alarm in found.status.alarms if alarm.switch == name],
        drops={kind: count for kind, count in asdict(switch.drops).items() if count} if switch.drops else {},
    )


@blueprint.post("/switches/<name>/token")
@needs(UserRole.OPERATOR)
def enrol(name: str) -> str:
    issued = current_controller().issue_token(name, TOKEN_LIFETIME, author=visitor().name)
    return render_switch("enrol", survey_with(name), name, issued=issued)


@blueprint.get("/switches/<name>/token")
@needs(UserRole.OPERATOR)
def arrival(name: str) -> str:
    """The same page without a token, which the one with a token refreshes itself from."""
    return render_switch("enrol", survey_with(name), name)


def identifiers(switch: SwitchStatus) -> str:
    """All that one might search for a switch by."""
    hits = (str(switch.hit), switch.hit.exploded) if switch.hit else ()
    return " ".join((switch.name, *hits, str(switch.address or "")))


def survey_with(name: str) -> Survey:
    found = survey(current_controller().status())
    if name not in found.switches:
        raise UnknownError(f"there is no switch {name[:64]!a}; it may have been renamed or removed")
    return found


def render_switch(view: str, found: Survey, name: str, **more: Any) -> str:
    switch, condition = found.switches[name], found.conditions[name]
    return render_template(f"switches/{view}.html", survey=found, switch=switch, condition=condition, **more)


def _as_number(address: IPv4Address | IPv6Address | None) -> int:
    return int(address) if address else 0


def _tunnels(found: Survey, name: str, state: SwitchState | None) -> list[_Tunnel]:
    details = {tunnel.peer: tunnel for tunnel in state.tunnels} if state else {}
    return [_Tunnel(peer, use, details.get(peer)) for peer, use in found.tunnels_of(name).items()]


def _latest_rate(detail: TunnelDetail | None) -> int:
    return sum(rate.rx_bits_per_s + rate.tx_bits_per_s for rate in detail.rates[-1:]) if detail else 0


def _ports(intent: Intent, name: str) -> dict[str, list[tuple[str, Port]]]:
    """For each interface, the networks that it is in."""
    ports: dict[str, list[tuple[str, Port]]] = {}
    for network in intent.networks.values():
        for port in network.ports:
            if port.switch == name:
                ports.setdefault(port.interface, []).append((network.name, port))
    return ports
