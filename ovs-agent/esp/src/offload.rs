//! The work that a frame's sender left to the network card, as a tap's `virtio_net_hdr` states it.

use crc::{CRC_32_ISCSI, Crc};

use crate::checksum;
use crate::drops::Refusal;
use crate::packet::{Layout, SCTP, set_word};

pub const HEADER: usize = 10;

const NEEDS_CHECKSUM: u8 = 1;
const GSO_NONE: u8 = 0;
const GSO_TCPV4: u8 = 1;
const GSO_TCPV6: u8 = 4;
const GSO_ECN: u8 = 0x80;

const UDP_CHECKSUM: usize = 6;
const SCTP_CHECKSUM: usize = 8;
static SCTP_CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offload {
    pub checksum: Option<PartialChecksum>,
    pub segmentation: Option<Segmentation>,
}

/// The field at `start + offset` holds only the pseudo-header's sum. The rest runs from `start` to the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartialChecksum {
    pub start: usize,
    pub offset: usize,
}

/// The frame is a TCP super-frame, to be cut into segments with `size` bytes of payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segmentation {
    pub ipv6: bool,
    pub size: usize,
}

impl Offload {
    /// Reads the header of a frame that has since lost `label` bytes from its Ethernet header.
    pub fn parse(header: &[u8; HEADER], label: usize) -> Result<Self, Refusal> {
        let field = |at: usize| usize::from(u16::from_ne_bytes([header[at], header[at + 1]]));
        let checksum = if header[0] & NEEDS_CHECKSUM == 0 {
            None
        } else {
            Some(PartialChecksum {
                start: field(6).checked_sub(label).ok_or(Refusal::Malformed)?,
                offset: field(8),
            })
        };
        let segmentation = match header[1] & !GSO_ECN {
            GSO_NONE => None,
            kind @ (GSO_TCPV4 | GSO_TCPV6) => Some(Segmentation { ipv6: kind == GSO_TCPV6, size: field(4) }),
            _ => return Err(Refusal::Malformed),
        };
        Ok(Self { checksum, segmentation })
    }

    /// Makes the header of a frame that is about to gain `label` bytes in its Ethernet header.
    pub fn header(&self, label: usize) -> [u8; HEADER] {
        let mut header = [0; HEADER];
        let mut set =
            |at: usize, value: usize| header[at..at + 2].copy_from_slice(&(value as u16).to_ne_bytes());
        if let Some(PartialChecksum { start, offset }) = self.checksum {
            set(6, start + label);
            set(8, offset);
        }
        if let Some(Segmentation { size, ipv6 }) = self.segmentation {
            set(4, size);
            header[1] = if ipv6 { GSO_TCPV6 } else { GSO_TCPV4 };
        }
        header[0] = if self.checksum.is_some() { NEEDS_CHECKSUM } else { 0 };
        header
    }
}

impl PartialChecksum {
    pub fn complete(self, frame: &mut [u8]) -> Result<(), Refusal> {
        let Self { start, offset } = self;
        if start + offset + 2 > frame.len() {
            return Err(Refusal::Malformed);
        }
        // Open vSwitch marks SCTP's pending CRC as it does a pending sum.
        let sctp = |layout: &Layout| layout.protocol == SCTP && layout.transport == start;
        if offset == SCTP_CHECKSUM {
            if let Some(layout) = Layout::parse(frame).filter(sctp) {
                return complete_sctp(&mut frame[start..layout.end]);
            }
        }
        let field = match !checksum::sum(&frame[start..]) {
            // To UDP, zero means that there is no checksum (RFC 768).
            0 if offset == UDP_CHECKSUM => 0xffff,
            field => field,
        };
        set_word(frame, start + offset, field);
        Ok(())
    }
}

fn complete_sctp(packet: &mut [u8]) -> Result<(), Refusal> {
    let field = SCTP_CHECKSUM..SCTP_CHECKSUM + 4;
    packet.get_mut(field.clone()).ok_or(Refusal::Malformed)?.fill(0);
    let crc = SCTP_CRC.checksum(packet);
    packet[field].copy_from_slice(&crc.to_le_bytes());
    Ok(())
}
