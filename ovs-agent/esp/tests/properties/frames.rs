//! Builds TCP frames field by field, sharing no code with the engine, to say what it should produce.

use fastrand::Rng;
use hipwan_esp::cut::cut;
use hipwan_esp::mss::SmallMss;
use hipwan_esp::offload::{Offload, PartialChecksum, Segmentation};
use hipwan_esp::tcp::ACK;
use hipwan_esp::vxlan::Label;

use crate::random_bytes;

/// The longest frame that an IPv4 path with an MTU of 1500 carries in one piece.
pub const ROOM: usize = 1422;
pub const TIMESTAMPS: [u8; 12] = [1, 1, 8, 10, 1, 2, 3, 4, 5, 6, 7, 8];

#[derive(Clone)]
pub struct Tcp {
    pub vlan: bool,
    pub ipv6: bool,
    /// IPv4 options, or an IPv6 destination options header.
    pub ip_options: bool,
    pub ttl: u8,
    pub id: u16,
    pub dont_fragment: bool,
    pub hosts: [u8; 2],
    pub ports: [u16; 2],
    pub sequence: u32,
    pub acknowledgment: u32,
    pub flags: u8,
    pub window: u16,
    pub options: Vec<u8>,
    pub payload: Vec<u8>,
}

impl Tcp {
    pub fn random(rng: &mut Rng, payload_len: usize) -> Self {
        Self {
            vlan: rng.bool(),
            ipv6: rng.bool(),
            ip_options: false,
            ttl: 64,
            id: if rng.bool() { rng.u16(..) } else { u16::MAX },
            dont_fragment: rng.bool(),
            hosts: [1, 2],
            ports: [rng.u16(..), rng.u16(..)],
            sequence: if rng.bool() { rng.u32(..) } else { u32::MAX - 2000 },
            acknowledgment: rng.u32(..),
            flags: ACK,
            window: rng.u16(..),
            options: if rng.bool() { TIMESTAMPS.to_vec() } else { Vec::new() },
            payload: random_bytes(rng, payload_len),
        }
    }

    pub fn ip_at(&self) -> usize {
        if self.vlan { 18 } else { 14 }
    }

    pub fn tcp_at(&self) -> usize {
        self.ip_at() + if self.ipv6 { 40 } else { 20 } + if self.ip_options { 8 } else { 0 }
    }

    pub fn headers_len(&self) -> usize {
        self.tcp_at() + 20 + self.options.len()
    }

    /// The same bytes in segments of `size`, with the flags where a sender would put them.
    pub fn pieces(&self, size: usize) -> Vec<Self> {
        let count = self.payload.len().div_ceil(size);
        let bare = Self { payload: Vec::new(), ..self.clone() };
        let piece = |(index, payload): (usize, &[u8])| Self {
            id: self.id.wrapping_add(index as u16),
            sequence: self.sequence.wrapping_add((index * size) as u32),
            flags: self.flags
                & if index > 0 { 0x7f } else { 0xff }
                & if index + 1 < count { 0xf6 } else { 0xff },
            payload: payload.to_vec(),
            ..bare.clone()
        };
        self.payload.chunks(size).enumerate().map(piece).collect()
    }

    /// The SYN with which this segment's receiver would have opened the connection.
    pub fn receivers_syn(&self, mss: Option<u16>) -> Self {
        Self {
            hosts: [self.hosts[1], self.hosts[0]],
            ports: [self.ports[1], self.ports[0]],
            flags: 0x02,
            options: mss.map_or(Vec::new(), |mss| [[1, 1], [4, 2], [2, 4], mss.to_be_bytes()].concat()),
            payload: Vec::new(),
            ..self.clone()
        }
    }

    pub fn frame(&self) -> Vec<u8> {
        let mut frame = self.partial_frame();
        let field = !sum(&frame[self.tcp_at()..]);
        frame[self.tcp_at() + 16..][..2].copy_from_slice(&field.to_be_bytes());
        frame
    }

    /// The frame with only the pseudo-header in its TCP checksum.
    pub fn partial_frame(&self) -> Vec<u8> {
        let tcp_len = (20 + self.options.len() + self.payload.len()) as u16;
        let address =
            |host| if self.ipv6 { [[0x20; 15].as_slice(), &[host]].concat() } else { vec![198, 18, 0, host] };
        let addresses = self.hosts.map(address).concat();
        let mut frame = vec![2, 0, 0, 0, 0, self.hosts[1], 2, 0, 0, 0, 0, self.hosts[0]];
        if self.vlan {
            frame.extend([0x81, 0, 0, 20]);
        }
        frame.extend(self.type_and_ip_header(&addresses, tcp_len));
        frame.extend(self.ports.map(u16::to_be_bytes).concat());
        frame.extend([self.sequence, self.acknowledgment].map(u32::to_be_bytes).concat());
        frame.extend([(5 + self.options.len() as u8 / 4) << 4, self.flags]);
        let pseudo = sum(&[&addresses[..], &[0, 6], &tcp_len.to_be_bytes()].concat());
        frame.extend([self.window, pseudo, 0].map(u16::to_be_bytes).concat());
        [frame, self.options.clone(), self.payload.clone()].concat()
    }

    pub fn offload(&self, size: Option<usize>) -> Offload {
        Offload {
            checksum: Some(PartialChecksum { start: self.tcp_at(), offset: 16 }),
            segmentation: size.map(|size| Segmentation { ipv6: self.ipv6, size }),
        }
    }

    fn type_and_ip_header(&self, addresses: &[u8], tcp_len: u16) -> Vec<u8> {
        let extra = if self.ip_options { 8 } else { 0 };
        if self.ipv6 {
            let length = (tcp_len + extra as u16).to_be_bytes();
            let next = [if self.ip_options { 60 } else { 6 }, self.ttl];
            let extension = &[6, 0, 1, 4, 0, 0, 0, 0][..extra];
            return [&[0x86, 0xdd, 0x60, 0, 0, 0], &length[..], &next, addresses, extension].concat();
        }
        let mut header = vec![0x45 + extra as u8 / 4, 0];
        let fragment = if self.dont_fragment { 0x4000 } else { 0 };
        header.extend([20 + extra as u16 + tcp_len, self.id, fragment].map(u16::to_be_bytes).concat());
        header.extend([&[self.ttl, 6, 0, 0], addresses, &[1; 8][..extra]].concat());
        let field = !sum(&header);
        header[10..12].copy_from_slice(&field.to_be_bytes());
        [vec![0x08, 0], header].concat()
    }
}

pub fn sum(bytes: &[u8]) -> u16 {
    let mut total = 0u32;
    for pair in bytes.chunks(2) {
        total += u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
        total = (total & 0xffff) + (total >> 16);
    }
    total as u16
}

pub fn frames(segments: &[Tcp]) -> Vec<Vec<u8>> {
    segments.iter().map(Tcp::frame).collect()
}

/// What the engine sends for one frame from a tap.
pub fn sent(mut frame: Vec<u8>, offload: Offload, room: usize, small_mss: &mut SmallMss) -> Vec<Vec<u8>> {
    let mut out = Vec::new();
    cut(Label::default(), &mut frame, offload, room, small_mss, |head, tail| out.push([head, tail].concat()))
        .unwrap();
    out
}

/// Overwrites a few bytes among the headers, and sometimes cuts the frame short.
pub fn mangle(rng: &mut Rng, frame: &mut Vec<u8>) {
    for _ in 0..rng.usize(..4) {
        let at = rng.usize(12..frame.len().min(100));
        frame[at] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
    }
    if rng.u8(..4) == 0 {
        frame.truncate(rng.usize(..120));
    }
}
