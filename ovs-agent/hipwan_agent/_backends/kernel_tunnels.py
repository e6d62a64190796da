"""Which SAs and policies make a tunnel, and the order in which they change.

    every switch    block UDP 4789, in and out, over IPv4 and IPv6
    every peer      accept UDP 4789 from its LSI, out of its own SAs only
    a keyed peer    send UDP 4789 to its LSI under one SA, named by SPI

A peer with no outbound SA has no outbound policy either, so its frames meet the block, and the kernel
never asks for a key or queues a packet. The reqid of an SA or a policy gives its peer and direction.
That marks it as ours, and makes the kernel the only record that a new agent needs.
"""

import errno
import hashlib
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Network

from hipwan_agent._backends import kernel_lsi
from hipwan_agent._backends.interface import (
    VXLAN_PORT,
    BackendError,
    Deed,
    InstalledSa,
    MissingCipherError,
    Peer,
    Tampering,
)
from hipwan_agent._backends.kernel_ciphers import CIPHER_NEEDS, ESP_NEEDS, MISSING_CIPHER, transform
from hipwan_agent._routes import source_towards
from hipwan_agent._xfrm import Direction, Policy, Sa, SaUsage, Selector, Template, Xfrm
from hipwan_hip import HIP_PORT, Endpoint, SecurityAssociation

_FIRST_REQID = 0x48500000
_PEER_NUMBERS = 1 << 16
_REQIDS = range(_FIRST_REQID, _FIRST_REQID + len(Direction) * _PEER_NUMBERS)
_PEER_PRIORITY, _BLOCK_PRIORITY = 1, 2
# 4096 is the kernel's limit. An outbound SA has no use for a window, but 64-bit numbers demand one.
_REPLAY_WINDOW = {Direction.IN: 4096, Direction.OUT: 32}
_REMEMBERED_KEYS = 4096
_BLOCKS = [
    Policy(
        direction=direction,
        selector=Selector(every, every, VXLAN_PORT),
        priority=_BLOCK_PRIORITY,
        template=None,
    )
    for every in (IPv4Network("0.0.0.0/0"), IPv6Network("::/0"))
    for direction in Direction
]


def inbound_peer(reqid: int) -> int | None:
    """Whose inbound SAs have this reqid, if they are ours."""
    return _peer(reqid) if reqid in _REQIDS and _is_inbound(reqid) else None


class Tunnels:
    """Our part of the kernel's SAs and policies. Like `Xfrm`, it blocks and belongs to one thread."""

    def __init__(self) -> None:
        self._netlink: Xfrm | None = None
        self.local_lsi: IPv4Address | None = None
        # Both by reqid. They spare each change a dump, which on a hub is long.
        self._selectors: dict[int, Selector] = {}
        self._sas: dict[int, list[Sa]] = {}
        self._used_keys: deque[bytes] = deque(maxlen=_REMEMBERED_KEYS)
        self._assigned: IPv4Address | None = None
        self._tampering: set[Tampering] = set()
        self._has_looked = False

    @property
    def _xfrm(self) -> Xfrm:
        if self._netlink is None:
            self._netlink = Xfrm()
        return self._netlink

    def close(self) -> None:
        if self._netlink is not None:
            self._netlink.close()
            self._netlink = None

    def adopt(self) -> None:
        """Shut out cleartext, and carry on with the tunnels that the last agent left."""
        policies = self._xfrm.policies()
        self._block_cleartext(policies)
        peers = []
        for policy in policies:
            if (reqid := _our_reqid(policy)) and policy.direction is Direction.IN:
                peers.append(Peer(_peer(reqid), IPv4Address(policy.selector.source.network_address)))
                self.local_lsi = IPv4Address(policy.selector.destination.network_address)
        self._reconcile(peers, policies, self.usage())

    def set_peers(self, local_lsi: IPv4Address, peers: Sequence[Peer]) -> None:
        _check_peers(local_lsi, peers)
        policies = self.put_right()
        if not kernel_lsi.assign(local_lsi) and self._assigned == local_lsi:
            self._tampering.add(Tampering(Deed.DEVICE_REMOVED))
        self.local_lsi = self._assigned = local_lsi
        self._reconcile(peers, policies, [sa for sas in self._sas.values() for sa in sas])

    def audit(self) -> Collection[Tampering]:
        if not self._has_looked:
            self.put_right()
        found, self._tampering, self._has_looked = self._tampering, set(), False
        return found

    def put_right(self) -> set[Policy]:
        """Undo what others have done to our policies and SAs, and return the policies of the peers.

        An SA that is still there goes on counting, so its policy can be put back without new keys.
        """
        policies = self._xfrm.policies()
        if self._block_cleartext(policies):
            self._tampering.add(Tampering(Deed.POLICY_CHANGED))
        ours = set(filter(_our_reqid, policies))
        for reqid in filter(None, map(_our_reqid, ours ^ self._policies())):
            self._tampering.add(Tampering(Deed.POLICY_CHANGED, _peer(reqid)))

        known, present = {sa for sas in self._sas.values() for sa in sas}, self.usage().keys()
        for sa in present - known:
            self._xfrm.delete_sa(sa)
            self._tampering.add(Tampering(Deed.SA_ADDED, _peer(sa.reqid)))
        for sa in known - present:
            self._sas[sa.reqid].remove(sa)
            self._tampering.add(Tampering(Deed.SA_REMOVED, _peer(sa.reqid)))

        wanted = self._policies()
        for policy in ours - wanted:
            self._xfrm.delete_policy(policy)
        for policy in wanted - ours:
            self._xfrm.put_policy(policy)
        self._has_looked = True
        return wanted

    def remove_peers(self) -> bool:
        """Remove every SA and policy but the blocks, and say whether there was any."""
        policies, sas = set(filter(_our_reqid, self._xfrm.policies())), self.usage()
        self._reconcile([], policies, sas)
        return bool(policies or sas)

    def unblock(self) -> bool:
        blocks = self._xfrm.policies().intersection(_BLOCKS)
        for block in blocks:
            self._xfrm.delete_policy(block)
        return bool(blocks)

    def install(self, peer: int, direction: Direction, keys: SecurityAssociation, remote: Endpoint) -> None:
        reqid = _reqid(peer, direction)
        if reqid not in self._selectors:
            raise BackendError(f"switch {peer} is not a peer of this switch")
        # Installing a key again would start its sequence numbers and its replay window afresh.
        fingerprint = hashlib.sha256(f"{reqid} {keys.spi} ".encode() + keys.encryption_key).digest()
        held = self._sas.setdefault(reqid, [])
        if fingerprint in self._used_keys or any(sa.spi == keys.spi for sa in held):
            return

        if (own := source_towards(remote.address)) is None:
            raise BackendError(f"this switch has no route to {remote.address}")
        local = Endpoint(own, HIP_PORT)
        source, destination = (remote, local) if direction is Direction.IN else (local, remote)
        sa = Sa(
            spi=keys.spi, reqid=reqid, source=source, destination=destination, selector=self._selectors[reqid]
        )
        self._add(sa, keys, direction)
        held.append(sa)
        if direction is Direction.OUT:
            self._send_under(sa)
        self._used_keys.append(fingerprint)

    def remove_inbound(self, peer: int, spi: int) -> None:
        self._delete(sa for sa in self._sas.get(_reqid(peer, Direction.IN), ()) if sa.spi == spi)

    def remove_all(self, peer: int) -> None:
        for sa in self._sas.get(_reqid(peer, Direction.OUT), ()):
            self._xfrm.delete_policy(_outbound_policy(sa))
        for direction in Direction:
            self._delete(self._sas.get(_reqid(peer, direction), ()))

    def usage(self) -> dict[Sa, SaUsage]:
        return {sa: usage for sa, usage in self._xfrm.sas().items() if sa.reqid in _REQIDS}

    def installed(self) -> list[InstalledSa]:
        return [
            InstalledSa(_peer(sa.reqid), _is_inbound(sa.reqid), sa.spi, usage.packets, usage.bytes)
            for sa, usage in self.usage().items()
        ]

    def _policies(self) -> set[Policy]:
        """Those that the peers and their SAs call for."""
        inbound = {
            _inbound_policy(reqid, each) for reqid, each in self._selectors.items() if _is_inbound(reqid)
        }
        return inbound | {
            _outbound_policy(s[-1]) for reqid, s in self._sas.items() if s and not _is_inbound(reqid)
        }

    def _block_cleartext(self, policies: set[Policy]) -> bool:
        """Return whether a block was missing."""
        was_open = False
        for block in _BLOCKS:
            try:
                if block not in policies:
                    self._xfrm.put_policy(block)
                    was_open = True
            except OSError as error:
                # A kernel built without IPv6 has no IPv6 to block.
                if error.errno != errno.EAFNOSUPPORT:
                    raise
        return was_open

    def _reconcile(self, peers: Sequence[Peer], policies: set[Policy], sas: Iterable[Sa]) -> None:
        """Leave only what these peers need. That also finishes or undoes a change that a crash cut short."""
        self._selectors = {}
        if self.local_lsi is not None:
            for peer in peers:
                here, there = IPv4Network(self.local_lsi), IPv4Network(peer.lsi)
                self._selectors[_reqid(peer.number, Direction.IN)] = Selector(there, here, VXLAN_PORT)
                self._selectors[_reqid(peer.number, Direction.OUT)] = Selector(here, there, VXLAN_PORT)

        self._sas, stale = {}, []
        wanted = self._policies()
        for sa in sas:
            self._sas.setdefault(sa.reqid, []).append(sa)
            if sa.selector != self._selectors.get(sa.reqid):
                stale.append(sa)
            elif not _is_inbound(sa.reqid):
                if (policy := _outbound_policy(sa)) in policies:
                    wanted.add(policy)
                else:
                    stale.append(sa)

        for policy in filter(_our_reqid, policies - wanted):
            self._xfrm.delete_policy(policy)
        self._delete(stale)
        for policy in wanted - policies:
            self._xfrm.put_policy(policy)

    def _add(self, sa: Sa, keys: SecurityAssociation, direction: Direction) -> None:
        try:
            self._xfrm.add_sa(sa, transform(keys), replay_window=_REPLAY_WINDOW[direction])
        except OSError as error:
            version = sa.destination.address.version
            if error.errno in MISSING_CIPHER:
                remedy = CIPHER_NEEDS[keys.suite].remedy
                raise MissingCipherError(f"this kernel has no {keys.cipher}. {remedy}") from None
            if error.errno == errno.EPROTONOSUPPORT:
                remedy = ESP_NEEDS[version].remedy
                raise BackendError(f"this kernel has no ESP over IPv{version}. {remedy}") from None
            raise

    def _send_under(self, sa: Sa) -> None:
        """Left to choose, the kernel goes by the SAs' wall-clock age, and a router's clock jumps."""
        try:
            self._xfrm.put_policy(_outbound_policy(sa))
        except OSError:
            self._delete([sa])
            raise
        self._delete(older for older in self._sas[sa.reqid] if older != sa)

    def _delete(self, sas: Iterable[Sa]) -> None:
        for sa in list(sas):
            self._xfrm.delete_sa(sa)
            self._sas[sa.reqid].remove(sa)


def _check_peers(local_lsi: IPv4Address, peers: Sequence[Peer]) -> None:
    lsis = [local_lsi, *(peer.lsi for peer in peers)]
    if stray := [lsi for lsi in lsis if lsi not in kernel_lsi.LSI_NETWORK]:
        raise BackendError(f"LSI {stray[0]} is outside {kernel_lsi.LSI_NETWORK}")
    if len(set(lsis)) < len(lsis) or len({_reqid(peer.number, Direction.IN) for peer in peers}) < len(peers):
        raise BackendError("two switches have the same number or the same LSI")


def _reqid(peer: int, direction: Direction) -> int:
    if not 0 <= peer < _PEER_NUMBERS:
        raise BackendError(f"switch number {peer} is not from 0 to {_PEER_NUMBERS - 1}")
    return _FIRST_REQID + direction * _PEER_NUMBERS + peer


def _peer(reqid: int) -> int:
    return (reqid - _FIRST_REQID) % _PEER_NUMBERS


def _is_inbound(reqid: int) -> bool:
    return (reqid - _FIRST_REQID) // _PEER_NUMBERS == Direction.IN


def _our_reqid(policy: Policy) -> int | None:
    return policy.template.reqid if policy.template and policy.template.reqid in _REQIDS else None


def _inbound_policy(reqid: int, selector: Selector) -> Policy:
    return Policy(
        direction=Direction.IN, selector=selector, priority=_PEER_PRIORITY, template=Template(reqid=reqid)
    )


def _outbound_policy(sa: Sa) -> Policy:
    template = Template(
        reqid=sa.reqid, spi=sa.spi, source=sa.source.address, destination=sa.destination.address
    )
    return Policy(direction=Direction.OUT, selector=sa.selector, priority=_PEER_PRIORITY, template=template)
