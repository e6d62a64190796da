//! What the engine holds for each peer, apart from its SAs.

use std::collections::BTreeMap;

use crate::oversize::Oversize;
use crate::path::Path;
use crate::pulse::Pulse;
use crate::sas::PeerNumber;
use crate::stray::Strays;
use crate::tap::Tap;

#[derive(Default)]
pub struct Tunnel {
    /// Missing once somebody has deleted the interface.
    pub tap: Option<Tap>,
    /// Missing until the first outbound SA names the peer's address.
    pub path: Option<Path>,
    pub oversize: Oversize,
    pub pulse: Pulse,
    pub strays: Strays,
}

pub type Tunnels = BTreeMap<PeerNumber, Tunnel>;
