"""Each question gets a task of its own, so that heartbeats, keying and the loop guard never wait for it."""

import asyncio
import logging
from dataclasses import asdict, replace

from hipwan_agent import _facts, _lan_search
from hipwan_agent._backends.interface import Backend, BackendError
from hipwan_agent._doctor import diagnose
from hipwan_agent._error import AgentError
from hipwan_agent._ovs import listings, trace
from hipwan_agent._switch import Switch
from hipwan_channel import (
    ANSWER_TIME,
    MESSAGE_LIMIT,
    Answer,
    AskDoctor,
    AskFlows,
    AskHosts,
    AskLans,
    AskState,
    AskTrace,
    Check,
    Checks,
    Connection,
    Question,
    Unanswered,
    encode,
)

_log = logging.getLogger(__name__)

_AT_ONCE, _MOST_WAITING = 2, 32


class Desk:
    """Lasts for one connection."""

    def __init__(self, switch: Switch, backend: Backend, controller: Connection) -> None:
        self._switch = switch
        self._backend = backend
        self._controller = controller
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Semaphore(_AT_ONCE)

    def take(self, question: Question) -> None:
        if len(self._tasks) >= _MOST_WAITING:
            self._controller.send(Unanswered(serial=question.serial, cause="it has too many questions"))
            return
        task = asyncio.create_task(self._reply(question))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _reply(self, question: Question) -> None:
        try:
            async with asyncio.timeout(ANSWER_TIME), self._turn:
                answer = await self._answer(question)
            # The controller would hang up on a longer one.
            if len(encode(answer)) > MESSAGE_LIMIT // 2:
                answer = Unanswered(cause="the answer is too long")
        except TimeoutError:
            answer = Unanswered(cause=f"it needed more than {ANSWER_TIME:.0f} s")
        except (AgentError, BackendError, OSError) as error:
            answer = Unanswered(cause=str(error))
        except Exception:
            _log.exception("cannot answer %s", type(question).__name__)
            answer = Unanswered(cause="its agent failed, and has logged why")
        self._controller.send(replace(answer, serial=question.serial))

    async def _answer(self, question: Question) -> Answer:
        if (wiring := self._switch.wiring) is None:
            return Unanswered(cause="it has no plan yet")
        match question:
            case AskTrace():
                return await trace.follow(question.frame, wiring, self._backend.datapath)
            case AskState():
                return await _facts.describe(self._switch, wiring, self._backend)
            case AskHosts():
                return await listings.hosts(question)
            case AskFlows():
                return await listings.flows(question)
            case AskLans():
                return await _lan_search.ask(question, wiring, self._switch.guarding.open_gates)
            case AskDoctor():
                found = await asyncio.to_thread(diagnose)
                findings = (*found.basics, *found.backends[self._backend.datapath])
                return Checks(checks=tuple(Check(**asdict(finding)) for finding in findings))
