//! From a tap to the WAN.

use std::io::{self, ErrorKind};
use std::time::Instant;

use crate::cut::cut;
use crate::datapath::Switch;
use crate::drops::Refusal;
use crate::offload::Offload;
use crate::outbox::Outbox;
use crate::sas::PeerNumber;
use crate::tap::Tap;
use crate::too_big::{Allowance, TooBig};
use crate::tunnel::Tunnel;
use crate::vxlan::{self, Label};

// One tap's turn ends at whichever comes first, so that the other taps and the WAN get theirs.
const TURN_FRAMES: usize = 64;
const TURN_BYTES: usize = 256 << 10;

/// Packets leave once this much has gathered, while they are still in the cache.
const FLUSH_BYTES: usize = 48 << 10;
/// Longer than any frame with its headers. A read that fills it has been cut short.
const READ_BUFFER: usize = 65 << 10;

pub struct Transmitter {
    buffer: Vec<u8>,
    outbox: Outbox,
    answers: Allowance,
}

impl Transmitter {
    pub fn new() -> Self {
        Self { buffer: vec![0; READ_BUFFER], outbox: Outbox::default(), answers: Allowance::default() }
    }

    /// Gives one tap its turn. An error means that the tap is gone.
    pub fn serve(&mut self, peer: PeerNumber, switch: &mut Switch) -> io::Result<()> {
        let Switch { wan, tunnels, sas, small_mss, drops } = switch;
        let Some(Tunnel { tap: Some(tap), path, oversize, .. }) = tunnels.get_mut(&peer) else {
            return Ok(());
        };
        let mut keyed = sas.outbound(peer).zip(path.as_mut());
        if let Some((_, path)) = &mut keyed {
            path.renew_if_stale();
        }
        let mut outcome = Ok(());
        let mut bytes = 0;
        for _ in 0..TURN_FRAMES {
            let len = match tap.read(&mut self.buffer) {
                Ok(len) => len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // The kernel could not describe this frame's offloads, and has dropped it.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    drops.count(Refusal::Malformed);
                    continue;
                }
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            };
            let Some((sa, path)) = &mut keyed else {
                drops.count(Refusal::Unkeyed);
                continue;
            };
            let sent = unwrap(&mut self.buffer, len).and_then(|(label, offload, frame)| {
                let room = path.frame_room();
                cut(label, frame, offload, room, small_mss, |head, tail| {
                    // Whatever was cut fits, so only a frame that is all in `head` can be too big.
                    let too_big =
                        if oversize.are_lost { TooBig::find_routed_or_bridged } else { TooBig::find };
                    let too_big = too_big(label, head, room);
                    if head.len() > room && too_big.is_none() {
                        oversize.note(head);
                    }
                    let handled = match too_big {
                        Some(packet) => turn_back(&packet, label, tap, &mut self.answers),
                        None => vxlan::headers(label, head.len() + tail.len())
                            .and_then(|headers| self.outbox.seal(sa, &[&headers, head, tail], wan, path)),
                    };
                    handled.unwrap_or_else(|refusal| drops.count(refusal));
                })
            });
            sent.unwrap_or_else(|refusal| drops.count(refusal));
            if self.outbox.backlog() >= FLUSH_BYTES {
                drops.unsent += self.outbox.flush(wan, path);
            }
            bytes += len;
            if bytes >= TURN_BYTES {
                break;
            }
        }
        if let Some((_, path)) = keyed {
            drops.unsent += self.outbox.flush(wan, path);
        }
        outcome
    }
}

fn turn_back(packet: &TooBig, label: Label, tap: &Tap, answers: &mut Allowance) -> Result<(), Refusal> {
    if !answers.spend(Instant::now()) {
        return Err(Refusal::Unsent);
    }
    tap.write(label, Offload::default(), &packet.answer()).map_err(|_| Refusal::Unsent)
}

/// Takes the offload header and the label off the `len` bytes that a tap gave.
fn unwrap(buffer: &mut [u8], len: usize) -> Result<(Label, Offload, &mut [u8]), Refusal> {
    if len >= buffer.len() {
        return Err(Refusal::Unsent);
    }
    let (header, labelled) = buffer[..len].split_first_chunk_mut().ok_or(Refusal::Malformed)?;
    let labelled_len = labelled.len();
    let (label, frame) = vxlan::strip_label(labelled)?;
    Ok((label, Offload::parse(header, labelled_len - frame.len())?, frame))
}
