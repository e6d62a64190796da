//! A view of a frame that holds one TCP segment.

use std::iter;

use crate::checksum;
use crate::packet::{Layout, TCP, word};

pub const HEADER: usize = 20;

// Offsets in the header.
pub const SEQUENCE: usize = 4;
pub const ACKNOWLEDGMENT: usize = 8;
pub const FLAGS: usize = 13;
pub const WINDOW: usize = 14;
pub const CHECKSUM: usize = 16;
pub const URGENT: usize = 18;

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const PSH: u8 = 0x08;
pub const ACK: u8 = 0x10;
pub const URG: u8 = 0x20;
pub const ECE: u8 = 0x40;
pub const CWR: u8 = 0x80;

const OPTION_END: u8 = 0;
const OPTION_NOP: u8 = 1;
const OPTION_MSS: u8 = 2;
const OPTION_SACK: u8 = 5;
const OPTION_TIMESTAMPS: u8 = 8;
const OPTION_MD5: u8 = 19;
const OPTION_AO: u8 = 29;

#[derive(Clone, Copy)]
pub struct Segment<'a> {
    pub frame: &'a [u8],
    pub layout: Layout,
    /// Every header, from Ethernet to TCP.
    pub headers: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Segment<'a> {
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let layout = Layout::parse(frame).filter(|layout| layout.protocol == TCP)?;
        let header_len = usize::from(frame.get(layout.transport + 12)? >> 4) * 4;
        let (headers, payload) = frame[..layout.end].split_at_checked(layout.transport + header_len)?;
        (header_len >= HEADER).then_some(Self { frame, layout, headers, payload })
    }

    /// The TCP header with its options.
    pub fn header(&self) -> &'a [u8] {
        &self.headers[self.layout.transport..]
    }

    /// The length of header and payload, as the pseudo-header states it.
    pub fn length(&self) -> u16 {
        (self.layout.end - self.layout.transport) as u16
    }

    pub fn flags(&self) -> u8 {
        self.header()[FLAGS]
    }

    pub fn sequence(&self) -> u32 {
        u32::from(word(self.header(), SEQUENCE)) << 16 | u32::from(word(self.header(), SEQUENCE + 2))
    }

    pub fn announced_mss(&self) -> Option<u16> {
        self.options()
            .find(|(kind, value)| *kind == OPTION_MSS && value.len() == 2)
            .map(|(_, value)| word(value, 0))
    }

    /// Whether a signature covers the segment's boundaries (RFC 2385, RFC 5925).
    pub fn is_signed(&self) -> bool {
        self.options().any(|(kind, _)| matches!(kind, OPTION_MD5 | OPTION_AO))
    }

    /// Whether every option means the same however the stream is cut.
    pub fn has_only_common_options(&self) -> bool {
        self.options().all(|(kind, _)| matches!(kind, OPTION_SACK | OPTION_TIMESTAMPS))
    }

    /// Whether the IP header is plain, and both its checksum and TCP's are complete and right.
    pub fn is_intact(&self) -> bool {
        let Layout { ipv6, ip, transport, end, .. } = self.layout;
        let pseudo = checksum::add(self.layout.pseudo_sum(self.frame), self.length());
        self.layout.is_plain()
            && (ipv6 || checksum::sum(&self.frame[ip..transport]) == checksum::VALID)
            && checksum::add(pseudo, checksum::sum(&self.frame[transport..end])) == checksum::VALID
    }

    /// Kinds and values, up to the end of the list or the first option with an impossible length.
    fn options(&self) -> impl Iterator<Item = (u8, &'a [u8])> {
        let mut rest = &self.header()[HEADER..];
        iter::from_fn(move || {
            while let [OPTION_NOP, after @ ..] = rest {
                rest = after;
            }
            let &[kind, length] = rest.first_chunk().filter(|[kind, _]| *kind != OPTION_END)?;
            let (option, after) = rest.split_at_checked(length.into())?;
            rest = after;
            Some((kind, option.get(2..)?))
        })
    }
}
