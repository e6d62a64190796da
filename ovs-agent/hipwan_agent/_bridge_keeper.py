"""Keeping the bridge as the agent left it, and telling when someone else has been at it.

A crash of Open vSwitch changes nothing in its database, so what differs there from the agent's notes is
somebody's work. The notes are in the run directory: they outlive the agent, and are gone after a boot.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from hipwan_agent import _links
from hipwan_agent._drift import DriftLog, listed
from hipwan_agent._links import Link
from hipwan_agent._ovs import bridge
from hipwan_agent._ovs.bridge import Attached, Attachment
from hipwan_agent._ovs.database import transact
from hipwan_agent._ovs.settings import BRIDGE_DELETED, Settings

FILE = "bridge.json"

_COLUMNS = {"ofport": "ofport_request", "mtu": "mtu_request"}


@dataclass(frozen=True)
class Notes:
    settings: str | None = None
    ports: Mapping[str, Attachment] | None = None
    """None while the agent is changing them."""
    indices: Mapping[str, int] = field(default_factory=dict)
    """Each port's interface when it was opened. Open vSwitch may not notice when another takes its name."""
    lan: Mapping[str, int] = field(default_factory=dict)
    """The interface that each LAN port had when it was last in use."""
    up: Sequence[str] = ()

    @classmethod
    def read(cls, run_dir: Path) -> Self:
        try:
            notes = json.loads((run_dir / FILE).read_text())
            ports = notes["ports"] and {name: Attachment(**each) for name, each in notes["ports"].items()}
            return cls(**{**notes, "ports": ports})
        except (OSError, ValueError, TypeError, KeyError):
            return cls()


class BridgeKeeper:
    def __init__(self, run_dir: Path, settings: Settings, drift: DriftLog) -> None:
        self._file = run_dir / FILE
        self._settings = settings
        self._drift = drift
        self._notes = Notes.read(run_dir)

    async def mend_bridge(self) -> None:
        changes = await self._settings.enforce()
        if self._notes.settings == str(self._settings):
            for change in changes:
                self._drift.note(change)
        self._note(replace(self._notes, settings=str(self._settings)))
        if BRIDGE_DELETED in changes:
            self._note(replace(self._notes, ports=None))

    def renamed(self, links: Mapping[str, Link]) -> dict[str, str]:
        """The new name of each LAN port that has gone that way."""
        names = {link.index: name for name, link in links.items()}
        return {
            old: names[index] for old, index in self._notes.lan.items() if index in names and old not in links
        }

    async def attach_exactly(
        self, wanted: Sequence[Attachment], present: Attached, links: Mapping[str, Link]
    ) -> bool:
        """Add, change and remove ports, and say whether any had to be."""
        notes, ports = self._notes, {port.name: port for port in wanted}
        replugged = {
            name for name, index in notes.indices.items() if name in links and links[name].index != index
        }
        for change in self._changes(present, links, replugged):
            self._drift.note(change)
        # Open vSwitch makes the internal ones itself, and may do so again when it restarts.
        steps = bridge.steps_towards(
            wanted, present, {p.name for p in wanted if p.type == "system"} & replugged
        )
        if steps:
            self._note(replace(notes, ports=None))
        for commands in steps:
            await transact(*commands)
        self._note(replace(self._notes, ports=ports))

        names = {link.index: name for name, link in links.items()}
        were_in_use = {names.get(index, "") for name, index in notes.lan.items() if name in notes.indices}
        for name in (were_in_use | present.own.keys()) - ports.keys():
            if name in links and not name.startswith("hipwan"):
                _links.release(name)
        return bool(steps)

    def note_interfaces(
        self, lan: Collection[str], present: Attached, links: Mapping[str, Link], *, failed: Collection[str]
    ) -> None:
        """Every port that is present and has not failed has just been brought up."""
        indices = {name: links[name].index for name in present.own if name in links}
        known = {**self._notes.lan, **indices}
        self._note(
            replace(
                self._notes,
                indices=indices,
                lan={name: known[name] for name in lan if name in known},
                up=[name for name in lan if name in indices and name not in failed],
            )
        )

    def _changes(self, present: Attached, links: Mapping[str, Link], replugged: set[str]) -> Iterator[str]:
        if (left := self._notes.ports) is None:
            return
        deeds = defaultdict(list)
        for name in sorted({*left, *present.own}):
            if name not in present.own:
                deeds["removed from the bridge"].append(name)
            elif name not in left:
                deeds["added to the bridge"].append(name)
            elif (port := present.own[name]) != left[name]:
                deeds[f"reconfigured ({_differences(left[name], port)})"].append(name)
            elif name in self._notes.up and name in links and name not in replugged and not links[name].up:
                deeds["set down"].append(name)
        for deed, names in deeds.items():
            yield f"port {names[0]} was {deed}" if len(names) == 1 else f"ports {listed(names)} were {deed}"

    def _note(self, notes: Notes) -> None:
        if notes == self._notes:
            return
        self._notes = notes
        # Notes that are missing or cut short only leave the next agent unable to tell who changed what.
        with suppress(OSError):
            self._file.write_text(json.dumps(asdict(notes)))


def _differences(left: Attachment, found: Attachment) -> str:
    was, now = asdict(left), asdict(found)
    return ", ".join(
        found.curbs if key == "curbs" else _COLUMNS.get(key, key) for key in now if now[key] != was[key]
    )
