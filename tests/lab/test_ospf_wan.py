"""A WAN with OSPF routes round a failed link, and the tunnels do not notice."""

import json
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from hipwan_lab import _ospf, _wan_links
from hipwan_lab._bench.connection import connected
from tests.lab import wan
from tests.lab.running import PATIENCE, TOPOLOGIES, RunningLab
from tests.lab.traffic import Capture, Pings, WanCapture, reach
from tests.waiting import wait_until

SCADA = "198.18.0.2"
SWITCHES = ("east", "ohio", "idaho")
# However slowly a busy machine runs OSPF, BFD must not call a tunnel dead meanwhile.
NETWORK = (TOPOLOGIES / "ospf-wan.yaml").read_text().replace("detection: 3s", "detection: 60s")


def traces_of_frr():
    folders = ("/etc/frr", "/run/frr", "/var/log/frr", "/var/tmp/frr")
    return [sorted(Path(folder).rglob("*")) for folder in folders], list(Path.home().glob(".history_frr"))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    (file := tmp_path_factory.mktemp("lab") / "ospf-wan.yaml").write_text(NETWORK)
    before = traces_of_frr()
    with RunningLab(file) as lab:
        yield lab
    assert traces_of_frr() == before


@pytest.fixture
def lab(running):
    await_convergence(running)
    reach(running, "plc", SCADA)
    # Finding a path's MTU may end with new keys.
    wait_until(lambda: all(t["path"] for s in SWITCHES for t in tunnels(running, s)), "the MTUs", PATIENCE)
    return running


def await_convergence(lab):
    wait_until(lambda: not _ospf.unconverged(lab.lab), "OSPF to converge", PATIENCE)


def tunnels(lab, switch):
    return lab.agent_status(switch)["tunnels"]


def outbound_spis(lab):
    return {tunnel["outbound_spi"] for switch in SWITCHES for tunnel in tunnels(lab, switch)}


def link(lab, switch, interface):
    return json.loads(lab.run(switch, "ip", "-json", "link", "show", interface))[0]


def await_traffic_over(lab, switch, interface):
    """Wait until captures show large pings in ESP on this link, to and from the loopback address."""
    mac = bytes.fromhex(link(lab, switch, interface)["address"].replace(":", ""))

    def carried(capture, side, **ends):
        frames = [frame for frame in list(capture.frames) if frame[side] == mac]
        return wan.esp(SimpleNamespace(frames=frames), longer_than=700, **ends)

    with (
        Capture(lab, "wan") as sent,
        Capture(lab, switch) as received,
        Pings(lab, "plc", SCADA, rate=20, payload=bytes(700)) as pings,
    ):
        wait_until(
            lambda: (
                carried(sent, slice(6, 12), source=lab.address(switch))
                and carried(received, slice(6), destination=lab.address(switch))
            ),
            f"traffic over {switch}/{interface}",
            PATIENCE,
        )
        pings.wait_for_answers(10)


def assert_same_keys(lab, capture, spis):
    assert not {packet.kind for packet in wan.packets(capture)} & {"I1", "R1", "I2", "R2", "UPDATE"}
    assert {int.from_bytes(packet.payload[:4]) for packet in wan.esp(capture)} == spis == outbound_spis(lab)


@pytest.mark.parametrize(
    ("switch", "options"), [("ohio", []), ("east", ["--silent"])], ids=["spoke, no carrier", "hub, silent"]
)
def test_a_failed_link_is_routed_round_with_the_same_keys(lab, switch, options):
    await_traffic_over(lab, switch, "wan0")
    spis = outbound_spis(lab)
    with WanCapture(lab) as capture, connected(lab.lab, "plc", "scada", SCADA, PATIENCE) as connection:
        lab.command("fail", f"{switch}/wan0", *options)
        try:
            connection.speak()
            await_traffic_over(lab, switch, "wan1")
            assert ("LOWER_UP" in link(lab, switch, "wan0")["flags"]) == bool(options)
            assert connection.heard()
        finally:
            lab.command("restore", f"{switch}/wan0")
        await_traffic_over(lab, switch, "wan0")
        connection.speak()
        assert connection.heard()
    assert_same_keys(lab, capture, spis)


def test_the_routes_outlast_a_flap_that_ospfd_is_too_slow_to_see(lab):
    (ospfd,) = (pid for pid, line in lab.lab.processes("ohio").items() if "/ospfd " in line)
    lab.lab.kill(ospfd, signal.SIGSTOP)
    try:
        _wan_links.fail(lab.lab, "ohio/wan0")
        wait_until(lambda: "linkdown" in lab.run("ohio", "ip", "route"), "the carrier to go", PATIENCE)
        assert lab.run("ohio", "ip", "route", "show", lab.address("east"))
    finally:
        _wan_links.restore(lab.lab, "ohio/wan0")
        lab.lab.kill(ospfd, signal.SIGCONT)
    await_traffic_over(lab, "ohio", "wan0")


def test_a_moment_without_a_route_costs_no_base_exchange(lab):
    spis, rule = outbound_spis(lab), f"priority 1 to {lab.address('east')} unreachable"
    with WanCapture(lab) as capture:
        lab.ip("ohio", f"rule add {rule}")
        time.sleep(0.5)
        lab.ip("ohio", f"rule delete {rule}")
        # These keys would come from the base exchange, if one had been begun.
        lab.ask("POST", "switches/ohio/rekey")
        wait_until(lambda: len(outbound_spis(lab) - spis) == 2, "new keys", PATIENCE)
    assert not {packet.kind for packet in wan.packets(capture)} & {"I1", "I2", "R2"}


def test_neither_link_can_be_made_a_lan_port(lab):
    ports = "".join(f"      - {{switch: ohio, interface: {name}}}\n" for name in ("wan0", "wan1"))
    lab.apply(NETWORK.replace("    ports:\n", f"    ports:\n{ports}"))
    try:
        faults = wait_until(lambda: lab.agent_status("ohio")["port_faults"], "the refusal", PATIENCE)
        assert sorted(fault["interface"] for fault in faults) == ["wan0", "wan1"]
        assert "wan" not in lab.run("ohio", "ovs-vsctl", "list-ports", "hipwan0").replace("hipwan", "")
        reach(lab, "plc", SCADA)
    finally:
        lab.apply(NETWORK)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("move", "ohio"), "try `hipwan-lab fail ohio/wan0`"),
        (("fail", "ohio/lan0"), "it has east/wan0, east/wan1, ohio/wan0"),
    ],
)
def test_what_makes_no_sense_here_is_refused(running, words, complaint):
    refusal = running.command(*words, check=False)
    assert (refusal.returncode, complaint in refusal.stderr) == (1, True)


def test_a_switch_that_lost_power_comes_back_over_the_link_that_works(lab):
    _wan_links.fail(lab.lab, "ohio/wan0")
    try:
        lab.stop("ohio")
        lab.start("ohio")
        await_traffic_over(lab, "ohio", "wan1")
    finally:
        _wan_links.restore(lab.lab, "ohio/wan0")
