"""Which gate opens, and when."""

import itertools
from dataclasses import replace

import pytest

from hipwan_agent._loopguard import LoopGuard
from hipwan_channel import PROBE_ETHERTYPE, slow_path_address, stamp
from tests.agent.loopguard_rig import DOMAIN, LATENCY, World, gate, redundant_pair

PHASES = [0.0, 0.11, 0.24, 0.37, 0.49]


@pytest.fixture
def world():
    return World()


def test_new_gate_listens_for_a_second(world):
    switch = world.add("a")
    assert 1 <= world.time_until(lambda: switch.is_open) <= 1.1


def test_gate_closes_without_carrier_and_listens_when_it_returns(world):
    switch = world.add("a")
    world.run(2.2)
    switch.set_carrier([])
    lost = world.now
    world.run(3)
    assert (switch.changes[-1], switch.is_open) == (lost, False)
    assert not switch.sent_since(lost)
    assert not switch.handovers
    switch.set_carrier([1])
    assert 1 <= world.time_until(lambda: switch.is_open) <= 1.1


def test_open_and_closed_gates_probe_twice_a_second(world):
    pair = redundant_pair(world)
    start = world.now
    world.run(10)
    for switch in pair:
        frames = switch.sent_since(start)
        assert len(frames) == 20
        header = slow_path_address(1, 0) + stamp(switch.number, 1) + PROBE_ETHERTYPE.to_bytes(2)
        assert {frame[:14] for frame in frames} == {header}


def test_guard_without_gates_needs_no_timer(world):
    switch = world.add("a")
    world.run(2)
    switch.configure([])
    assert (switch.guard.deadline(), switch.is_open) == (None, False)


def test_repeating_the_configuration_changes_nothing(world):
    for switch in redundant_pair(world):
        before = switch.guard.deadline(), switch.flows, len(switch.sent)
        switch.call("set_gates", list(switch.gates.values()), already_open=[(DOMAIN, 1)])
        switch.set_carrier([1])
        switch.set_connected(True)
        assert (switch.guard.deadline(), switch.flows, len(switch.sent)) == before


def test_gate_keeps_its_state_when_its_group_rank_or_names_change(world):
    switch = world.add("a")
    world.run(2)
    switch.configure([gate(group="hall", rank=3, network="works", interface="lan0")])
    world.run(2)
    assert switch.is_open
    assert len(switch.changes) == 1


def test_gate_that_moves_to_another_vlan_listens_again(world):
    switch = world.add("a")
    world.run(2)
    switch.lans[1, 30] = "other"
    switch.call("set_gates", [gate(vlan=30)], already_open=switch.flows)
    assert 1 <= world.time_until(lambda: switch.is_open) <= 1.1


def test_key_that_reaches_one_switch_first_opens_no_loop(world):
    pair = redundant_pair(world)
    for switch in pair:
        switch.configure([replace(switch.gates[1, 0], key=b"new" * 8)])
        world.run(6)
    assert (world.open_names(), world.loops) == (["main"], [])


def test_gates_that_start_together_elect_the_lowest_switch(world):
    for name in "abcd":
        world.add(name, gate(vlan=ord(name)))
    world.run(5)
    assert (world.open_names(), world.loops) == (["a"], [])


def test_two_ports_of_one_switch_elect_one(world):
    switch = world.add("a", gate(1), gate(2))
    world.run(5)
    assert (switch.flows, world.loops) == ({(DOMAIN, 1)}, [])


def test_open_gate_stays_open_when_an_equal_arrives(world):
    first = world.add("a")
    first.power_off()
    second = world.add("b")
    world.run(2)
    first.start()
    world.run(8)
    assert (world.open_names(), len(second.changes), first.changes) == (["b"], 1, [])


def test_rank_counts_only_within_a_group(world):
    world.add("a", gate(group="east", rank=5))
    world.run(2)
    world.add("b", gate(group="west", rank=0))
    world.run(5)
    assert world.open_names() == ["a"]


def test_preferred_gate_takes_over_with_a_short_break(world):
    spare = world.add("spare", gate(group="hall", rank=1))
    world.run(2.2)
    main = world.add("main", gate(group="hall", rank=0))
    world.run(5)
    assert (world.open_names(), world.loops) == (["main"], [])
    assert 0 < main.changes[-1] - spare.changes[-1] <= 4 * LATENCY


def test_change_of_ranks_changes_the_winner(world):
    main, _ = redundant_pair(world)
    main.configure([gate(group="hall", rank=2)])
    world.run(0.05)
    assert (world.open_names(), world.loops) == (["spare"], [])


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_mix_of_groups_settles_on_one_winner(world, order):
    # Pair by pair, rank and switch number would order these in a circle.
    gates = [gate(group="hall", rank=1), gate(), gate(group="hall", rank=0)]
    switches = [world.add(name, each) for name, each in zip("abc", gates, strict=True)]
    for switch in switches:
        switch.power_off()
    for index in order:
        switches[index].start()
        world.run(1.3)
    settled = world.now
    world.run(6)
    assert (world.open_names(), world.loops) == (["b" if order[0] == 1 else "c"], [])
    assert max(at for switch in switches for at in switch.changes) < settled


def test_connected_gate_beats_rank_and_the_return_is_held_down(world):
    main, spare = redundant_pair(world)
    main.set_connected(False)
    assert world.time_until(lambda: spare.is_open) < 0.05
    for _ in range(4):
        main.set_connected(True)
        world.run(2)
        main.set_connected(False)
        world.run(0.2)
    assert len(spare.changes) == 1
    main.set_connected(True)
    assert 3 <= world.time_until(lambda: main.is_open) <= 3.6
    assert not world.loops


def test_gates_that_each_believe_they_have_won_do_not_both_open(world):
    main, spare = redundant_pair(world)
    third = world.add("third", gate(group="hall", rank=2))
    world.run(3)
    main.configure([gate(group="hall", rank=9)])
    world.run(1.5 * LATENCY)
    third.configure([gate(group="hall", rank=0)])
    world.run(2)
    assert (world.open_names(), world.loops) == (["third"], [])
    assert not spare.is_open


@pytest.mark.parametrize("phase", PHASES)
def test_cable_between_two_open_gates_closes_one_within_a_round(world, phase):
    world.add("a", lan="east")
    second = world.add("b", lan="west")
    world.run(3 + phase)
    world.plug(second, "east")
    assert world.time_until(lambda: not world.has_loop()) <= 0.5 + 4 * LATENCY
    world.run(5)
    assert world.open_names() == ["a"]


@pytest.mark.parametrize("phase", PHASES)
def test_spare_opens_within_two_seconds_of_a_death(world, phase):
    main, spare = redundant_pair(world)
    world.add("third", gate(group="hall", rank=2))
    world.run(3 + phase)
    main.power_off()
    assert 1.4 <= world.time_until(lambda: spare.is_open) <= 2.05
    assert not world.loops


def test_silent_closed_neighbour_stops_nobody(world):
    main, spare = redundant_pair(world)
    third = world.add("third", gate(group="hall", rank=2))
    world.run(3)
    spare.kill_agent()
    main.power_off()
    assert world.time_until(lambda: third.is_open) <= 2.05


def test_preferred_gate_with_flapping_carrier_stops_nobody(world):
    main, spare = redundant_pair(world)
    for _ in range(10):
        main.set_carrier([])
        main.set_carrier([1])
        world.run(0.7)
    assert (world.open_names(), len(spare.changes)) == (["spare"], 1)


def test_echoes_keep_the_spare_closed_while_flows_outlive_their_agent(world):
    main, spare = redundant_pair(world)
    main.kill_agent()
    world.run(20)
    spare.set_carrier([])
    world.run(5)
    spare.set_carrier([1])
    world.run(5)
    assert not spare.changes
    main.power_off()
    assert world.time_until(lambda: spare.is_open) <= 2.05


def test_winner_waits_for_a_stalled_loser_to_close(world):
    main, spare = redundant_pair(world)
    main.stall()
    spare.configure([gate(group="hall", rank=-1)])
    world.run(10)
    assert world.open_names() == ["main"]
    main.resume()
    assert world.time_until(lambda: spare.is_open) < 0.6
    assert not world.loops


def test_echo_alone_closes_no_open_gate(world):
    main, spare = redundant_pair(world)
    main.kill_agent()
    world.plug(main, "elsewhere")
    world.time_until(lambda: spare.is_open)
    world.plug(main, "lan")
    world.run(5)
    assert spare.is_open


@pytest.mark.parametrize("expire_first", [False, True])
def test_stalled_spare_does_not_open_on_waking(world, expire_first):
    _, spare = redundant_pair(world)
    spare.stall()
    world.run(30)
    if expire_first:
        spare.backlog = None
        spare.call("expire")
    spare.resume()
    world.run(5)
    assert not spare.changes


def test_stalled_claimant_does_not_open_on_old_consent(world):
    main, spare = redundant_pair(world)
    main.configure([gate(group="hall", rank=2)])
    world.run(1.5 * LATENCY)
    spare.stall()
    world.time_until(lambda: not main.is_open)
    world.time_until(lambda: main.is_open)
    spare.resume()
    world.run(3)
    assert (world.open_names(), world.loops) == (["spare"], [])


def test_gate_that_stalls_while_listening_listens_again(world):
    world.add("a")
    world.run(2)
    late = world.add("b", lan="elsewhere")
    late.stall()
    world.run(5)
    world.plug(late, "lan")
    late.resume()
    world.run(3)
    assert not late.changes


@pytest.mark.parametrize("downtime", [0, 0.7, 10])
def test_agent_restart_moves_no_gate_even_if_tunnels_are_found_late(world, downtime):
    main, spare = redundant_pair(world)
    for switch in (main, spare):
        switch.kill_agent()
        world.run(downtime)
        switch.connected = False
        switch.start()
        world.run(2)
        switch.set_connected(True)
        world.run(5)
    assert (len(main.changes), spare.changes) == (1, [])


def test_restarted_agent_yields_if_its_tunnels_stay_dead(world):
    main, spare = redundant_pair(world)
    main.connected = False
    main.start()
    assert world.time_until(lambda: spare.is_open) <= 3.6


def test_gate_found_open_without_carrier_is_closed():
    guard = LoopGuard("a", 1)
    guard.set_carrier([2], 0)
    guard.set_gates([gate(1), gate(2)], 0, already_open=[(DOMAIN, 1), (DOMAIN, 2)])
    assert guard.open_gates() == {(DOMAIN, 2)}
