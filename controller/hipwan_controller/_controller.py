"""The one door to the store and the live side, shared by pages and REST."""

import logging
import threading
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from ipaddress import IPv6Address
from typing import Self

from cryptography.hazmat.primitives.serialization import Encoding
from sqlalchemy.orm import Session

from hipwan_channel import EnrolmentReply, EnrolmentRequest, EnrolmentToken
from hipwan_controller import _enrolling
from hipwan_controller._accounts.api_tokens import ApiTokens
from hipwan_controller._accounts.logins import Logins
from hipwan_controller._accounts.users import Users
from hipwan_controller._acl_report import AclReport, report_acls
from hipwan_controller._audit import Audit
from hipwan_controller._changes.changes import Changes, Outcome
from hipwan_controller._client_keys import ClientKeys
from hipwan_controller._core import Core
from hipwan_controller._data_folder import using
from hipwan_controller._diagnosis import Diagnosis
from hipwan_controller._first_admin import provide_admin
from hipwan_controller._holds import Holds
from hipwan_controller._monitoring.alarm_history import AlarmHistory
from hipwan_controller._monitoring.health import HealthCheck
from hipwan_controller._monitoring.metrics import render_metrics
from hipwan_controller._monitoring.outbox import Delivery
from hipwan_controller._pki import fingerprint
from hipwan_controller._refusals import ConflictError, RefusedError, StartError, StoreError, UnknownError
from hipwan_controller._roster import Roster
from hipwan_controller._runtime import Runtime, listening_for_switches
from hipwan_controller._seat import Seat
from hipwan_controller._settings import Settings
from hipwan_controller._state import Conditions, Desired, Sighting
from hipwan_controller._status import Status, summarise
from hipwan_controller._store import hubs
from hipwan_controller._store.client_keys import load_key_book
from hipwan_controller._store.controllers import Ports, load_names
from hipwan_controller._store.database import Database
from hipwan_controller._store.numbering import load_numbering
from hipwan_controller._store.revisions import Exported, load_intent
from hipwan_controller._store.secrets import load_probe_secret
from hipwan_controller._store.sightings import forget_sighting, load_sightings, save_sightings
from hipwan_controller.intent import Intent, Role

_log = logging.getLogger(__name__)

_SAVE_INTERVAL = 30.0
_SEE_STATUS = "`hipwan status` lists those that are"


@dataclass(frozen=True, kw_only=True)
class IssuedToken:
    token: str
    expires_at: datetime
    already_enrolled: bool


@dataclass(frozen=True, kw_only=True)
class Replacement:
    token: str
    expires_at: datetime
    hit: IPv6Address | None
    """The identity that was barred. None if the switch was not enrolled."""
    voided_tokens: int
    warnings: tuple[str, ...]


class Controller:
    """One spell of leading, from a fresh reading of the store. Leaving its `with` block stops it.

    It is safe to call from any thread once started.
    """

    _core: Core
    _revoked: frozenset[str]
    _remembered: dict[str, Sighting]
    _stored_conditions: Conditions

    def __init__(self, settings: Settings, seat: Seat | None = None) -> None:
        """`seat` outlasts the controller, and must lead. Without one, it takes a seat of its own."""
        self._settings = settings
        self._stopping = threading.Event()
        self._save_now = threading.Event()
        self._background = ExitStack()
        with ExitStack() as self._resources:
            self._seat = seat or self._resources.enter_context(Seat(settings))
            if self._seat.database is None:
                raise StartError("another controller leads on this database; stop it, or stand by for it")
            self._open(self._seat.database)
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        try:
            self._background.close()
        finally:
            self._stopping.set()
            self._save_now.set()
            with self._core.changing:
                self._resources.close()

    def start(self, web_port: int) -> None:
        """Begin to serve switches. Tokens and admin.env will point at `web_port`."""
        seat, runtime = self._seat, self._core.runtime
        seat.settle(web_port)
        self._web_port, self.url = web_port, seat.url
        seat.await_turn()
        if seat.shared:
            runtime.openflow_port, runtime.channel_port = seat.ports.openflow, seat.ports.channel
        with listening_for_switches():
            runtime.start(self._core.desired, self._stored_conditions)
        self._resources.callback(self._core.runtime.stop)
        self.openflow_port, self.channel_port = runtime.openflow_port, runtime.channel_port
        keeper = threading.Thread(target=self._keep_observations, name="observations")
        keeper.start()
        self._resources.callback(keeper.join)
        with using(self._settings.data):
            provide_admin(self.users, seat.folder, url=self.url, reset=seat.owes_admin_reset, now=_now())
        seat.owes_admin_reset = False
        for outbox in self._outboxes:
            outbox.start()
            self._background.callback(outbox.stop)
        self.alarms.start()
        self._background.callback(self.alarms.stop)
        self.roster.start(Ports(web=web_port, openflow=self.openflow_port, channel=self.channel_port))
        self._background.callback(self.roster.stop)
        for begin in self._core.on_start:
            begin()
        for end in self._core.on_stop:
            self._background.callback(end)

    @property
    def intent(self) -> Intent:
        return self._core.desired.intent

    def status(self) -> Status:
        return summarise(self._core.desired, self._core.runtime.observe(), self._remembered, self._revoked)

    def metrics(self) -> bytes:
        """In Prometheus's text format."""
        return render_metrics(self.status(), self._outboxes, self.roster.latest)

    def webhook_delivery(self) -> Delivery | None:
        """None if no webhook is set."""
        return next((outbox.delivery() for outbox in self._outboxes if outbox.name == "webhook"), None)

    def acls(self, network: str | None) -> AclReport:
        """The ACLs of one network, or of all, with what the switches have counted."""
        while True:
            intent = self._core.desired.intent
            if network is not None and network not in intent.networks:
                raise _undefined("network", network, intent.networks, "`hipwan export` shows those that are")
            counters = self._core.runtime.acl_counters()
            # Counters go by position, so those of another intent would be put beside the wrong rules.
            if self._core.desired.intent is intent:
                return report_acls(intent, [network] if network else sorted(intent.networks), counters)

    def export(self) -> Exported:
        return self.changes.export()

    def apply(self, data: bytes, filename: str, *, author: str) -> Outcome:
        """Replace the intent with what a network file states, or raise `IntentError` and change nothing."""
        return self.changes.apply(data, filename, author=author)

    def issue_token(self, switch: str, lifetime: timedelta, *, author: str) -> IssuedToken:
        desired, expires_at = self._core.desired, _now() + lifetime
        _check_is_defined(desired.intent, switch)
        with self._core.database.writing() as session:
            token = self._add_token(session, switch, expires_at, author)
        _log.info("%s made an enrolment token for %s", author, switch)
        return IssuedToken(token=token, expires_at=expires_at, already_enrolled=switch in desired.enrolments)

    def enrol(self, request: EnrolmentRequest, address: str = "an unknown address") -> EnrolmentReply:
        try:
            return self._admit(_enrolling.Applicant.verify(request), address)
        except RefusedError as error:
            _log.warning("refused an enrolment from %s: %s", address, error)
            self.audit.record_stranger("switch.refuse", "", f"from {address}: {error}")
            raise

    def revoke(self, switch: str, *, author: str) -> _enrolling.Revoked:
        """Cut a switch off for good. Its name stays in the intent, and may enrol with a new identity."""
        with self._core.changing:
            known = {*self._core.desired.intent.switches, *self._core.desired.enrolments, *self._revoked}
            with self._core.database.writing() as session:
                revoked = self._bar(session, switch, "switch.revoke", author)
                if switch not in known and not revoked.voided_tokens:
                    raise _undefined("switch", switch, known, _SEE_STATUS)
            warnings = self._cut_off(switch, revoked, author)
        return replace(revoked, warnings=warnings)

    def replace_switch(self, switch: str, lifetime: timedelta, *, author: str) -> Replacement:
        """Revoke a switch and make a token for the hardware that takes its place: both, or neither."""
        with self._core.changing:
            intent, expires_at = self._core.desired.intent, _now() + lifetime
            _check_is_defined(intent, switch)
            with self._core.database.writing() as session:
                revoked = self._bar(session, switch, "switch.replace", author)
                token = self._add_token(session, switch, expires_at, author)
            warnings = self._cut_off(switch, revoked, author)
        return Replacement(
            token=token,
            expires_at=expires_at,
            hit=revoked.hit,
            voided_tokens=revoked.voided_tokens,
            warnings=(*warnings, *_rules_left_behind(intent, switch, revoked.hit)),
        )

    def set_drained(self, hub: str, drained: bool, *, author: str) -> bool:
        """Have the spokes leave a hub, or let them back. Return whether that is a change."""
        with self._core.changing:
            _check_is_hub(self._core.desired, hub)
            if drained == (hub in self._core.desired.drained):
                return False
            with self._core.database.writing() as session:
                if drained:
                    _check_can_be_spared(self._core.desired, hub)
                    hubs.add_drain(session, hub, author=author, now=_now())
                else:
                    hubs.remove_drain(session, hub)
                self.audit.record(
                    author, "switch.drain" if drained else "switch.undrain", hub, session=session
                )
            self._core.publish(replace(self._core.desired, drained=self._core.desired.drained ^ {hub}))
        _log.info("%s %s %s", author, "drained" if drained else "undrained", hub)
        return True

    def _add_token(self, session: Session, switch: str, expires_at: datetime, author: str) -> str:
        secret = _enrolling.add_token(session, switch, author=author, now=_now(), expires_at=expires_at)
        self.audit.record(author, "switch.token", switch, f"until {expires_at:%Y-%m-%d %H:%M} UTC", session)
        hosts = tuple(dict.fromkeys((*self._settings.advertised, *self.roster.names(load_names(session)))))
        return EnrolmentToken(
            hosts=hosts, web_port=self._web_port, ca_sha256=self.ca_sha256, secret=secret
        ).format()

    def _admit(self, applicant: _enrolling.Applicant, address: str) -> EnrolmentReply:
        with self._core.changing:
            desired = self._core.desired
            with self._core.database.writing() as session:
                row = _enrolling.admit(
                    session, applicant, intent=desired.intent, authority=self._authority, now=_now()
                )
                enrolment = _enrolling.as_enrolment(row)
                # A request may be repeated without end, and then changes nothing.
                if enrolment != desired.enrolments.get(row.switch):
                    detail = f"as {applicant.identity.hit}, from {address}"
                    self.audit.record(f"switch:{row.switch}", "switch.enroll", row.switch, detail, session)
            self._core.publish(replace(desired, enrolments={**desired.enrolments, row.switch: enrolment}))
        _log.info("%s enrolled as %s", row.switch, applicant.identity.hit)
        return EnrolmentReply(
            name=row.switch,
            datapath_id=applicant.datapath_id,
            certificate=row.certificate,
            channel_port=self.channel_port,
        )

    def _bar(self, session: Session, switch: str, action: str, author: str) -> _enrolling.Revoked:
        revoked = _enrolling.revoke(session, switch, author=author, now=_now())
        forget_sighting(session, switch)
        detail = f"barred {revoked.hit or 'no identity'}, unused tokens voided: {revoked.voided_tokens}"
        self.audit.record(author, action, switch, detail, session)
        return revoked

    def _cut_off(self, switch: str, revoked: _enrolling.Revoked, author: str) -> tuple[str, ...]:
        """Return a warning for each peer that will not hear of it."""
        observed = self._core.runtime.observe()
        peers = {t.a if t.b == switch else t.b for t in observed.tunnels if switch in (t.a, t.b)}
        held = sorted(peer for peer in peers if (seen := observed.sightings.get(peer)) and seen.held)
        if revoked.hit:
            self._revoked |= {switch}
        self._remembered = {name: seen for name, seen in self._remembered.items() if name != switch}
        enrolments = {name: held for name, held in self._core.desired.enrolments.items() if name != switch}
        self._core.publish(replace(self._core.desired, enrolments=enrolments))
        _log.info("%s revoked %s (%s)", author, switch, revoked.hit or "not enrolled")
        return tuple(
            f"{peer} is held, and keeps its tunnel to {switch} unless it had already dropped it; "
            f"if `hipwan status` still shows it as held, run `hipwan release {peer}`"
            for peer in held
        )

    def _open(self, database: Database) -> None:
        settings, seat = self._settings, self._seat
        syslog, webhook = seat.receivers()
        self._outboxes = [receiver.outbox for receiver in (syslog, webhook) if receiver]
        self.audit = Audit(database, syslog.announce if syslog else None)
        self.users = Users(database, self.audit)
        self.logins = Logins(database, self.audit)
        self.api_tokens = ApiTokens(database, self.audit)
        with database.writing() as session:
            desired = _load_desired(session)
            self._revoked = _enrolling.load_revoked(session)
            self._remembered = load_sightings(session)
            self._stored_conditions = Conditions(
                addresses={name: seen.address for name, seen in self._remembered.items()},
                broken_paths=hubs.load_broken_paths(session),
            )
            names = load_names(session)

        self._authority = seat.authority
        self.ca_pem = self._authority.certificate.public_bytes(Encoding.PEM)
        self.ca_sha256 = fingerprint(self._authority.certificate)
        self.web_tls, self.cookie_key = seat.web_tls, seat.cookie_key
        runtime = Runtime(
            seat.switch_tls,
            host=settings.switch_host,
            openflow_port=settings.openflow_port,
            channel_port=settings.channel_port,
            on_conditions_change=self._save_now.set,
            lease=seat.lease,
        )
        self._core = Core(database, runtime, desired, self.audit)
        self.roster = Roster(self._core, settings.advertised, shared=seat.shared)
        self._core.desired = replace(desired, controllers=self.roster.names(names))
        if desired.enrolments and names and not seat.shared and set(names).isdisjoint(settings.advertised):
            _log.warning(
                "the switches look for their controller at %s; see that one of those still leads here",
                ", ".join(names),
            )
        self.alarms = AlarmHistory(self._core, webhook.announce if webhook else None)
        self.health = HealthCheck(self._core)
        self.changes = Changes(self._core)
        self.holds = Holds(self._core)
        self.diagnosis = Diagnosis(self._core)
        self.client_keys = ClientKeys(self._core)
        self.users.on_change = self.client_keys.follow

    def _keep_observations(self) -> None:
        is_last = False
        while not is_last:
            self._save_now.wait(_SAVE_INTERVAL)
            self._save_now.clear()
            is_last = self._stopping.is_set()
            if not self._core.database.is_ours:
                return
            observed = self._core.runtime.observe()
            try:
                with self._core.database.writing() as session:
                    # Asked within the transaction, or a revocation could be followed by its last sighting.
                    enrolled = _enrolling.enrolled_names(session)
                    save_sightings(
                        session, {n: seen for n, seen in observed.sightings.items() if n in enrolled}
                    )
                    hubs.save_broken_paths(session, observed.broken_paths)
            except StoreError as error:
                _log.warning("could not save when and where the switches were last seen: %s", error)


def _load_desired(session: Session) -> Desired:
    revision, intent = load_intent(session)
    # A database that was just upgraded has spokes without homes. In any other, this changes nothing.
    hubs.rehome(session, intent)
    return Desired(
        revision=revision,
        intent=intent,
        numbering=load_numbering(session),
        enrolments=_enrolling.load_enrolments(session),
        homes=hubs.load_homes(session),
        drained=hubs.load_drained(session),
        probe_secret=load_probe_secret(session),
        key_book=load_key_book(session),
    )


def _check_is_defined(intent: Intent, switch: str) -> None:
    if switch not in intent.switches:
        raise _undefined("switch", switch, intent.switches, "add it to the network file and apply that")


def _rules_left_behind(intent: Intent, switch: str, hit: IPv6Address | None) -> tuple[str, ...]:
    return tuple(
        f"firewall rule {number} names the old HIT, {hit}, and will not match the new device; "
        f'write "{switch}" there'
        for number, rule in enumerate(intent.firewall.rules, 1)
        if hit and hit in (rule.a.hit, rule.b.hit)
    )


def _check_is_hub(desired: Desired, name: str) -> None:
    switches = desired.intent.switches
    if name not in switches:
        raise _undefined("switch", name, switches, _SEE_STATUS)
    if switches[name].role is not Role.HUB:
        raise ConflictError(f'"{name}" is a spoke, and only a hub can be drained; name a hub')


def _check_can_be_spared(desired: Desired, hub: str) -> None:
    all_hubs = {name for name, switch in desired.intent.switches.items() if switch.role is Role.HUB}
    if not all_hubs.intersection(desired.enrolments) - desired.drained - {hub}:
        raise ConflictError(
            f'the spokes of "{hub}" would have nowhere to go; first enrol another hub, or undrain one'
        )


def _undefined(kind: str, name: str, defined: Collection[str], otherwise: str) -> UnknownError:
    near = get_close_matches(name, defined, n=1)
    remedy = f'did you mean "{near[0]}"?' if near else otherwise
    return UnknownError(f'{kind} "{name}" is not defined; {remedy}')


def _now() -> datetime:
    return datetime.now(UTC)
