"""The parts of `hipwan-lab chaos` that need no lab: its schedule, and how it judges packets."""

import json
import socket
import struct
from collections import defaultdict
from ipaddress import IPv4Address, IPv4Network
from types import SimpleNamespace

import pytest

from hipwan_lab._bench.traffic import Arrival, unicast
from hipwan_lab._chaos import account
from hipwan_lab._chaos.faults import FAULTS
from hipwan_lab._chaos.ledger import Ledger, Storm
from hipwan_lab._chaos.run import Outcome
from hipwan_lab._chaos.schedule import schedule
from hipwan_lab._chaos.streams import MARKER
from hipwan_lab._chaos.wire import Wire
from tests.lab.running import RunningLab


def test_a_seed_gives_one_schedule_in_every_process():
    def printed(seed):
        return json.loads(RunningLab(None).command("chaos", "--dry-run", "--json", "--seed", seed).stdout)

    assert printed(7) == printed(7)
    assert schedule(7, 600) != schedule(8, 600)


@pytest.mark.parametrize("seed", range(20))
def test_ten_minutes_hold_overlapping_faults_of_every_kind(seed):
    rounds = schedule(seed, 600)
    assert 550 < rounds[-1].at + rounds[-1].seconds <= 600
    assert {step.fault for each in rounds for step in (*each.steps, each.outage) if step} == FAULTS.keys()
    assert any(len(each.steps) == 2 and each.outage for each in rounds)
    assert (shorter := schedule(seed, 100)) == rounds[: len(shorter)]


def test_a_run_that_was_cut_short_vouches_for_no_rule():
    told = schedule(1, 60), Outcome(), "the run was interrupted"
    assert "kept" not in account.text(*told)
    assert not account.facts(*told)["passed"]


CONTROLLER, EAST, OHIO, HOST = "203.0.113.2", "203.0.113.3", "203.0.113.4", "198.18.0.1"


def ip(protocol, body, source=OHIO, destination=EAST, offset=0):
    header = struct.pack("!BxH2xHxB2x", 0x45, 20 + len(body), offset, protocol)
    return 0x0800, header + socket.inet_aton(source) + socket.inet_aton(destination) + body


def udp(payload, port=10500, **details):
    return ip(17, struct.pack("!HH4x", port, port) + payload, **details)


def esp(number, spi=0x11223344):
    return struct.pack("!II", spi, number) + b"\xaa" * 40


def arp(target):
    return 0x0806, bytes(24) + socket.inet_aton(target)


@pytest.mark.parametrize(
    ("packets", "rule"),
    [
        ([udp(esp(1)), udp(esp(2) + esp(3)), udp(esp(1, spi=7)), udp(esp(1025))], None),
        ([udp(bytes(48)), udp(bytes(48)), ip(17, b"rest", offset=185)], None),
        ([ip(6, bytes(20), destination=CONTROLLER), ip(1, b"\3\3"), arp(EAST)], None),
        ([udp(esp(1)), udp(esp(1), source="203.0.113.9")], "nonce"),
        ([udp(esp(1) + esp(2) + esp(3)), udp(esp(3))], "nonce"),
        ([udp(esp(1) + MARKER)], "cleartext"),
        ([udp(bytes(48), port=4789)], "cleartext"),
        ([udp(esp(1), source=HOST)], "cleartext"),
        ([ip(6, bytes(20))], "cleartext"),
        ([ip(1, b"\x08\0")], "cleartext"),
        ([arp(HOST)], "cleartext"),
        ([(0x88B5, bytes(46))], "cleartext"),
    ],
)
def test_the_wan_may_carry_only_fresh_esp_and_what_runs_it(packets, rule):
    wire = Wire(IPv4Network("203.0.113.0/24"), IPv4Address(CONTROLLER))
    *earlier, last = (wire.judge(*packet) for packet in packets)
    assert (any(earlier), last and last.rule) == (False, rule)


def judged(storm=None, lost=(), again=(), back=()):
    """Frame N is sent at N/10 s. Each arrives after 20 ms, and a copy after 50 ms."""
    stream, sent = unicast("plc", "scada"), [number / 10 for number in range(200)]
    arrivals = defaultdict(list)
    record = SimpleNamespace(streams=[stream], sent={stream.name: sent}, arrivals=arrivals)
    ledger, rules = Ledger(record, 0), set()
    for half in (range(100), range(100, 200)):
        arrivals[stream.name, "scada"] += [Arrival(sent[n] + 0.02, n) for n in half if n not in lost]
        if half.start:
            arrivals[stream.name, "scada"] += [Arrival(sent[n] + 0.05, n) for n in again]
            arrivals[stream.name, "plc"] += [Arrival(sent[n] + 0.05, n) for n in back]
        rules |= {violation.rule for violation in ledger.judge(storm, sent[half[-1]])}
    return rules


@pytest.mark.parametrize(
    ("case", "rules"),
    [
        ({}, set()),
        ({"lost": [150]}, {"loss"}),
        ({"lost": [99]}, {"loss"}),
        ({"lost": range(120, 160), "storm": Storm(12, 16)}, set()),
        ({"lost": [170], "storm": Storm(12, 16)}, {"loss"}),
        ({"again": [150]}, {"loop"}),
        ({"again": [10]}, {"loop"}),
        ({"back": [150]}, {"loop"}),
        ({"again": [130, 131, 150], "back": [130], "storm": Storm(12, 16)}, set()),
        ({"again": [130, 130], "storm": Storm(12, 16)}, {"loop"}),
        ({"again": range(130, 145), "storm": Storm(12, 16)}, {"loop"}),
        ({"again": [170], "storm": Storm(12, 16)}, {"loop"}),
    ],
)
def test_only_a_fault_excuses_a_loss_and_only_a_change_of_hub_a_copy(case, rules):
    assert judged(**case) == rules
