//! ICMP "too big": for the packets of routed networks, whose senders expect a router to tell them, and for
//! bridged ones where fragments would be lost.

use std::time::{Duration, Instant};

use crate::checksum;
use crate::packet::{
    ETHERNET_HEADER, IPV4_CHECKSUM, IPV4_FRAGMENT, IPV4_HEADER, IPV6_HEADER, Layout, MACS, set_word, word,
};
use crate::vxlan::Label;

/// How the destination MAC of a routed frame begins, between switches.
const ROUTED: [u8; 5] = [0x02, 0x68, 0x69, 0x70, 0x72];
const GROUP: u8 = 1;

const ICMP: u8 = 1;
const ICMPV6: u8 = 58;
const ICMP_HEADER: usize = 8;
const ICMP_CHECKSUM: usize = 2;
const DONT_FRAGMENT: u16 = 0x4000;
// No host is asked for smaller packets than these, and no answer is longer (RFC 1812 §4.3.2.3, RFC 4443 §2.4).
const IPV4_LEAST_MTU: usize = 576;
const IPV6_LEAST_MTU: usize = 1280;

const HOPS: u8 = 64;
const INTERVAL: Duration = Duration::from_millis(1);
const BURST: u32 = 100;

/// A packet that is to be answered instead of sent.
pub struct TooBig<'a> {
    frame: &'a [u8],
    layout: Layout,
    mtu: u16,
}

impl<'a> TooBig<'a> {
    /// Only for a routed frame. `room` is the longest frame that the path carries in one piece.
    pub fn find(label: Label, frame: &'a [u8], room: usize) -> Option<Self> {
        Self::find_routed_or_bridged(label, frame, room)
            .filter(|packet| frame.starts_with(&ROUTED) && packet.layout.ip == ETHERNET_HEADER)
    }

    pub fn find_routed_or_bridged(label: Label, frame: &'a [u8], room: usize) -> Option<Self> {
        // The answer comes from the frame's destination, which a group cannot be.
        if frame.len() <= room || label == Label::default() || frame[0] & GROUP != 0 {
            return None;
        }
        let layout = Layout::parse_whole_or_first_fragment(frame).filter(|layout| layout.end > room)?;
        let mtu = room.saturating_sub(layout.ip);
        let packet = Self { frame, layout, mtu: mtu.try_into().ok()? };
        let must_stay_whole = layout.ipv6 || word(frame, layout.ip + IPV4_FRAGMENT) & DONT_FRAGMENT != 0;
        (must_stay_whole && mtu >= packet.least_mtu() && packet.may_be_answered()).then_some(packet)
    }

    /// The frame that tells the sender, as though from the packet's destination.
    pub fn answer(&self) -> Vec<u8> {
        let Layout { ipv6, ip, .. } = self.layout;
        let (macs, ethertype) = self.frame[..ip].split_at(MACS);
        let addresses = swapped(self.layout.addresses(self.frame));
        let packet = if ipv6 { self.icmpv6(&addresses) } else { self.icmp(&addresses) };
        [&swapped(macs), ethertype, &packet].concat()
    }

    fn least_mtu(&self) -> usize {
        if self.layout.ipv6 { IPV6_LEAST_MTU } else { IPV4_LEAST_MTU }
    }

    /// No error is sent about an error, or to or from what is not one host (RFC 1122 §3.2.2).
    fn may_be_answered(&self) -> bool {
        let Layout { ipv6, protocol, transport, end, .. } = self.layout;
        let is_error = match (ipv6, protocol, self.frame[transport..end].first()) {
            (false, ICMP, Some(kind)) => matches!(kind, 3 | 4 | 5 | 11 | 12),
            (true, ICMPV6, Some(kind)) => *kind < 128,
            _ => false,
        };
        let first_group = if ipv6 { 0xff } else { 224 };
        let is_host = |address: &[u8]| address[0] < first_group && address.iter().any(|&byte| byte != 0);
        let addresses = self.layout.addresses(self.frame);
        !is_error && addresses.chunks(addresses.len() / 2).all(is_host)
    }

    /// RFC 1191 §4
    fn icmp(&self, addresses: &[u8]) -> Vec<u8> {
        let message = self.message([3, 4], IPV4_HEADER, 0);
        let length = (IPV4_LEAST_MTU as u16).to_be_bytes();
        // With DF the identification means nothing (RFC 6864 §4.1), so there is no counter to keep.
        let mut header =
            [&[0x45, 0], &length, &[0, 0], &DONT_FRAGMENT.to_be_bytes(), &[HOPS, ICMP], &[0, 0], addresses]
                .concat();
        let field = !checksum::sum(&header);
        set_word(&mut header, IPV4_CHECKSUM, field);
        [header, message].concat()
    }

    /// RFC 4443 §3.2
    fn icmpv6(&self, addresses: &[u8]) -> Vec<u8> {
        let length = (IPV6_LEAST_MTU - IPV6_HEADER) as u16;
        let pseudo_sum = checksum::add(checksum::sum(addresses), length + u16::from(ICMPV6));
        let message = self.message([2, 0], IPV6_HEADER, pseudo_sum);
        [&[0x60, 0, 0, 0][..], &length.to_be_bytes(), &[ICMPV6, HOPS], addresses, &message].concat()
    }

    /// The packet is longer than the least MTU, so its quotation always fills the message.
    fn message(&self, type_and_code: [u8; 2], ip_header: usize, pseudo_sum: u16) -> Vec<u8> {
        let quotation = &self.frame[self.layout.ip..][..self.least_mtu() - ip_header - ICMP_HEADER];
        let mut message = [&type_and_code[..], &[0; 4], &self.mtu.to_be_bytes(), quotation].concat();
        let field = !checksum::add(pseudo_sum, checksum::sum(&message));
        set_word(&mut message, ICMP_CHECKSUM, field);
        message
    }
}

fn swapped(pair: &[u8]) -> Vec<u8> {
    let (first, second) = pair.split_at(pair.len() / 2);
    [second, first].concat()
}

/// Allows one answer in each `INTERVAL`, and saves up to `BURST` of them.
#[derive(Default)]
pub struct Allowance {
    /// When all that was spent will have been earned again.
    restored: Option<Instant>,
}

impl Allowance {
    pub fn spend(&mut self, now: Instant) -> bool {
        let restored = self.restored.map_or(now, |restored| restored.max(now)) + INTERVAL;
        let allowed = restored <= now + INTERVAL * BURST;
        if allowed {
            self.restored = Some(restored);
        }
        allowed
    }
}
