"""Reading the MAC ACLs' hit counters from the switches."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping

from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._openflow.connection import OpenFlowError
from hipwan_controller._pipeline.acl import counted_as
from hipwan_controller._pipeline.flows import cookie_of
from hipwan_controller._pipeline.tables import Table
from hipwan_controller._plan import Planner
from hipwan_controller._state import AclCounters, AclHits
from hipwan_controller.intent import MacAcl, Network, Port

_PATIENCE = 5.0


async def read_acl_counters(planner: Planner, switches: Mapping[str, LiveSwitch]) -> AclCounters:
    networks = planner.desired.intent.networks.values()
    acls = [(network, port, acl) for network in networks for port, acl in _acls_of(network)]
    holders = {port.switch for _, port, _ in acls if port}
    for site in (
        site for network, port, _ in acls if not port for site in planner.topology.sites[network.name]
    ):
        holders |= {site, *planner.topology.hubs.get(site, ())}

    names = sorted(holders & switches.keys())
    answers = await asyncio.gather(*(_ask(switches[name]) for name in names))
    frames = sum((answer for answer in answers if answer is not None), Counter[int]())

    def hits(network: Network, port: Port | None, rule: int | None) -> AclHits:
        first, again = (
            frames[cookie_of(counted_as(network.name, port, rule, again=x))] for x in (False, True)
        )
        return AclHits(network=network.name, port=port, rule=rule, hits=first, rechecks=again)

    return AclCounters(
        rules=tuple(
            hits(network, port, rule)
            for network, port, acl in acls
            for rule in (*range(1, len(acl.rules) + 1), None)
        ),
        silent=tuple(name for name, answer in zip(names, answers, strict=True) if answer is None),
    )


def _acls_of(network: Network) -> Iterator[tuple[Port | None, MacAcl]]:
    if network.mac_acl:
        yield None, network.mac_acl
    yield from ((port, port.mac_acl) for port in network.ports if port.mac_acl)


async def _ask(switch: LiveSwitch) -> Counter[int] | None:
    if switch.agent is None or switch.tables is None:
        return None
    try:
        return await asyncio.wait_for(switch.tables.count(Table.ACL), _PATIENCE)
    except (OpenFlowError, TimeoutError):
        return None
