"""What diagnosis is asked, and addresses as people write them."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from pydantic import BaseModel, ConfigDict, Field

from hipwan_controller._refusals import MalformedError
from hipwan_controller.intent._mac_rules import mac_number

Ip = IPv4Address | IPv6Address

PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17, "icmpv6": 58, "sctp": 132}


class TraceQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    src: str = Field(max_length=64, description="A MAC or IP address.")
    dst: str = Field(max_length=64, description="A MAC or IP address.")
    network: str | None = Field(default=None, max_length=64)
    switch: str | None = Field(default=None, max_length=64, description="Where the frame enters.")
    interface: str | None = Field(default=None, max_length=64, description="The port by which it enters.")
    vlan: int | None = Field(default=None, ge=1, le=4094, description="Its tag as it enters.")
    src_mac: str | None = Field(default=None, max_length=64, description="Beside an IP address in `src`.")
    dst_mac: str | None = Field(default=None, max_length=64, description="Beside an IP address in `dst`.")
    protocol: str | None = Field(
        default=None, max_length=8, description="icmp, tcp, udp or a number. With a port tcp, and else icmp."
    )
    port: int | None = Field(default=None, ge=1, le=65535, description="The destination port.")
    size: int | None = Field(
        default=None, ge=20, le=65535, description="Of the IP packet, which may not be fragmented."
    )

    def protocol_number(self, version: int) -> int:
        word = (self.protocol or ("tcp" if self.port else "icmp")).lower()
        number = int(word) if re.fullmatch("[0-9]+", word) else PROTOCOLS.get(word, 0)
        if not 0 < number < 256:
            raise MalformedError(
                f"{word!a} is not a protocol; write icmp, tcp, udp or a number from 1 to 255"
            )
        if self.port and number not in (PROTOCOLS["tcp"], PROTOCOLS["udp"]):
            raise MalformedError(f"protocol {word} has no ports here; leave the port out, or use tcp or udp")
        return PROTOCOLS["icmpv6"] if (number, version) == (PROTOCOLS["icmp"], 6) else number


def parse_address(text: str) -> bytes | Ip:
    if mac := _mac(text):
        return mac
    # A zone is any text at all, and means nothing on another machine.
    with suppress(ValueError):
        return ip_address(text.strip().partition("%")[0])
    raise MalformedError(f"{text[:64]!a} is not an address; write a MAC such as 02:00:00:00:00:01, or an IP")


def parse_mac(text: str) -> bytes:
    if not (mac := _mac(text)):
        raise MalformedError(f"{text[:64]!a} is not a MAC address; write it as 02:00:00:00:00:01")
    return mac


def _mac(text: str) -> bytes | None:
    number = mac_number(text.strip().lower())
    return None if number is None else number.to_bytes(6)


def address_text(address: bytes | Ip) -> str:
    return address.hex(":") if isinstance(address, bytes) else str(address)
