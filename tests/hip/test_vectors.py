"""Packets that others made: RFC 7401's appendix C, and captures of cutehip and hip-vpls.

Those two depart from the RFCs in places, so each test takes only the part that they get right.
"""

import hmac
import json
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

from hipwan_hip import EspCipher, HipCipher, HipError, PacketType, peek
from hipwan_hip._hit import HitSuite
from hipwan_hip._identity import decode_host_id
from hipwan_hip._keys import draw_keys, keymat
from hipwan_hip._packet import Tag, parse
from hipwan_hip._parameters import read_esp_info, read_list
from hipwan_hip._puzzle import read_solution
from hipwan_hip._signature import verify_signature
from hipwan_hip._sockets import checksum
from tests.hip.network import Network

VECTORS = Path(__file__).parents[2] / "../shared/vectors"
pytestmark = pytest.mark.skipif(not VECTORS.is_dir(), reason=f"the HIP test vectors are not in {VECTORS}")
CAPTURES = ["cutehip-rsa", "hip-vpls"]


def captured(name, protocol):
    with RawPcapReader(str(VECTORS / f"{name}.pcap")) as frames:
        packets = [(Ether(frame)[IP], frame[14:]) for frame, _ in frames]
    return [
        (ip_address(ip.src), ip_address(ip.dst), data[ip.ihl * 4 : ip.len])
        for ip, data in packets
        if ip.proto == protocol
    ]


def exchange(name):
    """I1, R1, I2 and R2, with their checksums zeroed."""
    return [packet[:4] + bytes(2) + packet[6:] for _, _, packet in captured(name, 139)]


@pytest.mark.parametrize("example", ["C1_ipv6", "C2_ipv4"])
def test_checksums_of_appendix_c(example):
    examples = json.loads((VECTORS / "rfc7401-appendix-c.json").read_text())
    i1, case = bytes.fromhex(examples["i1_hex_checksum_zero"]), examples[example]
    assert checksum(ip_address(case["src"]), ip_address(case["dst"]), i1) == int(case["rfc"], 16)
    assert read_list(parse(i1), Tag.DH_GROUP_LIST) == [3, 4, 8]


@pytest.mark.parametrize("name", CAPTURES)
def test_captured_headers_and_checksums(name):
    assert [checksum(*each) for each in captured(name, 139)] == [0] * 4
    assert [peek(each).type.name for each in exchange(name)] == ["I1", "R1", "I2", "R2"]


@pytest.mark.parametrize(("name", "position"), [("cutehip-rsa", 1), ("cutehip-rsa", 2), ("hip-vpls", 1)])
def test_captured_hits_and_signatures(name, position):
    data = exchange(name)[position]
    packet = parse(data)
    identity = decode_host_id(packet[Tag.HOST_ID])
    assert identity.hit == packet.header.sender
    assert packet.encode() == data
    verify_signature(packet, identity)
    with pytest.raises(HipError, match="signature"):
        verify_signature(parse(data[:7] + b"\1" + data[8:]), identity)


def test_i2_with_parameters_out_of_order_is_refused():
    with pytest.raises(HipError, match="65 is out of order"):
        parse(exchange("hip-vpls")[2])


def test_captured_r1_is_answered_with_its_first_suite():
    r1, net = exchange("cutehip-rsa")[1], Network()
    net.b.hit = peek(r1).sender
    net.a.connect()
    install, _i2 = net.a.receive(r1[:24] + net.a.hit.packed + r1[40:])
    assert install.sa.cipher is EspCipher.AES_256_CBC


def test_captured_i1_is_answered_with_the_best_group_in_common():
    i1, net = exchange("cutehip-rsa")[0], Network()
    net.a.receive(i1[:24] + net.a.hit.packed + i1[40:])
    assert parse(net.take(PacketType.R1))[Tag.DIFFIE_HELLMAN][0] == 8


def test_keymat_authenticates_the_captured_i2_and_opens_its_esp():
    i2 = parse(exchange("cutehip-rsa")[2])
    secret = bytes.fromhex((VECTORS / "cutehip-rsa.dh-secret").read_text())
    puzzle, j = read_solution(i2, HitSuite.RSA)
    keys = draw_keys(secret, puzzle, j, HipCipher.AES_256_CBC, EspCipher.AES_256_CBC)
    assert keys.esp_index == read_esp_info(i2).keymat_index == 128
    keys.responder.verify_mac(i2)  # cutehip swaps the two MAC keys.

    # The initiator has the greater HIT here, so its AES-256-CBC and HMAC-SHA-256 keys come first.
    material = keymat(secret, puzzle, j, 192)[128:]
    assert keys.initiator.esp == material
    _, _, esp = captured("cutehip-rsa", 50)[0]
    assert hmac.digest(material[32:], esp[:-32], "sha256") == esp[-32:]
    plain = Cipher(algorithms.AES(material[:32]), modes.CBC(esp[8:24])).decryptor().update(esp[24:-32])
    assert plain[-2 - plain[-2] : -2] == bytes(range(1, plain[-2] + 1))
    assert plain[-1] == 58  # ICMPv6
