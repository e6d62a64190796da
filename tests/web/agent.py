"""Just enough of an agent to be online, to report and to answer."""

import json
import socket
import time
from contextlib import contextmanager
from ipaddress import ip_address

from hipwan_channel import VERSION, Datapath, Hello, Report, decode, encode


class Channel:
    def __init__(self, tls, lines):
        self._tls, self._lines = tls, lines

    def send(self, message):
        self._tls.sendall(encode(message) + b"\n")

    def report(self, **fields):
        self.send(Report(**fields))

    def next(self, kind):
        """The controller's next message of this class."""
        deadline = time.monotonic() + 60
        while json.loads(line := self._lines.readline())["type"] != kind.__name__:
            assert time.monotonic() < deadline, f"no {kind.__name__} came"
        return decode(kind, line)


@contextmanager
def connected(controller, device, reply, *, address="127.0.0.1", source="127.0.0.1", host="127.0.0.1"):
    """Call `host` from `source` as an enrolled switch, which says that it is at `address`."""
    hello = Hello(
        version=VERSION,
        software="9.8.7",
        hit=device.identity.hit,
        datapath_id=reply.datapath_id,
        datapath=Datapath.KERNEL,
        address=ip_address(address),
    )
    plain = socket.create_connection((host, reply.channel_port), timeout=60, source_address=(source, 0))
    with (
        device.tls(reply, controller.data).wrap_socket(plain, server_hostname=host) as tls,
        tls.makefile("rb") as lines,
    ):
        channel = Channel(tls, lines)
        channel.send(hello)
        assert json.loads(lines.readline())["type"] == "Welcome"
        yield channel


@contextmanager
def online(controller, device, reply):
    """Connect as an enrolled switch, and yield a function that sends a `Report` with the given fields."""
    with connected(controller, device, reply) as channel:
        yield channel.report
