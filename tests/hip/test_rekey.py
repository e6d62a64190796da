"""Replacing the keys of a standing association by UPDATE."""

import pytest

from hipwan_hip import (
    DhGroup,
    EspSuite,
    Established,
    Failed,
    HipError,
    InstallInbound,
    InstallOutbound,
    PacketType,
    Policy,
    PostQuantum,
    Rekeyed,
    State,
)
from tests.hip import wire
from tests.hip.network import Network, kinds, losing, losing_once

UPDATE = PacketType.UPDATE
either_kind = pytest.mark.parametrize("stance", [PostQuantum.OFF, PostQuantum.PREFER])


def run_whole(net, seconds, losing=lambda datagram: False):
    """Run without traffic, and check after every packet that each end could send."""

    def carry():
        while net.wire:
            if not losing(datagram := net.wire.pop(0)):
                net.deliver(datagram)
            assert net.a.can_send()
            assert net.b.can_send()

    carry()
    net.wait(seconds, carry)


def test_each_end_sends_on_a_new_sa_only_once_the_other_has_it():
    net = Network().establish()
    assert kinds(net.a.rekey()) == [UPDATE]
    assert kinds(net.b.receive(net.take(UPDATE))) == [InstallInbound, UPDATE]
    assert kinds(net.a.receive(net.take(UPDATE))) == [InstallInbound, InstallOutbound, Rekeyed, UPDATE]
    assert kinds(net.b.receive(net.take(UPDATE))) == [InstallOutbound, Rekeyed]
    net.run(5)
    net.assert_one_matching_pair()


def test_traffic_on_the_new_sa_stands_in_for_a_lost_ack():
    net = Network().establish()
    net.a.rekey()
    net.flush(losing_once(2))
    assert not net.b.events(Rekeyed)
    net.a.send_traffic()
    assert net.b.events(Rekeyed)


@either_kind
def test_twenty_rekeys_from_either_end_never_break_the_tunnel_or_repeat_a_dh_value(stance):
    net = Network.under(post_quantum=stance).establish()
    mark, before = len(net.history), len(net.a.events(Rekeyed))
    for turn in range(20):
        net.switches[turn % 3 % 2].rekey()
        run_whole(net, 0)
    values = [wire.contents(each.packet).get(wire.DIFFIE_HELLMAN) for each in net.history[mark:]]
    assert len(set(values) - {None}) == 40
    assert len(net.a.events(Rekeyed)) == before + 20
    net.run(5)
    net.assert_one_matching_pair()


@either_kind
@pytest.mark.parametrize("starters", ["a", "b", "ab", "ba"])
def test_whichever_one_packet_is_lost_even_simultaneous_rekeys_end_in_one_matching_pair(starters, stance):
    def rekey(losing):
        net = Network.under(post_quantum=stance, dh_groups=(DhGroup.P256,)).establish()
        mark, before = len(net.history), len(net.a.events(Rekeyed))
        for starter in starters:
            getattr(net, starter).rekey()
        run_whole(net, 5, losing)
        assert [len(switch.events(Rekeyed)) for switch in net.switches] == [before + 1] * 2
        net.run(20)
        net.assert_one_matching_pair()
        assert set(net.sent_since(mark)) == {UPDATE}
        return len(net.history) - mark

    packets = rekey(losing())
    assert packets >= 3
    for position in range(packets):
        rekey(losing_once(position))


def test_a_request_that_overtakes_the_last_ack_waits_for_it():
    net = Network().establish()
    net.a.rekey()
    net.flush(losing_once(2))
    net.a.rekey()
    assert net.b.receive(net.take(UPDATE)) == []
    run_whole(net, 5)
    assert [len(switch.events(Rekeyed)) for switch in net.switches] == [2, 2]


def test_keys_are_replaced_within_the_hour_by_one_end():
    net = Network().establish()
    mark = len(net.history)
    net.run(3000)
    assert net.history[mark:] == []
    net.run(595)
    assert net.sent_since(mark) == [UPDATE] * 3
    net.assert_one_matching_pair()


def test_the_responder_rekeys_on_time_if_the_initiator_never_would():
    net = Network(
        a_options={"policy": Policy(rekey_after=None)}, b_options={"policy": Policy(rekey_after=60)}
    )
    net.establish().run(180)
    assert len(net.a.events(Rekeyed)) == 3


@pytest.mark.parametrize("starter", "ab")
def test_an_unanswered_update_starts_a_base_exchange_and_deletes_nothing(starter):
    net = Network().establish()
    switch = getattr(net, starter)
    switch.other.change_owner()
    switch.rekey()
    run_whole(net, 8)
    assert "no answer to an UPDATE" in switch.events(Failed)[0].reason
    assert len(switch.events(Established)) == 2
    net.run(5)
    net.assert_one_matching_pair()


def test_an_answer_that_comes_after_the_rekey_was_given_up_is_not_taken_for_a_request():
    net = Network().establish()
    net.a.rekey()
    net.b.receive(net.take(UPDATE))
    late = net.take(UPDATE)
    net.run(8, losing(*PacketType), traffic=False)
    net.a.refuses(late, "not expected")


def test_a_responder_does_not_call_a_vanished_peer_without_end():
    net = Network().establish()
    net.b.rekey()
    net.run(60, losing(*PacketType), traffic=False)
    assert net.b.state is State.ESTABLISHED


def test_no_update_is_taken_once_an_i2_has_left():
    net = Network().establish()
    net.a.connect()
    i2 = net.run_until(PacketType.I2)
    net.b.rekey()
    net.a.refuses(net.take(UPDATE), "not expected")
    net.b.receive(i2)
    net.run(5)
    net.assert_one_matching_pair()


def test_a_repeat_gets_the_same_answer_but_only_so_often_and_an_older_one_none():
    net = Network().establish()
    net.a.rekey()
    request = net.take(UPDATE)
    _, answer = net.b.receive(request)
    assert net.b.receive(request) == [answer]
    assert net.b.receive(request) == []
    net.b.refuses(request[:-24] + bytes(24), "signature")
    net.run(1)
    net.a.rekey()
    net.run(1)
    net.b.refuses(request, "replay")


def test_adopted_sas_are_rekeyed_by_a_base_exchange():
    net = Network().establish()
    net.a.change_owner()
    with pytest.raises(HipError, match="connect first"):
        net.a.host.rekey(net.b.hit, net.now)
    assert kinds(net.a.rekey()) == [PacketType.I1]


def test_a_changed_policy_is_negotiated_anew_and_what_it_forbids_is_not_renewed():
    policies = [Policy()]
    net = Network(b_options={"policy": lambda _peer: policies[-1]}).establish()
    policies.append(Policy(esp_suites=(EspSuite.CHACHA20_POLY1305,)))
    net.a.rekey()
    net.b.refuses(net.take(UPDATE), "not expected")
    net.b.rekey()
    net.run(5)
    net.assert_one_matching_pair()
    assert net.a.outbound.suite is EspSuite.CHACHA20_POLY1305


def test_an_association_without_ml_kem_is_not_rekeyed_once_that_is_required():
    policies = [Policy()]
    net = Network(b_options={"policy": lambda _peer: policies[-1]}).establish()
    policies.append(Policy(post_quantum=PostQuantum.REQUIRE))
    net.a.rekey()
    net.b.refuses(net.take(UPDATE), "not expected")


def test_base_exchanges_come_ever_less_often_while_no_update_gets_through():
    net = Network.under(post_quantum=PostQuantum.PREFER)
    net.a.connect()
    net.run(600, losing(UPDATE))
    assert 15 < len(net.a.events(Established)) < 30


def test_a_host_that_only_ever_tried_does_not_call_a_vanished_peer_without_end():
    net = Network().establish()
    net.b.change_owner()
    net.b.rekey()
    net.run(5)
    net.b.rekey()
    net.run(60, losing(*PacketType), traffic=False)
    assert net.b.state is State.ESTABLISHED
