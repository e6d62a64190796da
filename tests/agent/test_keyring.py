"""What the agent lets the owner of its keying do. The back end here only records what it is told."""

import asyncio
from ipaddress import IPv4Address

import pytest

from hipwan_agent._backends.interface import BackendError, InstalledSa
from hipwan_agent._keying import Keyring
from hipwan_agent._running_keys import KeyNotes
from hipwan_channel import Grant, HipReceived, InstallSa, Keying, Rekey, RemoveAllSas, SendHip, Terms, Tunnel
from hipwan_hip import Endpoint, Host, PrivateIdentity

OWN, PEER, STRANGER = (PrivateIdentity.generate() for _ in range(3))
THERE = Endpoint(IPv4Address("192.0.2.2"), 10500)


class Recorder:
    def __init__(self):
        self.done = []
        self.broken = False
        self.held = []

    async def sas(self):
        return self.held

    async def remove_inbound(self, _peer, spi):
        self.done.remove(spi)

    async def install_inbound(self, _peer, sa, _remote):
        if self.broken:
            raise BackendError("no room")
        self.done.append(sa.spi)

    async def install_outbound(self, _peer, sa, _remote):
        self.done.append(sa.spi)

    async def remove_all(self, _peer):
        self.done.clear()

    def send_hip(self, packet, _to):
        self.done.append(packet)


def i1(sender, receiver):
    (send,) = Host(sender.public).connect(receiver.hit, THERE, 0)
    return send.packet


def send(packet):
    return SendHip(packet=packet, address=THERE.address, port=THERE.port)


def install(spi, inbound=True):
    keys = {"suite": 13, "encryption_key": bytes(36), "authentication_key": b""}
    return InstallSa(peer=PEER.hit, inbound=inbound, spi=spi, address=THERE.address, port=THERE.port, **keys)


@pytest.fixture
def granted(tmp_path):
    backend, heard = Recorder(), []
    keyring = Keyring(OWN, backend, KeyNotes(tmp_path))
    keyring.set_peers(
        [Tunnel(peer="east", number=1, hit=PEER.hit, lsi=IPv4Address("241.0.0.1"), ofport=32769)]
    )
    asyncio.run(keyring.grant(heard.append))
    return keyring, backend, heard


def test_orders_of_an_older_epoch_are_void(granted):
    keyring, backend, heard = granted
    asyncio.run(keyring.grant(heard.append))
    old, new = (message for message in heard if isinstance(message, Grant))
    asyncio.run(keyring.carry_out(Keying(epoch=old.epoch, orders=(install(300),))))
    asyncio.run(keyring.carry_out(Keying(epoch=new.epoch, orders=(install(400),))))
    assert backend.done == [400]


def test_a_spoke_whose_sas_have_vanished_is_called_where_it_was_unless_they_were_dropped(granted):
    keyring, _, heard = granted

    def calls_after(order):
        epoch = [message for message in heard if isinstance(message, Grant)][-1].epoch
        asyncio.run(keyring.carry_out(Keying(epoch=epoch, orders=(order,))))
        heard.clear()
        asyncio.run(keyring.grant(heard.append))
        return [message for message in heard if isinstance(message, Rekey)]

    assert calls_after(install(300, inbound=False)) == [
        Rekey(peer=PEER.hit, address=THERE.address, port=10500)
    ]
    assert calls_after(RemoveAllSas(peer=PEER.hit)) == []


def test_a_new_owner_is_spared_the_sas_that_the_peer_has_left_behind(granted):
    keyring, backend, heard = granted
    oldest_first = [900, 300, 800, 400, 700, 500, 600, 350, 450]
    asyncio.run(keyring.carry_out(Keying(epoch=heard[0].epoch, orders=tuple(map(install, oldest_first)))))
    backend.held = [InstalledSa(1, True, spi, spi not in (350, 450), 0) for spi in sorted(oldest_first)]
    heard.clear()
    asyncio.run(keyring.grant(heard.append))
    assert backend.done == [400, 700, 500, 600, 350, 450]
    assert set(heard[0].sas[0].inbound) == set(backend.done)


def test_a_packet_never_leaves_after_the_install_before_it_failed(granted):
    keyring, backend, heard = granted
    backend.broken = True
    asyncio.run(keyring.carry_out(Keying(epoch=heard[0].epoch, orders=(install(300), send(i1(OWN, PEER))))))
    assert backend.done == []
    assert not keyring.has_owner


@pytest.mark.parametrize("packet", [i1(STRANGER, PEER), i1(OWN, STRANGER), b"sign this, please" * 8])
def test_only_its_own_hip_packets_to_a_peer_are_sent(granted, packet):
    keyring, backend, heard = granted
    asyncio.run(keyring.carry_out(Keying(epoch=heard[0].epoch, orders=(send(i1(OWN, PEER)), send(packet)))))
    assert backend.done == [i1(OWN, PEER)]


def test_strangers_are_not_relayed_and_peers_only_so_fast(granted):
    keyring, _, heard = granted
    for packet in (i1(STRANGER, OWN), i1(PEER, STRANGER), b"junk"):
        keyring.relay(packet, THERE)
    assert [type(message) for message in heard] == [Grant, Terms]
    packet = i1(PEER, OWN)
    for _ in range(2000):
        keyring.relay(packet, THERE)
    assert 2 <= sum(isinstance(message, HipReceived) for message in heard) < 1000


@pytest.mark.parametrize("sources", [1, 200])
def test_a_flood_in_a_peers_name_leaves_room_for_the_peer(granted, sources):
    keyring, _, heard = granted
    keyring.dial(PEER.hit, THERE)
    packet = i1(PEER, OWN)
    for number in range(2000):
        keyring.relay(packet, Endpoint(IPv4Address("198.51.100.1") + number % sources, 10500))
    assert keyring.throttle.refused > 1000
    keyring.relay(packet, THERE)
    assert heard[-1] == HipReceived(packet=packet, address=THERE.address, port=THERE.port)
