"""Routed networks in simulated switches, one behaviour at a time."""

from ipaddress import ip_address, ip_network
from random import Random

import pytest

from hipwan_channel import NAMELESS_IPV4, Datapath, Errand
from hipwan_controller._pipeline.routed.addresses import GATEWAY_MADE, attempt
from hipwan_controller._pipeline.tables import Kind
from hipwan_controller._routes import RoutingTable
from hipwan_controller.intent import Network, Port, Route
from tests.planning.fabric import Hop, Lan, fabric_of
from tests.planning.frames import BROADCAST, TOO_BIG_V4, Frame, answer, icmp_packet, mac, packet, question
from tests.planning.intents import planner_of, plant

EAST, OHIO, IDAHO, IOWA = map(Lan, ("east", "ohio", "idaho", "iowa"))
SUBNETS = {EAST: 0, OHIO: 1, IDAHO: 2, IOWA: 3}
SPOOFED = "the source is not behind this port"


def office(*, network="", ohio="", idaho="", ports=""):
    return f"""
switches:
  east: {{role: hub}}
  west: {{role: hub}}
  north: {{role: hub}}
  ohio: {{hubs: [east, west]}}
  idaho: {{hubs: [west, east]}}
  iowa: {{hubs: [north, west]}}
networks:
  office:
    kind: l3
    {network}
    ports:
      - {{switch: east, interface: lan0, gateways: 198.18.0.1/24}}
      - {{switch: ohio, interface: lan0, gateways: 198.18.1.1/24, {ohio}}}
      - {{switch: idaho, interface: lan0, gateways: 198.18.2.1/24, {idaho}}}
      - {{switch: iowa, interface: lan0, gateways: 198.18.3.1/24}}
      {ports}
"""


def host(lan):
    return f"198.18.{SUBNETS[lan]}.2"


def mac_at(lan):
    return mac(SUBNETS[lan] + 1)


def known(text, datapath=Datapath.USERSPACE):
    fabric = fabric_of(text, datapath)
    for lan in SUBNETS:
        fabric.send(lan, mac_at(lan), BROADCAST, answer(host(lan), mac_at(lan)))
    return fabric


def call(fabric, lan, to, source=None, **details):
    return fabric.route(
        lan, mac_at(lan), packet(source or host(lan), host(to) if to in SUBNETS else to, **details)
    )


def number(text):
    return int(text.replace(":", ""), 16)


def test_a_gateway_answers_arp_for_itself_alone_and_learns_the_asker():
    fabric = fabric_of(office())
    assert call(fabric, IDAHO, OHIO).errands == [("ohio", Errand.UNRESOLVED)]
    assert not fabric.send(OHIO, mac(9), BROADCAST, question("198.18.1.9", mac(9), "198.18.1.3")).arrivals
    ((lan, reply),) = fabric.send(
        OHIO, mac(7), BROADCAST, question(host(OHIO), mac(7), "198.18.1.1")
    ).arrivals
    assert (lan, reply.dst, reply.headers["arp_sha"]) == (
        OHIO,
        mac(7),
        int.from_bytes(fabric.gateway(OHIO).mac),
    )
    assert [frame.dst for _, frame in call(fabric, IDAHO, OHIO).arrivals] == [mac(7)]


def test_a_packet_with_no_route_ends_at_the_hub_whose_error_comes_from_the_senders_gateway(datapath):
    fabric = known(office(), datapath)
    journey = call(fabric, OHIO, "192.0.2.1")
    assert (journey.hops, journey.errands) == ([Hop("ohio", "east", Kind.UP)], [("east", Errand.UNROUTABLE)])
    error = icmp_packet(NAMELESS_IPV4, host(OHIO), TOO_BIG_V4)
    ((lan, frame),) = fabric.from_agent("east", Errand.ROUTE, (0, 1), mac(9), error).arrivals
    assert (lan, frame.headers["ipv4_src"]) == (OHIO, int(ip_address("198.18.1.1")))


def test_what_a_hub_sends_down_by_mistake_does_not_go_up_again():
    stray = Frame(mac(9), number(attempt(0)), packet(host(IOWA), host(IDAHO)))
    journey = known(office()).inject(Hop("east", "ohio", Kind.DOWN), 1, stray)
    assert (journey.hops, journey.lans) == ([], [])


@pytest.mark.parametrize("to", ["198.18.2.255", "198.18.2.0", "224.0.0.5", "255.255.255.255", "169.254.0.1"])
def test_no_broadcast_is_routed_even_by_a_default_route(to):
    journey = call(known(office(idaho="routes: [{to: default, via: 198.18.2.2}]")), OHIO, to)
    assert (journey.lans, journey.errands) == ([], [])


def test_a_hub_that_has_only_some_of_its_tunnels_back_returns_the_packet():
    fabric = known(office())
    fabric.fail(cut=[("east", "ohio"), ("east", "west")])
    journey = call(fabric, IOWA, OHIO)
    assert journey.lans == [OHIO]
    assert [hop.receiver for hop in journey.hops] == ["north", "east", "north", "west", "ohio"]


def test_a_path_between_hubs_is_bypassed_without_the_controller():
    fabric = known(office())
    fabric.fail(cut=[("east", "north")])
    for a, b in ((IOWA, EAST), (EAST, IOWA), (OHIO, IOWA)):
        assert call(fabric, a, b).lans == [b]


def test_a_spoke_that_is_cut_off_uses_its_own_standby_route():
    default = "routes: [{{to: default, via: {}, preference: {}}}]".format
    fabric = known(office(ohio=default(host(OHIO), 2), idaho=default(host(IDAHO), 1)))
    assert call(fabric, OHIO, "192.0.2.1").lans == [IDAHO]
    fabric.fail(dead=["east", "west"])
    assert call(fabric, OHIO, "192.0.2.1").lans == [OHIO]
    assert call(fabric, OHIO, IOWA).lans == []


def test_nobody_is_told_unreachable_while_a_standby_gateway_takes_over():
    pair = "- {switch: [ohio, idaho], interface: lan1, gateways: 198.18.9.1/24, redundancy_group: hall}"
    fabric = known(office(ports=pair))
    fabric.fail(dead=["ohio"], blocked=[Lan("idaho", "lan1")])
    assert call(fabric, IOWA, "198.18.9.2").errands == []
    fabric.fail(dead=["ohio"])
    assert call(fabric, IOWA, "198.18.9.2").errands == [("idaho", Errand.UNRESOLVED)]
    fabric.fail(dead=["ohio"], unplugged=[Lan("idaho", "lan1")])
    assert call(fabric, IOWA, "198.18.9.2").errands == [("idaho", Errand.UNROUTABLE)]


def test_a_default_route_lets_in_any_source_but_those_of_other_sites():
    fabric = known(office(ohio="routes: [{to: default, via: 198.18.1.2}]"))
    assert call(fabric, OHIO, IDAHO, source="192.0.2.1").lans == [IDAHO]
    for lan, source in ((OHIO, host(IOWA)), (OHIO, "127.0.0.1"), (IOWA, "192.0.2.1"), (EAST, host(OHIO))):
        before = fabric.switches[lan.switch].tables.hits[SPOOFED]
        assert call(fabric, lan, IDAHO, source=source).hops == []
        assert fabric.switches[lan.switch].tables.hits[SPOOFED] == before + 1


@pytest.mark.parametrize(
    ("source_mac", "source", "arrives"),
    [(mac(9), OHIO, True), (mac(9), IOWA, False), (number(GATEWAY_MADE), OHIO, False)],
)
def test_a_hub_takes_from_a_spoke_only_that_spokes_sources(source_mac, source, arrives):
    frame = Frame(source_mac, number(attempt(0)), packet(host(source), host(IDAHO)))
    assert known(office()).inject(Hop("ohio", "east", Kind.UP), 1, frame).lans == [IDAHO] * arrives


def test_vlans_of_one_interface_are_routed_to_each_other_as_one_hop():
    fabric = known(office(ports="- {switch: ohio, interface: lan0, vlan: 7, gateways: 198.18.7.1/24}"))
    fabric.send(tagged := Lan("ohio", "lan0", 7), mac(7), BROADCAST, answer("198.18.7.2", mac(7)))
    ((lan, frame),) = call(fabric, OHIO, "198.18.7.2").arrivals
    assert (lan, frame.headers["nw_ttl"]) == (tagged, 63)


def test_a_mac_rule_about_two_hosts_holds_across_their_gateways():
    rule = f"{{action: allow, between: [{mac_at(OHIO):012x}, {mac_at(IDAHO):012x}]}}"
    fabric = known(office(network=f"mac_acl: {{default: deny, rules: [{rule}]}}"))
    assert [call(fabric, a, b).lans for a, b in ((OHIO, IDAHO), (IDAHO, OHIO))] == [[IDAHO], [OHIO]]
    assert call(fabric, OHIO, IOWA).lans == []
    assert call(fabric, IOWA, OHIO).hops == []


MODBUS = "ip_acl: {default: deny, rules: [{action: allow, src: 198.18.1.2, protocol: tcp, port: 500-510}]}"


def test_an_ip_acl_lets_replies_through_and_nothing_else_back():
    fabric = known(office(network=MODBUS))
    assert call(fabric, IDAHO, OHIO, tcp=True, ports=(502, 4000)).hops == []
    assert call(fabric, OHIO, IDAHO, tcp=True, ports=(4000, 502)).lans == [IDAHO]
    assert call(fabric, IDAHO, OHIO, tcp=True, ports=(502, 4000)).lans == [OHIO]
    reached = [
        port for port in range(490, 520) if call(fabric, OHIO, IOWA, tcp=True, ports=(4000, port)).lans
    ]
    assert reached == list(range(500, 511))
    assert not any(fabric.switches[hub].tables.connections for hub in ("east", "west", "north"))


def test_a_stolen_switch_cannot_waive_an_ip_acl(datapath):
    telnet = packet(host(OHIO), host(IDAHO), tcp=True, ports=(4000, 23))
    journey = known(office(network=MODBUS), datapath).inject(
        Hop("ohio", "east", Kind.UP), 1, Frame(mac(9), number(attempt(0)), telnet)
    )
    assert (len(journey.hops), journey.lans) == (1, [])
    bridged = fabric_of(plant(network=MODBUS), datapath)
    for lan in (EAST, IDAHO):
        bridged.send(lan, mac_at(lan), BROADCAST, answer(host(lan), mac_at(lan)))
    for to, lans in (
        (mac_at(EAST), [EAST]),
        (mac_at(IDAHO), [IDAHO]),
        (BROADCAST, [EAST, IDAHO, Lan("utah"), Lan("west")]),
    ):
        for headers, expected in ((telnet, []), (telnet | {"tcp_dst": 502}, lans)):
            assert (
                bridged.inject(Hop("ohio", "east", Kind.UP), 1, Frame(mac(9), to, headers)).lans == expected
            )


def test_a_spoke_that_knows_other_sites_only_roughly_lets_its_hub_check_their_addresses():
    scattered = [f"10.{8 * n}.7.0/24" for n in range(30)]
    routes = ", ".join(f"{{to: {prefix}, via: 198.18.2.2}}" for prefix in scattered)
    inside = "- {switch: ohio, interface: lan1, gateways: 198.18.9.1/24}"
    fabric = known(
        office(ohio="routes: [{to: default, via: 198.18.1.2}]", idaho=f"routes: [{routes}]", ports=inside)
    )
    fabric.send(plc := Lan("ohio", "lan1"), mac(9), BROADCAST, answer("198.18.9.2", mac(9)))
    for n in range(30):
        assert call(fabric, OHIO, "198.18.9.2", source=f"10.{8 * n}.7.5").lans == []
        assert call(fabric, OHIO, "198.18.9.2", source=f"10.{8 * n}.8.5").lans == [plc]
    assert call(fabric, OHIO, "198.18.9.2").hops == []


def test_a_later_attempt_excuses_a_source_only_from_a_site_that_could_have_failed():
    routes = "routes: [{{to: 198.19.0.0/16, via: {}, preference: {}}}]".format
    fabric = known(office(ohio=routes(host(OHIO), 1), idaho=routes(host(IDAHO), 2)))
    frame = Frame(mac(9), number(attempt(1)), packet(host(EAST), "198.19.0.1"))
    assert fabric.inject(Hop("iowa", "west", Kind.UP), 1, frame).lans == []
    assert fabric.inject(Hop("ohio", "west", Kind.UP), 1, frame).lans == [IDAHO]


def test_an_error_comes_from_the_gateway_of_the_senders_own_subnet():
    fabric = known(office().replace("198.18.1.1/24", "[198.17.0.1/24, 198.18.1.1/24]"))
    error = icmp_packet(NAMELESS_IPV4, host(OHIO), TOO_BIG_V4)
    ((_, frame),) = fabric.from_agent("east", Errand.ROUTE, (0, 1), mac(9), error).arrivals
    assert frame.headers["ipv4_src"] == int(ip_address("198.18.1.1"))


def test_a_denied_connection_is_not_picked_up_backwards():
    fabric = known(office(network=f"ip_acl: {{rules: [{{action: deny, src: {host(OHIO)}}}]}}"))
    assert call(fabric, IDAHO, OHIO, tcp=True, ports=(23, 4000), tcp_flags=0x10).lans == []
    assert call(fabric, OHIO, IDAHO, tcp=True, ports=(4000, 23), tcp_flags=0x10).lans == []
    assert call(fabric, IDAHO, OHIO, tcp=True, ports=(4001, 80), tcp_flags=0x02).lans == [OHIO]
    assert call(fabric, OHIO, IDAHO, tcp=True, ports=(80, 4001), tcp_flags=0x12).lans == [IDAHO]


def sites(count):
    spokes = range(1, count + 1)
    lines = ["switches:", "  east: {role: hub}", "  west: {role: hub}", *(f"  s{n}:" for n in spokes)]
    lines += ["networks:", "  office:", "    kind: l3", "    ports:"]
    for n in spokes:
        default = f", routes: [{{to: default, via: 10.0.{3 * n}.2}}]" * (n == 1)
        gateway = f"10.{3 * n >> 8}.{3 * n & 255}.1/24"
        lines.append(f"      - {{switch: s{n}, interface: lan0, gateways: {gateway}{default}}}")
    return "\n".join(lines)


def test_a_spokes_flows_do_not_grow_with_the_number_of_sites():
    def flows(spoke, count):
        return planner_of(sites(count)).plan(spoke, Datapath.KERNEL).program.flows

    assert flows("s2", 3) == flows("s2", 300)
    # The one with the default route has up to three flows for each of 16 summaries.
    assert len(flows("s1", 300)) <= len(flows("s1", 3)) + 3 * 16


@pytest.mark.parametrize("seed", range(20))
def test_summaries_lead_every_other_sites_address_to_the_hub(seed):
    random, via = Random(seed), ip_address("192.0.2.1")
    drawn = {
        ip_network((10 << 24 | random.getrandbits(12), random.randint(20, 32)), strict=False)
        for _ in range(120)
    }
    own = set(random.sample(sorted(drawn), 6))
    ports = (
        Port(switch="ab"[prefix not in own], interface="lan0", routes=(Route(to=prefix, via=via),))
        for prefix in drawn
    )
    summaries = list(RoutingTable(Network(name="n", ports=tuple(ports), routed=True)).summaries("a"))
    assert len(summaries) <= 16 * len(own)
    for address in (prefix[random.randrange(prefix.num_addresses)] for prefix in sorted(drawn) * 3):
        truth = max((prefix for prefix in drawn if address in prefix), key=lambda prefix: prefix.prefixlen)
        local = [(prefix.prefixlen, 0, "here") for prefix in own if address in prefix]
        remote = [
            (s.prefix.prefixlen, 1, "exact" if s.exact else "vague") for s in summaries if address in s.prefix
        ]
        verdict = max([*local, *remote], default=(0, 0, "vague"))[2]
        assert verdict in ("vague", "here" if truth in own else "exact")
