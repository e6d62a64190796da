"""Keeping this store's plan from a switch that runs a later one.

A switch is held if the store has not been through the state that its plan was made from, and would change
that plan. Nothing of this is stored, since the switch says it again at each call.
"""

from collections.abc import Callable

from hipwan_channel import Basis, Hello
from hipwan_controller._live.agent import Agent
from hipwan_controller._live.alarms import HELD, Alarms
from hipwan_controller._live.bridges import Bridges
from hipwan_controller._plan import Plan
from hipwan_controller._state import Desired


class Hold:
    def __init__(self, switch: str, alarms: Alarms, on_release: Callable[[], None]) -> None:
        self.cause: str | None = None
        """Why the switch is held, if it is."""
        self._switch = switch
        self._alarms = alarms
        self._on_release = on_release
        self._suspicion: str | None = None
        self._basis: Basis | None = None
        self._released: set[Basis | None] = set()

    @staticmethod
    def has_lost(hello: Hello, desired: Desired) -> bool:
        return bool(hello.basis and desired.lineage and not desired.lineage.knows(hello.basis))

    async def examine(self, agent: Agent, desired: Desired) -> None:
        """Call this for each new connection, before anything is changed."""
        hello = agent.hello
        self._basis = hello.basis
        if hello.basis in self._released:
            self._lift()
        elif hello.basis and self.has_lost(hello, desired):
            self._suspicion = _what_is_lost(hello.basis, desired)
        elif hello.basis or (hello.machine and not hello.wiring_digest):
            self._lift()
        # An agent of an earlier release knows only the number, and forgets even that when it restarts.
        elif not self._suspicion and (revision := await agent.first_revision()) > desired.revision:
            self._suspicion = _lacks_revision(revision)

    async def permits(self, plan: Plan, hello: Hello, bridges: Bridges) -> bool:
        """Raises OpenFlowError if that depends on flows which cannot be read."""
        if not self._suspicion:
            return True
        if plan.wiring.digest() == hello.wiring_digest and await bridges.need().runs(plan.program):
            self._lift()
        if self._suspicion and self.cause != self._suspicion:
            self.cause = self._suspicion
            message = (
                f"{self.cause}, so it is left to run as it is; restore a newer backup, or repeat the lost "
                f"changes and revocations, and if this stays run `hipwan release {self._switch}`"
            )
            self._alarms.set(self._switch, HELD, [message])
        return not self._suspicion

    def release(self) -> None:
        self._released = {self._basis}
        self._lift()
        self._on_release()

    def _lift(self) -> None:
        if self.cause:
            self._alarms.set(self._switch, HELD, [])
        self.cause = self._suspicion = None


def _what_is_lost(basis: Basis, desired: Desired) -> str:
    assert desired.lineage
    if basis.revision not in desired.lineage.revised_us:
        return _lacks_revision(basis.revision)
    if desired.lineage.revised_us[basis.revision] != basis.revised_us:
        return f"its plan comes from another revision {basis.revision} than the one in this store"
    return "its plan comes from after an enrolment, a revocation or a drain that this store lacks"


def _lacks_revision(revision: int) -> str:
    return f"its plan comes from a revision {revision} that this store has lost"
