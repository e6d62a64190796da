"""Nebula, routing for the subnets behind its edges."""

import json
import re

from hipwan_lab._bench.speed.peers.peer import BUFFER, QUEUE, Peer, Site, write
from hipwan_lab._lab import Lab

# The most that an IPv4 WAN of 1,500 bytes carries.
_MTU = 1440
_PORT = 4242


class Nebula(Peer):
    name = "nebula"
    programs = ("nebula", "nebula-cert")
    source = "go install github.com/slackhq/nebula/cmd/nebula{,-cert}@latest"
    settings = f"routed; AES-256-GCM, MTU {_MTU}, buffers of {BUFFER >> 20} MiB, offloads if it has them"

    def caveat(self, version: str) -> str | None:
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        return (
            f"Nebula {version} predates the offloads of 1.12, which may be much faster."
            if release < (1, 12)
            else None
        )

    def _prepare(self, lab: Lab, model: str, near: Site, far: Site) -> None:
        script = "cd /run\nnebula-cert ca -name bench\n" + "".join(
            f"nebula-cert sign -name {site.number} -networks {site.tunnel_address}/24 "
            f"-unsafe-networks {site.subnet}\n"
            for site in (near, far)
        )
        lab.run(near.edge, ["sh", "-ec", script])
        names = ("ca.crt", f"{far.number}.crt", f"{far.number}.key")
        write(lab, far.edge, {name: lab.run(near.edge, ["cat", f"/run/{name}"]) for name in names})

    def _configure(self, lab: Lab, own: Site, other: Site) -> str:
        everything = [{"port": "any", "proto": "any", "host": "any", "local_cidr": "any"}]
        configuration = {
            "pki": {"ca": "ca.crt", "cert": f"{own.number}.crt", "key": f"{own.number}.key"},
            "static_host_map": {other.tunnel_address: [f"{other.wan_address}:{_PORT}"]},
            "cipher": "aes",
            "routines": 1,
            "listen": {
                "host": "0.0.0.0",
                "port": _PORT,
                "read_buffer": BUFFER,
                "write_buffer": BUFFER,
                "udp_offloads": True,
            },
            "tun": {
                "dev": "nebula0",
                "mtu": _MTU,
                "tx_queue": QUEUE,
                "use_offloads": True,
                "unsafe_routes": [{"route": str(other.subnet), "via": other.tunnel_address}],
            },
            "firewall": {"inbound": everything, "outbound": everything},
        }
        write(lab, own.edge, {"nebula.yml": json.dumps(configuration)})
        return "exec nebula -config nebula.yml"
