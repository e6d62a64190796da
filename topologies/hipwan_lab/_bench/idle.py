"""What a spoke on a metered link sends and receives while its LAN is silent."""

import json
import time
from dataclasses import dataclass

from hipwan_hip import HIP_PORT
from hipwan_lab._bench.trial import Rig
from hipwan_lab._layout import UPLINK

_NETWORK = """
switches: {east: {role: hub}, west: {role: hub}, well: {link: metered}}
networks:
  plant: {kind: l2, ports: [{switch: [east, well], interface: lan0}]}
lab:
  wan: {delay: 10ms}
"""
_KINDS = {"tunnels": f"udp sport {HIP_PORT}", "controller": "meta l4proto tcp", "other": ""}
_MONTH = 30 * 24 * 3600
# Long enough for the last reports of the start to have passed.
_WARM_UP = 10


@dataclass(frozen=True)
class Share:
    packets: int
    bytes: int
    mb_a_month: float


@dataclass(frozen=True)
class Idle:
    seconds: int
    mb_a_month: float
    shares: dict[str, Share]

    def __str__(self) -> str:
        lines = [f"A metered spoke with two hubs, idle for {self.seconds} s; IP bytes in both directions:"]
        lines += [
            f"  {kind:<12}{share.packets:>7} packets{share.bytes:>10} bytes{share.mb_a_month:>9} MB a month"
            for kind, share in self.shares.items()
        ]
        return "\n".join([*lines, f"In all, {self.mb_a_month} MB in a month of 30 days."])


def measure(rig: Rig, seconds: int) -> Idle:
    with rig.lab(_NETWORK) as lab:
        rig.say(f"Waiting {_WARM_UP} s, then counting for {seconds} s")
        time.sleep(_WARM_UP)
        lab.run("well", ["nft", "-f", "-"], _ruleset())
        time.sleep(seconds)
        listing = json.loads(lab.run("well", ["nft", "--json", "list", "counters", "table", "inet", "bench"]))

    def monthly(count: int) -> float:
        return round(count / seconds * _MONTH / 1e6, 1)

    counters = [entry["counter"] for entry in listing["nftables"] if "counter" in entry]
    shares = {
        each["name"]: Share(each["packets"], each["bytes"], monthly(each["bytes"])) for each in counters
    }
    return Idle(seconds, monthly(sum(share.bytes for share in shares.values())), shares)


def _ruleset() -> str:
    lines = [f"counter {kind} {{ }}" for kind in _KINDS]
    for hook, side in (("prerouting", "iifname"), ("postrouting", "oifname")):
        rules = [f'{side} "{UPLINK}" {match} counter name {kind} accept' for kind, match in _KINDS.items()]
        lines += [f"chain {hook} {{", f"type filter hook {hook} priority filter", *rules, "}"]
    return "\n".join(["table inet bench {", *lines, "}\n"])
