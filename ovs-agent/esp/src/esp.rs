//! ESP (RFC 4303) with extended sequence numbers, carrying UDP in BEET mode.

use ring::rand::{self, SystemRandom};

use crate::cipher::{ICV, Key, PREFIX};
use crate::drops::Refusal;
use crate::replay::ReplayWindow;

const TRAILER: usize = 2; // pad length, next header
const NEXT_UDP: u8 = 17;
const NEXT_NONE: u8 = 59;

/// What a cipher adds to a payload.
#[derive(Clone, Copy)]
pub struct Framing {
    header: usize,
    /// One less than the length of a block.
    slack: usize,
}

impl Framing {
    fn of(key: &Key) -> Self {
        Self { header: PREFIX + key.iv_len(), slack: key.block_len() - 1 }
    }

    /// Length of the ESP packet around `payload` bytes.
    pub fn sealed_len(self, payload: usize) -> usize {
        self.header + payload + self.padding(payload) + TRAILER + ICV
    }

    /// The longest payload whose ESP packet fits in `room` bytes.
    pub fn payload_room(self, room: usize) -> usize {
        (room.saturating_sub(self.header + ICV) & !self.slack).saturating_sub(TRAILER)
    }

    fn padding(self, payload: usize) -> usize {
        (payload + TRAILER).wrapping_neg() & self.slack
    }
}

pub fn spi(packet: &[u8]) -> Option<u32> {
    packet.first_chunk().copied().map(u32::from_be_bytes)
}

/// The authentic packets of one SA, and their payload bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
}

impl Traffic {
    fn count(&mut self, payload: usize) {
        self.packets += 1;
        self.bytes += payload as u64;
    }
}

pub struct Outbound {
    pub spi: u32,
    pub traffic: Traffic,
    key: Key,
    sequence: u64,
    iv_mask: u128,
}

impl Outbound {
    pub fn new(spi: u32, key: Key) -> Result<Self, String> {
        // The IV is made of the sequence number under a random mask. Should a key ever be given to a
        // second process, which cannot know that it was used, nonces still do not repeat.
        let mask = rand::generate(&SystemRandom::new()).map_err(|_| "the kernel gave no random bytes")?;
        let iv_mask = u128::from_ne_bytes(mask.expose());
        Ok(Self { spi, traffic: Traffic::default(), key, sequence: 0, iv_mask })
    }

    pub fn framing(&self) -> Framing {
        Framing::of(&self.key)
    }

    /// Appends to `out` one ESP packet whose payload is `parts` end to end. An error appends nothing.
    pub fn seal(&mut self, parts: &[&[u8]], out: &mut Vec<u8>) -> Result<(), Refusal> {
        // RFC 4303 §3.3.3: the counter must not cycle.
        self.sequence = self.sequence.checked_add(1).ok_or(Refusal::Unkeyed)?;
        let start = out.len();
        out.extend_from_slice(&self.spi.to_be_bytes());
        out.extend_from_slice(&(self.sequence as u32).to_be_bytes());
        self.key.append_iv(u128::from(self.sequence) ^ self.iv_mask, out);
        let text = out.len();
        for part in parts {
            out.extend_from_slice(part);
        }
        let payload = out.len() - text;
        let padding = self.framing().padding(payload) as u8;
        out.extend(1..=padding);
        out.extend_from_slice(&[padding, NEXT_UDP]);

        let Some(icv) = self.key.seal(high_half(self.sequence), &mut out[start..]) else {
            out.truncate(start);
            return Err(Refusal::Unsent);
        };
        out.extend_from_slice(&icv);
        self.traffic.count(payload);
        Ok(())
    }
}

pub struct Inbound {
    pub spi: u32,
    pub traffic: Traffic,
    key: Key,
    window: ReplayWindow,
}

impl Inbound {
    pub fn new(spi: u32, key: Key) -> Self {
        Self { spi, traffic: Traffic::default(), key, window: ReplayWindow::default() }
    }

    /// Decrypts `packet` in place. Returns its UDP datagram, or nothing for a dummy packet (RFC 4303 §2.6).
    pub fn open<'a>(&mut self, packet: &'a mut [u8]) -> Result<Option<&'a [u8]>, Refusal> {
        if packet.len() < Framing::of(&self.key).sealed_len(0) {
            return Err(Refusal::Malformed);
        }
        if spi(packet) != Some(self.spi) {
            return Err(Refusal::UnknownSpi);
        }
        let low = u32::from_be_bytes([packet[4], packet[5], packet[6], packet[7]]);
        let sequence = self.window.infer(low);
        if !self.window.is_fresh(sequence) {
            return Err(Refusal::Replayed);
        }
        let Some(text) = self.key.open(high_half(sequence), packet) else {
            // A packet from behind the window is taken for one 2^32 later, and so fails here.
            return Err(if self.window.has_passed(low) { Refusal::Replayed } else { Refusal::Unauthentic });
        };
        self.window.record(sequence);

        let (padded, &[padding, next]) = text.split_last_chunk().ok_or(Refusal::Malformed)?;
        let length = padded.len().checked_sub(padding.into()).ok_or(Refusal::Malformed)?;
        let (payload, pad) = padded.split_at(length);
        self.traffic.count(length);
        match next {
            NEXT_NONE => Ok(None),
            NEXT_UDP if pad.iter().copied().eq(1..=padding) => Ok(Some(payload)),
            _ => Err(Refusal::Malformed),
        }
    }
}

fn high_half(sequence: u64) -> u32 {
    (sequence >> 32) as u32
}

// These need to set the sender's counter, which nothing outside this file may do.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::cipher::AES_GCM_16;

    fn pair_at(sequence: u64) -> (Outbound, Inbound) {
        let key = || Key::new(AES_GCM_16, &[7; 36]).unwrap();
        let (mut sender, mut receiver) = (Outbound::new(300, key()).unwrap(), Inbound::new(300, key()));
        sender.sequence = sequence;
        receiver.window.record(sequence);
        (sender, receiver)
    }

    fn sealed(sender: &mut Outbound) -> Vec<u8> {
        let mut packet = Vec::new();
        sender.seal(&[b"payload"], &mut packet).unwrap();
        packet
    }

    #[test]
    fn packets_cross_the_32_bit_boundary_in_any_order_and_only_once() {
        let (mut sender, mut receiver) = pair_at((1 << 32) - 100);
        let mut packets: Vec<_> = (0..200).map(|_| sealed(&mut sender)).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut packets);
        for packet in &packets {
            assert_eq!(receiver.open(&mut packet.clone()), Ok(Some(&b"payload"[..])));
        }
        for packet in &mut packets {
            assert_eq!(receiver.open(packet), Err(Refusal::Replayed));
        }
    }

    #[test]
    fn the_high_half_of_the_sequence_number_is_authenticated() {
        let (mut sender, _) = pair_at(5);
        let (_, mut receiver) = pair_at((1 << 32) + 5);
        assert_eq!(receiver.open(&mut sealed(&mut sender)), Err(Refusal::Unauthentic));
    }

    #[test]
    fn a_spent_counter_sends_nothing() {
        let (mut sender, mut receiver) = pair_at(u64::MAX - 1);
        assert!(receiver.open(&mut sealed(&mut sender)).is_ok());
        let mut out = Vec::new();
        assert_eq!(sender.seal(&[b"payload"], &mut out), Err(Refusal::Unkeyed));
        assert!(out.is_empty());
    }
}
