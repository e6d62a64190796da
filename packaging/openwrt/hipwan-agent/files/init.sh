#!/bin/sh /etc/rc.common
# rc.common reads these variables, and BusyBox allows descriptors above 9.
# shellcheck shell=dash disable=SC2034,SC3023

USE_PROCD=1
# After Open vSwitch, the firewall and the network.
START=90
STOP=10

RUN=/var/run/hipwan-agent

start_service() {
	local enabled token token_file log_json

	config_load hipwan
	config_get_bool enabled agent enabled 1
	config_get token agent token
	config_get token_file agent token_file /etc/hipwan-agent/token
	config_get_bool log_json agent log_json 0
	[ "$enabled" = 1 ] || return 0

	# In a file, since ps shows a command line and ubus an environment.
	if [ -n "$token" ]; then
		token_file=$RUN/token
		(umask 077 && mkdir -p $RUN && echo "$token" >"$token_file") || return 1
	fi

	# It is not running yet just after the installation. Its daemons must not inherit this script's lock.
	[ -e /var/run/openvswitch/ovs-vswitchd.pid ] || /etc/init.d/openvswitch start 1000>&-

	procd_open_instance agent
	procd_set_param command /usr/bin/hipwan-agent run --datapath kernel --token-file "$token_file"
	[ "$log_json" = 0 ] || procd_append_param command --json
	procd_set_param file /etc/config/hipwan
	# After a second, and for ever.
	procd_set_param respawn 3600 1 0
	procd_set_param term_timeout 15
	# Keys are in memory.
	procd_set_param limits core="0 0"
	procd_set_param stdout 1
	procd_set_param stderr 1
	procd_close_instance

	procd_open_instance ovs-watch
	procd_set_param command /usr/libexec/hipwan-ovs-watch /etc/init.d/openvswitch start
	procd_set_param respawn 3600 1 0
	procd_set_param stderr 1
	procd_close_instance
}

service_triggers() {
	procd_add_reload_trigger hipwan
}
