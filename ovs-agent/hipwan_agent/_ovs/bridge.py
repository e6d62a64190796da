"""The agent's own bridge. Other bridges on the machine are left alone."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv6Address

from hipwan_agent._ovs.database import Command, Row, as_list, as_map, quoted, select, transact
from hipwan_agent._ovs.tools import run, run_dir

BRIDGE = "hipwan0"
CONTROLLER_KEY = "hipwan-controller"
"""In the external_ids of Open vSwitch, where it outlives the bridge: the controller that was last named."""

# What the agent never sets, and would keep frames from a port.
_INTERFACE_CURBS = ("ingress_policing_rate", "ingress_policing_kpkts_rate")
_PORT_CURBS = ("protected", "qos")
_OPENFLOW_CURBS = ("NO_RECV", "NO_FWD")
_PORT_CONFIG = re.compile(r"(?m)^ (\d+)\(.*\n +config: +(.*)")

WATCHED = {
    "Port": ("name", *_PORT_CURBS),
    "Interface": (
        *("name", "type", "options", "ofport_request", "bfd", "mac", "mtu_request", "error"),
        *_INTERFACE_CURBS,
    ),
}
"""The columns that describe a port."""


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
    curbs: str = ""


@dataclass(frozen=True)
class Attached:
    """The ports that Open vSwitch has now."""

    own: Mapping[str, Attachment]
    errors: Mapping[str, str]
    """Why an own port is not working."""
    foreign: Mapping[str, str]
    """The bridge of each port that is not ours."""


def life(bridge: str = BRIDGE) -> tuple[int, int] | None:
    """Changes when ovs-vswitchd starts, or makes the bridge anew. Either way it then has no flows."""
    try:
        socket = (run_dir() / f"{bridge}.mgmt").stat()
    except OSError:
        return None
    return socket.st_ino, socket.st_ctime_ns


def target_of(address: IPv4Address | IPv6Address, port: int) -> str:
    return f"ssl:{address}:{port}" if address.version == 4 else f"ssl:[{address}]:{port}"


async def point_at(target: str, *, metered: bool) -> None:
    """Name the OpenFlow controller, in one step: both the first and the loss of the last wipe the flows."""
    await transact(*pointing_at(target, metered=metered))


def pointing_at(target: str, *, metered: bool) -> list[Command]:
    # The back-off is also all the time that Open vSwitch allows for a TLS handshake. Between a slow switch
    # and a busy controller, 4 s can run out at every attempt.
    probe_ms, backoff_ms = (300_000, 60_000) if metered else (5000, 8000)
    settings = (f"target={quoted(target)}", "connection_mode=out-of-band", f"inactivity_probe={probe_ms}")
    note = json.dumps({"target": target, "metered": metered})
    return [
        ["--id=@c", "create", "Controller", *settings, f"max_backoff={backoff_ms}"],
        ["set", "Bridge", BRIDGE, "controller=@c"],
        ["set", "Open_vSwitch", ".", f"external_ids:{CONTROLLER_KEY}={quoted(note)}"],
    ]


async def reconnect() -> None:
    await run("ovs-appctl", "bridge/reconnect", BRIDGE)


async def attached() -> Attached:
    # An answer also shows that an ovs-vswitchd which has just started has opened its ports.
    flags = dict(_PORT_CONFIG.findall(await run("ovs-ofctl", "-OOpenFlow14", "dump-ports-desc", BRIDGE)))
    bridges, ports, interfaces = await select(
        Bridge=("name", "ports"),
        Port=("_uuid", *WATCHED["Port"]),
        Interface=("ofport", *WATCHED["Interface"]),
    )
    by_uuid, by_name = {row["_uuid"]: row for row in ports}, {row["name"]: row for row in interfaces}
    owners = {
        by_uuid[uuid]["name"]: bridge["name"] for bridge in bridges for uuid in as_list(bridge["ports"])
    }
    own = {
        port["name"]: _attachment(port, by_name.get(port["name"]), flags)
        for port in ports
        if owners.get(port["name"]) == BRIDGE and port["name"] != BRIDGE
    }
    return Attached(
        own=own,
        errors={name: row["error"] for name, row in by_name.items() if name in own and row["error"]},
        foreign={name: owners.get(name, "a bond") for name in by_name if name not in own},
    )


def steps_towards(
    wanted: Sequence[Attachment], present: Attached, renew: Collection[str]
) -> list[list[Command]]:
    """The transactions that add, change and remove ports. Those that are right are not touched."""
    broken = {*present.errors, *renew}
    same = (port for port in wanted if port.name in present.own and port.name not in broken)
    stay = {port.name: port for port in same if replace(present.own[port.name], bfd=port.bfd) == port}
    # A port that is wrong or broken is made anew, and in a separate step, or Open vSwitch sees no change.
    removals: list[Command] = [
        ["--if-exists", "del-port", BRIDGE, name] for name in present.own if name not in stay
    ]
    changes = [command for port in wanted if port.name not in stay for command in _add(port)]
    retimed = (port for name, port in stay.items() if present.own[name] != port)
    changes += (["set", "Interface", port.name, f"bfd={as_map(port.bfd)}"] for port in retimed)
    return [commands for commands in (removals, changes) if commands]


def _add(port: Attachment) -> tuple[Command, Command]:
    columns = [f"type={port.type}", f"ofport_request={port.ofport}"]
    columns += [f"options={as_map(port.options)}", f"bfd={as_map(port.bfd)}"]
    columns += [f"mac={quoted(port.mac)}"] if port.mac else []
    columns += [f"mtu_request={port.mtu}"] if port.mtu else []
    return ["add-port", BRIDGE, port.name], ["set", "Interface", port.name, *columns]


def _attachment(port: Row, row: Row | None, flags: Mapping[str, str]) -> Attachment:
    if row is None:
        return Attachment(port["name"], 0, "bond")
    curbs = [column for column in _PORT_CURBS if port[column]]
    curbs += (column for column in _INTERFACE_CURBS if row[column])
    curbs += (flag for flag in _OPENFLOW_CURBS if flag in flags.get(str(row["ofport"]), ""))
    wiring = (row["name"], row["ofport_request"] or 0, row["type"], row["options"], row["bfd"])
    return Attachment(*wiring, mac=row["mac"] or None, mtu=row["mtu_request"] or None, curbs=", ".join(curbs))
