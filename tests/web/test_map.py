"""The map's layout, and the conditions that colour it."""

import math
from datetime import UTC, datetime
from itertools import combinations

import pytest

from hipwan_controller._state import TunnelStatus
from hipwan_controller.service import Status, SwitchStatus, TunnelState
from hipwan_web._pages.conditions import Condition, Use, survey
from hipwan_web._pages.map_layout import NARROW, WIDE, draw

SIZES = [
    (0, 1),
    (1, 0),
    (1, 2),
    (2, 1),
    (0, 6),
    (3, 9),
    (4, 24),
    (7, 10),
    (1, 25),
    (0, 80),
    (1, 999),
    (10, 990),
]


def fleet(hub_count, spoke_count, *, offline=(), cut=(), **changes):
    """Spoke n has the hubs n and n + 1. Keywords change the fields of the switch that they name."""
    hubs = [f"hub{n}" for n in range(hub_count)]
    homes = {
        f"site{n}": tuple((hubs * 2)[n % (hub_count or 1) :][: min(hub_count, 2)]) for n in range(spoke_count)
    }

    def switch(name):
        own = homes.get(name, ())
        fields = {
            "enrolled": True,
            "online": name not in offline,
            "last_seen": datetime.now(UTC),
            "hubs": own,
        }
        fields |= {"role": "hub" if name in hubs else "spoke", "active_hub": next(iter(own), None)}
        plain = {"description": "", "drained": False, "revoked": False, "hit": None}
        return SwitchStatus(name=name, **plain | fields | changes.get(name, {}))

    def tunnel(a, b):
        is_down = a in offline or b in offline or (a, b) in cut
        return TunnelStatus(a=a, b=b, state=TunnelState.DOWN if is_down else TunnelState.UP)

    pairs = [*combinations(hubs, 2), *((hub, spoke) for spoke, own in homes.items() for hub in own)]
    switches, tunnels = tuple(map(switch, [*hubs, *homes])), tuple(tunnel(*pair) for pair in pairs)
    return survey(Status(revision=1, switches=switches, tunnels=tunnels, alarms=()))


def everything(drawing):
    return [*drawing.marks, *(dot for cluster in drawing.clusters for dot in cluster.dots)]


def box(label):
    """Left, top, right and bottom, at a generous width for each letter."""
    width = max(8 * len(label.text), 6 * len(label.note))
    left = label.x - width * {"start": 0, "middle": 0.5, "end": 1}[label.anchor]
    return left, label.y - 12, left + width, label.y + (16 if label.note else 2)


@pytest.mark.parametrize("width", [WIDE, NARROW])
@pytest.mark.parametrize(("hubs", "spokes"), SIZES)
def test_every_switch_is_drawn_once_within_the_frame_and_nothing_overlaps(hubs, spokes, width):
    found = fleet(hubs, spokes, offline={f"site{n}" for n in range(0, spokes, 3)})
    drawing = draw(found, width)
    marks = everything(drawing)
    assert sorted(mark.name for mark in marks) == sorted(found.switches)
    assert all(m.size <= m.x <= width - m.size and m.size <= m.y <= drawing.height - m.size for m in marks)
    assert all(math.dist((a.x, a.y), (b.x, b.y)) >= a.size + b.size for a, b in combinations(marks, 2))
    boxes = [box(label) for label in (*(mark.label for mark in drawing.marks), *drawing.overflows)]
    assert all(x0 >= 0 and y0 >= 0 and x1 <= width and y1 <= drawing.height for x0, y0, x1, y1 in boxes)
    assert not any(
        a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for a, b in combinations(boxes, 2)
    )


@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_among_a_thousand_only_hubs_and_trouble_are_named_the_worst_first(width):
    lost = {f"site{n}" for n in (910, 920, 930, 940)}
    drawing = draw(fleet(10, 990, offline={*lost, "site7"}, cut=[("hub0", "site0")]), width)
    assert {mark.name for mark in drawing.marks if not mark.is_hub} == {*lost, "site7"}
    assert [label.text for label in drawing.overflows] == ["1 more in trouble"]


def test_a_small_map_has_every_tunnel_and_a_failover_moves_nothing():
    calm, failed = fleet(3, 9), fleet(3, 9, offline={"hub0"}, site0={"active_hub": "hub1"})
    assert {(line.a, line.b): line.use for line in draw(failed, WIDE).lines} == failed.tunnels
    assert [(m.x, m.y) for m in draw(calm, WIDE).marks] == [(m.x, m.y) for m in draw(failed, WIDE).marks]
    assert (calm.tunnels["hub1", "site0"], failed.tunnels["hub1", "site0"]) == (Use.STANDBY, Use.UP)
    assert failed.conditions["site0"] is Condition.DEGRADED


def test_a_dead_path_is_laid_to_the_spoke_and_a_missing_device_to_nobody():
    absent = {"enrolled": False, "last_seen": None}
    found = fleet(2, 2, offline={"site1"}, cut=[("hub1", "site0")], site1=absent)
    assert found.conditions == {
        "hub0": Condition.ONLINE,
        "hub1": Condition.ONLINE,
        "site0": Condition.DEGRADED,
        "site1": Condition.UNENROLLED,
    }
    assert found.tunnels_of("site1") == {"hub0": Use.PLANNED, "hub1": Use.PLANNED}
