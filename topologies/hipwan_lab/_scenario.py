"""The `lab:` section of a network file, checked against the rest of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from ipaddress import IPv4Interface, IPv6Interface, ip_interface
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from hipwan_controller.intent import Intent, Role, parse_intent, read_document
from hipwan_lab._layout import CONTROLLER, IP_VERSIONS, LEAST_MTU, SECOND_UPLINK, UPLINK, WAN, Endpoint, Plug

_MOST_SITES = 250
_MOST_REMOTE = 100
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_MICROSECONDS = {"us": 1, "ms": 1_000, "s": 1_000_000}

_Complaint = tuple[tuple[str | int, ...], str]


def _addresses(value: Any) -> tuple[IPv4Interface | IPv6Interface, ...]:
    texts = [str(text) for text in (value if isinstance(value, list) else [value])]
    try:
        if all("/" in text for text in texts):
            return tuple(map(ip_interface, texts))
    except ValueError:
        pass
    raise ValueError("write an address with its prefix length, such as 198.18.0.1/24")


def _mac(value: Any) -> str:
    digits = re.sub(r"[:.-]", "", str(value)).lower()
    if not re.fullmatch(r"[0-9a-f]{12}", digits) or int(digits[:2], 16) & 1 or not int(digits, 16):
        raise ValueError("write a unicast MAC address, such as 02:00:00:00:00:01")
    return bytes.fromhex(digits).hex(":")


def _microseconds(value: Any) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(us|ms|s)|0", str(value))
    if not found:
        raise ValueError("write a time with its unit, such as 10ms")
    if (delay := round(float(found[1] or 0) * _MICROSECONDS[found[2] or "s"])) > _MICROSECONDS["s"]:
        raise ValueError("the delay can be 1s at most")
    return delay


def _versions(value: Any) -> tuple[int, ...]:
    if str(value) not in IP_VERSIONS:
        raise ValueError("write 4, 6 or both")
    return IP_VERSIONS[str(value)]


def _nat_in_full(value: Any) -> Any:
    if not isinstance(value, list | dict):
        raise ValueError("write a list of switches, or {switches: [idaho], kind: symmetric}")
    return {"switches": value} if isinstance(value, list) else value


def _cable(value: Any) -> tuple[Plug, Plug]:
    ends = [str(end).partition("/") for end in value] if isinstance(value, list) else []
    if len(ends) != 2 or not all(all(end) for end in ends):
        raise ValueError("write a cable as its two ends, such as [ohio/lan0, idaho/lan0]")
    a, b = (Plug(node=switch, interface=interface) for switch, _, interface in ends)
    return a, b


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Host(_Section):
    switch: str
    interface: str
    address: Annotated[tuple[IPv4Interface | IPv6Interface, ...], PlainValidator(_addresses)] = ()
    behind: Annotated[tuple[IPv4Interface | IPv6Interface, ...], PlainValidator(_addresses)] = ()
    """Addresses on its loopback, for a host that stands for a router and what is behind it."""
    mac: Annotated[str | None, PlainValidator(_mac)] = None


class Wan(_Section):
    mtu: int = Field(default=1500, ge=LEAST_MTU, le=9000)
    narrow: dict[str, Annotated[int, Field(ge=LEAST_MTU)]] = {}
    """By switch or NAT router: the MTU of a link beyond its uplink."""
    filter: list[Literal["icmp", "fragments"]] = []
    delay: Annotated[int, PlainValidator(_microseconds)] = 0
    """One way, in microseconds."""
    ip: Annotated[tuple[int, ...], PlainValidator(_versions)] = (4,)
    routing: Literal["static", "ospf"] = "static"


class NatRouter(_Section):
    switches: list[str]
    kind: Literal["cone", "symmetric"] = "cone"


class Remote(_Section):
    """A host somewhere on the Internet."""

    user: str | None = None
    """Who has signed in there, on a switch of its own."""
    nat: list[str] = []
    """The routers that it is behind, the nearest first."""


def client_of(host: str) -> str:
    return f"{host}-switch"


class LabSection(_Section):
    hosts: dict[str, Host] = {}
    nat: dict[str, Annotated[NatRouter, BeforeValidator(_nat_in_full)]] = {}
    remote: dict[str, Annotated[Remote, BeforeValidator(lambda value: value or {})]] = {}
    wan: Wan = Wan()
    datapath: dict[str, Literal["kernel", "userspace"]] = {}
    cables: list[Annotated[tuple[Plug, Plug], PlainValidator(_cable)]] = []

    def remote_routers(self) -> dict[str, str]:
        """Each with the router that it is behind, the outermost first."""
        return {
            router: outer
            for host in self.remote.values()
            for outer, router in pairwise([WAN, *reversed(host.nat)])
        }

    def uplinks(self, switch: str) -> tuple[str, ...]:
        """The interfaces of a switch that are cabled to the WAN from the start."""
        hidden = any(switch in nat.switches for nat in self.nat.values())
        return (UPLINK, SECOND_UPLINK) if self.wan.routing == "ospf" and not hidden else (UPLINK,)


@dataclass(frozen=True)
class Scenario:
    filename: str
    text: bytes
    intent: Intent
    lab: LabSection


def read_scenario(text: bytes, filename: str) -> Scenario:
    """Raises IntentError, with the line at fault."""
    document = read_document(text, filename)
    intent, lab = parse_intent(document), document.section("lab", LabSection)
    for check in (
        _check_names,
        _check_hosts,
        _check_remote,
        _check_gateways,
        _check_cables,
        _check_wan,
        _check_narrows,
        _check_endpoints,
    ):
        for path, message in check(intent, lab):
            raise document.error(path, message)
    return Scenario(filename, text, intent, lab)


def _undefined(switch: str, intent: Intent) -> str:
    close = get_close_matches(switch, intent.switches, 1)
    return f'switch "{switch}" is not defined; ' + (
        f'did you mean "{close[0]}"?' if close else "add it to switches"
    )


def _is_lan(switch: str, interface: str, lab: LabSection) -> bool:
    return (
        interface not in (*lab.uplinks(switch), "lo")
        and bool(_NAME.fullmatch(interface))
        and len(interface) <= 15
    )


def _check_names(intent: Intent, lab: LabSection) -> Iterator[_Complaint]:
    taken = {CONTROLLER, WAN}
    for path, names in (
        (("switches",), intent.switches),
        (("lab", "hosts"), lab.hosts),
        (("lab", "nat"), lab.nat),
        (("lab", "remote"), lab.remote),
        (("lab", "remote"), [client_of(name) for name, host in lab.remote.items() if host.user]),
        (("lab", "remote"), lab.remote_routers()),
    ):
        for name in names:
            if name in taken:
                yield (*path, name), f'the lab already has a node "{name}"; choose another name'
            elif not _NAME.fullmatch(name):
                yield (*path, name), f'"{name}" cannot name a node; use letters, digits, "-", "_" and "."'
            taken.add(name)


def _check_hosts(intent: Intent, lab: LabSection) -> Iterator[_Complaint]:
    for name, host in lab.hosts.items():
        if host.switch not in intent.switches:
            yield ("lab", "hosts", name, "switch"), _undefined(host.switch, intent)
        elif not _is_lan(host.switch, host.interface, lab):
            yield ("lab", "hosts", name, "interface"), f'a host cannot plug into "{host.interface}"; try lan0'
    for switch in lab.datapath.keys() - intent.switches.keys():
        yield ("lab", "datapath", switch), _undefined(switch, intent)


def _check_remote(intent: Intent, lab: LabSection) -> Iterator[_Complaint]:
    users = {user for service in intent.tokens.services.values() for user in service.users}
    outer = lab.remote_routers()
    if lab.remote and 4 not in lab.wan.ip:
        yield ("lab", "remote"), "remote hosts have only IPv4; set lab.wan.ip to 4 or both"
    if len(lab.remote) + len(outer) > _MOST_REMOTE:
        yield ("lab", "remote"), f"a lab holds {_MOST_REMOTE} remote hosts and routers at most; try fewer"
    for name, host in lab.remote.items():
        if host.user and host.user not in users:
            yield ("lab", "remote", name, "user"), f'no service lists "{host.user}"; add them to its users'
        for beyond, router in pairwise([WAN, *reversed(host.nat)]):
            if outer[router] != beyond:
                yield ("lab", "remote", name, "nat"), f'router "{router}" is behind two; give it one way out'


def _check_gateways(intent: Intent, lab: LabSection) -> Iterator[_Complaint]:
    for switch, sides in intent.tokens.gateways.items():
        path = ("tokens", "gateways", switch)
        if not all(_is_lan(switch, interface, lab) for interface in (sides.outside, sides.inside)):
            yield (
                path,
                f"in the lab, {UPLINK} leads to the controller; name two others, such as lan0 and lan1",
            )
        for name, host in lab.hosts.items():
            inside = host.address if (host.switch, host.interface) == (switch, sides.inside) else ()
            if any(a.network.num_addresses < 4 or int(a.ip) == int(a.network[0]) + 1 for a in inside):
                message = (
                    "behind a gateway, the first address of a host's subnet is its router's; choose another"
                )
                yield ("lab", "hosts", name, "address"), message
        outside = Plug(node=switch, interface=sides.outside)
        plugged = (Plug(node=host.switch, interface=host.interface) for host in lab.hosts.values())
        if outside in (*plugged, *(end for cable in lab.cables for end in cable)):
            yield path, f"the lab joins {outside} to the WAN; plug nothing else into it, and use lab.remote"


def _check_cables(intent: Intent, lab: LabSection) -> Iterator[_Complaint]:
    joined: dict[Plug, set[Plug]] = {}
    for index, (a, b) in enumerate(lab.cables):
        path = ("lab", "cables", index)
        for end in (a, b):
            if end.node not in intent.switches:
                yield path, _undefined(end.node, intent)
            elif not _is_lan(end.node, end.interface, lab):
                yield path, f'a cable cannot plug into "{end.interface}"; try lan0'
        if b in joined.get(a, {a}):
            yield path, f"{a} and {b} are one LAN already, and dumb switches in a ring storm; drop this cable"
        lan = joined.get(a, {a}) | joined.get(b, {b})
        joined |= dict.fromkeys(lan, lan)


def _check_wan(intent: Intent, lab: LabSection) -> Iterator[_Complaint]:
    if len(intent.switches) + len(lab.nat) > _MOST_SITES:
        yield (
            ("switches",),
            f"a lab holds {_MOST_SITES} switches and NAT routers at most; try a part of the network",
        )
    if lab.wan.routing == "ospf" and lab.wan.ip != (4,):
        yield ("lab", "wan", "ip"), "the lab's OSPF routes only IPv4; leave out ip, or routing"
    hidden: set[str] = set()
    for router, nat in lab.nat.items():
        for index, name in enumerate(nat.switches):
            path = ("lab", "nat", router, "switches", index)
            switch = intent.switches.get(name)
            if switch is None:
                yield path, _undefined(name, intent)
            elif name in hidden:
                yield path, f'switch "{name}" is behind a NAT already; list it once'
            elif switch.role is Role.HUB and switch.endpoint is None:
                yield path, f'no spoke could find hub "{name}" behind a NAT; give it an endpoint'
            hidden.add(name)


def _check_narrows(intent: Intent, lab: LabSection) -> Iterator[_Complaint]:
    routers = {switch: router for router, nat in lab.nat.items() for switch in nat.switches}
    for site, mtu in lab.wan.narrow.items():
        path = ("lab", "wan", "narrow", site)
        if site in routers:
            yield path, f'switch "{site}" is behind a NAT; narrow the link of "{routers[site]}"'
        elif site not in (*intent.switches, *lab.nat, CONTROLLER):
            yield path, _undefined(site, intent)
        elif mtu > lab.wan.mtu:
            yield path, f"{mtu} is wider than the WAN; write at most {lab.wan.mtu}, or raise lab.wan.mtu"


def _check_endpoints(intent: Intent, lab: LabSection) -> Iterator[_Complaint]:
    for name, switch in intent.switches.items():
        address = switch.endpoint and Endpoint(host=switch.endpoint.host, port=switch.endpoint.port).address
        if address and address.version not in lab.wan.ip:
            yield (
                ("switches", name, "endpoint"),
                f"the lab's WAN has no IPv{address.version} to reach {address}; set lab.wan.ip to both",
            )
