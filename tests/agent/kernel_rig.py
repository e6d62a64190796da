"""Network namespaces for the kernel back end's tests.

Each namespace belongs to a thread of the test process, and so does each stand-in for an agent. No second
interpreter has to start, which in the guest takes seconds, and no namespace outlives the tests.
"""

import asyncio
import ctypes
import fcntl
import os
import queue
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address
from pathlib import Path

from hipwan_agent._backends.interface import Peer
from hipwan_agent._backends.kernel import KernelBackend
from hipwan_agent._backends.kernel_socket import PID_FILE
from hipwan_agent._backends.userspace import UserspaceBackend
from hipwan_hip import EspCipher, SecurityAssociation
from tests.waiting import wait_until

PATIENCE = 30
_CLONE_NEWNET = 0x40000000


def peer(number):
    return Peer(number, IPv4Address("241.0.0.0") + number)


def fresh_sa(spi=None, cipher=EspCipher.AES_256_GCM):
    spi = spi or 1 << 31 | int.from_bytes(os.urandom(3))
    keys = map(os.urandom, (cipher.encryption_key_size, cipher.authentication_key_size))
    return SecurityAssociation(spi, cipher.suite, *keys)


def _unshare_network():
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    return threading.get_native_id()


class Namespace:
    """It and all that is opened in it end with `cleanup`, an ExitStack."""

    def __init__(self, cleanup):
        self.cleanup = cleanup
        self._thread = cleanup.enter_context(ThreadPoolExecutor(1))
        self.id = self.do(_unshare_network)

    def do(self, function, *arguments, **keywords):
        return self._thread.submit(function, *arguments, **keywords).result()

    def run(self, command, stdin=None):
        options = {"input": stdin, "text": True, "capture_output": True, "timeout": 2 * PATIENCE}
        done = self.do(subprocess.run, command.split(), **options)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    def ip(self, *commands):
        return self.run("ip -batch -", stdin="\n".join(commands))

    def sysctl(self, name, value):
        self.do(Path("/proc/sys", *name.split(".")).write_text, str(value))

    def socket(self, *arguments):
        opened = self.cleanup.enter_context(self.do(socket.socket, *arguments))
        opened.settimeout(PATIENCE)
        return opened

    def udp(self, address, port):
        opened = self.socket(socket.AF_INET6 if ":" in str(address) else socket.AF_INET, socket.SOCK_DGRAM)
        opened.bind((str(address), port))
        return opened

    def tap(self, interface):
        """A socket for every frame that `interface` sends or receives."""
        opened = self.socket(socket.AF_PACKET, socket.SOCK_RAW)
        opened.bind((interface, 0x0003))
        return opened


def drain(opened):
    """What a socket has received so far."""
    received = []
    opened.setblocking(False)
    try:
        while True:
            received.append(opened.recv(65535))
    except BlockingIOError:
        opened.settimeout(PATIENCE)
        return received


class Agent:
    """A KernelBackend on an event loop of its own, whose coroutines are called like functions."""

    _BACKEND, _PID_FILE = KernelBackend, PID_FILE

    def __init__(self, namespace, run_dir):
        self.run_dir = run_dir
        self.hip, self.strays = queue.Queue(), queue.Queue()
        self.backend = self._BACKEND(run_dir)
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever)
        namespace.do(self._thread.start)
        namespace.cleanup.callback(self._end)

    def __getattr__(self, name):
        return lambda *arguments: self.start(name, *arguments).result(2 * PATIENCE)

    def start(self, name, *arguments):
        return asyncio.run_coroutine_threadsafe(getattr(self.backend, name)(*arguments), self.loop)

    def attach(self):
        receivers = lambda *hip: self.hip.put(hip), lambda *stray: self.strays.put(stray)
        self.start("attach", *receivers).result(2 * PATIENCE)
        return self

    def holder(self):
        return int(wait_until((self.run_dir / self._PID_FILE).read_text, "the holder's process id"))

    def kill_holder(self):
        if self._holder_runs():
            os.kill(self.holder(), signal.SIGKILL)
            wait_until(lambda: not self._holder_runs(), "the holder to die")

    def _holder_runs(self):
        if not (self.run_dir / self._PID_FILE).exists():
            return False
        with (self.run_dir / self._PID_FILE).open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _end(self):
        self.detach()
        self.kill_holder()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class EngineAgent(Agent):
    """The same for the userspace back end, whose engine is its holder."""

    _BACKEND, _PID_FILE = UserspaceBackend, "engine.lock"
