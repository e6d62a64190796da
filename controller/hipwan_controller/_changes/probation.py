"""A revision that undoes itself unless someone confirms it."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from hipwan_controller._store.tables import ProbationRow

_log = logging.getLogger(__name__)

_TICK = 0.25
_RETRY = 5.0


@dataclass(frozen=True, kw_only=True)
class Probation:
    revision: int
    falls_back_to: int
    deadline: datetime
    author: str

    def __str__(self) -> str:
        return (
            f"revision {self.revision} by {self.author} awaits confirmation until "
            f"{self.deadline:%Y-%m-%d %H:%M:%S} UTC; first run `hipwan confirm` or "
            f"`hipwan rollback {self.falls_back_to}`"
        )


def load_probation(session: Session) -> Probation | None:
    if (row := session.scalars(select(ProbationRow)).first()) is None:
        return None
    return Probation(
        revision=row.revision, falls_back_to=row.falls_back_to, deadline=row.deadline, author=row.author
    )


def save_probation(session: Session, probation: Probation | None) -> None:
    for row in session.scalars(select(ProbationRow)).all():
        session.delete(row)
    if probation:
        session.add(ProbationRow(**vars(probation)))


class Watch:
    """Calls `check` again and again. One long sleep would miss a clock being set, or a suspension."""

    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="probation", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                self._check()
                pause = _TICK
            except Exception:
                # Someone who is locked out relies on this thread, so nothing may end it.
                _log.exception("could not undo the unconfirmed revision; trying again")
                pause = _RETRY
