"""The shape of a network file. What needs two places in the file to judge is left to the parser."""

from collections.abc import Collection, Mapping
from ipaddress import ip_network
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from hipwan_controller.intent._algorithms import Ciphers, DhGroups, Identities, PostQuantumChoice
from hipwan_controller.intent._entry import Entry
from hipwan_controller.intent._ip_rules import Addresses, Ports, Protocols, expansion_of, flaw_of
from hipwan_controller.intent._mac_rules import EtherType, Mac, RuleVlan
from hipwan_controller.intent._model import IpRule, MacPattern, Party, Port, Role, Switch, Verdict
from hipwan_controller.intent._quantities import (
    AgeingS,
    BitRate,
    DetectionMs,
    FrameRate,
    HoldDownMs,
    KeepaliveMs,
    MacCount,
    Preference,
    RekeyIntervalS,
    RekeyVolume,
    Trunk,
    Vlan,
)
from hipwan_controller.intent._routes import Destination, Gateways, NextHop, Prefix
from hipwan_controller.intent._tokens import TokensEntry
from hipwan_controller.intent._values import Description, Endpoint, HostAddress, Interface, Name, Side

_Side = TypeVar("_Side")

_MAX_RULES = 10_000
_MAX_ROUTES = 1000
_MAX_EXPANSION = 50_000


def _at_most(limit: int, things: str) -> BeforeValidator:
    def count(given: object) -> object:
        if isinstance(given, list) and len(given) > limit:
            raise ValueError(f"a list can have {limit:,} {things}; this has {len(given):,}")
        return given

    return BeforeValidator(count)


_Names = Annotated[
    list[Name],
    BeforeValidator(
        lambda given: [given] if isinstance(given, str) else given, json_schema_input_type=str | list[str]
    ),
]


class ManagementEntry(Entry):
    network: Name
    address: HostAddress


class SwitchEntry(Entry):
    never_blank: ClassVar[Collection[str]] = ("ciphers",)

    role: Role = Role.SPOKE
    endpoint: Endpoint | None = None
    hubs: _Names = []
    keying: Literal["controller", "edge"] = "controller"
    link: Literal["normal", "metered"] = "normal"
    detection: DetectionMs | None = None
    hold_down: HoldDownMs = Switch.hold_down_ms
    keepalive: KeepaliveMs = Switch.keepalive_ms
    ciphers: Ciphers = ()
    dh_groups: DhGroups = ()
    identities: Identities = ()
    post_quantum: PostQuantumChoice = Switch.post_quantum
    rekey_interval: RekeyIntervalS = Switch.rekey_interval_s
    rekey_volume: RekeyVolume = Switch.rekey_volume
    management: ManagementEntry | None = None
    description: Description = ""


class _RuleEntry(BaseModel, Generic[_Side]):
    """A blank is not taken for absent here: a side that a template left empty would match everything."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    action: Verdict
    src: _Side
    dst: _Side
    between: list[_Side] = []

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if "between" in self.model_fields_set:
            if self.model_fields_set & {"src", "dst"}:
                raise ValueError('a rule has "between", or else "src" and "dst"; keep one form')
            if len(self.between) != 2:
                raise ValueError('"between" takes two sides, as in "between: [A, B]"')
        return self

    @property
    def sides(self) -> list[_Side]:
        return self.between or [self.src, self.dst]


class _PolicyEntry(Entry):
    default: Verdict = Verdict.ALLOW

    @model_validator(mode="before")
    @classmethod
    def _default_is_not_blank(cls, given: object) -> object:
        """One that a template left empty would admit everything."""
        if isinstance(given, dict) and "default" in given and given["default"] is None:
            raise ValueError('"default" has no value; write "allow" or "deny"')
        return given


class MacRuleEntry(_RuleEntry[Mac]):
    src: Mac = MacPattern()
    dst: Mac = MacPattern()
    ethertype: EtherType = None
    vlan: RuleVlan = None


class MacAclEntry(_PolicyEntry):
    rules: Annotated[list[MacRuleEntry], _at_most(_MAX_RULES, "rules")] = []


class IpRuleEntry(_RuleEntry[Addresses]):
    src: Addresses = ()
    dst: Addresses = ()
    protocol: Protocols = ()
    port: Ports = ()
    source_port: Ports = ()

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if flaw := flaw_of(self.rule):
            raise ValueError(flaw)
        return self

    @property
    def rule(self) -> IpRule:
        return IpRule(
            action=self.action,
            src=self.sides[0],
            dst=self.sides[1],
            both_ways=bool(self.between),
            protocols=self.protocol,
            ports=self.port,
            source_ports=self.source_port,
        )


class IpAclEntry(_PolicyEntry):
    rules: Annotated[list[IpRuleEntry], _at_most(_MAX_RULES, "rules")] = []

    @model_validator(mode="after")
    def _fits_a_switch(self) -> Self:
        sizes = [expansion_of(entry.rule) for entry in self.rules]
        if sum(sizes) > _MAX_EXPANSION:
            raise ValueError(
                f"this IP ACL expands to {sum(sizes):,} combinations of source, destination, protocol and "
                f"port, and {_MAX_EXPANSION:,} is the most; use wider prefixes, or fewer ports and ranges, "
                f"starting with rule {sizes.index(max(sizes)) + 1}, which makes {max(sizes):,}"
            )
        return self


class RouteEntry(Entry):
    to: Destination
    via: NextHop
    preference: Preference | None = None

    @property
    def prefix(self) -> Prefix:
        return self.to or ip_network("0.0.0.0/0" if self.via.version == 4 else "::/0")


class PortEntry(Entry):
    misplaced_keys: ClassVar[Mapping[str, str]] = {
        "ip_acl": 'a port cannot have an "ip_acl"; move it to the network, and name addresses in its rules'
    }

    switch: _Names
    interface: Interface
    vlan: Vlan | None = None
    trunk: Trunk = ()
    rate_limit: BitRate | None = None
    broadcast_limit: FrameRate | None = None
    mac_limit: MacCount = Port.mac_limit
    mac_acl: MacAclEntry | None = None
    redundancy_group: Name | None = None
    gateways: Gateways = ()
    routes: Annotated[list[RouteEntry], _at_most(_MAX_ROUTES, "routes")] = []
    preference: Preference = Port.preference
    router_advertisements: bool = False

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.vlan and self.trunk:
            raise ValueError('a port has "vlan" or "trunk", not both; write two ports')
        return self

    @property
    def subnets(self) -> list[Prefix]:
        """Each once, though it may have several gateways."""
        return list(dict.fromkeys(gateway.network for gateway in self.gateways))

    @property
    def has_ipv6(self) -> bool:
        return any(gateway.version == 6 for gateway in self.gateways)


class NetworkEntry(Entry):
    kind: Literal["l2", "l3"] = "l2"
    topology: Literal["hub-spoke", "mesh"] = "hub-spoke"
    description: Description = ""
    ports: list[PortEntry] = []
    mac_acl: MacAclEntry | None = None
    ip_acl: IpAclEntry | None = None
    ageing: AgeingS | None = None
    aging: AgeingS | None = None
    dhcp: Literal["shared", "local"] = "shared"
    bpdu: Literal["pass", "drop"] = "pass"
    isolate_spokes: bool = False

    @property
    def routed(self) -> bool:
        return self.kind == "l3"


class FirewallRuleEntry(_RuleEntry[Side]):
    src: Side = Party()
    dst: Side = Party()


class FirewallEntry(_PolicyEntry):
    rules: Annotated[list[FirewallRuleEntry], _at_most(_MAX_RULES, "rules")] = []


class NetworkFile(Entry):
    defaults: SwitchEntry = SwitchEntry()
    switches: dict[Name, SwitchEntry] | None = None
    networks: dict[Name, NetworkEntry] = {}
    firewall: FirewallEntry = FirewallEntry()
    tokens: TokensEntry = TokensEntry()
    lab: Any = None
