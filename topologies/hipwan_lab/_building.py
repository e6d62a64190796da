"""Bringing a lab up, as an installer would: controller, intent, a token for each switch, agents."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

from hipwan_lab import _ospf, _power, _remote_users, _rest
from hipwan_lab._error import LabError
from hipwan_lab._lab import Folder, Lab, search_path
from hipwan_lab._layout import CONTROLLER, WEB_PORT, Layout

_PACKAGES = {
    "mnexec": "mininet",
    "ovs-vswitchd": "openvswitch-switch",
    "ip": "iproute2",
    "nft": "nftables",
    "sysctl": "procps",
    "nsenter": "util-linux",
}


def build(
    folder: Folder,
    layout: Layout,
    filename: str,
    intent: bytes,
    before_agents: Callable[[Lab], None] = lambda _: None,
) -> Lab:
    """Return once traffic flows. A lab that fails on the way is removed."""
    require(_PACKAGES)
    if layout.ospf_switches:
        _ospf.require()
    name = folder.path.name
    with folder.locked() as ours:
        if not ours:
            raise LabError(f'another command is starting or removing lab "{name}"; wait, or set HIPWAN_LAB')
        if folder.supervisor() is not None:
            raise LabError(f'lab "{name}" is already up; `hipwan-lab down` it, or set HIPWAN_LAB')
        folder.clear()
        folder.path.mkdir(mode=0o700)
        try:
            lab = _wire(folder, layout)
            switches = _install(lab, filename, intent)
            _remote_users.sign_in(lab)
            before_agents(lab)
            for switch in switches:
                _power.start_agent(lab, switch)
            _power.wait_for(lambda: unfinished(lab))
        except BaseException:
            folder.clear()
            raise
    return lab


def require(packages: dict[str, str]) -> None:
    """`packages` names the Debian package of each command."""
    missing = {tool: name for tool, name in packages.items() if not shutil.which(tool, path=search_path())}
    if missing:
        raise LabError(f"the lab needs {', '.join(missing)}; apt install {' '.join(missing.values())}")


def _wire(folder: Folder, layout: Layout) -> Lab:
    folder.save(layout)
    with _loopback_listener() as web, folder.log.open("w") as log:
        folder.port.write_text(str(web.getsockname()[1]))
        namespaces = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
        program = [sys.executable, "-m", "hipwan_lab._supervisor", str(folder.path), str(web.fileno())]
        supervisor = subprocess.Popen(
            [*namespaces, *program],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={**os.environ, "PATH": search_path()},
            pass_fds=[web.fileno()],
            start_new_session=True,
        )

    def awaited() -> str | None:
        if supervisor.poll() is not None:
            last_words = folder.log.read_text().strip().rpartition("\n")[2]
            raise LabError(f"Mininet could not build the network: {last_words}")
        return None if folder.pids.exists() else "Mininet has not built the network"

    try:
        _power.wait_for(awaited)
    except BaseException:
        supervisor.kill()
        raise
    return Lab(folder)


def _loopback_listener() -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", WEB_PORT))
    except OSError:
        return socket.create_server(("127.0.0.1", 0))


def _install(lab: Lab, filename: str, intent: bytes) -> list[str]:
    """Return the switches of the intent, enrolled. Any other in the layout is left as a spare."""
    # The controller is the slowest to start.
    nodes = sorted(lab.layout.nodes, key=lambda node: node.name != CONTROLLER)
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        list(pool.map(lambda node: _power.power_up(lab, node), nodes))
        _power.await_controller(lab)
        _power.wait_for(lambda: _ospf.unconverged(lab))
        _rest.call(lab, "PUT", f"intent?filename={quote(filename)}", intent)
        switches = [switch["name"] for switch in _rest.call(lab, "GET", "status")["switches"]]
        list(pool.map(lambda switch: enrol(lab, switch), switches))
    return switches


def enrol(lab: Lab, switch: str) -> None:
    token = _rest.call(lab, "POST", f"switches/{switch}/tokens")["token"]
    lab.run(switch, ["hipwan-agent", "enroll", token])


def unfinished(lab: Lab) -> str | None:
    """What keeps traffic from flowing, if anything."""
    status = _rest.call(lab, "GET", "status")
    for switch in status["switches"]:
        if not switch["online"]:
            _power.check_running(lab, switch["name"], "hipwan-agent", "agent.log")
    lacks = [
        f"{s['name']} is not programmed" for s in status["switches"] if s["revision"] != status["revision"]
    ]
    lacks += [f"tunnel {t['a']}-{t['b']} is {t['state']}" for t in status["tunnels"] if t["state"] != "up"]
    spokes = [s for s in status["switches"] if s["hubs"] and _has_tunnel(status, s["name"], s["hubs"][0])]
    lacks += [f"{s['name']} has chosen no hub" for s in spokes if not s["active_hub"]]
    lacks += filter(None, (_undecided(lab, switch["name"]) for switch in status["switches"]))
    lacks += _remote_users.unready(lab)
    alarms = [f"{alarm['switch']}: {alarm['message']}" for alarm in status["alarms"]]
    return "; ".join(alarms + lacks) if lacks else None


def _has_tunnel(status: dict[str, Any], a: str, b: str) -> bool:
    return any({tunnel["a"], tunnel["b"]} == {a, b} for tunnel in status["tunnels"])


def _undecided(lab: Lab, switch: str) -> str | None:
    if not (status := lab.agent_status(switch)):
        return f"the agent of {switch} has not started"
    return f"{switch} has ports that still listen" if status["listening"] else None
