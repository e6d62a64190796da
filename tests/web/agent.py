"""Just enough of an agent to be online and to report."""

import json
import socket
from contextlib import contextmanager
from ipaddress import ip_address

from hipwan_channel import VERSION, Datapath, Hello, Report, encode


@contextmanager
def online(controller, device, reply):
    """Connect as an enrolled switch, and yield a function that sends a `Report` with the given fields."""
    hello = Hello(
        version=VERSION,
        software="9.8.7",
        hit=device.identity.hit,
        datapath_id=reply.datapath_id,
        datapath=Datapath.KERNEL,
        address=ip_address("127.0.0.1"),
    )
    plain = socket.create_connection(("127.0.0.1", reply.channel_port), timeout=60)
    with device.tls(reply, controller.data).wrap_socket(plain, server_hostname="127.0.0.1") as channel:
        channel.sendall(encode(hello) + b"\n")
        with channel.makefile("rb") as answers:
            assert json.loads(answers.readline())["type"] == "Welcome"
        yield lambda **fields: channel.sendall(encode(Report(**fields)) + b"\n")
