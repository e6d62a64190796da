"""Running Open vSwitch's command-line tools."""

import asyncio
import os
from pathlib import Path

from hipwan_agent._error import AgentError

_TIMEOUT = 30
_LINE_LIMIT = 2**24


class OvsError(AgentError):
    pass


def run_dir() -> Path:
    return Path(os.environ.get("OVS_RUNDIR", "/var/run/openvswitch"))


async def run(tool: str, *arguments: str, stdin: str = "") -> str:
    process = await start(tool, f"--timeout={_TIMEOUT}", *arguments)
    output, errors = await process.communicate(stdin.encode() or None)
    if process.returncode:
        lines = errors.decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines and process.returncode > 0 else "ovs-vswitchd does not answer"
        raise OvsError(f"{cause}; check that Open vSwitch is running")
    return output.decode()


async def start(*command: str) -> asyncio.subprocess.Process:
    pipe = asyncio.subprocess.PIPE
    try:
        return await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=pipe, limit=_LINE_LIMIT
        )
    except FileNotFoundError as error:
        raise OvsError(f"{command[0]} is missing; `hipwan-agent doctor` says how to get it") from error
