"""Desired states for tests, from the text of a network file or from the model."""

from collections import Counter
from functools import cache

from hipwan_controller._homes import assign_homes
from hipwan_controller._plan import Planner
from hipwan_controller._state import Conditions, Desired, Enrolment, KeyBook, Numbering
from hipwan_controller.intent import parse_intent, read_document
from hipwan_hip import KeyType, PrivateIdentity

EVERY_FEATURE = """
switches:
  east: {role: hub, management: {network: plant, address: 198.18.0.250/24}}
  west: {role: hub}
  north: {role: hub}
  ohio: {hubs: [east, west], management: {network: plant, address: 198.18.0.251/24}}
  idaho: {hubs: [west, east]}
  utah: {hubs: [east]}
  iowa: {hubs: [north, east]}
networks:
  plant:
    ageing: 20s
    dhcp: local
    bpdu: drop
    mac_acl:
      rules:
        - {action: allow, between: ["02:00:00:00:00:01", "02:00:00:00:00:04/46"], ethertype: ipv6}
        - {action: deny, src: "02:00:00:00:00:06", dst: multicast}
        - {action: deny, dst: "02:00:00:00:00:05", vlan: 10}
        - {action: deny, ethertype: goose, vlan: untagged}
    ports:
      - {switch: [east, ohio, idaho, utah, iowa], interface: lan0, rate_limit: 10mbit, broadcast_limit: 100}
      - {switch: [east, ohio, idaho], interface: lan0, trunk: [10, 11], mac_limit: 3}
      - {switch: [east, ohio], interface: lan1, vlan: 20, redundancy_group: hall}
      - switch: [east, ohio]
        interface: lan2
        mac_acl:
          default: deny
          rules:
            - {action: allow, src: "02:00:00:00:00:02"}
            - {action: allow, dst: "02:00:00:00:00:02", ethertype: ipv4}
  cameras:
    isolate_spokes: true
    ports:
      - {switch: [east, ohio, idaho, utah], interface: lan1}
  safety:
    topology: mesh
    ports:
      - {switch: [east, ohio, iowa], interface: lan1, vlan: 30}
"""


EVERY_SERVICE = """
switches: {east: {role: hub}, ohio}
networks: {plant: {ports: [{switch: [east, ohio], interface: lan0}]}}
tokens:
  gateways: {east: {outside: eth1, inside: eth2}, ohio: {outside: eth1, inside: eth2}}
  services:
    all: {gateway: east, address: [198.18.9.0/28, "2001:db8:9::/64"], users: [alice]}
    web: {gateway: east, address: [198.18.9.10, "2001:db8:9::10"],
          protocol: tcp, port: [443, 8000-8010], users: bob}
    voice: {gateway: east, address: 198.18.8.1, protocol: udp, users: [bob, nobody]}
    both: {gateway: east, address: 198.18.8.2, protocol: [tcp, udp], port: 0-1023, users: []}
"""

EVERY_ROUTED_FEATURE = """
switches:
  east: {role: hub}
  west: {role: hub}
  north: {role: hub}
  ohio: {hubs: [east, west]}
  idaho: {hubs: [west, east]}
  utah: {hubs: [east]}
  iowa: {hubs: [north, west]}
networks:
  office:
    kind: l3
    mac_acl:
      rules:
        - {action: allow, between: ["02:00:00:00:00:01", "02:00:00:00:00:04/46"], ethertype: ipv6}
        - {action: deny, src: "02:00:00:00:00:06"}
        - {action: deny, dst: "02:00:00:00:00:05"}
    ports:
      - {switch: east, interface: lan0, gateways: [198.18.0.1/24, "2001:db8::1/64"], rate_limit: 10mbit}
      - switch: ohio
        interface: lan0
        gateways: [198.18.1.1/24, "2001:db8:1::1/64"]
        router_advertisements: true
        routes: [{to: default, via: 198.18.1.2, preference: 200}, {to: "2001:db8:100::/40", via: "fe80::2"}]
      - switch: ohio
        interface: lan0
        vlan: 10
        gateways: 198.18.2.1/24
        mac_limit: 2
        mac_acl: {rules: [{action: deny, src: "02:00:00:00:00:03"}]}
      - switch: iowa
        interface: lan0
        gateways: [198.18.3.1/24, "2001:db8:3::1/64"]
        routes: [{to: default, via: 198.18.3.2}]
      - {switch: [ohio, east], interface: lan1, gateways: 198.18.4.1/24, redundancy_group: hall}
      - {switch: utah, interface: lan0, gateways: 198.18.5.1/24}
  backup:
    kind: l3
    topology: mesh
    ports:
      - {switch: east, interface: lan2, gateways: 198.18.0.1/24}
      - {switch: ohio, interface: lan2, gateways: 198.18.1.1/24}
      - {switch: idaho, interface: lan2, gateways: 198.18.1.1/24, preference: 50}
"""
EVERY_IP_RULE = """
switches:
  east: {role: hub}
  ohio:
networks:
  plant:
    ports: [{switch: [east, ohio], interface: lan0}]
    ip_acl: &acl
      default: deny
      rules:
        - {action: deny, dst: [198.18.0.1, "2001:db8::/64"], protocol: tcp, port: [23, 1000-2000]}
        - {action: allow, between: [198.18.0.0/24, 198.18.1.0/24], protocol: [icmp, gre]}
        - {action: allow, src: "::2:3", protocol: udp, source_port: 0-65535, port: 53}
        - {action: allow, src: 0.0.0.0/0}
        - {action: deny, src: 198.18.9.0/24}
  office:
    kind: l3
    ip_acl: *acl
    ports:
      - {switch: east, interface: lan1, gateways: 198.18.0.254/24}
      - {switch: ohio, interface: lan1, gateways: 198.18.1.254/24}
"""


def plant(*, network="", port="", ports=(), rest=""):
    """Two hubs and three spokes, each with lan0 in one network. Ohio's port gets the keys in `port`."""
    lines = (
        f"{{switch: ohio, interface: lan0, {port}}}",
        "{switch: [east, west, idaho, utah], interface: lan0}",
        *ports,
    )
    return f"""
switches:
  east: {{role: hub}}
  west: {{role: hub}}
  ohio: {{hubs: [east, west]}}
  idaho: {{hubs: [west, east]}}
  utah: {{hubs: [east, west]}}
networks:
  plant: {{ports: [{", ".join(lines)}], {network}}}
{rest}
"""


@cache
def enrolment(number):
    identity = PrivateIdentity.generate(KeyType.P256).public
    return Enrolment(identity=identity, datapath_id=number, certificate_sha256=bytes(32))


def intent_of(text):
    return parse_intent(read_document(text.encode(), "test.yaml"))


def desired_of(intent, *, after=None, drained=(), unenrolled=()):
    """What the store would make of an intent, perhaps as the revision `after` another."""
    intent = intent_of(intent) if isinstance(intent, str) else intent
    old = after.numbering if after else Numbering()
    ports = dict(old.ports)
    used = Counter(switch for switch, _ in ports)
    for network in intent.networks.values():
        for port in network.ports:
            if (port.switch, port.interface) not in ports:
                used[port.switch] += 1
                ports[port.switch, port.interface] = used[port.switch]
    for switch, sides in intent.tokens.gateways.items():
        for interface in (sides.outside, sides.inside):
            used[switch] += 1
            ports.setdefault((switch, interface), used[switch])
    switches = _numbered(old.switches, intent.switches)
    return Desired(
        revision=after.revision + 1 if after else 1,
        intent=intent,
        numbering=Numbering(
            switches=switches, networks=_numbered(old.networks, intent.networks), ports=ports
        ),
        enrolments={name: enrolment(switches[name]) for name in intent.switches if name not in unenrolled},
        homes=assign_homes(intent, after.homes if after else {}),
        drained=frozenset(drained),
        probe_secret=b"secret",
        key_book=KeyBook(secret=b"secret", users={"alice": 2, "bob": 3}, revoked=frozenset({0x2ABC})),
    )


def planner_of(intent, *, broken=(), **options):
    desired = intent if isinstance(intent, Desired) else desired_of(intent, **options)
    return Planner(desired, Conditions(broken_paths=frozenset(map(frozenset, broken))))


def _numbered(old, names):
    return {name: number for number, name in enumerate(dict.fromkeys((*old, *names)), 1)}
