"""Hosts that change their address, and NATs that change it for them."""

from ipaddress import ip_address

import pytest

from hipwan_hip import Endpoint, Established, InstallOutbound, PacketType, PostQuantum, Rekeyed, State
from tests.hip.network import Datagram, Network, kinds, losing, losing_once

UPDATE = PacketType.UPDATE
NOWHERE = Endpoint(ip_address("203.0.113.9"), 4444)
either_kind = pytest.mark.parametrize("stance", [PostQuantum.OFF, PostQuantum.REQUIRE])


def is_whole(net):
    return all(each.can_send() and each.sends_to == each.other.endpoint for each in net.switches)


@either_kind
@pytest.mark.parametrize("mover", "ab")
@pytest.mark.parametrize("noticed", [False, True], ids=["announced", "announced and noticed"])
def test_a_move_takes_only_updates_and_no_timer(mover, noticed, stance):
    net = Network.under(post_quantum=stance).establish()
    switch, mark = getattr(net, mover), len(net.history)
    switch.roam("2001:db8::7")
    if noticed:
        switch.other.follow()
    net.flush()
    assert is_whole(net)
    net.run(20)
    net.assert_one_matching_pair()
    assert set(net.sent_since(mark)) == {UPDATE}


@either_kind
def test_a_new_nat_binding_is_found_by_its_traffic(stance):
    net = Network.under(post_quantum=stance).establish()
    net.a.rebind(31000)
    net.a.send_traffic()
    net.flush()
    assert is_whole(net)
    assert net.b.events(Rekeyed)[-1].remote == net.a.endpoint


def test_nothing_is_sent_on_an_sa_to_the_new_address_until_that_has_answered():
    net = Network().establish()
    net.a.roam("198.51.100.7")
    assert InstallOutbound not in kinds(net.b.receive(net.take(UPDATE)))
    net.a.receive(net.take(UPDATE))
    assert InstallOutbound in kinds(net.b.receive(net.take(UPDATE)))


@pytest.mark.parametrize("forged", ["ESP", "UPDATE"])
def test_a_copy_from_another_address_never_turns_the_traffic_there(forged):
    net = Network().establish()
    if forged == "ESP":
        net.b.follow(NOWHERE)
    else:
        net.a.rekey()
        net.wire.insert(0, Datagram(net.wire[0].packet, NOWHERE, net.b.endpoint))
    net.run(60)
    assert {each.remote for each in net.b.events(InstallOutbound)} == {net.a.endpoint}
    net.assert_one_matching_pair()
    mark = len(net.history)
    net.run(4000)
    assert NOWHERE not in {each.to for each in net.history[mark:]}


@either_kind
@pytest.mark.parametrize("position", range(5))
def test_a_move_survives_the_loss_of_any_one_packet(position, stance):
    net = Network.under(post_quantum=stance).establish()
    net.a.roam("198.51.100.7")
    net.run(1, losing_once(position))
    assert is_whole(net)
    net.run(20)
    net.assert_one_matching_pair()


@pytest.mark.parametrize("forgetful", ["a", "b", "ab"])
@pytest.mark.parametrize("knows", [True, False], ids=["own address", "NAT"])
def test_a_move_falls_back_on_a_base_exchange_at_once_if_either_has_a_new_owner(forgetful, knows):
    net = Network().establish()
    for name in forgetful:
        getattr(net, name).change_owner()
    if knows:
        net.a.roam("198.51.100.7")
    else:
        net.a.rebind(31000)
        net.a.send_traffic()
    net.run(0.5, traffic=False)
    assert is_whole(net)


def test_a_slow_path_needs_no_base_exchange_though_one_was_begun():
    net = Network().establish()
    net.a.roam("198.51.100.7")
    net.wait(0.45)
    assert net.a.state is State.I1_SENT
    net.run(20, losing(PacketType.I1))
    assert len(net.a.events(Established)) == 1
    net.assert_one_matching_pair()


def test_an_exchange_begun_at_the_old_address_starts_afresh():
    net = Network().establish()
    net.a.connect()
    net.run_until(PacketType.I2)
    net.a.roam("198.51.100.7")
    net.flush()
    assert is_whole(net)


def test_a_try_at_a_false_address_does_not_end_the_attempt_that_was_asked_for():
    net = Network()
    net.a.connect()
    net.wire.clear()
    net.a.follow(NOWHERE)
    net.run(20)
    net.assert_one_matching_pair()


def test_an_exchange_that_is_owed_follows_the_peer_to_its_new_address():
    net = Network().establish()
    net.b.connect()
    net.a.roam("198.51.100.7")
    net.run(5)
    net.assert_one_matching_pair()


def test_a_try_that_got_as_far_as_i2_does_not_end_without_an_association():
    net = Network().establish()
    net.b.rekey()
    net.wire.clear()
    net.a.rebind(31000)
    net.b.follow()
    net.run_until(PacketType.I2)
    net.a.rebind(10500)
    net.run(40)
    net.assert_one_matching_pair()


def test_traffic_finishes_a_rekey_that_was_given_up():
    net = Network().establish()
    net.a.rekey()
    net.flush(losing_once(2))
    net.run(30, losing(*PacketType), traffic=False)
    net.run(5)
    net.assert_one_matching_pair()


@pytest.mark.parametrize("initiator", "ab")
def test_a_rebinding_in_the_midst_of_a_base_exchange_costs_no_more_than_a_few_repeats(initiator):
    net = Network().establish()
    getattr(net, initiator).connect()
    net.run_until(PacketType.I2)
    getattr(net, initiator).rebind(4000)
    net.run(1.5)
    assert is_whole(net)
