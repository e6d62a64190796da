"""Failing the links of a routed WAN. It is done at `wan`'s end, so it outlasts a switch's power cycle."""

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import WAN, Layout

_SILENCE = """
table inet silence {{
set links {{ type ifname; }}
chain arriving {{ type filter hook prerouting priority raw; }}
chain leaving {{ type filter hook postrouting priority raw; }}
}}
flush chain inet silence arriving
flush chain inet silence leaving
add rule inet silence arriving iifname @links drop
add rule inet silence leaving oifname @links drop
add element inet silence links {{ "{device}" }}
"""
_SPEAK = 'delete element inet silence links {{ "{device}" }}\n'


def fail(lab: Lab, link: str, *, silent: bool = False) -> None:
    """Both ends lose their carrier, or with `silent` keep it and hear nothing."""
    device = _far_end(lab.layout, link)
    if silent:
        lab.run(WAN, ["nft", "-f", "-"], _SILENCE.format(device=device))
    lab.ip(WAN, [f"link set {device} {'up' if silent else 'down'}"])


def restore(lab: Lab, link: str) -> None:
    device = _far_end(lab.layout, link)
    # Only an element that exists can be deleted.
    lab.run(WAN, ["nft", "-f", "-"], (_SILENCE + _SPEAK).format(device=device))
    lab.ip(WAN, [f"link set {device} up"])


def _far_end(layout: Layout, link: str) -> str:
    ends = {
        f"{switch}/{uplink}": downlink
        for switch in layout.ospf_switches
        for uplink, downlink in layout.links(switch).items()
    }
    if not ends:
        raise LabError(
            "this lab's WAN has no way round a link; use `hipwan-lab cut`, or set lab.wan.routing to ospf"
        )
    if link not in ends:
        raise LabError(f'the lab has no routed WAN link "{link}"; it has {", ".join(ends)}')
    return ends[link]
