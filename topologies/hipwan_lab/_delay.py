"""A delay line for kernels without netem: what is routed into a tun device comes back out of it later.

Run in the node `wan`, with the device's name and the delay in microseconds.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

_TUNSETIFF = 0x400454CA
_TUN_WITHOUT_HEADER = 0x1001
_MOST_IN_FLIGHT = 50_000
_BURST = 64


def main() -> None:
    device, delay = sys.argv[1], int(sys.argv[2]) / 1e6
    tun = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tun, _TUNSETIFF, struct.pack("16sH22x", device.encode(), _TUN_WITHOUT_HEADER))
    in_flight: deque[tuple[float, bytes]] = deque()
    while True:
        select.select([tun], [], [], max(0.0, in_flight[0][0] - time.monotonic()) if in_flight else None)
        now = time.monotonic()
        with suppress(BlockingIOError):
            for _ in range(_BURST):
                packet = os.read(tun, 2**16)
                if len(in_flight) < _MOST_IN_FLIGHT:
                    in_flight.append((now + delay, packet))
        while in_flight and in_flight[0][0] <= now:
            os.write(tun, in_flight.popleft()[1])


if __name__ == "__main__":
    main()
