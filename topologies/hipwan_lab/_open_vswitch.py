"""A switch's own Open vSwitch."""

from hipwan_lab._lab import Lab

_START = """
[ -e "$OVS_DBDIR/conf.db" ] || ovsdb-tool create
ovsdb-server --remote="punix:$OVS_RUNDIR/db.sock" --pidfile --detach --log-file -vconsole:off -vsyslog:off
ovs-vsctl --no-wait init
ovs-vswitchd --pidfile --detach --log-file -vconsole:off -vsyslog:off
"""


def start(lab: Lab, switch: str) -> None:
    lab.run(switch, ["sh", "-ec", _START])
