"""The two ends of a base exchange, written out from the RFCs."""

import hashlib
import os
import struct
from itertools import count

from cryptography.hazmat.primitives.asymmetric import ec

from hipwan_hip import PacketType
from tests.hip import wire

ESP, GCM, SPI = b"\x0f\xff", b"\0\0\0\x0d", 0x01020304


def dh_parameter(group, key):
    return struct.pack("!BH", group, key.key_size // 4) + wire.point(key.public_key())


def shared_secret(key, contents):
    size = key.key_size // 8
    assert len(contents) == 3 + int.from_bytes(contents[1:3]) == 3 + 2 * size
    x, y = int.from_bytes(contents[3 : 3 + size]), int.from_bytes(contents[3 + size :])
    return key.exchange(ec.ECDH(), ec.EllipticCurvePublicNumbers(x, y, key.curve).public_key())


def esp_info(index, spi, old=0):
    return struct.pack("!HHII", 0, index, old, spi)


class Initiator:
    """Plays `net.b` against the host at `net.a`, as far as the I2."""

    def __init__(self, net, index=None):
        self.net, self.rhash = net, wire.hash_name(net.a.identity)
        net.a.receive(wire.assemble(self.header(1), [(wire.DH_GROUP_LIST, bytes([3, 7, 8]))]))
        self.r1 = net.take(PacketType.R1)
        offer = wire.contents(self.r1)
        self.puzzle = offer[wire.PUZZLE]
        i, j = self.puzzle[4:], self.find_j(solving=True)
        self.key = key = ec.generate_private_key(ec.SECP384R1())
        secret = shared_secret(key, offer[wire.DIFFIE_HELLMAN])
        self.index = index or 2 * (32 + len(i))
        self.keys = wire.draw_keys(self.rhash, secret, i, j, (net.a.hit, net.b.hit), 32, index)
        self.fields = {
            wire.ESP_INFO: esp_info(self.index, SPI),
            wire.R1_COUNTER: offer[wire.R1_COUNTER],
            wire.SOLUTION: self.puzzle[:1] + b"\0" + self.puzzle[2:] + j,
            wire.DIFFIE_HELLMAN: dh_parameter(8, key),
            wire.HIP_CIPHER: b"\0\4",
            wire.HOST_ID: wire.host_id(net.b.identity, b"b.example"),
            wire.TRANSPORT_FORMAT_LIST: ESP,
            wire.ESP_TRANSFORM: GCM,
        }

    def find_j(self, solving):
        i, hits = self.puzzle[4:], (self.net.b.hit, self.net.a.hit)
        candidates = (number.to_bytes(len(i)) for number in count())
        return next(j for j in candidates if wire.solves(self.rhash, self.puzzle[0], i, *hits, j) == solving)

    def header(self, kind):
        return wire.header(kind, self.net.b.hit, self.net.a.hit)

    def protect(self, kind, fields, signer=None):
        pairs = sorted(pair for pair in fields.items() if pair[1] is not None)
        mac = wire.mac(
            wire.assemble(self.header(kind), pairs), self.keys[self.net.b.hit].integrity, self.rhash
        )
        packet = wire.assemble(self.header(kind), [*pairs, (wire.HIP_MAC, mac)])
        return wire.signed(packet, signer or self.net.b.identity)

    def i2(self, changes=(), signer=None):
        return self.protect(3, self.fields | dict(changes), signer)


class Responder:
    """Plays `net.b` for the host at `net.a`, offering that host's second choices."""

    def __init__(self, net):
        net.a.connect()
        self.net, self.i1 = net, net.take(PacketType.I1)
        self.rhash = wire.hash_name(net.b.identity)
        self.i = os.urandom(hashlib.new(self.rhash).digest_size)
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.fields = {
            wire.R1_COUNTER: b"rsvd" + (7).to_bytes(8),
            wire.PUZZLE: bytes([9, 37]) + b"op" + self.i,
            wire.DH_GROUP_LIST: bytes([10, 7, 8]),
            wire.DIFFIE_HELLMAN: dh_parameter(7, self.key),
            wire.HIP_CIPHER: b"\0\1\0\2\0\4",
            wire.HOST_ID: wire.host_id(net.b.identity, b"b.example"),
            wire.HIT_SUITE_LIST: b"\x10\x20\x30",
            wire.TRANSPORT_FORMAT_LIST: ESP,
            wire.ESP_TRANSFORM: b"\0\0\0\x07\0\x0d\0\x08",
        }

    def r1(self, changes=(), trailer=()):
        header = wire.header(2, self.net.b.hit, self.net.a.hit)
        packet = wire.assemble(header, sorted((self.fields | dict(changes)).items()))
        return wire.signed(packet, self.net.b.identity, trailer)

    def keys(self, i2):
        fields, hits = wire.contents(i2), (self.net.a.hit, self.net.b.hit)
        secret = shared_secret(self.key, fields[wire.DIFFIE_HELLMAN])
        return wire.draw_keys(self.rhash, secret, self.i, fields[wire.SOLUTION][-len(self.i) :], hits, 16)

    def r2(self, i2, info):
        packet = wire.assemble(wire.header(4, self.net.b.hit, self.net.a.hit), [(wire.ESP_INFO, info)])
        mac = wire.mac(packet, self.keys(i2)[self.net.b.hit].integrity, self.rhash, self.fields[wire.HOST_ID])
        packet = wire.assemble(packet, [(wire.ESP_INFO, info), (wire.HIP_MAC_2, mac)])
        return wire.signed(packet, self.net.b.identity)
