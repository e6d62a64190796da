import copy
import json
from contextlib import contextmanager

import pytest

from hipwan_channel import WATCHED_COOKIE, LocalTable
from tests.lab.running import KERNEL_IS_LONG, PATIENCE, RunningLab
from tests.waiting import wait_until

HOSTS = {
    "historian": {"switch": "east", "interface": "lan0", "address": "198.18.0.4/24"},
    "plc": {"switch": "ohio", "interface": "lan0", "address": "198.18.0.1/24"},
    "scada": {"switch": "idaho", "interface": "lan0", "address": "198.18.0.2/24"},
    # These join a network only when a test says so. The last two share a LAN with both spokes.
    "camera": {"switch": "ohio", "interface": "lan1"},
    "recorder": {"switch": "idaho", "interface": "lan1"},
    "robot": {"switch": "ohio", "interface": "lan2", "address": "198.18.0.5/24"},
    "press": {"switch": "idaho", "interface": "lan2"},
}
INTENT = {
    # Far slower than the default, so that a busy machine causes no failover of its own.
    "defaults": {"detection": "3s", "hold_down": "2.5s"},
    "switches": {
        "east": {"role": "hub"},
        "west": {"role": "hub"},
        "ohio": {"hubs": ["east", "west"]},
        "idaho": {"hubs": ["west", "east"]},
    },
    "networks": {"plant": {"ports": [{"switch": s, "interface": "lan0"} for s in ("east", "ohio", "idaho")]}},
}
LAB = {"hosts": HOSTS, "cables": [["ohio/lan2", "idaho/lan2"]], "wan": {"delay": "10ms"}}


class Plant(RunningLab):
    """Two hubs, and two spokes that prefer different ones."""

    def __init__(self, folder, datapath):
        self._intent = copy.deepcopy(INTENT)
        lab = dict(LAB)
        if datapath == "kernel":
            self._intent["defaults"]["detection"] = "8s"
            # So that every scenario also crosses from one back end to the other.
            lab["datapath"] = {"idaho": "userspace"}
        (file := folder / "plant.json").write_text(json.dumps({**self._intent, "lab": lab}))
        super().__init__(file, datapath)

    def intent(self):
        return copy.deepcopy(self._intent)

    def change(self, *, ports=(), networks=None, switches=None, firewall=None, **plant):
        """Apply the usual intent, with more ports and keys in the network `plant`, and whatever else."""
        intent = self.intent()
        intent["networks"]["plant"]["ports"] += ports
        intent["networks"]["plant"] |= plant
        intent["networks"] |= networks or {}
        for name, keys in (switches or {}).items():
            intent["switches"].setdefault(name, {}).update(keys)
        self.apply(json.dumps(intent | ({"firewall": firewall} if firewall else {})))

    def active_hub(self, spoke):
        return (self.agent_status(spoke) or {}).get("active_hub")

    def await_hubs(self, **hubs):
        """Wait until these spokes have settled on these hubs, and listen to them."""

        def settled(spoke, hub):
            if self.active_hub(spoke) != hub:
                return False
            (port,) = (tunnel["ofport"] for tunnel in self.wiring(spoke)["tunnels"] if tunnel["peer"] == hub)
            own = "\n".join(self.flows(spoke, f"cookie={WATCHED_COOKIE}/-1"))
            return f"{port:#x}->" in own and f"table={LocalTable.DEAF:d}" not in own

        wait_until(lambda: all(settled(*pair) for pair in hubs.items()), f"the hubs {hubs}", PATIENCE)

    @contextmanager
    def without_controller(self):
        self.kill("controller", "hipwan serve")
        try:
            yield
        finally:
            self.start_controller()


@pytest.fixture(scope="package", params=KERNEL_IS_LONG)
def shared_plant(request, tmp_path_factory):
    with Plant(tmp_path_factory.mktemp("plant"), request.param) as lab:
        assert [lab.switch(name)["datapath"] for name in ("east", "ohio", "idaho")] == [
            *[request.param] * 2,
            "userspace",
        ]
        yield lab


@pytest.fixture
def plant(shared_plant):
    """Tests share the lab. Each finds it with the usual intent, and every spoke on its primary."""
    shared_plant.change()
    shared_plant.settle()
    shared_plant.await_hubs(ohio="east", idaho="west")
    return shared_plant
