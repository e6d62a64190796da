"""Pages of what is in the flow tables. There may be tens of thousands of lines, so a thread reads them."""

import asyncio
import re

from hipwan_agent._ovs import flows as tables
from hipwan_channel import MOST_LISTED, AskFlows, AskHosts, Flows, Hosts, KnownHost, ListedFlow

_FLOW = re.compile(
    r"cookie=(\w+),.*? table=(\d+), n_packets=(\d+), n_bytes=(\d+),(?: \w+=\d+,)*"
    r"(?: (?:send_flow_rem|reset_counts))* ?(?:priority=(\d+),?)?(\S*) ?actions=(.*)"
)
_DEFAULT_PRIORITY = 32768
_LONGEST_ACTIONS = 2000


async def hosts(question: AskHosts) -> Hosts:
    bridged = [] if question.addresses else await tables.read_hosts(question.mac)
    neighbours = await tables.read_neighbours()

    def collect() -> Hosts:
        found = [KnownHost(domain=e.domain, place=e.port, mac=e.mac, age=e.since_learned) for e in bridged]
        found += (
            KnownHost(domain=n.domain, place=n.ofport, mac=n.mac, address=n.address, age=n.since_learned)
            for n in neighbours
            if n.mac and question.mac in (None, n.mac) and n.address in (question.addresses or [n.address])
        )
        found.sort(key=lambda host: (host.place, host.domain, host.mac, str(host.address)))
        return Hosts(hosts=tuple(found[_page(question)]), total=len(found))

    return await asyncio.to_thread(collect)


async def flows(question: AskFlows) -> Flows:
    lines = await tables.read_counted(question.table)

    def collect() -> Flows:
        found = [_flow(parts) for line in lines if (parts := _FLOW.search(line))]
        found.sort(key=lambda flow: (flow.table, -flow.priority, flow.match))
        return Flows(flows=tuple(found[_page(question)]), total=len(found))

    return await asyncio.to_thread(collect)


def _page(question: AskHosts | AskFlows) -> slice:
    return slice(question.offset, question.offset + min(question.limit, MOST_LISTED))


def _flow(parts: re.Match[str]) -> ListedFlow:
    cookie, table, packets, size, priority, match, actions = parts.groups()
    return ListedFlow(
        table=int(table),
        priority=int(priority or _DEFAULT_PRIORITY),
        cookie=int(cookie, 0),
        match=match,
        actions=actions if len(actions) <= _LONGEST_ACTIONS else f"{actions[:_LONGEST_ACTIONS]}...",
        packets=int(packets),
        bytes=int(size),
    )
