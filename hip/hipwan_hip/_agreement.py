"""What two hosts have settled, in a base exchange and the last rekey, and the packets that it protects."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from ._actions import (
    Basis,
    Endpoint,
    Established,
    InstallInbound,
    InstallOutbound,
    Rekeyed,
    SecurityAssociation,
    Send,
)
from ._identity import PublicIdentity
from ._keys import Keys, SenderKeys
from ._packet import HEADER_SIZE, Header, Packet, PacketType, Parameter, build, padded_size
from ._policy import Policy
from ._signature import require_room_for_signature, signature_parameter_size, verify_signature
from ._suites import DhGroup, EspCipher, HipCipher, PostQuantum


@dataclass(frozen=True, kw_only=True, slots=True)
class Agreement:
    local: PublicIdentity
    peer: PublicIdentity
    remote: Endpoint
    initiated: bool
    dh_group: DhGroup
    peer_dh_value: bytes
    cipher: HipCipher
    esp_cipher: EspCipher
    post_quantum: PostQuantum
    policy: Policy
    """This host's, at the time."""
    keys: Keys
    has_kem_secret: bool = False

    def is_allowed_by(self, policy: Policy) -> bool:
        return (
            self.dh_group in policy.dh_groups
            and self.cipher in policy.ciphers
            and self.esp_cipher.suite in policy.esp_suites
            and self.peer.type in policy.identities
            and (policy.post_quantum is not PostQuantum.REQUIRE or self.post_quantum is not PostQuantum.OFF)
        )

    @property
    def may_carry_traffic(self) -> bool:
        return self.has_kem_secret or self.post_quantum is not PostQuantum.REQUIRE

    def rekeyed(self, dh_secret: bytes, kem_secret: bytes, peer_dh_value: bytes, remote: Endpoint) -> Self:
        return replace(
            self,
            remote=remote,
            peer_dh_value=peer_dh_value,
            keys=self.keys.with_new_esp(dh_secret + kem_secret, self.esp_cipher),
            has_kem_secret=bool(kem_secret),
        )

    def send(
        self,
        kind: PacketType,
        parameters: Iterable[Parameter],
        *host_id: Parameter,
        to: Endpoint | None = None,
    ) -> Send:
        packet = self._own_keys.add_mac(
            build(Header(kind, self.local.hit, self.peer.hit), parameters), *host_id
        ).encode()
        require_room_for_signature(packet, self.local)
        return Send(packet, to or self.remote)

    def size_with(self, parameters: Iterable[Parameter]) -> int:
        """That of a packet with these, once it has its MAC and signature."""
        protection = padded_size(len(self._own_keys.integrity)) + signature_parameter_size(self.local)
        return HEADER_SIZE + sum(len(each.wire) for each in parameters) + protection

    def verify(self, packet: Packet, *host_id: Parameter) -> None:
        """The MAC goes first, as it is the cheaper check."""
        self._peer_keys.verify_mac(packet, *host_id)
        verify_signature(packet, self.peer)

    def install_inbound(self, spi: int) -> InstallInbound:
        return InstallInbound(self.peer.hit, self._sa(spi, self._peer_keys), self.remote)

    def install_outbound(self, spi: int) -> InstallOutbound:
        awaits_kem = self.post_quantum is not PostQuantum.OFF and not self.has_kem_secret
        basis = Basis(self.peer.type, self.dh_group, self.has_kem_secret, awaits_kem)
        return InstallOutbound(self.peer.hit, self._sa(spi, self._own_keys), self.remote, basis)

    def established(self, inbound_spi: int, outbound_spi: int) -> Established:
        return Established(
            peer=self.peer.hit,
            identity=self.peer,
            remote=self.remote,
            initiated=self.initiated,
            dh_group=self.dh_group,
            cipher=self.cipher,
            esp_suite=self.esp_cipher.suite,
            inbound_spi=inbound_spi,
            outbound_spi=outbound_spi,
            post_quantum=self.post_quantum is not PostQuantum.OFF,
        )

    def rekeyed_event(self, inbound_spi: int, outbound_spi: int) -> Rekeyed:
        return Rekeyed(
            peer=self.peer.hit,
            remote=self.remote,
            inbound_spi=inbound_spi,
            outbound_spi=outbound_spi,
            post_quantum=self.has_kem_secret,
        )

    def _sa(self, spi: int, keys: SenderKeys) -> SecurityAssociation:
        split = self.esp_cipher.encryption_key_size
        return SecurityAssociation(spi, self.esp_cipher.suite, keys.esp[:split], keys.esp[split:])

    @property
    def _own_keys(self) -> SenderKeys:
        return self.keys.initiator if self.initiated else self.keys.responder

    @property
    def _peer_keys(self) -> SenderKeys:
        return self.keys.responder if self.initiated else self.keys.initiator
