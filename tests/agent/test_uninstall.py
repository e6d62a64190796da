"""`hipwan-agent uninstall` on a machine that others use too. A lab test takes it off a switch in service."""

import asyncio
import json
import subprocess
import sys
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from hipwan_agent._home import Home
from hipwan_agent._mtu import route
from hipwan_agent._mtu.notes import PathNotes
from hipwan_agent._ovs.settings import Settings
from hipwan_channel import Datapath, LanPort, Wiring
from hipwan_hip import Endpoint
from tests.agent.engine_rig import needs_root
from tests.agent.kernel_rig import Agent, EngineAgent, Namespace, fresh_sa, peer
from tests.planning.open_vswitch import OpenVswitch

pytestmark = needs_root

FAR = ip_address("192.0.2.2")


class Machine(Namespace):
    def __init__(self, cleanup):
        super().__init__(cleanup)
        self.folder = Path(cleanup.enter_context(TemporaryDirectory()))
        self.home = Home(self.folder / "data", self.folder / "run")
        self.ip(
            "link set lo up",
            "link add wan type veth peer name far",
            "address add 192.0.2.1/24 dev wan",
            "link set wan up",
            "link set far up",
        )

    def uninstall(self, *options):
        folders = ("--data", self.home.state, "--run-dir", self.home.run)
        words = [Path(sys.executable).with_name("hipwan-agent"), *folders, "uninstall", "--json", *options]
        return self.do(subprocess.run, words, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def removed(self, *options):
        done = self.uninstall(*options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["removed"]


@pytest.fixture
def machine(monkeypatch):
    with ExitStack() as cleanup:
        machine = Machine(cleanup)
        monkeypatch.setenv("OVS_RUNDIR", str(machine.folder))
        yield machine


def test_a_machine_that_never_ran_is_left_as_it_is(machine):
    assert machine.removed("--purge") == []
    assert list(machine.folder.iterdir()) == []


def test_other_bridges_stay_and_shared_settings_are_as_they_were(machine):
    def state():
        settings = ovs.vsctl("get", "Open_vSwitch", ".", "other_config", "external_ids")
        return settings, ovs.vsctl("get-ssl"), ovs.vsctl("list-br"), ovs.vsctl("list-ports", "br0")

    ovs = OpenVswitch(machine.cleanup, machine.folder)
    ovs.vsctl("set", "Open_vSwitch", ".", "other_config:max-idle=7000", "--", "set-ssl", "/k", "/c", "/ca")
    ovs.vsctl("add-port", "br0", "theirs", "--", "set", "Interface", "theirs", "type=dummy")
    before = state()
    for _ in range(2):
        asyncio.run(Settings(machine.home, Datapath.USERSPACE, 1, "machine").enforce())
        ovs.vsctl("set", "Open_vSwitch", ".", "other_config:max-idle=5")
    ovs.vsctl("set", "Open_vSwitch", ".", "other_config:max-idle=1000")
    assert all(now != then for now, then in zip(state()[:3], before, strict=False))

    assert "the bridge hipwan0" in machine.removed()
    assert state() == before


def test_identity_goes_only_with_purge_and_others_files_never(machine):
    machine.home.state.mkdir()
    for name in ("identity.pem", "enrolment.json", "flows.json", "notes.txt"):
        (machine.home.state / name).write_text("{}")
    machine.removed()
    assert sorted(f.name for f in machine.home.state.iterdir()) == [
        "enrolment.json",
        "identity.pem",
        "notes.txt",
    ]
    machine.removed("--purge")
    assert [f.name for f in machine.home.state.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("backend", ["userspace", pytest.param("kernel", marks=pytest.mark.kernel)])
def test_the_data_path_goes_even_without_open_vswitch_and_others_tunnels_stay(machine, backend):
    def state():
        links = [link["ifname"] for link in json.loads(machine.run("ip -json link"))]
        ipsec = machine.run("ip xfrm state") + machine.run("ip xfrm policy")
        return (
            links,
            ipsec,
            machine.run("nft list tables"),
            machine.run("ss -Hlun"),
            machine.do(route.mtu_towards, FAR),
        )

    machine.run("nft add table ip theirs")
    machine.ip("xfrm policy add src 10.0.0.1 dst 10.0.0.2 proto udp dport 4789 dir out action block")
    if backend == "kernel":
        machine.ip(
            "xfrm state add src 192.0.2.1 dst 192.0.2.7 proto esp spi 0x777 reqid 2 mode tunnel"
            f" aead rfc4106(gcm(aes)) 0x{'11' * 20} 128"
        )
    before = state()
    agent = (Agent if backend == "kernel" else EngineAgent)(machine, machine.home.run).attach()
    agent.set_peers(peer(1).lsi, [peer(2)])
    agent.install_inbound(2, fresh_sa(), Endpoint(FAR, 10500))
    agent.install_outbound(2, fresh_sa(), Endpoint(FAR, 10500))
    agent.detach()
    machine.run("nft add table ip hipwan")
    machine.do(route.set_mtu, FAR, 1300)
    PathNotes(machine.home.run).note_route(FAR, narrowed=True)
    machine.home.save_wiring(Wiring(lsi=peer(1).lsi, ports=(LanPort(interface="gone", ofport=1),)))

    done = machine.uninstall()
    assert (done.returncode, state()) == (1, before)
    assert "but not the bridge hipwan0: cannot reach ovsdb-server" in done.stderr
