//! From the WAN to the taps, or to the agent.

use std::net::SocketAddr;
use std::time::Instant;

use nix::sys::socket::SockaddrStorage;

use crate::coalesce::{Coalescer, Origin};
use crate::datapath::Switch;
use crate::drops::{Drops, Refusal};
use crate::offload::Offload;
use crate::path::Path;
use crate::relay::{self, Relay};
use crate::sys::{self, Received};
use crate::tunnel::Tunnels;
use crate::vxlan::Label;
use crate::{esp, vxlan};

// The WAN's turn ends at whichever comes first, so that the taps get theirs.
const TURN_BATCHES: usize = 8;
const TURN_BYTES: usize = 256 << 10;

/// Holds any datagram, and any train of them. The odd size keeps the buffers apart in the cache.
const BUFFER: usize = (64 << 10) + 320;
/// RFC 3948 §2.3
const KEEPALIVE: &[u8] = &[0xff];

pub struct Receiver {
    buffers: Vec<u8>,
    received: Vec<Received>,
    coalescer: Coalescer,
}

impl Receiver {
    pub fn new() -> Self {
        Self { buffers: vec![0; sys::BATCH * BUFFER], received: Vec::new(), coalescer: Coalescer::default() }
    }

    /// Gives one of the WAN's sockets its turn. Nothing is held back beyond it.
    pub fn serve(&mut self, socket: usize, switch: &mut Switch, relay: &Relay) {
        let mut bytes = 0;
        for _ in 0..TURN_BATCHES {
            self.received.clear();
            let buffers = self.buffers.chunks_mut(BUFFER);
            if sys::receive_batch(&switch.wan.sockets[socket], buffers, &mut self.received).is_err() {
                break;
            }
            let now = Instant::now();
            for (Received { from, len, size }, buffer) in
                self.received.iter().zip(self.buffers.chunks_mut(BUFFER))
            {
                let Some(from) = socket_address(from).filter(|_| *len > 0) else {
                    switch.drops.count(Refusal::Malformed);
                    continue;
                };
                for datagram in buffer[..*len].chunks_mut(*size) {
                    let outcome = match datagram.strip_prefix(&relay::MARKER) {
                        Some(hip) => relay.pass_up(hip, from),
                        None if datagram == KEEPALIVE => Ok(()),
                        None => accept(datagram, from, &mut self.coalescer, switch, relay, now),
                    };
                    outcome.unwrap_or_else(|refusal| switch.drops.count(refusal));
                }
                bytes += len;
            }
            if self.received.len() < sys::BATCH || bytes >= TURN_BYTES {
                break;
            }
        }
        self.coalescer.flush(to_tap(&switch.tunnels, &mut switch.drops));
    }
}

fn accept(
    packet: &mut [u8],
    from: SocketAddr,
    coalescer: &mut Coalescer,
    switch: &mut Switch,
    relay: &Relay,
    now: Instant,
) -> Result<(), Refusal> {
    let Switch { tunnels, sas, small_mss, drops, .. } = switch;
    let spi = esp::spi(packet).ok_or(Refusal::Malformed)?;
    let (peer, sa) = sas.inbound(spi).ok_or(Refusal::UnknownSpi)?;
    let datagram = sa.esp.open(packet)?;
    let tunnel = tunnels.get_mut(&peer).ok_or(Refusal::Unsent)?;
    if from != sa.remote && tunnel.strays.is_news(now) {
        relay.report_stray(peer, from);
    }
    if let Some(datagram) = datagram {
        let (label, frame) = vxlan::decapsulate(datagram)?;
        if label == Label::default() {
            tunnel.pulse.heard(frame, now);
        } else if let (Some(probe), Some(tap)) = (tunnel.pulse.overdue(now), &tunnel.tap) {
            // The next frame brings another chance.
            let _ = tap.write(Label::default(), Offload::default(), probe);
        }
        let room = tunnel.path.as_ref().map_or(usize::MAX, Path::frame_room);
        coalescer.push(Origin { peer, label }, frame, room, small_mss, to_tap(tunnels, drops));
    }
    Ok(())
}

fn to_tap(tunnels: &Tunnels, drops: &mut Drops) -> impl FnMut(Origin, Offload, &[u8]) {
    |origin, offload, frame| {
        let tap = tunnels.get(&origin.peer).and_then(|tunnel| tunnel.tap.as_ref());
        if tap.is_none_or(|tap| tap.write(origin.label, offload, frame).is_err()) {
            drops.count(Refusal::Unsent);
        }
    }
}

/// Without IPv6's flow label and scope, which no SA names.
fn socket_address(address: &Option<SockaddrStorage>) -> Option<SocketAddr> {
    let address = address.as_ref()?;
    let ipv4 = address.as_sockaddr_in().map(|&address| address.into());
    ipv4.or_else(|| address.as_sockaddr_in6().map(|address| (address.ip(), address.port()).into()))
}
