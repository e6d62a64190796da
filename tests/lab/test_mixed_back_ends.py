"""A kernel switch and a userspace switch speak the same wire."""

import secrets

import pytest

from tests.lab.running import RunningLab
from tests.lab.traffic import Capture, frame, mac_of, send, transfer

NETWORK = """
switches: {east: {role: hub}, ohio: }
networks:
  plant: {kind: l2, ports: [{switch: [east, ohio], interface: lan0}]}
lab:
  datapath: {east: kernel, ohio: userspace}
  hosts:
    historian: {switch: east, interface: lan0, address: 198.18.0.4/24}
    plc: {switch: ohio, interface: lan0, address: 198.18.0.1/24}
"""


@pytest.mark.kernel
@pytest.mark.timeout(900)
def test_a_kernel_switch_and_a_userspace_switch_exchange_traffic(tmp_path):
    (file := tmp_path / "mixed.yaml").write_text(NETWORK)
    with RunningLab(file, "auto") as lab:
        assert (lab.switch("east")["datapath"], lab.switch("ohio")["datapath"]) == ("kernel", "userspace")
        for client, server, address in (
            ("plc", "historian", "198.18.0.4"),
            ("historian", "plc", "198.18.0.1"),
        ):
            sent, arrived = transfer(lab, client, server, address, 3)
            assert arrived == sent
            with Capture(lab, server) as capture:
                send(lab, client, full := frame(secrets.token_bytes(1500), mac_of(lab, client)))
                capture.wait_for(full)
