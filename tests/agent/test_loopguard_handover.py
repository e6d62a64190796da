"""A gate that yields has its successor teach the LAN where the remote hosts now are."""

import pytest

from hipwan_channel import PROBE_ETHERTYPE, slow_path_address, stamp
from tests.agent.loopguard_rig import DOMAIN, World, gate, redundant_pair


@pytest.fixture
def world():
    return World()


def hosts(count):
    return [b"\x02\x00" + index.to_bytes(4) for index in range(count)]


def announcements(switch):
    return [(at, frame) for at, frame in switch.sent if frame[6:12] != stamp(switch.number, 1)]


def announced(switch):
    return [frame[6:12] for _, frame in announcements(switch)]


def is_parcel(frame):
    return frame[15] == 2


def test_successor_announces_thousands_of_hosts_once_each_and_paced(world):
    main, spare = redundant_pair(world)
    main.remote_macs = hosts(3000)
    main.set_connected(False)
    world.run(11)
    assert (main.handovers, spare.handovers) == ([main.gates[1, 0]], [])
    assert max(map(len, main.sent_since(0))) <= 1400
    assert announced(spare) == main.remote_macs
    times = [at for at, _ in announcements(spare)]
    assert spare.changes[0] <= times[0] <= spare.changes[0] + 0.1
    assert min(later - at for at, later in zip(times, times[330:], strict=False)) > 1
    shapes = {(len(frame), frame[:6], frame[12:14]) for _, frame in announcements(spare)}
    assert shapes == {(60, slow_path_address(1, 0), PROBE_ETHERTYPE.to_bytes(2))}


def test_vlans_of_one_port_share_the_pace(world):
    def trunk(rank):
        return [gate(domain=DOMAIN + vlan, vlan=vlan, group="hall", rank=rank) for vlan in range(1, 21)]

    main, spare = world.add("main", *trunk(0)), world.add("spare", *trunk(1))
    world.run(3)
    main.remote_macs = hosts(50)
    main.set_connected(False)
    world.run(1)
    assert len(announced(spare)) <= 315
    world.run(3)
    assert len({frame for _, frame in announcements(spare)}) == 20 * 50


def test_only_the_winner_announces_and_only_once_it_is_open(world):
    main, spare = redundant_pair(world)
    bystander, silent = (world.add(name, gate(group="hall", rank=2)) for name in ("bystander", "silent"))
    world.run(3)
    silent.kill_agent()
    main.remote_macs = hosts(5)
    main.set_connected(False)
    world.run(1)
    assert (spare.is_open, announced(spare)) == (False, [])
    world.run(2)
    assert (announced(spare), announced(bystander)) == (main.remote_macs, [])


def test_lost_parcel_is_made_good(world):
    main, spare = redundant_pair(world)
    main.remote_macs = hosts(5)
    lost = []

    def lose_first_parcel(lan, frame):
        if is_parcel(frame) and not lost:
            lost.append(frame)
            return True
        return False

    world.taps.append(lose_first_parcel)
    main.set_connected(False)
    world.run(1)
    assert lost
    assert announced(spare) == main.remote_macs


def test_replayed_parcel_is_not_announced_again(world):
    main, spare = redundant_pair(world)
    main.remote_macs = hosts(5)
    main.set_connected(False)
    world.run(0.3)
    parcel = next(filter(is_parcel, main.sent_since(0)))
    world.inject(parcel)
    world.run(0.3)
    spare.start()
    world.inject(parcel)
    world.run(1)
    assert announced(spare) == main.remote_macs


def test_announcing_stops_for_good_when_the_gate_closes(world):
    main, spare = redundant_pair(world)
    main.remote_macs = hosts(1000)
    main.set_connected(False)
    world.run(1)
    so_far = announced(spare)
    main.power_off()
    spare.set_carrier([])
    spare.set_carrier([1])
    world.run(5)
    assert spare.is_open
    assert announced(spare) == so_far != []


def test_addresses_that_no_host_can_have_are_left_out(world):
    main, spare = redundant_pair(world)
    main.remote_macs = [b"\xff" * 6, bytes(6), b"\x02", *hosts(2), *hosts(2)]
    main.set_connected(False)
    world.run(1)
    assert announced(spare) == hosts(2)


@pytest.mark.parametrize(("age", "count"), [(1, 5), (30, 0)])
def test_a_standby_announces_what_it_was_lately_told_when_the_open_gate_dies(world, age, count):
    main, spare = redundant_pair(world)
    (shared,) = main.guard.seconded()
    assert spare.guard.seconded() == []
    main.call("hand_over", shared, hosts(5))
    world.run(age)
    assert announced(spare) == []
    main.power_off()
    world.run(4)
    assert (spare.is_open, announced(spare)) == (True, hosts(count))


def test_hosts_that_were_announced_are_handed_back_though_they_have_been_silent(world):
    main, _ = redundant_pair(world)
    main.remote_macs = hosts(5)
    main.set_connected(False)
    world.run(1)
    main.set_connected(True)
    world.run(10)
    assert (main.is_open, announced(main)) == (True, hosts(5))
