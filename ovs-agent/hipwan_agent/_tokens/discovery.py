"""Reading the services that a domain announces."""

from collections.abc import Callable

from hipwan_agent._error import AgentError
from hipwan_channel import RECORD_LABEL, Service, announced_in


def discover(domain: str, server: str | None, warn: Callable[[str], None]) -> list[Service]:
    try:
        import dns.exception
        import dns.resolver
    except ImportError:
        raise AgentError("reading DNS records needs dnspython; pip install 'hipwan[dns]'") from None

    name = f"{RECORD_LABEL}.{domain.removeprefix(f'{RECORD_LABEL}.').removesuffix('.')}."
    try:
        resolver = dns.resolver.make_resolver_at(server) if server else dns.resolver.Resolver()
        answers = resolver.resolve(name, "TXT")
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        raise AgentError(f"{name} has no TXT record; check the domain") from None
    except (dns.exception.DNSException, ValueError) as error:
        raise AgentError(f"cannot look up {name} ({error}); check the domain and the DNS server") from error
    found: list[Service] = []
    for text in sorted(b"".join(answer.strings).decode(errors="replace") for answer in answers):
        try:
            found += filter(None, [announced_in(text)])
        except ValueError:
            warn(f"ignoring the damaged record {text[:200]!a}")
    return found
