"""The numbers by which flows refer to switches, networks and ports.

A number stays with its owner. A freed one is not given again until its series wraps round, because a switch
that is offline still runs the flows in which it had the old meaning.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import chain

from sqlalchemy import select
from sqlalchemy.orm import Session

from hipwan_controller._state import MAX_NETWORK_NUMBER, MAX_PORT_NUMBER, MAX_SWITCH_NUMBER, Numbering
from hipwan_controller._store.tables import NumberRow, SeriesRow
from hipwan_controller.intent import Intent

_SWITCHES = "switches"
_NETWORKS = "networks"
_PORTS_OF = "ports/"


class OutOfNumbersError(Exception):
    def __init__(self, series: str) -> None:
        what = series.replace(_PORTS_OF, "ports on switch ")
        super().__init__(f"there can be at most {_highest(series)} {what}; remove some")
        self.section = _SWITCHES if series == _SWITCHES else _NETWORKS


def load_numbering(session: Session) -> Numbering:
    held = {series: _numbers(rows) for series, rows in _rows_by_series(session).items()}
    return Numbering(
        switches=held.pop(_SWITCHES, {}),
        networks=held.pop(_NETWORKS, {}),
        ports={
            (series.removeprefix(_PORTS_OF), interface): number
            for series, numbers in held.items()
            for interface, number in numbers.items()
        },
    )


def renumber(session: Session, intent: Intent) -> None:
    """Free the numbers of what has left `intent`, and give one to all that is new in it."""
    wanted = _owners_by_series(intent)
    held = _rows_by_series(session)
    for series, rows in held.items():
        for owner in rows.keys() - wanted[series]:
            session.delete(rows.pop(owner))
    session.flush()
    cursors = {row.name: row for row in session.scalars(select(SeriesRow))}
    for series, owners in wanted.items():
        if len(owners) > _highest(series):
            raise OutOfNumbersError(series)
        if new := sorted(owners - held[series].keys()):
            cursor = cursors.get(series) or SeriesRow(name=series, last_given=0)
            _give(session, cursor, new, taken=set(_numbers(held[series]).values()))


def _give(session: Session, cursor: SeriesRow, owners: list[str], *, taken: Collection[int]) -> None:
    onward = chain(range(cursor.last_given + 1, _highest(cursor.name) + 1), range(1, cursor.last_given + 1))
    free = (number for number in onward if number not in taken)
    for owner in owners:
        cursor.last_given = next(free)
        session.add(NumberRow(series=cursor.name, owner=owner, number=cursor.last_given))
    session.add(cursor)


def _highest(series: str) -> int:
    return {_SWITCHES: MAX_SWITCH_NUMBER, _NETWORKS: MAX_NETWORK_NUMBER}.get(series, MAX_PORT_NUMBER)


def _owners_by_series(intent: Intent) -> defaultdict[str, set[str]]:
    owners = defaultdict(set, {_SWITCHES: set(intent.switches), _NETWORKS: set(intent.networks)})
    for network in intent.networks.values():
        for port in network.ports:
            owners[_PORTS_OF + port.switch].add(port.interface)
    for switch, sides in intent.tokens.gateways.items():
        owners[_PORTS_OF + switch] |= {sides.outside, sides.inside}
    return owners


def _rows_by_series(session: Session) -> defaultdict[str, dict[str, NumberRow]]:
    rows = defaultdict[str, dict[str, NumberRow]](dict)
    for row in session.scalars(select(NumberRow)):
        rows[row.series][row.owner] = row
    return rows


def _numbers(rows: Mapping[str, NumberRow]) -> dict[str, int]:
    return {owner: row.number for owner, row in rows.items()}
