"""`hipwan-lab chaos`, in a real lab: a short run, and one with a violation of each rule planted in it."""

import json
import signal
import socket
from contextlib import contextmanager
from dataclasses import replace

import pytest
from click.testing import CliRunner

from hipwan_lab import _cuts, _rest
from hipwan_lab._chaos import faults, network, schedule
from hipwan_lab._chaos.streams import MARKER
from hipwan_lab._cli import main
from hipwan_lab._lab import Lab
from tests.lab import wan
from tests.lab.running import PATIENCE, RunningLab
from tests.lab.traffic import Capture, WanCapture, send
from tests.waiting import wait_until


@pytest.mark.timeout(900)
def test_a_short_run_keeps_every_rule_and_leaves_nothing(tmp_path):
    lab = RunningLab(None)
    done = lab.command(
        "chaos", "--seed=4782", "--seconds=1", f"--patience={PATIENCE}", "--logs", tmp_path, "--json"
    )
    facts = json.loads(done.stdout)
    assert (facts["passed"], facts["violations"], len(facts["played"])) == (True, [], 1)
    assert min(facts["checked"][each] for each in ("esp_packets", "lossless_packets", "acknowledged_writes"))
    assert "Round 1 of 1: cut-in-apply" in done.stderr
    assert not lab.folder.path.exists()
    assert not list(tmp_path.iterdir())


def heard(lab, node, marker):
    with Capture(lab, node) as capture:
        return capture.wait_for(marker)[0]


def put_on(lab, switch, interface, frame):
    with lab.socket(switch, socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.sendto(frame, (interface, 0))


def plant(lab, scene):
    """Do by hand what a faulty switch or controller would do."""
    from_plc = b"\x88\xb5" + MARKER + bytes(2)
    put_on(lab, "ohio", "wan0", heard(lab, "ohio", from_plc))
    forged_header = b"\xff" * 6 + b"\x02\xba\xd0"
    with Capture(lab, "ohio") as capture:
        bare = wait_until(
            lambda: [f for f in list(capture.frames) if f.startswith(forged_header)], "a forgery"
        )
    put_on(lab, "ohio", "lan0", bare[0])

    with WanCapture(lab) as capture:
        packet = wait_until(lambda: wan.esp(capture, source=lab.address("ohio")), "ESP", PATIENCE)[0]
    with lab.socket("ohio", socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP) as raw:
        header = (10500).to_bytes(2) * 2 + (8 + len(packet.payload)).to_bytes(2) + bytes(2)
        raw.sendto(header + packet.payload, (packet.destination, 0))

    send(lab, "plc", heard(lab, "scada", from_plc))

    with Capture(lab, "texas") as capture:
        _cuts.cut(lab.lab, "texas")
        sent = len(capture.holding(MARKER))
        wait_until(lambda: len(capture.holding(MARKER)) > sent + 10, "frames to lose", PATIENCE)
        _cuts.heal(lab.lab, "texas")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_rest, "call", lambda *_: {"revision": 99})
        scene.writes.write()


@pytest.mark.timeout(900)
def test_each_planted_violation_is_caught_and_told_with_the_logs(monkeypatch, tmp_path):
    lab = RunningLab(None)

    @contextmanager
    def planted(scene, _target, _luck):
        lab.lab = Lab(lab.folder)
        plant(lab, scene)
        yield

    @contextmanager
    def never_undone(scene, _target, _luck):
        lab.kill("idaho", "hipwan-agent")
        for edition in (1, 2):
            mac = min(line for line in network.intent(edition).splitlines() if "deny" in line).split('"')[1]
            lab.run("idaho", "ovs-ofctl", "add-flow", "hipwan0", f"dl_src={mac},actions=drop")
        list(map(scene.complain, scene.writes.torn()))
        object.__setattr__(scene, "patience", 1)
        yield

    rounds = []
    for number, act in enumerate((planted, never_undone), 1):
        monkeypatch.setitem(faults.FAULTS, act.__name__, replace(faults.FAULTS["kill-agent"], act=act))
        step = schedule.Step(fault=act.__name__, target="ohio", at=0, seconds=0, luck=0)
        rounds.append(schedule.Round(number=number, at=0, steps=(step,)))
    monkeypatch.setattr(schedule, "schedule", lambda *_: [*rounds, replace(rounds[0], number=3)])
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    words = ["chaos", "--seed=1", "--seconds=1", f"--patience={PATIENCE}", f"--logs={tmp_path}"]
    result = CliRunner().invoke(main, words, env={"HIPWAN_LAB": lab.name}, catch_exceptions=False)

    (kept,) = tmp_path.iterdir()
    assert result.exit_code == 1
    assert f"the logs are in {kept}" in result.stderr.splitlines()[-1]
    assert result.stdout.startswith("Played 2 of 3 rounds.")
    found = json.loads((kept / "report.json").read_text())["violations"]
    for number, rule, words in (
        (1, "cleartext", "a host's payload crossed the WAN in clear"),
        (1, "cleartext", "plc got 1 frames that the WAN sent in clear"),
        (1, "nonce", "used a sequence number of SPI"),
        (1, "loop", "plc > scada came again to scada"),
        (1, "loss", "scada missed"),
        (1, "write", "revision 99 was acknowledged"),
        (2, "write", "idaho has flows of 3 revisions"),
        (2, "recovery", "idaho is offline"),
    ):
        assert any((f["round"], f["rule"]) == (number, rule) and words in f["account"] for f in found), words
        assert words in result.stdout
    assert MARKER in (kept / "wan/violations.pcap").read_bytes()
    assert "running as ohio" in (kept / "ohio/agent.log").read_text()
    assert {path.suffix for path in kept.rglob("*.*")} == {".log", ".json", ".pcap", ".txt"}
    assert not lab.folder.path.exists()
