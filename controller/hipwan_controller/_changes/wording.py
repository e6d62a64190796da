"""The difference between two intents, in sentences."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from difflib import SequenceMatcher, unified_diff
from typing import Any

from hipwan_controller._token_plan import as_announced
from hipwan_controller.intent import (
    ALGORITHMS,
    Firewall,
    FirewallRule,
    Intent,
    IpAcl,
    MacAcl,
    Network,
    Port,
    ProtectedService,
    Switch,
    Tokens,
    ip_rule_text,
    rule_text,
)

_NAMED = 5
_RULES_SHOWN = 10
_BYTES = {"TB": 10**12, "TiB": 2**40, "GB": 10**9, "GiB": 2**30, "MB": 10**6, "MiB": 2**20, " bytes": 1}

PortKey = tuple[str, str, int | None, bool]


def _either(if_set: str, otherwise: str) -> Callable[[Any], str]:
    return lambda value: if_set if value else otherwise


def _joined(values: Sequence[object]) -> str:
    return f"[{listed([str(value) for value in values])}]"


def _in_units(units: Mapping[str, int]) -> Callable[[int], str]:
    """In the unit that gives the smallest whole number."""
    return lambda value: "{}{}".format(
        *min((value // size, unit) for unit, size in units.items() if value % size == 0)
    )


_SECONDS = _in_units({"d": 86_400, "h": 3600, "min": 60, "s": 1})

# For each field of the model, the key of the file and how its value is written there.
_KEYS: Mapping[str, tuple[str, Callable[[Any], str]]] = {
    "endpoint": ("endpoint", str),
    "hubs": ("hubs", _joined),
    "edge_keying": ("keying", _either("edge", "controller")),
    "metered": ("link", _either("metered", "normal")),
    "detection_ms": ("detection", "{}ms".format),
    "hold_down_ms": ("hold_down", "{}ms".format),
    "keepalive_ms": ("keepalive", lambda ms: f"{ms / 1000:g}s"),
    **{key: (key, lambda words: f"[{', '.join(words)}]") for key in ALGORITHMS},
    "rekey_interval_s": ("rekey_interval", _SECONDS),
    "rekey_volume": ("rekey_volume", _in_units(_BYTES)),
    "management": ("management", lambda management: f"{management.address} in {management.network}"),
    "mesh": ("topology", _either("mesh", "hub-spoke")),
    "ageing_s": ("ageing", "{}s".format),
    "local_dhcp": ("dhcp", _either("local", "shared")),
    "drop_bpdus": ("bpdu", _either("drop", "pass")),
    "routed": ("kind", _either("l3", "l2")),
    "trunk": ("trunk", _joined),
    "rate_limit": ("rate_limit", lambda bits: f"{bits / 1e6:g}mbit"),
    "redundancy": ("redundancy_group", lambda place: f"{place.group} (choice {place.rank + 1})"),
    "gateways": ("gateways", _joined),
    "routes": ("routes", lambda routes: _joined([f"{r.to} via {r.via} at {r.preference}" for r in routes])),
}


def listed(names: Collection[str]) -> str:
    """As in "a, b and c". A long list ends with how many it leaves out."""
    shown = list(names)
    if len(shown) > _NAMED + 1:
        shown[_NAMED:] = [f"{len(shown) - _NAMED:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def describe(before: Intent, after: Intent) -> list[str]:
    """What happens to many switches alike is one sentence."""
    sentences = list(_switches(before.switches, after.switches))
    for name in sorted(before.networks.keys() | after.networks.keys()):
        sentences += _network(name, before.networks.get(name), after.networks.get(name))
    sentences += _rules("the firewall", before.firewall, after.firewall, _firewall_rule_text)
    return [*sentences, *_tokens(before.tokens, after.tokens)]


def file_difference(before: str, after: str, names: tuple[str, str]) -> str:
    lines = unified_diff(before.splitlines(), after.splitlines(), *names, lineterm="")
    return "".join(f"{line}\n" for line in lines)


def ports_by_key(network: Network | None) -> dict[PortKey, Port]:
    return {(p.switch, p.interface, p.vlan, bool(p.trunk)): p for p in (network.ports if network else ())}


def port_text(port: Port) -> str:
    return port.interface + (f" (VLAN {port.vlan})" if port.vlan else " (trunk)" if port.trunk else "")


def _switches(before: Mapping[str, Switch], after: Mapping[str, Switch]) -> Iterator[str]:
    alike = defaultdict[str, list[str]](list)
    for name in sorted(before.keys() | after.keys()):
        if name not in after:
            alike[f"Remove {before[name].role}"].append(name)
        elif name not in before:
            alike[f"Add {after[name].role}"].append(name)
        else:
            for setting in _settings(before[name], after[name]):
                alike[f"Change {setting} on"].append(name)
    for start, names in alike.items():
        plural = "s" if len(names) > 1 and not start.startswith("Change") else ""
        yield f"{start}{plural} {listed(names)}."


def _network(name: str, before: Network | None, after: Network | None) -> Iterator[str]:
    if after is None:
        yield f"Remove network {name}."
        return
    if before is None:
        yield f"Add {'L3' if after.routed else 'L2'} network {name}."
        before = Network(name=name, routed=after.routed)
    yield from (f"Change {setting} in network {name}." for setting in _settings(before, after))
    old, new = ports_by_key(before), ports_by_key(after)
    alike = defaultdict[str, list[str]](list)
    for key, port in (old | new).items():
        what = f"port {port_text(port)}"
        if key not in new:
            starts = [f"Remove {what} from network {name}"]
        elif key not in old:
            starts = [f"Add {what} to network {name}"]
        else:
            starts = [f"Change {each} for {what} of network {name}" for each in _settings(old[key], port)]
            acl = _rules(f"the MAC ACL of {what} in {name}", old[key].mac_acl, port.mac_acl, rule_text)
            starts += (sentence.removesuffix(".") for sentence in acl)
        for start in starts:
            alike[start].append(port.switch)
    yield from (f"{start} on {listed(switches)}." for start, switches in alike.items())
    yield from _rules(f"{name}'s MAC ACL", before.mac_acl, after.mac_acl, rule_text)
    yield from _rules(f"{name}'s IP ACL", before.ip_acl, after.ip_acl, ip_rule_text)


def _tokens(before: Tokens, after: Tokens) -> Iterator[str]:
    for name in sorted(before.gateways.keys() | after.gateways.keys()):
        if (sides := after.gateways.get(name)) is None:
            yield f"Remove the token gateway on {name}; nothing passes between its two interfaces any more."
        elif sides != before.gateways.get(name):
            yield f"Make {name} a token gateway, with {sides.outside} outside and {sides.inside} inside."
    for name in sorted(before.services.keys() | after.services.keys()):
        yield from _service(name, before.services.get(name), after.services.get(name))
    if before.key_lifetime_s != after.key_lifetime_s:
        yield f"Let new client keys last {_SECONDS(after.key_lifetime_s)} at most."


def _service(name: str, before: ProtectedService | None, after: ProtectedService | None) -> Iterator[str]:
    was, becomes = (f"{as_announced(s).reach} behind {s.gateway}" if s else None for s in (before, after))
    if after is None:
        yield f"Stop protecting service {name}, {was}; anyone may reach what no other service covers."
        return
    if was != becomes:
        yield f"Protect service {name}, {becomes}{f', in place of {was}' if was else ''}."
    had = set(before.users if before else ())
    if gained := [user for user in after.users if user not in had]:
        yield f"Let {listed(gained)} reach service {name}."
    if lost := sorted(had.difference(after.users)):
        yield f"Cut {listed(lost)} off from service {name}."
    if before and before.description != after.description:
        yield f"Change the description of service {name}."


def _settings(before: Switch | Network | Port, after: Switch | Network | Port) -> Iterator[str]:
    for field in fields(before):
        old, new = getattr(before, field.name), getattr(after, field.name)
        if field.name in ("ports", "mac_acl", "ip_acl") or old == new:
            continue
        key, text = _KEYS.get(field.name, (field.name, lambda value: str(value).lower()))
        absent = "any" if key in ALGORITHMS else "none"
        was, becomes = (absent if value in (None, ()) else text(value) for value in (old, new))
        yield f"the {key}" if key == "description" or was == becomes else f"{key} from {was} to {becomes}"


def _rules(
    what: str,
    before: MacAcl | IpAcl | Firewall | None,
    after: MacAcl | IpAcl | Firewall | None,
    text: Callable[[Any], str],
) -> Iterator[str]:
    if before == after:
        return
    if after is None:
        yield f"Remove {what}."
        return
    if before is None:
        yield f"Add {what}, with default {after.default}."
    elif before.default != after.default:
        yield f"Change the default of {what} from {before.default} to {after.default}."
    old: Sequence[object] = before.rules if before else ()
    steps = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, after.rules).get_opcodes():
        if kind != "equal":
            steps += [f"Remove rule {n + 1} of {what}: {text(old[n])}." for n in range(start, end)]
            steps += [
                f"Add rule {n + 1} to {what}: {text(after.rules[n])}." for n in range(new_start, new_end)
            ]
    yield from steps[:_RULES_SHOWN]
    if rest := steps[_RULES_SHOWN:]:
        yield f"Add or remove {len(rest):,} more of the rules of {what}."


def _firewall_rule_text(rule: FirewallRule) -> str:
    a, b = (party.name or party.hit or "any" for party in (rule.a, rule.b))
    return f"{{action: {rule.action}, between: [{a}, {b}]}}"
