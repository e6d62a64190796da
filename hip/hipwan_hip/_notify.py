"""NOTIFY, which tells a peer why it was refused and changes nothing (RFC 7401 §5.2.19, §5.3.6, §6.13)."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from ._actions import Endpoint, Notified, Send
from ._error import HipError
from ._hit import Hit
from ._identity import PublicIdentity, encode_host_id
from ._packet import Header, Packet, PacketType, Tag, build, parameter
from ._signature import authenticate_sender, verify_signature

_PREAMBLE = struct.Struct("!2xH")
_FIRST_STATUS = 16384


class Notice(IntEnum):
    """The errors of RFC 7401 §5.2.19 and RFC 7402 §5.1.3."""

    UNSUPPORTED_CRITICAL_PARAMETER_TYPE = 1
    INVALID_SYNTAX = 7
    NO_DH_PROPOSAL_CHOSEN = 14
    INVALID_DH_CHOSEN = 15
    NO_HIP_PROPOSAL_CHOSEN = 16
    INVALID_HIP_CIPHER_CHOSEN = 17
    NO_ESP_PROPOSAL_CHOSEN = 18
    INVALID_ESP_TRANSFORM_CHOSEN = 19
    UNSUPPORTED_HIT_SUITE = 20
    AUTHENTICATION_FAILED = 24
    CHECKSUM_FAILED = 26
    HIP_MAC_FAILED = 28
    ENCRYPTION_FAILED = 32
    INVALID_HIT = 40
    BLOCKED_BY_POLICY = 42
    RESPONDER_BUSY_PLEASE_RETRY = 44


_TEXTS = {each.value: each.name for each in Notice}


def make_notify(local: PublicIdentity, peer: Hit, to: Endpoint, notice: Notice) -> Send:
    parameters = [
        parameter(Tag.HOST_ID, encode_host_id(local)),
        parameter(Tag.NOTIFICATION, _PREAMBLE.pack(notice)),
    ]
    return Send(build(Header(PacketType.NOTIFY, local.hit, peer), parameters).encode(), to)


@contextmanager
def notifying(local: PublicIdentity, peer: Hit, to: Endpoint, notice: Notice) -> Iterator[None]:
    """Give whatever is refused inside a NOTIFY as its reply."""
    try:
        yield
    except HipError as error:
        error.reply = error.reply or make_notify(local, peer, to, notice)
        raise


def read_notify(notify: Packet, known: PublicIdentity | None) -> list[Notified]:
    """The errors in it. A status, such as a NAT keepalive, is passed over."""
    kinds: list[int] = []
    for each in notify.parameters:
        if each.tag == Tag.NOTIFICATION:
            if len(each.contents) < _PREAMBLE.size:
                raise HipError("NOTIFICATION is cut short")
            kinds += _PREAMBLE.unpack_from(each.contents)
    if known:
        verify_signature(notify, known)
    else:
        authenticate_sender(notify, notify[Tag.HOST_ID])
    return [
        Notified(notify.header.sender, kind, _TEXTS.get(kind, f"error {kind}"))
        for kind in kinds
        if kind < _FIRST_STATUS
    ]
