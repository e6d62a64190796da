"""Every group and cipher, ML-KEM, and what is said when two hosts have nothing in common."""

from itertools import product

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from hipwan_hip import (
    Basis,
    DhGroup,
    EspCipher,
    Established,
    Failed,
    HipError,
    InstallInbound,
    InstallOutbound,
    KeyType,
    Notified,
    PacketType,
    Policy,
    PostQuantum,
    PrivateIdentity,
    Rekeyed,
    _kem,
    peek,
)
from hipwan_hip._diffie_hellman import DhKey
from hipwan_hip._modp import _PRIMES
from tests.hip import wire
from tests.hip.network import Network, identities, losing, policy

OFF, PREFER, REQUIRE = PostQuantum
KEY_SIZES = {
    "aes-256-gcm": (13, 36, 0),
    "aes-128-gcm": (13, 20, 0),
    "chacha20-poly1305": (45290, 36, 0),
    "aes-256-cbc": (9, 32, 32),
    "aes-128-cbc": (8, 16, 32),
}


def only(*ciphers):
    return {"policy": Policy().with_esp(map(EspCipher, ciphers))}


def refusal(net):
    net.a.connect()
    net.flush()
    assert not net.a.events(InstallInbound)
    (failed,), (notified,) = net.a.events(Failed), net.b.events(Notified)
    return failed.reason, notified.text


@pytest.mark.parametrize(("key_type", "group"), list(product(KeyType, DhGroup)))
def test_every_identity_and_group_completes_an_exchange_and_a_rekey_with_every_cipher(key_type, group):
    for cipher in EspCipher:
        narrow = {"policy": Policy(dh_groups=(group,), puzzle_difficulty=0).with_esp([cipher])}
        net = Network(*identities(key_type), a_options=narrow, b_options=policy(puzzle_difficulty=0))
        net.establish().b.rekey()
        net.run(5)
        net.assert_one_matching_pair()
        assert (net.b.events(Established)[0].esp_cipher, len(net.a.events(Rekeyed))) == (cipher, 1)
        for install in net.b.events(InstallOutbound):
            sa = install.sa
            assert (sa.suite, len(sa.encryption_key), len(sa.authentication_key)) == KEY_SIZES[cipher]
            assert (sa.cipher, install.basis) == (cipher, Basis(key_type, group, post_quantum=False))


@pytest.mark.parametrize(
    ("group", "offset"), [(DhGroup.MODP1536, 741804), (DhGroup.MODP2048, 124476), (DhGroup.MODP3072, 1690314)]
)
def test_modp_primes_follow_the_formula_of_rfc_3526(group, offset):
    bits, guard = int(group.label[4:]), 64
    one = 1 << bits - 130 + guard

    def arctan_of_one_over(x):
        return sum((-1) ** n * (one // x ** (2 * n + 1) // (2 * n + 1)) for n in range(bits // 4))

    pi = 16 * arctan_of_one_over(5) - 4 * arctan_of_one_over(239) >> guard
    assert _PRIMES[group] == 2**bits - 2 ** (bits - 64) - 1 + 2**64 * (pi + offset)


def test_modp_secret_is_the_power_at_full_length_and_trivial_values_are_refused():
    key, prime = DhKey(DhGroup.MODP1536), _PRIMES[DhGroup.MODP1536]
    public = int.from_bytes(key.parameter.contents[3:])
    short = next(x for x in range(2, 10**5) if pow(public, x, prime) < prime >> 8)
    assert key.agree(pow(2, short, prime).to_bytes(192)) == pow(public, short, prime).to_bytes(192)
    for value in (0, 1, prime - 1, prime):
        with pytest.raises(HipError, match="not in the group"):
            key.agree(value.to_bytes(192))


@pytest.mark.parametrize(
    ("ours", "theirs", "notice"),
    [
        (["chacha20-poly1305"], ["aes-256-gcm", "aes-128-gcm", "aes-128-cbc"], "NO_ESP_PROPOSAL_CHOSEN"),
        (["aes-128-gcm"], ["aes-256-gcm"], "NO_ESP_PROPOSAL_CHOSEN"),
    ],
)
def test_no_cipher_in_common_names_both_offers_and_tells_the_peer(ours, theirs, notice):
    reason = f"no cipher in common: the peer offers {', '.join(theirs)} and this host allows {ours[0]}"
    assert refusal(Network(a_options=only(*ours), b_options=only(*theirs))) == (reason, notice)


def test_no_group_in_common_tells_the_peer():
    net = Network(
        a_options=policy(dh_groups=(DhGroup.P521,)), b_options=policy(dh_groups=(DhGroup.MODP3072,))
    )
    assert refusal(net)[1] == "NO_DH_PROPOSAL_CHOSEN"


def test_an_initiator_refuses_an_identity_that_it_does_not_allow():
    reason, _ = refusal(Network(a_options=policy(identities=(KeyType.P384, KeyType.RSA))))
    assert reason == "no kind of identity in common: the peer offers p256 and this host allows p384, rsa"


def test_a_responder_refuses_an_identity_that_it_does_not_allow():
    assert refusal(Network(b_options=policy(identities=(KeyType.RSA,))))[1] == "UNSUPPORTED_HIT_SUITE"
    net = Network(b_options=policy(identities=(KeyType.P384,)))
    net.a.connect()
    net.b.perform([net.b.refuses(net.run_until(PacketType.I2), "p256").reply])
    net.flush()
    assert [each.text for each in net.a.events(Notified)] == ["BLOCKED_BY_POLICY"]


@pytest.mark.parametrize(("ours", "theirs"), list(product(PostQuantum, repeat=2)))
def test_post_quantum_follows_both_policies(ours, theirs):
    net = Network(a_options=policy(post_quantum=ours), b_options=policy(post_quantum=theirs))
    if {ours, theirs} == {OFF, REQUIRE}:
        reason, notice = refusal(net)
        assert ("requires post-quantum" in reason, notice) == (True, "BLOCKED_BY_POLICY")
        return
    net.establish()
    expected = [False] if OFF in (ours, theirs) else [True] if REQUIRE in (ours, theirs) else [False, True]
    for switch in net.switches:
        assert [each.basis.post_quantum for each in switch.events(InstallOutbound)] == expected
        assert len(switch.events(InstallInbound)) == len(expected)


@pytest.mark.parametrize(("stance", "forwards"), [(PREFER, True), (REQUIRE, False)])
def test_while_updates_are_blocked_only_prefer_forwards(stance, forwards):
    net = Network(a_options=policy(post_quantum=PREFER), b_options=policy(post_quantum=stance))
    net.a.connect()
    net.run(60, losing(PacketType.UPDATE))
    assert [switch.can_send() for switch in net.switches] == [forwards] * 2
    assert [bool(switch.inbound) for switch in net.switches] == [forwards] * 2
    net.run(20)
    assert net.a.events(InstallOutbound)[-1].basis.post_quantum


@pytest.mark.parametrize("kind", [PacketType.R1, PacketType.I2])
def test_the_post_quantum_offer_cannot_be_stripped(kind):
    net = Network.under(post_quantum=PREFER)
    net.a.connect()
    packet = net.run_until(kind)
    pairs = [pair for pair in wire.pairs_below(packet, 1 << 16) if pair[0] != wire.POST_QUANTUM]
    (net.a if kind is PacketType.R1 else net.b).refuses(wire.assemble(packet, pairs), "signature|MAC")


def test_without_ml_kem_prefer_does_without_and_require_says_why(monkeypatch):
    monkeypatch.setattr(_kem, "_mlkem", None)
    assert not Network.under(post_quantum=PREFER).establish().a.events(Rekeyed)
    assert "has no ML-KEM" in refusal(Network.under(post_quantum=REQUIRE))[0]


@pytest.mark.parametrize("group", [DhGroup.P384, DhGroup.MODP3072])
def test_every_update_fits_a_path_of_1280_bytes_even_with_the_longest_keys(group):
    longest = PrivateIdentity(rsa.generate_private_key(65537, 4096)) if group is DhGroup.MODP3072 else None
    options = policy(post_quantum=REQUIRE, dh_groups=(group,))
    net = Network(longest or identities(KeyType.P384)[0], identities(KeyType.P384)[1], options, options)
    net.establish().a.roam("2001:db8::7")
    net.run(5)
    net.b.roam("2001:db8::8")
    net.run(5)
    net.assert_one_matching_pair()
    sizes = [len(each.packet) for each in net.history if peek(each.packet).type is PacketType.UPDATE]
    assert 1280 - 8 < 40 + 8 + 4 + max(sizes) <= 1280


def test_the_pieces_of_an_update_may_come_in_any_order():
    net = Network.under(post_quantum=REQUIRE).establish()
    net.a.rekey()
    while net.wire:
        net.deliver(net.wire.pop())
    assert [len(switch.events(Rekeyed)) for switch in net.switches] == [2, 2]
