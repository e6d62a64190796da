//! A few bytes of input that stand for a whole frame, and for what befalls it.

use arbitrary::Arbitrary;
use fastrand::Rng;
use hipwan_esp::tcp::{ACK, PSH};

use crate::frames::{TIMESTAMPS, Tcp};
use crate::random_bytes;

/// Bytes that the fuzzer need not spell out. Runs of zeros and of ones are the hard cases of a checksum.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Filling {
    Random(u8),
    Zeros,
    Ones,
}

impl Filling {
    pub fn bytes(self, len: usize) -> Vec<u8> {
        match self {
            Self::Random(seed) => random_bytes(&mut Rng::with_seed(seed.into()), len),
            Self::Zeros => vec![0; len],
            Self::Ones => vec![0xff; len],
        }
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Flags {
    Ack,
    Push,
    Any(u8),
}

impl Flags {
    pub fn bits(self) -> u8 {
        match self {
            Self::Ack => ACK,
            Self::Push => ACK | PSH,
            Self::Any(bits) => bits,
        }
    }
}

#[derive(Arbitrary, Debug)]
enum Options {
    None,
    Timestamps,
    Any(Vec<[u8; 4]>),
}

#[derive(Arbitrary, Debug)]
pub struct Connection {
    vlan: bool,
    ipv6: bool,
    ip_options: bool,
    dont_fragment: bool,
    id: u16,
    port: u8,
    /// Counted back from where the numbers wrap.
    sequence: u32,
    options: Options,
}

impl Connection {
    pub fn segment(&self, flags: Flags, payload: Vec<u8>) -> Tcp {
        Tcp {
            vlan: self.vlan,
            ipv6: self.ipv6,
            ip_options: self.ip_options,
            ttl: 64,
            id: self.id,
            dont_fragment: self.dont_fragment,
            hosts: [1, 2],
            ports: [self.port.into(), 502],
            sequence: !self.sequence,
            acknowledgment: 1,
            flags: flags.bits(),
            window: 1000,
            options: match &self.options {
                Options::None => Vec::new(),
                Options::Timestamps => TIMESTAMPS.to_vec(),
                Options::Any(words) => words.iter().take(10).flatten().copied().collect(),
            },
            payload,
        }
    }
}

#[derive(Arbitrary, Debug)]
pub enum Damage {
    FlipNearTheStart { at: u8, bits: u8 },
    FlipFromTheEnd { at: u16, bits: u8 },
    Truncate(u16),
    Extend(Vec<u8>),
    Replace(Vec<u8>),
}

impl Damage {
    pub fn apply(&self, bytes: &mut Vec<u8>) {
        let mut flip = |at: usize, bits: u8, from_the_end: bool| {
            if let Some(at) = at.checked_rem(bytes.len()) {
                let at = if from_the_end { bytes.len() - 1 - at } else { at };
                bytes[at] ^= bits;
            }
        };
        match self {
            Self::FlipNearTheStart { at, bits } => flip(usize::from(at & 0x7f), *bits, false),
            Self::FlipFromTheEnd { at, bits } => flip((*at).into(), *bits, true),
            Self::Truncate(len) => bytes.truncate(usize::from(*len) % (bytes.len() + 1)),
            Self::Extend(more) => bytes.extend(more),
            Self::Replace(other) => bytes.clone_from(other),
        }
    }
}
