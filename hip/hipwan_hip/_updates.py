"""Carrying UPDATEs: numbering, acknowledging and recognising repeats (RFC 7401 §6.11, §6.12).

An UPDATE with an ML-KEM value is too long for one packet. It goes in several under one SEQ: the first has
all its other parameters, and each has a piece of the value, a MAC and a signature.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ._actions import Endpoint, Send
from ._agreement import Agreement
from ._error import HipError
from ._kem import KemValue, join_pieces, piece_offset, write_piece
from ._packet import Packet, PacketType, Parameter, Tag, parameter

# What a path of 1,280 bytes leaves after IPv6, UDP and the zero marker, in HIP's multiples of eight.
_LONGEST_PACKET = 1224
_LEAST_PIECE = 16
_MOST_PIECES = 8
_IDS = 1 << 32
_WINDOW = 64
_REPEAT_INTERVAL = 0.1


@dataclass(frozen=True)
class Update:
    """A whole UPDATE with a SEQ that is new."""

    id: int
    packet: Packet
    kem: KemValue | None


class Updates:
    def __init__(self) -> None:
        self._next_id = 0
        self._awaited_id = 0
        self._reply: Sequence[Send] = ()
        self._repeated_at = float("-inf")
        self._pieces_id = 0
        self._pieces: dict[int, Packet] = {}

    def compose(
        self, agreement: Agreement, to: Endpoint, parameters: Sequence[Parameter], kem: KemValue | None
    ) -> tuple[int, list[Send]]:
        """An Update ID and the packets that carry it."""
        seq = parameter(Tag.SEQ, self._next_id.to_bytes(4))
        contents, offset = [[seq, *parameters]], 0
        while kem and offset < len(kem.value):
            if offset:
                contents.append([seq])
            room = _LONGEST_PACKET - agreement.size_with(contents[-1])
            piece, offset = write_piece(kem, offset, max(room, _LEAST_PIECE))
            contents[-1].append(piece)
        packets = [agreement.send(PacketType.UPDATE, each, to=to) for each in contents]
        composed, self._next_id = self._next_id, (self._next_id + 1) % _IDS
        return composed, packets

    def is_repeat(self, packet: Packet) -> bool:
        """Refuses one that is neither new nor the last to have been answered."""
        seq = packet.find(Tag.SEQ)
        if not seq or len(seq.contents) != 4 or self._distance(update_id := _id_of(packet)) < _WINDOW:
            return False
        if self._reply and self._distance(update_id) == _IDS - 1:
            return True
        raise HipError(f"UPDATE {update_id} from {packet.header.sender} is a replay, or out of sequence")

    def repeat_reply(self, packet: Packet, now: float) -> Sequence[Send]:
        """It goes where the first reply went, so that a replay cannot aim it."""
        is_first_piece = not packet.find(Tag.KEM_PIECE) or not piece_offset(packet)
        if not is_first_piece or now < self._repeated_at + _REPEAT_INTERVAL:
            return ()
        self._repeated_at = now
        return self._reply

    def assemble(self, packet: Packet) -> Update | None:
        """Keeps a piece that does not complete its UPDATE."""
        update_id = _id_of(packet)
        if not packet.find(Tag.KEM_PIECE):
            return Update(update_id, packet, None)
        if self._pieces and self._distance(update_id) < self._distance(self._pieces_id):
            return None
        pieces = (self._pieces if update_id == self._pieces_id else {}) | {piece_offset(packet): packet}
        if len(pieces) > _MOST_PIECES:
            raise HipError(f"an UPDATE comes in more than {_MOST_PIECES} packets")
        if kem := join_pieces(pieces.values()):
            return Update(update_id, pieces[0], kem)
        self._pieces_id, self._pieces = update_id, pieces
        return None

    def answered(self, update: Update, reply: Sequence[Send]) -> None:
        self._awaited_id, self._reply, self._pieces = (update.id + 1) % _IDS, reply, {}
        self._repeated_at = float("-inf")

    def _distance(self, update_id: int) -> int:
        return (update_id - self._awaited_id) % _IDS


def write_ack(update: Update) -> Parameter:
    return parameter(Tag.ACK, update.id.to_bytes(4))


def read_acks(packet: Packet) -> list[int]:
    if not (found := packet.find(Tag.ACK)):
        return []
    if not found.contents or len(found.contents) % 4:
        raise HipError("ACK is empty or cut short")
    return [int.from_bytes(found.contents[start : start + 4]) for start in range(0, len(found.contents), 4)]


def _id_of(packet: Packet) -> int:
    if len(packet[Tag.SEQ]) != 4:
        raise HipError("SEQ has the wrong length")
    return int.from_bytes(packet[Tag.SEQ])
