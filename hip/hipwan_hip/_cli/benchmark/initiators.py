"""Initiators that cost less than the responder that they load, and whose packets it cannot tell from others.

They save only on their own protection. All share one Diffie-Hellman key for as long as the responder keeps
its own, an R1's signature is checked once, and that of an R2 in one case out of sixteen. Every R2's MAC is
checked, so an exchange counts only if the responder has derived the same keys.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric import rsa

from ..._diffie_hellman import DhKey, read_public_value
from ..._identity import KeyType, PrivateIdentity, PublicIdentity, algorithm_of, encode_host_id, suite_of
from ..._keys import Keys, draw_keys
from ..._negotiation import choose
from ..._packet import Header, Packet, PacketType, Parameter, Tag, build, parameter
from ..._parameters import LOWEST_SPI, EspInfo, echo_responses, write_esp_info, write_list
from ..._policy import Policy
from ..._puzzle import read_puzzle, write_solution
from ..._signature import authenticate_sender, verify_signature
from ..._suites import EspCipher, HipCipher

_OFFERS_KEPT = 1024
_R2S_A_SIGNATURE = 16
_RSA_BITS = 2048


def make_identity(key_type: KeyType) -> PrivateIdentity:
    if key_type is KeyType.RSA:
        return PrivateIdentity(rsa.generate_private_key(65537, _RSA_BITS))
    return PrivateIdentity.generate(key_type)


def identities(key_type: KeyType) -> Iterator[PrivateIdentity]:
    """A stranger for each exchange. An RSA key takes too long to make, so one is made now and repeated."""
    if key_type is KeyType.RSA:
        return itertools.repeat(make_identity(key_type))
    return map(make_identity, itertools.repeat(key_type))


@dataclass(frozen=True)
class _Offer:
    """All that follows from the signed part of an R1."""

    responder: PublicIdentity
    host_id: Parameter
    cipher: HipCipher
    esp_cipher: EspCipher
    secret: bytes
    answers: list[Parameter]


@dataclass(frozen=True)
class Answer:
    i2: bytes
    difficulty: int
    offer: _Offer
    keys: Keys


class Initiators:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._offers: dict[bytes, _Offer] = {}
        self._r2s = itertools.count()

    def answer(self, r1: Packet, identity: PrivateIdentity) -> Answer:
        offer = self._offer_in(r1, identity.public)
        puzzle = read_puzzle(r1, suite_of(offer.responder))
        j = puzzle.solve()
        keys = draw_keys(offer.secret, puzzle, j, offer.cipher, offer.esp_cipher)
        parameters = [
            write_esp_info(EspInfo(keys.esp_index, LOWEST_SPI)),
            write_solution(puzzle, j),
            parameter(Tag.HOST_ID, encode_host_id(identity.public)),
            *offer.answers,
            *echo_responses(r1),
        ]
        i2 = keys.initiator.add_mac(build(Header(PacketType.I2, identity.hit, r1.header.sender), parameters))
        covered = Packet(i2.header, i2.header_wire, tuple(i2.before(Tag.HIP_SIGNATURE))).encode()
        signature = algorithm_of(identity.public).to_bytes(2) + identity.sign(covered)
        return Answer(
            i2.adding(parameter(Tag.HIP_SIGNATURE, signature)).encode(), puzzle.difficulty, offer, keys
        )

    def check(self, r2: Packet, answer: Answer) -> None:
        answer.keys.responder.verify_mac(r2, answer.offer.host_id)
        if next(self._r2s) % _R2S_A_SIGNATURE == 0:
            verify_signature(r2, answer.offer.responder)

    def _offer_in(self, r1: Packet, local: PublicIdentity) -> _Offer:
        # The difficulty is signed too, but the rest of the puzzle is not.
        mark = r1[Tag.HIP_SIGNATURE_2] + r1[Tag.PUZZLE][:1]
        if offer := self._offers.get(mark):
            return offer
        responder = authenticate_sender(r1, r1[Tag.HOST_ID])
        choice = choose(r1, local, responder, self._policy)
        key = DhKey(choice.dh_group)
        answers = [
            key.parameter,
            write_list(Tag.HIP_CIPHER, [choice.cipher]),
            write_list(Tag.TRANSPORT_FORMAT_LIST, [Tag.ESP_TRANSFORM]),
            write_list(Tag.ESP_TRANSFORM, [choice.esp_cipher.suite]),
            *filter(None, [r1.find(Tag.R1_COUNTER)]),
        ]
        secret = key.agree(read_public_value(r1).value)
        if len(self._offers) >= _OFFERS_KEPT:
            self._offers.clear()
        offer = _Offer(
            responder, r1.parameter(Tag.HOST_ID), choice.cipher, choice.esp_cipher, secret, answers
        )
        self._offers[mark] = offer
        return offer
