"""When an agent looks over its ports. What it does then is tested in the labs."""

import asyncio
from ipaddress import IPv4Address, IPv6Address
from types import SimpleNamespace

import pytest

from hipwan_agent import _ports
from hipwan_channel import PortFault


class Looks(_ports.Ports):
    count = 0

    async def _match(self, wiring):
        self.count += 1

    def after_repair(self):
        asyncio.run(self.repair())
        return self.count


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(_ports, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def ports(clock):
    ports = Looks(SimpleNamespace(wiring=object), None, None, IPv6Address("2001:22::1"))
    assert ports.after_repair() == 1
    return ports


def test_idle_switch_looks_only_twice_a_minute(ports, clock):
    clock.now += 29
    assert ports.after_repair() == 1
    clock.now += 2
    assert ports.after_repair() == 2


def test_change_of_a_link_or_of_the_controllers_address_brings_one_look(ports):
    ports.doubt()
    assert (ports.after_repair(), ports.after_repair()) == (2, 2)
    ports.lifelines["the controller's address"] = IPv4Address("192.0.2.1")
    assert (ports.after_repair(), ports.after_repair()) == (3, 3)


def test_faulty_port_is_looked_at_every_time(ports):
    ports.faults = (PortFault(interface="lan0", cause="there is no such interface"),)
    assert (ports.after_repair(), ports.after_repair()) == (2, 3)
