"""Child processes that cannot outlive their parent, however it ends."""

import os
import pickle
import select
import signal
import threading
import traceback
from collections.abc import Callable, Iterable
from typing import Any, Generic, NoReturn, Self, TypeVar, cast

from .._error import HipError

_Result = TypeVar("_Result")

_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class Child(Generic[_Result]):
    def __init__(self, role: str, pid: int, pipe: int) -> None:
        self.pid = pid
        self._role = role
        self._pipe = os.fdopen(pipe, "rb")
        self._status: int | None = None

    def fileno(self) -> int:
        return self._pipe.fileno()

    def result(self) -> _Result:
        """Wait for the end, and return what the work returned, or raise what it raised."""
        message = self._pipe.read()
        if (status := self.reap()) or not message:
            how = f"status {status}" if status > 0 else f"signal {-status or signal.SIGTERM.value}"
            raise HipError(
                f"{self._role} (process {self.pid}) ended with {how}; "
                "if nobody stopped it, see whether memory ran out"
            )
        if isinstance(outcome := pickle.loads(message), Exception):
            raise outcome
        return cast(_Result, outcome)

    def reap(self) -> int:
        if self._status is None:
            # One that is stopped could not end.
            os.kill(self.pid, signal.SIGCONT)
            self._pipe.close()
            self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self._status


class Children:
    """Each child watches a pipe that only the parent holds open, and ends when that closes."""

    def __enter__(self) -> Self:
        self._watched, self._held = os.pipe()
        self._children: list[Child[Any]] = []
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._held)
        os.close(self._watched)
        for child in self._children:
            child.reap()

    def start(self, role: str, work: Callable[[], _Result]) -> Child[_Result]:
        # Until the child has its own handlers, a signal would make it run the parent's code.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
        try:
            reading, writing = os.pipe()
            if (pid := os.fork()) == 0:
                self._run(work, writing)
            os.close(writing)
            self._children.append(child := Child[_Result](role, pid, reading))
        except OSError as error:
            raise HipError(f"cannot start {role}: {error.strerror}; ask for fewer processes") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return child

    def _run(self, work: Callable[[], object], pipe: int) -> NoReturn:
        try:
            os.close(self._held)
            # Ctrl-C reaches the whole group, and is the parent's to act on.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            # A handler runs between system calls, so it never cuts a line of output short.
            signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
            threading.Thread(target=self._watch, daemon=True).start()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING_SIGNALS)
            try:
                outcome = work()
            except (HipError, BrokenPipeError) as error:
                outcome = error
            with os.fdopen(pipe, "wb") as file:
                pickle.dump(outcome, file)
            os._exit(0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _watch(self) -> None:
        os.read(self._watched, 1)
        os.kill(os.getpid(), signal.SIGTERM)


def ended(children: Iterable[Child[Any]], seconds: float | None) -> list[Child[Any]]:
    """Wait so long, or for ever, until any of them has a result."""
    by_descriptor = {child.fileno(): child for child in children}
    poll = select.poll()
    for descriptor in by_descriptor:
        poll.register(descriptor, select.POLLIN)
    return [by_descriptor[each] for each, _ in poll.poll(None if seconds is None else 1000 * seconds)]
