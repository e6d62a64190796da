"""Running Open vSwitch's command-line tools."""

import asyncio
import os
from pathlib import Path

from hipwan_agent._error import AgentError

TIMEOUT = 30


class OvsError(AgentError):
    pass


def run_dir() -> Path:
    return Path(os.environ.get("OVS_RUNDIR", "/var/run/openvswitch"))


async def run(tool: str, *arguments: str, stdin: str = "") -> str:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            tool, f"--timeout={TIMEOUT}", *arguments, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except FileNotFoundError as error:
        raise OvsError(f"{tool} is missing; `hipwan-agent doctor` says how to get it") from error
    output, errors = await process.communicate(stdin.encode() or None)
    if process.returncode:
        lines = errors.decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines and process.returncode > 0 else "ovs-vswitchd does not answer"
        raise OvsError(f"{cause}; check that Open vSwitch is running")
    return output.decode()
