"""A spoke's active hub: the one that its agent has chosen while that lives, and else the next that does."""

from collections.abc import Iterator

from hipwan_channel import LocalTable
from hipwan_controller._pipeline.bridge import Bridge
from hipwan_controller._pipeline.flows import FirstAlive, Flow, Resubmit, SetField, ask, copy, flow, match
from hipwan_controller._pipeline.tables import ACTIVE_HUB, ANSWER, CHOSEN_HUB, DEAD, Table


def flows(bridge: Bridge) -> Iterator[Flow]:
    hubs = bridge.hubs
    if len(hubs) == 1:
        settle = (SetField(ACTIVE_HUB, hubs[0]), SetField(CHOSEN_HUB, hubs[0]))
        yield flow("there is one hub", Table.HUB_CHOICE, 0, match(), *settle)
    if len(hubs) < 2:
        return
    yield flow(
        "the agent chooses the hub",
        Table.HUB_CHOICE,
        0,
        match(),
        *ask(LocalTable.CHOSEN_HUB, ANSWER),
        copy(ANSWER, CHOSEN_HUB),
        Resubmit(Table.HUB_ORDER),
        Resubmit(Table.HUB_FALLBACK),
    )
    for hub in hubs:
        order = (hub, *(other for other in hubs if other != hub))
        yield flow(
            "the chosen hub, if alive",
            Table.HUB_ORDER,
            100,
            match({CHOSEN_HUB: hub}),
            FirstAlive(ACTIVE_HUB, order),
        )
    yield flow("the best hub that is alive", Table.HUB_ORDER, 0, match(), FirstAlive(ACTIVE_HUB, hubs))
    # BFD may only have been crowded out, and there is nothing to lose by trying.
    yield flow(
        "no hub seems alive", Table.HUB_FALLBACK, 0, match({ACTIVE_HUB: DEAD}), SetField(ACTIVE_HUB, hubs[0])
    )
