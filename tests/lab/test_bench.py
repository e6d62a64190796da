"""The speed benchmark's options, arithmetic and reports, with no lab."""

import json
import os
import socket
import subprocess
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from hipwan_lab import main
from hipwan_lab._bench.speed import chart, daemons, figures, machine, networks, policy, publishing, text, udp
from hipwan_lab._bench.speed.arena import Arena
from hipwan_lab._bench.speed.latency import median_ms
from hipwan_lab._bench.speed.peers import EVERY_PEER
from hipwan_lab._bench.speed.progress import Progress
from hipwan_lab._bench.speed.route import Route
from hipwan_lab._bench.speed.selection import MEASURES, PEERS, PROTOCOLS, select
from hipwan_lab._bench.speed.targets import judge
from hipwan_lab._bench.speed.tcp import steady_mbit_s
from hipwan_lab._error import LabError
from hipwan_lab._scenario import read_scenario

SVG = "{http://www.w3.org/2000/svg}"
SPEEDS = {"hipwan": [3000, 2000, 9000], "wireguard-go": [2000], "vxlan-wireguard": [300], "tinc": [600]}


def selection(**choices):
    every = {"measures": MEASURES, "protocols": PROTOCOLS, "peers": PEERS, "pairs": ["spoke-hub"]}
    return select(**{**every, "sizes": [64], "seconds": 3, "runs": 3, **choices})


def outcome(measured):
    made = figures.Outcome(selection(), machine.describe(), "userspace")
    for metric, rows in measured.items():
        for row, runs in rows.items():
            for value in runs:
                made.add(metric, row, value)
    return made


def target(made, words):
    (found,) = (each for each in judge(made) if words in each.name)
    return found


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--peer openvpn", "'openvpn' is not one of 'wireguard-go'"),
        ("--seconds 0", "--seconds"),
        ("--size 9000", "64<=x<=1500"),
        ("--speed", "No such option"),
        ("--peer none --peer tinc", "contradicts"),
        ("--protocol udp --measure ciphers", "leaves nothing"),
        ("--output /no/such/folder/run", "cannot write in /no/such/folder"),
    ],
)
def test_a_bad_option_gets_one_line(options, words):
    result = CliRunner().invoke(main, ["bench", *options.split()])
    (line,) = result.output.splitlines()
    assert result.exit_code
    assert words in line


def test_a_protocol_leaves_out_the_measures_that_load_with_the_other():
    assert selection(protocols=["udp"]).measures == ("udp", "latency", "memory", "first-packet")
    assert {*MEASURES} - {*selection(protocols=["tcp"]).measures} == {"udp"}


def test_wireguard_go_is_the_first_peer_however_they_are_named():
    assert selection(peers=["tinc", "wireguard-go", "tinc"]).peers == ("wireguard-go", "tinc")
    assert selection(peers=["none"]).peers == ()


def test_every_peer_that_can_be_chosen_exists():
    assert tuple(EVERY_PEER) == PEERS


def test_a_missing_peer_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setattr("hipwan_lab._bench.speed.peers.peer.search_path", lambda: str(tmp_path))
    assert (
        EVERY_PEER["tinc"]().missing() == "tincd not installed; `make bench` does that, or apt install tinc"
    )


@pytest.mark.parametrize(
    ("peer", "old", "current"),
    [("nebula", "1.9.5", "1.12.0"), ("wireguard-go", "0.0.20220316", "0.0.0-20261024220952-b3bc704ef0ee")],
)
def test_a_peer_from_before_its_offloads_is_pointed_out(peer, old, current):
    assert "offloads" in EVERY_PEER[peer]().caveat(old)
    assert "offloads" not in (EVERY_PEER[peer]().caveat(current) or "")


def test_a_contender_that_fails_is_named_and_not_tried_again():
    made, tried = outcome({}), []
    arena = Arena(None, {}, made, Progress(lambda _: None, 0))

    def action(route):
        tried.append(route.name)
        if route.name != "nebula":
            raise LabError("stalled")

    for _ in range(2):
        arena.each(
            [Route(name, None, None, None, frozenset()) for name in ("hipwan", "tinc", "nebula")], action
        )
    assert tried == ["hipwan", "tinc", "nebula", "nebula"]
    assert (made.failed, made.skipped) == ({"hipwan": "stalled"}, {"tinc": "stalled"})


@pytest.mark.parametrize(
    ("cpuinfo", "vendor", "clocks", "emulated"),
    [
        ("cpu family\t: 15\nmodel name\t: QEMU TCG CPU version 2.5+\n", "", "tsc", True),
        ("cpu family\t: 6\nmodel name\t: Intel Core Processor (Skylake)\n", "QEMU\n", "tsc hpet", True),
        ("cpu family\t: 15\nmodel name\t: QEMU Virtual CPU version 2.5+\n", "QEMU\n", "kvm-clock tsc", False),
        ("cpu family\t: 25\nmodel name\t: AMD EPYC\n", "Dell Inc.\n", "tsc hpet", False),
        ("CPU implementer\t: 0x00\n", "QEMU\n", "arch_sys_counter", True),
        ("CPU implementer\t: 0x41\n", "QEMU\n", "arch_sys_counter", False),
    ],
)
def test_emulation_is_told_from_virtualisation(cpuinfo, vendor, clocks, emulated):
    assert machine.is_emulated(cpuinfo, vendor, clocks) is emulated


@pytest.mark.parametrize("words", [["bench"], ["bench", "routed"]])
def test_no_speed_is_measured_under_emulation(monkeypatch, words):
    monkeypatch.setattr(machine, "is_emulated", lambda *_: True)
    result = CliRunner().invoke(main, words)
    assert result.exit_code
    assert "QEMU emulates this processor" in result.output


def test_the_warm_up_is_left_out_of_a_speed():
    intervals = [
        {"sum": {"bytes": count, "seconds": length}} for count, length in ((1, 0.5), (1e6, 0.5), (2e6, 0.25))
    ]
    assert steady_mbit_s(intervals) == 32


def test_the_round_trip_is_the_median_of_the_answers():
    answers = [f"64 bytes from 198.18.0.2: icmp_seq=1 ttl=64 time={ms} ms" for ms in ("0.250", "112", "1.50")]
    assert median_ms("\n".join([*answers, "3 packets transmitted, 3 received, time 41ms"])) == 1.5


def test_only_datagrams_that_arrive_are_counted(monkeypatch):
    monkeypatch.setattr(udp, "WARM_UP", 0.01)
    kind = (socket.AF_INET, socket.SOCK_DGRAM)
    with socket.socket(*kind) as sender, socket.socket(*kind) as receiver, socket.socket(*kind) as elsewhere:
        for each in (receiver, elsewhere):
            each.bind(("127.0.0.1", 0))
        sender.connect(elsewhere.getsockname())
        assert udp.pump(sender, receiver, 36, 0.02) == 0
        assert len(elsewhere.recv(2000)) == 36
        sender.connect(receiver.getsockname())
        assert udp.pump(sender, receiver, 36, 0.3) > 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may raise a priority again")
def test_a_daemon_that_yields_gets_its_own_policy_back():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as process:
        os.sched_setscheduler(process.pid, os.SCHED_BATCH, os.sched_param(0))
        with daemons.yielding([daemons.Daemon(process.pid, "edge", "cat")]):
            assert os.sched_getscheduler(process.pid) == os.SCHED_IDLE
        assert os.sched_getscheduler(process.pid) == os.SCHED_BATCH


def test_the_loaded_network_has_a_thousand_different_rules():
    network = json.dumps(networks.intent(far_spoke=False, **policy.acls())).encode()
    bench = read_scenario(network, "bench.json").intent.networks["bench"]
    assert len({*bench.mac_acl.rules, *bench.ip_acl.rules}) == 1000


def test_targets_compare_medians_and_take_the_faster_bridged_peer():
    made = outcome({figures.TCP: SPEEDS})
    routed, bridged = target(made, "TCP stream, against wireguard-go"), target(made, "bridged peer (tinc)")
    assert (routed.value, routed.met, routed.aim_met) == (1.5, True, False)
    assert (bridged.value, bridged.met) == (5, False)
    assert target(made, "Through a hub").met is None


def test_less_is_better_for_round_trips_and_memory():
    memory = {
        "agent, spoke": [50],
        "agent, hub": [59, 61, 59],
        figures.FULL_ENGINE: [5],
        "ovs-vswitchd, hub": [99],
    }
    made = outcome(
        {figures.IDLE_LATENCY: {"hipwan": [0.3], "vxlan-wireguard": [0.6]}, figures.PROCESS_MEMORY: memory}
    )
    assert target(made, "round trip").aim_met
    assert target(made, "Engine").met
    assert (target(made, "Agent").value, target(made, "Agent").met) == (61, False)


def test_the_text_has_spreads_skipped_peers_and_verdicts():
    made = outcome({figures.TCP: SPEEDS})
    made.skipped["nebula"] = "not installed"
    lines = [" ".join(line.split()) for line in text.render(made).splitlines()]
    assert "hipwan 3,000 Mbit/s (2,000 to 9,000)" in lines
    assert "Skipped nebula: not installed" in lines
    assert "The same, against the best bridged peer (tinc) 5.00x >= 6x >= 10x MISSED" in lines
    assert "Through a hub, against direct - >= 0.5x >= 0.65x not measured" in lines


def test_the_json_keeps_its_first_keys(tmp_path):
    data, picture = publishing.write(outcome({figures.TCP: SPEEDS}), tmp_path / "run.json")
    document = json.loads(data.read_text())
    assert (data.name, picture.name) == ("run.json", "run.svg")
    assert (document["datapath"], document["ratio"], document["skipped"]) == ("userspace", 1.5, {})
    assert document["results"][:2] == [
        {"name": "hipwan", "runs_mbit_s": [3000, 2000, 9000], "median_mbit_s": 3000},
        {"name": "wireguard-go", "runs_mbit_s": [2000], "median_mbit_s": 2000},
    ]


def test_bars_are_as_long_as_their_medians_even_if_all_are_zero():
    drawn = chart.draw(outcome({figures.TCP: SPEEDS, figures.udp_packets(64): {"hipwan": [0]}}))
    tcp, nothing = (
        [float(bar.get("width")) for bar in panel.iter(f"{SVG}rect")]
        for panel in ElementTree.fromstring(drawn).iter(f"{SVG}g")
    )
    assert [width / tcp[0] for width in tcp] == pytest.approx([1, 2 / 3, 0.1, 0.2], abs=0.01)
    assert nothing == [0]


def test_a_part_that_overruns_does_not_eat_the_estimate_of_the_later_ones():
    now, lines = [0.0], []
    progress = Progress(lines.append, 100, lambda: now[0])
    progress.begin(30)
    for now[0] in (10, 65):
        progress.say("busy")
    assert lines == ["[0:10, about 1:30 left] busy", "[1:05, about 1:10 left] busy"]
