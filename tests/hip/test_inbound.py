"""When inbound SAs are kept, and when they go."""

import pytest

from hipwan_hip import PacketType, RemoveInbound, State
from tests.hip.network import Network, losing, snapshot


@pytest.mark.parametrize("new_owner", [False, True])
def test_old_sa_stays_until_the_new_has_carried_traffic_and_a_grace_has_passed(new_owner):
    net = Network().establish()
    (old,) = net.a.inbound
    if new_owner:
        net.a.change_owner()
        net.b.change_owner()
    net.a.connect()
    while net.wire:
        net.deliver(net.wire.pop(0))
        assert net.a.can_send()
        assert net.b.can_send()
    net.run(600, traffic=False)
    net.b.send_traffic()
    net.wait(2)
    net.b.send_traffic()
    assert old in net.a.inbound
    net.wait(1)
    assert net.a.events(RemoveInbound) == [RemoveInbound(net.b.hit, old)]


def test_traffic_on_one_adopted_sa_retires_no_other():
    net = Network()
    net.a.host.adopt(net.b.hit, [1000, 2000], 3000)
    net.a.host.traffic_seen(net.b.hit, 2000, net.now)
    assert net.a.host.deadline() is None


def test_traffic_on_an_unknown_spi_or_peer_changes_nothing():
    net = Network().establish()
    before = snapshot(net.a.host)
    assert net.a.host.traffic_seen(net.b.hit, 5, net.now) == []
    assert net.a.host.traffic_seen(net.a.hit, 5, net.now) == []
    assert snapshot(net.a.host) == before


def test_reserved_and_adopted_spis_are_never_picked(monkeypatch):
    net = Network().establish()
    (adopted,) = net.a.inbound
    net.a.change_owner()
    net.establish()
    net.a.connect()
    r1 = net.run_until(PacketType.R1)
    (running,) = net.a.inbound
    draws = iter([0, 255, adopted, running, 256])
    monkeypatch.setattr("secrets.randbits", lambda bits: next(draws))
    assert net.a.receive(r1)[0].sa.spi == 256


def test_sa_of_an_exchange_given_up_stays_while_the_peer_sends_on_it():
    net = Network().establish()
    net.a.connect()
    net.run_until(PacketType.R2)
    net.run(1200, losing(PacketType.I2))
    assert net.b.can_send()
    assert net.a.can_send()
    assert len(net.a.installed_keys) > 20
    net.run(60)
    net.assert_one_matching_pair()


@pytest.mark.parametrize("lost", [PacketType.I2, PacketType.R2])
@pytest.mark.parametrize("new_owner", [False, True])
def test_endless_failures_keep_the_sas_bounded_and_an_idle_tunnel_whole(lost, new_owner):
    net = Network()
    net.a.connect()
    net.run(0, traffic=False)
    if new_owner:
        net.a.change_owner()
        net.b.change_owner()
    net.a.connect()
    net.run(1200, losing(lost), traffic=False)
    assert len(net.a.installed_keys) > 30
    for switch in net.switches:
        assert len(switch.inbound) <= 9
        assert switch.can_send()


def test_standing_association_outlasts_failures_though_it_never_carried_traffic():
    net = Network().establish()
    net.a.connect()
    net.run(0, traffic=False)
    net.a.connect()
    net.run(1200, losing(PacketType.I2), traffic=False)
    assert net.b.can_send()


def test_adopted_sa_in_use_is_not_the_one_to_make_room():
    net = Network()
    net.a.inbound = dict.fromkeys(range(1000, 1010))
    net.a.change_owner()
    net.a.host.traffic_seen(net.b.hit, 1001, net.now)
    net.a.connect()
    net.run(0, traffic=False)
    assert [each.spi for each in net.a.events(RemoveInbound)] == [1002, 1003]


def test_endless_changes_of_owner_keep_the_sas_bounded():
    net = Network()
    for _ in range(25):
        net.a.change_owner()
        net.a.connect()
        net.run(0, traffic=False)
    assert len(net.a.inbound) <= 16
    net.run(5)
    net.assert_one_matching_pair()


def test_forget_is_silent_and_final():
    net = Network().establish()
    net.a.connect()
    assert net.a.host.forget(net.b.hit) == []
    assert net.a.state is State.UNASSOCIATED
    assert net.a.host.deadline() is None
