"""strongSwan, with the kernel's ESP where there is one, and else its own in user space."""

import secrets
import socket

from hipwan_lab._bench.speed.peers import buffers
from hipwan_lab._bench.speed.peers.peer import BUFFER, QUEUE, Peer, Site, write
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

_CIPHER = "aes128gcm16"
# kernel-libipsec has no setting for it, and cuts short what a greater one lets through.
_MTU = 1400
# aesni is faster than openssl where it loads.
_PLUGINS = "random nonce aesni openssl kdf kernel-netlink socket-default vici"


class StrongSwan(Peer):
    name = "strongswan"
    programs = ("charon", "swanctl")
    source = (
        "apt install strongswan-charon strongswan-swanctl libcharon-extra-plugins "
        "libstrongswan-standard-plugins, and add /usr/lib/ipsec to PATH"
    )

    def deploy(self, lab: Lab, model: str) -> None:
        super().deploy(lab, model)
        for end in self.ends:
            buffers.enlarge(lab, end.edge, "charon", socket.AF_INET, BUFFER)

    def stop(self, lab: Lab, edge: str) -> None:
        super().stop(lab, edge)
        if self._in_kernel:
            lab.ip(edge, ["xfrm state flush", "xfrm policy flush"])

    def _prepare(self, lab: Lab, model: str, near: Site, far: Site) -> None:
        self._secret = secrets.token_hex(32)
        self._in_kernel = _has_esp(lab, near.edge)
        self.settings = f"routed; {_CIPHER}, " + (
            "the kernel's ESP"
            if self._in_kernel
            else f"kernel-libipsec, MTU {_MTU}, buffers of {BUFFER >> 20} MiB"
        )

    def _configure(self, lab: Lab, own: Site, other: Site) -> str:
        plugins = _PLUGINS if self._in_kernel else _PLUGINS.replace("kernel-", "kernel-libipsec! kernel-")
        daemon = f"""
charon {{
  load = {plugins}
  retransmit_timeout = 0.5
  filelog {{
    stderr {{
      default = 0
    }}
  }}
}}
swanctl {{
  load = random openssl
}}
"""
        connection = f"""
connections {{
  bench {{
    remote_addrs = {other.wan_address}
    proposals = aes128gcm16-prfsha256-x25519
    local {{
      auth = psk
      id = {own.wan_address}
    }}
    remote {{
      auth = psk
    }}
    children {{
      bench {{
        local_ts = {own.subnet}
        remote_ts = {other.subnet}
        esp_proposals = {_CIPHER}
        replay_window = 1024
        start_action = {"start" if own.number == 1 else "none"}
      }}
    }}
  }}
}}
secrets {{
  ike {{
    secret = 0x{self._secret}
  }}
}}
"""
        write(lab, own.edge, {"strongswan.conf": daemon, "swanctl.conf": connection})
        return f"""
export STRONGSWAN_CONF=/run/strongswan.conf
rm -f charon.pid charon.vici
charon &
await test -S charon.vici
{"" if self._in_kernel else f"ip link set ipsec0 txqueuelen {QUEUE}"}
swanctl --load-all --file /run/swanctl.conf >/dev/null 2>&1
"""


def _has_esp(lab: Lab, edge: str) -> bool:
    sa = "src 127.0.0.1 dst 127.0.0.1 proto esp spi 4096"
    try:
        lab.ip(
            edge,
            [
                f"xfrm state add {sa} mode tunnel aead rfc4106(gcm(aes)) 0x{secrets.token_hex(20)} 128",
                f"xfrm state delete {sa}",
            ],
        )
    except LabError:
        return False
    return True
