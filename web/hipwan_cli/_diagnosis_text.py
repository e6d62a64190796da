"""Traces, places and the details of a switch, as lines for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

_Json = dict[str, Any]
_EVIDENCE = {
    "learned": "heard {age_s} s ago",
    "answered": "answered just now",
    "behind": "as its peers remember",
    "subnet": "not seen, but in the subnet {prefix}",
    "route": "by the route to {prefix} via {via}",
}


def trace(result: _Json, *, verbose: bool) -> Iterator[str]:
    if result["frame"]:
        yield f"{result['frame']}, in network {result['network']}"
    for hop in result["hops"]:
        ways = [*(f"port {port}" for port in hop["ports"]), *map(_crossing, hop["tunnels"])]
        yield f"  {hop['switch']}: in by {hop['entered']}" + (f", out by {', '.join(ways)}" if ways else "")
        for step in hop["steps"] if verbose else ():
            yield f"    {step['table']:3} {step['table_name']:14} {step['rule']}"
    yield from (f"note: {note}" for note in result["notes"])


def _crossing(tunnel: _Json) -> str:
    mtu = f", MTU {tunnel['mtu']}" if tunnel["mtu"] else ""
    return f"the tunnel to {tunnel['peer']} ({tunnel['state']}{mtu})"


def places(found: Sequence[_Json]) -> Iterator[str]:
    keys = ("switch", "interface", "vlan", "network", "mac", "ip")
    rows = ([*(place[key] for key in keys), _EVIDENCE[place["evidence"]].format(**place)] for place in found)
    return _table([*keys, "evidence"], rows)


def hosts(items: Sequence[_Json]) -> Iterator[str]:
    keys = ("network", "mac", "ip", "interface", "vlan", "behind")
    return _table([*keys, "heard"], ([*(h[key] for key in keys), f"{h['age_s']} s ago"] for h in items))


def flows(items: Sequence[_Json]) -> Iterator[str]:
    for (table, name), group in groupby(items, lambda flow: (flow["table"], flow["table_name"])):
        yield f"Table {table} {name}"
        for flow in group:
            yield f"  {flow['rule']}: {flow['packets']} packets, {flow['bytes']} bytes"
            yield f"    priority={flow['priority']} {flow['match']} actions={flow['actions']}"


def state(switch: _Json) -> Iterator[str]:
    yield f"{switch['name']}: {switch['datapath']} back end, {switch['keying']} keying"
    yield ""
    headings = (
        "tunnel",
        "state",
        "cipher",
        "group",
        "key age",
        "exchange rtt",
        "mtu",
        "path mtu",
        "fragments",
        "in",
        "out",
        "last error",
    )
    yield from _table(headings, map(_tunnel, switch["tunnels"]))
    yield ""
    yield from _table(("port", "link", "blocked in", "in", "out", "fault"), map(_port, switch["ports"]))
    yield ""
    checks = (
        [c["check"], "FAILS" if c["remedy"] else "ok", c["detail"], c["remedy"]] for c in switch["doctor"]
    )
    yield from _table(("check", "result", "detail", "remedy"), checks)


def _tunnel(tunnel: _Json) -> list[object]:
    age, trip = tunnel["key_age_s"], tunnel["exchange_round_trip_ms"]
    times = (None if age is None else f"{age:.0f} s", None if trip is None else f"{trip:.1f} ms")
    return [
        *(tunnel[key] for key in ("peer", "state", "cipher")),
        # A controller of an earlier release sends neither.
        (group := tunnel.get("dh_group")) and group + (" + ML-KEM" if tunnel.get("post_quantum") else ""),
        *times,
        tunnel["mtu"],
        tunnel.get("path_mtu"),
        _fragments(tunnel),
        *_traffic(tunnel["counters"]),
        tunnel["last_error"],
    ]


def _fragments(tunnel: _Json) -> str | None:
    if lost := tunnel.get("lost_frames"):
        return f"are lost (frames: {lost})"
    return {True: "pass", False: "are lost", None: None}[tunnel.get("fragments_pass")]


def _port(port: _Json) -> list[object]:
    shut = (gate for gate in port["gates"] if not gate["open"])
    blocked = ", ".join(gate["network"] + (f" VLAN {gate['vlan']}" if gate["vlan"] else "") for gate in shut)
    return [
        port["interface"],
        "up" if port["link"] else "down",
        blocked,
        *_traffic(port["counters"]),
        port["fault"],
    ]


def _traffic(counters: _Json) -> Iterator[str]:
    return (f"{counters[f'{way}_packets']} pkt {counters[f'{way}_bytes']} B" for way in ("rx", "tx"))


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    cells = [[heading.upper() for heading in headings], *([str(cell or "-") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
