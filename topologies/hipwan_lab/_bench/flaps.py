"""Counting how often BFD changes its mind about a lab's tunnels."""

import json

from hipwan_lab._lab import Lab
from hipwan_lab._layout import Kind

AFTERMATH = 2.0
"""Seconds that BFD needs to give its verdict on the last of a load, and Open vSwitch to publish it."""


def flaps_since(lab: Lab, before: dict[str, int]) -> dict[str, int]:
    return {port: count - before.get(port, 0) for port, count in flap_counts(lab).items()}


def flap_counts(lab: Lab) -> dict[str, int]:
    """Changes in either direction, by `switch/port`."""
    counts = {}
    for switch in lab.layout.of_kind(Kind.SWITCH):
        listing = lab.run(
            switch.name, ["ovs-vsctl", "-fjson", "--columns=name,bfd_status", "list", "Interface"]
        )
        for port, (_, status) in json.loads(listing)["data"]:
            if status:
                counts[f"{switch.name}/{port}"] = int(dict(status)["flap_count"])
    return counts
