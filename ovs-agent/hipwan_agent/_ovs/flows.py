"""The bridge's flows, as far as they concern the agent: its own, what was learned, and a copy of the rest."""

import asyncio
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

from hipwan_agent._gateway import Neighbour
from hipwan_agent._ovs.bridge import BRIDGE
from hipwan_agent._ovs.listing_cache import ListingCache
from hipwan_agent._ovs.tools import OvsError, run
from hipwan_channel import (
    ANSWER_REGISTER,
    DOMAIN_REGISTER,
    LOCAL_COOKIE,
    MAC_REGISTER,
    NEXT_HOP_REGISTER,
    PORT_REGISTER,
    SPOOFED_TABLE,
    WATCHED_COOKIE,
    LocalTable,
)

_PLANNED = f"cookie=0/{LOCAL_COOKIE:#x}"
_NUMBER = r"(0x[0-9a-f]+|\d+)"
_NEXT_HOP = re.compile(rf"\breg(1[2-5])={_NUMBER}")
_LOADED_MAC = re.compile(rf"load:{_NUMBER}->NXM_OF_ETH_DST\[\]")


@dataclass(frozen=True)
class Entry:
    """A flow in one of the local tables. What it does not match or load is 0."""

    table: int
    domain: int
    port: int
    mac: bytes
    loads: int
    age: int
    since_learned: int
    """Like `age`, in whole seconds, but from when it was last learned again."""


@dataclass(frozen=True)
class Listing:
    """The controller's flows and meters, as ovs-ofctl writes them."""

    flows: tuple[str, ...]
    meters: tuple[str, ...]


async def read_planned() -> tuple[str, ...]:
    listing = await _ofctl("--no-stats", "--no-names", "dump-flows", BRIDGE, _PLANNED)
    return tuple(sorted(line.strip() for line in listing.splitlines()))


async def read_listing() -> Listing:
    return Listing(await read_planned(), await _read_meters())


def cache_of_planned() -> ListingCache[Listing]:
    return ListingCache(read_listing, 0, LOCAL_COOKIE, meters=True)


async def restore(wanted: Listing, found: Listing) -> None:
    def numbers(listing: Listing) -> set[str]:
        return {meter.partition(" ")[0] for meter in listing.meters}

    for meter in sorted(set(wanted.meters) - set(found.meters)):
        with suppress(OvsError):
            await _ofctl("add-meter", BRIDGE, meter)
        await _ofctl("mod-meter", BRIDGE, meter)
    # Only what differs: deleting a flow that learns deletes all that it has learned.
    stale = {_cookie_and_table(flow) for flow in set(found.flows) - set(wanted.flows)}
    kept = {flow for flow in found.flows if _cookie_and_table(flow) not in stale}
    await _change(
        [*(f"delete {each}" for each in stale), *(f"add {flow}" for flow in wanted.flows if flow not in kept)]
    )
    for number in numbers(found) - numbers(wanted):
        await _ofctl("del-meter", BRIDGE, number)


def _cookie_and_table(flow: str) -> str:
    head = flow.partition("actions=")[0]
    return f"cookie={_number(head, 'cookie='):#x}/-1,table={_number(head, 'table=')}"


async def _read_meters() -> tuple[str, ...]:
    listing = re.sub(r"(?m)^OFPST.*$", "", await _ofctl("dump-meters", BRIDGE))
    return tuple(sorted(" ".join(text.split()) for text in re.split(r"(?=meter=)", listing) if text.strip()))


def cache_of_watched() -> ListingCache[list[Entry]]:
    return ListingCache(lambda: _entries(f"cookie={WATCHED_COOKIE:#x}/-1"), WATCHED_COOKIE, 2**64 - 1)


async def read_fresh() -> list[Entry]:
    return await _entries(f"table={LocalTable.FRESH:d}")


async def read_hosts(mac: bytes | None) -> list[Entry]:
    """The entry in FRESH of each host, or of one, for the port at which PLACES has it."""
    which = f",{MAC_REGISTER}={int.from_bytes(mac):#x}/0xffffffffffff" if mac else ""
    places = await _list(f"table={LocalTable.PLACES:d}{which}")
    fresh = await _list(f"table={LocalTable.FRESH:d}{which}")

    def join() -> list[Entry]:
        placed = {(entry.domain, entry.mac, entry.loads) for entry in map(_entry, places)}
        return [e for e in map(_entry, fresh) if e.loads and (e.domain, e.mac, e.port) in placed]

    return await asyncio.to_thread(join)


async def read_counted(table: int | None) -> list[str]:
    """One table, or else the controller's flows, with their counters."""
    listing = await _ofctl(
        "--no-names", "dump-flows", BRIDGE, _PLANNED if table is None else f"table={table}"
    )
    return [line for line in listing.splitlines() if "cookie=" in line]


async def read_neighbours() -> list[Neighbour]:
    lines = await _list(f"table={LocalTable.NEIGHBOURS:d}")
    # There may be tens of thousands.
    return await asyncio.to_thread(lambda: [_neighbour(line) for line in lines])


async def forget_neighbours(neighbours: Iterable[Neighbour]) -> None:
    await _change(
        f"delete table={LocalTable.NEIGHBOURS:d},{DOMAIN_REGISTER}={each.domain},"
        f"{PORT_REGISTER}={each.ofport},{NEXT_HOP_REGISTER}={int(each.address):#x}"
        for each in neighbours
    )


async def count_spoofed() -> int:
    return sum(_number(line, "n_packets=") for line in await _list(f"table={SPOOFED_TABLE}"))


async def set_gates(opening: Collection[tuple[int, int]], closing: Collection[tuple[int, int]]) -> None:
    """Each gate is a domain and a port."""

    def where(gate: tuple[int, int]) -> str:
        return f"table={LocalTable.GATES:d},{DOMAIN_REGISTER}={gate[0]},{PORT_REGISTER}={gate[1]}"

    await _change(
        [*(f"delete {where(gate)}" for gate in closing), *(_answer(where(gate), 1) for gate in opening)]
    )


async def choose_hub(ofport: int, *, deaf: bool) -> None:
    # The timeout is for an agent that dies before it can listen again.
    deafness = f"table={LocalTable.DEAF:d}"
    choice = _answer(f"table={LocalTable.CHOSEN_HUB:d}", ofport)
    await _change([choice, _answer(f"{deafness},hard_timeout=1", 1) if deaf else f"delete {deafness}"])


def _answer(where: str, value: int) -> str:
    return f"add cookie={WATCHED_COOKIE:#x},{where},actions=set_field:{value}->{ANSWER_REGISTER}"


async def _change(lines: Iterable[str]) -> None:
    await _ofctl(
        "--bundle", "--no-names", "add-flows", BRIDGE, "-", stdin="".join(f"{line}\n" for line in lines)
    )


async def _entries(selection: str) -> list[Entry]:
    return [_entry(line) for line in await _list(selection)]


def _entry(line: str) -> Entry:
    return Entry(
        table=_number(line, "table="),
        domain=_number(line, f"{DOMAIN_REGISTER}="),
        port=_number(line, f"{PORT_REGISTER}="),
        mac=_number(line, f"{MAC_REGISTER}=").to_bytes(6),
        loads=_number(line, "(?:load|set_field):"),
        age=_number(line, "duration="),
        since_learned=_since_learned(line),
    )


def _neighbour(line: str) -> Neighbour:
    address = sum(int(word, 0) << 32 * (15 - int(register)) for register, word in _NEXT_HOP.findall(line))
    mac = _LOADED_MAC.search(line)
    return Neighbour(
        domain=_number(line, f"{DOMAIN_REGISTER}="),
        ofport=_number(line, f"{PORT_REGISTER}="),
        address=IPv6Address(address) if address >> 32 else IPv4Address(address),
        mac=int(mac[1], 0).to_bytes(6) if mac else None,
        since_used=_number(line, "idle_age="),
        since_learned=_since_learned(line),
    )


def _since_learned(line: str) -> int:
    return _number(line, "hard_age=" if "hard_age=" in line else "duration=")


def _number(line: str, before: str) -> int:
    found = re.search(rf"\b{before}{_NUMBER}", line)
    return int(found[1], 0) if found else 0


async def _list(selection: str) -> list[str]:
    # Only Nicira's extension of OpenFlow 1.0 tells `hard_age`.
    listing = await run("ovs-ofctl", "-OOpenFlow10", "--no-names", "dump-flows", BRIDGE, selection)
    return [line for line in listing.splitlines() if "cookie=" in line]


async def _ofctl(*arguments: str, stdin: str = "") -> str:
    return await run("ovs-ofctl", "-OOpenFlow14", *arguments, stdin=stdin)
