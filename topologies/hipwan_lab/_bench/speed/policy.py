"""One TCP stream among many ACL rules and learned MACs, against the same with none."""

import re
import socket
import time
from typing import Any

from hipwan_lab import _rest
from hipwan_lab._bench.speed import networks
from hipwan_lab._bench.speed.arena import BUILDING, Arena
from hipwan_lab._bench.speed.figures import MACS, NONE, POLICY, RULES, WITH_POLICY
from hipwan_lab._bench.speed.networks import FAR_SPOKE, HOST_MACS, HUB, SPOKE
from hipwan_lab._bench.speed.route import End, socket_in
from hipwan_lab._bench.speed.selection import Selection
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

_ENDS = (SPOKE, HUB)
_PLACES_TABLE = 100
_ETHERTYPE = b"\x88\xb5"
_BURST, _BURSTS_A_SECOND = 50, 40
_ATTEMPTS = 5
_LONGEST_FRAME = 65_550


def seconds(selection: Selection) -> float:
    return BUILDING + 8 + 2 * selection.runs * (selection.seconds + 0.5)


def measure(arena: Arena) -> None:
    arena.progress.say(f"Building a lab with {WITH_POLICY}")
    far_spoke = FAR_SPOKE.edge in arena.network["switches"]
    with arena.rival(networks.intent(far_spoke=far_spoke, ageing="18h", **acls())) as lab:
        _teach(lab)
        routes = (
            networks.hipwan_route(arena.lab, "spoke-hub", NONE),
            networks.hipwan_route(lab, "spoke-hub", WITH_POLICY),
        )
        before = _last_rules_hits(lab)
        for run in arena.runs():
            for route in routes:
                arena.stream(run, POLICY, route)
        try:
            arena.outcome.notes.append(_proof(arena, lab, before))
        except LabError:
            del arena.outcome.figures[POLICY]
            raise


def acls() -> dict[str, Any]:
    """Half the rules in each kind of ACL, in several shapes. Only the last of each passes the hosts."""
    macs: list[dict[str, Any]] = []
    ips: list[dict[str, Any]] = []
    for index in range(RULES // 2 - 1):
        high, low = divmod(index, 256)
        mac, subnet, port = f"02:ac:{high:02x}:{low:02x}:00:00", f"10.{high}.{low}", 10_000 + index
        mac_shapes = ({"src": mac}, {"dst": mac}, {"src": f"{mac}/32", "ethertype": "ipv4"})
        ip_shapes = (
            {"src": f"{subnet}.1"},
            {"dst": f"{subnet}.0/24", "protocol": "tcp", "port": port},
            {"src": f"{subnet}.0/28", "dst": "198.18.0.0/24", "protocol": "udp", "port": port},
        )
        macs.append({"action": "deny", **mac_shapes[index % 3]})
        ips.append({"action": "deny", **ip_shapes[index % 3]})
    macs.append({"action": "allow", "src": f"{HOST_MACS}:00/16"})
    ips.append({"action": "allow", "src": "198.18.0.0/24", "dst": "198.18.0.0/24"})
    return {"mac_acl": {"default": "deny", "rules": macs}, "ip_acl": {"default": "deny", "rules": ips}}


def _teach(lab: Lab) -> None:
    """Half the MACs broadcast at each site, until both switches know them all."""
    for _ in range(_ATTEMPTS):
        for site, end in enumerate(_ENDS, 1):
            _broadcast(lab, end, site)
        time.sleep(1)
        if _learned(lab) >= MACS:
            return
    raise LabError(f"a switch learned only {_learned(lab):,} of {MACS:,} MACs")


def _broadcast(lab: Lab, end: End, site: int) -> None:
    prefix = bytes.fromhex(HOST_MACS.replace(":", ""))[:3] + bytes([site])
    with socket_in(lab, end.host, lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW)) as raw:
        raw.bind(("eth0", 0))
        for index in range(MACS // len(_ENDS)):
            raw.send(b"\xff" * 6 + prefix + index.to_bytes(2) + _ETHERTYPE + bytes(46))
            if not index % _BURST:
                time.sleep(1 / _BURSTS_A_SECOND)


def _learned(lab: Lab) -> int:
    """By the switch that knows the fewest."""
    command = ["ovs-ofctl", "-O", "OpenFlow14", "dump-aggregate", "hipwan0", f"table={_PLACES_TABLE}"]
    return min(int(re.findall(r"flow_count=(\d+)", lab.run(end.edge, command))[0]) for end in _ENDS)


def _last_rules_hits(lab: Lab) -> int:
    """Of the ACL whose last rule has matched the least."""
    found = [
        [rule for rule in acl["rules"] if rule["number"]] for acl in _rest.call(lab, "GET", "acl")["acls"]
    ]
    if sum(map(len, found)) != RULES:
        raise LabError(f"the network has {sum(map(len, found)):,} rules, not {RULES:,}")
    return min(int(rules[-1]["hits"]) for rules in found)


def _proof(arena: Arena, lab: Lab, hits_before: int) -> str:
    hits, learned = _last_rules_hits(lab) - hits_before, _learned(lab)
    # The warm-up is not in the figure, and the last counts may not be in yet.
    megabits = sum(arena.outcome.figures[POLICY][WITH_POLICY].runs) * arena.selection.seconds / 4
    if hits < megabits * 1e6 / 8 / _LONGEST_FRAME:
        raise LabError(f"the last rule of an ACL matched only {hits:,} frames, so the stream went round it")
    if learned < MACS:
        raise LabError(f"a switch had only {learned:,} of {MACS:,} MACs left after the streams")
    return (
        f"Policy: the last rule of each ACL matched at least {hits:,} frames, "
        f"and afterwards each switch knew at least {learned:,} MACs."
    )
