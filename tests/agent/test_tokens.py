"""Making and checking flow tokens, packet by packet."""

import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP, fragment

from hipwan_agent._tokens import frames
from hipwan_agent._tokens.admission import Admission
from hipwan_agent._tokens.pairing import TOKEN_WAIT
from hipwan_agent._tokens.stamping import KNOWN_FOR
from tests.agent.token_rig import (
    EPOCH,
    GATEWAY,
    HOLDER,
    HOME,
    PUBLIC,
    SERVER,
    Rig,
    datagram,
    on_wire,
    read,
    translated,
)

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def syn(source=PUBLIC, sequence=1234, port=4000):
    return IP(src=source, dst=SERVER, id=77, flags="DF") / TCP(sport=port, dport=22, seq=sequence, flags="S")


def ports(packets):
    return [packet.payload.sport for packet in packets]


@SEEDED
@given(
    payload=st.binary(max_size=1472),
    source=st.sampled_from([HOME, PUBLIC, "2001:db8::1"]),
    turn=st.booleans(),
)
def test_a_first_packet_arrives_as_it_was_sent_whichever_way_and_in_whichever_order(payload, source, turn):
    rig, packet = Rig(), datagram(payload, source)
    sent = rig.stamp(packet)
    assert len(sent) == (1 if source == PUBLIC and len(payload) <= 1192 else 2)
    assert list(map(bytes, rig.knock(*sent[:: -1 if turn else 1]))) == [bytes(packet)]


@pytest.mark.parametrize("behind_nat", [False, True])
def test_no_bit_of_a_token_can_be_changed(behind_nat):
    rig = Rig(behind_nat)
    *packet, carrier = rig.stamp(syn())
    data, (start, end) = bytes(carrier), (28, 90) if behind_nat else (42, 80)
    for at in range(start, end):
        forged = IP(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        del forged.payload.chksum
        assert not rig.knock(*packet, IP(bytes(forged)))
    assert rig.gateway.refused == end - start
    assert rig.knock(*packet, carrier)


@pytest.mark.parametrize("change", [{"seq": 5}, {"dport": 23}, {"sport": 5}, {"src": "203.0.113.9"}])
def test_a_wrapped_token_is_good_for_no_other_flow(change):
    rig = Rig()
    (wrapped,) = rig.stamp(syn())
    ((field, value),) = change.items()
    for layer in (wrapped, wrapped.payload) if field == "src" else (wrapped[TCP],):
        setattr(layer, field, value)
    del wrapped.chksum, wrapped.payload.chksum
    assert not rig.knock(wrapped)
    assert rig.gateway.refused == 1


def test_a_datagram_pairs_only_with_its_own_packet_from_its_own_address():
    rig = Rig()
    packet, token = rig.stamp(syn(HOME))
    others = [
        translated(packet, 1, src="203.0.113.9"),
        translated(syn(sequence=5), 2),
        translated(syn(sequence=6), 3),
    ]
    assert not rig.knock(*others, translated(token, 9))
    assert [each.seq for each in rig.knock(translated(packet, 3))] == [1234]
    assert not rig.knock(translated(packet, 4), translated(token, 9))


@pytest.mark.parametrize("late", [0, 1])
def test_neither_half_is_held_for_long(late):
    rig = Rig()
    halves = [translated(each, 9) for each in rig.stamp(syn(HOME))]
    assert not rig.knock(halves[1 - late]) + rig.wait(0.5) + rig.knock(halves[late]) + rig.wait(0.5)


@pytest.mark.parametrize("order", ["ntu", "tnu", "nut", "unt"])
def test_a_neighbour_who_sends_the_same_payload_does_not_take_the_users_token(order):
    rig = Rig()
    packet, token = rig.stamp(datagram())
    sent = {"u": translated(packet, 1), "t": translated(token, 9), "n": translated(datagram(label=78), 2)}
    assert ports(rig.knock(*map(sent.get, order)) + rig.wait(1)) == [1]


@pytest.mark.parametrize(("rivals", "admitted"), [((), [1]), ((2,), [])])
def test_where_a_nat_rewrites_labels_a_packet_is_admitted_late_and_only_if_it_has_no_rival(rivals, admitted):
    rig = Rig()
    packet, token = rig.stamp(datagram())
    assert not rig.knock(*(translated(packet, port, id=0) for port in (*rivals, 1)), translated(token, 9))
    assert ports(rig.wait(TOKEN_WAIT + 0.01)) == admitted


def test_packets_that_follow_the_first_before_it_is_admitted_keep_their_order():
    rig = Rig()
    (first, token), (second,), (third,) = (rig.stamp(datagram(b"%d" % number)) for number in range(3))
    assert [each.load for each in rig.knock(first, second, token, third)] == [b"0", b"1", b"2"]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 2, 0, 3), (3, 0, 2, 1)])
def test_every_fragment_of_a_first_datagram_is_delivered(order):
    rig, pieces = Rig(), fragment(datagram(bytes(3000), PUBLIC), 1200)
    sent = [*pieces, rig.stamp(pieces[0])[1]]
    assert sorted(map(bytes, rig.knock(*(sent[at] for at in order)))) == sorted(map(bytes, pieces))


def test_a_packet_with_options_of_its_own_is_not_wrapped():
    packet = syn()
    packet.options = [IPOption_NOP()] * 4
    assert [each.proto for each in Rig().stamp(packet)] == [6, 17]


def test_a_checksum_that_was_left_to_hardware_is_filled_in_before_wrapping():
    rig, packet = Rig(), syn()
    unfinished = bytearray(on_wire(packet))
    unfinished[0], unfinished[60:62] = 1, b"??"
    (wrapped,) = rig.client.receive(bytes(unfinished), rig.now, EPOCH + rig.now)
    assert list(map(bytes, rig.knock(read(wrapped)))) == [bytes(packet)]


@pytest.mark.parametrize(("offset", "passes", "alarms"), [(-31, 0, 0), (-29, 1, 0), (29, 1, 0), (31, 0, 1)])
def test_clocks_may_differ_by_half_a_minute(offset, passes, alarms):
    rig = Rig()
    rig.client_offset = offset
    assert len(rig.knock(*rig.stamp(syn()))) == passes
    assert len(rig.gateway.complaints(rig.now)) == alarms
    assert not rig.gateway.complaints(rig.now + 600)


def test_a_used_token_stays_used_when_the_clock_is_set_back_or_the_agent_restarts():
    rig = Rig()
    used = rig.stamp(syn())
    assert rig.knock(*used)
    rig.wait(40)
    assert rig.knock(*rig.stamp(syn(sequence=2)))
    rig.gateway_offset = -40
    assert not rig.knock(*used)

    rig.gateway_offset, used = 0, rig.stamp(syn(sequence=3))
    rig.gateway = Admission(rig.now + 1)
    rig.gateway.set_gateway(GATEWAY)
    assert not rig.wait(2) + rig.knock(*used)
    assert rig.knock(*rig.stamp(syn(sequence=4)))


@pytest.mark.parametrize(
    "gateway",
    [
        replace(GATEWAY, revoked=(HOLDER.mark,)),
        replace(GATEWAY, secret=b"another's"),
        replace(GATEWAY, permits=(replace(GATEWAY.permits[0], users=(3,)),)),
        None,
    ],
    ids=["revoked", "other gateway", "other user", "no gateway"],
)
def test_a_key_is_no_good_where_it_is_not_wanted(gateway):
    rig = Rig()
    rig.gateway.set_gateway(gateway)
    assert not rig.knock(*rig.stamp(syn()))


def test_an_expired_key_makes_no_token():
    rig = Rig()
    rig.now = 3600
    assert list(map(bytes, rig.stamp(syn()))) == [bytes(syn())]


def test_an_unanswered_flow_gets_tokens_ever_more_rarely_and_after_a_receipt_none():
    def tokens_in(seconds):
        sent = []
        for _ in range(seconds * 10):
            sent += rig.stamp(datagram())[1:]
            rig.wait(0.098)
        return sent

    rig = Rig()
    assert len(tokens_in(4)) == 5
    rig.wait(2)
    assert rig.knock(*rig.stamp(datagram()))
    for _ in range(3):
        (lesson,) = rig.stamp(rig.receipts.pop())
        assert (lesson.src, lesson.sport, lesson.dport) == (HOME, 4000, 7000)
        assert not tokens_in(KNOWN_FOR - 2)
        rig.wait(2)
        # The flow is admitted, so its packet does not come to the agent.
        assert not rig.knock(rig.stamp(datagram())[1]) + rig.wait(0.2)


def test_a_token_for_a_flow_that_is_admitted_lets_no_twin_in_but_admits_that_flow_again():
    rig = Rig()
    assert rig.knock(*(translated(each, 1) for each in rig.stamp(datagram())))
    for port, admitted in ((2, []), (1, [1])):
        rig.wait(KNOWN_FOR)
        token = translated(rig.stamp(datagram())[1], 9)
        assert ports(rig.knock(translated(datagram(label=5), port), token) + rig.wait(0.2)) == admitted


def test_packets_without_a_token_take_no_more_memory_however_long_they_come():
    rig, packets = Rig(), [on_wire(datagram(bytes([number]) * 1400, port=number)) for number in range(200)]
    tracemalloc.start()
    try:
        for number in range(12_000):
            rig.gateway.receive(packets[number % 200], rig.now + number / 1000, EPOCH)
        assert tracemalloc.get_traced_memory()[0] < 2e6
        for number in range(12_000):
            rig.gateway.receive(packets[number % 200], rig.now + 12, EPOCH)
        assert tracemalloc.get_traced_memory()[0] < 15e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("is_answered", [True, False])
def test_udp_that_tries_again_from_a_new_port_stops_being_wrapped_unless_receipts_come(is_answered):
    rig = Rig()
    assert rig.knock(*rig.stamp(datagram(source=PUBLIC, port=1)))
    if is_answered:
        rig.stamp(rig.receipts.pop())
    rig.wait(2)
    assert len(rig.stamp(datagram(source=PUBLIC, port=2))) == (1 if is_answered else 2)


def test_a_token_whose_packet_was_lost_gets_no_receipt():
    rig = Rig()
    assert not rig.knock(rig.stamp(datagram())[1]) + rig.wait(1)
    assert not rig.receipts


def test_a_repeated_syn_turns_a_path_from_wrapping_for_a_while():
    rig = Rig()
    assert [len(rig.wait(1) + rig.stamp(syn(sequence=each))) for each in (1, 2, 2, 3)] == [1, 1, 2, 2]
    rig.wait(601)
    assert len(rig.stamp(syn(sequence=4))) == 1


@SEEDED
@given(data=st.data(), source=st.sampled_from([HOME, PUBLIC, "2001:db8::1"]))
def test_no_damage_makes_either_end_fail(data, source):
    rig = Rig()
    for packet in rig.stamp(datagram(source=source)):
        # With this flag, no checksum stands between the damage and the parser.
        frame = bytearray(b"\x01" + on_wire(packet)[1:])
        for at, value in data.draw(st.lists(st.tuples(st.integers(22, len(frame) - 1), st.integers(0, 255)))):
            frame[at] = value
        frame = bytes(frame[: data.draw(st.integers(0, 2 * len(frame)))])
        rig.gateway.receive(frame, rig.now, EPOCH + rig.now)
        for out in (*rig.client.receive(frame, rig.now, EPOCH + rig.now), *rig.gateway.take_frames()):
            assert frames.parse(out)


def test_what_the_client_makes_has_the_checksums_that_scapy_computes():
    for source in (HOME, "2001:db8::1"):
        token = Rig().stamp(datagram(source=source))[1]
        recomputed = token.copy()
        del recomputed[UDP].chksum
        assert bytes(recomputed) == bytes(token)
