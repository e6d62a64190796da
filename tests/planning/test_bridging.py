"""Learning, tags, failover and redundant ports, in simulated switches."""

import pytest

from hipwan_channel import Datapath, LocalTable
from hipwan_controller._pipeline import sending
from hipwan_controller._pipeline.tables import Kind
from tests.planning.fabric import Hop, Lan, fabric_of
from tests.planning.frames import BROADCAST, TOO_BIG_V4, TOO_BIG_V6, Frame, mac, tag
from tests.planning.intents import plant

EAST, WEST, OHIO, IDAHO, UTAH = map(Lan, ("east", "west", "ohio", "idaho", "utah"))
A, B, C = mac(1), mac(2), mac(3)
PLANT = 1
ISOLATED = "isolate_spokes: true"


def introduce(fabric, *hosts):
    for host in hosts:
        fabric.send(*host)
    fabric.wait(2)
    return fabric


@pytest.mark.parametrize("network", ["", "topology: mesh"])
@pytest.mark.parametrize("new", [IDAHO, UTAH, WEST])
def test_host_that_moves_is_found_from_every_site_after_one_frame(datapath, network, new):
    fabric = fabric_of(plant(network=network), datapath)
    others = {lan: mac(10 + n) for n, lan in enumerate((EAST, WEST, OHIO, IDAHO, UTAH))}
    introduce(fabric, (OHIO, A), *others.items())
    for place in (new, OHIO):
        fabric.send(place, A, others[EAST])
        for lan, address in others.items():
            assert fabric.send(lan, address, A).lans == [place] * (lan != place)
        fabric.wait(3)


def test_straggler_from_the_old_site_does_not_undo_a_move_until_the_lock_ends(datapath):
    fabric = introduce(fabric_of(plant(), datapath), (OHIO, A), (EAST, B))
    fabric.send(UTAH, A, B)
    fabric.wait(0.5)
    # The hub floods it, since the lock may be what is wrong.
    assert fabric.send(OHIO, A, B).sites == ["east", "idaho", "utah", "west"]
    assert fabric.send(EAST, B, A).lans == [UTAH]
    fabric.wait(0.6)
    fabric.send(OHIO, A, B)
    assert fabric.send(EAST, B, A).lans == [OHIO]


def test_only_the_switch_that_a_host_moves_to_notes_its_arrival(datapath):
    fabric = introduce(fabric_of(plant(), datapath), (OHIO, A))
    assert not fabric.switches["ohio"].tables.learned(LocalTable.ARRIVALS)
    fabric.send(UTAH, A)
    assert [name for name, s in fabric.switches.items() if s.tables.learned(LocalTable.ARRIVALS)] == ["utah"]


def test_silent_host_is_forgotten_after_the_ageing_time_however_much_is_sent_to_it(datapath):
    fabric = introduce(fabric_of(plant(network="ageing: 10s"), datapath), (OHIO, A), (IDAHO, B))
    fabric.wait(7)
    assert fabric.send(OHIO, A, B).lans == [IDAHO]
    fabric.wait(2)
    assert fabric.send(OHIO, A, B).sites == ["east", "idaho", "utah", "west"]


def test_frame_between_hosts_of_one_lan_goes_nowhere(datapath):
    journey = introduce(fabric_of(plant(), datapath), (OHIO, A), (OHIO, B)).send(OHIO, A, B)
    assert (journey.lans, journey.hops) == ([], [])


@pytest.mark.parametrize(
    ("lan", "tags"),
    [(OHIO, (tag(0, 6),)), (Lan("ohio", "lan1", 20), (tag(20, 6),))],
    ids=["untagged", "vlan"],
)
def test_priority_crosses_between_untagged_and_vlan_ports(datapath, lan, tags):
    fabric = fabric_of(plant(ports=["{switch: [ohio, idaho], interface: lan1, vlan: 20}"]), datapath)
    arrivals = {lan: frame.tags for lan, frame in fabric.send(lan, A, tags=tags).arrivals}
    assert arrivals[IDAHO] == (tag(0, 6),)
    assert arrivals[Lan("idaho", "lan1", 20)] == (tag(20, 6),)


def test_vlan_port_loses_its_tag_and_a_trunk_keeps_it(datapath):
    ports = [
        "{switch: ohio, interface: lan1, vlan: 20}",
        "{switch: [ohio, idaho], interface: lan0, trunk: [20]}",
    ]
    fabric = fabric_of(plant(ports=ports), datapath)
    assert {frame.tags for _, frame in fabric.send(Lan("ohio", "lan1", 20), A).arrivals} == {()}
    ((lan, frame),) = fabric.send(OHIO, A, tags=(tag(20, 3),)).arrivals
    assert (lan, frame.tags) == (Lan("idaho", "lan0", 20), (tag(20, 3),))


@pytest.mark.parametrize("tags", [(tag(21),), (tag(20), tag(5)), (tag(0, 1), tag(20))])
def test_frame_with_a_foreign_vlan_or_two_tags_is_dropped(datapath, tags):
    fabric = fabric_of(plant(ports=["{switch: [ohio, idaho], interface: lan0, trunk: [20]}"]), datapath)
    journey = fabric.send(OHIO, A, tags=tags)
    assert (journey.lans, journey.hops) == ([], [])


def test_second_tag_from_a_tunnel_is_dropped_too(datapath):
    fabric, down = fabric_of(plant(), datapath), Hop("east", "ohio", Kind.DOWN_FLOOD)
    assert fabric.inject(down, PLANT, Frame(A, BROADCAST, tags=(tag(0, 1),))).lans == [OHIO]
    assert not fabric.inject(down, PLANT, Frame(A, BROADCAST, tags=(tag(0, 1), tag(20)))).lans


def test_hub_takes_from_a_spoke_only_the_networks_that_it_belongs_to(datapath):
    fabric = fabric_of(plant(rest="  office: {ports: [{switch: [east, utah], interface: lan1}]}"), datapath)
    assert fabric.inject(Hop("utah", "east", Kind.UP), 2, Frame(A, BROADCAST)).sites == ["east"]
    assert not fabric.inject(Hop("ohio", "east", Kind.UP), 2, Frame(A, BROADCAST)).lans


def test_spoke_refuses_its_own_flood_from_a_hub_that_has_just_taken_over(datapath):
    fabric = introduce(fabric_of(plant(), datapath), (OHIO, A), (IDAHO, B))
    fabric.fail(cut=[("ohio", "east")])
    late = Hop("west", "ohio", Kind.DOWN_FLOOD)
    assert not fabric.inject(late, PLANT, Frame(A, BROADCAST)).lans
    assert fabric.inject(late, PLANT, Frame(B, BROADCAST)).lans == [OHIO]


def test_spoke_stays_on_its_standby_until_the_agent_fails_back_and_is_deaf_to_floods_as_it_does(datapath):
    fabric = introduce(fabric_of(plant(), datapath), (OHIO, A), (IDAHO, B))
    fabric.fail(cut=[("ohio", "east")])
    fabric.wait(1)
    fabric.fail()
    assert fabric.send(OHIO, A, B).hops[0].receiver == "west"
    fabric.wait(5.1)
    assert fabric.send(OHIO, A, B).hops[0].receiver == "east"
    assert OHIO not in fabric.send(IDAHO, B).lans
    assert fabric.send(IDAHO, B, A).lans == [OHIO]
    fabric.wait(0.2)
    assert OHIO in fabric.send(IDAHO, B).lans


def test_blocked_port_neither_takes_nor_gives_frames(datapath):
    fabric = fabric_of(plant(), datapath)
    fabric.fail(blocked=[OHIO])
    assert not fabric.send(OHIO, A).hops
    assert fabric.send(IDAHO, B).sites == ["east", "utah", "west"]


@pytest.mark.parametrize("fault", ["blocked", "unplugged"])
@pytest.mark.parametrize("sender", [EAST, WEST, IDAHO])
def test_silent_host_is_reached_through_the_redundant_port_that_takes_over(datapath, fault, sender):
    fabric = fabric_of(plant(), datapath)
    fabric.fail(blocked=[UTAH])
    introduce(fabric, (OHIO, A), (sender, B))
    fabric.fail(**{fault: [OHIO]})
    journey = fabric.send(sender, B, A)
    assert Hop("ohio", "east", Kind.RETURN) in journey.hops
    assert journey.lans == sorted({EAST, WEST, IDAHO, UTAH} - {sender})


@pytest.mark.parametrize("sender", [EAST, WEST])
def test_isolated_spoke_that_has_rebooted_loses_one_frame_for_a_silent_host(datapath, sender):
    fabric = introduce(fabric_of(plant(network=ISOLATED), datapath), (OHIO, A), (sender, B))
    fabric.switches["ohio"].tables.forget()
    assert not fabric.send(sender, B, A).lans
    assert OHIO in fabric.send(sender, B, A).lans


@pytest.mark.parametrize("sender", [EAST, WEST])
def test_silent_host_is_reached_through_another_isolated_spoke_that_takes_over(datapath, sender):
    fabric = introduce(fabric_of(plant(network=ISOLATED), datapath), (OHIO, A), (sender, B))
    fabric.fail(blocked=[OHIO])
    assert not fabric.send(sender, B, A).lans
    assert UTAH in fabric.send(sender, B, A).lans
    fabric.fail()
    fabric.send(OHIO, A, B)
    assert fabric.send(sender, B, A).lans == [OHIO]


def test_isolated_spokes_own_too_big_reaches_the_lan_of_another_hub(datapath):
    fabric = introduce(fabric_of(plant(network=ISOLATED), datapath), (OHIO, A), (WEST, B))
    assert fabric.send(OHIO, A, B, TOO_BIG_V4).sites.count("west") == 1


@pytest.mark.parametrize("kind", Kind)
def test_isolated_spoke_reaches_no_other_with_any_label(datapath, kind):
    hosts = (EAST, A), (WEST, B), (IDAHO, C), (UTAH, mac(4))
    fabric = introduce(fabric_of(plant(network=ISOLATED), datapath), *hosts)
    for src in (A, B, mac(9)):
        for frame in (
            Frame(src, dst, *rest) for dst in (C, mac(4), BROADCAST) for rest in ((), (TOO_BIG_V4,))
        ):
            assert {"idaho", "utah"}.isdisjoint(fabric.inject(Hop("ohio", "east", kind), PLANT, frame).sites)


def test_frame_that_is_sent_back_to_its_own_spoke_does_not_move_its_source(datapath):
    fabric = fabric_of(plant(), datapath)
    fabric.fail(cut=[("ohio", "east")])
    introduce(fabric, (OHIO, B))
    fabric.switches["ohio"].tables.forget()
    fabric.fail()
    fabric.wait(6)
    introduce(fabric, (OHIO, A), (IDAHO, C))
    assert Hop("west", "ohio", Kind.DOWN) in fabric.send(OHIO, A, B).hops
    assert fabric.send(IDAHO, C, A).lans == [OHIO]


def test_returned_frame_does_not_come_home_when_its_source_is_locked_across_a_failback(datapath):
    fabric = introduce(fabric_of(plant(), datapath), (OHIO, A), (IDAHO, B))
    fabric.fail(cut=[("ohio", "east")])
    fabric.fail(blocked=[IDAHO])
    fabric.wait(4.8)
    fabric.send(OHIO, A)
    fabric.wait(0.5)
    journey = fabric.send(OHIO, A, B)
    assert Hop("idaho", "west", Kind.RETURN) in journey.hops
    assert OHIO not in journey.lans
    fabric.wait(0.6)
    assert fabric.send(OHIO, A, B).sites == ["east", "utah", "west"]


def places(fabric):
    return {name: switch.tables.learned(LocalTable.PLACES) for name, switch in fabric.switches.items()}


@pytest.mark.parametrize("notice", [TOO_BIG_V4, TOO_BIG_V6], ids=["IPv4", "IPv6"])
@pytest.mark.parametrize(
    ("network", "sender", "receiver"),
    [("", OHIO, IDAHO), ("topology: mesh", OHIO, IDAHO), (ISOLATED, OHIO, WEST), (ISOLATED, WEST, OHIO)],
)
def test_too_big_reaches_the_sender_from_every_hop_and_teaches_nothing(
    datapath, notice, network, sender, receiver
):
    fabric = introduce(fabric_of(plant(network=network), datapath), (sender, A), (receiver, B))
    before = places(fabric)
    for hop in fabric.send(sender, A, B).hops:
        for src in (B, C):
            turned = Hop(hop.receiver, hop.sender, hop.kind)
            assert fabric.inject(turned, PLANT, Frame(src, A, notice)).lans.count(sender) == 1, hop
    assert places(fabric) == before


def test_kernels_too_big_for_a_flood_teaches_a_userspace_switch_nothing_either():
    fabric = fabric_of(plant(), lambda name: Datapath.KERNEL if name == "east" else Datapath.USERSPACE)
    before = places(introduce(fabric, (OHIO, A), (UTAH, B)))
    assert OHIO in fabric.inject(Hop("west", "east", Kind.ACROSS_FLOOD), PLANT, Frame(B, A, TOO_BIG_V4)).lans
    assert places(fabric) == before


def test_sender_of_ipv6_multicast_is_told_too_big_from_a_unicast_address():
    fabric = introduce(fabric_of(plant(), Datapath.KERNEL), (OHIO, A))
    notice = Frame(0x333300000001, A, TOO_BIG_V6)
    ((lan, frame),) = fabric.inject(Hop("east", "ohio", Kind.UP), PLANT, notice).arrivals
    assert lan == OHIO
    assert not frame.src & 1 << 40


def test_a_hub_sends_no_flood_to_a_spoke_that_it_cannot_hear_and_that_has_a_standby():
    fabric = fabric_of(plant())
    fabric.switches["east"].tables.alive.discard(port := fabric.switches["east"].tunnels["ohio"])
    outputs = fabric.switches["east"].tables.receive(1, Frame(mac(1), BROADCAST))
    assert len(outputs) == 3
    assert port not in dict(outputs)


def test_a_flood_reaches_more_spokes_than_one_flow_can_list(sabotage):
    sabotage.setattr(sending, "_OUTPUTS_A_FLOW", 2)
    assert fabric_of(plant()).send(Lan("east"), mac(1)).sites == ["idaho", "ohio", "utah", "west"]
