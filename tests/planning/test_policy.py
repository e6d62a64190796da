"""MAC ACLs, limits, and what a network keeps to itself, in simulated switches."""

import pytest

from hipwan_controller._pipeline.acl import counted_as
from tests.planning import frames
from tests.planning.fabric import Lan, fabric_of
from tests.planning.frames import ARP_REPLY, ARP_REQUEST, BROADCAST, GOOSE, IPV4, IPV6, icmpv6, mac
from tests.planning.intents import planner_of, plant

OHIO, IDAHO, UTAH, OHIO_TOO = Lan("ohio"), Lan("idaho"), Lan("utah"), Lan("ohio", "lan1")
SECOND_PORT = ["{switch: ohio, interface: lan1}"]
A, B, C = mac(1), mac(2), mac(3)
ADDRESSES = {"A": "02:00:00:00:00:01", "B": "02:00:00:00:00:02"}
SOLICITED_B = 0x3333FF000002


def acl(*rules, default="allow"):
    listed = ", ".join(f"{{{rule.format(**ADDRESSES)}}}" for rule in rules)
    return f"mac_acl: {{default: {default}, rules: [{listed}]}}"


def crosses(fabric, src, dst, headers=IPV4):
    """A is in Ohio, and the others are in Idaho."""
    here, there = (OHIO, IDAHO) if src == A else (IDAHO, OHIO)
    return there in fabric.send(here, src, dst, headers).lans


def test_first_matching_rule_wins(datapath):
    allow, deny = "action: allow, dst: {B}", "action: deny, src: {A}"
    fabric = fabric_of(plant(network=acl(allow, deny)), datapath)
    assert crosses(fabric, A, B)
    assert not crosses(fabric, A, C)
    assert not crosses(fabric_of(plant(network=acl(deny, allow)), datapath), A, B)


def test_mask_picks_the_bits_that_count(datapath):
    fabric = fabric_of(
        plant(network=acl("action: deny, src: {B}/47", "action: deny, dst: multicast")), datapath
    )
    assert [crosses(fabric, mac(number), A) for number in (2, 3, 4)] == [False, False, True]
    assert [crosses(fabric, A, dst) for dst in (B, SOLICITED_B, BROADCAST)] == [True, False, False]


def test_rule_sees_the_ethertype_behind_a_tag(datapath):
    fabric = fabric_of(plant(network=acl("action: deny, ethertype: goose")), datapath)
    assert crosses(fabric, A, B)
    assert not crosses(fabric, A, B, GOOSE)
    assert not fabric.send(OHIO, A, B, GOOSE, tags=(frames.tag(0, 4),)).hops


@pytest.mark.parametrize(("vlan", "passing"), [("10", [0, 11]), ("untagged", [10, 11])])
def test_rule_can_name_one_vlan(datapath, vlan, passing):
    trunk = ["{switch: [ohio, idaho], interface: lan0, trunk: [10, 11]}"]
    fabric = fabric_of(plant(network=acl(f"action: deny, vlan: {vlan}"), ports=trunk), datapath)
    assert [vlan for vlan in (0, 10, 11) if fabric.send(Lan("ohio", "lan0", vlan), A).lans] == passing


@pytest.mark.parametrize(("rule", "back"), [("src: {A}, dst: {B}", True), ("between: [{A}, {B}]", False)])
def test_only_between_covers_both_ways(datapath, rule, back):
    fabric = fabric_of(plant(network=acl(f"action: deny, {rule}")), datapath)
    assert (crosses(fabric, A, B), crosses(fabric, B, A)) == (False, back)


@pytest.mark.parametrize("owner", ["network", "port"])
def test_allowed_pair_finds_each_other_under_default_deny_and_nothing_else_passes(datapath, owner):
    fabric = fabric_of(plant(**{owner: acl("action: allow, between: [{A}, {B}]", default="deny")}), datapath)
    for src, dst in ((A, B), (B, A)):
        assert crosses(fabric, src, BROADCAST, ARP_REQUEST)
        assert crosses(fabric, dst, src, ARP_REPLY)
        assert crosses(fabric, src, SOLICITED_B, icmpv6(135))
        assert crosses(fabric, dst, src, icmpv6(136))
        assert crosses(fabric, src, dst)
        assert not crosses(fabric, src, BROADCAST)
    assert not crosses(fabric, C, BROADCAST, ARP_REQUEST)
    assert not crosses(fabric, C, A, ARP_REPLY)
    assert not crosses(fabric, A, C)


def test_rule_for_one_way_and_one_ethertype_admits_only_what_that_needs(datapath):
    rule = "action: allow, src: {A}, dst: {B}, ethertype: ipv4"
    fabric = fabric_of(plant(network=acl(rule, default="deny")), datapath)
    needed = [(A, BROADCAST, ARP_REQUEST), (A, B, ARP_REQUEST), (B, A, ARP_REPLY), (B, A, frames.TOO_BIG_V4)]
    assert all(crosses(fabric, *frame) for frame in (*needed, (A, B)))
    others = [(B, A), (B, BROADCAST, ARP_REQUEST), (A, B, IPV6), (A, SOLICITED_B, icmpv6(135))]
    assert not any(crosses(fabric, *frame) for frame in others)


def test_denied_frame_stops_where_it_enters_and_is_counted_there(datapath):
    fabric = fabric_of(plant(network=acl("action: deny, src: {A}"), ports=SECOND_PORT), datapath)
    journey = fabric.send(OHIO, A)
    assert (journey.lans, journey.hops) == ([], [])
    fabric.send(OHIO, B)
    ohio, idaho = (fabric.switches[name].tables.hits for name in ("ohio", "idaho"))
    assert [ohio[counted_as("plant", None, rule, again=False)] for rule in (1, None)] == [1, 1]
    assert [idaho[counted_as("plant", None, None, again=again)] for again in (False, True)] == [0, 1]


@pytest.mark.parametrize("waiving", [["ohio"], ["ohio", "east", "west"]])
def test_acl_holds_at_delivery_when_the_switches_before_skip_it(datapath, waiving):
    fabric = fabric_of(plant(network=acl("action: deny, src: {A}")), datapath)
    fabric.apply(planner_of(plant()), only=waiving)
    journey = fabric.send(OHIO, A)
    assert journey.hops
    assert journey.sites == waiving[1:]


def test_ports_acl_guards_both_directions_and_no_other_port(datapath):
    fabric = fabric_of(plant(port=acl("action: deny, ethertype: goose"), ports=SECOND_PORT), datapath)
    assert not fabric.send(OHIO, A, headers=GOOSE).lans
    for sender, address in ((IDAHO, B), (OHIO_TOO, C)):
        reached = fabric.send(sender, address, headers=GOOSE).lans
        assert OHIO not in reached
        assert {IDAHO, UTAH, OHIO_TOO} - {sender} <= set(reached)
    assert crosses(fabric, A, B)
    assert not crosses(fabric, B, A, GOOSE)


def test_port_cannot_allow_what_its_network_denies(datapath):
    text = plant(
        network=acl("action: deny, src: {A}"), port=acl("action: allow, src: {A}"), ports=SECOND_PORT
    )
    assert not fabric_of(text, datapath).send(OHIO, A).lans


def test_port_at_its_mac_limit_drops_new_hosts_until_an_old_one_ages(datapath):
    fabric = fabric_of(plant(network="ageing: 10s", port="mac_limit: 2", ports=SECOND_PORT), datapath)
    assert [bool(fabric.send(OHIO, address).lans) for address in (A, B, C, A)] == [True, True, False, True]
    assert fabric.send(OHIO_TOO, mac(4)).lans
    fabric.wait(6)
    fabric.send(OHIO, A)
    fabric.wait(6)
    assert [bool(fabric.send(OHIO, address).lans) for address in (C, B, A)] == [True, False, True]


def test_too_big_from_a_lan_is_held_to_the_mac_limit_like_any_frame(datapath):
    fabric = fabric_of(plant(port="mac_limit: 1"), datapath)
    assert fabric.send(OHIO, A, B, frames.TOO_BIG_V4).lans
    assert not fabric.send(OHIO, C, B, frames.TOO_BIG_V4).lans


@pytest.mark.parametrize("bpdu", [0x0180C2000000, 0x01000CCCCCCD], ids=["802.1D", "PVST"])
def test_bpdus_cross_unless_the_network_drops_them(datapath, bpdu):
    assert crosses(fabric_of(plant(), datapath), A, bpdu)
    dropping = fabric_of(plant(network="bpdu: drop"), datapath)
    assert not dropping.send(OHIO, A, bpdu).hops
    assert crosses(dropping, A, 0x0180C200000E)


@pytest.mark.parametrize(
    "headers",
    [*(IPV4 | {"udp_dst": p} for p in (67, 68)), *(IPV6 | {"udp_dst": p} for p in (546, 547)), icmpv6(134)],
)
def test_local_dhcp_reaches_the_ports_of_its_own_site_alone(datapath, headers):
    assert crosses(fabric_of(plant(), datapath), A, BROADCAST, headers)
    fabric = fabric_of(plant(network="dhcp: local", ports=SECOND_PORT), datapath)
    journey = fabric.send(OHIO, A, headers=headers)
    assert (journey.lans, journey.hops) == ([OHIO_TOO], [])
    assert crosses(fabric, A, BROADCAST)
    fabric.apply(planner_of(plant(ports=SECOND_PORT)), only=["ohio"])
    assert fabric.send(OHIO, A, headers=headers).lans == [OHIO_TOO]


def test_limits_meter_the_frames_that_they_are_for(datapath):
    text = plant(port="rate_limit: 10mbit, broadcast_limit: 50")
    fabric = fabric_of(text, datapath)
    tables = fabric.switches["ohio"].tables
    meters = {meter.number: meter for meter in planner_of(text).plan("ohio", datapath).program.meters}

    def rates(*frame):
        tables.metered.clear()
        fabric.send(*frame)
        return [(meters[number].rate, meters[number].counts_frames) for number in tables.metered]

    assert rates(IDAHO, B) == []
    assert rates(OHIO, A) == [(10_000, False), (50, True)]
    assert rates(OHIO, A, B) == rates(IDAHO, B, A) == [(10_000, False)]
