"""HIPv2 (RFC 7401, RFC 7402) without I/O: packets and the time go in, packets and SAs come out."""

from ._actions import (
    HIP_PORT,
    Action,
    Basis,
    Closed,
    Endpoint,
    Established,
    Failed,
    InstallInbound,
    InstallOutbound,
    Notified,
    Rekeyed,
    RemoveAll,
    RemoveInbound,
    SecurityAssociation,
    Send,
)
from ._error import HipError
from ._hit import Hit
from ._host import Host
from ._identity import KeyType, PrivateIdentity, PublicIdentity
from ._kem import has_ml_kem
from ._packet import Header, PacketType, peek
from ._peer import State
from ._policy import Policy
from ._signature import Signer
from ._suites import DhGroup, EspCipher, EspSuite, HipCipher, PostQuantum

__all__ = [
    "HIP_PORT",
    "Action",
    "Basis",
    "Closed",
    "DhGroup",
    "Endpoint",
    "EspCipher",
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
    "Notified",
    "PacketType",
    "Policy",
    "PostQuantum",
    "PrivateIdentity",
    "PublicIdentity",
    "Rekeyed",
    "RemoveAll",
    "RemoveInbound",
    "SecurityAssociation",
    "Send",
    "Signer",
    "State",
    "has_ml_kem",
    "peek",
]
