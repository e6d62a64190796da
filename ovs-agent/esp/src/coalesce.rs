//! Joins consecutive TCP segments into a super-frame, so that Open vSwitch and the host handle one frame.
//!
//! There is one super-frame in the making, and any frame that does not continue it pushes it out first.
//! Frames therefore leave in exactly the order in which they came.

use crate::checksum;
use crate::mss::SmallMss;
use crate::offload::{Offload, PartialChecksum, Segmentation};
use crate::packet::{ETHERNET_HEADER, IPV4_FRAGMENT, IPV4_ID, LAN_MTU, Layout, set_word, word};
use crate::sas::PeerNumber;
use crate::tcp::{self, Segment};
use crate::vxlan::Label;

/// Open vSwitch reads at most 64 KB, including the label and the offload header.
pub const MAX_FRAME: usize = 65_400;

// Open vSwitch has a super-frame cut again at the LAN's MTU, whatever the size of its parts. So only
// segments that were limited by the path, not by their receiver, are joined: those within `NEAR` bytes of
// the path's size, and never small ones. Its size allows for timestamps, but for no longer options.
const NEAR: usize = 64;
const SMALLEST_PAYLOAD: usize = 1024;
const LONGEST_TCP_HEADER: usize = tcp::HEADER + 12;

const DONT_FRAGMENT: u16 = 0x4000;

/// The tunnel that a frame came through, and its label there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub peer: PeerNumber,
    pub label: Label,
}

struct Run {
    origin: Origin,
    layout: Layout,
    headers_len: usize,
    /// The payload length of every segment but the last.
    size: usize,
    segments: u16,
    next_sequence: u32,
}

#[derive(Default)]
pub struct Coalescer {
    run: Option<Run>,
    frame: Vec<u8>,
}

impl Coalescer {
    /// Takes the next frame. `room` is the longest frame that its path carries in one piece.
    pub fn push(
        &mut self,
        origin: Origin,
        frame: &[u8],
        room: usize,
        small_mss: &mut SmallMss,
        mut deliver: impl FnMut(Origin, Offload, &[u8]),
    ) {
        let segment = Segment::parse(frame).inspect(|segment| small_mss.observe(origin.label, segment));
        if let Some(segment) = segment.filter(is_bulk_data) {
            if self.append(origin, &segment, &mut deliver) {
                return;
            }
            let opens_run = segment.flags() & tcp::PSH == 0
                && segment.payload.len() >= SMALLEST_PAYLOAD
                && frame.len() + NEAR >= room.min(ETHERNET_HEADER + LAN_MTU)
                && segment.has_only_common_options()
                && small_mss.payload_limit(origin.label, &segment).is_none()
                && segment.is_intact();
            if opens_run {
                self.flush(deliver);
                return self.open(origin, &segment);
            }
        }
        self.flush(&mut deliver);
        deliver(origin, Offload::default(), frame);
    }

    /// Delivers what is held.
    pub fn flush(&mut self, mut deliver: impl FnMut(Origin, Offload, &[u8])) {
        let Some(Run { origin, layout, size, segments, .. }) = self.run.take() else {
            return;
        };
        let mut offload = Offload::default();
        if segments > 1 {
            let end = self.frame.len();
            layout.resize(&mut self.frame, end, 0);
            let pseudo = checksum::add(layout.pseudo_sum(&self.frame), (end - layout.transport) as u16);
            set_word(&mut self.frame, layout.transport + tcp::CHECKSUM, pseudo);
            offload.checksum = Some(PartialChecksum { start: layout.transport, offset: tcp::CHECKSUM });
            offload.segmentation =
                (end - layout.ip > LAN_MTU).then_some(Segmentation { ipv6: layout.ipv6, size });
        }
        deliver(origin, offload, &self.frame);
    }

    fn open(&mut self, origin: Origin, segment: &Segment) {
        self.frame.clear();
        self.frame.extend_from_slice(segment.frame);
        self.run = Some(Run {
            origin,
            layout: segment.layout,
            headers_len: segment.headers.len(),
            size: segment.payload.len(),
            segments: 1,
            next_sequence: segment.sequence().wrapping_add(segment.payload.len() as u32),
        });
    }

    /// Adds `segment` to the run, if it continues it.
    fn append(
        &mut self,
        origin: Origin,
        segment: &Segment,
        deliver: impl FnMut(Origin, Offload, &[u8]),
    ) -> bool {
        let Some(run) = &mut self.run else {
            return false;
        };
        let continues = run.origin == origin
            && segment.sequence() == run.next_sequence
            && segment.payload.len() <= run.size
            && self.frame.len() + segment.payload.len() <= MAX_FRAME
            && same_headers(&self.frame[..run.headers_len], segment, run.segments)
            && segment.is_intact();
        if !continues {
            return false;
        }
        self.frame.extend_from_slice(segment.payload);
        run.segments += 1;
        run.next_sequence = run.next_sequence.wrapping_add(segment.payload.len() as u32);
        if segment.payload.len() < run.size || segment.flags() & tcp::PSH != 0 {
            self.frame[run.layout.transport + tcp::FLAGS] = segment.flags();
            self.flush(deliver);
        }
        true
    }
}

fn is_bulk_data(segment: &Segment) -> bool {
    !segment.payload.is_empty()
        && segment.flags() & !(tcp::PSH | tcp::ECE) == tcp::ACK
        && segment.header().len() <= LONGEST_TCP_HEADER
        && segment.layout.is_plain()
        && segment.layout.end == segment.frame.len()
        && segment.layout.end - segment.layout.ip <= LAN_MTU
}

/// Whether `segment`, coming `index` places after the one with the headers `first`, differs from it only as
/// the pieces of one super-frame do.
fn same_headers(first: &[u8], segment: &Segment, index: u16) -> bool {
    let (next, Layout { ipv6, ip, transport, .. }) = (segment.headers, segment.layout);
    let same = |from: usize, to: usize| first[from..to] == next[from..to];
    let same_ip = || {
        if ipv6 {
            return same(0, ip + 4) && same(ip + 6, transport);
        }
        // The ID of a packet that cannot be fragmented means nothing (RFC 6864).
        let id_follows = word(next, ip + IPV4_FRAGMENT) & DONT_FRAGMENT != 0
            || word(next, ip + IPV4_ID) == word(first, ip + IPV4_ID).wrapping_add(index);
        id_follows && same(0, ip + 2) && same(ip + 6, ip + 10) && same(ip + 12, transport)
    };
    first.len() == next.len()
        && same_ip()
        && same(transport, transport + tcp::SEQUENCE)
        && same(transport + tcp::ACKNOWLEDGMENT, transport + tcp::FLAGS)
        && first[transport + tcp::FLAGS] == segment.flags() & !tcp::PSH
        && same(transport + tcp::WINDOW, transport + tcp::CHECKSUM)
        && same(transport + tcp::URGENT, next.len())
}
