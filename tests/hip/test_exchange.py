"""The base exchange between two hosts, and the races in it."""

import re
from ipaddress import ip_address
from itertools import pairwise, product

import pytest

from hipwan_hip import (
    DhGroup,
    Endpoint,
    EspSuite,
    Established,
    Failed,
    HipCipher,
    HipError,
    InstallInbound,
    InstallOutbound,
    KeyType,
    PacketType,
    State,
    peek,
)
from tests.hip import wire
from tests.hip.network import Network, identities, kinds, losing, policy, snapshot

I1, R1, I2, R2 = PacketType.I1, PacketType.R1, PacketType.I2, PacketType.R2
ELSEWHERE = Endpoint(ip_address("198.51.100.7"), 4500)


@pytest.mark.parametrize(("initiator", "responder"), list(product(KeyType, repeat=2)))
def test_any_two_kinds_of_identity_agree_on_the_preferred_suite(initiator, responder):
    net = Network(identities(initiator)[0], identities(responder)[1]).establish()
    for switch in net.switches:
        (agreed,) = switch.events(Established)
        assert agreed == Established(
            peer=switch.other.hit,
            identity=switch.other.identity.public,
            remote=switch.other.endpoint,
            initiated=switch is net.a,
            dh_group=DhGroup.P384,
            cipher=HipCipher.AES_256_CBC,
            esp_suite=EspSuite.AES_GCM_16,
            inbound_spi=switch.other.outbound.spi,
            outbound_spi=switch.outbound.spi,
        )
        assert len(switch.outbound.encryption_key) == 36
        assert switch.state is State.ESTABLISHED


def test_each_packet_leaves_after_the_inbound_sa_that_it_announces():
    net = Network()
    assert kinds(net.a.connect()) == [I1]
    assert net.a.state is State.I1_SENT
    assert kinds(net.b.receive(net.take(I1))) == [R1]
    assert net.b.state is State.UNASSOCIATED
    assert kinds(net.a.receive(net.take(R1))) == [InstallInbound, I2]
    assert net.a.state is State.I2_SENT
    assert kinds(net.b.receive(net.take(I2))) == [InstallInbound, InstallOutbound, R2, Established]
    assert net.b.state is State.R2_SENT
    assert kinds(net.a.receive(net.take(R2))) == [InstallOutbound, Established]


@pytest.mark.parametrize("side", ["a_options", "b_options"])
def test_either_side_can_hold_the_exchange_to_the_second_choices(side):
    net = Network(**{side: policy(dh_groups=(DhGroup.P256,), ciphers=(HipCipher.AES_128_CBC,))}).establish()
    (agreed,) = net.a.events(Established)
    assert (agreed.dh_group, agreed.cipher) == (DhGroup.P256, HipCipher.AES_128_CBC)
    assert len(net.a.outbound.encryption_key) == 20


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        (
            {"dh_groups": (DhGroup.P256,)},
            {"dh_groups": (DhGroup.P384,)},
            "offers p384 and .* allows p256",
        ),
        ({"ciphers": (HipCipher.AES_256_CBC,)}, {"ciphers": (HipCipher.AES_128_CBC,)}, "no HIP cipher"),
        ({}, {"puzzle_difficulty": 200}, "difficulty 200, above this host's limit of 16"),
    ],
)
def test_unacceptable_offer_is_reported_and_the_attempt_goes_on(ours, theirs, reason):
    net = Network(a_options=policy(**ours), b_options=policy(**theirs))
    net.a.connect()
    failed, notify = net.a.receive(net.run_until(R1))
    assert re.search(reason, failed.reason)
    assert failed.refused
    assert kinds([notify]) == [PacketType.NOTIFY]
    assert net.a.state is State.I1_SENT


def test_downgrade_through_an_altered_i1_is_noticed():
    net = Network()
    net.a.connect()
    net.b.receive(wire.assemble(net.take(I1), [(wire.DH_GROUP_LIST, bytes([7, 3]))]))
    failed, _ = net.a.receive(net.take(R1))
    assert "downgrade" in failed.reason


@pytest.mark.parametrize("lost", [I1, R1, I2, R2])
def test_one_lost_packet_is_repaired_within_the_same_exchange(lost):
    net = Network()
    net.a.connect()
    net.run_until(lost)
    net.run(1, traffic=False)
    net.assert_one_matching_pair()
    assert len(net.a.installed_keys) == len(net.b.installed_keys) == 2


def test_i1_backs_off_to_a_cap_with_jitter_and_never_gives_up():
    net = Network()
    net.a.connect()
    times = [net.now]
    net.wait(20_000, lambda: times.append(net.now))
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert gaps[0] <= 0.5 < gaps[1] < gaps[2] < gaps[3] < gaps[4]
    assert all(6 <= gap <= 8 for gap in gaps[4:])
    assert max(gaps[4:]) - min(gaps[4:]) > 1
    assert len(net.a.events(Failed)) == 1
    net.wire.clear()
    net.run(8)
    net.assert_one_matching_pair()


def test_each_unanswered_i2_gives_the_next_more_time():
    net = Network()
    net.a.connect()
    for failures, (shortest, longest) in enumerate([(5.5, 7.5), (16.5, 22.5), (33, 44.5)]):
        net.run(1000 + shortest - net.now, losing(I2))
        assert len(net.a.events(Failed)) == failures
        net.run(1000 + longest - net.now, losing(I2))
        assert len(net.a.events(Failed)) == failures + 1


def test_connect_restarts_at_i1_or_for_a_new_endpoint_but_not_otherwise():
    net = Network()
    net.a.connect()
    assert kinds(net.a.connect()) == [I1]
    net.run_until(I2)
    assert net.a.connect() == []
    assert [each.to for each in net.a.connect(ELSEWHERE)] == [ELSEWHERE]
    assert net.a.state is State.I1_SENT


def test_host_cannot_connect_to_itself():
    net = Network()
    with pytest.raises(HipError, match="itself"):
        net.a.host.connect(net.a.hit, net.b.endpoint, 0)


def test_i1_from_the_hosts_own_hit_or_from_no_hit_is_refused():
    net = Network()
    net.a.connect()
    i1 = net.take(I1)
    net.b.refuses(i1[:8] + net.b.hit.packed + i1[24:], "from this host")
    net.b.refuses(i1[:8] + ip_address("2001:23::1").packed + i1[24:], "not the HIT")


def test_responder_keeps_nothing_about_the_senders_of_i1s():
    net = Network()
    net.a.connect()
    i1 = net.take(I1)
    sizes = []
    for number in range(100):
        net.b.receive(i1[:20] + number.to_bytes(4) + i1[24:])
        sizes.append(len(repr(snapshot(net.b.host))))
    assert sizes[-1] - sizes[0] < 10


def test_r1s_to_one_address_are_rate_limited():
    net = Network(b_options=policy(r1_rate=2))
    net.a.connect()
    i1 = net.take(I1)
    assert kinds(net.b.receive(i1) + net.b.receive(i1)) == [R1, R1]
    net.b.refuses(i1, "in one second")
    assert kinds(net.b.receive(i1, ELSEWHERE)) == [R1]
    net.now += 1
    assert kinds(net.b.receive(i1)) == [R1]


def test_i1_that_names_no_responder_is_answered():
    net = Network()
    net.a.connect()
    i1 = net.take(I1)
    net.b.receive(i1[:24] + bytes(16) + i1[40:])
    net.run(0)
    net.assert_one_matching_pair()


@pytest.mark.parametrize("kind", [I1, I2])
def test_peer_that_is_not_accepted_is_refused(kind):
    accepted = {identities()[0].hit}
    net = Network(b_options={"accepts": lambda hit: hit in accepted})
    net.a.connect()
    packet = net.run_until(kind)
    accepted.clear()
    net.b.refuses(packet, "does not accept")


def test_i2_from_another_address_than_the_i1_is_refused():
    net = Network()
    net.a.connect()
    i2 = net.run_until(I2)
    net.b.refuses(i2, "not sent to", ELSEWHERE)
    net.b.receive(i2)
    net.b.refuses(i2, "not sent to", ELSEWHERE)


@pytest.mark.parametrize(("age", "honoured"), [(255, True), (256, False)])
def test_puzzle_outlives_its_generation_by_one_lifetime(age, honoured):
    net = Network()
    net.a.connect()
    i2 = net.run_until(I2)
    i1, first_r1 = (each.packet for each in net.history[:2])
    net.now += 128
    net.b.receive(i1)
    assert net.take(R1)[44:56] > first_r1[44:56]
    net.now += age - 128
    if honoured:
        assert Established in kinds(net.b.receive(i2))
    else:
        net.b.refuses(i2, "expired")


def test_idle_host_that_never_rekeys_ends_up_with_no_timer():
    net = Network(a_options=policy(rekey_after=None), b_options=policy(rekey_after=None)).establish()
    assert net.b.host.deadline() is not None
    net.run(300)
    assert [switch.host.deadline() for switch in net.switches] == [None, None]


def test_repeated_i2_gets_the_same_r2_and_installs_nothing():
    net = Network()
    net.a.connect()
    i2 = net.run_until(I2)
    r2 = net.b.receive(i2)[2]
    assert net.b.receive(i2) == [r2]
    net.b.refuses(i2[:-20] + bytes(20), "signature")
    net.run(0)
    net.b.refuses(i2, "replay")


@pytest.mark.parametrize("ending", ["rekey", "close", "forget", "new generation"])
def test_i2_of_an_earlier_association_is_refused(ending):
    net = Network().establish()
    i1, _, i2, _ = (each.packet for each in net.history)
    if ending == "rekey":
        net.establish()
    elif ending == "close":
        net.a.close()
        net.run(60)
    elif ending == "forget":
        net.b.host.forget(net.a.hit)
    else:
        net.run(150)
        net.b.receive(i1)
    net.b.refuses(i2, "replay")


@pytest.mark.parametrize("newer", ["a", "b"])
def test_held_up_i2_that_was_never_seen_cannot_displace_a_newer_association(newer):
    net = Network()
    net.a.connect()
    held = net.run_until(I2)
    net.a.reboot()
    getattr(net, newer).connect()
    net.run(5)
    net.b.refuses(held, "older exchange")
    net.assert_one_matching_pair()


def test_held_up_i2_is_refused_even_if_the_newer_exchange_used_an_older_r1():
    net = Network()
    net.a.connect()
    older_r1 = net.run_until(R1)
    net.a.connect()
    held = net.run_until(I2)
    net.a.reboot()
    net.a.connect()
    net.take(I1)
    net.a.receive(older_r1)
    net.run(0)
    net.b.refuses(held, "older exchange")
    net.assert_one_matching_pair()


def test_crossed_i1s_make_one_exchange_led_by_the_lesser_hit():
    net = Network()
    net.a.connect()
    net.b.connect()
    net.run(60)
    net.assert_one_matching_pair()
    assert [peek(each.packet).type for each in net.history] == [I1, I1, R1, I2, R2]
    assert [each.initiated for each in net.a.events(Established)] == [True]


def test_crossed_i2s_leave_the_exchange_led_by_the_lesser_hit():
    net = Network()
    net.b.connect()
    from_b = net.run_until(I2)
    net.a.connect()
    from_a = net.run_until(I2)
    assert net.a.receive(from_b) == []
    net.b.receive(from_a)
    net.run(60)
    net.a.refuses(from_b, "older exchange")
    net.assert_one_matching_pair()
    assert [each.initiated for each in net.a.events(Established)] == [True]


def test_lesser_hit_whose_i1s_go_astray_lets_the_peer_in():
    net = Network()
    net.a.connect(ELSEWHERE)
    net.b.connect()
    net.run(5)
    net.assert_one_matching_pair()


def test_hosts_that_each_gave_way_to_the_others_exchange_start_again():
    net = Network()
    net.b.connect()
    from_b = net.run_until(I2)
    net.a.connect()
    from_a = net.run_until(I2)
    net.a.connect(ELSEWHERE)
    net.a.connect()
    net.wire.clear()
    net.a.receive(from_b)
    net.b.receive(from_a)
    assert net.a.state is net.b.state is State.R2_SENT
    net.run(60)
    net.assert_one_matching_pair()


def test_responder_that_restarts_before_the_i2_is_reached_by_a_new_exchange():
    net = Network()
    net.a.connect()
    net.run_until(I2)
    net.b.reboot()
    net.run(20)
    net.assert_one_matching_pair()
    assert [each.reason for each in net.a.events(Failed)] == ["no R2 came from 192.0.2.2:10500"]


@pytest.mark.parametrize(("restarted", "initiator"), list(product("ab", repeat=2)))
def test_either_peer_may_restart_and_either_may_reconnect(restarted, initiator):
    net = Network().establish()
    getattr(net, restarted).reboot()
    getattr(net, initiator).connect()
    net.run(5)
    net.assert_one_matching_pair()


def test_no_key_shows_in_the_actions_as_printed():
    net = Network().establish()
    for key in net.a.installed_keys:
        assert repr(key) not in repr(net.a.log)
