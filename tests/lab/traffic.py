"""Making traffic in a lab's nodes, and watching it."""

import ctypes
import hashlib
import itertools
import mmap
import random
import secrets
import select
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.lab.running import PATIENCE
from tests.waiting import wait_until

BROADCAST = b"\xff" * 6
EXPERIMENTAL = b"\x88\xb5"

_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_SOL_PACKET, _PACKET_STATISTICS, _PACKET_AUXDATA = 263, 6, 8
_AUXDATA = struct.Struct("IIIHHHH")
_TP_STATUS_COPY, _TP_STATUS_VLAN_VALID = 0x2, 0x10
_PACKET_RX_RING, _PACKET_COPY_THRESH, _PACKET_VERSION, _TPACKET_V2 = 5, 7, 10, 1
_SLOT, _SLOTS, _SLOTS_PER_BLOCK = 2048, 1 << 15, 16
_RING = struct.pack("IIII", _SLOT * _SLOTS_PER_BLOCK, _SLOTS // _SLOTS_PER_BLOCK, _SLOT, _SLOTS)
# tp_status, tp_snaplen and tp_mac of a tpacket2_hdr, and sll_pkttype of the address after it.
_SLOT_HEADER = struct.Struct("I4xIH28xB")


def mac_of(lab, host):
    with lab.socket(host, socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind(("eth0", 0))
        return raw.getsockname()[4]


def frame(payload, source, destination=BROADCAST, ethertype=EXPERIMENTAL, tags=()):
    tagged = b"".join(struct.pack("!HH", 0x8100, tci) for tci in tags)
    return (destination + source + tagged + ethertype + payload).ljust(60, b"\0")


def send(lab, host, *frames):
    with lab.socket(host, socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind(("eth0", 0))
        for each in frames:
            raw.send(each)


class _Background:
    def __enter__(self):
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(1)
        self._work = self._pool.submit(self._run)
        return self

    def __exit__(self, *_error):
        self._stopping.set()
        try:
            self._work.result()
        finally:
            self._pool.shutdown()
            self._socket.close()


class Capture(_Background):
    """Every frame that arrives at a node, whole and with its VLAN tag. It fails if it misses one."""

    def __init__(self, lab, node):
        self.frames = []
        self._socket = lab.socket(node, socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ETH_P_ALL))
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 64 << 20)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)

    def holding(self, marker):
        return [each for each in list(self.frames) if marker in each]

    def wait_for(self, marker):
        return wait_until(lambda: self.holding(marker), f"a frame that holds {marker[:60]}", PATIENCE)

    def _run(self):
        # It ends at the first lull, but steady traffic leaves none.
        pause, running_at = 0.05, time.monotonic()
        while (readable := select.select([self._socket], [], [], pause)[0]) or not self._stopping.is_set():
            if readable:
                self._take()
            if not self._stopping.is_set():
                running_at = time.monotonic()
            elif time.monotonic() > running_at + 0.5:
                pause = 0
        assert struct.unpack("II", self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1] == 0

    def _take(self):
        data, ancillary, _, address = self._socket.recvmsg(70000, 64)
        for _, _, auxdata in ancillary:
            status, *_, tci, tpid = _AUXDATA.unpack(auxdata)
            if status & _TP_STATUS_VLAN_VALID:
                data = data[:12] + struct.pack("!HH", tpid, tci) + data[12:]
        if address[2] != socket.PACKET_OUTGOING:
            self.frames.append(data)


class WanCapture(Capture):
    """The frames on the WAN, as they were when they crossed it.

    A plain packet socket queues a reference to memory that the receiving switch, being in the same kernel,
    then decrypts in place. Into a ring, the kernel copies each frame at once.
    """

    def __init__(self, lab):
        self.frames = []
        # Of no protocol until the ring is there, so that nothing is queued beside it.
        self._socket = lab.socket("wan", socket.AF_PACKET, socket.SOCK_RAW, 0)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 64 << 20)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_VERSION, _TPACKET_V2)
        # What is too long for a slot is queued whole. The kernel's ESP packets never are.
        self._socket.setsockopt(_SOL_PACKET, _PACKET_COPY_THRESH, 1)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_RX_RING, _RING)
        self._ring = mmap.mmap(self._socket.fileno(), _SLOT * _SLOTS)
        self._starts = itertools.cycle(range(0, len(self._ring), _SLOT))
        self._start = next(self._starts)
        every_interface = struct.pack("=H", socket.AF_PACKET) + _ETH_P_ALL.to_bytes(2) + bytes(16)
        assert ctypes.CDLL(None).bind(self._socket.fileno(), every_interface, len(every_interface)) == 0

    def __exit__(self, *error):
        with self._ring:
            super().__exit__(*error)

    def _take(self):
        status, length, offset, direction = _SLOT_HEADER.unpack_from(self._ring, self._start)
        if not status:
            return
        at = self._start + offset
        data = self._socket.recv(70000) if status & _TP_STATUS_COPY else self._ring[at : at + length]
        self._ring[self._start : self._start + 4] = bytes(4)
        self._start = next(self._starts)
        if direction != socket.PACKET_OUTGOING:
            self.frames.append(data)


class Pings(_Background):
    """Numbered echo requests at a steady rate, for as long as the block lasts."""

    def __init__(self, lab, host, address, rate=100, payload=b""):
        self.sent = 0
        self.answered = []
        self._target, self._interval, self._payload = (address, 0), 1 / rate, payload
        self._id = random.randrange(1 << 16)
        self._socket = lab.socket(host, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)

    def wait_for_answers(self, count=1):
        """Wait for answers to `count` pings that are sent from now on, and return the last number."""
        start = self.sent

        def fresh():
            return [number for number in list(self.answered) if number >= start]

        wait_until(lambda: len(fresh()) >= count, f"{count} answers from {self._target[0]}", PATIENCE)
        return max(fresh())

    def lost(self):
        """The pings that a later one has overtaken."""
        last = self.wait_for_answers(20)
        return sorted(set(range(last - 10)) - set(self.answered))

    def _run(self):
        due = time.monotonic()
        while not self._stopping.is_set():
            if select.select([self._socket], [], [], max(0, due - time.monotonic()))[0]:
                kind, ident, number = struct.unpack_from("!B3xH2xI", self._socket.recv(2048), 20)
                if (kind, ident) == (0, self._id):
                    self.answered.append(number)
            else:
                body = struct.pack("!HHI", self._id, self.sent & 0xFFFF, self.sent) + self._payload
                with suppress(OSError):
                    self._socket.sendto(b"\x08\0" + checksum(b"\x08\0" + body) + body, self._target)
                self.sent += 1
                due = max(due + self._interval, time.monotonic() - 1)


def reach(lab, host, address):
    with Pings(lab, host, address, rate=20) as pings:
        pings.wait_for_answers()


def checksum(data):
    return (-int.from_bytes(data + b"\0" * (len(data) % 2)) % 0xFFFF).to_bytes(2)


def transfer(lab, client, server, address, megabytes, block=None, port=0):
    """Send over TCP, and return the digests of what was sent and of what arrived."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    block = block or random.Random(0).randbytes(10**6 - 8)
    sent, arrived = hashlib.sha256(), hashlib.sha256()

    def receive(listener):
        with listener.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            while data := connection.recv(1 << 20):
                arrived.update(data)

    with lab.socket(server, family) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(PATIENCE)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen()
        receiving = pool.submit(receive, listener)
        with lab.socket(client, family) as connection:
            connection.settimeout(PATIENCE)
            connection.connect(listener.getsockname())
            for number in range(megabytes):
                sent.update(data := number.to_bytes(8) + block)
                connection.sendall(data)
        receiving.result()
    return sent.hexdigest(), arrived.hexdigest()


class Stream(_Background):
    """Numbered frames from one host, for as long as the block lasts."""

    def __init__(self, lab, host, destination=BROADCAST, rate=50, source=None, tags=()):
        self.marker = secrets.token_bytes(12)
        self.sent = 0
        self._head = frame(self.marker, source or mac_of(lab, host), destination, tags=tags)[
            : 26 + 4 * len(tags)
        ]
        self._interval = 1 / rate
        self._socket = lab.socket(host, socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.bind(("eth0", 0))

    def numbers(self, capture):
        return [int.from_bytes(each.partition(self.marker)[2][:4]) for each in capture.holding(self.marker)]

    def wait_until_at(self, *captures):
        """Wait until frames that are sent from now on arrive."""
        start = self.sent
        for capture in captures:
            wait_until(
                lambda c=capture: sum(n >= start for n in self.numbers(c)) >= 5, "the stream", PATIENCE
            )

    def _run(self):
        while not self._stopping.wait(self._interval):
            with suppress(OSError):
                self._socket.send((self._head + self.sent.to_bytes(4)).ljust(64, b"\0"))
            self.sent += 1


def delivered(lab, sender, receiver, *frames, then):
    """Send the frames and last `then`, which must arrive, and return which of the frames have."""
    with Capture(lab, receiver) as capture:
        send(lab, sender, *frames, then)
        capture.wait_for(then[-30:])
    return [bool(capture.holding(each[-30:])) for each in frames]


def unique(source, destination=BROADCAST, **details):
    return frame(secrets.token_bytes(46), source, destination, **details)
