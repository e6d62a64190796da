"""The controller with a small simulated fleet. The times are the benchmark's business."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from hipwan_controller.intent import parse_intent, read_document
from hipwan_lab._bench.control.network import Network


def bench(*options):
    command = [Path(sys.executable).with_name("hipwan-lab"), "bench", "control", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_fleet_is_keyed_programmed_and_changed_with_nothing_touched_in_vain():
    done = bench("--switches", "12", "--hubs", "3", "--seconds", "1", "--json")
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert min(figures[key] for key in ("cold_start_s", "acl_change_s", "memory_mb", "spoke_flows")) > 0
    assert figures["tunnels"] == 21
    *hubs, spoke = figures["add_spoke_touched"]
    assert ([name[:3] for name in hubs], spoke) == (["hub", "hub"], "site13")
    assert figures["restart_rewrote"] == figures["tunnels_interrupted"] == 0


@pytest.mark.parametrize("routed", [False, True])
def test_network_file_of_a_large_fleet_is_valid(routed):
    intent = parse_intent(read_document(Network(300, 10, routed).text(), "fleet"))
    assert len(intent.switches) == len(intent.networks["plant"].ports) == 300


def test_fleet_of_hubs_alone_is_refused():
    done = bench("--switches", "4", "--hubs", "4")
    assert (done.returncode, "no spoke" in done.stderr) == (2, True)
