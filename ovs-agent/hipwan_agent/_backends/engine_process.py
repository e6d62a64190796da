"""Finds the engine's program, and joins the process that runs it or starts one."""

import asyncio
import os
import shutil
import subprocess
import threading
from pathlib import Path

from .engine_connection import SOCKETS, EngineConnection
from .interface import BackendError, HipReceiver, StrayReceiver

PROGRAM = "hipwan-esp"
BUILD_REMEDY = (
    "install Rust 1.85 or later and a C compiler (Debian: apt install cargo-web build-essential), "
    "then install hipwan again with pip's --force-reinstall and --no-cache-dir"
)

_PACKAGED = Path(__file__).parents[1] / PROGRAM
_PROTOCOL = 1
_LOG = "engine.log"
LOCK = "engine.lock"
FILES = (LOCK, _LOG, *SOCKETS)
"""In the run directory."""
_ALREADY_RUNNING = 3
_START_TIMEOUT = 30.0
_START_POLL = 0.02


def find_program() -> str | None:
    """Return the engine that was built with this package, or else one that was installed apart from it."""
    return shutil.which(str(_PACKAGED)) or shutil.which(PROGRAM)


async def join_or_start(run_dir: Path, on_hip: HipReceiver, on_stray: StrayReceiver) -> EngineConnection:
    started: subprocess.Popen[bytes] | None = None
    try:
        async with asyncio.timeout(_START_TIMEOUT):
            while (connection := await _join(run_dir, on_hip, on_stray)) is None:
                # The engine that held the lock is starting, and will answer; or dying, and must be replaced.
                if started is None or started.returncode == _ALREADY_RUNNING:
                    started = _start(run_dir)
                elif started.returncode is not None:
                    raise BackendError(
                        f"the ESP engine did not start: {_last_words(run_dir, started.returncode)}"
                    )
                await asyncio.sleep(_START_POLL)
    except TimeoutError:
        raise BackendError(
            f"the ESP engine did not answer in {_START_TIMEOUT:.0f} s; see {run_dir / _LOG}"
        ) from None
    except OSError as error:
        raise BackendError(f"cannot reach or start the ESP engine in {run_dir}: {error}") from error
    return connection


async def _join(run_dir: Path, on_hip: HipReceiver, on_stray: StrayReceiver) -> EngineConnection | None:
    connection = await EngineConnection.open(run_dir, on_hip, on_stray)
    if connection is None:
        return None
    try:
        hello = await connection.request("hello")
        if hello["protocol"] != _PROTOCOL:
            raise BackendError(
                f"the running ESP engine speaks protocol {hello['protocol']} and this agent {_PROTOCOL}; "
                f"end process {hello['pid']}, and the agent will start the engine that belongs to it"
            )
    except BaseException as error:
        died = isinstance(error, BackendError) and connection.closed.is_set()
        connection.close()
        if died:
            return None
        raise
    return connection


def _start(run_dir: Path) -> subprocess.Popen[bytes]:
    program = find_program()
    if program is None:
        raise BackendError(f"the ESP engine is not built; {BUILD_REMEDY}")
    run_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(run_dir / _LOG, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        # Not asyncio's subprocess, which kills the child when its loop closes.
        process = subprocess.Popen(
            [program, run_dir.absolute()],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="engine-reaper", daemon=True).start()
    return process


def _last_words(run_dir: Path, status: int) -> str:
    if status < 0:
        return f"it was ended by signal {-status}"
    lines = (run_dir / _LOG).read_text(errors="replace").splitlines()
    return lines[-1] if lines else f"it exited with status {status}"
