"""The bridge of a user's switch. No controller has a say in it."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hipwan_agent import _links
from hipwan_agent._error import AgentError
from hipwan_agent._ovs.database import Command, as_list, quoted, select, transact
from hipwan_agent._ovs.sockets import mend_sockets
from hipwan_agent._ovs.tools import run
from hipwan_agent._tokens import client_flows
from hipwan_channel import Datapath, Service

BRIDGE = "hipwan-tokens"
SLOW_PATH = "hipwan-first"

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Sides:
    outside: str
    inside: str
    is_internal: bool
    """`inside` is to be made, for this machine's own traffic."""

    @property
    def cabled(self) -> list[str]:
        return [self.outside] if self.is_internal else [self.outside, self.inside]


async def build(sides: Sides, datapath: Datapath) -> None:
    """What is already right is not touched. Without flows the bridge is a plain switch."""
    owners, links = await _owners(), await asyncio.to_thread(_links.survey)
    _check(sides, owners, links)
    # Open vSwitch holds an interface open that has an address, and would keep it without TSO.
    for name in sides.cabled:
        _links.silence(name)
    if datapath is Datapath.USERSPACE:
        # Without it, ping passes and TCP does not. It is read when a port is opened.
        await transact(["set", "Open_vSwitch", ".", "other_config:userspace-tso-enable=true"])
    strays = [name for name, bridge in owners.items() if bridge == BRIDGE != name]
    strays = [name for name in strays if name not in (sides.outside, sides.inside, SLOW_PATH)]
    await transact(
        *(["del-port", BRIDGE, name] for name in strays), *_layout(sides, datapath, links[sides.outside].mac)
    )
    for name in strays:
        _links.release(name)
    links = await asyncio.to_thread(_links.survey)
    for name in (sides.outside, sides.inside, SLOW_PATH):
        if name not in links:
            raise AgentError(f"Open vSwitch could not make {name}; `hipwan-agent doctor` may say why")
        if name == SLOW_PATH:
            _links.silence(name)
        await asyncio.to_thread(_links.bring_up, links[name])
    if datapath is Datapath.USERSPACE:
        try:
            mend_sockets((), sides.cabled)
        except (OSError, ValueError) as error:
            _log.warning("cannot enlarge Open vSwitch's sockets, so TCP will be slow: %s", error)


async def program(services: Sequence[Service]) -> None:
    if "meter=1" not in await _ofctl("dump-meters", BRIDGE):
        await _ofctl("add-meter", BRIDGE, client_flows.METER)
    # Or a fragmented packet would show no ports.
    await run("ovs-ofctl", "-OOpenFlow10", "set-frags", BRIDGE, "nx-match")
    lines = "".join(f"{flow}\n" for flow in client_flows.flows(services))
    await _ofctl("--bundle", "replace-flows", BRIDGE, "-", stdin=lines)


async def remove() -> bool:
    ports = [name for name, bridge in (await _owners()).items() if bridge == BRIDGE]
    if ports:
        await transact(["del-br", BRIDGE])
    for name in ports:
        _links.release(name)
    return bool(ports)


def _check(sides: Sides, owners: Mapping[str, str], links: Mapping[str, _links.Link]) -> None:
    """Bridging an interface that is in use would cut the machine off."""
    for name in sides.cabled:
        if name not in links:
            raise AgentError(f"there is no interface {name}; `ip link` lists them")
        if (
            cause := f"it belongs to {owners[name]}"
            if owners.get(name, BRIDGE) != BRIDGE
            else links[name].in_use
        ):
            raise AgentError(f"{name} cannot be bridged, since {cause}; remove that, or name another")
    if sides.is_internal and sides.inside in links and owners.get(sides.inside) != BRIDGE:
        raise AgentError(f"there is already an interface {sides.inside}; give --internal a new name")


def _layout(sides: Sides, datapath: Datapath, outside_mac: str) -> list[Command]:
    kind = "system" if datapath is Datapath.KERNEL else "netdev"
    # The network beyond goes on seeing the address that it knows, as Wi-Fi and many providers demand.
    own = ["type=internal", f"mac={quoted(outside_mac)}"] if sides.is_internal else ["type=system"]
    commands: list[Command] = [
        ["--may-exist", "add-br", BRIDGE],
        ["set", "Bridge", BRIDGE, f"datapath_type={kind}", "fail_mode=standalone"],
    ]
    for name, number, columns in (
        (sides.outside, client_flows.OUTSIDE, ["type=system"]),
        (sides.inside, client_flows.INSIDE, own),
        (SLOW_PATH, client_flows.AGENT, ["type=internal"]),
    ):
        commands.append(["--may-exist", "add-port", BRIDGE, name])
        commands.append(["set", "Interface", name, f"ofport_request={number}", *columns])
    return commands


async def _owners() -> dict[str, str]:
    """The bridge of each port."""
    bridges, ports = await select(Bridge=("name", "ports"), Port=("_uuid", "name"))
    names = {port["_uuid"]: port["name"] for port in ports}
    return {names[uuid]: bridge["name"] for bridge in bridges for uuid in as_list(bridge["ports"])}


async def _ofctl(*arguments: str, stdin: str = "") -> str:
    return await run("ovs-ofctl", "-OOpenFlow14", *arguments, stdin=stdin)
