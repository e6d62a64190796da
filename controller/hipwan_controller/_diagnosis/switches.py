"""The switches as one request sees them. Plans are read in the request's thread, off the live loop."""

import asyncio
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

from hipwan_channel import LOCAL_COOKIE, SPOOFED_TABLE, Answer, Datapath, LocalTable, Question, Unanswered
from hipwan_controller._diagnosis.reports import Step
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._pipeline import Bridge, Segment, compile_bridge
from hipwan_controller._pipeline.tables import Table
from hipwan_controller._plan import Planner
from hipwan_controller._refusals import ConflictError, UnknownError
from hipwan_controller._runtime import Runtime
from hipwan_controller.intent import Network

_A = TypeVar("_A", bound=Answer)
TABLE_NAMES = {table.value: table.name for tables in (Table, LocalTable) for table in tables}
TABLE_NAMES[SPOOFED_TABLE] = "SPOOFED"


class SilentError(ConflictError):
    """A switch gave no answer."""


class Switches:
    def __init__(self, runtime: Runtime) -> None:
        async def look(fleet: Fleet) -> tuple[Planner, dict[str, Datapath]]:
            return fleet.planner, {name: agent.hello.datapath for name, agent in fleet.agents().items()}

        self._runtime = runtime
        self.planner, self.online = runtime.ask(look)
        self.intent = self.planner.desired.intent
        self._bridges: dict[str, Bridge] = {}
        self._rules: dict[str, dict[int, str]] = {}

    def check_switch(self, name: str) -> None:
        _check("switch", name, self.intent.switches)

    def networks(self, name: str | None) -> list[Network]:
        if name is None:
            return list(self.intent.networks.values())
        _check("network", name, self.intent.networks)
        return [self.intent.networks[name]]

    def bridge(self, name: str) -> Bridge:
        if name not in self._bridges:
            self._bridges[name] = self.planner.bridge(name, self.online.get(name, Datapath.USERSPACE))
        return self._bridges[name]

    def segments(self, name: str) -> dict[int, Segment]:
        """By the number of the network."""
        bridge = self.bridge(name)
        return {segment.number: segment for segment in (*bridge.segments, *bridge.routed)}

    def step(self, name: str, table: int, cookie: int) -> Step:
        if name not in self._rules:
            self._rules[name] = {flow.cookie: flow.rule for flow in compile_bridge(self.bridge(name)).flows}
        unknown = (
            "learned, or written by the agent" if cookie & LOCAL_COOKIE else "not in this revision's plan"
        )
        return Step(
            table=table, table_name=TABLE_NAMES.get(table, ""), rule=self._rules[name].get(cookie, unknown)
        )

    def ask(self, name: str, question: Question, kind: type[_A]) -> _A:
        answers, causes = self.ask_each({name: question}, kind)
        if causes:
            raise SilentError(f"{name} did not answer: {causes[name]}; see `hipwan status`")
        return answers[name]

    def ask_each(
        self, questions: Mapping[str, Question], kind: type[_A]
    ) -> tuple[dict[str, _A], dict[str, str]]:
        """Ask at once. Return the answers, and why each of the other switches gave none."""

        async def ask_all(fleet: Fleet) -> dict[str, Answer]:
            agents = {name: agent for name, agent in fleet.agents().items() if name in questions}
            replies = await asyncio.gather(*(agent.ask(questions[name]) for name, agent in agents.items()))
            return dict(zip(agents, replies, strict=True))

        replies = self._runtime.ask(ask_all)
        answers: dict[str, _A] = {}
        causes = {}
        for name in questions:
            reply = replies.get(name, Unanswered(cause="it is offline"))
            if isinstance(reply, kind):
                answers[name] = reply
            else:
                cause = reply.cause if isinstance(reply, Unanswered) else "it answered another question"
                causes[name] = "".join(char if char.isprintable() else " " for char in cause[:300])
        return answers, causes


def _check(kind: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        close = get_close_matches(name, list(known), 1)
        remedy = f'did you mean "{close[0]}"?' if close else "`hipwan export` shows those that are"
        raise UnknownError(f'{kind} "{ascii(name[:64])[1:-1]}" is not defined; {remedy}')
