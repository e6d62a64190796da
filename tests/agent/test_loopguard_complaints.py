"""What the operator is told about a loop."""

import pytest

from tests.agent.loopguard_rig import DOMAIN, World, gate, redundant_pair


@pytest.fixture
def world():
    return World()


def trunk(ofport, vlans):
    return [gate(ofport, domain=DOMAIN + vlan, vlan=vlan) for vlan in vlans]


def texts_during(world, switch, seconds):
    texts = set()
    for _ in range(seconds * 10):
        world.run(0.1)
        texts.add(tuple(switch.complaints()))
    return texts


def test_blocked_end_alone_names_both_ends_and_the_remedy(world):
    ohio = world.add("ohio")
    iowa = world.add("iowa", gate(2, vlan=30))
    world.run(3)
    assert not ohio.complaints()
    (complaint,) = iowa.guard.complaints()
    assert complaint.kind == "loop"
    assert complaint.message == (
        'network "plant": iowa/eth2 (VLAN 30) and ohio/eth1 are on the same LAN, which would make a loop, '
        "so iowa/eth2 (VLAN 30) is blocked; remove the cable that joins them, or put both ports in one "
        "redundancy_group"
    )


def test_ports_of_one_group_raise_no_alarm_but_ports_of_two_do(world):
    main, spare = redundant_pair(world)
    assert main.complaints() == spare.complaints() == []
    spare.configure([gate(group="yard", rank=1)])
    world.run(2)
    assert len(spare.complaints()) == 1


def test_text_is_stable_through_the_death_and_restart_of_the_open_agent(world):
    ohio, iowa = world.add("ohio"), world.add("iowa")
    world.run(3)
    expected = {tuple(iowa.complaints())}
    assert expected != {()}
    ohio.kill_agent()
    assert texts_during(world, iowa, 5) == expected
    ohio.start()
    assert texts_during(world, iowa, 5) == expected


def test_complaint_clears_when_the_cable_is_pulled(world):
    world.add("ohio")
    iowa, utah = world.add("iowa"), world.add("utah")
    world.run(3)
    assert len(iowa.complaints()) == len(utah.complaints()) == 1
    utah.set_carrier([])
    assert not utah.complaints()
    world.plug(iowa, "elsewhere")
    assert world.time_until(lambda: not iowa.complaints()) <= 2.05


def test_looped_trunk_makes_one_complaint_from_the_start(world):
    world.add("ohio", *trunk(1, range(1, 201)), lan="east")
    world.run(0.2)
    iowa = world.add("iowa", *trunk(2, range(1, 201)), lan="west")
    world.run(1.5)
    world.plug(iowa, "east")
    ((message,),) = texts_during(world, iowa, 3) - {()}
    assert "ohio/eth1 (VLANs 1, 2, 3, 4, 5, 6, 7, 8 and 192 more)" in message
    assert not iowa.is_open


def test_each_blocked_port_has_its_own_complaint(world):
    switch = world.add("ohio", gate(1), gate(2), gate(3))
    world.run(3)
    second, third = switch.complaints()
    assert "ohio/eth2 and ohio/eth1" in second
    assert "ohio/eth3 and ohio/eth1" in third
