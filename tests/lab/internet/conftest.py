import copy
import json
import socket
from contextlib import contextmanager

import pytest

from tests.lab.running import KERNEL_IS_LONG, PATIENCE, RunningLab
from tests.waiting import wait_until

SITES = {"east": "scada", "ohio": "plc", "idaho": "hmi", "texas": "pump"}
ADDRESSES = {host: f"198.18.0.{number}" for number, host in enumerate(SITES.values(), 1)}
INTENT = {
    # So slow that no tunnel here is saved by dying and being dialled again.
    "defaults": {"detection": "120s", "keepalive": "1s"},
    "switches": {
        "east": {"role": "hub", "endpoint": "east.example.net:4500"},
        "ohio": {},
        "idaho": {"keying": "edge"},
        "texas": {},
    },
    "networks": {"plant": {"ports": [{"switch": list(SITES), "interface": "lan0"}]}},
}
LAB = {
    "hosts": {
        h: {"switch": s, "interface": "lan0", "address": f"{ADDRESSES[h]}/24"} for s, h in SITES.items()
    },
    "nat": {
        "office": ["east"],
        "home": ["ohio", "idaho"],
        "carrier": {"switches": ["texas"], "kind": "symmetric"},
    },
    "wan": {"delay": "5ms", "ip": "both", "mtu": 1280},
    # On the kernel back end, its tunnel then crosses from one back end to the other.
    "datapath": {"idaho": "userspace"},
}


class Internet(RunningLab):
    """A hub behind a port forward, two spokes behind one NAT and one behind a carrier's, on a narrow WAN."""

    def change(self, networks=None, **switches):
        intent = copy.deepcopy(INTENT)
        intent["networks"] |= networks or {}
        for name, keys in switches.items():
            intent["switches"][name] |= keys
        self.apply(json.dumps(intent))

    def facts_of(self, switch, peer="east"):
        tunnels = self.ask("GET", f"switches/{switch}/state")["tunnels"]
        return next(tunnel for tunnel in tunnels if tunnel["peer"] == peer)

    def await_facts(self, switch, **wanted):
        wait_until(lambda: wanted.items() <= self.facts_of(switch).items(), f"{switch}: {wanted}", PATIENCE)

    @contextmanager
    def connection(self, switch):
        """Yields a function that proves an open TCP connection to the hub's site both ways."""
        with self.socket("scada") as listener, self.socket(SITES[switch]) as near:
            listener.bind((ADDRESSES["scada"], 0))
            listener.listen()
            near.settimeout(PATIENCE)
            near.connect(listener.getsockname())
            with listener.accept()[0] as far:
                # Half the time that a tunnel takes to die.
                for end in (near, far):
                    end.settimeout(60)

                def converse(message=bytes(range(250)) * 20):
                    for sender, receiver in ((near, far), (far, near)):
                        sender.sendall(message)
                        with receiver.makefile("rb") as stream:
                            assert stream.read(len(message)) == message

                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                converse()
                yield converse


@pytest.fixture(scope="package", params=KERNEL_IS_LONG)
def shared_internet(request, tmp_path_factory):
    (file := tmp_path_factory.mktemp("internet") / "net.json").write_text(json.dumps({**INTENT, "lab": LAB}))
    with Internet(file, request.param) as lab:
        yield lab


@pytest.fixture
def internet(shared_internet):
    """Tests share the lab. Each finds the usual intent, and the switches wherever the last one left them."""
    shared_internet.change()
    shared_internet.settle()
    return shared_internet
