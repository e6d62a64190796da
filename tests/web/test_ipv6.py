"""`hipwan serve` with its default listeners, on machines that are network namespaces of the test's own."""

import ctypes
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import click
import pytest

from hipwan_channel import EnrolmentToken
from hipwan_cli import _addresses
from tests.serving import HIPWAN, Device, Served
from tests.web.agent import connected

_CLONE_NEWNET = 0x40000000


class ServedEverywhere(Served):
    def command(self, *options):
        return [HIPWAN, "serve", "--json", "--data", str(self.data), *options]


def on_machine(setup, work):
    """A namespace belongs to the thread that made it, and to the processes which that starts."""

    def run():
        if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
            pytest.skip("making a network namespace needs root")
        subprocess.run(
            ["ip", "-batch", "-"], input="\n".join(["link set lo up", *setup]), text=True, check=True
        )
        work()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(run).result()


def test_dual_stack_machine_serves_both_families_and_shows_ipv4_as_ipv4(tmp_path):
    def work():
        with ServedEverywhere(tmp_path) as controller:
            controller.apply("switches: {ohio}")
            assert EnrolmentToken.parse(controller.token("ohio")).hosts == ("192.0.2.1", "2001:db8::1")
            reply = controller.enrol("ohio", device := Device())
            assert (
                f"as {device.identity.hit}, from 127.0.0.1"
                in controller.request("GET", "/api/v1/audit").body.decode()
            )
            for host in ("192.0.2.1", "2001:db8::1"):
                with connected(controller, device, reply, address=host, source=host, host=host):
                    assert controller.switch("ohio")["address"] == host
                socket.create_connection((host, controller.openflow_port)).close()

    addresses = ("192.0.2.1/32", "2001:db8::1/128 nodad", "2001:db8::dead/128 nodad preferred_lft 0")
    on_machine([f"address add dev lo {address}" for address in addresses], work)


def test_machine_without_ipv4_serves_its_own_commands(tmp_path):
    def work():
        with ServedEverywhere(tmp_path) as controller:
            assert controller.url == "https://[::1]:8443"
            assert "find this controller at 2001:db8::1\n" in controller.log
            assert controller.hipwan("status").returncode == 0

    on_machine(["address del 127.0.0.1/8 dev lo", "address add 2001:db8::1/128 dev lo nodad"], work)


def test_kernel_without_ipv6_listens_on_ipv4_and_refuses_the_rest(monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    assert _addresses.listening_address(":8443") == ("0.0.0.0", 8443)
    with pytest.raises(click.BadParameter, match="this machine has no IPv6"):
        _addresses.listening_address("[::]:8443")


@pytest.mark.parametrize(
    ("text", "name"), [("[2001:DB8:0::1]", "2001:db8::1"), ("::ffff:192.0.2.1", "192.0.2.1")]
)
def test_advertised_address_gets_its_usual_form(text, name):
    assert _addresses.advertised_name(text) == name
