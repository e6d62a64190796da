"""Where everything goes on the map.

A few switches stand on two rings, the hubs inside. Otherwise each hub has a band of its own, with its spokes
listed beside it. Past `_FEW_SPOKES`, only those in trouble are listed, and the rest are dots round the hub.
A spoke stays with its primary hub, so a failover moves nothing.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from hipwan_controller.intent import Role
from hipwan_web._pages.conditions import Condition, Survey, Use

WIDE, NARROW = 1000, 320

_FEW_SPOKES, _FEW_HUBS = 24, 4
_LONGEST_LABEL = 16
_ROW = 34
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_HOLE = 24
"""The radius that dots leave free for their hub."""


@dataclass(frozen=True)
class Label:
    text: str
    note: str
    x: float
    y: float
    anchor: str


@dataclass(frozen=True)
class Mark:
    name: str
    condition: Condition
    x: float
    y: float
    size: float
    """Its radius."""
    label: Label | None = None
    is_hub: bool = False


@dataclass(frozen=True)
class Cluster:
    x: float
    y: float
    radius: float
    dots: tuple[Mark, ...]


@dataclass(frozen=True)
class Line:
    a: str
    b: str
    use: Use
    path: str


@dataclass
class Drawing:
    width: int
    height: int = 0
    marks: list[Mark] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    overflows: list[Label] = field(default_factory=list)
    """Each counts the spokes in trouble for which its band has no row."""


@dataclass(frozen=True)
class _Band:
    hub: str | None
    listed: list[str]
    dotted: list[str]
    overflow: int = 0


def draw(survey: Survey, width: int) -> Drawing:
    """`width` is WIDE or NARROW."""
    groups = _by_hub(survey)
    is_folded = sum(map(len, groups.values())) > _FEW_SPOKES
    drawing = Drawing(width)
    if width == WIDE and not is_folded and len(groups) <= _FEW_HUBS:
        _place_on_rings(drawing, survey, groups)
    elif groups:
        rows = min(max(30 // len(groups), 4), 10)
        bands = [_fold(survey, *group, rows) if is_folded else _Band(*group, []) for group in groups.items()]
        _place_in_bands(drawing, survey, bands)
    drawing.lines = _lines(drawing, survey, is_folded)
    return drawing


def _by_hub(survey: Survey) -> dict[str | None, list[str]]:
    switches = survey.switches.values()
    groups: dict[str | None, list[str]] = {switch.name: [] for switch in switches if switch.role is Role.HUB}
    for switch in switches:
        if switch.role is Role.SPOKE:
            groups.setdefault(next((hub for hub in switch.hubs if hub in groups), None), []).append(
                switch.name
            )
    return groups


def _place_on_rings(drawing: Drawing, survey: Survey, groups: dict[str | None, list[str]]) -> None:
    hubs, spokes = [hub for hub in groups if hub], [spoke for group in groups.values() for spoke in group]
    across = min(200 + 14 * len(spokes), 345)
    down = min(60 + 13 * len(spokes), 250) if len(spokes) > 2 or len(hubs) > 2 else 40
    down = max(down, 170) if len(hubs) > 2 else down
    drawing.height = 2 * down + 120
    cx, cy = WIDE / 2, drawing.height / 2
    # The first hub is on the left, amid its spokes.
    lead = max(len(groups[hubs[0]]) - 1, 0) / 2 if len(hubs) > 1 else 0
    for name, (dx, dy) in zip(spokes, _ellipse(len(spokes), across, down, lead), strict=True):
        x, y = cx + dx, cy + dy
        if abs(dx) > 0.8 * across:
            label = _beside(survey, name, x, y, 1 if dx > 0 else -1)
        else:
            note = _note(survey, name)
            label = Label(_short(name), note, x, y + 27 if dy > 0 else y - (31 if note else 17), "middle")
        drawing.marks.append(Mark(name, survey.conditions[name], x, y, 8, label))
    inner = 0.4 if len(hubs) > 1 else 0
    for number, name in enumerate(hubs):
        angle = math.pi + math.tau * number / len(hubs)
        x, y = cx + inner * across * math.cos(angle), cy + inner * down * math.sin(angle)
        drawing.marks.append(_hub(survey, name, x, y, 20))


def _ellipse(count: int, across: float, down: float, lead: float) -> list[tuple[float, float]]:
    """Evenly spaced by length, clockwise, with point number `lead` at the far left."""
    angles = (math.radians(180 + degree) for degree in range(361))
    outline = [(across * math.cos(angle), down * math.sin(angle)) for angle in angles]
    lengths = [0.0, *accumulate(math.dist(*step) for step in pairwise(outline))]
    return [outline[bisect_left(lengths, (n - lead) / count % 1 * lengths[-1])] for n in range(count)]


def _fold(survey: Survey, hub: str | None, spokes: list[str], rows: int) -> _Band:
    troubled = [name for name in spokes if survey.conditions[name].is_trouble]
    troubled.sort(key=lambda name: survey.conditions[name].rank)
    listed = troubled[:rows]
    return _Band(hub, listed, [name for name in spokes if name not in listed], len(troubled) - len(listed))


def _place_in_bands(drawing: Drawing, survey: Survey, bands: list[_Band]) -> None:
    """One column, or two that bow apart, so that the tunnels between hubs run through the middle."""
    is_narrow, is_roomy = drawing.width == NARROW, len(bands) <= _FEW_HUBS
    half = 0 if is_narrow else len(bands) // 2
    columns = {-1: bands[:half], 1: bands[half:]}
    largest, pitch = (62, 5.6) if is_narrow else (130, 11) if is_roomy else (80, 5.6)

    def radius(band: _Band) -> float:
        return min(math.sqrt(_HOLE**2 + pitch**2 * len(band.dotted)) + 6, largest) if band.dotted else 20

    def height(band: _Band) -> float:
        return max(2 * radius(band) + 52, _ROW * (len(band.listed) + bool(band.overflow)) + 16)

    drawing.height = round(max(sum(map(height, column)) for column in columns.values())) + 16
    for side, column in columns.items():
        top = 8.0
        for band in column:
            share = height(band) * (drawing.height - 16) / sum(map(height, column))
            y, top = top + share / 2, top + share
            if is_narrow:
                x, list_x = 82.0, 176.0
            else:
                bow = 170 if is_roomy else 50 + 170 * math.sin(math.pi * y / drawing.height)
                x = WIDE / 2 + side * bow if half else WIDE / 2 - 60
                list_x = x + side * (max(radius(band), 60) + 44)
            _place_cluster(drawing, survey, band, x, y - 16, radius(band))
            _place_list(drawing, survey, band, list_x, y - 8, side)


def _place_cluster(drawing: Drawing, survey: Survey, band: _Band, x: float, y: float, radius: float) -> None:
    """The dots grow as a sunflower's seeds do, which packs any number evenly."""
    if band.dotted:
        area = ((radius - 6) ** 2 - _HOLE**2) / len(band.dotted)
        dots = []
        for number, name in enumerate(band.dotted):
            reach, angle = math.sqrt(_HOLE**2 + area * (number + 0.5)), number * _GOLDEN_ANGLE
            at = x + reach * math.cos(angle), y + reach * math.sin(angle)
            dots.append(Mark(name, survey.conditions[name], *at, size=0.6 * math.sqrt(area)))
        drawing.clusters.append(Cluster(x, y, radius, tuple(dots)))
    if band.hub:
        count = len(band.listed) + len(band.dotted)
        spokes = f"{count} spoke{'s' * (count != 1)}" if band.dotted else ""
        drawing.marks.append(_hub(survey, band.hub, x, y, radius, spokes))


def _place_list(drawing: Drawing, survey: Survey, band: _Band, x: float, middle: float, side: int) -> None:
    y = middle - _ROW * (len(band.listed) + bool(band.overflow) - 1) / 2
    for name in band.listed:
        drawing.marks.append(Mark(name, survey.conditions[name], x, y, 8, _beside(survey, name, x, y, side)))
        y += _ROW
    if band.overflow:
        drawing.overflows.append(
            Label(f"{band.overflow} more in trouble", "", x - 8 * side, y, _anchor(side))
        )


def _hub(survey: Survey, name: str, x: float, y: float, radius: float, spokes: str = "") -> Mark:
    facts = (_note(survey, name), "drained" * survey.switches[name].drained, spokes)
    note = ", ".join([fact for fact in facts if fact][:2])
    label = Label(_short(name), note, x, y + radius + 16, "middle")
    return Mark(name, survey.conditions[name], x, y, 10, label, is_hub=True)


def _beside(survey: Survey, name: str, x: float, y: float, side: int) -> Label:
    note = _note(survey, name)
    return Label(_short(name), note, x + 15 * side, y + (-1 if note else 5), _anchor(side))


def _anchor(side: int) -> str:
    return "start" if side > 0 else "end"


def _note(survey: Survey, name: str) -> str:
    condition, switch = survey.conditions[name], survey.switches[name]
    if condition is not Condition.DEGRADED:
        return "" if condition is Condition.ONLINE else condition.label.lower()
    return "on its standby hub" if switch.active_hub in switch.hubs[1:] else "degraded"


def _short(name: str) -> str:
    """Names of one fleet tend to differ at the end."""
    return name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 7]}…{name[-6:]}"


def _lines(drawing: Drawing, survey: Survey, is_folded: bool) -> list[Line]:
    marks = {mark.name: mark for mark in drawing.marks}
    hubs = [mark for mark in drawing.marks if mark.is_hub]
    is_narrow, is_crowded = drawing.width == NARROW, len(hubs) > _FEW_HUBS

    def is_shown(a: Mark, b: Mark, use: Use) -> bool:
        if a.is_hub and b.is_hub:
            return not (is_narrow and is_crowded) or use is Use.DOWN
        is_home = any(survey.switches[s.name].hubs[:1] == (hub.name,) for s, hub in ((a, b), (b, a)))
        return is_home or not is_folded

    lines = [
        Line(a, b, use, _path(marks[a], marks[b], () if is_crowded else hubs, is_narrow))
        for (a, b), use in survey.tunnels.items()
        if a in marks and b in marks and is_shown(marks[a], marks[b], use)
    ]
    return sorted(lines, key=lambda line: list(Use).index(line.use))


def _path(a: Mark, b: Mark, obstacles: Sequence[Mark], is_narrow: bool) -> str:
    """Straight, unless it would seem to end at a switch that it only passes."""
    a, b = sorted((a, b), key=lambda mark: mark.y)
    start, end, length = f"M{a.x:.0f} {a.y:.0f}", f"{b.x:.0f} {b.y:.0f}", math.dist((a.x, a.y), (b.x, b.y))
    if is_narrow and a.x == b.x:
        out = a.x - min(40 + length / 4, 104)
        return f"{start}C{out:.0f} {a.y:.0f} {out:.0f} {b.y:.0f} {end}"
    if is_narrow or not _grazes(a, b, obstacles):
        return f"{start}L{end}"
    bend = 90 / length * (1 if b.x >= a.x else -1)
    return (
        f"{start}Q{(a.x + b.x) / 2 + (b.y - a.y) * bend:.0f} {(a.y + b.y) / 2 - (b.x - a.x) * bend:.0f} {end}"
    )


def _grazes(a: Mark, b: Mark, others: Iterable[Mark]) -> bool:
    start, span = complex(a.x, a.y), complex(b.x - a.x, b.y - a.y)
    # In these units the line runs from 0 to 1 along the real axis.
    places = ((complex(other.x, other.y) - start) / span for other in others if other not in (a, b))
    return any(0 < place.real < 1 and abs(place.imag * span) < 24 for place in places)
