"""What the parts of the service layer share: the store, the live side, and the state that both follow."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from hipwan_controller._audit import Audit
from hipwan_controller._lineage import read_lineage
from hipwan_controller._refusals import StoreError
from hipwan_controller._runtime import Runtime
from hipwan_controller._state import Desired
from hipwan_controller._store.database import Database

_log = logging.getLogger(__name__)


@dataclass
class Core:
    database: Database
    runtime: Runtime
    desired: Desired
    audit: Audit
    changing: threading.Lock = field(default_factory=threading.Lock)
    """Held from a commit until the live side has it, so that the two see changes in one order."""
    on_start: list[Callable[[], None]] = field(default_factory=list)
    """Run in order, once the live side is up."""
    on_stop: list[Callable[[], None]] = field(default_factory=list)
    """Run last first, while the store and the live side still work and `changing` is free."""

    def publish(self, desired: Desired) -> None:
        lineage = self.desired.lineage
        try:
            with self.database.reading() as session:
                lineage = read_lineage(session, lineage)
        except StoreError as error:
            # The change is stored, so the switches must have it. The next one catches up.
            _log.warning("switches will not be able to tell this change from the last: %s", error)
        self.desired = replace(desired, lineage=lineage)
        self.runtime.update(self.desired)
