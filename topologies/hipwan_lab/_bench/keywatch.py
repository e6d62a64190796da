"""Telling from the packets that reach a tunnel's two ends how often its keys have changed."""

import json
from collections.abc import Sequence
from typing import Any

from hipwan_hip import HIP_PORT
from hipwan_lab._lab import Lab

# After the UDP header comes an SPI, or four bytes of zero and a HIP header. Type 4, R2, ends a base exchange.
_RULESET = f"""
table inet keywatch {{
set spis {{ typeof @th,64,32; flags dynamic; }}
counter r2 {{ }}
chain input {{
type filter hook input priority filter
udp dport {HIP_PORT} @th,64,32 != 0 add @spis {{ @th,64,32 }}
udp dport {HIP_PORT} @th,64,32 0 @th,112,8 4 counter name r2
}}
}}
"""


class KeyWatch:
    """For switches that have no other tunnel."""

    def __init__(self, lab: Lab, ends: Sequence[str]) -> None:
        self._lab, self._ends = lab, ends
        for end in ends:
            lab.run(end, ["nft", "-f", "-"], _RULESET)

    def spis(self) -> int:
        """How many have carried traffic, in the direction that had fewer."""
        return min(len(each.get("elem", ())) for each in self._listed("set", "spis"))

    def base_exchanges(self) -> int:
        return sum(int(each["packets"]) for each in self._listed("counter", "r2"))

    def _listed(self, kind: str, name: str) -> list[dict[str, Any]]:
        command = ["nft", "--json", "list", kind, "inet", "keywatch", name]
        return [json.loads(self._lab.run(end, command))["nftables"][-1][kind] for end in self._ends]
