"""A lab, driven by the commands that an operator has."""

import ctypes
import itertools
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from ipaddress import ip_interface
from pathlib import Path

import pytest

from hipwan_channel import LocalTable
from hipwan_lab import _power, _rest
from hipwan_lab._error import LabError
from hipwan_lab._lab import Folder, Lab
from tests.waiting import wait_until

TOPOLOGIES = Path(__file__).parents[2] / "topologies"
DEMO = TOPOLOGIES / "demo.yaml"
# Enough for an emulated machine that shares its cores.
PATIENCE = int(os.environ.get("HIPWAN_TEST_PATIENCE", "180"))
KERNEL_IS_LONG = ["userspace", pytest.param("kernel", marks=[pytest.mark.kernel, pytest.mark.long])]

_COMMANDS = Path(sys.executable).parent
_numbers = itertools.count()


class RunningLab:
    def __init__(self, file, datapath="userspace"):
        self.name = f"test-{os.getpid()}-{next(_numbers)}"
        self.folder = Folder.named(self.name)
        self._up = ("up", file, "--datapath", datapath, "--json")

    def __enter__(self):
        self.facts = json.loads(self.command(*self._up).stdout)
        self.lab = Lab(self.folder)
        return self

    def __exit__(self, *_error):
        self.command("down")

    def command(self, *words, check=True):
        return _run([_COMMANDS / "hipwan-lab", *words], {"HIPWAN_LAB": self.name}, check)

    def hipwan(self, *words, check=True):
        return _run([_COMMANDS / "hipwan", *words], self.lab.credentials(), check)

    def run(self, node, *words):
        return self.lab.run(node, [str(word) for word in words])

    def ip(self, node, *commands):
        self.lab.run(node, ["ip", "-batch", "-"], "".join(f"{command}\n" for command in commands))

    @contextmanager
    def routed_host(self, host, *addresses):
        """Give a host these addresses, each with a default route by the first of its subnet."""
        self.run(host, "sysctl", "-w", "net.ipv6.conf.eth0.disable_ipv6=0")
        gateways = [ip_interface(address).network[1] for address in addresses]
        self.ip(host, *(f"address add {a} dev eth0{' nodad' * (':' in a)}" for a in addresses))
        self.ip(host, *(f"route add default via {gateway}" for gateway in gateways))
        try:
            yield
        finally:
            self.ip(host, *(f"route del default via {gateway}" for gateway in gateways))
            self.ip(host, *(f"address del {address} dev eth0" for address in addresses))

    def apply(self, text):
        """Set the intent, and wait until every online switch runs it."""
        revision = _rest.call(self.lab, "PUT", "intent", text.encode())["revision"]

        def applied():
            return all(s["revision"] == revision for s in self.status()["switches"] if s["online"])

        wait_until(applied, f"revision {revision}", PATIENCE)
        self._await_gates()

    def status(self):
        return _rest.call(self.lab, "GET", "status")

    def ask(self, method, path):
        """Call a route that a switch must answer, for which an emulated one may need several tries."""

        def answered():
            try:
                return _rest.call(self.lab, method, path)
            except LabError as error:
                if "did not answer" not in str(error):
                    raise
                return None

        return wait_until(answered, f"an answer to {method} {path}", PATIENCE)

    def switch(self, name):
        return next(switch for switch in self.status()["switches"] if switch["name"] == name)

    def tunnel(self, a, b):
        return next(t["state"] for t in self.status()["tunnels"] if {t["a"], t["b"]} == {a, b})

    def alarms(self, kind):
        return [alarm for alarm in self.status()["alarms"] if alarm["kind"] == kind]

    def settle(self):
        def settled():
            status = self.status()
            switches = all(s["online"] and s["revision"] == status["revision"] for s in status["switches"])
            return switches and all(tunnel["state"] == "up" for tunnel in status["tunnels"])

        wait_until(settled, "every switch and tunnel to be up", PATIENCE)
        self._await_gates()

    def _await_gates(self):
        def decided():
            online = (self.agent_status(s["name"]) for s in self.status()["switches"] if s["online"])
            return all(status and not status["listening"] for status in online)

        wait_until(decided, "every LAN port to have listened", PATIENCE)

    def agent_status(self, switch):
        """What `hipwan-agent status` would show, without the cost of starting it."""
        try:
            return json.loads((self.lab.disk(switch) / "run/status.json").read_text())
        except FileNotFoundError:
            return None

    def wiring(self, switch):
        return json.loads((self.lab.disk(switch) / "data/wiring.json").read_text())

    def flows(self, switch, *selection):
        return self.run(
            switch, "ovs-ofctl", "-OOpenFlow14", "dump-flows", "hipwan0", *selection
        ).splitlines()[1:]

    def planned_flows(self, switch):
        return sorted(
            self.run(
                switch,
                "ovs-ofctl",
                "-OOpenFlow14",
                "--no-stats",
                "dump-flows",
                "hipwan0",
                f"cookie=0/{1 << 63}",
            ).splitlines()
        )

    def knows(self, switch, mac):
        return bool(self.flows(switch, f"table={LocalTable.PLACES:d},metadata=0x{mac.hex()}/0xffffffffffff"))

    def log(self, node, name):
        return (self.lab.disk(node) / name).read_text()

    def kill(self, node, program):
        """Kill one program of a node, and leave the node running."""

        def pids():
            return [pid for pid, line in self.lab.processes(node).items() if program in line]

        doomed = set(pids())
        assert doomed, f"{program} is not running in {node}"
        for pid in doomed:
            self.lab.kill(pid)
        wait_until(lambda: doomed.isdisjoint(self.lab.processes(node)), f"{program} to end")

    def stop(self, *nodes):
        for node in nodes:
            _power.stop(self.lab, node)

    def start(self, *nodes):
        """Start those of the nodes that are off."""
        for node in nodes:
            if (self.lab.disk(node) / "off").exists():
                _power.start(self.lab, node)

    def start_agent(self, switch):
        _power.start_agent(self.lab, switch)

    def start_controller(self):
        _power.start_controller(self.lab)
        _power.await_controller(self.lab)

    def address(self, node):
        return str(self.lab.layout.node(node).address)

    def socket(self, node, *kind):
        """A socket stays in the namespace where it was made."""
        with self.inside(node):
            return socket.socket(*kind)

    @contextmanager
    def inside(self, node):
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            (self.lab.namespaces(node) / "net").open() as away,
        ):
            _enter(away)
            try:
                yield
            finally:
                _enter(home)


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "setns")


def _run(words, environment, check):
    words = [str(word) for word in words]
    done = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True, timeout=900)
    assert not (check and done.returncode), f"{' '.join(words)}: {done.stderr}"
    return done
