"""The contents of the parameters that negotiate and update an association (RFC 7401 §5.2, RFC 7402 §5.1)."""

import struct
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from ._error import HipError
from ._packet import Packet, Parameter, Tag, parameter

# RFC 4303 §2.1 reserves the SPIs below this, and in UDP an SPI of zero would mark the packet as HIP.
LOWEST_SPI = 256

_ESP_INFO = struct.Struct("!2xHII")  # KEYMAT index, old SPI, new SPI
_LOCATOR = struct.Struct("!BBBBII16s")  # traffic type, locator type, words, preferred, lifetime, SPI, address
_FOR_EVER = 0xFFFFFFFF


class _ListLayout(NamedTuple):
    reserved: int
    width: int
    most: int | None = None


_LISTS = {
    Tag.DH_GROUP_LIST: _ListLayout(reserved=0, width=1),
    Tag.HIT_SUITE_LIST: _ListLayout(reserved=0, width=1),
    Tag.HIP_CIPHER: _ListLayout(reserved=0, width=2, most=6),
    Tag.TRANSPORT_FORMAT_LIST: _ListLayout(reserved=0, width=2),
    Tag.ESP_TRANSFORM: _ListLayout(reserved=2, width=2),
}
_ECHOES: dict[int, Tag] = {
    Tag.ECHO_REQUEST_SIGNED: Tag.ECHO_RESPONSE_SIGNED,
    Tag.ECHO_REQUEST_UNSIGNED: Tag.ECHO_RESPONSE_UNSIGNED,
}


class EspInfo(NamedTuple):
    keymat_index: int
    spi: int
    old_spi: int = 0


def write_list(tag: Tag, numbers: Iterable[int]) -> Parameter:
    layout = _LISTS[tag]
    return parameter(tag, bytes(layout.reserved) + b"".join(each.to_bytes(layout.width) for each in numbers))


def read_list(packet: Packet, tag: Tag) -> list[int]:
    reserved, width, most = _LISTS[tag]
    data = packet[tag][reserved:]
    if not data or len(data) % width:
        raise HipError(f"{tag.name} is empty or cut short")
    return [int.from_bytes(data[start : start + width]) for start in range(0, len(data), width)][:most]


def read_transports(packet: Packet) -> list[int]:
    """A format counts only if its own parameter is there too (RFC 7401 §5.2.11)."""
    present = {each.tag for each in packet.parameters}
    return [each for each in read_list(packet, Tag.TRANSPORT_FORMAT_LIST) if each in present]


def write_esp_info(info: EspInfo) -> Parameter:
    return parameter(Tag.ESP_INFO, _ESP_INFO.pack(info.keymat_index, info.old_spi, info.spi))


def read_esp_info(packet: Packet) -> EspInfo:
    contents = packet[Tag.ESP_INFO]
    if len(contents) != _ESP_INFO.size:
        raise HipError("ESP_INFO has the wrong length")
    keymat_index, old_spi, new_spi = _ESP_INFO.unpack(contents)
    if new_spi < LOWEST_SPI:
        raise HipError(f"SPI {new_spi} is reserved")
    return EspInfo(keymat_index, new_spi, old_spi)


def read_first_esp_info(packet: Packet) -> EspInfo:
    if (info := read_esp_info(packet)).old_spi:
        raise HipError("ESP_INFO names an old SPI in a base exchange")
    return info


def write_locator(address: IPv4Address | IPv6Address, spi: int) -> Parameter:
    """RFC 8046 §4: one preferred locator of type 1, for signalling and data."""
    packed = address.packed if address.version == 6 else bytes(10) + b"\xff\xff" + address.packed
    return parameter(Tag.LOCATOR_SET, _LOCATOR.pack(0, 1, 5, 1, _FOR_EVER, spi, packed))


def echo_responses(packet: Packet) -> list[Parameter]:
    """The answers to every echo request in `packet`."""
    return [parameter(_ECHOES[each.tag], each.contents) for each in packet.parameters if each.tag in _ECHOES]
