"""What a controller process keeps whether it leads or stands by: its folder, its keys and its ports."""

import logging
import socket
import threading
from contextlib import ExitStack, suppress
from typing import Self

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from hipwan_controller import _enrolling, _key_files
from hipwan_controller._data_folder import DataFolder, using
from hipwan_controller._first_admin import follow_move
from hipwan_controller._monitoring.syslog import Syslog
from hipwan_controller._monitoring.webhook import Webhook
from hipwan_controller._pki import Authority, fingerprint
from hipwan_controller._refusals import StartError, StoreError
from hipwan_controller._runtime import listening_for_switches
from hipwan_controller._settings import Settings
from hipwan_controller._store import controllers, facts
from hipwan_controller._store.controllers import Controllers, Ports, url_of
from hipwan_controller._store.database import Database
from hipwan_controller._store.election import Election
from hipwan_controller._store.engines import cause_of, is_shared, locate, name_of, opening
from hipwan_controller._store.lease import Lease
from hipwan_migrations import schema_of

_log = logging.getLogger(__name__)

_POLL = 0.1


class Seat:
    """On SQLite it leads from the start and for good. On PostgreSQL it leads while it has the lock."""

    authority: Authority

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database: Database | None = None
        """While it leads."""
        self.lease: Lease | None = None
        self.ports = Ports(web=0, openflow=settings.openflow_port, channel=settings.channel_port)
        self.owes_admin_reset = settings.reset_admin
        self._election: Election | None = None
        self._others = Controllers(names=(), standbys=0)
        self._vetted = threading.Event()
        self._is_entered = self._has_led = False
        self._trouble = ""
        self.receivers()
        with ExitStack() as self._resources, using(settings.data):
            self._open()
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._resources.close()

    @property
    def leads(self) -> bool:
        database = self.database
        return database is not None and database.is_ours

    @property
    def has_store(self) -> bool:
        return self._election is None or self._election.is_connected

    @property
    def leader_urls(self) -> list[str]:
        """Where another controller leads, as far as this one knows."""
        names = self._others.names if self.has_store and not self.leads else ()
        return [each.url for each in names if each.state == "leader"]

    @property
    def url(self) -> str:
        return url_of(self.settings.local_host, self.ports.web)

    def receivers(self) -> tuple[Syslog | None, Webhook | None]:
        settings = self.settings
        with using(settings.data):
            return (
                None if settings.syslog is None else Syslog(settings.syslog),
                None if settings.webhook is None else Webhook(settings.webhook, settings.webhook_secret),
            )

    def settle(self, web_port: int) -> None:
        """Fix the ports. A standby learns now, and not when it is needed, that one is taken."""
        if self.ports.web:
            return
        openflow, channel = self.ports.openflow, self.ports.channel
        if self.shared:
            with listening_for_switches():
                openflow, channel = self._reserve(openflow), self._reserve(channel)
        self.ports = Ports(web=web_port, openflow=openflow, channel=channel)
        with using(self.settings.data):
            follow_move(self.folder, self.url)

    def take_over(self, patience: float) -> bool:
        """Return whether this controller leads, after waiting so long for that. Raises `StartError`."""
        if self.database is None and self._election and (lease := self._election.win(patience)):
            self.lease = lease
            try:
                self._open_store()
            except (StartError, StoreError) as error:
                is_passing = isinstance(error, StoreError) or isinstance(error.__cause__, DBAPIError)
                self.step_down()
                if not (is_passing and self._vetted.is_set()):
                    raise
                raise StoreError(str(error)) from error
        return self.database is not None

    def await_turn(self) -> None:
        """Return once no other controller can still be programming the switches."""
        if self.lease and self.database:
            with self.database.writing() as session:
                was_led = facts.mark_led(session)
            if was_led:
                _log.info("has the lock, and waits for the lease of the last leader to run out")
                self.lease.outlast_predecessor()
            if not self.lease.holds():
                raise StoreError(self.lease.cause)
            self._has_led = True

    def step_down(self) -> None:
        """Only after the switches have been let go, for then the next leader need not wait."""
        database, self.database = self.database, None
        self._others = Controllers(names=(), standbys=0)
        if database and self._has_led:
            with suppress(StoreError), database.writing() as session:
                facts.mark_vacant(session)
        if self.lease:
            self.lease.end("it stepped down")
        if database:
            database.close()
        self.lease, self._has_led = None, False

    def _open(self) -> None:
        settings = self.settings
        given = locate(settings.database) if settings.database else None
        self.folder = folder = DataFolder(settings.data)
        self._resources.callback(folder.close)
        if given is None and (last := folder.other_database()) and last.startswith("postgresql"):
            raise StartError(
                f"this controller's store is {last}; give --database or HIPWAN_DATABASE, "
                f"or to use SQLite delete {folder.database_note}"
            )
        self._url = given or locate(folder.database)
        self.shared = is_shared(self._url)
        if self.shared:
            self._election = Election(self._url, settings.advertised, self._look)
            self._resources.callback(self._election.close)
        self._resources.callback(self.step_down)
        if not self.shared:
            self._open_store()
        while not self._vetted.is_set():
            self.take_over(_POLL)
        if self.owes_admin_reset and not self.leads:
            raise StartError("another controller leads, so this one cannot reset admin; stop that one first")
        folder.note_database(name_of(given) if given else None)
        hosts = {"localhost", "127.0.0.1", "::1", settings.local_host, *settings.advertised}
        _key_files.renew_server_certificate(folder, self.authority, hosts)
        self.web_tls = _key_files.web_context(folder)
        self.switch_tls = _key_files.switch_context(folder)
        self.cookie_key = (
            _key_files.derive_cookie_key(self.authority)
            if self.shared
            else _key_files.open_cookie_key(folder)
        )

    def _open_store(self) -> None:
        self.database = Database(self._url, self.lease)
        with self.database.writing() as session:
            self._vet(session, facts.load_authority(session))
            facts.save_authority(session, fingerprint(self.authority.certificate))
        self._vetted.set()

    def _vet(self, session: Session, recorded: bytes | None) -> None:
        issued = _enrolling.any_certificate(session)
        if not self._vetted.is_set():
            with using(self.settings.data):
                if self.shared and recorded:
                    self.authority = _key_files.open_shared_authority(self.folder)
                else:
                    self.authority = _key_files.open_authority(self.folder, issued)
        if self.shared:
            _key_files.check_shared_authority(self.folder, self.authority, recorded, issued)

    def _look(self, connection: Connection) -> None:
        """A standby never changes the schema, so one of a newer release can wait beside an older leader."""
        try:
            with opening(self._url), Session(connection) as session:
                # Until the first leader has named its CA, there is nothing to join.
                if schema_of(connection) and (recorded := facts.load_authority(session)):
                    self._vet(session, recorded)
                    self._vetted.set()
                    self._enter(session)
            self._trouble = ""
        except StartError as error:
            cause = error.__cause__
            if not isinstance(cause, DBAPIError) or not self._vetted.is_set():
                raise
            if cause.connection_invalidated:
                raise cause from None
            if self._trouble != cause_of(cause):
                _log.warning("cannot keep up with the database: %s", cause_of(cause))
            self._trouble = cause_of(cause)

    def _enter(self, session: Session) -> None:
        own, ports = self.settings.advertised, self.ports
        self._others = controllers.load_controllers(session, shared=True)
        if not ports.web or (self._is_entered and {each.name for each in self._others.names} >= set(own)):
            return
        led = [each for each in self._others.names if each.state == "leader"]
        controllers.save_names(session, [name for name in own if name not in {e.name for e in led}], ports)
        self._is_entered = True
        if led and (led[0].web_port, led[0].channel_port) != (ports.web, ports.channel):
            _log.warning(
                "switches will not find this standby, since they know only the leader's ports; "
                "start it with --web-port %d --channel-port %d",
                led[0].web_port,
                led[0].channel_port,
            )

    def _reserve(self, port: int) -> int:
        """Bound but not listening, so that a switch is refused at once and tries the other controller."""
        host = self.settings.switch_host
        holder = self._resources.enter_context(
            socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        )
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        try:
            holder.bind((host, port))
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror} ({host} port {port})") from error
        return int(holder.getsockname()[1])
