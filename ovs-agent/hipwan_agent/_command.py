"""What the agent's commands share."""

import asyncio
import json
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import click

from hipwan_agent._error import AgentError
from hipwan_channel import Datapath

_Command = TypeVar("_Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def datapath_option(meaning: str) -> Callable[[_Command], _Command]:
    choices = click.Choice(["auto", *(datapath.value for datapath in Datapath)])
    return click.option("--datapath", type=choices, default="auto", show_default=True, help=meaning)


def require_root() -> None:
    if os.geteuid() != 0:
        raise AgentError("the agent sets up interfaces and SAs, which needs root; use sudo")


def start_logging(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonLines() if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    logging.basicConfig(handlers=[handler])
    for package in ("hipwan_agent", "hipwan_keying"):
        logging.getLogger(package).setLevel(logging.INFO)


def run_until_signalled(work: Coroutine[Any, Any, None]) -> None:
    async def until_signalled() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(until_signalled())


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(
            {"time": record.created, "level": record.levelname, "message": super().format(record)}
        )
