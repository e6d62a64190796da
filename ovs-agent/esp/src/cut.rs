//! Turns a frame from a tap into frames for the wire: checksums completed, and TCP cut to fit the path.

use crate::checksum;
use crate::drops::Refusal;
use crate::mss::SmallMss;
use crate::offload::{Offload, PartialChecksum};
use crate::packet::{LAN_MTU, set_word, word};
use crate::tcp::{self, Segment};
use crate::vxlan::Label;

/// Longer headers than these, which only a chain of IPv6 extensions makes, are not repeated.
const MAX_HEADERS: usize = 256;

/// Calls `emit` with each resulting frame, as two parts to be joined. `room` is the longest frame that the
/// path carries in one piece; a longer one that cannot be cut is emitted whole.
pub fn cut(
    label: Label,
    frame: &mut [u8],
    offload: Offload,
    room: usize,
    small_mss: &mut SmallMss,
    mut emit: impl FnMut(&[u8], &[u8]),
) -> Result<(), Refusal> {
    if let Some(segment) = Segment::parse(frame) {
        small_mss.observe(label, &segment);
        let pieces = piece_size(label, &segment, offload, room, small_mss)
            .and_then(|size| Some((size, pseudo_sum(&segment, offload.checksum)?)));
        if let Some((size, pseudo_sum)) = pieces {
            emit_pieces(&segment, pseudo_sum, size, emit);
            return Ok(());
        }
    }
    if offload.segmentation.is_some() {
        return Err(Refusal::Malformed);
    }
    if let Some(partial) = offload.checksum {
        partial.complete(frame)?;
    }
    emit(frame, &[]);
    Ok(())
}

/// The payload length to cut `segment` at, if it should and can be cut.
fn piece_size(
    label: Label,
    segment: &Segment,
    offload: Offload,
    room: usize,
    small_mss: &mut SmallMss,
) -> Option<usize> {
    if segment.payload.is_empty() || segment.headers.len() > MAX_HEADERS {
        return None;
    }
    // A super-frame of small segments comes out of Open vSwitch as an ordinary frame if it fits in one, so
    // the receiver's limit applies to those too.
    let size = (room.min(segment.layout.ip + LAN_MTU).saturating_sub(segment.headers.len()))
        .min(small_mss.payload_limit(label, segment).unwrap_or(usize::MAX));
    match offload.segmentation {
        Some(wanted) => Some(size.min(wanted.size)),
        None => (segment.payload.len() > size && may_be_cut_again(segment)).then_some(size),
    }
    .filter(|&size| size > 0)
}

/// Whether a segment that its sender has finished means the same in two pieces.
fn may_be_cut_again(segment: &Segment) -> bool {
    segment.flags() & (tcp::SYN | tcp::RST | tcp::URG) == 0
        && segment.layout.end == segment.frame.len()
        && !segment.is_signed()
}

/// The pseudo-header's sum without the length, unless fresh checksums would hide damage to the segment.
fn pseudo_sum(segment: &Segment, partial: Option<PartialChecksum>) -> Option<u16> {
    match partial {
        // The sender's own sum is right even where a routing header hides the final destination.
        Some(PartialChecksum { start, offset: tcp::CHECKSUM }) if start == segment.layout.transport => {
            Some(checksum::subtract(word(segment.header(), tcp::CHECKSUM), segment.length()))
        }
        Some(_) => None,
        None => segment.is_intact().then(|| segment.layout.pseudo_sum(segment.frame)),
    }
}

fn emit_pieces(segment: &Segment, pseudo_sum: u16, size: usize, mut emit: impl FnMut(&[u8], &[u8])) {
    let mut scratch = [0; MAX_HEADERS];
    let headers = &mut scratch[..segment.headers.len()];
    let last = (segment.payload.len() - 1) / size;
    for (index, payload) in segment.payload.chunks(size).enumerate() {
        headers.copy_from_slice(segment.headers);
        segment.layout.resize(headers, segment.headers.len() + payload.len(), index as u16);

        let header = &mut headers[segment.layout.transport..];
        let sequence = segment.sequence().wrapping_add((index * size) as u32);
        header[tcp::SEQUENCE..][..4].copy_from_slice(&sequence.to_be_bytes());
        if index > 0 {
            header[tcp::FLAGS] &= !tcp::CWR;
        }
        if index < last {
            header[tcp::FLAGS] &= !(tcp::FIN | tcp::PSH);
        }
        set_word(header, tcp::CHECKSUM, checksum::add(pseudo_sum, (header.len() + payload.len()) as u16));
        let sum = checksum::add(checksum::sum(header), checksum::sum(payload));
        set_word(header, tcp::CHECKSUM, !sum);
        emit(headers, payload);
    }
}
