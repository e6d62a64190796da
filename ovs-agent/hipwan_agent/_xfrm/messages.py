"""XFRM's netlink messages, which pyroute2 lacks, and their translation to and from records."""

import socket
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Any

from pyroute2.netlink import nla, nlmsg

from hipwan_agent._xfrm import layout
from hipwan_agent._xfrm.records import (
    Address,
    Aead,
    Direction,
    Policy,
    Sa,
    SaUsage,
    Selector,
    Template,
    Transform,
)
from hipwan_hip import Endpoint

NEWSA, DELSA, GETSA, NEWPOLICY, DELPOLICY, GETPOLICY = range(0x10, 0x16)
UPDPOLICY = 0x19

_ALLOW, _BLOCK = 0, 1
_MODE_BEET = 4
_STATE_ESN = 0x80
_ENCAP_ESPINUDP = 2
_ANY_ALGORITHM = 0xFFFFFFFF
_WHOLE_PORT = 0xFFFF
_NO_LIMITS = {
    f"lft.{kind}_{unit}_limit": 2**64 - 1 for kind in ("soft", "hard") for unit in ("byte", "packet")
}

# pyroute2's messages are untyped dictionaries.
Message = Any


class _SaInfo(nlmsg):  # type: ignore[misc]
    fields = layout.usersa_info(layout.U64_ALIGNMENT)
    nla_map = (
        (2, "XFRMA_ALG_CRYPT", "Cipher"),
        (4, "XFRMA_ENCAP", "Encapsulation"),
        (18, "XFRMA_ALG_AEAD", "CombinedCipher"),
        (20, "XFRMA_ALG_AUTH_TRUNC", "Mac"),
        (23, "XFRMA_REPLAY_ESN_VAL", "ReplayState"),
    )

    class Encapsulation(nla):  # type: ignore[misc]
        fields = layout.ENCAP_TMPL

    class Cipher(nla):  # type: ignore[misc]
        fields = (*layout.ALGO, ("alg_key", "s"))

    class Mac(nla):  # type: ignore[misc]
        fields = (*layout.ALGO_AUTH, ("alg_key", "s"))

    class CombinedCipher(nla):  # type: ignore[misc]
        fields = (*layout.ALGO_AEAD, ("alg_key", "s"))

    class ReplayState(nla):  # type: ignore[misc]
        fields = layout.REPLAY_STATE_ESN


class _SaId(nlmsg):  # type: ignore[misc]
    fields = layout.USERSA_ID


class _PolicyInfo(nlmsg):  # type: ignore[misc]
    fields = layout.userpolicy_info(layout.U64_ALIGNMENT)
    nla_map = ((5, "XFRMA_TMPL", "Template"),)

    class Template(nla):  # type: ignore[misc]
        fields = layout.USER_TMPL


class _PolicyId(nlmsg):  # type: ignore[misc]
    fields = layout.USERPOLICY_ID


REPLIES = {NEWSA: _SaInfo, NEWPOLICY: _PolicyInfo}


def new_sa(sa: Sa, transform: Transform, replay_window: int, lifetime: int) -> Message:
    fields = {
        **_selector_fields(sa.selector),
        **_NO_LIMITS,
        "lft.hard_add_expires_seconds": lifetime,
        "id.daddr": _packed(sa.destination.address),
        "id.spi": sa.spi,
        "id.proto": socket.IPPROTO_ESP,
        "saddr": _packed(sa.source.address),
        "reqid": sa.reqid,
        "family": _family(sa.destination.address),
        "mode": _MODE_BEET,
        "flags": _STATE_ESN,
    }
    return _message(
        _SaInfo,
        fields,
        **_algorithms(transform),
        XFRMA_ENCAP={
            "encap_type": _ENCAP_ESPINUDP,
            "encap_sport": sa.source.port,
            "encap_dport": sa.destination.port,
            "encap_oa": bytes(layout.ADDRESS_SIZE),
        },
        XFRMA_REPLAY_ESN_VAL={"bmp_len": -(-replay_window // 32), "replay_window": replay_window},
    )


def sa_id(sa: Sa) -> Message:
    address = sa.destination.address
    fields = {
        "daddr": _packed(address),
        "spi": sa.spi,
        "family": _family(address),
        "proto": socket.IPPROTO_ESP,
    }
    return _message(_SaId, fields)


def new_policy(policy: Policy) -> Message:
    fields = {
        **_selector_fields(policy.selector),
        **_NO_LIMITS,
        "priority": policy.priority,
        "dir": policy.direction,
    }
    if (template := policy.template) is None:
        return _message(_PolicyInfo, {**fields, "action": _BLOCK})
    return _message(
        _PolicyInfo,
        {**fields, "action": _ALLOW},
        XFRMA_TMPL={
            "id.daddr": _packed(template.destination),
            "id.spi": template.spi,
            "id.proto": socket.IPPROTO_ESP,
            "family": _family(template.destination),
            "saddr": _packed(template.source),
            "reqid": template.reqid,
            "mode": _MODE_BEET,
            **dict.fromkeys(("aalgos", "ealgos", "calgos"), _ANY_ALGORITHM),
        },
    )


def policy_id(policy: Policy) -> Message:
    return _message(_PolicyId, {**_selector_fields(policy.selector), "dir": policy.direction})


def socket_exemption(family: socket.AddressFamily, direction: Direction) -> bytes:
    """A policy that lets everything pass, as `setsockopt` takes it: with no netlink header."""
    nowhere = bytes(layout.ADDRESS_SIZE)
    selector = {"sel.daddr": nowhere, "sel.saddr": nowhere, "sel.family": family}
    message = _message(_PolicyInfo, {**selector, **_NO_LIMITS, "dir": direction, "action": _ALLOW})
    message.encode()
    return bytes(message.data[16:])


def parse_sa(message: Message) -> tuple[Sa, SaUsage] | None:
    """Return None for a kind of SA that `Sa` cannot describe. The key in the message is never read."""
    if message["mode"] != _MODE_BEET or (selector := _parse_selector(message)) is None:
        return None
    if (encapsulation := message.get_attr("XFRMA_ENCAP")) is None:
        return None
    family = message["family"]
    sa = Sa(
        spi=message["id.spi"],
        reqid=message["reqid"],
        source=Endpoint(parse_address(family, message["saddr"]), encapsulation["encap_sport"]),
        destination=Endpoint(parse_address(family, message["id.daddr"]), encapsulation["encap_dport"]),
        selector=selector,
    )
    usage = SaUsage(
        packets=message["curlft.packets"],
        bytes=message["curlft.bytes"],
        replayed=message["stats.replay"] + message["stats.replay_window"],
        unauthentic=message["stats.integrity_failed"],
    )
    return sa, usage


def parse_policy(message: Message) -> Policy | None:
    """Return None for a kind of policy that `Policy` cannot describe."""
    if message["dir"] not in tuple(Direction) or (selector := _parse_selector(message)) is None:
        return None
    template = None
    if message["action"] == _ALLOW:
        if (wanted := message.get_attr("XFRMA_TMPL")) is None or wanted["mode"] != _MODE_BEET:
            return None
        template = Template(
            reqid=wanted["reqid"],
            spi=wanted["id.spi"],
            source=parse_address(wanted["family"], wanted["saddr"]),
            destination=parse_address(wanted["family"], wanted["id.daddr"]),
        )
    direction = Direction(message["dir"])
    return Policy(direction=direction, selector=selector, priority=message["priority"], template=template)


def parse_address(family: int, packed: bytes) -> Address:
    return IPv4Address(packed[:4]) if family == socket.AF_INET else IPv6Address(packed)


def _message(kind: Any, fields: Mapping[str, object], **attributes: Mapping[str, object]) -> Message:
    message = kind()
    message.update(fields)
    message["attrs"] = [[name, value] for name, value in attributes.items()]
    return message


def _algorithms(transform: Transform) -> dict[str, dict[str, object]]:
    def keyed(name: str, key: bytes, **more: int) -> dict[str, object]:
        return {"alg_name": name.encode(), "alg_key_len": 8 * len(key), "alg_key": key, **more}

    if isinstance(transform, Aead):
        return {"XFRMA_ALG_AEAD": keyed(transform.algorithm, transform.key, alg_icv_len=transform.icv_bits)}
    return {
        "XFRMA_ALG_CRYPT": keyed(transform.cipher, transform.cipher_key),
        "XFRMA_ALG_AUTH_TRUNC": keyed(transform.mac, transform.mac_key, alg_trunc_len=transform.icv_bits),
    }


def _selector_fields(selector: Selector) -> dict[str, object]:
    return {
        "sel.daddr": _packed(selector.destination.network_address),
        "sel.saddr": _packed(selector.source.network_address),
        "sel.dport": selector.port,
        "sel.dport_mask": _WHOLE_PORT,
        "sel.family": _family(selector.destination.network_address),
        "sel.prefixlen_d": selector.destination.prefixlen,
        "sel.prefixlen_s": selector.source.prefixlen,
        "sel.proto": socket.IPPROTO_UDP,
    }


def _parse_selector(message: Message) -> Selector | None:
    shape = [message[f"sel.{name}"] for name in ("proto", "dport_mask", "sport_mask", "ifindex")]
    if shape != [socket.IPPROTO_UDP, _WHOLE_PORT, 0, 0]:
        return None
    family = message["sel.family"]
    source = parse_address(family, message["sel.saddr"]).packed, message["sel.prefixlen_s"]
    destination = parse_address(family, message["sel.daddr"]).packed, message["sel.prefixlen_d"]
    return Selector(
        ip_network(source, strict=False), ip_network(destination, strict=False), message["sel.dport"]
    )


def _family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


def _packed(address: Address) -> bytes:
    return address.packed.ljust(layout.ADDRESS_SIZE, b"\0")
