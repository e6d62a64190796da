"""What an initiator takes from the offers in an authentic R1, or why it takes none (RFC 7401 §6.8)."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

from ._diffie_hellman import read_public_value
from ._error import HipError
from ._identity import PublicIdentity, suite_of
from ._kem import agree_on_stance
from ._notify import Notice
from ._packet import Packet, Tag
from ._parameters import read_list, read_transports
from ._policy import Policy
from ._suites import DhGroup, EspCipher, EspSuite, HipCipher, PostQuantum

_Choice = TypeVar("_Choice", bound=IntEnum)

_GROUP_NAMES = {group.value: group.label for group in DhGroup}
_HIP_CIPHER_NAMES = {cipher.value: cipher.name for cipher in HipCipher}


class UnacceptableOfferError(HipError):
    """An R1 is authentic, but this host's policy allows no answer to it."""

    def __init__(self, notice: Notice, reason: str) -> None:
        super().__init__(reason)
        self.notice = notice


class Choice(NamedTuple):
    dh_group: DhGroup
    cipher: HipCipher
    esp_cipher: EspCipher
    post_quantum: PostQuantum


def choose(r1: Packet, local: PublicIdentity, peer: PublicIdentity, policy: Policy) -> Choice:
    if suite_of(local) << 4 not in read_list(r1, Tag.HIT_SUITE_LIST):
        reason = f"the peer does not take {suite_of(local).name} identities"
        raise UnacceptableOfferError(Notice.UNSUPPORTED_HIT_SUITE, reason)
    if Tag.ESP_TRANSFORM not in read_transports(r1):
        raise UnacceptableOfferError(Notice.NO_ESP_PROPOSAL_CHOSEN, "the peer does not offer ESP")
    group, ciphers = _choose_group(r1, policy), _choose_ciphers(r1, policy)
    try:
        check_identity(peer, policy)
        post_quantum = agree_on_stance(policy.post_quantum, r1)
    except HipError as error:
        raise UnacceptableOfferError(Notice.BLOCKED_BY_POLICY, str(error)) from None
    if (difficulty := r1[Tag.PUZZLE][0]) > policy.max_puzzle_difficulty:
        raise UnacceptableOfferError(
            Notice.BLOCKED_BY_POLICY,
            f"the peer's puzzle has difficulty {difficulty}, "
            f"above this host's limit of {policy.max_puzzle_difficulty}",
        )
    return Choice(group, *ciphers, post_quantum)


def check_identity(peer: PublicIdentity, policy: Policy) -> None:
    if peer.type not in policy.identities:
        raise HipError(_nothing_in_common("kind of identity", [peer.type], policy.identities))


def _choose_group(r1: Packet, policy: Policy) -> DhGroup:
    offered = read_list(r1, Tag.DH_GROUP_LIST)
    if (group := _first(offered, policy.dh_groups)) is None:
        names = ([_group_name(each) for each in groups] for groups in (offered, policy.dh_groups))
        reason = _nothing_in_common("Diffie-Hellman group", *names)
        raise UnacceptableOfferError(Notice.NO_DH_PROPOSAL_CHOSEN, reason)
    if (chosen := read_public_value(r1).group) != group:
        raise UnacceptableOfferError(
            Notice.INVALID_DH_CHOSEN,
            f"the peer chose Diffie-Hellman {_group_name(chosen)}, though {group.label} is the best in "
            "common; the I1 may have been altered to force a downgrade",
        )
    return group


def _choose_ciphers(r1: Packet, policy: Policy) -> tuple[HipCipher, EspCipher]:
    suites, ciphers = read_list(r1, Tag.ESP_TRANSFORM), read_list(r1, Tag.HIP_CIPHER)
    suite, cipher = _first(suites, policy.esp_suites), _first(ciphers, policy.ciphers)
    if suite and cipher:
        return cipher, EspCipher.agreed(suite, cipher)
    theirs, ours = _esp_names(suites, ciphers), _esp_names(policy.esp_suites, policy.ciphers)
    if set(theirs).isdisjoint(ours):
        reason = _nothing_in_common("cipher", theirs, ours)
        raise UnacceptableOfferError(Notice.NO_ESP_PROPOSAL_CHOSEN, reason)
    names = ([_HIP_CIPHER_NAMES.get(n, str(n)) for n in numbers] for numbers in (ciphers, policy.ciphers))
    raise UnacceptableOfferError(Notice.NO_HIP_PROPOSAL_CHOSEN, _nothing_in_common("HIP cipher", *names))


def _first(offered: Sequence[int], allowed: Sequence[_Choice]) -> _Choice | None:
    return next((each for number in offered for each in allowed if each == number), None)


def _group_name(number: int) -> str:
    return _GROUP_NAMES.get(number, f"group {number}")


def _esp_names(suites: Sequence[int], ciphers: Sequence[int]) -> list[str]:
    names: list[str] = []
    for suite in suites:
        if suite in tuple(EspSuite):
            names += (
                each for each in EspCipher if each.suite == suite and each.hip_cipher in (None, *ciphers)
            )
        else:
            names.append(f"suite {suite}")
    return names


def _nothing_in_common(what: str, theirs: Iterable[str], ours: Iterable[str]) -> str:
    return f"no {what} in common: the peer offers {', '.join(theirs)} and this host allows {', '.join(ours)}"
