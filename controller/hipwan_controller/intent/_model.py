"""The intent with defaults filled in and every reference checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Role(StrEnum):
    HUB = "hub"
    SPOKE = "spoke"


@dataclass(frozen=True, kw_only=True)
class HubEndpoint:
    host: str
    """A DNS name or an IPv4 address."""
    port: int = 10500


@dataclass(frozen=True, kw_only=True)
class Switch:
    name: str
    role: Role = Role.SPOKE
    endpoint: HubEndpoint | None = None
    hubs: tuple[str, ...] = ()
    """The hubs that a spoke asks for, primary first. Empty leaves the choice to the controller."""
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class Port:
    switch: str
    interface: str


@dataclass(frozen=True, kw_only=True)
class Network:
    name: str
    ports: tuple[Port, ...] = ()
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class Intent:
    switches: Mapping[str, Switch] = field(default_factory=dict)
    networks: Mapping[str, Network] = field(default_factory=dict)
