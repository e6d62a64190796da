"""Counters are read from the flows that the planner made, on switches that stand in for real ones."""

import asyncio
from collections import Counter
from types import SimpleNamespace

from hipwan_channel import Datapath
from hipwan_controller._live.counters import read_acl_counters
from hipwan_controller._pipeline.flows import cookie_of
from hipwan_controller._pipeline.ip_acl import counted_as
from tests.planning.intents import planner_of

SITES = """
switches: {east: {role: hub}, ohio, idaho}
networks:
  office:
    kind: l3
    ip_acl: {rules: [{action: deny, protocol: gre}]}
    %s
    ports:
      - {switch: ohio, interface: lan0, gateways: 198.18.1.1/24}
      - {switch: idaho, interface: lan0, gateways: 198.18.2.1/24}
"""
OFFLINE = SimpleNamespace(agent=None, tables=None)


def counting(planner, switch, frames):
    """A switch that has counted `frames`, by the words of each cookie, where its plan has such a flow."""
    flows = planner.plan(switch, Datapath.KERNEL).program.flows

    async def count(table):
        held = {flow.cookie for flow in flows if flow.key.table == table}
        return Counter({cookie_of(words): n for words, n in frames.items() if cookie_of(words) in held})

    return SimpleNamespace(agent=object(), tables=SimpleNamespace(count=count))


def test_ip_rules_are_summed_over_the_sites_and_kept_apart_from_mac_rules():
    planner = planner_of(SITES % "mac_acl: {rules: [{action: deny, ethertype: goose}]}")
    frames = {
        counted_as("office", 1, again=False): 1,
        counted_as("office", None, again=False): 10,
        counted_as("office", None, again=True): 100,
    }
    switches = {name: counting(planner, name, frames) for name in ("ohio", "idaho")}
    counters = asyncio.run(read_acl_counters(planner, switches | {"east": OFFLINE}))

    assert [(each.kind, each.rule, each.hits, each.rechecks) for each in counters.rules] == [
        ("mac", 1, 0, 0),
        ("mac", None, 0, 0),
        ("ip", 1, 2, 0),
        ("ip", None, 20, 200),
    ]
    assert counters.silent == ("east",)


def test_hub_without_a_port_is_not_missed_for_an_ip_acl():
    switches = dict.fromkeys(("east", "ohio", "idaho"), OFFLINE)
    assert asyncio.run(read_acl_counters(planner_of(SITES % ""), switches)).silent == ("idaho", "ohio")
