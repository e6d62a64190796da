"""The initiator's half of a base exchange: I1, R1 into I2, and R2 (RFC 7401 §6.6, §6.8, §6.10)."""

from dataclasses import dataclass

from ._actions import Endpoint, Send
from ._agreement import Agreement
from ._diffie_hellman import DhKey, read_public_value
from ._error import HipError
from ._hit import Hit
from ._identity import PublicIdentity, encode_host_id, suite_of
from ._kem import write_stance
from ._keys import draw_keys
from ._negotiation import choose
from ._notify import Notice, notifying
from ._packet import Header, Packet, PacketType, Parameter, Tag, build, parameter
from ._parameters import EspInfo, echo_responses, read_first_esp_info, write_esp_info, write_list
from ._policy import Policy
from ._puzzle import read_lifetime, read_puzzle, write_solution
from ._signature import authenticate_sender


@dataclass(frozen=True)
class Proposal:
    """An I2, and what it takes to check the R2."""

    i2: Send
    agreement: Agreement
    spi: int
    responder_host_id: Parameter
    generation: int

    def check_r2(self, r2: Packet) -> int:
        """Return the responder's SPI."""
        agreement = self.agreement
        agreement.verify(r2, self.responder_host_id)
        with notifying(agreement.local, agreement.peer.hit, agreement.remote, Notice.INVALID_SYNTAX):
            info = read_first_esp_info(r2)
            if info.keymat_index != agreement.keys.esp_index:
                raise HipError("R2 draws its ESP keys from another KEYMAT index than the I2")
        return info.spi


def make_i1(local: Hit, peer: Hit, remote: Endpoint, policy: Policy) -> Send:
    groups = write_list(Tag.DH_GROUP_LIST, policy.dh_groups)
    return Send(build(Header(PacketType.I1, local, peer), [groups]).encode(), remote)


def generation_of(r1: Packet) -> int:
    return int.from_bytes(counter.contents[4:]) if (counter := r1.find(Tag.R1_COUNTER)) else 0


def answer_r1(r1: Packet, local: PublicIdentity, remote: Endpoint, policy: Policy, spi: int) -> Proposal:
    peer = authenticate_sender(r1, r1[Tag.HOST_ID])
    puzzle = read_puzzle(r1, suite_of(peer))
    public = read_public_value(r1)
    choice = choose(r1, local, peer, policy)

    key = DhKey(choice.dh_group)
    secret = key.agree(public.value)
    j = puzzle.solve(read_lifetime(r1))
    agreement = Agreement(
        local=local,
        peer=peer,
        remote=remote,
        initiated=True,
        dh_group=choice.dh_group,
        peer_dh_value=public.value,
        cipher=choice.cipher,
        esp_cipher=choice.esp_cipher,
        post_quantum=choice.post_quantum,
        policy=policy,
        keys=draw_keys(secret, puzzle, j, choice.cipher, choice.esp_cipher),
    )
    parameters = [
        write_esp_info(EspInfo(agreement.keys.esp_index, spi)),
        write_solution(puzzle, j),
        key.parameter,
        write_list(Tag.HIP_CIPHER, [choice.cipher]),
        parameter(Tag.HOST_ID, encode_host_id(local)),
        write_list(Tag.TRANSPORT_FORMAT_LIST, [Tag.ESP_TRANSFORM]),
        write_list(Tag.ESP_TRANSFORM, [choice.esp_cipher.suite]),
        *write_stance(choice.post_quantum),
        *echo_responses(r1),
    ]
    if counter := r1.find(Tag.R1_COUNTER):
        parameters.append(counter)
    i2 = agreement.send(PacketType.I2, parameters)
    return Proposal(i2, agreement, spi, r1.parameter(Tag.HOST_ID), generation_of(r1))
