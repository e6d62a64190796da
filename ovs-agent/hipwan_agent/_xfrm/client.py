"""Reading and changing the kernel's SAs and policies."""

import errno
import os
import socket
from pathlib import Path

from pyroute2.netlink import NETLINK_XFRM, NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, nlmsg
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.nlsocket import NetlinkSocket

from hipwan_agent._xfrm import messages
from hipwan_agent._xfrm.messages import Message
from hipwan_agent._xfrm.records import Direction, Policy, Sa, SaUsage, Transform

# /proc/net is the main thread's view, and a network namespace belongs to a thread.
_STATISTICS = Path("/proc/thread-self/net/xfrm_stat")
_POLICY_OPTION = {socket.AF_INET: (socket.IPPROTO_IP, 17), socket.AF_INET6: (socket.IPPROTO_IPV6, 35)}


class Xfrm:
    """A netlink socket to XFRM. Calls block, and fail with `OSError`.

    Use it from one thread, which must not be running an event loop: from 0.9 on, pyroute2 runs its own.
    """

    def __init__(self) -> None:
        self._socket = NetlinkSocket(family=NETLINK_XFRM)
        self._socket.marshal.msg_map.update(messages.REPLIES)

    def close(self) -> None:
        self._socket.close()

    def add_sa(self, sa: Sa, transform: Transform, *, replay_window: int, lifetime: int = 0) -> None:
        """With a `lifetime`, the kernel deletes the SA after so many seconds."""
        self._request(messages.NEWSA, messages.new_sa(sa, transform, replay_window, lifetime))

    def delete_sa(self, sa: Sa) -> None:
        self._request(messages.DELSA, messages.sa_id(sa), harmless=errno.ESRCH)

    def sas(self) -> dict[Sa, SaUsage]:
        return dict(filter(None, map(messages.parse_sa, self._request(messages.GETSA, nlmsg(), NLM_F_DUMP))))

    def put_policy(self, policy: Policy) -> None:
        """Add a policy, or replace in one step the policy with its direction and selector."""
        self._request(messages.UPDPOLICY, messages.new_policy(policy))

    def delete_policy(self, policy: Policy) -> None:
        self._request(messages.DELPOLICY, messages.policy_id(policy), harmless=errno.ENOENT)

    def policies(self) -> set[Policy]:
        replies = self._request(messages.GETPOLICY, nlmsg(), NLM_F_DUMP)
        return set(filter(None, map(messages.parse_policy, replies)))

    def _request(
        self, kind: int, message: Message, flags: int = NLM_F_ACK, harmless: int = 0
    ) -> list[Message]:
        try:
            return list(self._socket.nlm_request(message, msg_type=kind, msg_flags=NLM_F_REQUEST | flags))
        except NetlinkError as error:
            code = error.code
        if code == harmless:
            return []
        # Raised out here so as not to chain pyroute2's error, whose frames hold the request and its key.
        raise OSError(code, os.strerror(code))


def exempt_from_policies(sock: socket.socket) -> None:
    """Let one socket send and receive in the clear, whatever the policies say."""
    for direction in Direction:
        sock.setsockopt(*_POLICY_OPTION[sock.family], messages.socket_exemption(sock.family, direction))


def statistics() -> dict[str, int] | None:
    """The namespace's error counters, or None from a kernel built without CONFIG_XFRM_STATISTICS."""
    try:
        lines = _STATISTICS.read_text().splitlines()
    except FileNotFoundError:
        return None
    return {name: int(count) for name, count in map(str.split, lines)}
