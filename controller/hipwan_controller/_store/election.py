"""The one session with which a controller waits for PostgreSQL's advisory lock, and then keeps it."""

import logging
import select
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from sqlalchemy import URL, Connection, NullPool
from sqlalchemy.exc import DBAPIError

from hipwan_controller._store import lease as leases
from hipwan_controller._store import postgres
from hipwan_controller._store.engines import cause_of, opening
from hipwan_controller._store.lease import Lease

_log = logging.getLogger(__name__)

_POLL = 0.25
_LOOK_EVERY = 1.0
_RECONNECT_AFTER = 0.5
_STOP_PATIENCE = 2.0


class Election:
    def __init__(self, url: URL, names: Collection[str], look: Callable[[Connection], None]) -> None:
        """`look` is called every second while another leads. A `StartError` from it ends the election."""
        self.is_connected = True
        self._url = url
        self._names = names
        self._look = look
        limits = {
            # This is what frees the lock of a leader that has frozen or vanished.
            "idle_session_timeout": f"{leases.LEASE * 1000:.0f}ms",
            "statement_timeout": f"{leases.LEASE * 1000:.0f}ms",
        }
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._is_standing = True
        self._won: Lease | None = None
        self._fault: Exception | None = None
        with opening(url):
            self._engine = postgres.engine_for(
                url, "hipwan election", limits, poolclass=NullPool, isolation_level="AUTOCOMMIT"
            )
            self._wires = postgres.Wires(self._engine)
            first = self._engine.connect()
        self._thread = threading.Thread(target=self._run, args=(first,), name="election", daemon=True)
        self._thread.start()

    def win(self, patience: float) -> Lease | None:
        """Stand for leader. After a win, the lock is not sought again until the next call."""
        with self._changed:
            self._is_standing = self._won is None
            self._changed.wait_for(lambda: self._won or self._fault, patience)
            if self._fault:
                raise self._fault
            won, self._won = self._won, None
            return won

    def close(self) -> None:
        self._stopping.set()
        self._wires.cut()
        self._thread.join(_STOP_PATIENCE)

    def _run(self, first: Connection | None) -> None:
        try:
            while not self._stopping.is_set():
                self._attend(first)
                first = None
                self._stopping.wait(_RECONNECT_AFTER)
        except Exception as error:
            # Nobody may be left believing in a standby that has stopped standing.
            with self._changed:
                self._fault = error
                self._changed.notify()

    def _attend(self, connection: Connection | None) -> None:
        try:
            with connection or self._engine.connect() as session:
                postgres.answer_to(session, self._names)
                if not self.is_connected:
                    _log.info("the database answers again")
                self.is_connected = True
                if lease := self._await_lock(session):
                    self._hold(session, lease)
        except DBAPIError as error:
            if self.is_connected and not self._stopping.is_set():
                _log.warning("lost the database, and will keep trying: %s", cause_of(error))
            self.is_connected = False

    def _await_lock(self, session: Connection) -> Lease | None:
        next_look = 0.0
        while not self._stopping.is_set():
            asked_at = leases.now()
            if self._is_standing and (holder := postgres.try_to_lead(session)):
                postgres.end_former_leaders(session)
                return Lease(holder, asked_at)
            if asked_at >= next_look:
                next_look = asked_at + _LOOK_EVERY
                self._look(session)
            self._stopping.wait(_POLL)
        return None

    def _hold(self, session: Connection, lease: Lease) -> None:
        lease.on_end(self._wires.cut)
        with self._changed:
            self._won, self._is_standing = lease, False
            self._changed.notify()
        cause = "its lock in the database is gone"
        try:
            # The server speaks unasked when it ends the session, so that is noticed at once.
            news = select.poll()
            news.register(session.connection.fileno(), select.POLLIN)
            while lease.holds():
                news.poll(_POLL * 1000)
                asked_at = leases.now()
                if not postgres.leads(session, lease.holder):
                    break
                lease.renew(asked_at)
        except DBAPIError as error:
            cause = f"it lost the database: {cause_of(error)}"
        finally:
            lease.end(cause)
            with suppress(DBAPIError):
                session.invalidate()
