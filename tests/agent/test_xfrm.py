"""The netlink client, with `ip xfrm` as the witness."""

import logging
import traceback
from contextlib import ExitStack
from dataclasses import replace
from ipaddress import ip_address, ip_network

import pytest

from hipwan_agent._xfrm import Aead, Direction, Policy, Sa, Selector, Template, Xfrm
from hipwan_hip import Endpoint
from tests.agent.kernel_rig import Namespace

pytestmark = pytest.mark.kernel

SELECTOR = Selector(ip_network("241.0.0.1"), ip_network("241.0.0.2"), 4789)
GCM = Aead("rfc4106(gcm(aes))", bytes(range(1, 37)), 128)
SA = Sa(
    spi=0x01020304,
    reqid=7,
    source=Endpoint(ip_address("192.0.2.1"), 10500),
    destination=Endpoint(ip_address("192.0.2.2"), 40000),
    selector=SELECTOR,
)


@pytest.fixture
def box():
    with ExitStack() as cleanup:
        yield Namespace(cleanup)


@pytest.fixture
def xfrm(box):
    client = box.do(Xfrm)
    box.cleanup.callback(box.do, client.close)
    return client


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("source", "destination"), [("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2")]
)
def test_sa_is_what_ip_shows_and_reads_back(box, xfrm, source, destination):
    sa = replace(
        SA, source=Endpoint(ip_address(source), 10500), destination=Endpoint(ip_address(destination), 40000)
    )
    box.do(xfrm.add_sa, sa, GCM, replay_window=4096)

    shown = words(box.run("ip xfrm state"))
    assert f"src {source} dst {destination} proto esp spi 0x01020304 reqid 7 mode beet" in shown
    assert f"flag esn aead rfc4106(gcm(aes)) 0x{GCM.key.hex()} 128" in shown
    assert "encap type espinudp sport 10500 dport 40000" in shown
    assert "replay_window 4096, bitmap-length 128" in shown
    assert "sel src 241.0.0.1/32 dst 241.0.0.2/32 proto udp dport 4789" in shown
    assert list(box.do(xfrm.sas)) == [sa]

    box.do(xfrm.delete_sa, sa)
    box.do(xfrm.delete_sa, sa)
    assert box.run("ip xfrm state") == ""


def test_policy_is_what_ip_shows_and_is_replaced_in_place(box, xfrm):
    block = Policy(direction=Direction.OUT, selector=SELECTOR, priority=9, template=None)
    box.do(xfrm.put_policy, block)
    selected = "src 241.0.0.1/32 dst 241.0.0.2/32 proto udp dport 4789 dir out"
    assert f"{selected} action block priority 9" in words(box.run("ip xfrm policy"))

    template = Template(reqid=7, spi=SA.spi, source=SA.source.address, destination=SA.destination.address)
    protect = replace(block, template=template)
    box.do(xfrm.put_policy, protect)
    shown = words(box.run("ip xfrm policy"))
    assert f"{selected} priority 9" in shown
    assert "tmpl src 192.0.2.1 dst 192.0.2.2 proto esp spi 0x01020304 reqid 7 mode beet" in shown
    assert box.do(xfrm.policies) == {protect}

    box.do(xfrm.delete_policy, protect)
    box.do(xfrm.delete_policy, protect)
    assert box.run("ip xfrm policy") == ""


def test_dump_spans_many_datagrams(box, xfrm):
    sas = {replace(SA, spi=spi) for spi in range(0x1000, 0x1040)}
    for sa in sas:
        box.do(xfrm.add_sa, sa, GCM, replay_window=4096)
    assert set(box.do(xfrm.sas)) == sas


def test_refusal_reveals_no_key(box, xfrm, caplog):
    caplog.set_level(logging.DEBUG)
    box.do(xfrm.add_sa, SA, GCM, replay_window=32)
    with pytest.raises(FileExistsError) as refusal:
        box.do(xfrm.add_sa, SA, GCM, replay_window=32)
    told = caplog.text + "".join(traceback.format_exception(refusal.value)) + repr(GCM)
    assert GCM.key.hex() not in told
    assert repr(GCM.key)[2:-1] not in told
    assert refusal.value.__context__ is None
