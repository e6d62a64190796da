"""tinc 1.0, in switch mode."""

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from hipwan_lab._bench.speed.peers.peer import BUFFER, QUEUE, Peer, Site, write
from hipwan_lab._lab import Lab

_CIPHER, _DIGEST = "aes-128-cbc", "sha256"


class Tinc(Peer):
    name = "tinc"
    programs = ("tincd",)
    source = "apt install tinc"
    bridged = True
    settings = f"switch mode; {_CIPHER} with {_DIGEST}, its own MSS clamp, buffers of {BUFFER >> 20} MiB"

    def _prepare(self, lab: Lab, model: str, near: Site, far: Site) -> None:
        self._keys = {site: rsa.generate_private_key(65537, 2048) for site in (near, far)}

    def _configure(self, lab: Lab, own: Site, other: Site) -> str:
        private = self._keys[own].private_bytes(
            Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()
        )
        files = {
            "tinc/rsa_key.priv": private.decode(),
            "tinc/tinc-up": f"#!/bin/sh\nip link set tap0 up master br0 txqueuelen {QUEUE}\n",
            "tinc/tinc.conf": f"""
Name = site{own.number}
{f"ConnectTo = site{other.number}" if own.number == 1 else ""}
Mode = switch
Interface = tap0
AddressFamily = ipv4
MaxTimeout = 1
ReplayWindow = 512
UDPRcvBuf = {BUFFER}
UDPSndBuf = {BUFFER}
""",
        }
        for site, key in self._keys.items():
            public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.PKCS1).decode()
            files[f"tinc/hosts/site{site.number}"] = (
                f"Address = {site.wan_address}\nCipher = {_CIPHER}\nDigest = {_DIGEST}\n{public}"
            )
        write(lab, own.edge, files)
        return "exec tincd --no-detach --config=/run/tinc --pidfile=/run/tinc.pid"
