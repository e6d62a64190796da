"""Switching nodes on and off."""

import shutil
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from hipwan_lab import _hindrances, _open_vswitch, _ospf, _rest, _translation, _uplinks
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import CLIENT_LAN, CONTROLLER, DELAY_LINE, UPLINK, WAN, WEB_PORT, Kind, Layout, Node

# Generous, since an emulated machine is some twenty times slower than a real one.
PATIENCE = 240.0

_THROUGH_DELAY_LINE = f"""
route add default dev {DELAY_LINE} table 100
rule add priority 100 iif {DELAY_LINE} lookup main
rule add priority 101 iif lo lookup main
rule add priority 102 lookup 100
"""
_ROUTING = "net.ipv4.ip_forward=1 net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0"
# An uplink works at once, also one that is plugged in later.
_IPV6_UPLINKS = " ".join(f"net.ipv6.conf.{name}.accept_dad=0" for name in ("all", "default", UPLINK))
# A host's link-local address works at once, and like a router it keeps the addresses behind it out of ARP.
_HOST = "net.ipv6.conf.all.accept_dad=0 net.ipv6.conf.eth0.accept_dad=0 net.ipv4.conf.all.arp_announce=2"


def start(lab: Lab, name: str) -> None:
    node = _switchable(lab, name)
    if not is_off(lab, name):
        raise LabError(f"{name} is running; `hipwan-lab stop {name}` first")
    _off_marker(lab, name).unlink()
    power_up(lab, node)
    if node.kind is Kind.SWITCH:
        start_agent(lab, name)
    elif node.kind is Kind.CLIENT:
        start_client(lab, name)
    elif node.kind is Kind.CONTROLLER:
        await_controller(lab)


def stop(lab: Lab, name: str) -> None:
    """Pull the cables first, so that no dying process gets to say goodbye."""
    _switchable(lab, name)
    network = (lab.namespaces(name) / "net").readlink()
    with lab.folder.call() as supervisor:
        supervisor.send(name.encode())
        supervisor.recv(1)
    while doomed := lab.processes_in(network):
        for pid in doomed:
            lab.kill(pid)
    shutil.rmtree(lab.disk(name) / "run", ignore_errors=True)
    _off_marker(lab, name).touch()


def is_off(lab: Lab, name: str) -> bool:
    return _off_marker(lab, name).exists()


def power_up(lab: Lab, node: Node) -> None:
    """Bring up a node's interfaces, and all that it runs except an agent."""
    (lab.disk(node.name) / "run").mkdir(parents=True, exist_ok=True)
    layout = lab.layout
    if node.uplink and 6 in layout.versions:
        lab.run(node.name, ["sysctl", "-qew", *_IPV6_UPLINKS.split()])
    if node.kind is Kind.ROUTER:
        ipv6 = ["net.ipv6.conf.all.forwarding=1"] if 6 in layout.versions else []
        lab.run(node.name, ["sysctl", "-qw", *_ROUTING.split(), *ipv6])
    elif node.kind is Kind.HOST:
        lab.run(node.name, ["sysctl", "-qew", *_HOST.split()])
    elif node.kind is Kind.FITTING:
        lab.run(
            node.name, ["sysctl", "-qew", *(f"net.ipv6.conf.{x}.disable_ipv6=1" for x in ("all", "default"))]
        )
    lab.ip(node.name, [*node.setup, *node.default_routes, *_uplinks.connect(layout, node.name)])
    translate(lab, layout, node.name)
    _ospf.start(lab, node.name)
    if node.name == WAN and layout.delay_us:
        _start_delay_line(lab, layout)
    if node.name == WAN:
        _hindrances.enforce(lab, None, layout)
    if node.kind in (Kind.SWITCH, Kind.CLIENT):
        _open_vswitch.start(lab, node.name)
    elif node.kind is Kind.CONTROLLER:
        start_controller(lab)


def translate(lab: Lab, layout: Layout, name: str) -> None:
    """Give a node the NAT rules, if any, that it has in this layout."""
    if _translation.translates(layout, name):
        try:
            lab.run(name, ["nft", "-f", "-"], _translation.ruleset(layout, name))
        except LabError as error:
            raise LabError(f"{error}; NATs and endpoints need nftables' NAT for the inet family") from error


def _start_delay_line(lab: Lab, layout: Layout) -> None:
    settings = f"up mtu {layout.mtu} txqueuelen 10000"
    lab.ip(WAN, [f"tuntap add dev {DELAY_LINE} mode tun", f"link set {DELAY_LINE} {settings}"])
    for version in layout.versions:
        lab.run(WAN, ["ip", f"-{version}", "-batch", "-"], _THROUGH_DELAY_LINE)
    lab.spawn(WAN, [sys.executable, "-m", "hipwan_lab._delay", DELAY_LINE, str(layout.delay_us)], "delay.log")


def start_controller(lab: Lab) -> None:
    options = ["--data", str(lab.disk(CONTROLLER) / "data"), "--web-port", str(WEB_PORT)]
    options += [f"--advertise={address}" for address in lab.layout.node(CONTROLLER).addresses]
    lab.spawn(CONTROLLER, ["hipwan", "serve", *options], "controller.log")


def start_agent(lab: Lab, switch: str, wrapper: Sequence[str] = ()) -> None:
    command = ["hipwan-agent", "run", "--datapath", lab.layout.node(switch).datapath]
    lab.spawn(switch, [*wrapper, *command], "agent.log")


def start_client(lab: Lab, name: str) -> None:
    sides = ["--outside", UPLINK, "--inside", CLIENT_LAN, "--datapath", lab.layout.node(name).datapath]
    lab.spawn(name, ["hipwan-agent", "tokens", "run", *sides], "agent.log")


def await_controller(lab: Lab) -> None:
    def awaited() -> str | None:
        check_running(lab, CONTROLLER, "hipwan", "controller.log")
        try:
            _rest.call(lab, "GET", "status")
        except OSError as error:
            return f"the controller does not answer ({error}); see {lab.disk(CONTROLLER) / 'controller.log'}"
        return None

    wait_for(awaited)


def check_running(lab: Lab, node: str, command: str, log: str) -> None:
    # A process shows no command line for an instant as it starts another program.
    for _ in range(3):
        if any(f"{command} " in line for line in lab.processes(node).values()):
            return
        time.sleep(0.1)
    last_words = (lab.disk(node) / log).read_text().strip().rpartition("\n")[2]
    raise LabError(f"{command} ended in {node}: {last_words.removeprefix('Error: ')}")


def end_program(lab: Lab, node: str, argument: str, signal_number: int) -> None:
    """Ask what runs in a node with this argument to end, and wait until it has."""
    pids = {pid for pid, line in lab.processes(node).items() if argument in line}
    for pid in pids:
        lab.kill(pid, signal_number)
    wait_for(
        lambda: next(
            (f"{line}has not ended" for pid, line in lab.processes(node).items() if pid in pids), None
        )
    )


def wait_for(awaited: Callable[[], str | None]) -> None:
    """Poll until `awaited` has nothing left to name."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.05
    while missing := awaited():
        if time.monotonic() > deadline:
            raise LabError(f"after {PATIENCE:.0f} s, {missing}")
        time.sleep(pause := min(1.0, pause * 1.1))


def _switchable(lab: Lab, name: str) -> Node:
    node = lab.layout.node(name)
    if node.kind in (Kind.ROUTER, Kind.FITTING):
        raise LabError(f"{name} has no power switch; use `hipwan-lab cut` to break the WAN")
    return node


def _off_marker(lab: Lab, name: str) -> Path:
    return lab.disk(name) / "off"
