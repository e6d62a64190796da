"""A protected service, as the controller, its gateway and its clients all know it, and as DNS tells of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network, summarize_address_range

TOKEN_PORT = 10501
"""Token datagrams go to this UDP port of the service's own address, and the gateway takes them."""
RECORD_LABEL = "_hipwan"
"""The TXT records stand under this name in the organisation's domain."""

_VERSION = "v=hipwan1"
_PROTOCOLS = {6: "tcp", 17: "udp"}
_NUMBERS = {name: number for number, name in _PROTOCOLS.items()}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")
_RANGE = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


@dataclass(frozen=True)
class PortRange:
    first: int
    last: int

    def __post_init__(self) -> None:
        if not 0 <= self.first <= self.last <= 0xFFFF:
            raise ValueError(f"{self} is not a range of ports")

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}-{self.last}"

    def masks(self) -> Iterator[tuple[int, int]]:
        """Values and masks that cover it, just as prefixes cover a range of addresses."""
        for block in summarize_address_range(IPv4Address(self.first), IPv4Address(self.last)):
            yield int(block.network_address), int(block.netmask) & 0xFFFF


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str
    gateway: str
    addresses: tuple[IPv4Network | IPv6Network, ...]
    protocols: tuple[int, ...] = ()
    """TCP, UDP or both. With neither, every protocol is protected, though only those two can be admitted."""
    ports: tuple[PortRange, ...] = ()

    def __post_init__(self) -> None:
        if not (_NAME.fullmatch(self.name) and _NAME.fullmatch(self.gateway)):
            raise ValueError("a name is malformed")
        if not self.addresses or not _PROTOCOLS.keys() >= set(self.protocols):
            raise ValueError("a service has addresses, and no protocols but TCP and UDP")
        if not all(prefix.prefixlen for prefix in self.addresses):
            raise ValueError("a service cannot have every address")
        if self.ports and not self.protocols:
            raise ValueError("ports need a protocol")

    def covers(self, address: IPv4Address | IPv6Address, protocol: int, port: int) -> bool:
        return (
            any(address in prefix for prefix in self.addresses)
            and protocol in (self.protocols or _PROTOCOLS)
            and (not self.ports or any(each.first <= port <= each.last for each in self.ports))
        )

    @property
    def reach(self) -> str:
        """What it covers, in words."""
        facts = self._facts()
        ports = f"port {facts['port']}" if self.ports else "all ports"
        return " ".join(filter(None, (facts["address"], facts["protocol"], ports))).replace(",", ", ")

    @property
    def record(self) -> str:
        """The text of its TXT record."""
        facts = {"service": self.name, "gateway": self.gateway, **self._facts()}
        return " ".join([_VERSION, *(f"{key}={text}" for key, text in facts.items() if text)])

    def _facts(self) -> dict[str, str]:
        return {
            "address": ",".join(str(p if p.num_addresses > 1 else p[0]) for p in self.addresses),
            "protocol": ",".join(_PROTOCOLS[number] for number in self.protocols),
            "port": ",".join(map(str, self.ports)),
        }


def announced_in(record: str) -> Service | None:
    """None for a record of another kind or version. Raises ValueError for a damaged one."""
    version, *words = record.split() or [""]
    if version != _VERSION:
        return None
    facts = {key: text for key, _, text in (word.partition("=") for word in words)}
    lists = {key: facts[key].split(",") if key in facts else [] for key in ("address", "protocol", "port")}
    ranges = [_RANGE.fullmatch(text) for text in lists["port"]]
    if not all(ranges) or "%" in facts.get("address", ""):
        raise ValueError("a port or an address is malformed")
    return Service(
        name=facts.get("service", ""),
        gateway=facts.get("gateway", ""),
        addresses=tuple(map(ip_network, lists["address"])),
        protocols=tuple(_NUMBERS.get(text, 0) for text in lists["protocol"]),
        ports=tuple(PortRange(int(each[1]), int(each[2] or each[1])) for each in ranges if each),
    )
