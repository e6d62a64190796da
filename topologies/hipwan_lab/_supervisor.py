"""The process that holds a lab's Mininet. It is run, never imported.

It is the first process of new PID, mount and network namespaces, and all that the lab makes lives in those.
When it ends, for whatever reason, the kernel removes every process, interface and mount of the lab.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from mininet.link import Link
from mininet.net import Mininet
from mininet.node import Node

from hipwan_channel import decode
from hipwan_lab._lab import Folder
from hipwan_lab._layout import CONSOLE_ADDRESS, SUPERVISOR, WEB_PORT, Layout
from hipwan_lab._relay import relay_forever


class _Network:
    def __init__(self, folder: Folder, layout: Layout) -> None:
        # Mininet would otherwise raise sysctls for the whole machine, and never lower them.
        Mininet.inited = True
        self._mininet = Mininet(controller=None, build=False)
        self._folder = folder
        self._nodes = {node.name: self._new_node(node.name) for node in layout.nodes}
        for cable in layout.cables:
            a, b = cable.a, cable.b
            names = {"intfName1": a.interface, "intfName2": b.interface}
            down = {"params1": {"up": None}, "params2": {"up": None}}
            Link(self._nodes[a.node], self._nodes[b.node], **names, **down)
        self._publish()

    def empty(self, name: str) -> None:
        """Move a node's cables to a new namespace. All that its kernel knew stays behind in the old one."""
        old, new = self._nodes[name], self._new_node(name)
        # A move may have laid another since the start.
        cables = decode(Layout, self._folder.layout.read_bytes()).cables
        for plug in (plug for cable in cables for plug in (cable.a, cable.b) if plug.node == name):
            old.cmd(f"ip link set {plug.interface} netns {new.pid}")
        self._nodes[name] = new
        self._publish()
        old.terminate()

    def _new_node(self, name: str) -> Any:
        # Mininet puts the name on a shell's command line, so ours stay out of it.
        label = f"n{len(self._mininet.hosts)}"
        return self._mininet.addHost(label, cls=Node, ip=None, inNamespace=name != SUPERVISOR)

    def _publish(self) -> None:
        draft = self._folder.pids.with_suffix(".new")
        draft.write_text(json.dumps({name: node.pid for name, node in self._nodes.items()}))
        draft.replace(self._folder.pids)


def _supervise(folder: Folder, control: socket.socket, web: socket.socket) -> None:
    layout = decode(Layout, folder.layout.read_bytes())
    (folder.path / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    for name in (folder.hosts.name, "resolv.conf"):
        if Path("/etc", name).exists():
            subprocess.run(["mount", "--bind", folder.path / name, f"/etc/{name}"], check=True)
    network = _Network(folder, layout)
    threading.Thread(target=relay_forever, args=(web, (str(CONSOLE_ADDRESS), WEB_PORT)), daemon=True).start()
    while True:
        with control.accept()[0] as client:
            if name := client.recv(256).decode():
                network.empty(name)


def main() -> None:
    folder = Folder(Path(sys.argv[1]))
    web = socket.socket(fileno=int(sys.argv[2]))
    web.set_inheritable(False)
    # Whoever connects is told by the kernel which process listens, so no stale PID is ever trusted.
    control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    control.bind(str(folder.control))
    control.listen(128)
    if (child := os.fork()) == 0:
        _supervise(folder, control, web)
    # The first process must reap orphans, which would confuse Mininet's own waiting.
    while os.wait()[0] != child:
        pass


if __name__ == "__main__":
    main()
