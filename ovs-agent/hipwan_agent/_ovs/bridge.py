"""The agent's own bridge. Other bridges on the machine are left alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from hipwan_agent._home import Home
from hipwan_agent._ovs.database import Command, Row, as_map, quoted, select, transact
from hipwan_agent._ovs.tools import run
from hipwan_channel import Datapath

BRIDGE = "hipwan0"

_COLUMNS = ("name", "type", "options", "ofport_request", "bfd", "mac", "mtu_request", "error")


@dataclass(frozen=True)
class Attachment:
    """One port of the bridge."""

    name: str
    ofport: int
    type: str = "system"
    options: Mapping[str, str] = field(default_factory=dict)
    bfd: Mapping[str, str] = field(default_factory=dict)
    mac: str | None = None
    mtu: int | None = None


@dataclass(frozen=True)
class Attached:
    """The ports that Open vSwitch has now."""

    own: Mapping[str, Attachment]
    errors: Mapping[str, str]
    """Why an own port is not working."""
    foreign: Mapping[str, str]
    """The bridge of each port that is not ours."""


async def create(home: Home, datapath: Datapath, datapath_id: int) -> None:
    """Make the bridge if it is missing. It forwards nothing without flows, and keeps those that it has."""
    # Flows must see a second VLAN tag, which is also how the engine is told a frame's label.
    # A cached flow learns late, so one that has fallen idle must not linger until its host returns.
    tuning = ["other_config:vlan-limit=2", "other_config:max-idle=1000"]
    if datapath is Datapath.USERSPACE:
        # Without it, ping passes and TCP does not. It is read when a port is opened, so it goes first.
        tuning.append("other_config:userspace-tso-enable=true")
    await transact(["set", "Open_vSwitch", ".", *tuning])
    await transact(
        ["set-ssl", str(home.tls_key), str(home.certificate), str(home.ca)],
        ["--may-exist", "add-br", BRIDGE],
        [
            *("set", "Bridge", BRIDGE, "fail_mode=secure", "protocols=OpenFlow10,OpenFlow13,OpenFlow14"),
            f"datapath_type={'system' if datapath is Datapath.KERNEL else 'netdev'}",
            f"other_config:datapath-id={quoted(f'{datapath_id:016x}')}",
            "other_config:disable-in-band=true",
        ],
    )


def target_of(address: IPv4Address | IPv6Address, port: int) -> str:
    return f"ssl:{address}:{port}" if address.version == 4 else f"ssl:[{address}]:{port}"


async def point_at(target: str, *, metered: bool) -> None:
    """Name the OpenFlow controller, in one step: both the first and the loss of the last wipe the flows."""
    # The back-off is also all the time that Open vSwitch allows for a TLS handshake. Between a slow switch
    # and a busy controller, 4 s can run out at every attempt.
    probe_ms, backoff_ms = (300_000, 60_000) if metered else (5000, 8000)
    settings = (f"target={quoted(target)}", "connection_mode=out-of-band", f"inactivity_probe={probe_ms}")
    await transact(
        ["--id=@c", "create", "Controller", *settings, f"max_backoff={backoff_ms}"],
        ["set", "Bridge", BRIDGE, "controller=@c"],
    )


async def reconnect() -> None:
    await run("ovs-appctl", "bridge/reconnect", BRIDGE)


async def attached() -> Attached:
    bridges, ports, interfaces = await select(
        Bridge=("name", "ports"), Port=("_uuid", "name"), Interface=_COLUMNS
    )
    names = {port["_uuid"]: port["name"] for port in ports}
    owners = {names[uuid]: bridge["name"] for bridge in bridges for uuid in _as_list(bridge["ports"])}
    own = [row for row in interfaces if owners.get(row["name"]) == BRIDGE and row["name"] != BRIDGE]
    return Attached(
        own={row["name"]: _attachment(row) for row in own},
        errors={row["name"]: row["error"] for row in own if row["error"]},
        foreign={row["name"]: owners.get(row["name"], "a bond") for row in interfaces if row not in own},
    )


async def attach_exactly(wanted: Sequence[Attachment], present: Attached) -> bool:
    """Add, change and remove ports, and say whether any had to be. Those that are right are not touched."""
    same = (port for port in wanted if port.name in present.own and port.name not in present.errors)
    stay = {port.name: port for port in same if replace(present.own[port.name], bfd=port.bfd) == port}
    # A port that is wrong or broken is made anew, and in a separate step, or Open vSwitch sees no change.
    removals: list[Command] = [["del-port", BRIDGE, name] for name in present.own if name not in stay]
    changes = [command for port in wanted if port.name not in stay for command in _add(port)]
    retimed = (port for name, port in stay.items() if present.own[name] != port)
    changes += (["set", "Interface", port.name, f"bfd={as_map(port.bfd)}"] for port in retimed)
    for commands in (removals, changes):
        if commands:
            await transact(*commands)
    return bool(removals or changes)


def _add(port: Attachment) -> tuple[Command, Command]:
    columns = [f"type={port.type}", f"ofport_request={port.ofport}"]
    columns += [f"options={as_map(port.options)}", f"bfd={as_map(port.bfd)}"]
    columns += [f"mac={quoted(port.mac)}"] if port.mac else []
    columns += [f"mtu_request={port.mtu}"] if port.mtu else []
    return ["add-port", BRIDGE, port.name], ["set", "Interface", port.name, *columns]


def _attachment(row: Row) -> Attachment:
    wiring = (row["name"], row["ofport_request"] or 0, row["type"], row["options"], row["bfd"])
    return Attachment(*wiring, mac=row["mac"] or None, mtu=row["mtu_request"] or None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
