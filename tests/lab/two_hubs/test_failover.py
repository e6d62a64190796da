"""Spokes leave a hub that fails, and return to it, with no controller and no frame twice."""

import secrets
from contextlib import ExitStack, contextmanager

import pytest

from tests.lab.running import PATIENCE
from tests.lab.traffic import Capture, Stream, frame, mac_of, reach, send, transfer
from tests.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

PLC, SCADA = "198.18.0.1", "198.18.0.2"


@contextmanager
def traffic(lab, hosts=("plc", "scada", "historian")):
    """Broadcasts from every site, and one-way traffic from every other site to a silent host behind ohio.

    Yields a function that waits until it all arrives. No frame may ever come twice, or come home.
    """
    silent = b"\x02" + secrets.token_bytes(5)
    with ExitStack() as stack:
        at = {host: stack.enter_context(Capture(lab, host)) for host in hosts}
        send(lab, "plc", hello := frame(secrets.token_bytes(16), silent))
        at["scada"].wait_for(hello)
        floods = {host: stack.enter_context(Stream(lab, host, rate=20)) for host in hosts}
        calls = {host: stack.enter_context(Stream(lab, host, silent, rate=20)) for host in hosts[1:]}

        def flows(*among):
            for host in among or hosts:
                floods[host].wait_until_at(*(at[other] for other in among or hosts if other != host))
                if host in calls:
                    calls[host].wait_until_at(at["plc"])

        flows()
        yield flows
    for host, stream in (*floods.items(), *calls.items()):
        assert stream.numbers(at[host]) == []
        for capture in at.values():
            assert len(stream.numbers(capture)) == len(set(stream.numbers(capture)))


def test_tcp_and_full_frames_cross_two_hubs_and_both_back_ends(plant):
    for client, server, address in (("plc", "scada", SCADA), ("scada", "plc", PLC)):
        sent, arrived = transfer(plant, client, server, address, 2)
        assert arrived == sent
        with Capture(plant, server) as capture:
            send(plant, client, full := frame(secrets.token_bytes(1500), mac_of(plant, client)))
            capture.wait_for(full)


@pytest.mark.parametrize("cut", [("ohio", "east"), ("east",)], ids=" ".join)
def test_a_spoke_moves_to_its_standby_and_back_without_a_controller(plant, cut):
    reachable = ("plc", "scada") if cut == ("east",) else ()
    with plant.without_controller(), traffic(plant) as flows:
        plant.command("cut", *cut)
        try:
            plant.await_hubs(ohio="west")
            flows(*reachable)
        finally:
            plant.command("heal", *cut)
        plant.await_hubs(ohio="east")
        flows()


@pytest.mark.parametrize("ends", [("ohio", "east"), ("east", "ohio")], ids=" to ".join)
def test_a_path_that_fails_in_one_direction_is_left_too(plant, ends):
    with Capture(plant, "plc") as plc, Capture(plant, "historian") as historian:
        with Stream(plant, "plc") as out, Stream(plant, "historian", mac_of(plant, "plc")) as back:
            plant.command("cut", *ends, "--one-way")
            try:
                plant.await_hubs(ohio="west")
                out.wait_until_at(historian)
                back.wait_until_at(plc)
            finally:
                plant.command("heal", *ends)
        assert out.numbers(plc) == []


def test_with_no_controller_either_hub_restores_service_and_a_rebooted_spoke_rejoins(plant):
    with plant.without_controller():
        try:
            plant.stop("east", "west", "ohio")
            plant.start("west", "ohio")
            reach(plant, "plc", SCADA)
            plant.stop("west")
            plant.start("east")
            reach(plant, "historian", SCADA)
            reach(plant, "plc", SCADA)
        finally:
            plant.start("east", "west", "ohio")


def test_the_controller_moves_the_spokes_off_a_hub_that_cannot_reach_the_other(plant):
    with traffic(plant) as flows:
        plant.command("cut", "east", "west")
        try:
            plant.await_hubs(ohio="east", idaho="east")
            flows()
            # It remembers, and does not send them back into the fault.
            logged = len(plant.log("controller", "controller.log"))
            with plant.without_controller():
                pass
            wait_until(lambda: all(s["online"] for s in plant.status()["switches"]), "the agents", PATIENCE)
            flows()
            assert plant.switch("idaho")["hubs"][0] == "east"
            assert "flows set" not in plant.log("controller", "controller.log")[logged:]
        finally:
            plant.command("heal", "east", "west")
        plant.await_hubs(ohio="east", idaho="west")
        flows()


def drain_while_scada_speaks(plant):
    """East hears of the drain first, and then of scada through west."""
    for switch in ("west", "idaho"):
        plant.command("cut", switch, "controller")
    try:
        plant.hipwan("drain", "west")
        wait_until(lambda: plant.switch("east")["revision"] == plant.status()["revision"], "east", PATIENCE)
        with Capture(plant, "plc") as plc:
            send(plant, "scada", hello := frame(secrets.token_bytes(16), mac_of(plant, "scada")))
            plc.wait_for(hello)
    finally:
        for switch in ("west", "idaho"):
            plant.command("heal", switch, "controller")
    plant.await_hubs(idaho="east")
    plant.settle()


@pytest.mark.parametrize("scada_speaks", [False, True], ids=["silent", "speaking"])
def test_a_drained_hub_can_be_stopped_without_losing_a_frame(plant, scada_speaks):
    try:
        if scada_speaks:
            drain_while_scada_speaks(plant)
        else:
            plant.hipwan("drain", "west")
        assert plant.switch("idaho")["active_hub"] == "east"
        plant.await_hubs(idaho="east")
        with Capture(plant, "scada") as scada, Stream(plant, "plc", mac_of(plant, "scada")) as stream:
            stream.wait_until_at(scada)
            plant.run("east", "ovs-appctl", "revalidator/wait")
            stream.wait_until_at(scada)
            plant.command("cut", "west")
            wait_until(lambda: plant.tunnel("east", "west") == "down", "the hub to be missed", PATIENCE)
            stream.wait_until_at(scada)
        # The direct path may overtake a frame that west has sent back.
        assert sorted(stream.numbers(scada)) == list(range(max(stream.numbers(scada)) + 1))
    finally:
        plant.command("heal", "west")
        plant.hipwan("drain", "west", "--undo")
