//! The label in its two forms: an outer 802.1Q tag on a tap, and the VNI (RFC 7348) inside ESP.

use crate::drops::Refusal;
use crate::packet::{self, ETHERNET_HEADER, MACS, TAG, TPID_8021AD, TPID_8021Q, set_word, word};

pub const PORT: u16 = 4789;
/// The UDP and the VXLAN header.
pub const HEADERS: usize = 16;

const FLAG_VNI: u8 = 0x08;
const DEI: u16 = 0x1000;
const VLAN_ID: u16 = 0x0fff;

/// A tag's TCI: the frame's kind in the priority bits, its network in the VLAN ID. Zero stands for no tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label(u16);

impl Label {
    /// The label `tci`, if `frame` may travel under it.
    pub fn new(tci: u16, frame: &[u8]) -> Result<Self, Refusal> {
        // Without a label, a tag of the frame's own would pass for one. With a label, two would make three,
        // and Open vSwitch would silently delete the innermost.
        let allowed_tags = usize::from(tci != 0);
        let tags = packet::tags(frame);
        if tci & DEI != 0 || tags > allowed_tags || frame.len() < ETHERNET_HEADER + TAG * tags {
            return Err(Refusal::Malformed);
        }
        Ok(Self(tci))
    }

    pub fn network(self) -> u16 {
        self.0 & VLAN_ID
    }

    /// The tag to put before `frame` on a tap.
    ///
    /// Open vSwitch's netdev datapath lets a frame with two tags take the cached flow of one that had only the
    /// first. Another TPID keeps them apart.
    pub fn tag(self, frame: &[u8]) -> Option<[u8; TAG]> {
        let tpid = if packet::tags(frame) == 0 { TPID_8021Q } else { TPID_8021AD };
        (self.0 != 0).then(|| (u32::from(tpid) << 16 | u32::from(self.0)).to_be_bytes())
    }
}

/// Takes the label off a frame that was read from a tap.
pub fn strip_label(frame: &mut [u8]) -> Result<(Label, &mut [u8]), Refusal> {
    if frame.len() < ETHERNET_HEADER + TAG || word(frame, MACS) != TPID_8021Q {
        return Ok((Label::new(0, frame)?, frame));
    }
    let tci = word(frame, MACS + 2);
    if tci == 0 {
        return Err(Refusal::Malformed);
    }
    frame.copy_within(..MACS, TAG);
    let frame = &mut frame[TAG..];
    Ok((Label::new(tci, frame)?, frame))
}

/// What precedes a frame inside ESP. The UDP checksum is zero, since ESP vouches for the content.
pub fn headers(label: Label, frame_len: usize) -> Result<[u8; HEADERS], Refusal> {
    let mut headers = [0; HEADERS];
    set_word(&mut headers, 0, PORT);
    set_word(&mut headers, 2, PORT);
    set_word(&mut headers, 4, u16::try_from(HEADERS + frame_len).map_err(|_| Refusal::Unsent)?);
    headers[8] = FLAG_VNI;
    set_word(&mut headers, 13, label.0);
    Ok(headers)
}

/// Takes the label and the frame out of the payload of an ESP packet.
pub fn decapsulate(datagram: &[u8]) -> Result<(Label, &[u8]), Refusal> {
    let headers: &[u8; HEADERS] = datagram.first_chunk().ok_or(Refusal::Malformed)?;
    if word(headers, 2) != PORT || headers[8] & FLAG_VNI == 0 || headers[12] != 0 {
        return Err(Refusal::Malformed);
    }
    // What lies beyond the UDP length is traffic flow padding (RFC 4303 §2.7).
    let frame = datagram.get(HEADERS..word(headers, 4).into()).ok_or(Refusal::Malformed)?;
    Ok((Label::new(word(headers, 13), frame)?, frame))
}
