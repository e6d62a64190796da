"""What the kernel calls each cipher, and where a kernel that lacks one gets it."""

import errno
from dataclasses import dataclass

from hipwan_agent._xfrm import Aead, EncryptThenMac, Transform
from hipwan_hip import EspSuite, SecurityAssociation

MISSING_CIPHER = (errno.ENOSYS, errno.ENOENT)
"""What adding an SA fails with when the kernel lacks an algorithm, or a template to combine them."""

_ICV_BITS = 128


@dataclass(frozen=True)
class Need:
    modules: str
    openwrt_packages: str

    @property
    def remedy(self) -> str:
        return (
            f"Debian: boot the stock kernel (linux-image-*), then modprobe -a {self.modules}. "
            f"OpenWrt: opkg install {self.openwrt_packages}"
        )


_CBC = Need(
    "authencesn echainiv cbc hmac sha256",
    "kmod-crypto-authenc kmod-crypto-echainiv kmod-crypto-cbc kmod-crypto-hmac kmod-crypto-sha256",
)
CIPHER_NEEDS = {
    EspSuite.AES_GCM_16: Need("gcm", "kmod-crypto-gcm"),
    EspSuite.CHACHA20_POLY1305: Need("chacha20poly1305", "kmod-crypto-chacha20poly1305"),
    EspSuite.AES_256_CBC_SHA256: _CBC,
    EspSuite.AES_128_CBC_SHA256: _CBC,
}
ESP_NEEDS = {4: Need("esp4", "kmod-ipsec kmod-ipsec4"), 6: Need("esp6", "kmod-ipsec6")}
"""By the WAN's IP version."""

_ALGORITHMS = {
    EspSuite.AES_GCM_16: "rfc4106(gcm(aes))",
    EspSuite.CHACHA20_POLY1305: "rfc7539esp(chacha20,poly1305)",
    EspSuite.AES_256_CBC_SHA256: "cbc(aes)",
    EspSuite.AES_128_CBC_SHA256: "cbc(aes)",
}


def transform(sa: SecurityAssociation) -> Transform:
    # The kernel would take an HMAC key of any length, even none.
    if len(sa.authentication_key) != sa.cipher.authentication_key_size:
        raise OSError(errno.EINVAL, f"{sa.cipher} has no HMAC key of {len(sa.authentication_key)} bytes")
    algorithm = _ALGORITHMS[sa.suite]
    if sa.authentication_key:
        return EncryptThenMac(algorithm, sa.encryption_key, "hmac(sha256)", sa.authentication_key, _ICV_BITS)
    return Aead(algorithm, sa.encryption_key, _ICV_BITS)
