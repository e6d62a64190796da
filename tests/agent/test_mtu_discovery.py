"""Whose probes an agent answers, and what its alarms say."""

from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address, ip_address
from random import Random

import pytest

from hipwan_agent._backends.interface import Oversize
from hipwan_agent._mtu import losses, probes
from hipwan_agent._mtu.discovery import Discovery
from hipwan_agent._mtu.notes import Note, PathNotes
from hipwan_agent._mtu.path import Path
from hipwan_agent._mtu.search import Pace, Search
from hipwan_agent._running_keys import RunningKeys
from hipwan_channel import Datapath, Tunnel
from hipwan_hip import Endpoint, EspCipher

OWN, PEER, STRANGER = (IPv6Address(f"2001:22::{n}") for n in (1, 2, 3))
THERE, ELSEWHERE = Endpoint(ip_address("192.0.2.2"), 10500), Endpoint(ip_address("192.0.2.66"), 10500)
TUNNEL = Tunnel(peer="ohio", number=2, hit=PEER, lsi=IPv4Address("241.0.0.2"), ofport=2)
KEYS = RunningKeys(
    spi=256,
    cipher=EspCipher.AES_256_GCM,
    dh_group=None,
    identity=None,
    post_quantum=False,
    awaits_post_quantum=False,
    local=None,
    remote=THERE,
    installed_ms=0,
)


class Wire:
    datapath = Datapath.USERSPACE

    def __init__(self):
        self.sent = []

    def send_hip(self, packet, to):
        self.sent.append((probes.parse(packet), len(packet), to))


def path_with(mtu=1280, *, fragments_pass=False, datapath=Datapath.USERSPACE):
    search = Search(Pace(5, 5, 60), Random(0), mtu=mtu, fragments_pass=fragments_pass)
    return Path(TUNNEL, search, datapath, Note(peer=PEER), keys=KEYS)


def alarms(*paths, datapath=Datapath.USERSPACE):
    return [each.message for each in losses.complaints([path.loss() for path in paths], [], datapath)]


def test_only_a_peers_probe_for_this_switch_is_answered_and_none_goes_further(tmp_path):
    discovery = Discovery(OWN, wire := Wire(), PathNotes(tmp_path))
    discovery.set_tunnels([TUNNEL])
    probe = probes.Message(probes.Kind.PROBE, PEER, OWN, b"twelve bytes")
    for message in (replace(probe, sender=STRANGER), replace(probe, receiver=STRANGER), probe):
        assert discovery.take(message.padded(1500, 4), THERE)
    assert wire.sent == [(probe.acknowledgement(), 56, THERE)]
    assert not discovery.take(b"\x3b\x06\x01\x21".ljust(56, b"\0"), THERE)


def test_flood_in_a_peers_name_is_limited_and_leaves_the_peer_its_answers():
    path = path_with()
    assert sum(path.may_answer(ELSEWHERE, n / 10_000) for n in range(10_000)) <= 170
    assert path.may_answer(THERE, 1)


def test_note_is_of_no_use_to_another_identity_with_the_same_number(tmp_path):
    PathNotes(tmp_path).write(2, note := Note(peer=PEER, mtu=1280, fragments_pass=False))
    assert PathNotes(tmp_path).read(2, PEER) == note
    assert PathNotes(tmp_path).read(2, STRANGER).mtu is None


@pytest.mark.parametrize(("mtu", "fragments_pass"), [(None, None), (1280, None), (1280, True), (1600, False)])
def test_nothing_is_lost_unless_a_frame_needs_fragments_and_they_are_known_to_fail(mtu, fragments_pass):
    assert path_with(mtu, fragments_pass=fragments_pass).loss() is None


def test_alarm_names_ipv6_only_where_it_cannot_shrink_and_tags_only_on_the_kernel():
    ((narrow,), (wide,)) = alarms(path_with(1280)), alarms(path_with(1492))
    (kernel,) = alarms(path_with(1492, datapath=Datapath.KERNEL), datapath=Datapath.KERNEL)
    assert ("or IPv6," in narrow, "IPv6" in wide, "IPv6" in kernel) == (True, False, False)
    assert ("or tagged," in kernel, "or tagged," in wide) == (True, False)


def test_alarm_counts_from_when_fragments_failed_and_changes_its_words_once_a_digit():
    path, said = path_with(fragments_pass=True), []
    for total in range(5000, 5200):
        path.search.fragments_pass = total < 5050
        path.note_oversize(Oversize(total, "02:00:00:00:00:01", f"02:00:00:00:00:{total % 256:02x}", 1514))
        said += alarms(path) if path.loss() else []
    assert path.lost_frames == 150
    assert [text.partition("at least ")[2].split()[0] for text in dict.fromkeys(said)] == ["1", "10", "100"]


def test_hub_with_many_such_tunnels_raises_few_alarms_and_first_those_with_losses():
    paths = [replace(path_with(), tunnel=replace(TUNNEL, peer=f"spoke{n:04}")) for n in range(1000)]
    paths[-1].note_oversize(None)
    paths[-1].note_oversize(Oversize(1, "02:00:00:00:00:01", "02:00:00:00:00:02", 1514))
    said = alarms(*paths)
    assert len(said) == 11
    assert "spoke0999" in said[0]
    assert "more than 10 peers" in said[-1]
