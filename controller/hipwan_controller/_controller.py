"""The one door to the store and the live side, shared by pages and REST."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.serialization import Encoding

from hipwan_channel import EnrolmentReply, EnrolmentRequest, EnrolmentToken
from hipwan_controller import _enrolling, _key_files
from hipwan_controller._accounts import Accounts
from hipwan_controller._data_folder import DataFolder
from hipwan_controller._first_admin import provide_admin
from hipwan_controller._pki import fingerprint
from hipwan_controller._refusals import StartError, StoreError, UnknownError
from hipwan_controller._runtime import Runtime
from hipwan_controller._state import Desired
from hipwan_controller._status import Status, summarise
from hipwan_controller._store.database import Database
from hipwan_controller._store.numbering import load_numbering
from hipwan_controller._store.revisions import Applied, Exported, load_document, load_intent, record
from hipwan_controller._store.sightings import load_sightings, save_sightings
from hipwan_controller.intent import parse_intent, read_document

_log = logging.getLogger(__name__)

_SIGHTING_INTERVAL = 30.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: Path
    database: str | None
    """A URL. None is SQLite in the data folder."""
    advertised: tuple[str, ...]
    """The names and addresses that new tokens give to switches."""
    local_host: str
    """Where a command on this machine finds the web listener."""
    switch_host: str
    openflow_port: int
    channel_port: int
    reset_admin: bool


@dataclass(frozen=True, kw_only=True)
class IssuedToken:
    token: str
    expires_at: datetime
    already_enrolled: bool


class Controller:
    """Safe to call from any thread once started. Leaving its `with` block stops it."""

    _desired: Desired
    _runtime: Runtime

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Held from a commit until the live side has it, so that the two see changes in one order.
        self._changing = threading.Lock()
        self._stopping = threading.Event()
        with ExitStack() as self._resources:
            with _using(settings.data):
                self._open()
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._stopping.set()
        with self._changing:
            self._resources.close()

    def start(self, web_port: int) -> None:
        """Begin to serve switches. Tokens and admin.env will point at `web_port`."""
        settings = self._settings
        self._web_port = web_port
        host = f"[{settings.local_host}]" if ":" in settings.local_host else settings.local_host
        self.url = f"https://{host}:{web_port}"
        try:
            self._runtime.start(self._desired)
        except OSError as error:
            raise StartError(
                f"cannot listen for switches: {error.strerror or error}; free the port, "
                "or change --switch-listen, --openflow-port or --channel-port"
            ) from error
        self._resources.callback(self._runtime.stop)
        self.openflow_port, self.channel_port = self._runtime.openflow_port, self._runtime.channel_port
        keeper = threading.Thread(target=self._keep_sightings, name="sightings")
        keeper.start()
        self._resources.callback(keeper.join)
        with _using(settings.data):
            provide_admin(self.accounts, self._folder, url=self.url, reset=settings.reset_admin, now=_now())

    def status(self) -> Status:
        return summarise(self._desired, self._runtime.observe(), self._remembered)

    def export(self) -> Exported:
        with self._database.reading() as session:
            return load_document(session)

    def apply(self, data: bytes, filename: str, *, author: str) -> Applied:
        """Replace the intent with what a network file states, or raise `IntentError` and change nothing."""
        document = read_document(data, filename)
        intent = parse_intent(document)
        with self._changing:
            with self._database.writing() as session:
                applied = record(session, document, intent, author=author, now=_now())
                numbering = load_numbering(session)
            if applied.changed:
                _log.info("%s applied %s as revision %d", author, filename, applied.revision)
                self._desired = replace(
                    self._desired, revision=applied.revision, intent=intent, numbering=numbering
                )
            self._runtime.update(self._desired)
        return applied

    def issue_token(self, switch: str, lifetime: timedelta, *, author: str) -> IssuedToken:
        desired, hosts, now = self._desired, self._settings.advertised, _now()
        if switch not in desired.intent.switches:
            near = get_close_matches(switch, desired.intent.switches, n=1)
            remedy = f'did you mean "{near[0]}"?' if near else "add it to the network file and apply that"
            raise UnknownError(f'switch "{switch}" is not defined; {remedy}')
        expires_at = now + lifetime
        with self._database.writing() as session:
            secret = _enrolling.add_token(session, switch, author=author, now=now, expires_at=expires_at)
        _log.info("%s made an enrolment token for %s", author, switch)
        token = EnrolmentToken(hosts=hosts, web_port=self._web_port, ca_sha256=self.ca_sha256, secret=secret)
        return IssuedToken(
            token=token.format(), expires_at=expires_at, already_enrolled=switch in desired.enrolments
        )

    def enrol(self, request: EnrolmentRequest) -> EnrolmentReply:
        applicant = _enrolling.Applicant.verify(request)
        with self._changing:
            with self._database.writing() as session:
                row = _enrolling.admit(
                    session, applicant, intent=self._desired.intent, authority=self._authority, now=_now()
                )
            enrolments = {**self._desired.enrolments, row.switch: _enrolling.as_enrolment(row)}
            self._desired = replace(self._desired, enrolments=enrolments)
            self._runtime.update(self._desired)
        _log.info("%s enrolled as %s", row.switch, applicant.identity.hit)
        return EnrolmentReply(
            name=row.switch,
            datapath_id=applicant.datapath_id,
            certificate=row.certificate,
            channel_port=self.channel_port,
        )

    def _open(self) -> None:
        settings = self._settings
        self._folder = folder = DataFolder(settings.data)
        self._resources.callback(folder.close)
        self._database = Database(settings.database or folder.database)
        self._resources.callback(self._database.close)
        self.accounts = Accounts(self._database)
        with self._database.reading() as session:
            revision, intent = load_intent(session)
            self._desired = Desired(
                revision=revision,
                intent=intent,
                numbering=load_numbering(session),
                enrolments=_enrolling.load_enrolments(session),
            )
            self._remembered = load_sightings(session)
            issued = _enrolling.any_certificate(session)

        self._authority = _key_files.open_authority(folder, issued)
        self.ca_pem = self._authority.certificate.public_bytes(Encoding.PEM)
        self.ca_sha256 = fingerprint(self._authority.certificate)
        hosts = {"localhost", "127.0.0.1", settings.local_host, *settings.advertised}
        _key_files.renew_server_certificate(folder, self._authority, hosts)
        self.web_tls = _key_files.web_context(folder)
        self.cookie_key = _key_files.open_cookie_key(folder)
        self._runtime = Runtime(
            _key_files.switch_context(folder),
            host=settings.switch_host,
            openflow_port=settings.openflow_port,
            channel_port=settings.channel_port,
        )

    def _keep_sightings(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopping.wait(_SIGHTING_INTERVAL)
            sightings = self._runtime.observe().sightings
            try:
                with self._database.writing() as session:
                    save_sightings(session, sightings)
            except StoreError as error:
                _log.warning("could not save when the switches were last seen: %s", error)


@contextmanager
def _using(data: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StartError(
            f"cannot use {error.filename or data}: {error.strerror}; "
            "check its owner and its disk, or choose another place"
        ) from error


def _now() -> datetime:
    return datetime.now(UTC)
