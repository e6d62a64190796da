"""Opening the database, and its transactions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, exc
from sqlalchemy.orm import Session

from hipwan_controller._refusals import StoreError
from hipwan_controller._store import postgres
from hipwan_controller._store.engines import cause_of, for_writing, locate, open_engine, opening
from hipwan_controller._store.lease import Lease
from hipwan_migrations import upgrade

_DEPOSED = "this controller no longer leads, and has done nothing; ask the one that does"


class Database:
    def __init__(self, location: str | Path | URL, lease: Lease | None = None) -> None:
        """Open the database at a URL, or the SQLite file at a path, and bring its schema up to date.

        With a lease, it serves only while that holds, and the server itself checks each write against it.
        """
        url = locate(location)
        self._lease = lease
        self._engine = open_engine(url, postgres.LEADER)
        self._writer = for_writing(self._engine)
        if lease:
            lease.on_end(postgres.Wires(self._engine).cut)
        try:
            with opening(url), self._writer.begin() as connection:
                self._check_fence(connection)
                upgrade(connection)
        except BaseException:
            self.close()
            raise

    @property
    def is_ours(self) -> bool:
        return self._lease is None or self._lease.holds()

    def reading(self) -> AbstractContextManager[Session]:
        return self._transaction(writes=False)

    def writing(self) -> AbstractContextManager[Session]:
        """A transaction that is on the disk when the block ends, or undone if the block raises."""
        return self._transaction(writes=True)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Session]:
        if not self.is_ours:
            raise StoreError(_DEPOSED)
        is_committing = False
        try:
            engine = self._writer if writes else self._engine
            with Session(engine, expire_on_commit=False) as session, session.begin():
                if writes:
                    self._check_fence(session.connection())
                yield session
                session.flush()
                is_committing = writes
        except exc.DBAPIError as error:
            if is_committing and error.connection_invalidated and self._lease:
                # Only loading everything anew makes sure that the switches follow what is stored.
                self._lease.end("the database did not say whether it had stored a change")
                raise StoreError(
                    "the database was lost while it stored this, and may have kept it; "
                    "check before you repeat it"
                ) from error
            if not self.is_ours:
                raise StoreError(_DEPOSED) from error
            raise StoreError(
                f"the database failed: {cause_of(error)}; check it and its disk, then retry"
            ) from error
        except exc.TimeoutError as error:
            raise StoreError("the database is too busy to answer; check it, then retry") from error

    def _check_fence(self, connection: Connection) -> None:
        """Writers take turns, and a new leader writes before it reads, so it sees all that passes here."""
        if self._lease and not postgres.leads(connection, self._lease.holder):
            self._lease.end("its lock in the database is gone")
            raise StoreError(_DEPOSED)
