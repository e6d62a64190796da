"""What one base exchange settles between two hosts, and the packets that are protected by it."""

from collections.abc import Iterable
from dataclasses import dataclass

from ._actions import Endpoint, Established, InstallInbound, InstallOutbound, SecurityAssociation, Send
from ._identity import PublicIdentity
from ._keys import Keys, SenderKeys
from ._packet import Header, Packet, PacketType, Parameter, build
from ._signature import require_room_for_signature, verify_signature
from ._suites import DhGroup, EspSuite, HipCipher


@dataclass(frozen=True, kw_only=True)
class Agreement:
    local: PublicIdentity
    peer: PublicIdentity
    remote: Endpoint
    initiated: bool
    dh_group: DhGroup
    cipher: HipCipher
    esp_suite: EspSuite
    keys: Keys

    def send(self, kind: PacketType, parameters: Iterable[Parameter], *host_id: Parameter) -> Send:
        packet = self._own_keys.add_mac(
            build(Header(kind, self.local.hit, self.peer.hit), parameters), *host_id
        )
        require_room_for_signature(packet, self.local)
        return Send(packet.encode(), self.remote)

    def verify(self, packet: Packet, *host_id: Parameter) -> None:
        """The MAC goes first, as it is the cheaper check."""
        self._peer_keys.verify_mac(packet, *host_id)
        verify_signature(packet, self.peer)

    def install_inbound(self, spi: int) -> InstallInbound:
        sa = SecurityAssociation(spi, self.esp_suite, self._peer_keys.esp)
        return InstallInbound(self.peer.hit, sa, self.remote)

    def install_outbound(self, spi: int) -> InstallOutbound:
        sa = SecurityAssociation(spi, self.esp_suite, self._own_keys.esp)
        return InstallOutbound(self.peer.hit, sa, self.remote)

    def established(self, inbound_spi: int, outbound_spi: int) -> Established:
        return Established(
            peer=self.peer.hit,
            identity=self.peer,
            remote=self.remote,
            initiated=self.initiated,
            dh_group=self.dh_group,
            cipher=self.cipher,
            esp_suite=self.esp_suite,
            inbound_spi=inbound_spi,
            outbound_spi=outbound_spi,
        )

    @property
    def _own_keys(self) -> SenderKeys:
        return self.keys.initiator if self.initiated else self.keys.responder

    @property
    def _peer_keys(self) -> SenderKeys:
        return self.keys.responder if self.initiated else self.keys.initiator
