"""The engine's life, its peers and its SAs, as the agent sees them."""

import asyncio
import json
import os
import signal
import socket
import stat
import subprocess
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import pytest

from hipwan_agent._backends import engine_process, userspace
from hipwan_agent._backends.interface import BackendError, InstalledSa, OutdatedError, PeerPort
from hipwan_channel import DropCounters
from hipwan_hip import HIP_PORT, Endpoint
from tests.agent.engine_rig import (
    FAR,
    LSI,
    OTHER,
    PATIENCE,
    PEER,
    Agent,
    ScapyPeer,
    TapSocket,
    Tunnel,
    has_ended,
    needs_root,
    new_sa,
    plain_frame,
    wan,
)
from tests.waiting import wait_until

pytestmark = needs_root

FRAME = plain_frame(b"open the valve")
MARKER = bytes(4)


@pytest.fixture
def namespaces():
    with wan() as namespaces:
        yield namespaces


@pytest.fixture
def tunnel(namespaces, tmp_path):
    return Tunnel(namespaces, tmp_path)


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setattr(engine_process, "_PACKAGED", tmp_path / "missing")
    monkeypatch.setattr(engine_process, "PROGRAM", "hipwan-missing")


def taps(namespace):
    return {link["ifname"]: link for link in json.loads(namespace.ip("-json link show type tun")) if link}


def kill_engine(agent):
    pid = agent.engine_pid()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_ended(pid), "the engine to be reaped")


def test_traffic_flows_with_no_agent_and_the_next_one_inherits_the_sas(tunnel):
    pid = tunnel.agent.engine_pid()
    assert os.getsid(pid) == pid
    tunnel.run(tunnel.backend.detach())
    tunnel.assert_next_on_wan_is_a_fresh_frame()
    tunnel.assert_next_on_tap_is_a_fresh_frame()

    successor = Agent(tunnel.near, tunnel.agent.run_dir)
    successor.run(successor.attach())
    successor.run(successor.backend.set_peers(LSI, [PEER]))
    assert successor.run(successor.backend.sas()) == [
        InstalledSa(PEER.number, True, tunnel.peer.inbound.spi, packets=1, bytes=76),
        InstalledSa(PEER.number, False, tunnel.peer.outbound.spi, packets=1, bytes=76),
    ]
    assert tunnel.near.pids() == [pid]


def test_engine_of_an_earlier_release_is_named_as_the_reason_for_unknown_mtus(tunnel, monkeypatch):
    tunnel.run(tunnel.backend.avoid_fragments({}))
    request = tunnel.backend._request

    async def as_before(*words, **fields):
        return {key: value for key, value in (await request(*words, **fields)).items() if key != "oversize"}

    monkeypatch.setattr(tunnel.backend, "_request", as_before)
    with pytest.raises(OutdatedError, match="earlier release"):
        tunnel.run(tunnel.backend.avoid_fragments({}))


def test_agents_that_start_together_share_one_engine(namespaces, tmp_path):
    near, _ = namespaces
    agents = [Agent(near, tmp_path / ("deep" * 40)) for _ in range(4)]
    for attaching in [agent.start(agent.attach()) for agent in agents]:
        attaching.result(PATIENCE)
    wait_until(lambda: near.pids() == [agents[0].engine_pid()], "all engines but one to give way")


def test_a_dead_engine_is_noticed_and_its_successor_takes_over_the_taps(tunnel):
    tunnel.run(tunnel.backend.set_peers(LSI, [PEER, OTHER]))
    lost = tunnel.agent.start(tunnel.backend.lost())
    tunnel.agent.drops()
    assert not lost.done()
    kill_engine(tunnel.agent)
    lost.result(PATIENCE)
    with pytest.raises(BackendError, match="stopped"):
        tunnel.agent.drops()

    tunnel.peer.inbound, tunnel.peer.outbound = new_sa(0x1002), new_sa(0x2002)
    tunnel.agent.key(tunnel.peer.inbound, tunnel.peer.outbound, tunnel.peer.endpoint)
    assert list(taps(tunnel.near)) == ["hipwan-t7"]
    wait_until(lambda: taps(tunnel.near)["hipwan-t7"]["operstate"] != "DOWN", "the tap's carrier")
    # Through the packet socket that was opened before, as Open vSwitch's would be.
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    tunnel.assert_next_on_wan_is_a_fresh_frame()


def test_a_request_in_flight_fails_when_the_engine_dies(tunnel):
    os.kill(tunnel.agent.engine_pid(), signal.SIGSTOP)
    asking = tunnel.agent.start(tunnel.backend.sas())
    tunnel.run(asyncio.sleep(0))
    kill_engine(tunnel.agent)
    with pytest.raises(BackendError, match="stopped"):
        asking.result(PATIENCE)


def test_an_abandoned_request_does_not_shift_later_replies(tunnel):
    os.kill(tunnel.agent.engine_pid(), signal.SIGSTOP)
    with pytest.raises(TimeoutError):
        tunnel.run(asyncio.wait_for(tunnel.backend.remove_all(99), 0.05))
    os.kill(tunnel.agent.engine_pid(), signal.SIGCONT)
    assert len(tunnel.run(tunnel.backend.sas())) == 2


def test_detaching_is_not_reported_as_a_death(tunnel):
    lost = tunnel.agent.start(tunnel.backend.lost())
    tunnel.run(tunnel.backend.detach())
    tunnel.run(tunnel.agent.attach())
    assert lost.cancel()


def test_attach_names_a_port_that_is_taken(namespaces, tmp_path):
    near, _ = namespaces
    near.socket(socket.AF_INET, socket.SOCK_DGRAM).bind(("", HIP_PORT))
    agent = Agent(near, tmp_path)
    with pytest.raises(BackendError, match="cannot bind UDP port 10500"):
        agent.run(agent.attach())


def test_the_engine_runs_where_the_vxlan_port_is_taken(namespaces, tmp_path):
    namespaces[0].socket(socket.AF_INET, socket.SOCK_DGRAM).bind(("", 4789))
    Tunnel(namespaces, tmp_path).assert_next_on_tap_is_a_fresh_frame()


def test_attach_refuses_an_engine_of_another_protocol(tunnel, monkeypatch):
    monkeypatch.setattr(engine_process, "_PROTOCOL", 2)
    with pytest.raises(BackendError, match=f"end process {tunnel.agent.engine_pid()}"):
        tunnel.run(tunnel.agent.attach())


@pytest.mark.usefixtures("no_engine")
def test_attach_and_doctor_say_how_to_get_a_missing_engine(namespaces, tmp_path):
    agent = Agent(namespaces[0], tmp_path)
    with pytest.raises(BackendError, match="install Rust"):
        agent.run(agent.attach())
    assert [finding.check for finding in userspace.findings() if finding.remedy] == ["ESP engine"]


def test_doctor_says_how_to_get_a_missing_tun_device(monkeypatch, tmp_path):
    monkeypatch.setattr(userspace, "_TUN", str(tmp_path / "missing"))
    [remedy] = [finding.remedy for finding in userspace.findings() if finding.remedy]
    assert "modprobe tun" in remedy


def test_the_run_directory_is_private_and_holds_no_key(tunnel):
    key = tunnel.peer.inbound.encryption_key
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(str(tunnel.agent.run_dir / "engine.sock"))
        control.sendall(json.dumps({"op": "install", "peer": key.hex()}).encode() + b"\n")
        assert json.loads(control.recv(1000)) == {"error": "the engine does not understand this request"}
    files = {path.name: path for path in tunnel.agent.run_dir.iterdir()}
    assert {name: stat.S_IMODE(path.stat().st_mode) for name, path in files.items()} == dict.fromkeys(
        ["engine.sock", "engine-hip.sock", "engine.lock", "engine.log"], 0o600
    )
    assert files["engine.log"].read_text() == ""
    assert int(Path(f"/proc/{tunnel.agent.engine_pid()}/coredump_filter").read_text(), 16) == 0


def test_set_peers_makes_and_removes_taps_and_leaves_the_rest_alone(tunnel):
    tunnel.run(tunnel.backend.set_peers(LSI, [PEER, OTHER]))
    tunnel.run(tunnel.backend.install_inbound(OTHER.number, new_sa(0x1008), tunnel.peer.endpoint))
    assert tunnel.backend.port(OTHER) == PeerPort("hipwan-t8", "system")
    tap = taps(tunnel.near)["hipwan-t8"]
    assert (tap["mtu"], "UP" in tap["flags"]) == (1504, True)

    tunnel.near.ip("tuntap add mode tap name other-t9")
    tunnel.run(tunnel.backend.set_peers(LSI, [PEER]))
    assert set(taps(tunnel.near)) == {"hipwan-t7", "other-t9"}
    assert {sa.peer for sa in tunnel.run(tunnel.backend.sas())} == {PEER.number}
    tunnel.assert_next_on_tap_is_a_fresh_frame()


def test_a_deleted_tap_is_made_again_and_keeps_its_sas(tunnel):
    tunnel.near.ip("link delete hipwan-t7")
    wait_until(lambda: "is gone" in (tunnel.agent.run_dir / "engine.log").read_text(), "the engine to notice")
    tunnel.run(tunnel.backend.set_peers(LSI, [PEER]))
    tunnel.tap = TapSocket(tunnel.near)
    tunnel.assert_next_on_wan_is_a_fresh_frame()


def test_each_peer_has_its_own_tap_and_keys(tunnel):
    inbound, outbound = new_sa(0x1008), new_sa(0x2008)
    tunnel.run(tunnel.backend.set_peers(LSI, [PEER, OTHER]))
    tunnel.run(tunnel.backend.install_inbound(OTHER.number, inbound, tunnel.peer.endpoint))
    tunnel.run(tunnel.backend.install_outbound(OTHER.number, outbound, tunnel.peer.endpoint))
    other_tap = TapSocket(tunnel.near, OTHER)
    tunnel.peer.send_frame(FRAME, sa=inbound)
    assert other_tap.receive() == FRAME
    other_tap.send(FRAME)
    assert tunnel.peer.receive_frame(outbound) == (0, FRAME)
    tunnel.assert_next_on_tap_is_a_fresh_frame()


def test_a_repeated_install_restarts_neither_sequence_nor_window(tunnel):
    tunnel.assert_next_on_wan_is_a_fresh_frame()
    tunnel.assert_next_on_tap_is_a_fresh_frame(sequence=1)
    tunnel.agent.key(tunnel.peer.inbound, tunnel.peer.outbound, tunnel.peer.endpoint)
    tunnel.tap.send(FRAME)
    assert int.from_bytes(tunnel.peer.receive()[4:8]) == 2
    tunnel.peer.send_frame(FRAME, sequence=1)
    tunnel.assert_next_on_tap_is_a_fresh_frame()


def test_a_rekey_overlaps_inbound_and_switches_outbound(tunnel):
    inbound, outbound = new_sa(0x1002), new_sa(0x2002)
    tunnel.run(tunnel.backend.install_inbound(PEER.number, inbound, tunnel.peer.endpoint))
    tunnel.assert_next_on_tap_is_a_fresh_frame(sa=inbound)
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    tunnel.run(tunnel.backend.install_outbound(PEER.number, outbound, tunnel.peer.endpoint))
    tunnel.assert_next_on_wan_is_a_fresh_frame(outbound)
    tunnel.run(tunnel.backend.remove_inbound(PEER.number, tunnel.peer.inbound.spi))
    tunnel.peer.send_frame(FRAME)
    tunnel.assert_next_on_tap_is_a_fresh_frame(sa=inbound)
    assert tunnel.agent.drops() == DropCounters(unknown_spi=1)


def test_a_key_that_has_been_used_is_refused_under_any_spi(tunnel):
    tunnel.run(tunnel.backend.set_peers(LSI, [OTHER]))
    for install in (tunnel.backend.install_inbound, tunnel.backend.install_outbound):
        for sa in (tunnel.peer.inbound, replace(tunnel.peer.outbound, spi=0x7777)):
            with pytest.raises(BackendError, match="installed before") as refusal:
                tunnel.run(install(OTHER.number, sa, tunnel.peer.endpoint))
            assert sa.encryption_key.hex() not in str(refusal.value)


def test_a_bad_install_names_its_fault_and_changes_nothing(tunnel):
    for peer, sa, fault in [
        (99, new_sa(0x1002), "peer 99 is not known"),
        (PEER.number, replace(new_sa(0x1002), encryption_key=bytes(21)), "no key of 21 bytes"),
        (PEER.number, new_sa(tunnel.peer.inbound.spi), "in use"),
    ]:
        with pytest.raises(BackendError, match=fault):
            tunnel.run(tunnel.backend.install_inbound(peer, sa, tunnel.peer.endpoint))
    tunnel.assert_next_on_tap_is_a_fresh_frame()


def test_frames_for_a_peer_without_sas_are_counted_and_never_sent(tunnel):
    tunnel.run(tunnel.backend.remove_all(PEER.number))
    tunnel.tap.send(FRAME)
    wait_until(lambda: tunnel.agent.drops() == DropCounters(unkeyed=1), "the count of unkeyed frames")
    outbound = new_sa(0x2002)
    tunnel.run(tunnel.backend.install_outbound(PEER.number, outbound, tunnel.peer.endpoint))
    tunnel.assert_next_on_wan_is_a_fresh_frame(outbound)


@pytest.mark.parametrize("version", [4, 6])
def test_hip_packets_pass_both_ways_on_the_esp_port(namespaces, tmp_path, version):
    near, far = namespaces
    agent, peer = Agent(near, tmp_path), ScapyPeer(far, version)
    agent.run(agent.attach())
    packet = os.urandom(2048)
    agent.loop.call_soon_threadsafe(agent.backend.send_hip, packet, peer.endpoint)
    datagram, source = peer.socket.recvfrom(4096)
    assert (datagram, source[1]) == (MARKER + packet, HIP_PORT)
    peer.send(datagram)
    assert wait_until(lambda: agent.hip, "the HIP packet") == [
        (packet, Endpoint(ip_address(FAR[version]), HIP_PORT))
    ]


def test_an_agent_that_reads_nothing_does_not_stall_traffic(tunnel):
    tunnel.run(tunnel.backend.detach())
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as hip,
        socket.socket(socket.AF_UNIX) as control,
    ):
        hip.connect(str(tunnel.agent.run_dir / "engine-hip.sock"))
        control.connect(str(tunnel.agent.run_dir / "engine.sock"))
        control.sendall(b'{"op": "status"}\n' * 3000)
        for _ in range(20):
            for _ in range(100):
                tunnel.peer.send(MARKER + bytes(1000))
            tunnel.assert_next_on_tap_is_a_fresh_frame()
        assert hip.recv(2000).endswith(bytes(1000))
    tunnel.run(tunnel.agent.attach())
    assert tunnel.agent.drops().unsent > 0
    tunnel.peer.send(MARKER + b"fresh")
    assert [packet for packet, _ in wait_until(lambda: tunnel.agent.hip, "a HIP packet")] == [b"fresh"]


def test_the_program_explains_itself():
    wrong = subprocess.run(
        [engine_process.find_program(), "--wrong"], capture_output=True, text=True, check=False
    )
    assert (wrong.returncode, wrong.stderr.splitlines()[0]) == (2, "usage: hipwan-esp RUN_DIR")
