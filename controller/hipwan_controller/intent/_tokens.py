"""The `tokens:` section: gateways, the services behind them, and who may reach each."""

from collections.abc import Callable, Mapping
from typing import Annotated, Self

from pydantic import PlainValidator, model_validator

from hipwan_channel import TOKEN_PORT
from hipwan_controller.intent._entry import Entry
from hipwan_controller.intent._ip_rules import Addresses, Ports, Protocols, expansion_of, flaw_of
from hipwan_controller.intent._model import IpRule, ProtectedService, TokenPorts, Tokens, Verdict
from hipwan_controller.intent._problems import Faults, quote, suggest
from hipwan_controller.intent._quantities import KeyLifetimeS
from hipwan_controller.intent._routes import Prefix
from hipwan_controller.intent._values import USER_NAME, Description, Interface, Name, several

_TCP, _UDP = 6, 17
# Each service of a gateway is one step in the judging of a connection.
_MAX_SERVICES = 256
_MAX_EXPANSION = 10_000


def _users(given: object) -> tuple[str, ...]:
    names = [] if given == [] else several(given, '"users"', if_empty="")
    for name in names:
        if not USER_NAME.fullmatch(name.lower()):
            raise ValueError(f"{quote(name)} cannot be a user; `hipwan user list` shows them")
    return tuple(sorted({name.lower() for name in names}))


class GatewayEntry(Entry):
    outside: Interface
    inside: Interface

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if self.outside == self.inside:
            raise ValueError('"outside" and "inside" are the same interface; a gateway stands between two')
        return self


class ServiceEntry(Entry):
    gateway: Name
    address: Addresses
    protocol: Protocols = ()
    port: Ports = ()
    users: Annotated[tuple[str, ...], PlainValidator(_users, json_schema_input_type=str | list[str])]
    description: Description = ""

    @model_validator(mode="after")
    def _can_be_protected(self) -> Self:
        if not (self.address and all(prefix.prefixlen for prefix in self.address)):
            raise ValueError("clients would send their tokens everywhere; name the service's own addresses")
        if not {_TCP, _UDP}.issuperset(self.protocol):
            raise ValueError('only tcp and udp carry tokens; without "protocol", all others are dropped')
        if flaw := flaw_of(self.rule):
            raise ValueError(flaw)
        if _UDP in self.protocol and range(TOKEN_PORT, TOKEN_PORT + 1) in self.port:
            raise ValueError(f"UDP port {TOKEN_PORT} is where tokens go; give the service another")
        return self

    @property
    def rule(self) -> IpRule:
        return IpRule(action=Verdict.DENY, dst=self.address, protocols=self.protocol, ports=self.port)


class TokensEntry(Entry):
    gateways: dict[Name, GatewayEntry] = {}
    services: dict[Name, ServiceEntry] = {}
    key_lifetime: KeyLifetimeS = Tokens.key_lifetime_s

    @property
    def tokens(self) -> Tokens:
        return Tokens(
            gateways={
                name: TokenPorts(outside=entry.outside, inside=entry.inside)
                for name, entry in self.gateways.items()
            },
            services={
                name: ProtectedService(
                    name=name,
                    gateway=entry.gateway,
                    addresses=entry.address,
                    protocols=entry.protocol,
                    ports=entry.port,
                    users=entry.users,
                    description=entry.description,
                )
                for name, entry in self.services.items()
            },
            key_lifetime_s=self.key_lifetime,
        )


def token_faults(
    entry: TokensEntry, undefined: Callable[[str], str | None], taken: Mapping[tuple[str, str], str]
) -> Faults:
    """`undefined` objects to a switch's name, and `taken` has a network for each interface in one."""
    for name, gateway in entry.gateways.items():
        if objection := undefined(name):
            yield ("tokens", "gateways", name), objection
        for side, interface in gateway:
            if network := taken.get((name, interface)):
                message = (
                    f"interface {quote(interface)} of {quote(name)} is in network {quote(network)}; "
                    "a gateway needs two of its own"
                )
                yield ("tokens", "gateways", name, side), message
    if len(entry.services) > _MAX_SERVICES:
        yield ("tokens", "services"), f"there can be {_MAX_SERVICES} services; join those with the same users"
        return
    if (size := sum(expansion_of(service.rule) for service in entry.services.values())) > _MAX_EXPANSION:
        message = (
            f"the services expand to {size:,} combinations of address, protocol and port, "
            f"and {_MAX_EXPANSION:,} is the most; use wider prefixes, or fewer ports and ranges"
        )
        yield ("tokens", "services"), message
    for name, service in entry.services.items():
        if service.gateway not in entry.gateways:
            remedy = suggest(service.gateway, entry.gateways, otherwise='add it under "gateways"')
            message = f"gateway {quote(service.gateway)} is not defined; {remedy}"
            yield ("tokens", "services", name, "gateway"), message
    yield from _shared_addresses({n: s for n, s in entry.services.items() if s.gateway in entry.gateways})


def _shared_addresses(services: Mapping[str, ServiceEntry]) -> Faults:
    """A client picks its key by the address."""
    prefixes = [(prefix, name) for name, service in services.items() for prefix in service.address]
    widest: tuple[Prefix, str] | None = None
    for prefix, name in sorted(prefixes, key=lambda p: (p[0].version, int(p[0][0]), p[0].prefixlen)):
        if not (widest and prefix[0] in widest[0]):
            widest = prefix, name
        elif (gateway := services[widest[1]].gateway) != services[name].gateway:
            message = (
                f"{prefix} is behind gateway {quote(gateway)} too, for service {quote(widest[1])}; "
                "an address has one gateway"
            )
            yield ("tokens", "services", name, "address"), message
