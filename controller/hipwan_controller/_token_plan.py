"""What a gateway for flow tokens must hold, and the secret that it shares with the controller."""

import hmac
from collections.abc import Iterator

from hipwan_channel import LanPort, Permit, PortRange, Service, TokenGateway, TokenUser
from hipwan_controller._pipeline import TokenFilter
from hipwan_controller._state import Desired
from hipwan_controller.intent import ProtectedService


def gateway_secret(desired: Desired, switch: str) -> bytes:
    """It goes with the switch's identity, so a device that was revoked cannot make keys for its successor."""
    enrolment = desired.enrolments.get(switch)
    hit = enrolment.identity.hit.packed if enrolment else b""
    return hmac.digest(desired.key_book.secret, b"hipwan token gateway" + hit, "sha256")


def as_announced(service: ProtectedService) -> Service:
    return Service(
        name=service.name,
        gateway=service.gateway,
        addresses=service.addresses,
        protocols=service.protocols,
        ports=tuple(PortRange(span[0], span[-1]) for span in service.ports),
    )


def token_ports(desired: Desired, switch: str) -> tuple[LanPort, ...]:
    """The outside and the inside, if the switch is a gateway."""
    sides = desired.intent.tokens.gateways.get(switch)
    return tuple(
        LanPort(interface=interface, ofport=desired.numbering.ports[switch, interface])
        for interface in ((sides.outside, sides.inside) if sides else ())
    )


def token_filter(desired: Desired, switch: str) -> TokenFilter | None:
    if not (ports := token_ports(desired, switch)):
        return None
    numbers = desired.key_book.users
    permits = (
        Permit(service=as_announced(service), users=tuple(numbers[u] for u in service.users if u in numbers))
        for _, service in sorted(desired.intent.tokens.services.items())
        if service.gateway == switch
    )
    return TokenFilter(
        outside=ports[0].ofport,
        inside=ports[1].ofport,
        permits=tuple(permits),
        revoked=tuple(sorted(desired.key_book.revoked)),
    )


def token_gateway(desired: Desired, switch: str, wire: TokenFilter) -> TokenGateway:
    permitted = {number for permit in wire.permits for number in permit.users}
    users = sorted(desired.key_book.users.items())
    return TokenGateway(
        secret=gateway_secret(desired, switch),
        permits=wire.permits,
        users=tuple(TokenUser(name=name, number=number) for name, number in users if number in permitted),
        revoked=wire.revoked,
    )


def missing_users(desired: Desired) -> Iterator[str]:
    """A warning for each service that names users who do not exist."""
    for name, service in sorted(desired.intent.tokens.services.items()):
        if missing := [user for user in service.users if user not in desired.key_book.users]:
            others = f" (and {len(missing) - 1:,} more)" if missing[1:] else ""
            yield (
                f'service {name} names "{missing[0]}"{others}, who is no user; '
                f"`hipwan user add {missing[0]} --role remote` adds one"
            )
