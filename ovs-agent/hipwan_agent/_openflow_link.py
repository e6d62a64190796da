"""Open vSwitch's own connection to the controller. Its database may be on flash, so nothing is set twice."""

import os
from contextlib import suppress

from hipwan_agent._home import Home
from hipwan_agent._ovs import bridge
from hipwan_agent._ovs.database import transact


def renew_certificate(home: Home) -> None:
    """Enrolling again brings a new one, which Open vSwitch reads only if the key seems to be new too."""
    with suppress(OSError):
        if (written := home.certificate.stat().st_mtime_ns) != home.tls_key.stat().st_mtime_ns:
            os.utime(home.tls_key, ns=(written, written))


async def follow(target: str, *, metered: bool) -> None:
    """Lead it to the controller that the agent has found."""
    if (await transact(["get-controller", bridge.BRIDGE])).strip() != target:
        await bridge.point_at(target, metered=metered)
    elif metered:
        # It would take minutes to notice that its old connection is dead, or to try again.
        await bridge.reconnect()
