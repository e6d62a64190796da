"""What is fuzzed, and what must hold. Any exception that leaves a target is a finding."""

from contextlib import suppress
from ipaddress import ip_address

from hipwan_hip import Endpoint, HipError, PacketType, Signer
from hipwan_hip._identity import decode_host_id
from hipwan_hip._packet import Tag, parse
from hipwan_hip._signature import verify_signature
from tests.hip import wire
from tests.hip.fuzzing.mutants import Choices, mutant
from tests.hip.fuzzing.scenes import identities, scenes
from tests.hip.network import snapshot

_ELSEWHERE = Endpoint(ip_address("198.51.100.7"), 40000)
_MOST_PACKETS = 4
_QUEUE = 8
_MOST_DELIVERIES = 200
_PAUSES = (0, 0, 0, 0, 0, 0.2, 11, 300)


def parser(data):
    try:
        packet = parse(data)
    except HipError:
        return
    assert data.startswith(packet.encode()), "the parser lost or invented bytes"
    if host_id := packet.find(Tag.HOST_ID):
        with suppress(HipError):
            decode_host_id(host_id.contents)


def signer(data):
    identity = identities()[0]
    try:
        signed = Signer(identity).sign(data)
    except HipError:
        return
    packet = parse(signed)
    assert packet.header.sender == identity.hit, "the Signer signed for another host"
    if packet.header.type is not PacketType.I1:
        verify_signature(packet, identity.public)


def host(data):
    """Returns, for each packet that the host was given, the error with which it refused it, or None."""
    choices = Choices(data)
    scene = choices.among(scenes())
    switch, refusals = scene.enter(), []
    while not refusals or (choices and len(refusals) < _MOST_PACKETS):
        packet = mutant(scene.samples, choices)
        source = _ELSEWHERE if choices.one_in(8) else scene.source
        switch.network.wait(choices.among(_PAUSES))
        refusals.append(_offer(switch, packet, source))
    if None in refusals and choices.one_in(4):
        _play_on(switch.network)
    return refusals


def _offer(switch, packet, source):
    before = snapshot(switch.host)
    try:
        actions = switch.host.receive(packet, source, switch.network.now)
    except HipError as error:
        refusal = error
    else:
        # Outside the `try`, since a HipError from the Signer is a finding.
        switch.perform(actions)
        return None
    assert snapshot(switch.host) == before, f"the host changed though it refused: {refusal}"
    if refusal.reply:
        switch.signer.sign(refusal.reply.packet)
    return refusal


def _play_on(net):
    """What a host has accepted may do its harm only in the next packet, or when a timer fires."""
    for _ in range(2):
        # A pause leaves a long queue of retransmissions.
        del net.wire[:-_QUEUE]
        for _ in range(_MOST_DELIVERIES):
            if not net.wire:
                break
            datagram = net.wire.pop(0)
            for switch in net.switches:
                if switch.endpoint == datagram.to:
                    _offer(switch, datagram.packet, datagram.source)
        assert not net.wire, "the hosts answer each other without end"
        net.wait(1)


# The host has the most to find, and so half of the values of an input's first byte.
_TARGETS = (host, parser, host, signer)


def fuzz(data):
    choices = Choices(data)
    choices.among(_TARGETS)(data[1:])


def unsigned(packet):
    return wire.assemble(packet, wire.pairs_below(packet, wire.HIP_SIGNATURE_2))


def seeds():
    """Inputs for `fuzz`: every recorded packet, for each target."""
    for number, scene in enumerate(scenes()):
        due = scene.samples[0]
        yield bytes([_TARGETS.index(host), number]) + bytes(6)
        yield bytes([_TARGETS.index(parser)]) + due.packet
        if due.identity is identities()[0]:
            yield bytes([_TARGETS.index(signer)]) + unsigned(due.packet)
