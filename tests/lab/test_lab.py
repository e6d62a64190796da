"""The lab itself."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import wan
from tests.lab.running import DEMO, PATIENCE, RunningLab
from tests.lab.traffic import Capture, reach, transfer
from tests.waiting import wait_until

FAR_APART = """
switches:
  east: {role: hub, endpoint: "192.0.2.200:4500"}
  ohio:
  idaho:
networks:
  plant: {kind: l2, ports: [{switch: [east, ohio, idaho], interface: lan0}]}
lab:
  hosts:
    plc: {switch: ohio, interface: lan0, address: 198.18.0.1/24}
    robot: {switch: ohio, interface: lan0, address: [198.18.0.9/24, "2001:db8::9/64"]}
    scada: {switch: idaho, interface: lan0, address: 198.18.0.2/24}
  nat: {home: [ohio, idaho], office: [east]}
  wan: {mtu: 1400, delay: 20ms}
"""


@pytest.fixture(scope="module")
def far_apart(tmp_path_factory):
    (file := tmp_path_factory.mktemp("lab") / "far.yaml").write_text(FAR_APART)
    with RunningLab(file) as lab:
        yield lab


def test_two_spokes_behind_one_nat_reach_a_hub_behind_a_port_forward(far_apart):
    with Capture(far_apart, "wan") as capture:
        sent, arrived = transfer(far_apart, "robot", "scada", "198.18.0.2", 2)
    assert arrived == sent
    sources = {packet.source for packet in wan.packets(capture)}
    assert far_apart.address("home") in sources
    assert far_apart.address("ohio") not in sources


def test_the_wan_delays_each_crossing_and_a_lan_does_not_cross_it(far_apart):
    def fastest_ping(address):
        summary = far_apart.run("plc", "ping", "-qc5", "-i0.1", f"-w{PATIENCE}", address)
        return float(summary.rpartition(" = ")[2].split("/")[0])

    assert fastest_ping("198.18.0.2") >= 4 * 20
    far_apart.command("cut", "ohio")
    try:
        reach(far_apart, "plc", "198.18.0.9")
        wait_until(lambda: far_apart.tunnel("east", "ohio") == "down", "the cut to show", PATIENCE)
        assert far_apart.tunnel("east", "idaho") == "up"
    finally:
        far_apart.command("heal", "ohio")


def test_no_cable_and_no_route_leads_out(far_apart):
    lab = far_apart.lab
    ours = {Path("/proc/self/ns/net").readlink()}
    assert ours.isdisjoint((lab.namespaces(node.name) / "net").readlink() for node in lab.layout.nodes)
    plugs = {(plug.node, plug.interface) for cable in lab.layout.cables for plug in (cable.a, cable.b)}
    for node in lab.layout.nodes:
        cables = json.loads(far_apart.run(node.name, "ip", "-json", "link", "show", "type", "veth"))
        assert {(node.name, cable["ifname"]) for cable in cables} <= plugs
    assert "default" not in far_apart.run("wan", "ip", "route")


def test_env_points_the_hipwan_command_at_the_lab(far_apart):
    script = (
        f'eval "$({Path(sys.executable).parent}/hipwan-lab env)"; {Path(sys.executable).parent}/hipwan status'
    )
    shown = subprocess.check_output(["sh", "-c", script], env={"HIPWAN_LAB": far_apart.name}, text=True)
    assert far_apart.switch("idaho")["hit"] in shown


def test_exec_passes_on_output_exit_status_and_signals(far_apart):
    done = far_apart.command("exec", "plc", "--", "sh", "-c", "ip -br address show eth0; exit 7", check=False)
    assert (done.returncode, "198.18.0.1/24" in done.stdout) == (7, True)

    script = "trap 'echo caught; exit 3' TERM; echo ready; for i in $(seq 600); do sleep 0.1; done"
    words = [Path(sys.executable).with_name("hipwan-lab"), "exec", "plc", "--", "sh", "-c", script]
    with subprocess.Popen(
        words, env=os.environ | {"HIPWAN_LAB": far_apart.name}, stdout=subprocess.PIPE
    ) as run:
        assert run.stdout.readline() == b"ready\n"
        run.terminate()
        assert (run.stdout.read(), run.wait()) == (b"caught\n", 3)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("exec", "plx", "--", "true"), 'no node "plx"; did you mean "plc"?'),
        (("exec", "plc", "--", "no-such-program"), "no such command"),
        (("start", "ohio"), "ohio is running"),
        (("stop", "wan"), "no power switch"),
        (("cut", "plc"), "plc has no uplink"),
        (("up", DEMO), "already up"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(far_apart, words, complaint):
    refusal = far_apart.command(*words, check=False)
    assert refusal.returncode == 1
    assert complaint in refusal.stderr
    assert len(refusal.stderr.splitlines()) == 1
    assert far_apart.switch("east")["online"]


def machine():
    """What a lab might leave behind."""
    settings = ("net/core/rmem_default", "net/core/rmem_max", "net/core/wmem_max", "net/ipv4/ip_forward")
    return (
        socket.if_nameindex(),
        Path("/proc/self/mounts").read_text(),
        Path("/etc/hosts").read_text(),
        [Path("/proc/sys", setting).read_text() for setting in settings],
    )


def processes_in(pid_namespace):
    found = subprocess.run("readlink /proc/[0-9]*/ns/pid", shell=True, capture_output=True, text=True)
    return found.stdout.split().count(str(pid_namespace))


@pytest.mark.parametrize("crash", [False, True])
def test_down_removes_all_that_up_made_and_leaves_other_labs_alone(far_apart, tmp_path, crash):
    (file := tmp_path / "small.yaml").write_text("switches: {east: {role: hub}}")
    before = machine()
    with RunningLab(file) as lab:
        port = int(lab.facts["url"].rpartition(":")[2])
        # Held open, so that its number cannot pass to another namespace.
        held = lab.lab.pid_namespace.open()
        namespace = lab.lab.pid_namespace.readlink()
        assert processes_in(namespace) > 5
        if crash:
            os.kill(lab.folder.supervisor(), signal.SIGKILL)
    with held:
        wait_until(lambda: processes_in(namespace) == 0, "the lab's processes to go")
    assert not lab.folder.path.exists()
    assert machine() == before
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    reach(far_apart, "plc", "198.18.0.2")


def test_the_demo_shows_hosts_talking_and_only_esp_on_the_wan():
    lab = RunningLab(DEMO)
    facts = json.loads(lab.command("demo", DEMO, "--once", "--json").stdout)
    assert facts["wan_packets"]["ESP"] > 100
    assert facts["wan_packets"]["other"] == 0
    assert not lab.folder.path.exists()


def test_the_benchmark_reports_hipwan_and_its_peer():
    report = json.loads(RunningLab(DEMO).command("bench", "--seconds", "1", "--runs", "1", "--json").stdout)
    measured = {result["name"]: result["median_mbit_s"] for result in report["results"]}
    assert measured.keys() | report["skipped"].keys() == {"hipwan", "wireguard-go"}
    assert measured["hipwan"] > 0
