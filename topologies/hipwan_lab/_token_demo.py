"""Showing that a gateway for flow tokens admits a service's users and nobody else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address
from socket import IPPROTO_TCP

from hipwan_controller.intent import ProtectedService
from hipwan_lab._error import LabError
from hipwan_lab._iperf import IPERF_PORT, call, serve_once
from hipwan_lab._lab import Lab
from hipwan_lab._scenario import Scenario

_TRANSFER = ("--bytes", "10M")
_KNOCK_SECONDS = 3


@dataclass(frozen=True)
class Visit:
    """A protected TCP port of a host, and the remote hosts that are to get in and to stay out."""

    service: str
    server: str
    address: IPv4Address
    port: int
    admitted: tuple[str, ...]
    refused: tuple[str, ...]


def visits(scenario: Scenario) -> Iterator[Visit]:
    """One for each service that has a host to serve it, and a user on a remote host."""
    services, remote = scenario.intent.tokens.services.values(), scenario.lab.remote
    for service in services:
        port = service.ports[0][-1] if service.ports else IPERF_PORT
        servers = (each for each in _behind(service.gateway, scenario) if _covers(service, each[1], port))
        if (server := next(servers, None)) and any(host.user in service.users for host in remote.values()):
            users = {user for each in services if _covers(each, server[1], port) for user in each.users}
            admitted = tuple(name for name, host in remote.items() if host.user in users)
            refused = tuple(name for name in remote if name not in admitted)
            yield Visit(service.name, *server, port, admitted, refused)


def demonstrate(lab: Lab, visit: Visit, say: Callable[[str], None]) -> None:
    """Raises LabError if anything is amiss."""
    say(f"Remote hosts to service {visit.service}, at {visit.address} TCP port {visit.port}:")
    # This server waits through the refusals, and then answers the first user.
    serve_once(lab, visit.server, visit.port)
    for host in visit.refused:
        if not _is_unanswered(lab, host, visit):
            raise LabError(f"{host} reached service {visit.service}; please report this as a bug")
        say(f"  {host:<12} no token, and no answer in {_KNOCK_SECONDS} s")
    for number, host in enumerate(visit.admitted):
        if number:
            serve_once(lab, visit.server, visit.port)
        call(lab, host, visit.address, _TRANSFER, visit.port)
        say(f"  {host:<12} admitted by its token, {_TRANSFER[1]}B over TCP")


def _is_unanswered(lab: Lab, host: str, visit: Visit) -> bool:
    try:
        call(lab, host, visit.address, [*_TRANSFER, f"--connect-timeout={_KNOCK_SECONDS}000"], visit.port)
    except LabError as error:
        if "timed out" in str(error):
            return True
        raise
    return False


def _behind(gateway: str, scenario: Scenario) -> Iterator[tuple[str, IPv4Address]]:
    inside = scenario.intent.tokens.gateways[gateway].inside
    for name, host in scenario.lab.hosts.items():
        if (host.switch, host.interface) == (gateway, inside):
            yield from ((name, each.ip) for each in host.address if isinstance(each.ip, IPv4Address))


def _covers(service: ProtectedService, address: IPv4Address, port: int) -> bool:
    return (
        any(address in prefix for prefix in service.addresses)
        and IPPROTO_TCP in (service.protocols or (IPPROTO_TCP,))
        and (not service.ports or any(port in span for span in service.ports))
    )
