"""The agent's files: what survives a reboot in one folder, and sockets and logs in another."""

import fcntl
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import TypeVar

from hipwan_agent._error import AgentError
from hipwan_channel import Basis, ChannelError, Datapath, Wiring, decode, encode
from hipwan_hip import HipError, PrivateIdentity

_log = logging.getLogger(__name__)
_FORMAT = 1
_T = TypeVar("_T")

Addresses = tuple[IPv4Address | IPv6Address, ...]


@dataclass(frozen=True, kw_only=True)
class Membership:
    """What enrolment settled. It is written last, so its presence means that the keys are whole."""

    format: int = _FORMAT
    name: str
    datapath_id: int
    hosts: tuple[str, ...]
    channel_port: int


@dataclass(frozen=True, kw_only=True)
class SavedProgram:
    """The flows of the last revision that the controller committed, for when it is not there to send them."""

    datapath: Datapath
    controller: str
    """Open vSwitch wipes its flows when it is first given a controller, so that must come before them."""
    flows: tuple[str, ...]
    meters: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class _Answer:
    name: str
    address: IPv4Address | IPv6Address


@dataclass(frozen=True, kw_only=True)
class _Answers:
    answers: tuple[_Answer, ...]


@dataclass(frozen=True, kw_only=True)
class _Controllers:
    hosts: tuple[str, ...]


class Home:
    def __init__(self, state: Path, run: Path) -> None:
        self.state = state.absolute()
        self.run = run.absolute()
        self.identity_key = self.state / "identity.pem"
        self.tls_key = self.state / "tls-key.pem"
        self.certificate = self.state / "certificate.pem"
        self.ca = self.state / "ca.pem"
        self.status = self.run / "status.json"
        self._lock = self.run / "agent.lock"
        self._membership = self.state / "enrolment.json"
        self._wiring = self.state / "wiring.json"
        self._program = self.state / "flows.json"
        self._addresses = self.state / "addresses.json"
        self._controllers = self.state / "controllers.json"
        self._basis = self.state / "basis.json"
        # A client of flow tokens is a program of its own, which `uninstall` leaves alone.
        self.wallet = self.state / "tokens" / "wallet.json"
        self.client_status = self.run / "tokens" / "status.json"
        self._client_lock = self.run / "tokens" / "client.lock"
        self._saved_basis: Basis | None = None
        self.offered_basis: Basis | None = None
        """That of the plan which the controller is sending. It is saved only if that plan is a new one."""

    def identity(self) -> PrivateIdentity:
        try:
            return PrivateIdentity.from_pem(self.identity_key.read_bytes())
        except HipError as error:
            raise AgentError(f"{self.identity_key}: {error}; restore it from a backup") from error

    def membership(self) -> Membership | None:
        try:
            membership = decode(Membership, self._membership.read_bytes())
        except FileNotFoundError:
            return None
        except ChannelError as error:
            raise AgentError(f"{self._membership} is damaged ({error}); delete it and enrol again") from error
        if membership.format > _FORMAT:
            raise AgentError(f"{self._membership} was written by a newer agent; upgrade this one")
        return membership

    def save_membership(self, membership: Membership) -> None:
        write_durably(self._membership, encode(membership))

    def wiring(self) -> Wiring | None:
        return _read_cache(Wiring, self._wiring)

    def save_wiring(self, wiring: Wiring) -> None:
        if not _holds(self._wiring, encode(wiring)):
            self.save_basis()
            _write_cache(self._wiring, wiring)

    def program(self) -> SavedProgram | None:
        return _read_cache(SavedProgram, self._program)

    def save_program(self, program: SavedProgram) -> None:
        """Another leader is no reason to write: the agent finds that for itself."""
        if not (saved := self.program()) or replace(saved, controller=program.controller) != program:
            self.save_basis()
            _write_cache(self._program, program)

    def basis(self) -> Basis | None:
        return self._saved_basis or _read_cache(Basis, self._basis)

    def save_basis(self) -> None:
        """It goes before the plan, so that a power cut cannot make a new plan pass for an old one."""
        if basis := self.offered_basis:
            self._saved_basis = basis
            _write_cache(self._basis, basis)

    def controllers(self) -> tuple[str, ...]:
        """Those that the switch has heard of since it enrolled."""
        saved = _read_cache(_Controllers, self._controllers)
        return saved.hosts if saved else ()

    def save_controllers(self, hosts: tuple[str, ...]) -> None:
        _write_cache(self._controllers, _Controllers(hosts=hosts))

    def addresses(self) -> dict[str, Addresses]:
        saved = _read_cache(_Answers, self._addresses)
        addresses: dict[str, Addresses] = {}
        for answer in saved.answers if saved else ():
            addresses[answer.name] = (*addresses.get(answer.name, ()), answer.address)
        return addresses

    def save_addresses(self, addresses: Mapping[str, Addresses]) -> None:
        answers = (_Answer(name=name, address=each) for name in sorted(addresses) for each in addresses[name])
        _write_cache(self._addresses, _Answers(answers=tuple(answers)))

    def sole_agent(self) -> AbstractContextManager[None]:
        return _alone(self._lock, self.status, "an agent is already running on this switch; stop it first")

    def has_agent(self) -> bool:
        return _is_held(self._lock)

    def sole_client(self) -> AbstractContextManager[None]:
        return _alone(
            self._client_lock, self.client_status, "`hipwan-agent tokens run` is running; stop it first"
        )

    def has_client(self) -> bool:
        return _is_held(self._client_lock)


@contextmanager
def _alone(file: Path, status: Path, otherwise: str) -> Iterator[None]:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with file.open("a") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise AgentError(otherwise) from None
        status.unlink(missing_ok=True)
        yield


def _is_held(file: Path) -> bool:
    """Ask, without taking the lock, whether another process holds it."""
    with file.open("a") as lock:
        try:
            os.lockf(lock.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _read_cache(shape: type[_T], path: Path) -> _T | None:
    try:
        return decode(shape, path.read_bytes())
    except FileNotFoundError:
        return None
    except ChannelError as error:
        _log.warning("ignoring %s, which the controller will replace: %s", path, error)
        return None


def _write_cache(path: Path, value: object) -> None:
    try:
        write_durably(path, encode(value))
    except OSError as error:
        _log.warning("cannot save %s, so a restart will need the controller: %s", path, error)


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False


def write_durably(path: Path, data: bytes) -> None:
    """Replace a file so that a power cut leaves it wholly old or new. Spare the flash if it is the same."""
    if _holds(path, data):
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
