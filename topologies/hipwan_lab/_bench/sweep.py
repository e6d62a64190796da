"""Sends one UDP datagram to each address of a prefix, and prints how many left and in how many seconds.

It is run in a host, never imported: in the benchmark's own process it would hold up the other streams.
"""

import socket
import sys
import time
from contextlib import suppress
from ipaddress import IPv4Network

_DISCARD_PORT = 9


def main() -> None:
    addresses = [str(address) for address in IPv4Network(sys.argv[1]).hosts()]
    rate, sent = int(sys.argv[2]), 0
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        start = time.monotonic()
        for index, address in enumerate(addresses):
            if rate and (early := start + index / rate - time.monotonic()) > 0:
                time.sleep(early)
            with suppress(OSError):
                udp.sendto(b"", (address, _DISCARD_PORT))
                sent += 1
        sys.stdout.write(f"{sent} {time.monotonic() - start}\n")


if __name__ == "__main__":
    main()
