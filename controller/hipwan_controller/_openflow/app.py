"""The os-ken application: the handshake, and what to do with each message from a switch."""

import logging
from collections.abc import Callable
from typing import Any

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import handler, ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, HANDSHAKE_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_4 as ofp
from os_ken.ofproto import ofproto_v1_4_parser as parser

from hipwan_controller._openflow.connection import OpenFlowConnection, OpenFlowError

_log = logging.getLogger(__name__)

Admit = Callable[[OpenFlowConnection, int], None]
"""Told a connection's datapath ID. It raises OpenFlowError to refuse the switch."""


class HipwanApp(OSKenApp):  # type: ignore[misc]
    OFP_VERSIONS = (ofp.OFP_VERSION,)

    def __init__(self, admit: Admit) -> None:
        super().__init__()
        self._admit = admit
        handler.register_instance(self)

    async def serve(self, connection: OpenFlowConnection) -> None:
        """Dispatch a connection's messages until it ends."""
        connection.send_msg(parser.OFPHello(connection))
        try:
            while True:
                event = ofp_event.ofp_msg_to_ev(await connection.receive())
                for handle in self.get_handlers(event, connection.state):
                    handle(event)
        except OpenFlowError as error:
            _log.info("%s: OpenFlow: %s", connection.switch, error)
        finally:
            connection.abort()

    @set_ev_cls(ofp_event.EventOFPHello, HANDSHAKE_DISPATCHER)
    def _on_hello(self, event: Any) -> None:
        connection = event.msg.datapath
        connection.state = CONFIG_DISPATCHER
        connection.send_msg(parser.OFPFeaturesRequest(connection))

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def _on_features(self, event: Any) -> None:
        connection = event.msg.datapath
        self._admit(connection, event.msg.datapath_id)
        connection.state = MAIN_DISPATCHER

    @set_ev_cls(ofp_event.EventOFPEchoRequest, [CONFIG_DISPATCHER, MAIN_DISPATCHER])
    def _on_echo(self, event: Any) -> None:
        reply = parser.OFPEchoReply(event.msg.datapath, data=event.msg.data)
        reply.set_xid(event.msg.xid)
        event.msg.datapath.send_msg(reply)

    @set_ev_cls([ofp_event.EventOFPFlowStatsReply, ofp_event.EventOFPMeterConfigStatsReply], MAIN_DISPATCHER)
    def _on_listing(self, event: Any) -> None:
        event.msg.datapath.note_reply(event.msg)

    @set_ev_cls(ofp_event.EventOFPBarrierReply, MAIN_DISPATCHER)
    def _on_barrier(self, event: Any) -> None:
        event.msg.datapath.note_barrier(event.msg.xid)

    @set_ev_cls(ofp_event.EventOFPErrorMsg, MAIN_DISPATCHER)
    def _on_error(self, event: Any) -> None:
        error = event.msg
        if error.type == ofp.OFPET_EXPERIMENTER:
            cause = f"extension error {error.exp_type}"
        else:
            cause = ofp.ofp_error_code_to_str(error.type, error.code)
        error.datapath.note_error(error.xid, f"Open vSwitch refused a request: {cause}")
