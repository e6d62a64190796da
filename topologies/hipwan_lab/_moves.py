"""Changing where the WAN finds a switch: a new address, another uplink, or a NAT that forgets."""

import socket
from dataclasses import replace

from hipwan_lab import _conntrack, _cuts, _hindrances, _power, _uplinks
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import IP_VERSIONS, WAN, Kind, Layout, Node, Plug
from hipwan_lab._leases import on_other_uplink, renumbered, with_versions


def move(lab: Lab, switch: str, *, uplink: bool = False, ip: int | str | None = None) -> Node:
    """Give a switch new addresses, with `uplink` on its other uplink, and return it as it is then.

    `ip` is 4, 6 or "both": the versions that it has from now on. Given alone, it changes no address.
    """
    with lab.changing_wan():
        before = after = lab.layout
        if before.node(switch).kind is not Kind.SWITCH:
            remedy = f"try `hipwan-lab rebind {switch} --address`" if before.node(switch).nat else "name one"
            raise LabError(f"{switch} is not a switch; {remedy}")
        if before.uplink(switch).ospf:
            raise LabError(
                f"{switch} sends from its loopback, whose address stays; try `hipwan-lab fail {switch}/wan0`"
            )
        if uplink:
            after = on_other_uplink(after, switch)
        if uplink or ip is None:
            after = renumbered(after, switch)
        if ip is not None:
            after = with_versions(after, switch, IP_VERSIONS[str(ip)])
        if after == before:
            raise LabError(f"{switch} has just these IP versions already; leave out --ip for a new address")
        _relocate(lab, before, after, switch)
    return after.node(switch)


def rebind(lab: Lab, router: str, *, address: bool = False) -> Node:
    """Make a NAT router forget its UDP bindings, or with `address` all of them and its public addresses."""
    with lab.changing_wan():
        before = lab.layout
        if (nat := before.node(router).nat) is None:
            routers = ", ".join(node.name for node in before.nodes if node.nat)
            remedy = f"the lab has {routers}" if routers else "list one under lab.nat before `hipwan-lab up`"
            raise LabError(f"{router} is not a NAT router; {remedy}")
        after = before.with_node(
            replace(before.node(router), nat=replace(nat, rebindings=nat.rebindings + 1))
        )
        if address:
            _relocate(lab, before, after := renumbered(after, router), router)
        else:
            _power.translate(lab, after, router)
            lab.folder.save(after)
        _conntrack.forget(lab, router, lambda each: address or each.protocol == socket.IPPROTO_UDP)
    return after.node(router)


def _relocate(lab: Lab, before: Layout, after: Layout, name: str) -> None:
    old, new = before.uplink(name), after.uplink(name)
    lost = [address for address in old.addresses if address not in new.addresses]
    if after.cables != before.cables:
        _lay_cable(lab, Plug(node=name, interface=new.interface), new.router, after.downlink(name))
    # No packet may slip through a cut, from the old address or from the new.
    _cuts.enforce(lab, before, after)
    _hindrances.enforce(lab, before, after)
    for router in dict.fromkeys((WAN, new.router, name)):
        _power.translate(lab, after, router)
    lab.ip(new.router, [*_uplinks.serve(after, name), *_uplinks.bury(lost)])
    lab.folder.save(after)
    if not _power.is_off(lab, name):
        lab.ip(name, _uplinks.change(old, new, after.mtu))
    _cuts.enforce(lab, after)

    # A spoke's bindings linger, as in a real NAT. Those of a forward would lead to the old address for ever.
    if any(node.endpoint for node in (after.node(name), *after.behind(name))):
        for router in dict.fromkeys((WAN, new.router)):
            _conntrack.forget(lab, router, lambda each: not each.addresses.isdisjoint(lost))


def _lay_cable(lab: Lab, plug: Plug, router: str, downlink: str) -> None:
    far_end = f"name {downlink} netns {lab.namespaces(router).parent.name}"
    lab.ip(plug.node, [f"link add {plug.interface} type veth peer {far_end}"])
