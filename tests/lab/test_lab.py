"""The lab itself."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.lab import wan
from tests.lab.running import DEMO, PATIENCE, RunningLab
from tests.lab.traffic import Capture, WanCapture, frame, mac_of, reach, send, transfer
from tests.waiting import wait_until

FAR_APART = """
switches:
  east: {role: hub, endpoint: "192.0.2.200:4500"}
  ohio:
  idaho:
networks:
  plant: {kind: l2, ports: [{switch: [east, ohio, idaho], interface: lan0}]}
  office: {kind: l3, ports: [{switch: ohio, interface: lan3, gateways: [198.18.3.1/24, "2001:db8:3::1/64"]}]}
lab:
  hosts:
    plc: {switch: ohio, interface: lan0, address: 198.18.0.1/24}
    robot: {switch: ohio, interface: lan0, address: [198.18.0.9/24, "2001:db8::9/64"]}
    scada: {switch: idaho, interface: lan0, address: 198.18.0.2/24}
    left: {switch: ohio, interface: lan1}
    right: {switch: idaho, interface: lan2}
    router:
      switch: ohio
      interface: lan3
      address: [198.18.3.9/24, "2001:db8:3::9/64"]
      behind: [198.19.0.1/32, "2001:db8:19::1/128"]
  cables: [[ohio/lan1, idaho/lan1], [idaho/lan1, idaho/lan2]]
  nat: {home: [ohio, idaho], office: [east]}
  wan: {mtu: 1400, delay: 20ms}
"""


@pytest.fixture(scope="module")
def far_apart(tmp_path_factory):
    (file := tmp_path_factory.mktemp("lab") / "far.yaml").write_text(FAR_APART)
    with RunningLab(file) as lab:
        yield lab


def test_two_spokes_behind_one_nat_reach_a_hub_behind_a_port_forward(far_apart):
    with WanCapture(far_apart) as capture:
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


def has_carrier(lab, node, interface):
    return "LOWER_UP" in lab.run(node, "ip", "link", "show", interface)


def crosses(lab, capture, destination):
    marker = os.urandom(8)

    def arrived():
        send(lab, "left", frame(marker, mac_of(lab, "left"), bytes.fromhex(destination)))
        return capture.holding(marker)

    wait_until(arrived, f"a frame to {destination}", PATIENCE)


def test_a_chain_of_cables_passes_bpdus_and_multicast_until_one_is_unplugged(far_apart):
    with Capture(far_apart, "right") as capture:
        for destination in ("0180c2000000", "0180c2000002", "0180c200000e", "01005e010203"):
            crosses(far_apart, capture, destination)
        far_apart.command("unplug", "idaho/lan1", "ohio/lan1")
        send(far_apart, "left", frame(b"while unplugged", mac_of(far_apart, "left")))
        far_apart.command("plug", "ohio/lan1", "idaho/lan1")
        crosses(far_apart, capture, "ffffffffffff")
    assert not capture.holding(b"while unplugged")


@pytest.mark.parametrize("switch", ["ohio", "idaho"], ids=["shared LAN", "one host"])
def test_an_unplugged_port_loses_its_carrier(far_apart, switch):
    far_apart.command("unplug", f"{switch}/lan0")
    assert not has_carrier(far_apart, switch, "lan0")
    far_apart.command("plug", f"{switch}/lan0")
    reach(far_apart, "plc", "198.18.0.2")


def test_a_routed_host_has_its_routes_and_addresses_again_after_a_restart_or_a_replug(far_apart):
    def assert_ready():
        for family, gateway, behind in (
            ("-4", "198.18.3.1", "198.19.0.1"),
            ("-6", "2001:db8:3::1", "2001:db8:19::1"),
        ):
            assert f"default via {gateway} " in far_apart.run("router", "ip", family, "route")
            assert behind in far_apart.run("router", "ip", family, "address", "show", "lo")
        # The link-local address comes with the carrier. Duplicate address detection would take a second.
        wait_until(lambda: "fe80" in far_apart.run("router", "ip", "address"), "the carrier", PATIENCE)
        assert "tentative" not in far_apart.run("router", "ip", "address")

    assert_ready()
    for off, on, what in (("stop", "start", "router"), ("unplug", "plug", "ohio/lan3")):
        far_apart.command(off, what)
        far_apart.command(on, what)
        assert_ready()


def test_a_one_way_cut_leaves_the_other_way_open(far_apart):
    def udp(node):
        end = far_apart.socket(node, socket.AF_INET, socket.SOCK_DGRAM)
        end.settimeout(PATIENCE)
        end.bind((far_apart.address(node), 0))
        return end

    with udp("office") as office, udp("home") as home:
        far_apart.command("cut", "office", "home", "--one-way")
        try:
            office.sendto(b"while cut", home.getsockname())
            home.sendto(b"the other way", office.getsockname())
            assert office.recv(64) == b"the other way"
        finally:
            far_apart.command("heal", "home", "office")
        office.sendto(b"healed", home.getsockname())
        assert home.recv(64) == b"healed"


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
        (("move", "home"), "try `hipwan-lab rebind home --address`"),
        (("rebind", "ohio"), "not a NAT router; the lab has home, office"),
        (("unplug", "ohio/wan0"), 'no LAN port "ohio/wan0"'),
        (("plug", "ohio/lan1", "idaho/lan2"), "no cable joins"),
        (("fail", "ohio/wan0"), "set lab.wan.routing to ospf"),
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
        # Other suites, which may run meanwhile, make and delete named namespaces.
        [line for line in Path("/proc/self/mounts").read_text().splitlines() if "/run/netns" not in line],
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


def test_commands_that_overlap_neither_hang_nor_remove_each_others_lab(tmp_path):
    (file := tmp_path / "empty.yaml").write_text("switches: {}")
    words = [Path(sys.executable).with_name("hipwan-lab"), "exec", "wan", "--", "sh", "-c", "echo; sleep 600"]
    lab = RunningLab(file)
    with (
        lab,
        subprocess.Popen(words, env=os.environ | {"HIPWAN_LAB": lab.name}, stdout=subprocess.PIPE) as run,
        ThreadPoolExecutor(2) as pool,
    ):
        try:
            run.stdout.readline()
            run.send_signal(signal.SIGSTOP)
            (command,) = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
            assert "is down" in lab.command("down").stdout
            assert not Path(f"/proc/{command}/ns/net").exists()
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", int(lab.facts["url"].rpartition(":")[2])))
        finally:
            run.kill()

        rivals = pool.map(lambda _: lab.command("up", file, check=False), range(2))
        assert sorted(rival.returncode for rival in rivals) == [0, 1]
        # This is what a `demo` of the first lab does on Ctrl-C.
        lab.lab.remove()
        assert lab.status()["switches"] == []


def test_the_demo_shows_hosts_talking_and_only_esp_on_the_wan():
    lab = RunningLab(DEMO)
    facts = json.loads(lab.command("demo", DEMO, "--once", "--json").stdout)
    assert facts["wan_packets"]["ESP"] > 100
    assert facts["wan_packets"]["other"] == 0
    assert {tuple(pair) for pair in facts["base_exchanges"]} == {
        (s, "east") for s in ("ohio", "idaho", "texas")
    }
    assert not lab.folder.path.exists()


def test_the_demo_shows_whom_a_token_gateway_admits():
    file = DEMO.with_name("tokens.yaml")
    facts = json.loads(RunningLab(file).command("demo", file, "--once", "--json").stdout)
    assert facts["services"] == {"server": {"admitted": ["user", "traveller"], "refused": ["neighbour"]}}
