//! ESP packets on their way to one peer, grouped so that the kernel takes many at once (UDP GSO).

use std::net::UdpSocket;

use nix::errno::Errno;
use nix::sys::socket::SockaddrStorage;

use crate::drops::Refusal;
use crate::esp::Outbound;
use crate::path::Path;
use crate::sys;
use crate::wan::Wan;

// The kernel's limits on one send.
const TRAIN_PACKETS: usize = 64;
const TRAIN_BYTES: usize = 65_507;

/// Packets end to end, all of one size but for the last, which may be shorter.
struct Train {
    start: usize,
    len: usize,
    size: usize,
}

impl Train {
    fn takes(&self, packet: usize) -> bool {
        packet <= self.size
            && self.len % self.size == 0
            && self.packets() < TRAIN_PACKETS
            && self.len + packet <= TRAIN_BYTES
    }

    fn packets(&self) -> usize {
        self.len.div_ceil(self.size)
    }
}

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    trains: Vec<Train>,
}

impl Outbox {
    /// How many bytes are waiting.
    pub fn backlog(&self) -> usize {
        self.bytes.len()
    }

    pub fn seal(
        &mut self,
        sa: &mut Outbound,
        parts: &[&[u8]],
        wan: &Wan,
        path: &Path,
    ) -> Result<(), Refusal> {
        let start = self.bytes.len();
        sa.seal(parts, &mut self.bytes)?;
        let len = self.bytes.len() - start;
        match self.trains.last_mut() {
            // The kernel fragments only a packet that travels alone.
            Some(train) if wan.gso && path.gso && train.size <= path.packet_room() && train.takes(len) => {
                train.len += len;
            }
            _ => self.trains.push(Train { start, len, size: len }),
        }
        Ok(())
    }

    /// Sends everything, in order, and returns how many packets the kernel would not take.
    pub fn flush(&mut self, wan: &Wan, path: &mut Path) -> u64 {
        let unsent = match wan.socket_for(path.remote) {
            Some(socket) => self.send(socket, path),
            None => self.trains.iter().map(Train::packets).sum(),
        };
        self.bytes.clear();
        self.trains.clear();
        unsent as u64
    }

    fn send(&self, socket: &UdpSocket, path: &mut Path) -> usize {
        let to = SockaddrStorage::from(path.remote);
        let bytes = |train: &Train| &self.bytes[train.start..][..train.len];
        let mut unsent = 0;
        let mut waiting = self.trains.as_slice();
        while let [first, rest @ ..] = waiting {
            match sys::send_batch(socket, &to, waiting.iter().map(|train| (bytes(train), train.size))) {
                Ok(sent) => {
                    waiting = &waiting[sent..];
                    continue;
                }
                // Either the path has narrowed, or its device cannot do GSO.
                Err(Errno::EMSGSIZE | Errno::EINVAL | Errno::EIO) if first.packets() > 1 => {
                    path.renew();
                    path.gso = first.size > path.packet_room();
                    let packets = bytes(first).chunks(first.size);
                    unsent += packets.filter(|packet| socket.send_to(packet, path.remote).is_err()).count();
                }
                Err(_) => unsent += first.packets(),
            }
            waiting = rest;
        }
        unsent
    }
}
