"""The order of heavy work on the live loop, and the pace of exchanges."""

import asyncio
from ipaddress import IPv4Address, IPv6Address

import pytest

from hipwan_channel import Dial, Grant, HipReceived, InstallSa, SendHip, Tunnel
from hipwan_controller._live import turns
from hipwan_controller._live.keying import PacedKeyer
from hipwan_controller._live.turns import Turns, Work
from hipwan_hip import PacketType, PrivateIdentity, Signer, peek


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(turns, "_GIVING_WAY_FOR", 600)
    monkeypatch.setattr(turns, "_EXCHANGE_PATIENCE", 600)


def order_of(*works):
    async def run():
        done, line = [], Turns()

        async def do(work):
            await line.take(work)
            done.append(work)

        await asyncio.gather(*map(do, works))
        return done

    return asyncio.run(run())


async def rest():
    for _ in range(200):
        await asyncio.sleep(0)


def test_loop_goes_round_between_any_two_pieces_of_work():
    async def run():
        line, passes, seen = Turns(), [0], []

        async def do():
            await line.take(Work.PACKET)
            seen.append(passes[0])

        crowd = asyncio.gather(*(do() for _ in range(50)))
        while not crowd.done():
            passes[0] += 1
            await asyncio.sleep(0)
        return seen

    assert len(set(asyncio.run(run()))) == 50


def test_flood_of_packets_holds_up_no_plan_and_a_fleet_of_plans_no_hub():
    assert order_of(*[Work.PACKET] * 20, Work.PLAN).index(Work.PLAN) < 3
    assert order_of(*[Work.PLAN] * 20, Work.URGENT_PLAN).index(Work.URGENT_PLAN) < 3


@pytest.mark.parametrize("work", [Work.TIMER, Work.EXCHANGE])
def test_timers_and_new_exchanges_give_way_to_packets_but_not_for_ever(work, monkeypatch):
    works = [work] * 5 + [Work.PACKET] * 20
    assert order_of(*works)[-4:] == [work] * 4
    monkeypatch.setattr(turns, "_GIVING_WAY_FOR", 0)
    assert work not in order_of(*works)[-4:]


def test_peers_that_never_answer_give_up_their_places(monkeypatch):
    async def run():
        line = Turns()
        await asyncio.wait_for(asyncio.gather(*(line.admit_exchange() for _ in range(100))), 60)
        await asyncio.sleep(0.05)
        return line._exchanges._value

    monkeypatch.setattr(turns, "_EXCHANGE_PATIENCE", 0.001)
    assert asyncio.run(run()) == turns._EXCHANGES_AT_ONCE


class Switch:
    """Its packets wait in `outbox` until they are delivered."""

    def __init__(self, line):
        self.identity, self.outbox, self.keyed = PrivateIdentity.generate(), [], []
        self.keyer = PacedKeyer("s", self.identity.public, Grant(epoch=1), self._obey, line)

    def wire(self, *peers):
        lsi = IPv4Address("241.0.0.1")
        self.keyer.set_peers([Tunnel(peer="p", number=1, hit=hit, lsi=lsi, ofport=1) for hit in peers])

    async def dial(self, peer):
        await self.keyer.handle(Dial(peer=peer, address=IPv4Address("192.0.2.1"), port=10500))

    async def deliver(self, other):
        packets, self.outbox = self.outbox, []
        for packet in packets:
            await other.keyer.handle(HipReceived(packet=packet, address=IPv4Address("192.0.2.1"), port=10500))

    def _obey(self, keying):
        for order in keying.orders:
            if isinstance(order, SendHip):
                self.outbox.append(Signer(self.identity).sign(order.packet))
            elif isinstance(order, InstallSa) and not order.inbound:
                self.keyed.append(order)


def strangers(count):
    return [IPv6Address("2001:22::1") + n for n in range(count)]


def test_only_so_many_exchanges_run_at_once_and_a_peer_that_has_left_is_not_dialled(monkeypatch):
    async def run():
        spoke, peers = Switch(Turns()), strangers(6)
        spoke.wire(*peers)
        for peer in peers:
            await spoke.dial(peer)
        await rest()
        assert [peek(packet).receiver for packet in spoke.outbox] == peers[:2]
        finishes = [finish for _, finish in spoke.keyer._under_way.values()]
        spoke.wire(*peers[4:])
        for finish in finishes:
            finish()
        await rest()
        assert {peek(packet).receiver for packet in spoke.outbox[2:]} == set(peers[4:])

    monkeypatch.setattr(turns, "_EXCHANGES_AT_ONCE", 2)
    asyncio.run(run())


def test_dial_that_is_repeated_during_its_exchange_brings_no_second_one(monkeypatch):
    async def run():
        line = Turns()
        spoke, hub, sent = Switch(line), Switch(line), []
        spoke.wire(hub.identity.hit, *strangers(1))
        hub.wire(spoke.identity.hit)
        await spoke.dial(hub.identity.hit)
        await rest()
        await spoke.dial(hub.identity.hit)
        await spoke.dial(*strangers(1))
        for _ in range(6):
            sent += map(peek, spoke.outbox)
            await spoke.deliver(hub)
            await hub.deliver(spoke)
            await rest()
        return [header.receiver == hub.identity.hit for header in sent if header.type is PacketType.I1], spoke

    monkeypatch.setattr(turns, "_EXCHANGES_AT_ONCE", 1)
    to_hub, spoke = asyncio.run(run())
    assert (to_hub.count(True), to_hub[-1]) == (1, False)
    assert not spoke.keyed[-1].awaits_post_quantum
