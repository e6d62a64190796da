"""What a layout looks like after a move."""

from dataclasses import replace

from hipwan_lab._error import LabError
from hipwan_lab._layout import GATEWAY_NUMBER, SECOND_UPLINK, UPLINK, Cable, Layout, Plug, Uplink, address_on

_NUMBERS = range(GATEWAY_NUMBER + 1, 255)


def renumbered(layout: Layout, name: str) -> Layout:
    """A router hands out its numbers in turn, so that an old address stays dead for as long as it can."""
    uplink = layout.uplink(name)
    router = layout.node(uplink.router)
    taken = {address for node in layout.behind(router.name) for address in node.addresses}
    taken |= {node.endpoint.address for node in layout.nodes if node.endpoint and node.endpoint.address}
    for number in sorted(_NUMBERS, key=lambda number: number <= router.last_lease):
        if taken.isdisjoint(address_on(router.name, number, version) for version in layout.versions):
            layout = layout.with_node(replace(router, last_lease=number))
            return _with_uplink(layout, name, replace(uplink, number=number))
    raise LabError(f"{router.name} has no free address for {name}; try a lab with fewer sites")


def on_other_uplink(layout: Layout, switch: str) -> Layout:
    """The second uplink gets its cable when it is first used, to the same router as the first."""
    uplink = layout.uplink(switch)
    plug = Plug(node=switch, interface=SECOND_UPLINK if uplink.interface == UPLINK else UPLINK)
    far_end = next((cable.b for cable in layout.cables if cable.a == plug), None)
    if far_end is None:
        far_end = Plug(node=uplink.router, interface=f"second{layout.nodes.index(layout.node(switch))}")
        layout = replace(layout, cables=(*layout.cables, Cable(a=plug, b=far_end)))
    elif far_end.node != uplink.router:
        raise LabError(f"{plug} is a LAN port; rename it, since the second uplink needs that name")
    return _with_uplink(layout, switch, replace(uplink, interface=plug.interface))


def with_versions(layout: Layout, switch: str, versions: tuple[int, ...]) -> Layout:
    for version in set(versions).difference(layout.versions):
        raise LabError(f"the lab's WAN has no IPv{version}; set lab.wan.ip to both before `hipwan-lab up`")
    return _with_uplink(layout, switch, replace(layout.uplink(switch), versions=versions))


def _with_uplink(layout: Layout, name: str, uplink: Uplink) -> Layout:
    return layout.with_node(replace(layout.node(name), uplink=uplink))
