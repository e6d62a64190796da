"""Reading the ACLs' hit counters from the switches."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

from hipwan_controller._acl_report import acls_of
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._openflow.connection import OpenFlowError
from hipwan_controller._pipeline import acl, ip_acl
from hipwan_controller._pipeline.flows import cookie_of
from hipwan_controller._pipeline.tables import Table
from hipwan_controller._plan import Planner
from hipwan_controller._state import AclCounters, AclHits, AclKind
from hipwan_controller._topology import Topology
from hipwan_controller.intent import Network

_PATIENCE = 5.0


async def read_acl_counters(planner: Planner, switches: Mapping[str, LiveSwitch]) -> AclCounters:
    networks = planner.desired.intent.networks.values()
    holders = {name for network in networks for name in _holders(network, planner.topology)}
    names = sorted(holders & switches.keys())
    answers = await asyncio.gather(*(_ask(switches[name]) for name in names))
    frames = sum((answer for answer in answers if answer is not None), Counter[int]())
    return AclCounters(
        rules=tuple(hits for network in networks for hits in _hits(network, frames)),
        silent=tuple(name for name, answer in zip(names, answers, strict=True) if answer is None),
    )


def _holders(network: Network, topology: Topology) -> Iterator[str]:
    yield from (port.switch for port in network.ports if port.mac_acl)
    sites = topology.sites[network.name]
    if network.mac_acl or network.ip_acl:
        yield from sites
    # A hub on the way checks MACs again, but leaves connections to their two ends.
    if network.mac_acl:
        yield from (hub for site in sites for hub in topology.hubs.get(site, ()))


def _hits(network: Network, frames: Counter[int]) -> Iterator[AclHits]:
    for kind, port, each in acls_of(network):
        counted_as = (
            partial(acl.counted_as, network.name, port)
            if kind is AclKind.MAC
            else partial(ip_acl.counted_as, network.name)
        )
        for rule in (*range(1, len(each.rules) + 1), None):
            first, again = (frames[cookie_of(counted_as(rule, again=x))] for x in (False, True))
            yield AclHits(network=network.name, kind=kind, port=port, rule=rule, hits=first, rechecks=again)


async def _ask(switch: LiveSwitch) -> Counter[int] | None:
    if switch.agent is None or switch.tables is None:
        return None
    try:
        return await asyncio.wait_for(switch.tables.count(Table.ACL), _PATIENCE)
    except (OpenFlowError, TimeoutError):
        return None
