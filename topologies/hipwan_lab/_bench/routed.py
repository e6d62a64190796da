"""What routing costs beside bridging, with the other measurements of a routed network."""

from dataclasses import dataclass
from ipaddress import IPv4Address

from hipwan_lab._bench import rerouting, scan
from hipwan_lab._bench.throughput import PACKAGES, Contender, Result, race
from hipwan_lab._bench.trial import Rig, Timing
from hipwan_lab._building import require

_NETWORK = """
switches: {a: , b: {role: hub}}
networks:
  bridged: {kind: l2, ports: [{switch: [a, b], interface: lan0}]}
  routed:
    kind: l3
    ports:
      - {switch: a, interface: lan1, gateways: [198.18.1.1/24]}
      - {switch: b, interface: lan1, gateways: [198.18.2.1/24]}
  guarded:
    kind: l3
    ports:
      - {switch: a, interface: lan2, gateways: [198.18.3.1/24]}
      - {switch: b, interface: lan2, gateways: [198.18.4.1/24]}
    ip_acl:
      default: deny
      rules:
        - {action: allow, protocol: icmp}
        - {action: allow, src: 198.18.3.2, dst: 198.18.4.0/28, protocol: tcp, port: 5201}
lab:
  hosts:
    bridged-client: {switch: a, interface: lan0, address: 198.18.0.1/24}
    bridged-server: {switch: b, interface: lan0, address: 198.18.0.2/24}
    routed-client: {switch: a, interface: lan1, address: 198.18.1.2/24}
    routed-server: {switch: b, interface: lan1, address: 198.18.2.2/24}
    guarded-client: {switch: a, interface: lan2, address: 198.18.3.2/24}
    guarded-server: {switch: b, interface: lan2, address: 198.18.4.2/24}
"""
_CONTENDERS = (
    Contender("l2", "bridged-client", "bridged-server", IPv4Address("198.18.0.2")),
    Contender("l3", "routed-client", "routed-server", IPv4Address("198.18.2.2")),
    Contender("l3 + ip_acl", "guarded-client", "guarded-server", IPv4Address("198.18.4.2")),
)


@dataclass(frozen=True)
class Routed:
    throughput: tuple[Result, ...]
    ratios: dict[str, float]
    """Each routed network's median over the bridged one's."""
    controller_stopped: rerouting.Rerouting
    scans: list[scan.Scan]

    def __str__(self) -> str:
        speeds = [
            "One TCP stream between the same two switches; medians:",
            *(f"  {result}" for result in self.throughput),
            *(f"{name} reaches {ratio:.2f} times l2." for name, ratio in self.ratios.items()),
        ]
        return "\n\n".join(map(str, ["\n".join(speeds), self.controller_stopped, *self.scans]))


def measure(rig: Rig, timing: Timing, seconds: int, runs: int) -> Routed:
    require(PACKAGES)
    with rig.lab(_NETWORK) as lab:
        results = race(lab, _CONTENDERS, seconds, runs, rig.say)
    ratios = {each.name: each.over(results[0]) for each in results[1:]}
    return Routed(results, ratios, rerouting.measure(rig, timing), scan.measure(rig, timing))
