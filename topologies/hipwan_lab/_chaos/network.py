"""The network that is put through the faults."""

import re

HUBS = ("east", "west")
SPOKES = {"ohio": ("east", "west"), "idaho": ("east", "west"), "texas": ("west", "east")}
SWITCHES = (*HUBS, *SPOKES)
EDGE_KEYED = "texas"
SPARE = "spare"
"""A machine on the WAN that is not in the intent, for a clone to run on."""

BRIDGED_HOSTS = {"plc": "ohio", "scada": "idaho", "hmi": "texas", "historian": "west"}
ROUTED_HOSTS = {"desk": "198.18.1.2", "server": "198.18.2.2"}
ROUTED_SITES = ("ohio", "texas")

DETECTION = 3
"""Seconds. A busy machine may keep a switch from its BFD for far longer than a real one would."""

_RULES = 40
_RULE_MAC = re.compile(r"02:c4:([0-9a-f]{2}):([0-9a-f]{2})(?=:00:[0-9a-f]{2})")


def intent(edition: int = 0, *, spare: bool = False) -> str:
    """Editions differ in every rule of an ACL, and so in many flows of each switch, but deny no host."""
    spokes = "\n".join(
        f"  {name}: {{hubs: [{', '.join(hubs)}], keying: {'edge' if name == EDGE_KEYED else 'controller'}}}"
        for name, hubs in SPOKES.items()
    )
    macs = (b"\x02\xc4" + edition.to_bytes(2) + rule.to_bytes(2) for rule in range(_RULES))
    rules = "\n".join(f'        - {{action: deny, src: "{mac.hex(":")}"}}' for mac in macs)
    hosts = "\n".join(f"    {name}: {{switch: {at}, interface: lan0}}" for name, at in BRIDGED_HOSTS.items())
    return f"""\
defaults: {{detection: {DETECTION}s, hold_down: 2.5s}}
switches:
  east: {{role: hub, endpoint: east.example.net}}
  west: {{role: hub, endpoint: west.example.net}}
{spokes}
  {f"{SPARE}:" if spare else ""}
networks:
  plant:
    kind: l2
    ports: [{{switch: [{", ".join(BRIDGED_HOSTS.values())}], interface: lan0}}]
    mac_acl:
      default: allow
      rules:
{rules}
  office:
    kind: l3
    ports:
      - {{switch: {ROUTED_SITES[0]}, interface: lan1, gateways: 198.18.1.1/24}}
      - {{switch: {ROUTED_SITES[1]}, interface: lan1, gateways: 198.18.2.1/24}}
lab:
  wan: {{delay: 10ms}}
  hosts:
{hosts}
    desk: {{switch: {ROUTED_SITES[0]}, interface: lan1, address: {ROUTED_HOSTS["desk"]}/24}}
    server: {{switch: {ROUTED_SITES[1]}, interface: lan1, address: {ROUTED_HOSTS["server"]}/24}}
"""


def editions_in(text: str) -> set[int]:
    """Those whose rules are in an intent, or in a listing of flows."""
    return {int(high + low, 16) for high, low in _RULE_MAC.findall(text)}


def without_edition(text: str) -> str:
    return _RULE_MAC.sub("", text)
