"""Taking off the machine all that the agent has put on it, and nothing else.

Frames lose their way in first, and what keeps cleartext off the WAN goes last:

    the bridge, the SAs, the data path's process, the devices, the block policies, the LANs' silence

Each step works from what is there, so one that was cut short is finished by the next run.
"""

import asyncio
import errno
import fcntl
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from hipwan_agent import _bridge_keeper, _drift, _links
from hipwan_agent._backends import engine_process, kernel_lsi, kernel_mss, kernel_socket, userspace
from hipwan_agent._backends.interface import BackendError
from hipwan_agent._backends.kernel_tunnels import Tunnels
from hipwan_agent._error import AgentError
from hipwan_agent._home import Home
from hipwan_agent._mtu import route
from hipwan_agent._mtu.notes import PathNotes
from hipwan_agent._ovs import bridge, settings
from hipwan_agent._ovs.tools import OvsError, run
from hipwan_agent._ports import MANAGEMENT, SLOW_PATH
from hipwan_agent._running_keys import KeyNotes

_PATIENCE = 10.0
_PLAN = ("wiring.json", "flows.json", "addresses.json", "basis.json")
_HOLDERS = {engine_process.LOCK: "the ESP engine", kernel_socket.PID_FILE: "the holder of the ESP socket"}
_RUN_FILES = (*engine_process.FILES, kernel_socket.PID_FILE, kernel_socket.SOCKET_FILE, _drift.FILE)


def uninstall(home: Home, *, purge: bool) -> list[str]:
    """Return what was removed."""
    with home.sole_agent():
        wiring, notes = home.wiring(), _bridge_keeper.Notes.read(home.run)
        lan = {port.interface for port in wiring.ports} if wiring else set()
        lan |= {name for name, link in _links.survey().items() if link.index in notes.lan.values()}
        removed, obstacle = [], None
        try:
            removed += asyncio.run(_remove_bridge())
        except OvsError as error:
            # A machine that never ran an agent need not have Open vSwitch.
            obstacle = error if wiring or notes.settings else None
        removed += _remove_data_path(home)
        removed += (f"the settings of {name}" for name in sorted(lan) if _links.release(name))
        if obstacle:
            raise AgentError(
                f"the tunnels are gone, but not the bridge {bridge.BRIDGE}: {obstacle}, and run this again"
            )
        return [*removed, *_remove_files(home, purge=purge)]


async def _remove_bridge() -> list[str]:
    try:
        await run("ovs-appctl", "version")
    except OvsError:
        # It will read the database when it starts.
        return await settings.withdraw(wait=False)
    return await settings.withdraw(wait=True)


def _remove_data_path(home: Home) -> Iterator[str]:
    if _with_xfrm(Tunnels.remove_peers):
        yield "the tunnels' SAs and IPsec policies"
    yield from (what for lock, what in _HOLDERS.items() if _end_holder(home.run / lock))
    devices = {bridge.BRIDGE, SLOW_PATH, MANAGEMENT, kernel_lsi.DEVICE, *userspace.existing_taps().values()}
    for name, link in _links.survey().items():
        # Those of Open vSwitch's kernel datapath go only by its own hand, at the latest when it next starts.
        if name in devices and _links.delete(link):
            yield f"the device {name}"
    if _with_xfrm(Tunnels.unblock):
        yield "the IPsec policies that block cleartext"
    yield from _remove_tables()
    for address in PathNotes(home.run).narrowed_routes():
        if (ceiling := route.ceiling_towards(address)) and ceiling != route.mtu_towards(address):
            route.set_mtu(address, ceiling)
            yield f"the MTU of the route to {address}"


def _with_xfrm(step: Callable[[Tunnels], bool]) -> bool:
    try:
        with closing(Tunnels()) as tunnels:
            return step(tunnels)
    except OSError as error:
        if error.errno in (errno.EPROTONOSUPPORT, errno.EAFNOSUPPORT):
            return False
        raise


def _remove_tables() -> Iterator[str]:
    try:
        tables = kernel_mss.tables()
    except BackendError:
        # Without a working nft, none was made.
        return
    try:
        kernel_mss.remove(tables)
    except BackendError as error:
        raise AgentError(str(error)) from error
    yield from (f"the nftables {table}" for table in sorted(tables))


def _end_holder(lock: Path) -> bool:
    """The file names a process only while it is locked, and only if that process has it open."""
    if not _is_locked(lock):
        return False
    deadline = time.monotonic() + _PATIENCE
    while _is_locked(lock):
        with suppress(ValueError, ProcessLookupError):
            if _has_open(pid := int(lock.read_text()), lock):
                os.kill(pid, signal.SIGKILL)
        if time.monotonic() > deadline:
            raise AgentError(f"the process that holds {lock} does not end; end it, and run this again")
        time.sleep(0.02)
    return True


def _is_locked(lock: Path) -> bool:
    try:
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _has_open(pid: int, file: Path) -> bool:
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):
            if descriptor.samefile(file):
                return True
    return False


def _remove_files(home: Home, *, purge: bool) -> Iterator[str]:
    """Either folder may hold other programs' files too."""
    if _unlink([home.state / name for name in _PLAN]):
        yield "the saved plan"
    if purge and _unlink(_files_of(home, home.state)):
        yield "the identity and the enrolment"
    KeyNotes(home.run).clear()
    PathNotes(home.run).clear()
    _unlink([home.run / name for name in (*_RUN_FILES, _bridge_keeper.FILE, "standing.json")])
    _unlink(_files_of(home, home.run))
    for folder in (home.run, home.state) if purge else (home.run,):
        with suppress(OSError):
            folder.rmdir()


def _files_of(home: Home, folder: Path) -> list[Path]:
    paths = (each for each in vars(home).values() if isinstance(each, Path))
    return [path for path in paths if path.parent == folder and path not in (home.run, home.state)]


def _unlink(files: list[Path]) -> bool:
    present = [file for file in files if file.exists()]
    for file in files:
        for version in (file, file.with_name(f"{file.name}.new"), file.with_suffix(".new")):
            version.unlink(missing_ok=True)
    return bool(present)
