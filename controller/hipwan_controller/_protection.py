"""What the two ends of a tunnel allow of its keys, and where they allow nothing in common."""

from collections.abc import Iterator
from dataclasses import dataclass

from hipwan_channel import Protection
from hipwan_controller._state import Desired
from hipwan_controller._topology import Link
from hipwan_controller.intent import Switch
from hipwan_hip import PostQuantum


@dataclass(frozen=True)
class Mismatch:
    """Why a tunnel cannot be keyed: what each end brings, as the rest of a sentence that names it."""

    key: str
    """The one in the network file."""
    initiator: str
    responder: str


def protection_of(desired: Desired, link: Link, switch: str) -> Protection:
    initiates = switch == link.initiator
    own, peer = (
        desired.intent.switches[n] for n in (switch, link.responder if initiates else link.initiator)
    )
    # So that both ends drop keys without it, and neither goes on sending under them.
    is_required = own.post_quantum is PostQuantum.PREFER and peer.post_quantum is PostQuantum.REQUIRE
    return Protection(
        ciphers=_offer(own.ciphers, peer.ciphers, initiates=initiates),
        dh_groups=_offer(own.dh_groups, peer.dh_groups, initiates=initiates),
        identities=tuple(map(str, own.identities)),
        post_quantum=str(peer.post_quantum if is_required else own.post_quantum),
        rekey_interval_s=min(own.rekey_interval_s, peer.rekey_interval_s),
        rekey_volume=min(own.rekey_volume, peer.rekey_volume),
        impossible=any(mismatches(desired, link)),
    )


def mismatches(desired: Desired, link: Link) -> Iterator[Mismatch]:
    a, b = desired.intent.switches[link.initiator], desired.intent.switches[link.responder]
    for key, ours, theirs in (("ciphers", a.ciphers, b.ciphers), ("dh_groups", a.dh_groups, b.dh_groups)):
        if ours and not _common(ours, theirs):
            yield Mismatch(key, f"{key} {_listed(ours)}", f"{key} {_listed(theirs)}")
    if {a.post_quantum, b.post_quantum} == {PostQuantum.REQUIRE, PostQuantum.OFF}:
        yield Mismatch("post_quantum", f"post_quantum {a.post_quantum}", f"post_quantum {b.post_quantum}")
    if unwelcome := _unwelcome_key(desired, a, b):
        yield Mismatch("identities", unwelcome, f"identities {_listed(b.identities)}")
    if unwelcome := _unwelcome_key(desired, b, a):
        yield Mismatch("identities", f"identities {_listed(a.identities)}", unwelcome)


def _offer(own: tuple[str, ...], peer: tuple[str, ...], *, initiates: bool) -> tuple[str, ...]:
    """In HIP the responder's order decides, so both ends get one list: a router's wish then holds at a hub.

    With nothing in common, each keeps its own, and the exchange fails as it would between strangers.
    """
    common = _common(own, peer) if initiates else _common(peer, own)
    return tuple(map(str, common or own))


def _common(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    """In the order of the first that is stated. An empty list allows all."""
    return tuple(each for each in first if each in second) if first and second else first or second


def _unwelcome_key(desired: Desired, holder: Switch, judge: Switch) -> str | None:
    enrolment = desired.enrolments.get(holder.name)
    if enrolment and judge.identities and enrolment.identity.type not in judge.identities:
        return f"an identity of kind {enrolment.identity.type}"
    return None


def _listed(words: tuple[str, ...]) -> str:
    return f"[{', '.join(words)}]"
