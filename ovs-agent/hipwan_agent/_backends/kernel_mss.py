"""Keeping TCP within tunnels whose path loses fragments, by lowering the MSS in SYNs with nftables.

The kernel's ICMP "too big" reaches no sender whose frames have a tag or lack DF, and no IPv6 host goes below
1,280 bytes for it. The SYN that comes out of a tunnel bounds the segments that go back into it. Only before
VXLAN is taken off does a packet show its peer, and only afterwards its TCP, so a mark joins the two.
"""

import shutil
import socket
import subprocess
from collections.abc import Mapping
from ipaddress import IPv4Address

from hipwan_agent._backends.interface import VXLAN_PORT, BackendError, Finding

# Open vSwitch makes one device for all its VXLAN ports.
_DEVICE = f"vxlan_sys_{VXLAN_PORT}"
_MARKS = 0x48500000
_TABLES = ("table ip hipwan", "table netdev hipwan")
# A VLAN tag, IP and TCP.
_HEADERS = {"ip": 4 + 20 + 20, "ip6": 4 + 40 + 20}
_PATIENCE = 30
_REMEDY = "Debian: apt install nftables. OpenWrt: opkg install nftables-json kmod-nft-netdev"


class Clamp:
    """It blocks, and takes one call at a time. The rules outlive the agent."""

    def __init__(self) -> None:
        self._installed: tuple[Mapping[IPv4Address, int], int | None] | None = None

    def keep_to(self, limits: Mapping[IPv4Address, int]) -> None:
        """`limits` has the longest payload for each peer's LSI. A repeat restores rules that have gone."""
        # A chain goes with its device, and all tables go when a firewall is reloaded.
        wanted = limits, _device() if limits else None
        if not limits and (self._installed == wanted or not shutil.which("nft")):
            return
        if self._installed != wanted or tables() != set(_TABLES):
            self._installed = None
            afresh = "".join(f"add {table}\ndelete {table}\n" for table in _TABLES)
            if wanted[1]:
                _nft(afresh + _rules(limits))
            else:
                remove(tables())
            self._installed = wanted


def tables() -> set[str]:
    """Those of ours that the kernel has."""
    return set(_TABLES) & set(_nft("list tables").splitlines())


def remove(present: set[str]) -> None:
    if present:
        _nft("".join(f"delete {table}\n" for table in present))


def finding() -> Finding:
    """A WAN that passes fragments does without, so this passes whatever it finds."""
    program = shutil.which("nft")
    return Finding("nftables, for WANs that lose fragments", program or f"not available ({_REMEDY})")


def _rules(limits: Mapping[IPv4Address, int]) -> str:
    marks = ", ".join(f"{lsi} : {_MARKS + limit}" for lsi, limit in limits.items())
    clamps = "\n".join(
        f"tcp flags & syn == syn meta mark {_MARKS + limit} meta protocol {protocol} "
        f"tcp option maxseg size set {limit - headers}"
        for limit in sorted(set(limits.values()))
        for protocol, headers in _HEADERS.items()
    )
    return f"""
        table ip hipwan {{
            chain peers {{
                type filter hook input priority 1000
                udp dport {VXLAN_PORT} meta mark set ip saddr map {{ {marks} }}
            }}
        }}
        table netdev hipwan {{
            chain syns {{
                type filter hook ingress device "{_DEVICE}" priority 0
                {clamps}
                meta mark & 0xffff0000 == {_MARKS} meta mark set 0
            }}
        }}
    """


def _device() -> int | None:
    try:
        return socket.if_nametoindex(_DEVICE)
    except OSError:
        return None


def _nft(script: str) -> str:
    try:
        done = subprocess.run(
            ["nft", "-f", "-"], input=script, text=True, capture_output=True, timeout=_PATIENCE, check=False
        )
    except FileNotFoundError:
        raise BackendError(f"nft is missing ({_REMEDY})") from None
    except subprocess.TimeoutExpired:
        raise BackendError(f"nft did not finish within {_PATIENCE} s") from None
    if done.returncode:
        cause = done.stderr.partition("\n")[0].rpartition("Error: ")[2]
        raise BackendError(f"nft failed: {cause} ({_REMEDY})")
    return done.stdout
