"""A real controller in the test's process, and callers that speak the channel to it over TLS."""

import json
import shutil
import socket
import time
from contextlib import ExitStack
from datetime import timedelta
from ipaddress import ip_address

from hipwan_channel import VERSION, Configure, Configured, Datapath, Hello, decode, encode
from hipwan_controller.service import Controller
from tests.in_process import settings_in
from tests.serving import Device
from tests.waiting import wait_until

PLANT = """
switches: {east: {role: hub, endpoint: east.example.net}, ohio: {}, idaho: {}}
networks: {plant: {ports: [{switch: [east, ohio, idaho], interface: lan0}]}}
"""


class Caller:
    def __init__(self, tls):
        self._tls, self._lines = tls, tls.makefile("rb")

    def send(self, message):
        self._tls.sendall((message if isinstance(message, bytes) else encode(message)) + b"\n")

    def read(self):
        return json.loads(self._lines.readline())

    def next(self, kind):
        deadline = time.monotonic() + 60
        while (message := self.read())["type"] != kind.__name__:
            assert time.monotonic() < deadline, f"no {kind.__name__} came"
        return decode(kind, json.dumps(message).encode())

    def take_plan(self):
        order = self.next(Configure)
        self.send(Configured(serial=order.serial))
        return order

    def close(self):
        self._lines.close()
        self._tls.close()


class Site:
    def __init__(self, folder):
        self.data = folder / "data"
        self.switches = {}
        self._running = ExitStack()

    def __enter__(self):
        self.controller = self._running.enter_context(Controller(settings_in(self.data)))
        self.controller.start(1)
        return self

    def __exit__(self, *_error):
        self._running.close()

    def back_up(self):
        return shutil.copytree(self.data, self.data.with_name("backup"))

    def restart(self, backup=None):
        self.__exit__()
        if backup:
            shutil.rmtree(self.data)
            backup.rename(self.data)
        self.__enter__()

    def apply(self, text):
        self.controller.apply(text.encode(), "plant.yaml", author="admin")

    def enrol(self, *names):
        for name in names:
            device = self.switches[name][0] if name in self.switches else Device()
            token = self.controller.issue_token(name, timedelta(days=1), author="admin").token
            self.switches[name] = device, self.controller.enrol(device.request(token))

    def connect(self, name):
        device, reply = self.switches[name]
        plain = socket.create_connection(("127.0.0.1", self.controller.channel_port), timeout=60)
        caller = Caller(device.tls(reply, self.data).wrap_socket(plain, server_hostname="127.0.0.1"))
        self._running.callback(caller.close)
        return caller

    def call(self, name, address="192.0.2.1", version=VERSION, **fields):
        device, reply = self.switches[name]
        caller = self.connect(name)
        binding = {"hit": device.identity.hit, "datapath_id": reply.datapath_id, "datapath": Datapath.KERNEL}
        caller.send(Hello(version=version, software="1", address=ip_address(address), **binding, **fields))
        return caller

    def switch(self, name):
        return next(switch for switch in self.controller.status().switches if switch.name == name)

    def alarms(self, kind):
        async def raised(fleet):
            return [alarm for alarm in fleet.alarms.raised() if alarm.kind == kind]

        return self.controller._core.runtime.ask(raised)

    def await_alarm(self, kind):
        (alarm,) = wait_until(lambda: self.alarms(kind), f"an alarm of kind {kind}")
        return alarm
