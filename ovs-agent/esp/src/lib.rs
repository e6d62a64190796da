//! ESP in user space: Ethernet frames from one tap per peer, carried as `UDP | ESP | UDP | VXLAN`.
//!
//! The public modules do no I/O. The private ones put them between the taps and the WAN.

pub mod checksum;
pub mod cipher;
pub mod coalesce;
pub mod cut;
pub mod drops;
pub mod esp;
pub mod mss;
pub mod offload;
pub mod packet;
pub mod replay;
pub mod sas;
pub mod tcp;
pub mod too_big;
pub mod vxlan;

mod control;
mod daemon;
mod datapath;
mod outbox;
mod oversize;
mod path;
mod pulse;
mod receive;
mod relay;
mod stray;
#[allow(unsafe_code)]
mod sys;
mod tap;
mod transmit;
mod tunnel;
mod wan;

pub use daemon::{Failure, run};
