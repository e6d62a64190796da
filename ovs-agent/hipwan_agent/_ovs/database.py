"""Reading, changing and watching OVSDB."""

import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from hipwan_agent._ovs.tools import OvsError, run, start

Command = Sequence[str]
Row = dict[str, Any]


def quoted(value: object) -> str:
    return json.dumps(str(value))


def as_map(values: Mapping[str, object]) -> str:
    return "{" + ",".join(f"{key}={quoted(value)}" for key, value in values.items()) + "}"


async def transact(*commands: Command) -> str:
    """Run ovs-vsctl commands as one transaction, and wait until ovs-vswitchd has acted on them."""
    return await run(
        "ovs-vsctl", "--format=json", *(word for command in commands for word in ("--", *command))
    )


async def select(**tables: Sequence[str]) -> list[list[Row]]:
    """Read the given columns of whole tables, at one moment."""
    output = await transact(*([f"--columns={','.join(cols)}", "list", name] for name, cols in tables.items()))
    return [_rows(line) for line in output.splitlines() if line]


async def watch(table: str, columns: Sequence[str]) -> AsyncGenerator[Mapping[str, Row], None]:
    """Yield a table's rows, by UUID, whenever they change. Raises OvsError when the server goes."""
    process = await start("ovsdb-client", "--format=json", "monitor", table, ",".join(columns))
    assert process.stdout
    rows: dict[str, Row] = {}
    try:
        async for line in process.stdout:
            for change in _rows(line):
                if change["action"] == "old":
                    # The `new` that follows has every column, but no UUID.
                    uuid = change["row"]
                elif change["action"] == "delete":
                    rows.pop(change["row"], None)
                else:
                    rows[change["row"] or uuid] = change
            yield rows
        raise OvsError("lost the connection to ovsdb-server; check that Open vSwitch is running")
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def _rows(line: str | bytes) -> list[Row]:
    table = json.loads(line)
    return [dict(zip(table["headings"], map(_plain, row), strict=True)) for row in table["data"]]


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
