"""The bridge itself, and the settings that it needs of Open vSwitch as a whole."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from hipwan_agent._home import Home
from hipwan_agent._ovs.bridge import BRIDGE, CONTROLLER_KEY, pointing_at
from hipwan_agent._ovs.database import Command, Row, as_list, quoted, select, transact
from hipwan_channel import BRIDGE_LABEL, Datapath

# In the external_ids of Open vSwitch: the machine-wide settings that the agent has made, and what they were.
_REPLACED_KEY = "hipwan-replaced"
_TLS = "TLS files"
_TLS_COLUMNS = ("private_key", "certificate", "ca_cert", "bootstrap_ca_cert")
_FIXED: Mapping[str, Any] = {
    "fail_mode": "secure",
    "protocols": ["OpenFlow10", "OpenFlow13", "OpenFlow14"],
    "stp_enable": False,
    "rstp_enable": False,
    # Each of these would take copies of frames past the flows, and all but the first over the WAN in clear.
    **{column: [] for column in ("mirrors", "sflow", "netflow", "ipfix")},
}

WATCHED = {
    "Open_vSwitch": ("other_config", "external_ids"),
    "SSL": _TLS_COLUMNS,
    "Bridge": ("name", "datapath_type", "other_config", "controller", *_FIXED),
}
"""The columns that hold the settings."""

BRIDGE_DELETED = f"the bridge {BRIDGE} was deleted"


@dataclass(frozen=True)
class _Found:
    shared: Mapping[str, Any]
    """The keys of Open vSwitch's other_config, and its TLS files."""
    notes: Mapping[str, str]
    bridge: Row | None
    controllers: list[str]

    @classmethod
    async def read(cls) -> Self:
        roots, tls, bridges, controllers = await select(**WATCHED, Controller=("_uuid", "target"))
        root = roots[0] if roots else {"other_config": {}, "external_ids": {}}
        bridge = next((row for row in bridges if row["name"] == BRIDGE), None)
        own = as_list(bridge["controller"]) if bridge else []
        return cls(
            {**root["other_config"], _TLS: [tls[0][column] for column in _TLS_COLUMNS] if tls else None},
            root["external_ids"],
            bridge,
            [row["target"] for row in controllers if row["_uuid"] in own],
        )

    def note(self, key: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.notes[key]))
        except (KeyError, TypeError, ValueError):
            return {}


class Settings:
    def __init__(self, home: Home, datapath: Datapath, datapath_id: int, machine: str) -> None:
        # Flows must see a second VLAN tag, which is also how the engine is told a frame's label.
        # A cached flow learns late, so one that has fallen idle must not linger until its host returns.
        self._shared: dict[str, Any] = {"vlan-limit": "2", "max-idle": "1000"}
        if datapath is Datapath.USERSPACE:
            # Without it, ping passes and TCP does not.
            self._shared["userspace-tso-enable"] = "true"
        self._shared[_TLS] = [str(home.tls_key), str(home.certificate), str(home.ca), False]
        self._columns = {**_FIXED, "datapath_type": "system" if datapath is Datapath.KERNEL else "netdev"}
        self._options = {"datapath-id": f"{datapath_id:016x}", "disable-in-band": "true"}
        # A clone's bridge has the same certificate and datapath ID, and behind a NAT the same address.
        self._options["dp-desc"] = BRIDGE_LABEL + machine

    def __str__(self) -> str:
        return json.dumps([self._shared, self._columns, self._options])

    async def enforce(self) -> list[str]:
        """Make the bridge if it is missing, and return what was not as it should be.

        A new bridge forwards nothing, and one that exists keeps its flows.
        """
        found = await _Found.read()
        wrong = {key: value for key, value in self._shared.items() if found.shared.get(key) != value}
        # TSO is read when a port is opened, so these go first.
        if wrong or self._shared.keys() - found.note(_REPLACED_KEY).keys():
            await transact(*_set_shared(wrong), self._remember(found))
        changes = [f"Open vSwitch's {key} {'were' if key == _TLS else 'was'} changed" for key in wrong]
        mends = dict(self._mends(found))
        if found.bridge is None:
            await transact(["--may-exist", "add-br", BRIDGE], *(c for mend in mends.values() for c in mend))
            return [*changes, BRIDGE_DELETED]
        if mends:
            await transact(*(command for mend in mends.values() for command in mend))
        return changes + [f"the {setting} setting of the bridge {BRIDGE} was changed" for setting in mends]

    def _mends(self, found: _Found) -> Iterator[tuple[str, list[Command]]]:
        bridge = found.bridge or {}
        for column, value in self._columns.items():
            if bridge.get(column) != value:
                yield column, [["set", "Bridge", BRIDGE, f"{column}={json.dumps(value)}"]]
        for key, value in self._options.items():
            if bridge.get("other_config", {}).get(key) != value:
                yield key, [["set", "Bridge", BRIDGE, f"other_config:{key}={quoted(value)}"]]
        named = found.note(CONTROLLER_KEY)
        if "target" in named and found.controllers != [named["target"]]:
            yield "controller", pointing_at(named["target"], metered=bool(named.get("metered")))

    def _remember(self, found: _Found) -> Command:
        replaced = found.note(_REPLACED_KEY)
        for key, value in self._shared.items():
            was = found.shared.get(key)
            # Beside our bridge, our value is the work of a release that kept no note.
            replaced.setdefault(key, {"was": None if found.bridge and was == value else was})["now"] = value
        return ["set", "Open_vSwitch", ".", f"external_ids:{_REPLACED_KEY}={quoted(json.dumps(replaced))}"]


async def withdraw(*, wait: bool) -> list[str]:
    """Delete the bridge, and undo the machine-wide settings that nobody has changed since. Say what went."""
    found = await _Found.read()
    replaced = found.note(_REPLACED_KEY)
    undone = {key: each["was"] for key, each in replaced.items() if found.shared.get(key) == each["now"]}
    if not (found.bridge or found.notes.keys() & {_REPLACED_KEY, CONTROLLER_KEY}):
        return []
    await transact(
        ["--if-exists", "del-br", BRIDGE],
        *_set_shared(undone),
        ["remove", "Open_vSwitch", ".", "external_ids", _REPLACED_KEY, CONTROLLER_KEY],
        wait=wait,
    )
    return [*([f"the bridge {BRIDGE}"] if found.bridge else []), "the agent's settings in Open vSwitch"]


def _set_shared(values: Mapping[str, Any]) -> Iterator[Command]:
    """None removes a setting."""
    for key, value in values.items():
        if key == _TLS:
            yield ["del-ssl"] if value is None else [*["--bootstrap"] * value[3], "set-ssl", *value[:3]]
        elif value is None:
            yield ["remove", "Open_vSwitch", ".", "other_config", key]
        else:
            yield ["set", "Open_vSwitch", ".", f"other_config:{key}={quoted(value)}"]
