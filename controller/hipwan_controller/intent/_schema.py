"""The shape of a network file. What needs two places in the file to judge is left to the parser."""

from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

from hipwan_controller.intent._mac_rules import EtherType, Mac, RuleVlan
from hipwan_controller.intent._model import MacPattern, Party, Port, Role, Switch, Verdict
from hipwan_controller.intent._problems import unsupported
from hipwan_controller.intent._quantities import (
    AgeingS,
    BitRate,
    DetectionMs,
    FrameRate,
    HoldDownMs,
    MacCount,
    Trunk,
    Vlan,
)
from hipwan_controller.intent._values import Description, Endpoint, HostAddress, Interface, Name, Side

_Side = TypeVar("_Side")

_MAX_RULES = 10_000


def _not_yet(value: str) -> BeforeValidator:
    def refuse(given: object, info: ValidationInfo) -> object:
        if given == value:
            raise ValueError(unsupported(f'"{info.field_name}: {value}"'))
        return given

    return BeforeValidator(refuse)


def _not_too_many(rules: object) -> object:
    if isinstance(rules, list) and len(rules) > _MAX_RULES:
        raise ValueError(f"a list can have {_MAX_RULES:,} rules; this has {len(rules):,}")
    return rules


_Names = Annotated[list[Name], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    unsupported_keys: ClassVar[tuple[str, ...]] = ()
    """Keys of the format that this version cannot honour."""

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, given: object) -> object:
        if isinstance(given, dict):
            fields = cls.model_fields
            return {key: value for key, value in given.items() if value is not None or key not in fields}
        return {} if given is None else given


class ManagementEntry(_Entry):
    network: Name
    address: HostAddress


class SwitchEntry(_Entry):
    role: Role = Role.SPOKE
    endpoint: Endpoint | None = None
    hubs: _Names = []
    keying: Literal["controller", "edge"] = "controller"
    link: Literal["normal", "metered"] = "normal"
    detection: DetectionMs | None = None
    hold_down: HoldDownMs = Switch.hold_down_ms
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


class MacRuleEntry(_RuleEntry[Mac]):
    src: Mac = MacPattern()
    dst: Mac = MacPattern()
    ethertype: EtherType = None
    vlan: RuleVlan = None


class MacAclEntry(_Entry):
    default: Verdict = Verdict.ALLOW
    rules: Annotated[list[MacRuleEntry], BeforeValidator(_not_too_many)] = []


class PortEntry(_Entry):
    unsupported_keys = ("gateways", "routes", "ip_acl")

    switch: _Names
    interface: Interface
    vlan: Vlan | None = None
    trunk: Trunk = ()
    rate_limit: BitRate | None = None
    broadcast_limit: FrameRate | None = None
    mac_limit: MacCount = Port.mac_limit
    mac_acl: MacAclEntry | None = None
    redundancy_group: Name | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.vlan and self.trunk:
            raise ValueError('a port has "vlan" or "trunk", not both; write two ports')
        return self


class NetworkEntry(_Entry):
    unsupported_keys = ("ip_acl",)

    kind: Annotated[Literal["l2"], _not_yet("l3")] = "l2"
    topology: Literal["hub-spoke", "mesh"] = "hub-spoke"
    description: Description = ""
    ports: list[PortEntry] = []
    mac_acl: MacAclEntry | None = None
    ageing: AgeingS | None = None
    aging: AgeingS | None = None
    dhcp: Literal["shared", "local"] = "shared"
    bpdu: Literal["pass", "drop"] = "pass"
    isolate_spokes: bool = False


class FirewallRuleEntry(_RuleEntry[Side]):
    src: Side = Party()
    dst: Side = Party()


class FirewallEntry(_Entry):
    default: Verdict = Verdict.ALLOW
    rules: Annotated[list[FirewallRuleEntry], BeforeValidator(_not_too_many)] = []


class NetworkFile(_Entry):
    defaults: SwitchEntry = SwitchEntry()
    switches: dict[Name, SwitchEntry] | None = None
    networks: dict[Name, NetworkEntry] = {}
    firewall: FirewallEntry = FirewallEntry()
    lab: Any = None
