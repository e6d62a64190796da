"""What the parts of the service layer share: the store, the live side, and the state that both follow."""

import threading
from dataclasses import dataclass, field

from hipwan_controller._runtime import Runtime
from hipwan_controller._state import Desired
from hipwan_controller._store.database import Database


@dataclass
class Core:
    database: Database
    runtime: Runtime
    desired: Desired
    changing: threading.Lock = field(default_factory=threading.Lock)
    """Held from a commit until the live side has it, so that the two see changes in one order."""

    def publish(self, desired: Desired) -> None:
        self.desired = desired
        self.runtime.update(desired)
