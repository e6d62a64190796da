"""Reading a fuzzer's bytes as changes to a real packet.

Keys and nonces differ from run to run, so an input says what to change and not what to send. Zeros, and the
end of the input, always mean "leave it as it is".
"""

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from hipwan_hip import PacketType
from hipwan_hip._packet import MAX_PACKET_SIZE, Tag
from tests.hip import wire

_TAGS, _TYPES = list(Tag), list(PacketType)
_PROTECTION = (wire.HIP_MAC, wire.HIP_MAC_2, wire.HIP_SIGNATURE_2, wire.HIP_SIGNATURE)
_MOST_EDITS = 3


class Choices:
    def __init__(self, data):
        self._data, self._offset = data, 0

    def __bool__(self):
        return self._offset < len(self._data)

    def take(self, size):
        self._offset += size
        return self._data[self._offset - size : self._offset].ljust(size, b"\0")

    def below(self, limit):
        return int.from_bytes(self.take(1 if limit <= 256 else 2)) % limit

    def among(self, options):
        return options[self.below(len(options))]

    def one_in(self, count):
        return self.below(count) == count - 1

    def noise(self):
        return self.take(self.below(24))


def _overwrite(contents, choices):
    # Lengths and numbers come first, and keys after.
    at, noise = choices.below(choices.among([8, len(contents) + 1])), choices.noise()
    return contents[:at] + noise[: len(contents[at:])] + contents[at + len(noise) :]


def _nudge(contents, choices):
    at, step = choices.below(choices.among([12, len(contents) + 1])), choices.among([1, -1, 2, 16, 64, 128])
    return contents[:at] + bytes((each + step) % 256 for each in contents[at : at + 1]) + contents[at + 1 :]


def _cut(contents, choices):
    return contents[: choices.below(choices.among([8, len(contents) + 1]))]


def _extend(contents, choices):
    return contents + choices.noise()


def _inflate(contents, choices):
    return contents + choices.take(1) * choices.below(MAX_PACKET_SIZE)


def _fill(contents, choices):
    at = choices.below(8)
    return contents[:at] + choices.among([b"\0", b"\xff"]) * len(contents[at:])


_CHANGES = [_overwrite, _nudge, _cut, _extend, _inflate, _fill]


def _encrypted(pair, keys, choices):
    plain = wire.tlv(*pair)
    if choices.one_in(2):
        plain = _overwrite(plain, choices)
    spare, iv = -len(plain) % 16, bytes(16)
    encryptor = Cipher(algorithms.AES(keys.encryption), modes.CBC(iv)).encryptor()
    return wire.ENCRYPTED, bytes(4) + iv + encryptor.update(plain + bytes([spare]) * spare)


def _edit(pairs, sample, samples, choices):
    position = choices.below(len(pairs))
    tag, contents = pair = pairs[position]
    match choices.among(["change"] * 4 + ["remove", "double", "retag", "add", "borrow", "swap", "encrypt"]):
        case "change":
            instead = [(tag, choices.among(_CHANGES)(contents, choices))]
        case "remove" if len(pairs) > 1:
            instead = []
        case "double":
            instead = [pair, pair]
        case "retag":
            instead = [(choices.among([choices.among(_TAGS), choices.below(1 << 16)]), contents)]
        case "add":
            instead = [pair, (choices.among(_TAGS), choices.noise())]
        case "borrow":
            instead = [pair, choices.among(_unprotected(choices.among(samples).packet))]
        case "swap":
            instead = [(tag, wire.contents(choices.among(samples).packet).get(tag, contents))]
        case "encrypt" if sample.keys:
            instead = [_encrypted(pair, sample.keys, choices)]
        case _:
            instead = [pair]
    return pairs[:position] + instead + pairs[position + 1 :]


def _unprotected(packet):
    return [(each.tag, each.contents) for each in wire.parameters(packet) if each.tag not in _PROTECTION]


def _protect(header, pairs, sample):
    """Raises ValueError if the packet gets too long for its length field."""

    def framed(*more):
        return wire.assemble(header, sorted([*pairs, *more], key=lambda pair: pair[0]))

    if header[2] == PacketType.I1:
        return framed()
    macs = []
    if keys := sample.keys:
        mac = wire.mac(framed(), keys.integrity, keys.suite.hash.name, sample.host_id)
        macs.append((wire.HIP_MAC_2 if header[2] == PacketType.R2 else wire.HIP_MAC, mac))
    signature = wire.parameters(wire.signed(framed(*macs), sample.identity))[-1]
    return framed(*macs, (signature.tag, signature.contents))


def mutant(samples, choices):
    """One of `samples`, changed. Most get a good MAC and signature, so that the change is what is judged."""
    sample = choices.among(samples) if choices.one_in(4) else samples[0]
    header, pairs = sample.packet[:40], _unprotected(sample.packet)
    for _ in range(choices.below(_MOST_EDITS + 1)):
        pairs = _edit(pairs, sample, samples, choices)
    if choices.one_in(16):
        header = header[:2] + bytes([choices.among(_TYPES)]) + header[3:]
    if choices.one_in(16):
        header = _nudge(header, choices)
    try:
        if choices.one_in(8):
            old = [(tag, value) for tag, value in wire.contents(sample.packet).items() if tag in _PROTECTION]
            packet = wire.assemble(header, pairs + old)
        else:
            packet = _protect(header, pairs, sample)
    except ValueError:
        packet = sample.packet + bytes(MAX_PACKET_SIZE)
    return damaged(packet, choices) if choices.one_in(8) else packet


def damaged(packet, choices):
    """With no regard for its structure."""
    return choices.among([_overwrite, _nudge, _cut, _extend])(packet, choices)
