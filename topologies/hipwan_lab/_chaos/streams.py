"""The hosts' traffic, marked so that it can be known on the WAN, and cleartext that the WAN offers them."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from hipwan_hip import HIP_PORT
from hipwan_lab._bench.datagrams import Datagrams
from hipwan_lab._bench.frames import Frames
from hipwan_lab._bench.traffic import BROADCAST, Stream, both_ways, broadcast
from hipwan_lab._chaos.network import BRIDGED_HOSTS, ROUTED_HOSTS, SWITCHES
from hipwan_lab._lab import Lab
from hipwan_lab._layout import WAN

MARKER = b"a host's secret"
FORGED = Stream(WAN, BROADCAST, (), rate=2)
"""No host may ever get one of its frames."""

_RATE = 25
_VXLAN_PORT = 4789
_FORGED_HEADER = b"\xff" * 6 + b"\x02\xba\xd0\0\0\0" + b"\x88\xb5"
# The floods that a hub takes from a spoke and from a hub, and a spoke from a hub, in the first two networks.
_LABELS = [kind << 13 | network for kind in (1, 3, 5) for network in (1, 2)]


class Bridged(Frames):
    def __init__(self, lab: Lab) -> None:
        hosts = list(BRIDGED_HOSTS)
        # Through one hub, through two, and to a hub's own LAN.
        pairs = (("plc", "scada"), ("scada", "hmi"), ("historian", "plc"))
        unicasts = [stream for pair in pairs for stream in both_ways(*pair, _RATE)]
        floods = [Stream(h, BROADCAST, broadcast(h, hosts).receivers, _RATE) for h in ("plc", "historian")]
        super().__init__(lab, [*unicasts, *floods, FORGED])
        self._lab = lab
        with ThreadPoolExecutor(1) as pool:
            self._udp, self._raw = map(self._cleanup.enter_context, pool.submit(_open_in_wan, lab).result())

    def introduce(self) -> None:
        for host in BRIDGED_HOSTS:
            self.send_one(host, host, BROADCAST)

    def _carry(self, host: str, source: str, destination: str, payload: bytes) -> None:
        if host == WAN:
            self._forge(_FORGED_HEADER + payload)
        else:
            super()._carry(host, source, destination, MARKER + payload)

    def _forge(self, frame: bytes) -> None:
        """Offer each switch the frame bare on its uplink, and in VXLAN with no ESP round it."""
        layout, sent = self._lab.layout, self.sent[FORGED.name]
        vxlan = struct.pack("!II", 0x08 << 24, _LABELS[len(sent) % len(_LABELS)] << 8) + frame
        for switch in SWITCHES:
            with suppress(OSError):
                for port in (_VXLAN_PORT, HIP_PORT):
                    self._udp.sendto(vxlan, (str(layout.node(switch).address), port))
                self._raw.sendto(frame, (layout.downlink(switch), 0))


class Routed(Datagrams):
    def __init__(self, lab: Lab) -> None:
        a, b = ROUTED_HOSTS
        super().__init__(lab, both_ways(a, b, _RATE), ROUTED_HOSTS)

    def _carry(self, host: str, source: str, destination: str, payload: bytes) -> None:
        super()._carry(host, source, destination, MARKER + payload)


def _open_in_wan(lab: Lab) -> list[socket.socket]:
    """Leaves the calling thread there."""
    lab.enter_network(WAN)
    made = [socket.socket(type=socket.SOCK_DGRAM), socket.socket(socket.AF_PACKET, socket.SOCK_RAW)]
    for each in made:
        each.setblocking(False)
    return made
