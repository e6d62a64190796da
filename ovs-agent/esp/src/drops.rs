//! Why packets are dropped, and how many were.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Replayed,
    Unauthentic,
    UnknownSpi,
    Malformed,
    Unkeyed,
    Unsent,
}

/// The fields of the agent's `DropCounters`.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Drops {
    pub cleartext: u64,
    pub replayed: u64,
    pub unauthentic: u64,
    pub unknown_spi: u64,
    pub malformed: u64,
    pub unkeyed: u64,
    pub unsent: u64,
}

impl Drops {
    pub fn count(&mut self, refusal: Refusal) {
        *match refusal {
            Refusal::Replayed => &mut self.replayed,
            Refusal::Unauthentic => &mut self.unauthentic,
            Refusal::UnknownSpi => &mut self.unknown_spi,
            Refusal::Malformed => &mut self.malformed,
            Refusal::Unkeyed => &mut self.unkeyed,
            Refusal::Unsent => &mut self.unsent,
        } += 1;
    }
}
