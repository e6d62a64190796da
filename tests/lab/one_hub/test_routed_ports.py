"""The least that routing must do on each back end. `two_hubs/test_routing.py` has the rest."""

import json

import pytest

from tests.lab.datagrams import converse, error_for, nothing_waits, udp
from tests.lab.running import DEMO
from tests.lab.traffic import reach, transfer

pytestmark = pytest.mark.timeout(900)

PLC, SCADA = ("198.19.1.2", "2001:db8:1::2"), ("198.19.2.2", "2001:db8:2::2")


def test_the_same_ports_can_be_routed_under_an_ip_acl_and_bridged_again(demo):
    ports = [
        {"switch": switch, "interface": "lan0", "gateways": [f"198.19.{n}.1/24", f"2001:db8:{n}::1/64"]}
        for n, switch in enumerate(("ohio", "idaho"), 1)
    ]
    acl = {"rules": [{"action": "deny", "protocol": "udp", "port": 161}]}
    switches = {"east": {"role": "hub"}, "ohio": {}, "idaho": {}, "texas": {}}
    with (
        demo.routed_host("plc", f"{PLC[0]}/24", f"{PLC[1]}/64"),
        demo.routed_host("scada", f"{SCADA[0]}/24", f"{SCADA[1]}/64"),
    ):
        try:
            demo.apply(
                json.dumps(
                    {
                        "switches": switches,
                        "networks": {"plant": {"kind": "l3", "ports": ports, "ip_acl": acl}},
                    }
                )
            )
            for here, there in zip(PLC, SCADA, strict=True):
                with udp(demo, "scada", there, 161) as denied, udp(demo, "plc", here) as sender:
                    converse(demo, "plc", "scada", there)
                    sender.sendto(b"denied", denied.getsockname())
                    sent, arrived = transfer(demo, "plc", "scada", there, 1)
                    assert arrived == sent
                    assert nothing_waits(denied)
                assert error_for(demo, "plc", there, size=1450).mtu > 1280
                assert error_for(demo, "plc", there, ttl=2).sender == f"{there[:-1]}1"
        finally:
            demo.apply(DEMO.read_text())
    reach(demo, "plc", "198.18.0.2")
