"""Reading, changing and watching OVSDB. Changes go through ovs-vsctl, and the rest is RFC 7047."""

import asyncio
import codecs
import json
import time
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from typing import Any

from hipwan_agent._ovs.tools import TIMEOUT, OvsError, run, run_dir

Command = Sequence[str]
Row = dict[str, Any]

_DATABASE = "Open_vSwitch"
_CHUNK = 2**20
# An init system starts a server that has crashed again within this.
_RESTART_TIME = 3.0
_RESTART_POLL = 0.05


def quoted(value: object) -> str:
    return json.dumps(str(value))


def as_map(values: Mapping[str, object]) -> str:
    return "{" + ",".join(f"{key}={quoted(value)}" for key, value in values.items()) + "}"


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


async def transact(*commands: Command, wait: bool = True) -> str:
    """Run ovs-vsctl commands as one transaction, and wait until ovs-vswitchd has acted on them."""
    words = (word for command in commands for word in ("--", *command))
    return await run("ovs-vsctl", *([] if wait else ["--no-wait"]), *words)


async def select(**tables: Sequence[str]) -> list[list[Row]]:
    """Read the given columns of whole tables, at one moment."""
    queries = ({"op": "select", "table": name, "where": [], "columns": cols} for name, cols in tables.items())
    with _explained():
        async with asyncio.timeout(TIMEOUT), aclosing(_call("transact", *queries)) as answers:
            results = await anext(answers)
    if failure := next((result for result in results if result and "error" in result), None):
        raise OvsError(f"ovsdb-server refuses to be read ({failure}); `hipwan-agent doctor` may say more")
    return [[_row(row) for row in result["rows"]] for result in results]


async def watch(**tables: Sequence[str]) -> AsyncGenerator[Mapping[str, Mapping[str, Row]], None]:
    """Yield the tables' rows, by UUID, whenever they change. Raises OvsError if the server stays away."""
    request = {name: {"columns": columns} for name, columns in tables.items()}
    give_up_at = 0.0
    with _explained():
        while True:
            rows: dict[str, dict[str, Row]] = {name: {} for name in tables}
            has_answered = False
            try:
                async with aclosing(_call("monitor", None, request)) as updates:
                    async for update in updates:
                        has_answered = True
                        _apply(update, rows)
                        yield rows
            except OSError:
                if has_answered:
                    give_up_at = time.monotonic() + _RESTART_TIME
                if time.monotonic() >= give_up_at:
                    raise
            await asyncio.sleep(_RESTART_POLL)


def _apply(update: Mapping[str, Any], rows: dict[str, dict[str, Row]]) -> None:
    for table, changes in update.items():
        for uuid, change in changes.items():
            if "new" in change:
                rows[table][uuid] = _row(change["new"])
            else:
                rows[table].pop(uuid, None)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error) or "no answer"
        raise OvsError(f"cannot reach ovsdb-server ({cause}); check that Open vSwitch is running") from error


async def _call(method: str, *arguments: object) -> AsyncGenerator[Any, None]:
    """Yield the result and then each update. It ends only with an error."""
    reader, writer = await asyncio.open_unix_connection(run_dir() / "db.sock", limit=_CHUNK)
    try:
        writer.write(json.dumps({"id": 0, "method": method, "params": [_DATABASE, *arguments]}).encode())
        text, decoder = "", codecs.getincrementaldecoder("utf-8")("replace")
        while data := await reader.read(_CHUNK):
            messages, text = _split(text + decoder.decode(data))
            for message in messages:
                match message:
                    case {"method": "echo"}:
                        echo = {"id": message["id"], "result": message["params"], "error": None}
                        writer.write(json.dumps(echo).encode())
                    case {"method": "update", "params": [_, update]}:
                        yield update
                    case {"error": None, "result": result}:
                        yield result
                    case {"error": error}:
                        raise ConnectionError(str(error))
        raise ConnectionError("it has hung up")
    finally:
        writer.close()


def _split(text: str) -> tuple[list[Any], str]:
    """The whole messages, and the rest. Nothing but its syntax says where one ends."""
    messages: list[Any] = []
    while True:
        text = text.lstrip()
        try:
            message, end = json.JSONDecoder().raw_decode(text)
        except ValueError:
            return messages, text
        messages.append(message)
        text = text[end:]


def _row(columns: Mapping[str, Any]) -> Row:
    return {name: _plain(value) for name, value in columns.items()}


def _plain(value: Any) -> Any:
    """Undo the notation of RFC 7047 §5.1. A set of one stays a bare value, as it is on the wire."""
    match value:
        case ["map", pairs]:
            return {key: _plain(item) for key, item in pairs}
        case ["set", items]:
            return [_plain(item) for item in items]
        case ["uuid", text]:
            return text
    return value
