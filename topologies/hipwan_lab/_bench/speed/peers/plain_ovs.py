"""The ceiling: Open vSwitch as hipwan's switches have it, with no tunnel and two flows."""

import shlex
import socket

from hipwan_lab._bench.speed.peers import buffers
from hipwan_lab._bench.speed.peers.peer import Peer, Site
from hipwan_lab._lab import Lab
from hipwan_lab._layout import UPLINK, WAN


class PlainOvs(Peer):
    name = "plain-ovs"
    programs = ("ovs-vswitchd", "ovsdb-server")
    source = "apt install openvswitch-switch"

    def deploy(self, lab: Lab, model: str) -> None:
        super().deploy(lab, model)
        if size := buffers.largest(lab, model, "ovs-vswitchd", socket.AF_PACKET):
            for end in self.ends:
                buffers.enlarge(lab, end.edge, "ovs-vswitchd", socket.AF_PACKET, size)
            self.settings += f", buffers of {size >> 10} KiB"

    def _add_gateway(self, lab: Lab, site: Site) -> None:
        """The edge only switches, so the hosts' gateway is the WAN's router."""
        lab.ip(WAN, [f"address add {site.gateway}/24 dev {lab.layout.downlink(site.edge)}"])

    def _prepare(self, lab: Lab, model: str, near: Site, far: Site) -> None:
        self._tuning = lab.run(model, ["ovs-vsctl", "get", "Open_vSwitch", ".", "other_config"]).strip()
        self._datapath = lab.run(model, ["ovs-vsctl", "get", "Bridge", "hipwan0", "datapath_type"]).strip()
        self.settings = f"no encryption; {self._datapath} datapath, {self._tuning}"

    def _configure(self, lab: Lab, own: Site, other: Site) -> str:
        # On the netdev datapath its own IP stack sees the frames too.
        lab.run(own.edge, ["sysctl", "-qw", "net.ipv4.ip_forward=0"])
        return f"""
export OVS_RUNDIR=/run OVS_DBDIR=/run OVS_LOGDIR=/run OVS_SYSCONFDIR=/run
[ -e conf.db ] || ovsdb-tool create
ovsdb-server --remote=punix:/run/db.sock --pidfile --detach -vsyslog:off
ovs-vsctl --no-wait init -- set Open_vSwitch . other_config={shlex.quote(self._tuning)} \\
    -- --may-exist add-br plain -- set Bridge plain datapath_type={self._datapath} fail_mode=secure \\
    -- --may-exist add-port plain lan0 -- --may-exist add-port plain {UPLINK}
ovs-vswitchd --pidfile --detach -vsyslog:off
ovs-ofctl add-flow plain in_port=lan0,actions={UPLINK}
ovs-ofctl add-flow plain in_port={UPLINK},actions=lan0
"""
