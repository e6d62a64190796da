"""Who keys a tunnel."""

import json
import re

from tests.lab.running import PATIENCE
from tests.lab.traffic import Pings, reach
from tests.waiting import wait_until

SCADA = "198.18.0.2"


def outbound(lab, switch):
    return {tunnel["outbound_spi"] for tunnel in (lab.agent_status(switch) or {"tunnels": []})["tunnels"]}


def test_with_edge_keying_the_controller_runs_no_exchange_and_changing_over_loses_nothing(plant):
    switches = ("east", "west", "ohio", "idaho")
    reach(plant, "plc", SCADA)
    before = outbound(plant, "ohio") | outbound(plant, "east")
    with Pings(plant, "plc", SCADA) as pings:
        plant.change(switches={name: {"keying": "edge"} for name in switches})
        assert {plant.agent_status(name)["keying"] for name in switches} == {"edge"}
        wait_until(
            lambda: before.isdisjoint(outbound(plant, "ohio") | outbound(plant, "east")), "new keys", PATIENCE
        )
        assert pings.lost() == []

    assert "keyed" in plant.log("controller", "controller.log")
    logged = len(plant.log("controller", "controller.log"))
    plant.stop("ohio")
    plant.start("ohio")
    plant.settle()
    reach(plant, "plc", SCADA)
    assert "keyed" not in plant.log("controller", "controller.log")[logged:]


def test_a_metered_spoke_comes_up_promptly_and_then_probes_slowly(plant):
    intent = plant.intent()
    del intent["defaults"]["detection"]
    for name, switch in intent["switches"].items():
        switch |= {"link": "metered"} if name == "ohio" else {"detection": "8s"}
    plant.apply(json.dumps(intent))
    plant.stop("ohio")
    plant.start("ohio")
    plant.settle()
    reach(plant, "plc", SCADA)

    def intervals():
        return set(re.findall(r"TX Interval: Approx (\d+)ms", plant.run("ohio", "ovs-appctl", "bfd/show")))

    wait_until(lambda: intervals() == {"20000"}, "the probes to slow down", PATIENCE)
