"""Finding out whether this kernel can run the `kernel` back end, by asking it to."""

import errno
import os
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ipaddress import IPv4Network, ip_address
from pathlib import Path

from pyroute2.iproute import IPRoute
from pyroute2.netlink import CTRL_CMD_GETFAMILY, GENL_ID_CTRL, NETLINK_GENERIC, NLM_F_REQUEST, ctrlmsg
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.nlsocket import NetlinkSocket

from hipwan_agent._backends import kernel_mss
from hipwan_agent._backends.interface import VXLAN_PORT, Finding
from hipwan_agent._backends.kernel_ciphers import CIPHER_NEEDS, ESP_NEEDS, MISSING_CIPHER, Need, transform
from hipwan_agent._backends.kernel_socket import ipv6_obstacle
from hipwan_agent._xfrm import Sa, Selector, Xfrm
from hipwan_hip import HIP_PORT, Endpoint, EspCipher, SecurityAssociation

_INTERFACE_SETTINGS = Path("/proc/sys/net")
_ESP_CAUSES = {
    **dict.fromkeys(MISSING_CIPHER, "the kernel has no AES-GCM for ESP"),
    errno.EPROTONOSUPPORT: "the kernel has no ESP, or no BEET mode",
}


def findings() -> list[Finding]:
    """Probe the kernel, which loads the modules that it has. Safe beside a running agent, and in its loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_probe).result()


def policy_finding() -> Finding:
    """An interface with `disable_policy` lets bare VXLAN past the block. Loopback always has it."""
    for setting in sorted(_INTERFACE_SETTINGS.glob("ipv[46]/conf/*/disable_policy")):
        try:
            disabled = setting.parent.name != "lo" and int(setting.read_text())
        except FileNotFoundError:
            continue
        if disabled:
            name = setting.relative_to(_INTERFACE_SETTINGS.parent)
            detail = f"ignored on {setting.parent.name}, where cleartext could enter"
            return Finding("IPsec policies", detail, f"sysctl -w {name}=0")
    return Finding("IPsec policies", "enforced on every interface")


def has_openvswitch() -> bool:
    try:
        _try_openvswitch()
    except (OSError, NetlinkError):
        return False
    return True


def _probe() -> list[Finding]:
    esp = _finding("kernel ESP", _try_esp, Need("esp4 gcm", "kmod-ipsec kmod-ipsec4 kmod-crypto-gcm"))
    return [
        esp,
        *([] if esp.remedy else [_cipher_finding(), _ipv6_finding(), kernel_mss.finding()]),
        _finding("kernel Open vSwitch", _try_openvswitch, Need("openvswitch", "kmod-openvswitch")),
        _finding(
            "kernel VXLAN", lambda: _try_link("vxlan"), Need("vxlan", "kmod-vxlan kmod-openvswitch-vxlan")
        ),
        _finding("kernel dummy device", lambda: _try_link("dummy"), Need("dummy", "kmod-dummy")),
        policy_finding(),
    ]


def _cipher_finding() -> Finding:
    """Only AES-GCM is a must, so this passes whatever it finds."""
    lacking = [cipher for cipher in EspCipher if not _has_esp(cipher)]
    present = ", ".join(cipher for cipher in EspCipher if cipher not in lacking)
    advice = [f"; not {cipher} ({CIPHER_NEEDS[cipher.suite].remedy})" for cipher in lacking]
    return Finding("kernel ciphers", present + "".join(advice))


def _ipv6_finding() -> Finding:
    """An IPv4 WAN does without, so this passes too."""
    obstacle = ipv6_obstacle() or (None if _has_esp(version=6) else ESP_NEEDS[6].remedy)
    return Finding("kernel ESP over IPv6", f"not available ({obstacle})" if obstacle else "available")


def _has_esp(cipher: EspCipher = EspCipher.AES_256_GCM, version: int = 4) -> bool:
    try:
        _try_esp(cipher, version)
    except OSError:
        return False
    return True


def _finding(check: str, attempt: Callable[[], None], need: Need) -> Finding:
    try:
        attempt()
    except (OSError, NetlinkError) as error:
        code = error.errno if isinstance(error, OSError) else error.code
        if code in (errno.EPERM, errno.EACCES):
            return Finding(check, "not allowed to ask the kernel", "run as root, or with CAP_NET_ADMIN")
        cause = _ESP_CAUSES.get(code or 0) if attempt is _try_esp else None
        return Finding(check, cause or f"not available ({os.strerror(code or 0)})", need.remedy)
    return Finding(check, "available")


def _try_esp(cipher: EspCipher = EspCipher.AES_256_GCM, version: int = 4) -> None:
    """No policy leads to this SA, and it expires by itself should this process die before deleting it."""
    endpoint = Endpoint(ip_address("127.0.0.1" if version == 4 else "::1"), HIP_PORT)
    selector = Selector(IPv4Network("127.0.0.1"), IPv4Network("127.0.0.1"), VXLAN_PORT)
    sa = Sa(
        spi=1 << 31 | secrets.randbits(31), reqid=0, source=endpoint, destination=endpoint, selector=selector
    )
    keys = map(secrets.token_bytes, (cipher.encryption_key_size, cipher.authentication_key_size))
    with closing(Xfrm()) as xfrm:
        xfrm.add_sa(
            sa, transform(SecurityAssociation(sa.spi, cipher.suite, *keys)), replay_window=32, lifetime=5
        )
        xfrm.delete_sa(sa)


def _try_openvswitch() -> None:
    """pyroute2's own `discovery` asks the same, but some versions log a missing family as an error."""
    request = ctrlmsg()
    request.update(cmd=CTRL_CMD_GETFAMILY, version=1, attrs=[["CTRL_ATTR_FAMILY_NAME", "ovs_datapath"]])
    with NetlinkSocket(family=NETLINK_GENERIC) as netlink:
        list(netlink.nlm_request(request, msg_type=GENL_ID_CTRL, msg_flags=NLM_F_REQUEST))


def _try_link(kind: str) -> None:
    """Ask for a device with an all-zero address. Only its driver objects to that, and nothing is made."""
    with IPRoute() as netlink:
        try:
            netlink.link("add", ifname="hipwan-probe", kind=kind, address="00:00:00:00:00:00")
        except NetlinkError as error:
            if error.code != errno.EADDRNOTAVAIL:
                raise
