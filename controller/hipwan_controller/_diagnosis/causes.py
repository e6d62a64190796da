"""Why a frame went no further, read from the rules of the flows that it matched."""

import re
from collections.abc import Collection, Sequence

from hipwan_controller._diagnosis.reports import Step
from hipwan_controller._pipeline.tables import Table
from hipwan_controller.intent import Network, Verdict

_ACL_RULE = re.compile(
    r"(?P<which>rule (?P<number>\d+)|the default) of the (?P<kind>MAC|IP) ACL of "
    r"(?:port (?P<switch>[^/]+)/(?P<interface>\S+)(?P<trunk> \(trunk\))?"
    r"(?: VLAN (?P<vlan>\d+))? in )?network "
)
_ROUTES_TO = re.compile(r"network \S+ routes to (.*)")


def denial(steps: Sequence[Step], network: Network, ports: Collection[tuple[str, str | None]]) -> str | None:
    """The first rule of an ACL that denied the frame, as in `rule 2 of plant's MAC ACL`.

    A flood meets the ACLs of ports that are beside the point, so only these count, or with none given, all.
    """
    for step in steps:
        if step.table == Table.ACL and (rule := _ACL_RULE.match(step.rule)) and _denies(rule, network):
            if not rule["interface"]:
                return f"{rule['which']} of {network.name}'s {rule['kind']} ACL"
            if not ports or (rule["switch"], rule["interface"]) in ports:
                return f"{rule['which']} of the MAC ACL of port {rule['interface']} in {network.name}"
    return None


def _denies(rule: re.Match[str], network: Network) -> bool:
    acl = network.mac_acl if rule["kind"] == "MAC" else network.ip_acl
    for port in network.ports:
        here = (port.switch, port.interface, bool(port.trunk))
        if here == (rule["switch"], rule["interface"], bool(rule["trunk"])) and (
            not network.routed or port.vlan == (int(rule["vlan"]) if rule["vlan"] else None)
        ):
            acl = port.mac_acl
    if acl is None:
        return False
    return (acl.rules[int(rule["number"]) - 1].action if rule["number"] else acl.default) is Verdict.DENY


def dead_end(steps: Sequence[Step]) -> tuple[str, str] | None:
    """For a routed packet: the last port or site that a switch gave up, and which of the two it is."""
    target, given_up = "", None
    for step in steps:
        if routes_to := _ROUTES_TO.fullmatch(step.rule):
            target = routes_to[1]
        elif step.rule == "the port is dead":
            given_up = "port", f"{target} has no link"
        elif step.rule == "the port is blocked":
            given_up = "port", f"the loop guard has blocked {target}"
        elif step.rule in ("no way to the target is alive", "a detour ends at the target, or here"):
            given_up = "site", target
    return given_up


def matched(steps: Sequence[Step], rule: str) -> bool:
    return any(step.rule == rule for step in steps)
