"""Switches that run a plan which this store does not know, and the operator's word to replace it."""

import logging
from dataclasses import replace

from hipwan_controller._core import Core
from hipwan_controller._lineage import read_lineage
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._live.hold import Hold
from hipwan_controller._refusals import UnknownError
from hipwan_controller.intent._problems import quote, suggest

_log = logging.getLogger(__name__)


class Holds:
    def __init__(self, core: Core) -> None:
        """This must come before the live side starts. `Core.publish` then keeps the lineage up to date."""
        self._core = core
        with core.database.reading() as session:
            core.desired = replace(core.desired, lineage=read_lineage(session, None))

    def release(self, switch: str | None, *, author: str) -> list[str]:
        """Let one switch, or with None all that are held now, take this store's plan. Return which did."""
        with self._core.changing:
            desired = self._core.desired
            known = {*desired.intent.switches, *desired.enrolments}
            if switch is not None and switch not in known:
                remedy = suggest(switch, known, otherwise="`hipwan status` lists those that are")
                raise UnknownError(f"switch {quote(switch)} is not defined; {remedy}")

            async def find(fleet: Fleet) -> dict[str, tuple[Hold, str]]:
                enrolments = (held for name, held in desired.enrolments.items() if switch in (None, name))
                switches = filter(None, (fleet.switch_with(each.certificate_sha256) for each in enrolments))
                return {live.name: (live.hold, live.hold.cause) for live in switches if live.hold.cause}

            async def let_go(_fleet: Fleet) -> None:
                for hold, _ in holds.values():
                    hold.release()

            if holds := self._core.runtime.ask(find):
                # On record first: a store that cannot be written releases nothing.
                with self._core.database.writing() as session:
                    for name, (_, cause) in sorted(holds.items()):
                        detail = f"to revision {desired.revision}; {cause}"
                        self._core.audit.record(author, "switch.release", name, detail, session)
                self._core.runtime.ask(let_go)
                _log.info("%s released %s", author, ", ".join(sorted(holds)))
        return sorted(holds)
