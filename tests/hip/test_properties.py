"""Whatever the network and the owners do, the hosts converge; whatever a packet holds, it does no harm."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hipwan_hip import (
    DhGroup,
    Established,
    HipError,
    KeyType,
    PacketType,
    Policy,
    PostQuantum,
    Rekeyed,
    RemoveInbound,
    State,
)
from tests.hip import wire
from tests.hip.network import Network, identities, policy, snapshot

CHEAP = {"policy": Policy(dh_groups=(DhGroup.P256,), puzzle_difficulty=1)}
repeatable = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

# A move listed more than once is chosen that much more often.
WIRE = ["deliver"] * 6 + [
    "drop",
    "repeat",
    "replay",
    "replay",
    "wait",
    "wait",
    "traffic",
    "connect",
    "connect",
]
OWNERS = [*WIRE, "move", "change_owner"]
REKEYS = [*WIRE[:-2], "deliver", "deliver", "rekey", "rekey", "rekey"]
EVERYTHING = [*OWNERS, "reboot", "close", "rekey", "rekey"]
stances = st.sampled_from(PostQuantum)


def network(stance):
    return Network.under(dh_groups=(DhGroup.P256,), puzzle_difficulty=1, post_quantum=stance)


def scripts(moves):
    return st.lists(st.tuples(st.sampled_from(moves), st.integers(0, 99)), min_size=15, max_size=60)


def play_on_wire(net, move, number):
    if move == "wait":
        net.wait([0.5, 0.5, 2, 8, 30][number % 5])
    elif move == "replay":
        net.deliver(net.history[number % len(net.history)])
    elif net.wire:
        position = number % len(net.wire)
        datagram = net.wire[position] if move == "repeat" else net.wire.pop(position)
        if move != "drop":
            net.deliver(datagram)


def play(net, move, number):
    switch = net.switches[number % 2]
    if move == "traffic":
        switch.send_traffic()
    elif move == "move":
        switch.connect(switch.endpoint)
        switch.connect()
    elif move in ("change_owner", "reboot"):
        getattr(switch, move)()
        switch.connect()
    elif move == "roam":
        net.a.roam(f"198.51.100.{number % 3}")
    elif move == "rebind":
        net.a.rebind(2000 + number % 3)
    elif move in ("connect", "close", "rekey"):
        getattr(switch, move)()
    else:
        play_on_wire(net, move, number)


def assert_converges(net):
    net.run(120)
    net.assert_one_matching_pair()
    ours, theirs = (switch.events(Established | Rekeyed)[-1] for switch in net.switches)
    assert (ours.inbound_spi, ours.outbound_spi) == (theirs.outbound_spi, theirs.inbound_spi)
    assert net.a.state is net.b.state is State.ESTABLISHED

    pair = (net.a.outbound, net.b.outbound)
    for datagram in list(net.history):
        net.deliver(datagram)
    net.run(20)
    assert (net.a.outbound, net.b.outbound) == pair
    net.assert_one_matching_pair()


@settings(repeatable, max_examples=80)
@given(scripts(WIRE))
def test_lost_repeated_reordered_and_crossed_packets_end_in_one_matching_pair(script):
    net = Network(a_options=CHEAP, b_options=CHEAP)
    net.a.connect()
    for move, number in script:
        play(net, move, number)
    assert_converges(net)


@settings(repeatable, max_examples=80)
@given(scripts([*OWNERS, "rekey", "rekey"]) | scripts(REKEYS), stances)
def test_running_tunnel_never_breaks_while_exchanges_and_rekeys_fail_and_owners_change(script, stance):
    net = network(stance).establish()
    for move, number in script:
        play(net, move, number)
        for switch in net.switches:
            assert switch.can_send(), switch.other.events(RemoveInbound)
    assert_converges(net)


@settings(repeatable, max_examples=80)
@given(scripts([*REKEYS, "roam", "rebind", "rebind"]), stances)
def test_moves_in_the_midst_of_anything_end_in_one_matching_pair_at_the_last_address(script, stance):
    net = network(stance).establish()
    for move, number in script:
        play(net, move, number)
        assert all(switch.can_send() for switch in net.switches)
    assert_converges(net)


@settings(repeatable, max_examples=80)
@given(scripts(EVERYTHING), stances)
def test_restarts_and_closes_still_end_in_one_matching_pair(script, stance):
    net = network(stance)
    net.b.connect()
    for move, number in script:
        play(net, move, number)
        assert max(len(switch.inbound) for switch in net.switches) <= 16
    if any(move == "close" for move, _ in script):
        net.run(60)
        net.a.connect()
    assert_converges(net)


def awaiting(kind, key_type=KeyType.P256):
    """A switch, and a packet of this type that it is about to accept."""
    net = Network(*identities(key_type), CHEAP, CHEAP)
    if kind in (PacketType.CLOSE, PacketType.CLOSE_ACK):
        net.establish().a.close()
    elif kind is PacketType.UPDATE:
        net.establish().a.rekey()
    elif kind is PacketType.NOTIFY:
        net = Network(*identities(key_type), policy(max_puzzle_difficulty=0), CHEAP)
        net.a.connect()
    else:
        net.a.connect()
    packet = net.run_until(kind)
    return net.a if kind in (PacketType.R1, PacketType.R2, PacketType.CLOSE_ACK) else net.b, packet


def unprotected(packet):
    """The offsets that RFC 7401 leaves open to change: the signature's padding, and an R1's Opaque and #I."""
    *_, signature = parameters = wire.parameters(packet)
    offsets = set(range(signature.start + 4 + len(signature.contents), len(packet)))
    for each in parameters:
        if each.tag == wire.PUZZLE:
            offsets.update(range(each.start + 6, each.start + 4 + len(each.contents)))
    return offsets


@pytest.mark.parametrize("key_type", [KeyType.P256, KeyType.RSA])
@pytest.mark.parametrize("kind", [each for each in PacketType if each is not PacketType.I1])
def test_every_protected_byte_matters(kind, key_type):
    switch, packet = awaiting(kind, key_type)
    before = snapshot(switch.host)
    for offset in set(range(len(packet))) - unprotected(packet):
        # Slowly enough that no limit on the load is what refuses it.
        switch.network.now += 0.06
        with pytest.raises(HipError):
            switch.receive(packet[:offset] + bytes([packet[offset] ^ 1 << offset % 8]) + packet[offset + 1 :])
    switch.network.now += 1
    for length in range(len(packet)):
        with pytest.raises(HipError):
            switch.receive(packet[:length])
    assert snapshot(switch.host) == before
    assert switch.receive(packet)


edits = st.tuples(
    st.sampled_from(["remove", "double", "cut", "extend", "overwrite", "retag"]),
    st.integers(0, 999),
    st.binary(max_size=12),
)


def edited(pairs, how, number, noise):
    position = number % len(pairs)
    tag, contents = pairs[position]
    at = number // len(pairs) % (len(contents) + 1)
    replacement = {
        "remove": [],
        "double": [(tag, contents)] * 2,
        "cut": [(tag, contents[:at])],
        "extend": [(tag, contents + noise)],
        "overwrite": [(tag, contents[:at] + noise + contents[at + len(noise) :])],
        "retag": [(int.from_bytes(noise[:2]), contents)],
    }[how]
    return pairs[:position] + replacement + pairs[position + 1 :]


@settings(repeatable, max_examples=300)
@given(st.sampled_from(PacketType), st.sampled_from([KeyType.P256, KeyType.RSA]), edits)
def test_malformed_parameters_raise_one_error_type_even_under_a_good_signature(kind, key_type, edit):
    switch, packet = awaiting(kind, key_type)
    pairs = [(each.tag, each.contents) for each in wire.parameters(packet) if each.tag < wire.HIP_SIGNATURE_2]
    mutant = wire.assemble(packet, edited(pairs, *edit))
    if kind is not PacketType.I1:
        mutant = wire.signed(mutant, switch.other.identity)
    before = snapshot(switch.host)
    try:
        actions = switch.host.receive(mutant, switch.other.endpoint, switch.network.now)
    except HipError:
        assert snapshot(switch.host) == before
    else:
        # Only these have no MAC. What the host makes of them must still be fit to sign.
        assert kind in (PacketType.I1, PacketType.R1, PacketType.NOTIFY) or edited(pairs, *edit) == pairs
        switch.perform(actions)
