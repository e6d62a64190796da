"""Whatever happens, each LAN ends with one open gate, and a change of winner never has two."""

from collections import Counter
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agent.loopguard_rig import Switch, World, gate

SETTLING_TIME = 7

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
gates = st.lists(
    st.builds(gate, group=st.sampled_from([None, "hall", "yard"]), rank=st.integers(0, 2)),
    min_size=2,
    max_size=5,
)


def reboot(switch):
    switch.power_off()
    switch.start()


def toggle_carrier(switch):
    switch.set_carrier(switch.carrier ^ {1})


def toggle_tunnel(switch):
    switch.set_connected(not switch.connected)


def change_rank(switch):
    if switch.running:
        switch.configure([replace(each, rank=(each.rank + 1) % 3) for each in switch.gates.values()])


def move(switch):
    switch.world.plug(switch, "west" if switch.lans[1, 0][0] == "lan" else "lan")


def toggle_loss(switch):
    switch.world.loss = 0.3 - switch.world.loss


def stories(*events):
    pauses = st.sampled_from([0, 0.001, 0.003, 0.005, 0.2, 0.6, 1.0, 1.7, 2.5])
    return st.lists(st.tuples(st.sampled_from(events), st.integers(0, 4), pauses), min_size=5, max_size=25)


def settled_world(members, seed=0):
    world = World(seed)
    for index, member in enumerate(members):
        world.add(f"s{index}", member)
        world.run(0.07)
    world.run(2)
    return world


def tell(world, story):
    for event, index, pause in story:
        event(world.switches[index % len(world.switches)])
        world.run(pause)


def assert_settles(world):
    world.loss = 0
    for switch in world.switches:
        switch.resume()
        if switch.guard is None:
            switch.start()
    world.run(SETTLING_TIME)
    settled = world.now
    world.run(3)
    assert all(at < settled for switch in world.switches for at in switch.changes)
    plugged = [switch for switch in world.switches if switch.carrier]
    assert Counter(world.open_lans()) == {switch.lans[1, 0]: 1 for switch in plugged}
    for winner in (switch for switch in plugged if switch.is_open):
        for rival in (switch for switch in plugged if switch.lans == winner.lans):
            ours, theirs = winner.gates[1, 0], rival.gates[1, 0]
            assert winner.connected >= rival.connected
            if ours.group and (ours.group, winner.connected) == (theirs.group, rival.connected):
                assert ours.rank <= theirs.rank


@quick
@given(gates, stories(toggle_tunnel, change_rank, toggle_carrier, reboot, Switch.start, Switch.power_off))
def test_changes_of_winner_never_overlap(members, story):
    world = settled_world(members)
    tell(world, story)
    assert_settles(world)
    assert not world.loops


# No agent starts here: one that has never met a dead neighbour cannot trust its echoes.
@quick
@given(
    gates,
    stories(toggle_tunnel, change_rank, Switch.stall, Switch.resume, Switch.kill_agent, Switch.power_off),
)
def test_stalls_and_crashes_never_open_a_second_gate(members, story):
    world = settled_world(members)
    tell(world, story)
    assert not world.loops
    assert_settles(world)


@quick
@given(
    gates,
    stories(
        *(toggle_tunnel, change_rank, toggle_carrier, move, toggle_loss, reboot),
        *(Switch.stall, Switch.resume, Switch.kill_agent, Switch.start, Switch.power_off),
    ),
    st.integers(0, 100),
)
def test_every_lan_ends_with_its_best_gate_open(members, story, seed):
    world = settled_world(members, seed)
    tell(world, story)
    assert_settles(world)
