"""The targets of `make fuzz`, for a moment and with a seed in place of atheris."""

import random
from contextlib import suppress

import pytest

from hipwan_hip import HipError, Host, PacketType, Send, State, peek
from hipwan_hip._packet import Tag
from tests.hip import wire
from tests.hip.fuzzing import targets
from tests.hip.fuzzing.mutants import Choices, damaged
from tests.hip.fuzzing.scenes import scenes


def test_scenes_hold_every_state_every_packet_type_and_later_pieces():
    due = [scene.samples[0].packet for scene in scenes()]
    assert {scene.state for scene in scenes()} == set(State)
    assert {peek(each).type for each in due} == set(PacketType)
    assert any(wire.contents(each).get(Tag.KEM_PIECE, bytes(4))[2:4] != bytes(2) for each in due)
    assert len(due) <= 256, "a seed names its scene in one byte"


def test_packets_that_are_protected_anew_fare_as_the_originals_do():
    accepted = set()
    for number, scene in enumerate(scenes()):
        (refusal,) = targets.host(bytes([number]))
        if refusal:
            with pytest.raises(HipError) as original:
                scene.enter().receive(scene.samples[0].packet, scene.source)
            assert str(original.value) == str(refusal)
        else:
            accepted.add(peek(scene.samples[0].packet).type)
    assert accepted == set(PacketType)


def test_hosts_survive_mutants_of_which_some_get_behind_the_signature():
    chance = random.Random(7401)
    refusals = [each for _ in range(250) for each in targets.host(chance.randbytes(chance.randrange(8, 60)))]
    # Only an UPDATE with a good MAC and signature gets this far.
    assert any("KEM_PIECE" in str(each) and each.reply for each in refusals)


def test_parser_and_signer_survive_damaged_seeds():
    chance = random.Random(7402)
    for seed in targets.seeds():
        for _ in range(10 if len(seed) > 40 else 0):
            targets.fuzz(seed[:1] + damaged(seed[1:], Choices(chance.randbytes(40))))


def crashes(host, packet, source, now):
    raise IndexError


def changes_and_refuses(host, packet, source, now, receive=Host.receive):
    with suppress(HipError):
        receive(host, packet, source, now)
    raise HipError("refused")


def sends_what_is_signed_already(host, packet, source, now):
    return [Send(packet, source)]


@pytest.mark.parametrize(
    ("fault", "finding"),
    [(crashes, IndexError), (changes_and_refuses, AssertionError), (sends_what_is_signed_already, HipError)],
)
def test_each_kind_of_fault_is_a_finding(monkeypatch, fault, finding):
    r1 = next(n for n, scene in enumerate(scenes()) if peek(scene.samples[0].packet).type is PacketType.R1)
    monkeypatch.setattr(Host, "receive", fault)
    with pytest.raises(finding):
        targets.fuzz(bytes([0, r1]))
