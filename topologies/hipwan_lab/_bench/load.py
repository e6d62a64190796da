"""Whether heavy traffic passes for a failure, and how well a rate limit holds."""

import time
from dataclasses import dataclass
from ipaddress import IPv4Address

from hipwan_lab import _power
from hipwan_lab._bench.flaps import AFTERMATH, flap_counts, flaps_since
from hipwan_lab._bench.trial import Rig
from hipwan_lab._building import require, unfinished
from hipwan_lab._iperf import throughput
from hipwan_lab._lab import Lab

_LIMIT_MBIT = 20
_NETWORK = f"""
defaults: {{hubs: [east, west]}}
switches: {{east: {{role: hub}}, west: {{role: hub}}, ohio: , idaho: }}
networks:
  plant:
    kind: l2
    ports:
      - {{switch: [ohio, idaho], interface: lan0}}
      - {{switch: idaho, interface: lan1, rate_limit: {_LIMIT_MBIT}mbit}}
lab:
  hosts:
    plc: {{switch: ohio, interface: lan0, address: 198.18.0.1/24}}
    scada: {{switch: idaho, interface: lan0, address: 198.18.0.2/24}}
    limited: {{switch: idaho, interface: lan1, address: 198.18.0.3/24}}
  wan: {{delay: 10ms}}
"""
_ADDRESSES = {host: IPv4Address(f"198.18.0.{n}") for n, host in enumerate(("plc", "scada", "limited"), 1)}
# Each protocol's options, and the share of a frame that is payload. TCP's headers include timestamps.
_LIMITED = {
    "TCP": ([], 1448 / 1514),
    "UDP": (["--udp", f"--bitrate={2 * _LIMIT_MBIT}M", "--length=1400"], 1400 / 1442),
}


@dataclass(frozen=True)
class Strain:
    name: str
    seconds: int
    payload_mbit_s: float
    flaps: dict[str, int]
    """How often BFD changed its mind, up or down, by `switch/port`."""


@dataclass(frozen=True)
class Limited:
    name: str
    limit_mbit_s: int
    frames_mbit_s: float
    error_percent: float


@dataclass(frozen=True)
class Load:
    strains: list[Strain]
    rate_limit: list[Limited]

    def __str__(self) -> str:
        lines = [
            f"{each.name} for {each.seconds} s: {each.payload_mbit_s} Mbit/s of payload arrived, "
            f"{sum(each.flaps.values())} tunnel flaps"
            for each in self.strains
        ]
        lines += [
            f"{each.name} a port limited to {each.limit_mbit_s} Mbit/s: "
            f"{each.frames_mbit_s} Mbit/s of frames ({each.error_percent:+} %)"
            for each in self.rate_limit
        ]
        return "\n".join(lines)


def measure(rig: Rig, tcp_seconds: int, flood_seconds: int, limit_seconds: int) -> Load:
    require({"iperf3": "iperf3"})
    floods = {
        f"UDP flood of {size}-byte datagrams": ["--udp", "--bitrate=0", f"--length={size}"]
        for size in (64, 1400)
    }
    with rig.lab(_NETWORK) as lab:
        limits = [
            _limited(lab, rig, protocol, direction, limit_seconds)
            for protocol in _LIMITED
            for direction in ("from", "to")
        ]
        strains = [_strain(lab, rig, "TCP stream", [], tcp_seconds)]
        strains += [_strain(lab, rig, name, options, flood_seconds) for name, options in floods.items()]
    return Load(strains, limits)


def _limited(lab: Lab, rig: Rig, protocol: str, direction: str, seconds: int) -> Limited:
    rig.say(f"{protocol} {direction} the limited port")
    client, server = ("limited", "plc") if direction == "from" else ("plc", "limited")
    options, share = _LIMITED[protocol]
    speed = throughput(lab, client, server, _ADDRESSES[server], [*options, "-O2", f"-t{seconds}"]) / share
    return Limited(
        f"{protocol} {direction}", _LIMIT_MBIT, round(speed, 1), round(100 * speed / _LIMIT_MBIT - 100, 1)
    )


def _strain(lab: Lab, rig: Rig, name: str, options: list[str], seconds: int) -> Strain:
    rig.say(f"{name} for {seconds} s")
    _power.wait_for(lambda: unfinished(lab))
    before = flap_counts(lab)
    speed = throughput(lab, "plc", "scada", _ADDRESSES["scada"], [*options, f"-t{seconds}"])
    time.sleep(AFTERMATH)
    return Strain(name, seconds, round(speed, 1), flaps_since(lab, before))
