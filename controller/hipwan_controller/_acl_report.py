"""The ACLs of the intent beside their counters, as REST shows them."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import BaseModel, Field

from hipwan_controller._state import AclCounters, AclHits, AclKind
from hipwan_controller.intent import Intent, IpAcl, MacAcl, Network, Port, Role, ip_rule_text, rule_text

_Owner = tuple[str, AclKind, tuple[str, str, int | None, tuple[int, ...]] | None]
_Counted = Mapping[tuple[_Owner, int | None], AclHits]


class RuleReport(BaseModel):
    number: int | None = Field(description="From 1. Null for the default, which comes last.")
    text: str = Field(description="The rule as a network file would state it.")
    hits: int = Field(
        description="The frames that it matched as they entered from a LAN. "
        "An IP rule matches both directions of a connection."
    )
    rechecks: int = Field(description="The frames that it matched on their way out to a LAN.")


class AclPort(BaseModel):
    switch: str
    interface: str
    vlan: int | None
    trunk: tuple[int, ...]


class Acl(BaseModel):
    network: str
    kind: AclKind
    port: AclPort | None = Field(description="Null for the network's own ACL.")
    rules: tuple[RuleReport, ...]


class AclReport(BaseModel):
    acls: tuple[Acl, ...]
    silent: tuple[str, ...] = Field(description="The switches that did not answer, and so are not counted.")


def report_acls(intent: Intent, names: Sequence[str], counters: AclCounters) -> AclReport:
    """The report on the networks that `names` lists."""
    counted = {(_owner(hits.network, hits.kind, hits.port), hits.rule): hits for hits in counters.rules}
    acls = tuple(acl for name in names for acl in _acls(intent.networks[name], counted))
    holders = {name for each in {acl.network for acl in acls} for name in _may_carry(intent, each)}
    return AclReport(acls=acls, silent=tuple(sorted(holders.intersection(counters.silent))))


def acls_of(network: Network) -> Iterator[tuple[AclKind, Port | None, MacAcl | IpAcl]]:
    if network.mac_acl:
        yield AclKind.MAC, None, network.mac_acl
    yield from ((AclKind.MAC, port, port.mac_acl) for port in network.ports if port.mac_acl)
    if network.ip_acl:
        yield AclKind.IP, None, network.ip_acl


def _may_carry(intent: Intent, network: str) -> Iterator[str]:
    yield from (port.switch for port in intent.networks[network].ports)
    for name, switch in intent.switches.items():
        if switch.role is Role.HUB or (switch.management and switch.management.network == network):
            yield name


def _owner(network: str, kind: AclKind, port: Port | None) -> _Owner:
    """A key that is cheap to hash, which a port with thousands of rules is not."""
    return network, kind, (port.switch, port.interface, port.vlan, port.trunk) if port else None


def _acls(network: Network, counted: _Counted) -> Iterator[Acl]:
    for kind, port, acl in acls_of(network):
        yield Acl(
            network=network.name,
            kind=kind,
            port=AclPort.model_validate(port, from_attributes=True) if port else None,
            rules=tuple(_rules(acl, _owner(network.name, kind, port), counted)),
        )


def _rules(acl: MacAcl | IpAcl, owner: _Owner, counted: _Counted) -> Iterator[RuleReport]:
    texts = map(rule_text, acl.rules) if isinstance(acl, MacAcl) else map(ip_rule_text, acl.rules)
    for number, text in [*enumerate(texts, 1), (None, f"default: {acl.default}")]:
        hits = counted.get((owner, number))
        yield RuleReport(
            number=number, text=text, hits=hits.hits if hits else 0, rechecks=hits.rechecks if hits else 0
        )
