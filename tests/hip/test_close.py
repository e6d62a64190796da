"""CLOSE and CLOSE_ACK."""

import pytest

from hipwan_hip import Closed, PacketType, RemoveAll, State
from tests.hip.network import Network, losing

CLOSE, CLOSE_ACK = PacketType.CLOSE, PacketType.CLOSE_ACK


def assert_closed(net):
    for switch in net.switches:
        assert (switch.inbound, switch.outbound) == ({}, None)
        assert switch.events(Closed) == [Closed(switch.other.hit)]
    net.run(60)
    assert net.a.state is net.b.state is State.UNASSOCIATED


@pytest.mark.parametrize("closers", ["a", "b", "ab", "aa"])
def test_close_removes_the_sas_at_both_ends(closers):
    net = Network().establish()
    for name in closers:
        getattr(net, name).close()
        assert getattr(net, name).state is State.CLOSING
    net.flush()
    assert_closed(net)


@pytest.mark.parametrize("lost", [CLOSE, CLOSE_ACK])
def test_lost_packet_is_repaired(lost):
    net = Network().establish()
    net.a.close()
    net.run_until(lost)
    net.run(1)
    assert_closed(net)


def test_close_ends_even_if_the_peer_is_silent():
    net = Network().establish()
    net.a.close()
    net.run(10, losing(CLOSE))
    assert net.a.events(Closed) == [Closed(net.b.hit)]
    assert net.a.host.deadline() is None


@pytest.mark.parametrize("lost", [PacketType.I2, PacketType.R2])
def test_close_during_a_new_exchange_reaches_the_peer_whichever_keys_it_holds(lost):
    net = Network().establish()
    net.a.connect()
    held = net.run_until(lost)
    net.a.close()
    net.flush()
    (net.b if lost is PacketType.I2 else net.a).refuses(held)
    assert_closed(net)


def test_close_reaches_an_initiator_that_missed_the_r2():
    net = Network()
    net.a.connect()
    net.run_until(PacketType.R2)
    net.b.close()
    net.flush()
    assert_closed(net)


def test_peer_closing_the_old_association_does_not_end_a_new_attempt():
    net = Network().establish()
    net.b.close()
    net.a.connect()
    net.run(20)
    net.assert_one_matching_pair()


def test_old_close_cannot_end_a_newer_association():
    net = Network().establish()
    net.a.close()
    close = net.take(CLOSE)
    net.establish()
    net.b.refuses(close, "wrong MAC")


@pytest.mark.parametrize(("inbound", "outbound"), [([1000], None), ([], 2000)])
def test_closing_adopted_sas_sends_nothing(inbound, outbound):
    net = Network()
    assert net.a.close() == []
    net.a.host.adopt(net.b.hit, inbound, outbound)
    assert net.a.close() == [RemoveAll(net.b.hit), Closed(net.b.hit)]
