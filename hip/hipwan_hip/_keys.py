"""The keys of an association: how they are drawn, and what they do to HIP packets.

RFC 7401 §6.5 and RFC 7402 §7 give the drawing, RFC 7401 §6.4.1 the MACs and §5.2.18 the encryption.
"""

import hmac
from dataclasses import dataclass, field, replace
from typing import TypeVar

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ._error import HipError
from ._hit import HitSuite
from ._packet import Packet, PacketType, Parameter, Tag, frame, parameter, parse_parameters
from ._puzzle import Puzzle
from ._suites import EspCipher, HipCipher

_T = TypeVar("_T")
_AES_BLOCK_SIZE = 16


@dataclass(frozen=True, slots=True)
class SenderKeys:
    """The keys for what one of the two hosts sends."""

    suite: HitSuite
    encryption: bytes = field(repr=False)
    integrity: bytes = field(repr=False)
    esp: bytes = field(repr=False)
    """The encryption key, and then any authentication key."""

    def add_mac(self, packet: Packet, *host_id: Parameter) -> Packet:
        """An R2's MAC also covers the HOST_ID of the R1, which is not sent again."""
        return packet.adding(parameter(_mac_tag(packet), self._mac(packet, host_id)))

    def verify_mac(self, packet: Packet, *host_id: Parameter) -> None:
        if not hmac.compare_digest(packet[_mac_tag(packet)], self._mac(packet, host_id)):
            raise HipError(f"{packet.header.type.name} from {packet.header.sender} has the wrong MAC")

    def decrypt(self, encrypted: bytes) -> tuple[Parameter, ...]:
        """The parameters inside an ENCRYPTED. Check the packet's MAC first."""
        iv, ciphertext = encrypted[4 : 4 + _AES_BLOCK_SIZE], encrypted[4 + _AES_BLOCK_SIZE :]
        if not ciphertext or len(ciphertext) % _AES_BLOCK_SIZE:
            raise HipError("ENCRYPTED does not hold whole blocks")
        decryptor = Cipher(algorithms.AES(self.encryption), modes.CBC(iv)).decryptor()
        plain = decryptor.update(ciphertext) + decryptor.finalize()
        # Parameters come in eights, and the RFC leaves open whether a full last block gets PKCS #5 padding.
        padding = next((each for size in (8, 16) if plain.endswith(each := bytes([size]) * size)), b"")
        return parse_parameters(plain.removesuffix(padding))

    def _mac(self, packet: Packet, host_id: tuple[Parameter, ...]) -> bytes:
        covered = frame(packet.header_wire, (*packet.before(_mac_tag(packet)), *host_id))
        return hmac.digest(self.integrity, covered, self.suite.hash.name)


@dataclass(frozen=True, slots=True)
class Keys:
    initiator: SenderKeys
    responder: SenderKeys
    esp_index: int
    puzzle: Puzzle
    j: bytes

    def with_new_esp(self, secret: bytes, esp: EspCipher) -> "Keys":
        """RFC 7402 §6.10: from the start of a new KEYMAT. The HIP keys stay."""
        size = _esp_size(esp)
        material = keymat(secret, self.puzzle, self.j, 2 * size)
        initiator, responder = _by_role(self.puzzle, material[:size], material[size:])
        return replace(
            self,
            initiator=replace(self.initiator, esp=initiator),
            responder=replace(self.responder, esp=responder),
        )


def keymat(secret: bytes, puzzle: Puzzle, j: bytes, length: int) -> bytes:
    hits = b"".join(sorted((puzzle.initiator.packed, puzzle.responder.packed)))
    return HKDF(puzzle.suite.hash, length, salt=puzzle.i + j, info=hits).derive(secret)


def draw_keys(
    secret: bytes, puzzle: Puzzle, j: bytes, cipher: HipCipher, esp: EspCipher, esp_index: int | None = None
) -> Keys:
    """The ESP keys start at `esp_index`, by default straight after the four HIP keys."""
    hash_size = puzzle.suite.hash.digest_size
    hip_size, esp_size = cipher.key_size + hash_size, _esp_size(esp)
    index = 2 * hip_size if esp_index is None else esp_index
    end = index + 2 * esp_size
    if index < 2 * hip_size or end > 255 * hash_size:  # RFC 5869 §2.3
        raise HipError(f"KEYMAT index {index} overlaps the HIP keys, or lies past the end")
    material = keymat(secret, puzzle, j, end)

    def sender(turn: int) -> SenderKeys:
        hip = material[turn * hip_size :][:hip_size]
        traffic = material[index + turn * esp_size :][:esp_size]
        return SenderKeys(puzzle.suite, hip[: cipher.key_size], hip[cipher.key_size :], traffic)

    return Keys(*_by_role(puzzle, sender(0), sender(1)), index, puzzle, j)


def _esp_size(esp: EspCipher) -> int:
    return esp.encryption_key_size + esp.authentication_key_size


def _by_role(puzzle: Puzzle, greater: _T, lesser: _T) -> tuple[_T, _T]:
    """The initiator's first. KEYMAT has that of the greater HIT first."""
    return (greater, lesser) if puzzle.initiator > puzzle.responder else (lesser, greater)


def _mac_tag(packet: Packet) -> Tag:
    return Tag.HIP_MAC_2 if packet.header.type is PacketType.R2 else Tag.HIP_MAC
