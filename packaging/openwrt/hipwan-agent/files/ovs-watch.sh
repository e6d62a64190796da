#!/bin/sh
# Runs the given command whenever a daemon of Open vSwitch has been killed.
#
# procd does not supervise them, and their own monitor restarts them after a crash but not after SIGKILL,
# which is what a lack of memory brings. One that is stopped on purpose removes its pid file, and stays stopped.

while sleep 1; do
	for daemon in ovsdb-server ovs-vswitchd; do
		read -r pid 2>/dev/null <"${OVS_RUNDIR:-/var/run/openvswitch}/$daemon.pid" || continue
		read -r name 2>/dev/null <"/proc/$pid/comm" || name=
		if [ "$name" != $daemon ]; then
			echo "$daemon has died; starting it again" >&2
			"$@"
		fi
	done
done
