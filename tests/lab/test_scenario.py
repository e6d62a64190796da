"""The `lab:` section of a network file, and the benchmarks' arithmetic."""

import re
from dataclasses import replace

import pytest

from hipwan_controller.intent import IntentError
from hipwan_lab._bench.scan import Pings, read_pings
from hipwan_lab._bench.tally import Tally, tally
from hipwan_lab._bench.traffic import Arrival, broadcast
from hipwan_lab._conversations import conversations
from hipwan_lab._demo import programme_of
from hipwan_lab._drawing import draw
from hipwan_lab._error import LabError
from hipwan_lab._layout import Nat
from hipwan_lab._leases import on_other_uplink, renumbered, with_versions
from hipwan_lab._scenario import read_scenario
from hipwan_lab._translation import ruleset
from tests.lab.running import TOPOLOGIES

HEAD = "switches:\n  east: {role: hub}\n  ohio:\nlab:\n"


def read(lab):
    return read_scenario(f"{HEAD}  {lab}\n".encode(), "plant.yaml")


def host(keys):
    return f"hosts: {{plc: {{switch: ohio, interface: lan0, {keys}}}}}"


@pytest.mark.parametrize(
    ("lab", "complaint"),
    [
        (
            "hosts: {plc: {switch: ohoi, interface: lan0}}",
            'switch "ohoi" is not defined; did you mean "ohio"?',
        ),
        ("hosts: {ohio: {switch: ohio, interface: lan0}}", 'already has a node "ohio"'),
        ("hosts: {wan: {switch: ohio, interface: lan0}}", 'already has a node "wan"'),
        ("hosts: {a b: {switch: ohio, interface: lan0}}", "cannot name a node"),
        ("hosts: {plc: {switch: ohio, interface: wan0}}", 'cannot plug into "wan0"'),
        (host("address: 198.18.0.1"), "prefix length"),
        (host("behind: [198.19.0.1]"), "prefix length"),
        (host("adress: 198.18.0.1/24"), 'did you mean "address"?'),
        (host("mac: ff:ff:ff:ff:ff:ff"), "unicast MAC"),
        ("wan: {delay: 10}", "with its unit"),
        ("wan: {mtu: 500}", "1280"),
        ("wan: {narrow: {ohio: 500}}", "1280"),
        ("wan: {narrow: {ohio: 1600}}", "wider than the WAN"),
        ("wan: {narrow: {ohoi: 1400}}", 'did you mean "ohio"?'),
        ("wan: {filter: [udp]}", "fragments"),
        ("wan: {ip: 5}", "4, 6 or both"),
        ("wan: {routing: bgp}", "ospf"),
        ("wan: {routing: ospf, ip: both}", "only IPv4"),
        ("{wan: {routing: ospf}, hosts: {plc: {switch: ohio, interface: wan1}}}", 'cannot plug into "wan1"'),
        ("{wan: {routing: ospf}, cables: [[ohio/lan0, east/wan1]]}", 'cannot plug into "wan1"'),
        ("nat: {home: ohio}", "a list of switches"),
        ("nat: {home: {switches: [ohoi]}}", 'did you mean "ohio"?'),
        ("nat: {home: {switches: [ohio], kind: full}}", "symmetric"),
        ("nat: {home: [east]}", "give it an endpoint"),
        ("nat: {home: [ohio], work: [ohio]}", "behind a NAT already"),
        ("cables: [[ohio/lan0]]", "its two ends"),
        ("cables: [[ohio, east/lan0]]", "its two ends"),
        ("cables: [[ohoi/lan0, east/lan0]]", 'did you mean "ohio"?'),
        ("cables: [[ohio/wan0, east/lan0]]", 'cannot plug into "wan0"'),
        ("cables: [[ohio/a, ohio/a]]", "one LAN already"),
        ("cables: [[ohio/a, ohio/b], [east/a, ohio/b], [ohio/a, east/a]]", "one LAN already"),
        ("datapath: {texas: kernel}", 'switch "texas" is not defined'),
    ],
)
def test_a_mistake_is_named_with_its_line(lab, complaint):
    with pytest.raises(IntentError) as refusal:
        read(lab)
    assert str(refusal.value).startswith("plant.yaml:5: ")
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    "spelling", ["10:20:30:40:50:59", "10-20-30-40-50-59", "1020.3040.5059", "102030405059"]
)
def test_a_mac_may_be_written_in_any_usual_way(spelling):
    assert read(host(f"mac: {spelling}")).lab.hosts["plc"].mac == "10:20:30:40:50:59"


@pytest.mark.parametrize(
    ("text", "microseconds"), [("10ms", 10_000), ("0.5 ms", 500), ("1s", 10**6), ("0", 0)]
)
def test_a_delay_has_a_unit(text, microseconds):
    assert read(f"wan: {{delay: {text}}}").lab.wan.delay == microseconds


@pytest.mark.parametrize("file", sorted(TOPOLOGIES.glob("*.yaml")), ids=lambda file: file.name)
def test_every_example_has_a_cable_for_each_host_and_suits_the_demo(file):
    scenario = read_scenario(file.read_bytes(), file.name)
    layout = draw(scenario.intent, scenario.lab, "auto")
    plugged = {
        plug.node for cable in layout.cables for plug in (cable.a, cable.b) if plug.interface == "eth0"
    }
    assert plugged == {*scenario.lab.hosts, *scenario.lab.remote}
    programme = programme_of(scenario)
    assert bool(programme.talks) == bool(scenario.intent.networks)
    assert len(programme.visits) == len(scenario.intent.tokens.services)


@pytest.mark.parametrize(
    ("services", "expected"),
    [
        (["users: [alice, bob]"], [(5201, ("user", "traveller"))]),
        (["users: bob, protocol: tcp, port: 22", "users: alice, protocol: udp"], [(22, ("traveller",))]),
        (
            ["users: bob, protocol: tcp, port: 22", "users: alice"],
            [(22, ("user", "traveller")), (5201, ("user",))],
        ),
        (["users: carol", "users: [alice, bob]"], [(5201, ("user", "traveller"))]),
    ],
)
def test_the_demo_expects_a_port_to_admit_the_users_of_every_service_that_covers_it(services, expected):
    lines = (f"s{n}: {{gateway: gate, address: 198.18.9.10, {each}}}" for n, each in enumerate(services))
    text = re.sub(r"server: \{gateway.*", "\n    ".join(lines), (TOPOLOGIES / "tokens.yaml").read_text())
    visits = programme_of(read_scenario(text.encode(), "plant.yaml")).visits
    assert [(visit.port, visit.admitted) for visit in visits] == expected
    assert all(sorted(v.admitted + v.refused) == ["neighbour", "traveller", "user"] for v in visits)


def drawn(lab="wan: {}", endpoint="east.example.net"):
    text = f"switches:\n  east: {{role: hub, endpoint: '{endpoint}'}}\n  ohio:\nlab:\n  {lab}\n"
    scenario = read_scenario(text.encode(), "plant.yaml")
    return draw(scenario.intent, scenario.lab, "auto")


@pytest.mark.parametrize(("ip", "versions"), [("4", [4]), ("6", [6]), ("both", [4, 6])])
def test_every_uplink_and_endpoint_name_has_the_ip_versions_of_the_wan(ip, versions):
    layout = drawn(f"wan: {{ip: {ip}}}\n  nat: {{home: [east]}}")
    for name in ("controller", "home", "east", "ohio"):
        assert [address.version for address in layout.node(name).addresses] == versions
    named = re.findall(r"(\S+) east.example.net", layout.etc_hosts())
    assert named == [str(address) for address in layout.node("home").addresses]


def test_an_endpoint_of_an_ip_version_that_the_wan_lacks_is_refused():
    with pytest.raises(IntentError, match=r"plant.yaml:2: .* no IPv4"):
        drawn("wan: {ip: 6}", "192.0.2.200")


def test_a_switch_gets_every_free_address_before_any_comes_again():
    layout, seen = drawn(endpoint="203.0.113.77"), []
    for _ in range(300):
        seen.append(str(layout.node("ohio").address))
        layout = renumbered(layout, "ohio")
    in_use = {1: "gateway", 2: "controller", 3: "east", 77: "its endpoint"}
    assert set(seen[:250]) == set(seen) == {f"203.0.113.{n}" for n in range(1, 255) if n not in in_use}


def test_a_switch_does_not_get_the_address_that_another_has_just_left():
    layout = drawn()
    assert renumbered(renumbered(layout, "ohio"), "east").node("east").address != layout.node("ohio").address


def test_a_move_that_the_lab_has_no_room_for_is_refused():
    with pytest.raises(LabError, match="ohio/wan1 is a LAN port"):
        on_other_uplink(drawn("hosts: {plc: {switch: ohio, interface: wan1}}"), "ohio")
    with pytest.raises(LabError, match="no IPv6"):
        with_versions(drawn(), "ohio", (4, 6))


def test_each_rebinding_takes_other_ports_than_the_last_and_never_a_forwarded_one():
    layout, last = drawn("nat: {home: [east, ohio]}", "east.example.net:12345"), set()
    for count in range(50):
        layout = layout.with_node(replace(layout.node("home"), nat=Nat(symmetric=False, rebindings=count)))
        low, high = map(int, re.search(r"masquerade to :(\d+)-(\d+)", ruleset(layout, "home")).groups())
        ports = set(range(low, high + 1))
        assert ports.isdisjoint({12345, *last})
        last = ports


ROUTED = """
switches: {east: {role: hub}, ohio: , idaho: }
networks:
  office:
    kind: l3
    ports:
      - {switch: ohio, interface: lan0, gateways: [198.18.1.1/24, 198.18.5.1/24, "2001:db8:1::1/64"]}
      - {switch: ohio, interface: lan0, vlan: 20, gateways: [198.18.20.1/24]}
      - {switch: idaho, interface: lan0, gateways: [198.18.2.1/24, "2001:db8:2::1/64"]}
      - {switch: east, interface: lan0, gateways: [198.18.2.1/24], preference: 200}
    ip_acl: {%s}
lab:
  cables: [[ohio/lan2, ohio/lan1], [ohio/lan0, ohio/lan1]]
  hosts:
    pc: {switch: ohio, interface: %s, address: %s}
    server: {switch: idaho, interface: lan0, address: [198.18.2.2/24, "2001:db8:2::2/64"]}
    standby: {switch: east, interface: lan0, address: 198.18.2.3/24}
"""
DUAL_STACK = '[198.18.1.2/24, "2001:db8:1::2/64"]'


def routed(acl="default: allow", interface="lan0", address=DUAL_STACK):
    return read_scenario((ROUTED % (acl, interface, address)).encode(), "office.yaml")


@pytest.mark.parametrize(
    ("interface", "address", "ways"),
    [
        ("lan0", DUAL_STACK, ["198.18.1.1 dev eth0", "2001:db8:1::1 dev eth0"]),
        ("lan0", "[198.18.9.2/24, 198.18.5.2/24, 198.18.1.2/24]", ["198.18.5.1 dev eth0"]),
        ("lan0", "198.18.1.2/32", ["198.18.1.1 dev eth0 onlink"]),
        ("lan2", "198.18.1.2/24", ["198.18.1.1 dev eth0"]),
        ("lan3", "198.18.1.2/24", []),
        ("lan0", "[198.18.2.7/24, 198.18.20.2/24, 198.18.1.1/24]", []),
    ],
    ids=["dual stack", "first that fits", "narrow prefix", "by cables", "no cable", "no gateway of its own"],
)
def test_a_host_routes_through_the_gateway_on_its_lan_whose_subnet_holds_it(interface, address, ways):
    scenario = routed(interface=interface, address=address)
    routes = draw(scenario.intent, scenario.lab, "auto").node("pc").default_routes
    assert [route.partition(" via ")[2] for route in routes] == ways


@pytest.mark.parametrize(
    ("default", "rule", "talks"),
    [
        ("allow", "action: deny, protocol: icmp", {4: (False, 5201), 6: (False, 5201)}),
        ("allow", "action: deny, protocol: tcp, dst: 198.18.2.0/24", {4: (True, None), 6: (True, 5201)}),
        ("allow", "action: deny, src: 198.18.2.2", {4: (True, 5201), 6: (True, 5201)}),
        ("deny", "action: allow, src: 198.18.1.2, protocol: tcp, port: 502", {4: (False, 502)}),
        ("deny", "action: allow, between: [198.18.2.2, 198.18.1.2]", {4: (True, 5201)}),
    ],
)
def test_the_demo_tries_only_what_the_routes_and_the_ip_acl_allow(default, rule, talks):
    found = conversations(routed(f"default: {default}, rules: [{{{rule}}}]"))
    assert {(talk.client.host, talk.server.host) for talk in found} == {("pc", "server")}
    assert {talk.server.address.version: (talk.pings, talk.tcp_port) for talk in found} == talks


def test_the_demo_refuses_a_file_in_which_nobody_may_talk():
    with pytest.raises(LabError, match="may talk"):
        programme_of(routed("default: deny, rules: [{action: allow, protocol: udp, port: 53}]"))


def test_a_ping_that_may_still_be_on_its_way_is_not_counted_as_unanswered():
    output = """
64 bytes from 198.19.0.1: icmp_seq=1 ttl=64 time=9.51 ms
From 198.19.0.2 icmp_seq=2 Destination Host Unreachable
64 bytes from 198.19.0.1: icmp_seq=4 ttl=64 time=120 ms
5 packets transmitted, 2 received, +1 errors, 60% packet loss, time 412ms
"""
    assert read_pings(output) == Pings(sent=4, unanswered=2, slowest_ms=120)


def test_a_tally_finds_the_worst_receiver_and_every_frame_too_many():
    sent = [number / 10 for number in range(20)]
    steady = [Arrival(at + 0.02, number) for number, at in enumerate(sent)]
    arrivals = {
        "plc": [Arrival(0.5, 4)],
        "scada": [*steady[:5], *steady[12:]],
        "hmi": sorted([*steady, Arrival(0.65, 5), Arrival(0.75, 5)]),
    }
    assert tally(broadcast("plc", list(arrivals)), sent, arrivals, 0, 1.95) == Tally(
        interruption_ms=800, sent=17, lost=7, duplicates=2, returned=1, looped_ms=250
    )


def test_a_stream_that_never_arrives_is_interrupted_throughout():
    arrivals = {"plc": [], "scada": []}
    assert tally(broadcast("plc", list(arrivals)), [1, 2], arrivals, 1, 3).interruption_ms == 2000
