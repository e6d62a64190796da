"""A leader's view of its standbys, whose names it passes on to the switches."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hipwan_controller._core import Core
from hipwan_controller._refusals import ConflictError, StoreError, UnknownError
from hipwan_controller._store import controllers
from hipwan_controller._store.controllers import Controllers, Ports

_log = logging.getLogger(__name__)

_LOOK_EVERY = 1.0


class Roster:
    def __init__(self, core: Core, own: Sequence[str], *, shared: bool) -> None:
        self.latest = Controllers(names=(), standbys=0)
        """At most a second old, and there even when the database is not."""
        self._core = core
        self._own = own
        self._shared = shared
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="roster", daemon=True)

    def start(self, ports: Ports) -> None:
        """Where no standby can be, this controller's names are the only ones."""
        try:
            with self._core.database.writing() as session:
                if not self._shared:
                    controllers.remove_names(session, set(controllers.load_names(session)) - set(self._own))
                controllers.save_names(session, self._own, ports)
        except StoreError as error:
            _log.warning("could not record this controller's names: %s", error)
        self.read()
        if self._shared:
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def names(self, stored: Sequence[str]) -> tuple[str, ...]:
        """In an order that a takeover does not change, so that no switch has to write them down again."""
        return tuple(dict.fromkeys((*stored, *self._own) if self._shared else self._own))

    def read(self) -> Controllers:
        with self._core.database.reading() as session:
            found = controllers.load_controllers(session, shared=self._shared)
        if found.standbys != self.latest.standbys:
            level = logging.INFO if found.standbys > self.latest.standbys else logging.WARNING
            _log.log(level, "standbys that are ready to take over: %d", found.standbys)
        self.latest = found
        return found

    def retire(self, name: str, *, author: str) -> Controllers:
        """Stop telling switches of a name that no controller has any longer."""
        with self._core.database.writing() as session:
            known = controllers.load_controllers(session, shared=self._shared).names
            state = next((each.state for each in known if each.name == name), None)
            if state is None:
                raise UnknownError("no controller has that name; `hipwan controllers` lists them")
            if state != "absent":
                raise ConflictError(
                    f"the {state} advertises {name}; first stop it, or start it without that --advertise"
                )
            controllers.remove_names(session, [name])
            self._core.audit.record(author, "controller.retire", name, session=session)
        self._pass_on()
        return self.latest

    def _watch(self) -> None:
        while not self._stopping.wait(_LOOK_EVERY):
            # A database that stays away ends the lease, which is reported.
            with suppress(StoreError):
                if self._names_now() != self._core.desired.controllers:
                    self._pass_on()

    def _names_now(self) -> tuple[str, ...]:
        return self.names([each.name for each in self.read().names])

    def _pass_on(self) -> None:
        with self._core.changing:
            if (names := self._names_now()) != self._core.desired.controllers:
                self._core.publish(replace(self._core.desired, controllers=names))
                _log.info("switches are told to find their controller at %s", ", ".join(names))
