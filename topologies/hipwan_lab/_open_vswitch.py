"""A switch's own Open vSwitch. As under Debian's units, a daemon that fails is started again 0.1 s later."""

from hipwan_lab._lab import Lab

_OPTIONS = "--pidfile --log-file -vconsole:off -vsyslog:off"
# The daemon is named in a variable, so that whoever looks for its process does not find this one too.
_KEEP = "cd /; until $DAEMON; do sleep 0.1; done"
_AWAIT = """
for _ in $(seq 2400); do
    "$@" >/dev/null 2>&1 && exit
    sleep 0.05
done
exec "$@"
"""


def start(lab: Lab, switch: str) -> None:
    if not (lab.disk(switch) / "conf.db").exists():
        lab.run(switch, ["ovsdb-tool", "create"])
    _keep(lab, switch, "ovsdb-server --remote=punix:db.sock", until="ovs-vsctl --no-wait init")
    _keep(lab, switch, "ovs-vswitchd", until="ovs-appctl version")


def _keep(lab: Lab, switch: str, daemon: str, *, until: str) -> None:
    lab.spawn(switch, ["env", f"DAEMON={daemon} {_OPTIONS}", "sh", "-c", _KEEP], "restarts.log")
    lab.run(switch, ["sh", "-c", _AWAIT, "sh", *until.split()])
