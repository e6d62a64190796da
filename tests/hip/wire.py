"""The wire format written a second time, straight from the RFCs, sharing no code with `hipwan_hip`."""

import hashlib
import hmac
import io
import struct
from collections import namedtuple
from functools import cache

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import load_pem_private_key

ESP_INFO, R1_COUNTER, PUZZLE, SOLUTION, DH_GROUP_LIST, DIFFIE_HELLMAN = 65, 129, 257, 321, 511, 513
HIP_CIPHER, ENCRYPTED, HOST_ID, HIT_SUITE_LIST = 579, 641, 705, 715
ECHO_REQUEST_SIGNED, ECHO_RESPONSE_SIGNED, TRANSPORT_FORMAT_LIST, ESP_TRANSFORM = 897, 961, 2049, 4095
HIP_MAC, HIP_MAC_2, HIP_SIGNATURE_2, HIP_SIGNATURE = 61505, 61569, 61633, 61697
ECHO_RESPONSE_UNSIGNED, ECHO_REQUEST_UNSIGNED = 63425, 63661
LOCATOR_SET, SEQ, ACK, NOTIFICATION, POST_QUANTUM, KEM_PIECE = 193, 385, 449, 832, 44870, 44872

Parameter = namedtuple("Parameter", "tag contents start")
Keys = namedtuple("Keys", "encryption integrity esp")


def header(kind, sender, receiver):
    return bytes([59, 4, kind, 0x21, 0, 0, 0, 0]) + sender.packed + receiver.packed


def tlv(tag, contents):
    length = len(contents)
    return (struct.pack("!HH", tag, length) + contents).ljust(11 + length - (length + 3) % 8, b"\0")


def assemble(like, pairs):
    """A packet with the header of `like` and these (type, contents) pairs, in the order given."""
    packet = like[:40] + b"".join(tlv(*pair) for pair in pairs)
    return packet[:1] + bytes([(len(packet) - 8) // 8]) + packet[2:]


def parameters(packet):
    found, start = [], 40
    while start < len(packet):
        tag, length = struct.unpack_from("!HH", packet, start)
        found.append(Parameter(tag, packet[start + 4 : start + 4 + length], start))
        start += len(tlv(tag, found[-1].contents))
    return found


def contents(packet):
    return {each.tag: each.contents for each in parameters(packet)}


def pairs_below(packet, limit):
    return [(each.tag, each.contents) for each in parameters(packet) if each.tag < limit]


@cache
def private_key(identity):
    return load_pem_private_key(identity.to_pem(), None)


def is_rsa(identity):
    return isinstance(private_key(identity), rsa.RSAPrivateKey)


def hash_name(identity):
    return "sha256" if is_rsa(identity) else "sha384"


def point(public_key):
    numbers, size = public_key.public_numbers(), public_key.key_size // 8
    return numbers.x.to_bytes(size) + numbers.y.to_bytes(size)


def host_identity(identity):
    """RFC 7401 §5.2.9 and appendix B."""
    key = private_key(identity).public_key()
    if is_rsa(identity):
        return b"\x03\x01\x00\x01" + key.public_numbers().n.to_bytes(key.key_size // 8)
    return {256: b"\0\1", 384: b"\0\2"}[key.key_size] + point(key)


def host_id(identity, name=b""):
    encoded, domain = host_identity(identity), 1 << 12 | len(name) if name else 0
    return struct.pack("!HHH", len(encoded), domain, 5 if is_rsa(identity) else 7) + encoded + name


def signature_scope(packet):
    """RFC 7401 §6.4.2."""
    if packet[2] != 2:
        return HIP_SIGNATURE, assemble(packet, pairs_below(packet, HIP_SIGNATURE))
    pairs = [
        (tag, value[:2] + bytes(len(value[2:])) if tag == PUZZLE else value)
        for tag, value in pairs_below(packet, HIP_SIGNATURE_2)
    ]
    return HIP_SIGNATURE_2, assemble(packet[:24] + bytes(16), pairs)


def signed(packet, identity, trailer=()):
    key, (tag, scope) = private_key(identity), signature_scope(packet)
    if is_rsa(identity):
        value = b"\0\5" + key.sign(scope, padding.PSS(padding.MGF1(hashes.SHA256()), 20), hashes.SHA256())
    else:
        numbers = decode_dss_signature(key.sign(scope, ec.ECDSA(hashes.SHA384())))
        value = b"\0\7" + b"".join(each.to_bytes(key.key_size // 8) for each in numbers)
    return assemble(packet, [*pairs_below(packet, 1 << 16), (tag, value), *trailer])


def verify(packet, identity):
    key, (tag, scope) = private_key(identity).public_key(), signature_scope(packet)
    algorithm, value = contents(packet)[tag][:2], contents(packet)[tag][2:]
    if is_rsa(identity):
        assert algorithm == b"\0\5"
        key.verify(value, scope, padding.PSS(padding.MGF1(hashes.SHA256()), 32), hashes.SHA256())
    else:
        size = key.key_size // 8
        assert (algorithm, len(value)) == (b"\0\7", 2 * size)
        der = encode_dss_signature(int.from_bytes(value[:size]), int.from_bytes(value[size:]))
        key.verify(der, scope, ec.ECDSA(hashes.SHA384()))


def mac(packet, key, rhash, r1_host_id=None):
    """RFC 7401 §6.4.1: HIP_MAC, or HIP_MAC_2 if the responder's HOST_ID is given."""
    pairs = pairs_below(packet, HIP_MAC) + ([(HOST_ID, r1_host_id)] if r1_host_id else [])
    return hmac.digest(key, assemble(packet, pairs), rhash)


def solves(rhash, difficulty, i, initiator, responder, j):
    """RFC 7401 §6.3."""
    digest = hashlib.new(rhash, i + initiator.packed + responder.packed + j).digest()
    return f"{int.from_bytes(digest):b}".endswith("0" * difficulty)


def keymat(rhash, secret, i, j, hits):
    """RFC 5869 and RFC 7401 §6.5."""
    lesser, greater = sorted(hits)
    pseudorandom, block, stream = hmac.digest(i + j, secret, rhash), b"", b""
    for count in range(1, 16):
        block = hmac.digest(pseudorandom, block + lesser.packed + greater.packed + bytes([count]), rhash)
        stream += block
    return stream


def draw_keys(rhash, secret, i, j, hits, aes_size, esp_index=None):
    """RFC 7402 §7: each HIT's keys for what it sends."""
    lesser, greater = sorted(hits)
    stream = io.BytesIO(keymat(rhash, secret, i, j, hits))
    hip = {hit: (stream.read(aes_size), stream.read(len(i))) for hit in (greater, lesser)}
    if esp_index:
        stream.seek(esp_index)
    return {hit: Keys(*hip[hit], stream.read(aes_size + 4)) for hit in (greater, lesser)}
