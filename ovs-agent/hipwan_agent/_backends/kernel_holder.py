"""The process that keeps the ESP sockets open, and lends them to each agent that connects.

The kernel takes ESP out of UDP only while some process has such a socket open. This program runs as a
script, needs only the standard library, and inherits its descriptors: the lock that makes it the only
one, the socket that agents connect to, and an ESP socket for each IP version.
"""

import contextlib
import os
import select
import socket
import sys
from typing import NoReturn


def _lend(listener: socket.socket, esp: tuple[int, ...]) -> NoReturn:
    # Connections stay open, since their closing is how an agent learns that this process has died.
    agents: list[socket.socket] = []
    while True:
        for ready in select.select([listener, *agents], [], [])[0]:
            if ready is listener:
                with contextlib.suppress(OSError):
                    agents.append(listener.accept()[0])
                    socket.send_fds(agents[-1], [b"\0"], esp)
            else:
                agents.remove(ready)
                ready.close()


def _main(lock: int, listener: int, *esp: int) -> None:
    # The parent ends at once, so the agent has no child to reap and the holder belongs to init.
    if os.fork() == 0:
        os.ftruncate(lock, 0)
        os.write(lock, f"{os.getpid()}\n".encode())
        # Inherited numbers can be too high for select(), which is no trouble for a copy.
        _lend(socket.socket(fileno=listener).dup(), esp)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
