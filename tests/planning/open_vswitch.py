"""A real Open vSwitch with dummy ports, in a network namespace of its own."""

import asyncio
import json
import os
import socket
import subprocess
from contextlib import asynccontextmanager

from hipwan_controller._openflow.app import HipwanApp
from hipwan_controller._openflow.connection import OpenFlowConnection
from hipwan_controller._openflow.programming import FlowTables
from tests.waiting import wait_until

BRIDGE = "br0"


class OpenVswitch:
    def __init__(self, cleanup, directory):
        self._cleanup, self._directory = cleanup, directory
        self._environment = {**os.environ, "OVS_RUNDIR": str(directory)}
        self._run("ovsdb-tool", "create", directory / "conf.db")
        self._daemon("ovsdb-server", directory / "conf.db", f"--remote=punix:{directory}/db.sock")
        wait_until((directory / "db.sock").exists, "ovsdb-server")
        self.vsctl("--no-wait", "init", "--", "set", "Open_vSwitch", ".", "other_config:vlan-limit=2")
        self._daemon("ovs-vswitchd", "--enable-dummy", "--disable-system", "--disable-system-route")
        settings = ("datapath_type=dummy", "fail_mode=secure", "protocols=OpenFlow10,OpenFlow14")
        self.vsctl("add-br", BRIDGE, "--", "set", "Bridge", BRIDGE, *settings)
        self._control = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        self._control.settimeout(30)
        self._control.connect(str(directory / "ovs-vswitchd.ctl"))

    def vsctl(self, *arguments):
        return self._run("ovs-vsctl", "--timeout=30", *arguments)

    def ofctl(self, *arguments, stdin=None):
        return self._run("ovs-ofctl", "-OOpenFlow14", *arguments, stdin=stdin)

    def appctl(self, command, *arguments):
        """What `ovs-appctl` does, without a process for each call."""
        self._control.sendall(json.dumps({"id": 0, "method": command, "params": arguments}).encode())
        received = b""
        while chunk := self._control.recv(1 << 20):
            received += chunk
            try:
                answer = json.loads(received)
            except ValueError:
                continue
            assert not answer["error"], answer["error"]
            return answer["result"]
        raise AssertionError("ovs-vswitchd has ended")

    def clear(self):
        self.ofctl("del-flows", BRIDGE)
        self.ofctl("del-meters", BRIDGE)

    def program(self, *programs):
        """Load each program in turn over one new connection, and return the kinds of message that took."""

        async def load():
            async with self._connected() as connection:
                tables = FlowTables(connection)
                for program in programs:
                    await tables.program(program)
                return connection.sent

        return asyncio.run(load())

    @asynccontextmanager
    async def _connected(self):
        streams = await asyncio.open_unix_connection(self._directory / f"{BRIDGE}.mgmt")
        connection, admitted = _RecordingConnection(*streams, BRIDGE), asyncio.Event()
        serving = asyncio.create_task(HipwanApp(lambda *_: admitted.set()).serve(connection))
        try:
            await asyncio.wait_for(admitted.wait(), 30)
            yield connection
        finally:
            connection.abort()
            await serving

    def _run(self, *command, stdin=None):
        done = subprocess.run(
            command, input=stdin, env=self._environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _daemon(self, name, *arguments):
        options = (f"--unixctl={self._directory}/{name}.ctl", "-vconsole:warn")
        command = ("unshare", "--map-root-user", "--net", name, *arguments, *options)
        process = self._cleanup.enter_context(subprocess.Popen(command, env=self._environment))
        self._cleanup.callback(process.kill)


class _RecordingConnection(OpenFlowConnection):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sent = set()

    def _send(self, messages):
        self.sent.update(type(message).__name__ for message in messages)
        super()._send(messages)
