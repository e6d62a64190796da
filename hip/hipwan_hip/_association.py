"""A standing association, and its rekeying (RFC 7402 §6.8 to §6.10, RFC 8046 §3.2.2).

A rekey has two halves, one from each host: a new SPI and a fresh Diffie-Hellman value. It does not matter
who asked first, or whether both did:

    once a host has                                   it
    both halves                                       installs its new inbound SA, and only then acknowledges
    both halves, and an ACK or traffic on that SA     switches its outbound SA

With ML-KEM the halves differ, a key one way and a ciphertext back, so of two requests that cross, that of
the greater HIT is dropped.

A change of address is always a rekey, so that no SA ever has to move. A half that goes to a new address
carries a nonce, and only an ACK that echoes it counts. Traffic on the new SA proves as much.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from secrets import token_bytes

from ._actions import Action, Endpoint, RemoveInbound, Send
from ._agreement import Agreement
from ._backoff import Backoff
from ._diffie_hellman import DhKey, read_public_value
from ._error import HipError
from ._inbound import InboundSas
from ._kem import KemKey, KemValue, Part, encapsulate
from ._notify import Notice, notifying
from ._packet import Packet, PacketType, Parameter, Tag, parameter
from ._parameters import EspInfo, echo_responses, read_esp_info, write_esp_info, write_locator
from ._suites import PostQuantum
from ._updates import Update, Updates, read_acks, write_ack

# The initiator of the base exchange rekeys within this share of the keys' life, and its peer at the end.
_EARLY = (0.85, 0.95)


@dataclass
class _Rekey:
    """Our half, and what has come of it."""

    to: Endpoint
    spi: int
    dh_key: DhKey
    nonce: bytes | None
    timer: Backoff
    kem_key: KemKey | None = None
    id: int = 0
    packets: list[Send] = field(default_factory=list)
    acknowledged: bool = False
    outcome: Agreement | None = None
    peer_spi: int = 0


class Association:
    """Every method that takes a packet makes all its checks before its first change."""

    def __init__(
        self, agreement: Agreement, inbound: InboundSas, spis: tuple[int, int], failures: int, now: float
    ) -> None:
        """After `failures` rekeys in a row, the next is slower to repeat, and so to start over."""
        self.agreement = agreement
        self.inbound_spi, self._outbound_spi = spis
        self._inbound = inbound
        self._failures = failures
        self._updates = Updates()
        self._rekey: _Rekey | None = None
        self._orphan: _Rekey | None = None
        self.is_frozen = False
        self._stale_at: float | None = None
        self.renew_lifetime(now)

    @property
    def rekeying_to(self) -> Endpoint | None:
        return self._rekey.to if self._rekey else None

    def deadline(self) -> float | None:
        return self._rekey.timer.deadline if self._rekey else self._stale_at

    def renew_lifetime(self, now: float) -> None:
        if (lifetime := self.agreement.policy.rekey_after) is not None:
            self._stale_at = now + lifetime * (random.uniform(*_EARLY) if self.agreement.initiated else 1)

    def freeze(self) -> None:
        """Have no more to do with UPDATEs. The SAs stay.

        After a rekey that was given up, a late answer would be taken for a request. After an I2, the peer
        could come to use SAs in another order than they were installed in here. Traffic can still finish a
        rekey whose inbound SA is in place.
        """
        self.is_frozen, self._orphan, self._rekey = True, self._rekey or self._orphan, None

    def rekey(self, to: Endpoint, locator: IPv4Address | IPv6Address | None, now: float) -> list[Action]:
        """`locator` is this host's address, if that is new."""
        rekey = self._new_half(to, now)
        if self._is_hybrid:
            rekey.kem_key = KemKey()
        located = [write_locator(locator, rekey.spi)] if locator else []
        self._send_half(rekey, located, rekey.kem_key.public if rekey.kem_key else None)
        return list(rekey.packets)

    def repeat(self, now: float) -> list[Action] | None:
        """Call when the rekey's timer is due. None means that it went unanswered."""
        assert self._rekey
        if self._rekey.timer.is_last_try:
            return None
        self._rekey.timer.repeat(now)
        return [] if self._rekey.acknowledged else list(self._rekey.packets)

    def traffic_seen(self, spi: int, now: float) -> list[Action]:
        if (rekey := self._rekey or self._orphan) and rekey.outcome and rekey.spi == spi:
            rekey.acknowledged, self._rekey, self._orphan = True, rekey, None
        return self._finish(now)

    def receive(self, packet: Packet, source: Endpoint, now: float) -> list[Action]:
        agreement = self.agreement
        is_repeat = self._updates.is_repeat(packet)
        agreement.verify(packet)
        with notifying(agreement.local, agreement.peer.hit, agreement.remote, Notice.INVALID_SYNTAX):
            has_seq = packet.find(Tag.SEQ) is not None
            if not read_acks(packet) and not has_seq:
                raise HipError("UPDATE has neither SEQ nor ACK")
            if has_seq and not is_repeat:
                update = self._updates.assemble(packet)
                return self._on_update(update, source, now) if update else []
            reply = self._updates.repeat_reply(packet, now) if is_repeat else ()
        self._note_ack(packet)
        return [*self._finish(now), *reply]

    def _on_update(self, update: Update, source: Endpoint, now: float) -> list[Action]:
        info = read_esp_info(update.packet) if update.packet.find(Tag.ESP_INFO) else None
        if info is None or info.spi == info.old_spi:
            return self._on_other_update(update, source, now)
        rekey = self._rekey
        if rekey and rekey.outcome:
            # The peer has finished the last rekey. Unless its ACK is here, our next repeat will fetch it.
            self._note_ack(update.packet)
            return self._finish(now)
        self._check_half(update, info)
        if update.kem and update.kem.part is Part.KEY and rekey:
            if self.agreement.local.hit < self.agreement.peer.hit:
                return []
            rekey = None

        answer = [write_ack(update), *echo_responses(update.packet)]
        if rekey:
            kem_secret = rekey.kem_key.decapsulate(update.kem) if rekey.kem_key and update.kem else b""
            outcome = self._outcome(rekey, update, kem_secret)
            reply = [self.agreement.send(PacketType.UPDATE, answer, to=rekey.to)]
        else:
            rekey = self._new_half(source, now)
            kem_secret, ciphertext = encapsulate(update.kem) if update.kem else (b"", None)
            outcome = self._outcome(rekey, update, kem_secret)
            reply = self._send_half(rekey, answer, ciphertext)
        rekey.outcome, rekey.peer_spi = outcome, info.spi
        self._updates.answered(update, reply)
        self._note_ack(update.packet)
        surplus = self._inbound.add(rekey.spi, self.inbound_spi)
        return [
            *(RemoveInbound(outcome.peer.hit, spi) for spi in surplus),
            outcome.install_inbound(rekey.spi),
            *self._finish(now),
            *reply,
        ]

    def _on_other_update(self, update: Update, source: Endpoint, now: float) -> list[Action]:
        """An echo, or a peer that moves without rekeying (RFC 8046 §3.2.1)."""
        answer = [write_ack(update), *echo_responses(update.packet)]
        reply = [self.agreement.send(PacketType.UPDATE, answer, to=source)]
        self._updates.answered(update, reply)
        self._note_ack(update.packet)
        actions = [*self._finish(now), *reply]
        if source != self.agreement.remote and not self._rekey:
            actions += self.rekey(source, None, now)
        return actions

    def _check_half(self, update: Update, info: EspInfo) -> None:
        if info.old_spi not in (0, self._outbound_spi):
            raise HipError(f"ESP_INFO replaces SPI {info.old_spi:#x}, which is not in use")
        if update.packet.find(Tag.DIFFIE_HELLMAN):
            if info.keymat_index:
                raise HipError("UPDATE has a new Diffie-Hellman value, and a KEYMAT index that is not zero")
            if read_public_value(update.packet).group != self.agreement.dh_group:
                raise HipError("UPDATE changes the Diffie-Hellman group")
        if self._is_hybrid != (update.kem is not None):
            raise HipError(f"UPDATE {'lacks' if self._is_hybrid else 'has'} ML-KEM, against what was agreed")
        is_ciphertext = update.kem and update.kem.part is Part.CIPHERTEXT
        if is_ciphertext and not (self._rekey and self._rekey.id in read_acks(update.packet)):
            raise HipError("UPDATE has an ML-KEM ciphertext that was not asked for")

    def _outcome(self, rekey: _Rekey, update: Update, kem_secret: bytes) -> Agreement:
        # §6.10: for a peer that sends no new value, its last one serves.
        has_value = update.packet.find(Tag.DIFFIE_HELLMAN)
        value = read_public_value(update.packet).value if has_value else self.agreement.peer_dh_value
        return self.agreement.rekeyed(rekey.dh_key.agree(value), kem_secret, value, rekey.to)

    def _new_half(self, to: Endpoint, now: float) -> _Rekey:
        nonce = None if to == self.agreement.remote else token_bytes(16)
        return _Rekey(
            to, self._inbound.pick(), DhKey(self.agreement.dh_group), nonce, Backoff(now, self._failures)
        )

    def _send_half(self, rekey: _Rekey, more: Sequence[Parameter], kem: KemValue | None) -> list[Send]:
        parameters = [write_esp_info(EspInfo(0, rekey.spi, self.inbound_spi)), rekey.dh_key.parameter, *more]
        if rekey.nonce:
            parameters.append(parameter(Tag.ECHO_REQUEST_SIGNED, rekey.nonce))
        rekey.id, rekey.packets = self._updates.compose(self.agreement, rekey.to, parameters, kem)
        self._rekey = rekey
        return rekey.packets

    def _note_ack(self, packet: Packet) -> None:
        if (rekey := self._rekey) and rekey.id in read_acks(packet):
            echo = packet.find(Tag.ECHO_RESPONSE_SIGNED)
            rekey.acknowledged |= rekey.nonce is None or (echo is not None and echo.contents == rekey.nonce)

    def _finish(self, now: float) -> list[Action]:
        if not ((rekey := self._rekey) and rekey.acknowledged and rekey.outcome):
            return []
        self.agreement, self.inbound_spi, self._outbound_spi = rekey.outcome, rekey.spi, rekey.peer_spi
        self._rekey, self._failures = None, 0
        self.renew_lifetime(now)
        return [
            self.agreement.install_outbound(rekey.peer_spi),
            self.agreement.rekeyed_event(rekey.spi, rekey.peer_spi),
        ]

    @property
    def _is_hybrid(self) -> bool:
        return self.agreement.post_quantum is not PostQuantum.OFF
