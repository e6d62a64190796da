"""Matches to and from os-ken's, which lacks some of Open vSwitch's fields and orders others wrongly."""

from ipaddress import IPv6Address
from typing import Any

from os_ken.lib import type_desc
from os_ken.ofproto import ofproto_v1_4 as ofp
from os_ken.ofproto import ofproto_v1_4_parser as parser
from os_ken.ofproto import oxm_fields

from hipwan_controller._pipeline.flows import Match

# The first packet of a tracked connection: ovs-fields(7), "Connection Tracking Fields".
ofp.oxm_types += [
    oxm_fields.NiciraExtended1("ct_nw_proto", 119, type_desc.Int1),
    oxm_fields.NiciraExtended1("ct_nw_src", 120, type_desc.IPv4Addr),
    oxm_fields.NiciraExtended1("ct_nw_dst", 121, type_desc.IPv4Addr),
    oxm_fields.NiciraExtended1("ct_ipv6_src", 122, type_desc.IPv6Addr),
    oxm_fields.NiciraExtended1("ct_ipv6_dst", 123, type_desc.IPv6Addr),
    oxm_fields.NiciraExtended1("ct_tp_src", 124, type_desc.Int2),
    oxm_fields.NiciraExtended1("ct_tp_dst", 125, type_desc.Int2),
]
oxm_fields.generate(ofp.__name__)

# Open vSwitch refuses a field that comes before one that it depends on.
_PREREQUISITES = {"eth_type": 0, "ip_proto": 1, "ct_state": 1}


def write_match(when: Match) -> Any:
    fields = parser.OFPMatch(**dict(when)).items()
    return parser.OFPMatch(_ordered_fields=sorted(fields, key=lambda field: _PREREQUISITES.get(field[0], 2)))


def read_match(when: Any) -> Match:
    return frozenset((field, read_value(field, value)) for field, value in when.items())


def read_value(field: str, value: Any) -> Any:
    """os-ken writes some IPv6 addresses otherwise than the standard library does."""
    if not field.removeprefix("ct_").startswith(("ipv6_src", "ipv6_dst", "ipv6_nd_target")):
        return value
    if isinstance(value, tuple):
        return str(IPv6Address(value[0])), str(IPv6Address(value[1]))
    return str(IPv6Address(value))
