"""Every alarm with the times at which it was raised and cleared, written away from the live loop."""

import asyncio
import logging
import threading
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import delete, func, select

from hipwan_controller._core import Core
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._paging import Page, page_of_rows
from hipwan_controller._refusals import StoreError
from hipwan_controller._state import Alarm
from hipwan_controller._store.tables import AlarmRow

_log = logging.getLogger(__name__)

_KEPT = 50_000
# How long the switches have after a start to say again what was wrong before it.
_GRACE = 120.0
# How long they have to return at all. One on a metered link may take 150 s to miss the last controller, and
# then pauses for up to 60 s between calls.
_RETURN_GRACE = 60.0
_METERED_RETURN_GRACE = 300.0
_REST = 0.2
_REST_AFTER_FAILURE = 5.0


class AlarmRecord(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    kind: str
    severity: str
    switch: str
    message: str
    since: datetime
    cleared_at: datetime | None = Field(description="Null while it is raised.")


class AlarmFilter(BaseModel):
    switch: str | None = None
    kind: str | None = None
    active: bool | None = Field(default=None, description="True for the raised, false for the cleared.")


class AlarmHistory:
    def __init__(self, core: Core, forward: Callable[[AlarmRecord], None] | None) -> None:
        """`forward` is called on the live loop, and must not block."""
        self._core = core
        self._forward = forward
        self._unwritten: dict[int, AlarmRecord] = {}
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="alarms", daemon=True)

    def page(self, wanted: AlarmFilter, *, limit: int, offset: int) -> Page[AlarmRecord]:
        """Newest first."""
        query = select(AlarmRow).order_by(AlarmRow.id.desc())
        if wanted.switch:
            query = query.filter_by(switch=wanted.switch)
        if wanted.kind:
            query = query.filter_by(kind=wanted.kind)
        if wanted.active is not None:
            query = query.where(AlarmRow.cleared_at.is_(None) == wanted.active)
        with self._core.database.reading() as session:
            return page_of_rows(Page[AlarmRecord], session, query, limit=limit, offset=offset)

    def kinds(self) -> list[str]:
        """Those that have occurred."""
        with self._core.database.reading() as session:
            return sorted(session.scalars(select(AlarmRow.kind).distinct()))

    def start(self) -> None:
        with self._core.database.reading() as session:
            last_id = session.scalar(select(func.max(AlarmRow.id))) or 0
            rows = session.scalars(select(AlarmRow).filter_by(cleared_at=None))
            earlier = [
                Alarm(**AlarmRecord.model_validate(row).model_dump(exclude={"cleared_at"})) for row in rows
            ]

        async def resume(fleet: Fleet) -> None:
            fleet.alarms.resume(self._core.desired, earlier, last_id=last_id, on_change=self._note)
            loop = asyncio.get_running_loop()
            loop.call_later(_GRACE, fleet.alarms.clear_unconfirmed)
            loop.call_later(_RETURN_GRACE, lambda: fleet.miss_absent(metered=False))
            loop.call_later(_METERED_RETURN_GRACE, lambda: fleet.miss_absent(metered=True))

        self._core.runtime.ask(resume)
        self._writer.start()

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify()
        self._writer.join()

    def _note(self, alarm: Alarm, cleared_at: datetime | None) -> None:
        record = AlarmRecord(**asdict(alarm), cleared_at=cleared_at)
        with self._changed:
            # Shutting or stepping down drops every agent, which says nothing about the network.
            if self._stopping.is_set() or not self._core.database.is_ours:
                return
            if len(self._unwritten) < _KEPT or record.id in self._unwritten:
                self._unwritten[record.id] = record
            self._changed.notify()
        if cleared_at is None:
            _log.warning("%s: %s", alarm.switch, alarm.message)
        if self._forward:
            self._forward(record)

    def _keep_writing(self) -> None:
        is_last = False
        while not is_last:
            with self._changed:
                self._changed.wait_for(lambda: self._unwritten or self._stopping.is_set())
                batch, self._unwritten, is_last = self._unwritten, {}, self._stopping.is_set()
            try:
                if batch:
                    self._write(batch)
                self._stopping.wait(_REST)
            except StoreError as error:
                _log.warning("could not save the history of alarms: %s", error)
                with self._changed:
                    self._unwritten = dict(list((batch | self._unwritten).items())[:_KEPT])
                self._stopping.wait(_REST_AFTER_FAILURE)

    def _write(self, batch: dict[int, AlarmRecord]) -> None:
        with self._core.database.writing() as session:
            for record in batch.values():
                session.merge(AlarmRow(**dict(record)))
            session.execute(
                delete(AlarmRow).where(AlarmRow.id <= max(batch) - _KEPT, AlarmRow.cleared_at.is_not(None))
            )
