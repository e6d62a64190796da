"""The responder's half of a base exchange: I1 into R1, and I2 into R2 (RFC 7401 §6.7, §6.9).

An I1 leaves no state about its sender. What is needed to judge the I2 travels in the puzzle:

    #I = serial | HMAC(the generation's secret, serial | #K | initiator's HIT, address and port)

The serial counts R1s. Whenever an association with a peer is made or closed, every serial issued so far
becomes void for that peer. That refuses a replayed I2, whose keys were installed before, and also an I2 that
was held up and is seen for the first time, which would displace a newer association.
"""

import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import TypeVar

from ._actions import Endpoint, Send
from ._agreement import Agreement
from ._diffie_hellman import DhKey, read_public_value
from ._error import HipError
from ._hit import Hit, HitSuite
from ._identity import KeyType, PublicIdentity, encode_host_id, suite_of
from ._kem import agree_on_stance, write_stance
from ._keys import SenderKeys, draw_keys
from ._load import Load
from ._negotiation import check_identity
from ._notify import Notice, notifying
from ._packet import Header, Packet, PacketType, Parameter, Tag, build, parameter
from ._parameters import (
    EspInfo,
    echo_responses,
    read_first_esp_info,
    read_list,
    read_transports,
    write_esp_info,
    write_list,
)
from ._policy import Policy
from ._puzzle import LIFETIME, Puzzle, read_solution, write_puzzle
from ._signature import authenticate_sender
from ._suites import DhGroup, EspCipher, PostQuantum

_SERIAL_SIZE = 8
# A generation ends early once it has to remember so many peers, and only the last two are honoured.
_PEERS_A_GENERATION = 4096
_Choice = TypeVar("_Choice", bound=IntEnum)


@dataclass(frozen=True)
class Acceptance:
    """A valid I2, and its R2."""

    r2: Send
    agreement: Agreement
    inbound_spi: int
    outbound_spi: int


@dataclass
class _Generation:
    """Offered for one puzzle lifetime, and honoured for a second (RFC 7401 §4.1.2)."""

    number: int
    born: float
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)
    dh_keys: dict[int, DhKey] = field(default_factory=dict)
    offers: dict[tuple[Policy, DhGroup], list[Parameter]] = field(default_factory=dict)
    """All of an R1 but its puzzle."""
    void_through: dict[Hit, int] = field(default_factory=dict)

    @property
    def counter(self) -> bytes:
        """The contents of R1_COUNTER."""
        return bytes(4) + self.number.to_bytes(8)

    @property
    def expiry(self) -> float:
        return self.born + 2 * LIFETIME


class Responder:
    def __init__(self, identity: PublicIdentity, load: Load, first_generation: int) -> None:
        self._identity = identity
        self._load = load
        self._suite = suite_of(identity)
        self._host_id = parameter(Tag.HOST_ID, encode_host_id(identity))
        self._generations: list[_Generation] = []
        self._next_generation = first_generation
        self._serial = 0

    def answer_i1(self, i1: Packet, source: Endpoint, policy: Policy, now: float) -> Send:
        initiator, wanted = i1.header.sender, read_list(i1, Tag.DH_GROUP_LIST)
        group = next((each for each in policy.dh_groups if each in wanted), policy.dh_groups[0])
        self._load.count_i1(source.address, policy, now)
        generation = self._offered_generation(now)
        if (offer := generation.offers.get((policy, group))) is None:
            offer = generation.offers[policy, group] = self._offer(generation, policy, group)
        self._serial += 1
        puzzle = self._puzzle(generation, self._serial, self._load.difficulty(policy), initiator, source)
        r1 = build(Header(PacketType.R1, self._identity.hit, initiator), [write_puzzle(puzzle), *offer])
        return Send(r1.encode(), source)

    def answer_i2(self, i2: Packet, source: Endpoint, policy: Policy, spi: int, now: float) -> Acceptance:
        """Check an I2, cheapest test first. This changes nothing: whoever acts on it calls `void_puzzles`."""
        generation = self._generation_of(i2, now)
        puzzle, j = read_solution(i2, self._suite)
        self._check_solution(generation, puzzle, j, source)
        self._load.count_i2(puzzle.i, policy, now)
        # Only a sender that has solved the puzzle is told why it is refused (§5.2.19).
        telling = partial(notifying, self._identity, puzzle.initiator, source)

        with telling(Notice.INVALID_HIP_CIPHER_CHOSEN):
            cipher = _chosen(i2, Tag.HIP_CIPHER, policy.ciphers)
        with telling(Notice.INVALID_ESP_TRANSFORM_CHOSEN):
            esp_cipher = EspCipher.agreed(_chosen(i2, Tag.ESP_TRANSFORM, policy.esp_suites), cipher)
            if read_transports(i2) != [Tag.ESP_TRANSFORM]:
                raise HipError("TRANSPORT_FORMAT_LIST in I2 does not choose ESP alone")
        public = read_public_value(i2)
        with telling(Notice.INVALID_DH_CHOSEN):
            if (key := generation.dh_keys.get(public.group)) is None or key.group not in policy.dh_groups:
                raise HipError(f"I2 uses Diffie-Hellman group {public.group}, which was not offered")
        secret = key.agree(public.value)  # A value outside the group gets no NOTIFY (§5.3.2).
        keys = draw_keys(secret, puzzle, j, cipher, esp_cipher)
        with telling(Notice.HIP_MAC_FAILED):
            keys.initiator.verify_mac(i2)
        with telling(Notice.AUTHENTICATION_FAILED):
            peer = authenticate_sender(i2, _host_id_of(i2, keys.initiator))
        with telling(Notice.INVALID_SYNTAX):  # This may be said only of an authentic packet.
            info = read_first_esp_info(i2)
            if info.keymat_index != keys.esp_index:
                keys = draw_keys(secret, puzzle, j, cipher, esp_cipher, info.keymat_index)
        with telling(Notice.BLOCKED_BY_POLICY):
            check_identity(peer, policy)
            post_quantum = agree_on_stance(policy.post_quantum, i2)
            if post_quantum is PostQuantum.OFF and i2.find(Tag.POST_QUANTUM):
                raise HipError("I2 takes post-quantum keys, which are not offered")

        agreement = Agreement(
            local=self._identity,
            peer=peer,
            remote=source,
            initiated=False,
            dh_group=key.group,
            peer_dh_value=public.value,
            cipher=cipher,
            esp_cipher=esp_cipher,
            post_quantum=post_quantum,
            policy=policy,
            keys=keys,
        )
        parameters = [write_esp_info(EspInfo(keys.esp_index, spi)), *echo_responses(i2)]
        return Acceptance(agreement.send(PacketType.R2, parameters, self._host_id), agreement, spi, info.spi)

    def void_puzzles(self, peer: Hit) -> None:
        """Refuse from now on every I2 from `peer` that answers an R1 already sent."""
        # The newest generation outlives every puzzle that this voids.
        if self._generations:
            self._generations[-1].void_through[peer] = self._serial

    def deadline(self) -> float | None:
        return self._generations[0].expiry if self._generations else None

    def expire(self, now: float) -> None:
        """Let go of old Diffie-Hellman keys, from which recorded traffic could be decrypted."""
        self._generations = [each for each in self._generations if now < each.expiry]

    def _offered_generation(self, now: float) -> _Generation:
        last = self._generations[-1] if self._generations else None
        if not last or now >= last.born + LIFETIME or len(last.void_through) >= _PEERS_A_GENERATION:
            self.expire(now)
            self._generations = [*self._generations[-1:], _Generation(self._next_generation, now)]
            self._next_generation += 1
        return self._generations[-1]

    def _offer(self, generation: _Generation, policy: Policy, group: DhGroup) -> list[Parameter]:
        if group not in generation.dh_keys:
            generation.dh_keys[group] = DhKey(group)
        suites = {HitSuite.RSA if each is KeyType.RSA else HitSuite.ECDSA for each in policy.identities}
        return [
            parameter(Tag.R1_COUNTER, generation.counter),
            write_list(Tag.DH_GROUP_LIST, policy.dh_groups),
            generation.dh_keys[group].parameter,
            write_list(Tag.HIP_CIPHER, policy.ciphers),
            self._host_id,
            write_list(Tag.HIT_SUITE_LIST, [suite << 4 for suite in HitSuite if suite in suites]),
            write_list(Tag.TRANSPORT_FORMAT_LIST, [Tag.ESP_TRANSFORM]),
            write_list(Tag.ESP_TRANSFORM, policy.esp_suites),
            *write_stance(policy.post_quantum),
        ]

    def _generation_of(self, i2: Packet, now: float) -> _Generation:
        counter = i2[Tag.R1_COUNTER]
        for generation in self._generations:
            if generation.counter == counter and now < generation.expiry:
                return generation
        raise HipError(f"I2 from {i2.header.sender} answers an R1 that has expired")

    def _puzzle(
        self, generation: _Generation, serial: int, k: int, initiator: Hit, source: Endpoint
    ) -> Puzzle:
        prefix = serial.to_bytes(_SERIAL_SIZE)
        bound = prefix + bytes([k]) + initiator.packed + source.address.packed + source.port.to_bytes(2)
        i = prefix + hmac.digest(generation.secret, bound, self._suite.hash.name)[_SERIAL_SIZE:]
        return Puzzle(self._suite, initiator, self._identity.hit, k, i)

    def _check_solution(self, generation: _Generation, claimed: Puzzle, j: bytes, source: Endpoint) -> None:
        initiator, serial = claimed.initiator, int.from_bytes(claimed.i[:_SERIAL_SIZE])
        issued = self._puzzle(generation, serial, claimed.difficulty, initiator, source)
        if not hmac.compare_digest(claimed.i, issued.i) or claimed != issued:
            raise HipError(f"I2 from {initiator} solves a puzzle that was not sent to {source}")
        if any(serial <= each.void_through.get(initiator, 0) for each in self._generations):
            raise HipError(f"I2 from {initiator} is a replay, or belongs to an older exchange")
        if not issued.is_solved_by(j):
            raise HipError(f"I2 from {initiator} does not solve its puzzle")


def _chosen(i2: Packet, tag: Tag, offered: Sequence[_Choice]) -> _Choice:
    numbers = read_list(i2, tag)
    for each in offered:
        if numbers == [each]:
            return each
    raise HipError(f"{tag.name} in I2 is not exactly one of those offered")


def _host_id_of(i2: Packet, keys: SenderKeys) -> bytes:
    if encrypted := i2.find(Tag.ENCRYPTED):
        for each in keys.decrypt(encrypted.contents):
            if each.tag == Tag.HOST_ID:
                return each.contents
    return i2[Tag.HOST_ID]
