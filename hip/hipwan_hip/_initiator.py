"""The initiator's half of a base exchange: I1, R1 into I2, and R2 (RFC 7401 §6.6, §6.8, §6.10)."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeVar

from ._actions import Endpoint, Send
from ._agreement import Agreement
from ._diffie_hellman import DhKey, read_public_value
from ._error import HipError
from ._hit import Hit
from ._identity import PublicIdentity, encode_host_id, suite_of
from ._keys import draw_keys
from ._packet import Header, Packet, PacketType, Parameter, Tag, build, parameter
from ._parameters import EspInfo, echo_responses, read_esp_info, read_list, write_esp_info, write_list
from ._puzzle import read_puzzle, write_solution
from ._signature import authenticate_sender
from ._suites import Policy

_Choice = TypeVar("_Choice", bound=IntEnum)


class UnacceptableOfferError(HipError):
    """An R1 is authentic, but this host's policy allows no answer to it."""


@dataclass(frozen=True)
class Proposal:
    """An I2, and what it takes to check the R2."""

    i2: Send
    agreement: Agreement
    spi: int
    responder_host_id: Parameter

    def check_r2(self, r2: Packet) -> int:
        """Return the responder's SPI."""
        self.agreement.verify(r2, self.responder_host_id)
        info = read_esp_info(r2)
        if info.keymat_index != self.agreement.keys.esp_index:
            raise HipError("R2 draws its ESP keys from another KEYMAT index than the I2")
        return info.spi


def make_i1(local: Hit, peer: Hit, remote: Endpoint, policy: Policy) -> Send:
    groups = write_list(Tag.DH_GROUP_LIST, policy.dh_groups)
    return Send(build(Header(PacketType.I1, local, peer), [groups]).encode(), remote)


def answer_r1(r1: Packet, local: PublicIdentity, remote: Endpoint, policy: Policy, spi: int) -> Proposal:
    peer = authenticate_sender(r1, r1[Tag.HOST_ID])
    puzzle = read_puzzle(r1, suite_of(peer))
    public = read_public_value(r1)

    if suite_of(local) << 4 not in read_list(r1, Tag.HIT_SUITE_LIST):
        raise UnacceptableOfferError(f"the peer does not take {suite_of(local).name} identities")
    if Tag.ESP_TRANSFORM not in read_list(r1, Tag.TRANSPORT_FORMAT_LIST):
        raise UnacceptableOfferError("the peer does not offer ESP")
    group = _choose("Diffie-Hellman group", read_list(r1, Tag.DH_GROUP_LIST), policy.dh_groups)
    cipher = _choose("HIP cipher", read_list(r1, Tag.HIP_CIPHER), policy.ciphers)
    esp_suite = _choose("ESP suite", read_list(r1, Tag.ESP_TRANSFORM), policy.esp_suites)
    if public.group != group:
        raise UnacceptableOfferError(
            f"the peer chose Diffie-Hellman group {public.group}, though {group} is the best in common; "
            "the I1 may have been altered to force a downgrade"
        )
    if puzzle.difficulty > policy.max_puzzle_difficulty:
        raise UnacceptableOfferError(
            f"the peer's puzzle has difficulty {puzzle.difficulty}, "
            f"above this host's limit of {policy.max_puzzle_difficulty}"
        )

    key = DhKey(group)
    secret = key.agree(public.value)
    j = puzzle.solve()
    agreement = Agreement(
        local=local,
        peer=peer,
        remote=remote,
        initiated=True,
        dh_group=group,
        cipher=cipher,
        esp_suite=esp_suite,
        keys=draw_keys(secret, puzzle, j, cipher),
    )
    parameters = [
        write_esp_info(EspInfo(agreement.keys.esp_index, spi)),
        write_solution(puzzle, j),
        key.parameter,
        write_list(Tag.HIP_CIPHER, [cipher]),
        parameter(Tag.HOST_ID, encode_host_id(local)),
        write_list(Tag.TRANSPORT_FORMAT_LIST, [Tag.ESP_TRANSFORM]),
        write_list(Tag.ESP_TRANSFORM, [esp_suite]),
        *echo_responses(r1),
    ]
    if counter := r1.find(Tag.R1_COUNTER):
        parameters.append(counter)
    return Proposal(agreement.send(PacketType.I2, parameters), agreement, spi, r1.parameter(Tag.HOST_ID))


def _choose(what: str, offered: Sequence[int], allowed: Sequence[_Choice]) -> _Choice:
    for number in offered:
        if number in allowed:
            return next(each for each in allowed if each == number)
    theirs, ours = (", ".join(str(int(each)) for each in numbers) for numbers in (offered, allowed))
    raise UnacceptableOfferError(f"no {what} in common: the peer offers {theirs} and this host allows {ours}")
