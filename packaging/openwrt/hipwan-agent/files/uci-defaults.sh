#!/bin/sh
# Runs after each installation, and at the first boot of an image.

# Open vSwitch is installed switched off.
uci -q get openvswitch.ovs >/dev/null || uci set openvswitch.ovs=ovs
uci set openvswitch.ovs.disabled=0
uci commit openvswitch

# A rule that the operator has changed or disabled stays so.
if ! uci -q get firewall.hipwan >/dev/null; then
	uci batch <<-EOF
		set firewall.hipwan=rule
		set firewall.hipwan.name=Allow-hipwan
		set firewall.hipwan.src=wan
		set firewall.hipwan.proto=udp
		set firewall.hipwan.dest_port=10500
		set firewall.hipwan.target=ACCEPT
		commit firewall
	EOF
fi

# While booting, the firewall has no table yet, and starts later by itself.
if nft list table inet fw4 >/dev/null 2>&1; then /etc/init.d/firewall reload; fi
exit 0
