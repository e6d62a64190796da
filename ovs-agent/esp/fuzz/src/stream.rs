//! Reads TCP as its receiver would, sharing no code with the engine, to judge frames that were tampered with.

use hipwan_esp::offload::PartialChecksum;
use hipwan_esp::tcp::{CWR, FIN, PSH};

use crate::frames::sum;

pub fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

/// Where the Ethernet header ends.
pub fn ip_at(frame: &[u8]) -> usize {
    (14..).step_by(4).find(|at| !matches!(word(frame, at - 2), Some(0x8100 | 0x88a8))).unwrap()
}

/// The frame as a network card would send it.
pub fn finished(frame: &[u8], partial: Option<PartialChecksum>) -> Vec<u8> {
    let mut frame = frame.to_vec();
    if let Some(PartialChecksum { start, offset }) = partial {
        let field = !sum(&frame[start..]);
        frame[start + offset..][..2].copy_from_slice(&field.to_be_bytes());
    }
    frame
}

pub struct Seen<'a> {
    pub ipv6: bool,
    pub link: &'a [u8],
    pub ip: &'a [u8],
    pub tcp: &'a [u8],
    pub payload: &'a [u8],
    /// Without any Ethernet padding.
    pub frame: &'a [u8],
}

impl<'a> Seen<'a> {
    pub fn read(frame: &'a [u8]) -> Option<Self> {
        let (link, packet) = frame.split_at_checked(ip_at(frame))?;
        let (ipv6, mut protocol, mut ip_len, len) = match (word(link, link.len() - 2)?, packet.first()? >> 4)
        {
            (0x0800, 4) if word(packet, 6)? & 0x3fff == 0 => {
                (false, *packet.get(9)?, usize::from(packet[0] & 15) * 4, word(packet, 2)?)
            }
            (0x86dd, 6) => (true, *packet.get(6)?, 40, 40 + word(packet, 4)?),
            _ => return None,
        };
        while ipv6 && matches!(protocol, 0 | 43 | 60) {
            protocol = *packet.get(ip_len)?;
            ip_len += 8 + 8 * usize::from(*packet.get(ip_len + 1)?);
        }
        let (ip, segment) = packet.get(..len)?.split_at_checked(ip_len)?;
        let (tcp, payload) = segment.split_at_checked(usize::from(segment.get(12)? >> 4) * 4)?;
        let frame = &frame[..link.len() + len];
        (protocol == 6 && ip.len() >= 20 && tcp.len() >= 20).then_some(Self {
            ipv6,
            link,
            ip,
            tcp,
            payload,
            frame,
        })
    }

    pub fn flow(&self) -> Vec<u8> {
        [self.link, self.addresses(), &self.tcp[..4]].concat()
    }

    pub fn flags(&self) -> u8 {
        self.tcp[13]
    }

    /// Whether the checksums of IP and of TCP are right.
    pub fn soundness(&self) -> [bool; 2] {
        let length = ((self.tcp.len() + self.payload.len()) as u16).to_be_bytes();
        let covered = [self.addresses(), &[0, 6], &length, self.tcp, self.payload].concat();
        [self.ipv6 || sum(self.ip) == 0xffff, sum(&covered) == 0xffff]
    }

    /// Asserts that `pieces` mean to a receiver what this one segment does, damage included.
    pub fn assert_is_made_of(&self, pieces: &[Seen]) {
        let (mut rest, shared, soundness) = (self.payload, self.shared_headers(), self.soundness());
        for (index, piece) in pieces.iter().enumerate() {
            let offset = (self.payload.len() - rest.len()) as u32;
            assert_eq!(
                piece.sequence(),
                self.sequence().wrapping_add(offset),
                "piece {index} is out of place"
            );
            rest = rest.strip_prefix(piece.payload).expect("the stream's bytes changed");
            assert_eq!(piece.shared_headers(), shared, "piece {index} has other headers");
            assert_eq!(piece.soundness(), soundness, "piece {index} hides damage, or gains it");

            let not_first = if index > 0 { CWR } else { 0 };
            let not_last = if index + 1 < pieces.len() { FIN | PSH } else { 0 };
            assert_eq!(piece.flags(), self.flags() & !not_first & !not_last, "piece {index} has other flags");
            let id = self.id().map(|id| id.wrapping_add(index as u16));
            assert_eq!(piece.id(), id, "piece {index} has another IP ID");
        }
        assert!(rest.is_empty() && !pieces.is_empty(), "the end of the stream is lost");
    }

    fn addresses(&self) -> &[u8] {
        if self.ipv6 { &self.ip[8..40] } else { &self.ip[12..20] }
    }

    fn sequence(&self) -> u32 {
        u32::from_be_bytes(self.tcp[4..8].try_into().unwrap())
    }

    /// Only a packet that may be fragmented has an ID that means anything (RFC 6864).
    fn id(&self) -> Option<u16> {
        (!self.ipv6 && self.ip[6] & 0x40 == 0).then(|| u16::from_be_bytes([self.ip[4], self.ip[5]]))
    }

    /// All but the lengths, the checksums, the ID, the sequence number and the flags.
    fn shared_headers(&self) -> Vec<u8> {
        let Self { link, ip, tcp, .. } = *self;
        let ip = if self.ipv6 { [&ip[..4], &ip[6..], &[]] } else { [&ip[..2], &ip[6..10], &ip[12..]] };
        [link, &ip.concat(), &tcp[..4], &tcp[8..13], &tcp[14..16], &tcp[18..]].concat()
    }
}
