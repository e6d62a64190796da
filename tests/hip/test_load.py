"""What a responder does under load, and R1 generations."""

import pytest

from hipwan_hip import Established, HipError, PacketType, PrivateIdentity, _responder
from tests.hip import wire
from tests.hip.network import Network, policy, snapshot

I1, R1, I2 = PacketType.I1, PacketType.R1, PacketType.I2
BUSY = {"puzzle_difficulty": 1, "busy_rate": 2, "busy_puzzle_difficulty": 4}


def offer(net):
    net.wire.clear()
    net.a.reboot()
    net.a.connect()
    return wire.contents(net.run_until(R1))


def difficulty(net):
    return offer(net)[wire.PUZZLE][0]


def exchanges(net, count):
    for _ in range(count):
        net.a.connect()
        net.flush()


def test_the_puzzle_gets_harder_with_each_busy_second_up_to_a_cap_and_eases_slowly():
    net, seen = Network(b_options=policy(**BUSY)), []
    for count in (2, 3, 3, 3, 3):
        exchanges(net, count)
        net.now += 1
        seen.append(difficulty(net))
    for _ in range(4):
        net.now += 5
        seen.append(difficulty(net))
    assert seen == [1, 2, 3, 4, 4, 3, 2, 1, 1]


def test_i1s_and_unsolved_puzzles_make_it_no_harder():
    net = Network(b_options=policy(**BUSY))
    net.a.connect()
    i2 = net.run_until(I2)
    solution = next(each for each in wire.parameters(i2) if each.tag == wire.SOLUTION).start + 20
    for _ in range(20):
        net.b.receive(net.history[0].packet)
        net.b.refuses(i2[:solution] + bytes(8) + i2[solution + 8 :], "not sent")
    net.now += 1
    assert difficulty(net) == 1


def test_an_i2_is_held_to_the_difficulty_that_it_was_set():
    net = Network(b_options=policy(**BUSY))
    exchanges(net, 3)
    net.a.connect()
    easy = net.run_until(I2)
    net.now += 1
    net.b.receive(net.history[0].packet)
    assert wire.contents(net.take(R1))[wire.PUZZLE][0] == 2
    assert isinstance(net.b.receive(easy)[-1], Established)


def test_under_load_one_solution_does_not_pay_for_endless_bad_i2s():
    net = Network(b_options=policy(**BUSY))
    net.a.connect()
    bad = net.run_until(I2)[:-24] + bytes(24)
    for _ in range(3):
        net.b.refuses(bad, "signature")
    net.now += 1
    for _ in range(3):
        net.b.refuses(bad, "signature")
    assert net.b.refuses(bad, "too often").reply is None


def test_only_so_many_notifies_are_checked_in_a_second():
    net = Network(a_options=policy(max_puzzle_difficulty=0))
    net.a.connect()
    notify = net.run_until(PacketType.NOTIFY)
    for _ in range(20):
        net.b.receive(notify)
    net.b.refuses(notify, "in one second")


def test_memory_of_past_peers_is_bounded_and_none_of_their_i2s_can_be_replayed(monkeypatch):
    monkeypatch.setattr(_responder, "_PEERS_A_GENERATION", 3)
    responder, sizes, i2s = Network().b, [], []
    for _ in range(24):
        net = Network(a=PrivateIdentity.generate("p256"))
        net.b.host = responder.host
        i2s.append(net.establish().history[2].packet)
        responder.host.forget(net.a.hit)
        sizes.append(len(repr(snapshot(responder.host))))
    assert max(sizes[12:]) < 1.1 * max(sizes[:12])
    for i2 in i2s:
        with pytest.raises(HipError, match=r"replay|expired"):
            responder.host.receive(i2, net.a.endpoint, net.now)


def test_the_r1_counter_starts_where_it_is_told_and_rises_with_each_generation():
    net = Network(b_options={"first_generation": 1_800_000_000})
    first = offer(net)
    net.now += 128
    second = offer(net)
    assert [int.from_bytes(each[wire.R1_COUNTER]) for each in (first, second)] == [
        1_800_000_000,
        1_800_000_001,
    ]
    assert first[wire.DIFFIE_HELLMAN] != second[wire.DIFFIE_HELLMAN]


def test_a_replayed_r1_that_comes_first_gives_way_to_the_fresh_one():
    net = Network()
    net.a.connect()
    stale = net.run_until(R1)
    net.now += 300
    net.a.connect()
    net.a.receive(stale)
    net.flush()
    assert net.a.events(Established)


def test_replays_from_before_the_counter_was_reset_cannot_keep_a_host_out():
    net = Network(b_options={"first_generation": 99})
    net.a.connect()
    higher = net.run_until(R1)
    net.b.options = {}
    net.b.reboot()

    def replaying(datagram):
        if datagram.packet[2] == I2:
            net.deliver(net.history[1]._replace(packet=higher))

    net.run(30, replaying)
    net.assert_one_matching_pair()
