"""A run's results as one SVG: a panel of bars for each metric."""

from xml.etree.ElementTree import Element, SubElement, tostring

from hipwan_lab._bench.speed.figures import Figure, Metric, Outcome, number
from hipwan_lab._bench.speed.selection import PAIRS, PEERS
from hipwan_lab._bench.speed.text import heading

_COLUMNS = 3
_MARGIN, _TOP = 20, 96
_LABEL, _BAR, _PANEL = 196, 180, 436
_ROW, _PANEL_GAP = 19, 46
_INK, _FAINT, _OURS, _OURS_TOO, _THEIRS = "#1c2530", "#5b6672", "#1565c0", "#7fb0e6", "#b4bcc5"


def draw(outcome: Outcome) -> str:
    # Of one measurement in two units, the first is enough.
    firsts: dict[str, Metric] = {}
    for metric in outcome.figures:
        firsts.setdefault(metric.title, metric)
    metrics = list(firsts.values())
    svg = Element(
        "svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "12"}
    )
    _add(svg, "rect", width="100%", height="100%", fill="white")
    _add(svg, "text", "hipwan-lab bench", x=_MARGIN, y=30, fill=_INK, font_size=18, font_weight="bold")
    _add(svg, "text", heading(outcome), x=_MARGIN, y=50, fill=_FAINT)
    if any("plain-ovs" in rows for rows in outcome.figures.values()):
        _add(svg, "text", "plain-ovs does not encrypt: it is the ceiling.", x=_MARGIN, y=66, fill=_FAINT)
    top = _TOP
    for start in range(0, len(metrics), _COLUMNS):
        line = metrics[start : start + _COLUMNS]
        for column, metric in enumerate(line):
            group = _add(svg, "g", transform=f"translate({_MARGIN + column * _PANEL} {top})")
            _panel(group, metric, outcome.figures[metric])
        top += max(len(outcome.figures[metric]) for metric in line) * _ROW + _PANEL_GAP + 12
    width = 2 * _MARGIN + _PANEL * max(2, min(_COLUMNS, len(metrics)))
    svg.attrib |= {"width": str(width), "height": str(top), "viewBox": f"0 0 {width} {top}"}
    return tostring(svg, encoding="unicode") + "\n"


def _panel(group: Element, metric: Metric, rows: dict[str, Figure]) -> None:
    better = "more" if metric.more_is_better else "less"
    _add(group, "text", metric.title, y=4, fill=_INK, font_size=13, font_weight="bold")
    _add(group, "text", f"{metric.unit}; {better} is better", y=19, fill=_FAINT, font_size=11)
    scale = _BAR / (max(max(figure.runs) for figure in rows.values()) or 1)
    for index, (name, figure) in enumerate(rows.items()):
        y = 36 + index * _ROW
        least, most = (round(_LABEL + scale * pick(figure.runs), 1) for pick in (min, max))
        colour = _THEIRS if name in PEERS else _OURS if name == PAIRS["spoke-hub"] else _OURS_TOO
        _add(group, "text", name, x=_LABEL - 6, y=y + 4, fill=_INK, text_anchor="end")
        _add(group, "rect", x=_LABEL, y=y - 7, width=round(scale * figure.median, 1), height=14, fill=colour)
        if len(figure.runs) > 1:
            _add(group, "path", d=f"M{least} {y - 3}v6m0 -3H{most}m0 -3v6", stroke=_INK, fill="none")
        _add(group, "text", number(figure.median), x=most + 5, y=y + 4, fill=_INK)


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: object) -> Element:
    child = SubElement(
        parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    )
    child.text = text
    return child
