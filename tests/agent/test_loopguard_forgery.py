"""Frames that are forged, replayed, reflected or malformed block nothing."""

import hmac
import random
import tracemalloc

import pytest

from hipwan_channel import PROBE_MAC, stamp
from tests.agent.loopguard_rig import DOMAIN, KEY, World, gate, redundant_pair

RIVAL = gate(group="hall", rank=0)
VICTIM = gate(group="hall", rank=1)


@pytest.fixture
def world():
    return World()


def sent_from(frame, source):
    return frame[:6] + source + frame[12:]


def play(world, frames, lan="lan", gap=0.05):
    for frame in frames:
        world.inject(frame, lan)
        world.run(gap)


def old_probes(count):
    """Authentic probes of many switches, each with its own nonce."""
    past = World()
    switches = [past.add(f"old{index}", lan=index) for index in range(50)]
    past.run(count / 100)
    return [frame for switch in switches for _, frame in switch.sent]


@pytest.mark.parametrize("difference", [{"key": b"wrong" * 6}, {"domain": DOMAIN + 1}])
def test_gate_with_another_key_or_domain_is_no_neighbour(world, difference):
    victim = world.add("victim")
    other = world.add("other", gate(**difference))
    other.lans = victim.lans
    world.run(5)
    assert world.open_names() == ["victim", "other"]


def test_probe_with_any_byte_changed_is_ignored(world):
    main, spare = redundant_pair(world)
    world.taps.append(lambda lan, frame: True)
    spare.configure([gate(group="hall", rank=-1)])
    claim = spare.sent[-1][1]
    for at in range(6, len(claim)):
        main.call("receive", claim[:at] + bytes([claim[at] ^ 1]) + claim[at + 1 :])
        main.call("receive", claim[:at])
    assert main.is_open
    main.call("receive", claim + bytes(4))
    assert not main.is_open


@pytest.mark.parametrize("without_agent", [0, 3])
def test_replayed_probes_and_echoes_do_not_delay_a_takeover(world, without_agent):
    recorded = []
    world.taps.append(lambda lan, frame: recorded.append(frame))
    main, spare = redundant_pair(world)
    main.kill_agent()
    world.run(without_agent)
    main.power_off()
    died = world.now
    play(world, recorded[-6:] * 20)
    assert spare.is_open
    assert spare.changes[0] - died <= 2.05


def test_replayed_claim_does_not_close_the_gate_again(world):
    victim = world.add("victim", VICTIM)
    world.run(2)
    rival = world.add("rival", RIVAL)
    world.time_until(lambda: rival.is_open)
    recorded = rival.sent_since(0)
    rival.connected = False
    rival.power_off()
    rival.start()
    assert world.time_until(lambda: victim.is_open) < 0.1
    play(world, recorded * 10)
    assert (victim.is_open, len(victim.changes), world.loops) == (True, 3, [])


@pytest.mark.parametrize("restart", ["warm", "cold", "carrier"])
def test_probes_from_before_a_restart_block_nothing(world, restart):
    rival = world.add("rival")
    victim = world.add("victim")
    world.run(5)
    rival.power_off()
    if restart == "carrier":
        victim.set_carrier([])
        victim.set_carrier([1])
    else:
        victim.flows = frozenset({(DOMAIN, 1)} if restart == "warm" else ())
        victim.start()
    play(world, rival.sent_since(0)[-3:] * 8)
    assert victim.is_open
    play(world, rival.sent_since(0) * 3)
    assert (victim.is_open, victim.complaints()) == (True, [])


def test_probe_held_back_for_seconds_closes_nothing(world):
    main, spare = redundant_pair(world)
    world.taps.append(lambda lan, frame: True)
    spare.configure([gate(group="hall", rank=-1)])
    claim = spare.sent[-1][1]
    spare.power_off()
    main.stall()
    world.run(2.1)
    world.inject(claim)
    world.run(0.1)
    main.resume()
    assert main.is_open


def test_probe_from_before_a_loss_of_carrier_keeps_nothing_closed(world):
    main, spare = redundant_pair(world)
    world.taps.append(lambda lan, frame: True)
    world.run(0.5)
    main.power_off()
    spare.set_carrier([])
    spare.set_carrier([1])
    world.inject(main.sent[-1][1])
    assert world.time_until(lambda: spare.is_open) <= 1.1


def test_live_probes_copied_from_another_lan_block_nothing(world):
    world.taps.append(lambda lan, frame: lan[0] == "lan" and world.inject(frame, "far"))
    redundant_pair(world)
    victim = world.add("victim", lan="far")
    world.run(5)
    assert (victim.is_open, len(victim.changes), victim.complaints()) == (True, 1, [])


@pytest.mark.parametrize("source", [None, bytes.fromhex(PROBE_MAC.replace(":", "")), stamp(9, 1)])
def test_own_reflection_blocks_nothing(world, source):
    def reflect(lan, frame):
        world.broadcast(lan, sent_from(frame, source or frame[6:12]), echo=True)

    world.taps.append(reflect)
    switch = world.add("a")
    world.run(5)
    assert (switch.is_open, len(switch.changes), switch.complaints()) == (True, 1, [])
    assert len(switch.sent) <= 13


def test_probes_under_another_stamp_do_not_make_it_a_neighbour(world):
    world.taps.append(lambda lan, frame: world.broadcast(lan, sent_from(frame, stamp(9, 1)), echo=True))
    main, spare = redundant_pair(world)
    main.power_off()
    assert world.time_until(lambda: spare.is_open) <= 2.05


def test_neighbours_find_each_other_under_a_flood_of_replays_without_a_storm(world):
    first, second = world.add("a", lan="east"), world.add("b", lan="west")
    world.run(2)
    flood = old_probes(2000)
    start = world.now
    play(world, flood[:1000], "east", gap=0.001)
    world.plug(second, "east")
    play(world, flood[1000:1600], "east", gap=0.001)
    assert world.open_names() == ["a"]
    play(world, flood, "east", gap=0.001)
    assert len(second.changes) == 2
    answers = first.sent_since(start)
    assert len(answers) <= 12 * (world.now - start) + 7
    assert max(map(len, answers)) <= 1400


def test_replays_take_no_lasting_memory(world):
    guard = world.add("a").guard
    flood = old_probes(2000)
    tracemalloc.start()
    for frame in flood:
        guard.receive(frame, world.now)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 30_000


def test_crowded_lan_with_long_names_fits_the_frame_and_elects_one(world):
    for index in range(33):
        world.add(f"{index}{'ü' * 80}", gate(interface="e" * 80))
        world.run(0.001)
    world.run(1.2)
    for frame in old_probes(200):
        world.switches[0].call("receive", frame)
    world.run(0.5)
    assert (len(world.open_names()), world.loops) == (1, [])
    assert 1300 < max(map(len, world.switches[0].sent_since(0))) <= 1400


def test_junk_is_ignored_even_under_a_valid_tag(world):
    main, _ = redundant_pair(world)
    ethernet = main.sent[0][1][:6] + stamp(9, 1) + main.sent[0][1][12:14]
    chance = random.Random(1)
    for size in range(400):
        body = bytes(chance.choice([0, 1, 2, 255]) for _ in range(size // 3))
        message = bytes([1, size % 3]) + len(body).to_bytes(2) + body
        tag = hmac.digest(KEY, b"hipwan loop guard" + DOMAIN.to_bytes(4) + message, "sha256")
        for frame in (ethernet + message + tag, ethernet + chance.randbytes(size), chance.randbytes(size)):
            main.call("receive", frame)
    world.run(2)
    assert (world.open_names(), len(main.changes)) == (["main"], 1)
