"""WireGuard: routed, in user space and in the kernel, and with VXLAN over it."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import ClassVar

from hipwan_lab._bench.speed.peers.peer import QUEUE, Peer, Site, write
from hipwan_lab._lab import Lab, search_path

# The most that an IPv4 WAN of 1,500 bytes carries.
_MTU = 1440
_PORT = 51820
_BRIDGED_MSS = _MTU - 50 - 40


class WireGuardGo(Peer):
    name = "wireguard-go"
    programs: ClassVar[tuple[str, ...]] = ("wireguard-go", "wg")
    source = (
        "go install golang.zx2c4.com/wireguard@latest, name it wireguard-go, and apt install wireguard-tools"
    )
    settings = f"routed; ChaCha20-Poly1305, MTU {_MTU}, its offloads, a queue of {QUEUE}"
    _creation = "rm -f wireguard/wg0.sock\nwireguard-go --foreground wg0 &\nawait test -S wireguard/wg0.sock"

    def version(self, lab: Lab) -> str:
        # `--version` gives the last release, however much later the source is.
        program = Path(shutil.which(self.programs[0], path=search_path()) or "")
        module = re.search(rb"\nmod\tgolang.zx2c4.com/wireguard\tv(\S+)", program.read_bytes())
        return module[1].decode() if module else super().version(lab)

    def caveat(self, version: str) -> str | None:
        year = re.match(r"0\.0\.(?:0-)?(\d{4})", version)
        if year and int(year[1]) < 2024:
            return f"wireguard-go {version} may predate its offloads, and be much slower for it."
        if year and "GOMAXPROCS" not in os.environ:
            return "On few cores wireguard-go carries more small packets with GOMAXPROCS=1; set it to see."
        return None

    def _prepare(self, lab: Lab, model: str, near: Site, far: Site) -> None:
        self._keys = {site: lab.run(site.edge, ["wg", "genkey"]) for site in (near, far)}

    def _configure(self, lab: Lab, own: Site, other: Site) -> str:
        write(lab, own.edge, {"key": self._keys[own]})
        public = lab.run(own.edge, ["wg", "pubkey"], self._keys[other]).strip()
        peer = f"peer {public} endpoint {other.wan_address}:{_PORT} allowed-ips 198.18.0.0/15"
        route = "" if self.bridged else f"ip route add {other.subnet} dev wg0"
        return f"""
{self._creation}
wg set wg0 listen-port {_PORT} private-key key {peer}
ip address add {own.tunnel_address}/24 dev wg0
ip link set wg0 up mtu {_MTU} txqueuelen {QUEUE}
{route}
"""


class KernelWireGuard(WireGuardGo):
    name = "wireguard-kernel"
    programs = ("wg",)
    source = "apt install wireguard-tools"
    settings = f"routed; ChaCha20-Poly1305, MTU {_MTU}"
    _creation = "ip link add wg0 type wireguard"

    def missing(self) -> str | None:
        probe = ["unshare", "--net", *self._creation.split()]
        if subprocess.run(probe, env={"PATH": search_path()}, capture_output=True, check=False).returncode:
            return "this kernel has no WireGuard; boot one that has, such as Debian's own"
        return super().missing()

    def version(self, lab: Lab) -> str:
        return lab.run(self.ends[0].edge, ["uname", "-r"]).strip()

    def stop(self, lab: Lab, edge: str) -> None:
        lab.run(edge, ["sh", "-c", "ip link delete wg0 || true"])


class VxlanOverWireGuard(WireGuardGo):
    name = "vxlan-wireguard"
    bridged = True
    settings = f"bridged; the kernel's VXLAN and bridge over wireguard-go, MSS clamped to {_BRIDGED_MSS}"

    def _configure(self, lab: Lab, own: Site, other: Site) -> str:
        lab.ip(
            own.edge,
            [
                f"link add vx0 mtu 1500 type vxlan id 1 remote {other.tunnel_address} dstport 4789 udpcsum",
                "link set vx0 up master br0",
            ],
        )
        # On the wire this is an MSS clamp, and it costs the edge no filter.
        host = self.ends[own.number - 1].host
        lab.ip(host, [f"route add {other.subnet} dev eth0 advmss {_BRIDGED_MSS}"])
        return super()._configure(lab, own, other)
