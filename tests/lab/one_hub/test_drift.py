"""What is changed on a switch by hand is put right and reported. Each switch of a test has its own faults."""

import json
import os
import socket

import pytest

from tests.lab.one_hub.drifting import SWITCHES, await_drift, dismiss_drift
from tests.lab.running import PATIENCE
from tests.lab.traffic import reach
from tests.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

HOSTS = ("198.18.0.2", "198.18.0.3", "198.18.0.4")
STATE = """
ovs-vsctl --bare --columns=fail_mode,protocols,stp_enable,other_config,sflow list Bridge
ovs-vsctl get Open_vSwitch . other_config
ovs-vsctl get-controller hipwan0
for port in $(ovs-vsctl list-ports hipwan0); do
    ovs-vsctl --bare --columns=name,type,options,ofport,bfd,error list Interface $port
done
ovs-ofctl -OOpenFlow14 dump-ports-desc hipwan0 | grep -c NO_ || true
ovs-ofctl -OOpenFlow14 dump-meters hipwan0 | grep . | sort
"""


@pytest.fixture
def meddled(demo):
    """The demo network, which must be as it was and carry traffic once the test is over."""

    def state():
        return {s: (demo.run(s, "sh", "-c", STATE), demo.planned_flows(s)) for s in SWITCHES}

    dismiss_drift(demo)
    before = state()
    yield demo
    for host in HOSTS:
        reach(demo, "plc", host)
    wait_until(lambda: state() == before, "every switch to be as it was", PATIENCE)
    dismiss_drift(demo)


def shell(lab, switch, *commands):
    lab.run(switch, "sh", "-ec", "\n".join(commands))


def hub_of(lab, spoke):
    (tunnel,) = lab.wiring(spoke)["tunnels"]
    return tunnel["number"]


def test_the_bridge_and_its_ports(meddled):
    tunnel = f"hipwan-t{hub_of(meddled, 'ohio')}"
    shell(
        meddled,
        "east",
        "ovs-vsctl set-fail-mode hipwan0 standalone -- del-controller hipwan0"
        " -- remove Open_vSwitch . other_config vlan-limit",
    )
    shell(
        meddled,
        "ohio",
        "ovs-ofctl -OOpenFlow14 mod-port hipwan0 lan0 no-forward",
        f"ovs-vsctl del-port {tunnel} -- add-port hipwan0 stray -- set Interface stray type=internal",
    )
    shell(meddled, "idaho", "ip link set lan0 down", f"ovs-vsctl set Interface {tunnel} bfd:enable=false")
    shell(meddled, "texas", "ovs-vsctl del-br hipwan0")
    await_drift(
        meddled,
        east=["the fail_mode setting", "the controller setting", "vlan-limit was changed"],
        ohio=[f"port {tunnel} was removed", "port stray was added", "port lan0 was reconfigured (NO_FWD)"],
        idaho=["port lan0 was set down", f"port {tunnel} was reconfigured (bfd)"],
        texas=["the bridge hipwan0 was deleted"],
    )
    assert [alarm["switch"] for alarm in meddled.alarms("drift")].count("texas") == 1


def test_flows_meters_and_sas(meddled):
    ofctl = "ovs-ofctl -OOpenFlow14"
    meter = meddled.run("idaho", *ofctl.split(), "dump-meters", "hipwan0").split("meter=")[1].split()[0]
    shell(
        meddled,
        "east",
        f"{ofctl} mod-flows hipwan0 table=40,actions=drop",
        f"{ofctl} del-flows hipwan0 table=110",
    )
    shell(meddled, "idaho", f"{ofctl} mod-meter hipwan0 meter={meter},pktps,band=type=drop,rate=1")
    shell(meddled, "texas", f"{ofctl} add-meter hipwan0 meter=65001,pktps,band=type=drop,rate=1")
    hub = hub_of(meddled, "ohio")
    if meddled.switch("ohio")["datapath"] == "kernel":
        shell(meddled, "ohio", "ip xfrm state flush")
        shell(meddled, "texas", "ip xfrm policy flush")
        more = {"texas": ["that block cleartext were removed", "an IPsec policy of the tunnel to east"]}
    else:
        sa = {"spi": 0x777, "suite": 13, "key": os.urandom(36).hex(), "address": "192.0.2.1", "port": 10500}
        tell_engine(meddled, "ohio", op="remove_all", peer=hub)
        tell_engine(meddled, "texas", op="install", peer=hub, inbound=True, **sa)
        tell_engine(meddled, "idaho", op="install", peer=hub, inbound=False, **sa)
        shell(meddled, "east", f"ip link delete hipwan-t{meddled.wiring('texas')['number']}")
        added = ["an SA was added to the tunnel to east"]
        more = {"texas": added, "idaho": added, "east": ["the tap of the tunnel to texas was deleted"]}
    await_drift(
        meddled,
        east=["flows were changed in table 40", "the loop guard's flows"],
        ohio=["an SA of the tunnel to east was removed"],
        idaho=[f"meter {meter} was changed"],
        texas=["meter 65001 was changed"],
    )
    await_drift(meddled, **more)
    if "idaho" in more:
        for switch in ("texas", "idaho"):
            assert 0x777 not in {sa["spi"] for sa in tell_engine(meddled, switch, op="status")["sas"]}


def tell_engine(lab, switch, **request):
    with socket.socket(socket.AF_UNIX) as engine, engine.makefile("rb") as replies:
        engine.connect(str(lab.lab.disk(switch) / "run/engine.sock"))
        engine.sendall(json.dumps(request).encode() + b"\n")
        reply = json.loads(replies.readline())
    assert "error" not in reply
    return reply
