//! Remembers the TCP connections whose receiver asked for small segments.
//!
//! Open vSwitch forgets the size at which a super-frame was meant to be cut, and assumes the largest that
//! the LAN allows. The SYNs that pass through a tunnel are the only trace of what a host can take.

use std::collections::HashMap;
use std::mem;

use crate::packet::{LAN_MTU, word};
use crate::tcp::{self, Segment};
use crate::vxlan::Label;

/// At least this many of the most recently active connections are remembered, and at most twice as many.
pub const CONNECTIONS: usize = 7168;

/// Keeps one forged SYN from having every super-frame ground to dust. Linux has the same floor.
const SMALLEST_MSS: u16 = 48;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Flow {
    network: u16,
    from: ([u8; 16], u16),
    to: ([u8; 16], u16),
}

impl Flow {
    fn of(label: Label, segment: &Segment) -> Self {
        let addresses = segment.layout.addresses(segment.frame);
        let (source, destination) = addresses.split_at(addresses.len() / 2);
        let end = |address: &[u8], port_at| {
            let mut padded = [0; 16];
            padded[..address.len()].copy_from_slice(address);
            (padded, word(segment.header(), port_at))
        };
        Self { network: label.network(), from: end(source, 0), to: end(destination, 2) }
    }

    fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

#[derive(Default)]
pub struct SmallMss {
    recent: HashMap<Flow, u16>,
    older: HashMap<Flow, u16>,
}

impl SmallMss {
    /// Learns from `segment`, if it is a SYN.
    pub fn observe(&mut self, label: Label, segment: &Segment) {
        if segment.flags() & tcp::SYN == 0 {
            return;
        }
        // RFC 9293 §3.7.1
        let (default, ip_header) = if segment.layout.ipv6 { (1220, 40) } else { (536, 20) };
        let mss = segment.announced_mss().unwrap_or(default);
        let flow = Flow::of(label, segment).reversed();
        self.older.remove(&flow);
        if usize::from(mss) < LAN_MTU - ip_header - tcp::HEADER {
            self.remember(flow, mss.max(SMALLEST_MSS));
        } else {
            self.recent.remove(&flow);
        }
    }

    /// The most payload that the receiver of `segment` takes at once, if less than the LAN carries.
    pub fn payload_limit(&mut self, label: Label, segment: &Segment) -> Option<usize> {
        if self.recent.is_empty() && self.older.is_empty() {
            return None;
        }
        let flow = Flow::of(label, segment);
        let mss = self.recent.get(&flow).copied().or_else(|| {
            let mss = self.older.remove(&flow)?;
            self.remember(flow, mss);
            Some(mss)
        })?;
        // Options count against the MSS (RFC 6691).
        Some(usize::from(mss) - (segment.header().len() - tcp::HEADER))
    }

    fn remember(&mut self, flow: Flow, mss: u16) {
        if self.recent.len() >= CONNECTIONS {
            self.older = mem::take(&mut self.recent);
        }
        self.recent.insert(flow, mss);
    }
}
