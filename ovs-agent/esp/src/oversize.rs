//! The frames that fit a path only in fragments, which the path may be dropping.

use serde::Serialize;

use crate::packet::MACS;
use crate::sas::PeerNumber;

#[derive(Default)]
pub struct Oversize {
    /// Set while the agent finds that fragments do not reach the peer.
    pub are_lost: bool,
    frames: u64,
    last_macs: [u8; MACS],
    last_length: usize,
}

#[derive(Serialize)]
pub struct Summary {
    peer: PeerNumber,
    frames: u64,
    source: String,
    destination: String,
    length: usize,
}

impl Oversize {
    pub fn note(&mut self, frame: &[u8]) {
        self.frames += 1;
        self.last_macs = frame.first_chunk().copied().unwrap_or_default();
        self.last_length = frame.len();
    }

    pub fn summary(&self, peer: PeerNumber) -> Option<Summary> {
        let text = |mac: &[u8]| Vec::from_iter(mac.iter().map(|byte| format!("{byte:02x}"))).join(":");
        let (destination, source) = self.last_macs.split_at(MACS / 2);
        (self.frames > 0).then(|| Summary {
            peer,
            frames: self.frames,
            source: text(source),
            destination: text(destination),
            length: self.last_length,
        })
    }
}
