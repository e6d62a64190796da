"""HIPv2 (RFC 7401, RFC 7402) without I/O: packets and the time go in, packets and SAs come out."""

from ._actions import (
    HIP_PORT,
    Action,
    Closed,
    Endpoint,
    Established,
    Failed,
    InstallInbound,
    InstallOutbound,
    RemoveAll,
    RemoveInbound,
    SecurityAssociation,
    Send,
)
from ._error import HipError
from ._hit import Hit
from ._host import Host
from ._identity import KeyType, PrivateIdentity, PublicIdentity
from ._packet import Header, PacketType, peek
from ._peer import State
from ._signature import Signer
from ._suites import DhGroup, EspSuite, HipCipher, Policy

__all__ = [
    "HIP_PORT",
    "Action",
    "Closed",
    "DhGroup",
    "Endpoint",
    "EspSuite",
    "Established",
    "Failed",
    "Header",
    "HipCipher",
    "HipError",
    "Hit",
    "Host",
    "InstallInbound",
    "InstallOutbound",
    "KeyType",
    "PacketType",
    "Policy",
    "PrivateIdentity",
    "PublicIdentity",
    "RemoveAll",
    "RemoveInbound",
    "SecurityAssociation",
    "Send",
    "Signer",
    "State",
    "peek",
]
