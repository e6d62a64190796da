"""Running an operator's command in a node, as if it ran right here."""

import ctypes
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

_PR_SET_PDEATHSIG = 1
_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_SI_KERNEL = 0x80


def execute(lab: Lab, node: str, command: Sequence[str]) -> int:
    """Return the command's exit status. `nsenter --pid` would fork too, but passes no signal on."""
    libc = ctypes.CDLL(None, use_errno=True)
    environment = lab.environment(node)
    if not shutil.which(command[0], path=environment["PATH"]):
        raise LabError(
            f"{command[0]}: no such command; nodes run this machine's programs, so install it here"
        )
    words = [*lab.entering(node, pid_namespace=False), f"--wd={Path.cwd()}", "--", *command]
    with lab.pid_namespace.open() as namespace:
        if libc.setns(namespace.fileno(), 0):
            raise LabError(f"cannot enter the lab: {os.strerror(ctypes.get_errno())}")

    awaited = {*_PASSED_ON, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)

    def prepare() -> None:
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited)

    child = subprocess.Popen(words, env=environment, preexec_fn=prepare, close_fds=False)
    while (status := child.poll()) is None:
        received = signal.sigwaitinfo(awaited)
        # What comes from the terminal has reached the child already.
        if received.si_signo in _PASSED_ON and received.si_code != _SI_KERNEL:
            child.send_signal(received.si_signo)
    return status if status >= 0 else 128 - status
