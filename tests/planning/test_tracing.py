"""The agent's trace on both back ends, against a real Open vSwitch."""

from dataclasses import replace
from ipaddress import ip_address

import pytest

from hipwan_agent._ovs import trace
from hipwan_channel import Datapath, LocalTable, TracedFrame, TracedPacket
from hipwan_controller._pipeline.tables import Kind
from tests.planning.intents import planner_of
from tests.planning.open_vswitch import BRIDGE

INTENT = """
switches: {east: {role: hub}, ohio: {}, idaho: {}}
networks:
  plant:
    ports: [{switch: [east, ohio, idaho], interface: lan0, trunk: [20]}]
    ip_acl: {rules: [{action: deny, protocol: tcp, port: 23}]}
"""


@pytest.mark.parametrize("ends", [("198.18.0.1", "198.18.0.2"), ("2001:db8::1", "2001:db8::2")])
def test_a_hub_floods_a_spokes_tagged_frame_and_screens_its_own_lan(ovs, datapath, ends):
    plan = planner_of(INTENT).plan("east", datapath)
    wiring, (gate,) = plan.wiring, plan.wiring.gates
    idaho, ohio = wiring.tunnels
    ports = {gate.ofport: ["type=dummy"]}
    for tunnel in wiring.tunnels:
        vxlan = ["type=vxlan", f"options:remote_ip={tunnel.lsi}", f"options:local_ip={wiring.lsi}"]
        ports[tunnel.ofport] = [*vxlan, "options:key=flow"] if datapath is Datapath.KERNEL else ["type=dummy"]
    for port, columns in ports.items():
        name = f"p{port}"
        ovs.vsctl("--if-exists", "del-port", name)
        ovs.vsctl(
            "add-port", BRIDGE, name, "--", "set", "Interface", name, f"ofport_request={port}", *columns
        )
    # Leave encapsulation to the datapath, as with the kernel's.
    ovs.appctl("dpif/set-dp-features", BRIDGE, "tnl_push_pop", "false")
    ovs.program(plan.program)
    ovs.ofctl("add-flow", BRIDGE, f"table={LocalTable.GATES:d},actions=set_field:1->reg4")
    numbers, network = trace.port_numbers(ovs.appctl("dpif/show"), BRIDGE), gate.domain >> 12

    def outputs(port):
        packet = TracedPacket(src=ip_address(ends[0]), dst=ip_address(ends[1]), protocol=6, dst_port=port)
        frame = TracedFrame(
            ofport=ohio.ofport,
            src=b"\x02" * 6,
            dst=b"\x04" * 6,
            ethertype=0x0800 if packet.src.version == 4 else 0x86DD,
            packet=packet,
            tags=(20,),
            label=Kind.UP << 13 | network,
        )
        text = ovs.appctl("ofproto/trace", "ovs-dummy", *trace.arguments(frame, wiring, datapath, numbers))
        sent = trace.read(text, frame, wiring, datapath, numbers).outputs
        assert {replace(out, ofport=frame.ofport, label=frame.label) for out in sent} == {frame}, text
        return {(out.ofport, out.label) for out in sent}

    onward = (idaho.ofport, Kind.DOWN_FLOOD << 13 | network)
    assert outputs(502) == {onward, (gate.ofport, None)}
    assert outputs(23) == {onward}
    assert "cookie" not in ovs.ofctl("dump-flows", BRIDGE, f"table={LocalTable.PLACES:d}")
