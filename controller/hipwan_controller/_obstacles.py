"""Why two switches that are online cannot reach each other, and which hub could stand between them."""

from collections.abc import Collection, Set
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from hipwan_controller.intent import HubEndpoint, Role, Switch

_UDP = f"UDP {HubEndpoint.port}"
# Narrower than `is_private`, which takes in the ranges for documentation and for tests.
_PRIVATE = tuple(map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")))


@dataclass(frozen=True, kw_only=True)
class Vantage:
    """Where a switch stands, going by its connection to the controller and by its other tunnels."""

    own: IPv4Address | IPv6Address
    """The address from which it calls the controller."""
    seen: IPv4Address | IPv6Address
    """The address from which that call arrives."""
    reaches: frozenset[str] = frozenset()
    """The peers of its live tunnels."""
    answers: bool = False
    """It is the responder of a live tunnel, so it can be dialled."""

    @property
    def behind_nat(self) -> bool:
        return self.own != self.seen


@dataclass(frozen=True)
class End:
    switch: Switch
    vantage: Vantage

    def __str__(self) -> str:
        return self.switch.name


def explain_silence(near: End, far: End, *, hubs: Set[str], meshes: Collection[str]) -> str:
    """`near` dials `far` and hears nothing. `meshes` are the mesh networks that have them both.

    The text never has the address of `near`, so that an alarm stays the same one while a spoke roams.
    """
    obstacle = _other_family(near, far) or _no_way_in(near, far) or _blocked(near, far)
    if far.vantage.answers and not (near.vantage.reaches or meshes):
        # A new hub would be one more that it cannot reach.
        return obstacle
    return f"{obstacle}; {_way_round(near, far, hubs, meshes)}"


def _other_family(near: End, far: End) -> str | None:
    dialled = _dialled_address(far)
    if dialled is None or dialled.version == near.vantage.own.version:
        return None
    has, lacks = f"IPv{near.vantage.own.version}", f"IPv{dialled.version}"
    return (
        f"they seem to have no IP family in common, since {near} calls the controller over {has} and {far} "
        f'is at {dialled}; give {near} {lacks}, or {far} an "endpoint" with an {has} address'
    )


def _dialled_address(end: End) -> IPv4Address | IPv6Address | None:
    """None for a DNS name."""
    with suppress(ValueError):
        return ip_address(end.switch.endpoint.host) if end.switch.endpoint else end.vantage.own
    return None


def _no_way_in(near: End, far: End) -> str | None:
    here, there = near.vantage, far.vantage
    if far.switch.endpoint:
        return None
    if not there.behind_nat:
        if _is_private(there.own) and not _is_private(here.seen):
            return (
                f'{far} has the private address {there.own} and no "endpoint", and {near} is outside that '
                f'network; forward {_UDP} to it, and make the public address its "endpoint"'
            )
        return None
    forward = f'forward {_UDP} to {there.own}, and give {far} "endpoint: {there.seen}"'
    if here.seen == there.seen:
        return (
            f"both are behind the same NAT, at {there.seen}, but {far} does not answer at {there.own}; "
            f"let {_UDP} pass between their subnets"
        )
    if far.switch.role is Role.HUB:
        return f'hub {far} is behind NAT and has no "endpoint"; {forward}'
    if here.behind_nat:
        return f'both are behind NAT and neither has an "endpoint"; {forward}'
    # Members of a mesh dial each other, so one public address would have been enough.
    return f'{far} is behind NAT with no "endpoint", and its own calls fail too; let {_UDP} in at {near}'


def _is_private(address: IPv4Address | IPv6Address) -> bool:
    return any(address in network for network in _PRIVATE)


def _blocked(near: End, far: End) -> str:
    endpoint, there = far.switch.endpoint, far.vantage
    port = endpoint.port if endpoint else HubEndpoint.port
    if there.answers:
        where = "between the two" if near.vantage.reaches else f"at the site of {near}"
        return f"{far} answers others, so UDP is blocked {where}; let UDP {port} out and its replies in"
    if endpoint:
        check = "the port forward" if there.behind_nat else "any firewall or port forward on the way"
        return (
            f"nothing answers at the endpoint of {far}, {endpoint}; check that address, and {check} to "
            f"{_UDP} of {there.own}"
        )
    where = f"at the site of {far}" if near.vantage.reaches else "at one of the two sites"
    return f"UDP is blocked {where}; let {_UDP} reach {there.own} and its replies return"


def _way_round(near: End, far: End, hubs: Set[str], meshes: Collection[str]) -> str:
    def first_hub(names: frozenset[str]) -> str | None:
        return min(names & hubs, default=None)

    shared = near.vantage.reaches & far.vantage.reaches
    hub, own_hub = first_hub(shared), first_hub(near.vantage.reaches)
    make_one = (
        f'both reach {min(shared)}, so give it "role: hub"'
        if shared
        else "add a hub at a public address that both can reach"
    )
    if meshes:
        change = f'give network {" and ".join(sorted(meshes))} "topology: hub-spoke"'
        if hub:
            return f"or, as both reach hub {hub}, {change}"
        if own_hub and (other := first_hub(far.vantage.reaches)):
            return f"or, as they reach hubs {own_hub} and {other}, {change}"
        return f"or else {make_one}, and {change}"
    if near.switch.role is Role.HUB:
        return f"meanwhile, both reach hub {hub}" if hub else f"or else {make_one}"
    if usable := hub or own_hub:
        who = "both reach" if hub else f"{near} reaches"
        return f'or, as {who} hub {usable}, give {near} "hubs: [{usable}]"'
    return f"or else {make_one}"
