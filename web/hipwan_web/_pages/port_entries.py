"""The items of a network's `ports`. One that names several switches stands for a port on each."""

import re
from collections import Counter
from dataclasses import dataclass

from hipwan_controller.intent import quote
from hipwan_controller.service import UnknownError
from hipwan_web._pages.editing.fields import LIST, YES_OR_NO, Field, Shape
from hipwan_web._pages.editing.snapshot import Entry, Snapshot, as_list, digest

GROUP = "redundancy_group"
_NAMED = 3
_ROUTE = re.compile(r"(?P<to>\S+) (?:via )?(?P<via>\S+)(?: (?:preference )?(?P<preference>\S+))?", re.I)


@dataclass(frozen=True)
class PortRow:
    entry: Entry

    @property
    def key(self) -> str:
        """What its address has. It outlasts a change of settings, and never comes to mean another port."""
        return digest([self.entry.get(key) for key in ("switch", "interface", "vlan", "trunk")])

    @property
    def switches(self) -> list[str]:
        return as_list(self.entry["switch"])

    @property
    def frames(self) -> str:
        if trunk := self.entry.get("trunk"):
            return f"trunk {LIST.show(trunk)}"
        return f"VLAN {self.entry['vlan']}" if self.entry.get("vlan") else "untagged"

    @property
    def name(self) -> str:
        rest = self.switches[_NAMED:]
        switches = ", ".join(self.switches[:_NAMED]) + (f" and {len(rest)} more" if rest else "")
        tags = "" if self.frames == "untagged" else f" ({self.frames})"
        return f"{self.entry['interface']}{tags} on {switches}"

    @property
    def settings(self) -> list[tuple[str, str]]:
        """The label and the text of each key that the name leaves out."""
        fields = [field for field in _SETTINGS if self.entry.get(field.name)]
        shown = [(field, field.text_in(self.entry)) for field in fields]
        return [(field.label, field.options.get(text, text)) for field, text in shown]

    @property
    def searched(self) -> str:
        return " ".join([self.name, self.frames, *self.switches, *(text for _, text in self.settings)])


def find_port(snapshot: Snapshot, network: str, key: str) -> tuple[int, PortRow]:
    for index, entry in enumerate(snapshot.network(network).get("ports") or ()):
        if (row := PortRow(entry)).key == key:
            return index, row
    raise UnknownError(f"that port of network {quote(network)} has been changed or removed")


def without_lone_groups(ports: list[Entry], *, spared: Entry | None = None) -> list[Entry]:
    """A redundancy group needs two ports, so the last that is left in one has to leave it too."""
    sizes = Counter(port.get(GROUP) for port in ports for _ in as_list(port.get("switch")))
    return [
        {key: value for key, value in port.items() if key != GROUP}
        if port.get(GROUP) and sizes[port[GROUP]] == 1 and port is not spared
        else port
        for port in ports
    ]


def port_fields(snapshot: Snapshot, *, routed: bool) -> list[Field]:
    fields = [
        Field(
            "switch",
            "Switch",
            "Or several with commas between, for the same port on each.",
            suggestions=snapshot.entry("switches"),
            shape=LIST,
            required=True,
        ),
        Field("interface", "Interface", "The one that faces the LAN, such as lan0 or eth1.", required=True),
        Field("vlan", "VLAN", "Takes the frames of one VLAN, and removes the tag.", "untagged"),
        Field("trunk", "Trunk", "Takes VLANs such as 10-20, 30, and keeps their tags.", shape=LIST),
        *_SETTINGS,
    ]
    return [field for field in fields if field.name not in (_L2_ONLY if routed else _L3_ONLY)]


def _route_lines(routes: list[Entry]) -> str:
    return "\n".join(
        f"{route['to']} via {route['via']}"
        + (f" preference {route['preference']}" if route.get("preference") else "")
        for route in routes
    )


def _routes(text: str) -> list[Entry]:
    routes = []
    for line in filter(str.strip, text.split("\n")):
        match = _ROUTE.fullmatch(" ".join(line.split()))
        if not match:
            raise ValueError(f'{quote(line)} cannot be a route; write it as "198.19.0.0/16 via 198.18.2.9"')
        routes.append({key: value for key, value in match.groupdict().items() if value})
    return routes


_L2_ONLY = ("trunk", "broadcast_limit")
_L3_ONLY = ("gateways", "routes", "preference", "router_advertisements")
_SETTINGS = (
    Field(
        "gateways",
        "Gateways",
        "The switch's addresses on that LAN, as in 198.18.1.1/24, 2001:db8:1::1/64.",
        shape=LIST,
        required=True,
    ),
    Field(
        "routes",
        "Routes",
        'One a line, as in "198.19.0.0/16 via 198.18.2.9" or "default via 198.18.2.254 preference 200".',
        shape=Shape(_route_lines, _routes, rows=4),
    ),
    Field("preference", "Preference", "Of its subnets: 1 to 1000. The lowest wins.", "100", folded=True),
    Field(
        "router_advertisements",
        "Router advertisements",
        "They need an IPv6 gateway.",
        "false",
        YES_OR_NO,
        folded=True,
    ),
    Field("rate_limit", "Rate limit", "From 64kbit to 100gbit, as in 100mbit.", "none", folded=True),
    Field("broadcast_limit", "Broadcast limit", "Frames a second, multicast included.", "none", folded=True),
    Field("mac_limit", "MAC limit", "How many MACs it may learn.", "16384", folded=True),
    Field(
        GROUP, "Redundancy group", "A name for two or more ports that share a LAN on purpose.", folded=True
    ),
)
