//! ESP (RFC 4303) with AES-GCM (RFC 4106) and extended sequence numbers, carrying UDP in BEET mode.

use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::rand::{self, SystemRandom};

use crate::drops::Refusal;
use crate::replay::ReplayWindow;

/// The number of AES-GCM with a 16-byte ICV among HIP's ESP suites (RFC 7402 §5.1.2).
pub const AES_GCM_16: u16 = 13;

const HEADER: usize = 16; // SPI, low half of the sequence number, IV
const TRAILER: usize = 2; // pad length, next header
const ICV: usize = 16;
const SALT: usize = 4;
const NEXT_UDP: u8 = 17;
const NEXT_NONE: u8 = 59;

/// Length of the ESP packet around `payload` bytes.
pub fn sealed_len(payload: usize) -> usize {
    HEADER + (payload + TRAILER).next_multiple_of(4) + ICV
}

/// The longest payload whose ESP packet fits in `room` bytes.
pub fn payload_room(room: usize) -> usize {
    (room.saturating_sub(HEADER + ICV) & !3).saturating_sub(TRAILER)
}

pub fn spi(packet: &[u8]) -> Option<u32> {
    packet.first_chunk().copied().map(u32::from_be_bytes)
}

pub struct Key {
    cipher: LessSafeKey,
    salt: [u8; SALT],
}

impl Key {
    /// `material` is the AES key followed by the salt (RFC 4106 §8.1).
    pub fn new(suite: u16, material: &[u8]) -> Result<Self, String> {
        if suite != AES_GCM_16 {
            return Err(format!("ESP suite {suite} is not supported; use {AES_GCM_16} (AES-GCM)"));
        }
        let wrong_length = || format!("AES-GCM takes 20 or 36 bytes of key and salt, not {}", material.len());
        let (key, salt) = material.split_last_chunk().ok_or_else(wrong_length)?;
        let algorithm = if key.len() == 16 { &AES_128_GCM } else { &AES_256_GCM };
        let key = UnboundKey::new(algorithm, key).map_err(|_| wrong_length())?;
        Ok(Self { cipher: LessSafeKey::new(key), salt: *salt })
    }

    fn nonce(&self, header: &[u8]) -> Nonce {
        let mut nonce = [0; 12];
        nonce[..SALT].copy_from_slice(&self.salt);
        nonce[SALT..].copy_from_slice(&header[8..HEADER]);
        Nonce::assume_unique_for_key(nonce)
    }
}

fn aad(spi: u32, sequence: u64) -> Aad<[u8; 12]> {
    let mut aad = [0; 12];
    aad[..4].copy_from_slice(&spi.to_be_bytes());
    aad[4..].copy_from_slice(&sequence.to_be_bytes());
    Aad::from(aad)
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
    iv_mask: u64,
}

impl Outbound {
    pub fn new(spi: u32, key: Key) -> Result<Self, String> {
        // The IV is the sequence number under a random mask, as in Linux. Should a key ever be given to a
        // second process, which cannot know that it was used, nonces still do not repeat.
        let mask = rand::generate(&SystemRandom::new()).map_err(|_| "the kernel gave no random bytes")?;
        let iv_mask = u64::from_ne_bytes(mask.expose());
        Ok(Self { spi, traffic: Traffic::default(), key, sequence: 0, iv_mask })
    }

    /// Appends to `out` one ESP packet whose payload is `parts` end to end. An error appends nothing.
    pub fn seal(&mut self, parts: &[&[u8]], out: &mut Vec<u8>) -> Result<(), Refusal> {
        // RFC 4303 §3.3.3: the counter must not cycle.
        self.sequence = self.sequence.checked_add(1).ok_or(Refusal::Unkeyed)?;
        let start = out.len();
        out.extend_from_slice(&self.spi.to_be_bytes());
        out.extend_from_slice(&(self.sequence as u32).to_be_bytes());
        out.extend_from_slice(&(self.sequence ^ self.iv_mask).to_be_bytes());
        for part in parts {
            out.extend_from_slice(part);
        }
        let payload = out.len() - start - HEADER;
        let padding = (sealed_len(payload) - HEADER - payload - TRAILER - ICV) as u8;
        out.extend(1..=padding);
        out.extend_from_slice(&[padding, NEXT_UDP]);

        let (header, text) = out[start..].split_at_mut(HEADER);
        let (nonce, aad) = (self.key.nonce(header), aad(self.spi, self.sequence));
        let Ok(icv) = self.key.cipher.seal_in_place_separate_tag(nonce, aad, text) else {
            out.truncate(start);
            return Err(Refusal::Unsent);
        };
        out.extend_from_slice(icv.as_ref());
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
        if packet.len() < sealed_len(0) {
            return Err(Refusal::Malformed);
        }
        if spi(packet) != Some(self.spi) {
            return Err(Refusal::UnknownSpi);
        }
        let (header, text) = packet.split_at_mut(HEADER);
        let low = u32::from_be_bytes([header[4], header[5], header[6], header[7]]);
        let sequence = self.window.infer(low);
        if !self.window.is_fresh(sequence) {
            return Err(Refusal::Replayed);
        }
        let Ok(text) = self.key.cipher.open_in_place(self.key.nonce(header), aad(self.spi, sequence), text)
        else {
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

// These need to set the sender's counter, which nothing outside this file may do.
#[cfg(test)]
mod tests {
    use super::*;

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
