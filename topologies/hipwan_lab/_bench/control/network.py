"""The network file of a simulated fleet."""

import random
from dataclasses import dataclass, field
from ipaddress import IPv4Address

_ACL_RULES = 20


@dataclass(frozen=True)
class Network:
    switches: int
    hubs: int
    routed: bool
    rules: int = _ACL_RULES
    block: int = field(default_factory=lambda: random.randrange(2, 250))
    """Its /16 of loopback, so that several runs can share a machine."""

    def address(self, index: int) -> IPv4Address:
        return IPv4Address(f"127.{self.block}.0.1") + index

    @property
    def names(self) -> list[str]:
        return [f"hub{n}" if n <= self.hubs else f"site{n}" for n in range(1, self.switches + 1)]

    @property
    def tunnels(self) -> int:
        return self.hubs * (self.hubs - 1) // 2 + (self.switches - self.hubs) * min(self.hubs, 2)

    def text(self) -> bytes:
        lines = ["switches:"]
        lines += [f"  hub{n + 1}: {{role: hub, endpoint: {self.address(n)}}}" for n in range(self.hubs)]
        lines += [f"  {name}: {{description: Site {name[4:]}}}" for name in self.names[self.hubs :]]
        lines += ["networks:", "  plant:", f"    kind: {'l3' if self.routed else 'l2'}", "    ports:"]
        for number, name in enumerate(self.names):
            gateway = f", gateways: {IPv4Address('198.18.0.1') + 16 * number}/28" if self.routed else ""
            lines.append(f"      - {{switch: {name}, interface: lan0{gateway}}}")
        lines += [f"    {'ip_acl' if self.routed else 'mac_acl'}:", "      rules:"]
        # The newest comes first, and so moves all the others.
        for number in range(self.rules, 0, -1):
            what = f"protocol: tcp, port: {number}" if self.routed else f'src: "02:00:00:00:00:{number:02x}"'
            lines.append(f"        - {{action: deny, {what}}}")
        return "\n".join([*lines, ""]).encode()
