"""Whether the controller can do its work."""

import logging
import threading
import time

from pydantic import BaseModel, Field
from sqlalchemy import delete

from hipwan_controller._core import Core
from hipwan_controller._refusals import StoreError
from hipwan_controller._store.tables import SecretRow

_log = logging.getLogger(__name__)

_PATIENCE = 5.0
# Anyone may ask, and a check waits for the disk.
_FRESH_FOR = 2.0


class Health(BaseModel):
    healthy: bool
    store: bool = Field(description="The database takes a write.")
    live: bool = Field(description="The loop that serves the switches answers within 5 s.")


class HealthCheck:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._lock = threading.Lock()
        self._last: Health | None = None
        self._checked_at = 0.0

    def __call__(self) -> Health:
        with self._lock:
            if self._last is None or time.monotonic() - self._checked_at >= _FRESH_FOR:
                store, live = self._store_works(), self._loop_works()
                self._last = Health(healthy=store and live, store=store, live=live)
                self._checked_at = time.monotonic()
            return self._last

    def _store_works(self) -> bool:
        """A read would succeed on a disk that is full or read-only, and on a file that was deleted."""
        try:
            with self._core.database.writing() as session:
                session.add(SecretRow(name="health check", value=b""))
                session.flush()
                session.execute(delete(SecretRow).filter_by(name="health check"))
        except StoreError as error:
            _log.error("health check: %s", error)
            return False
        return True

    def _loop_works(self) -> bool:
        try:
            return self._core.runtime.ask(_answer, _PATIENCE)
        except (TimeoutError, StoreError):
            _log.error("health check: the loop that serves the switches does not answer")
            return False


async def _answer(_fleet: object) -> bool:
    return True
