"""Pulling LAN cables out and putting them back. A veth loses its carrier while its peer is down."""

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import Kind, Layout, Plug


def unplug(lab: Lab, port: str, other: str | None = None) -> None:
    end = _far_end(lab.layout, port, other)
    # The far end may be a host, which would forget its IPv6 addresses.
    lab.run(end.node, ["sysctl", "-qew", f"net.ipv6.conf.{end.interface}.keep_addr_on_down=1"])
    lab.run(end.node, ["ip", "link", "set", end.interface, "down"])


def plug(lab: Lab, port: str, other: str | None = None) -> None:
    end = _far_end(lab.layout, port, other)
    lab.ip(end.node, [f"link set {end.interface} up", *lab.layout.node(end.node).default_routes])


def _far_end(layout: Layout, port: str, other: str | None) -> Plug:
    if other:
        return _cable_end(layout, port, other)
    switches = {node.name for node in layout.of_kind(Kind.SWITCH)}
    routers = {node.name for node in layout.of_kind(Kind.ROUTER)}
    ends = {str(c.a): c.b for c in layout.cables if c.a.node in switches and c.b.node not in routers}
    if port not in ends:
        raise LabError(f'the lab has no LAN port "{port}"; it has {", ".join(sorted(ends)) or "none"}')
    return ends[port]


def _cable_end(layout: Layout, port: str, other: str) -> Plug:
    # A LAN's dumb switch is named after its port.
    lans = {node.name for node in layout.of_kind(Kind.FITTING)}
    for cable in layout.cables:
        if {cable.a.node, cable.b.node} == {port, other} <= lans:
            return cable.b
    raise LabError(f"no cable joins {port} and {other}; list it under lab.cables before `hipwan-lab up`")
