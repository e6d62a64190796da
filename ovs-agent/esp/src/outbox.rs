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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use nix::libc;

    use super::*;
    use crate::cipher::{AES_GCM_16, Key};

    /// Sends payloads of these lengths over loopback, and checks that each arrives as one datagram, in order.
    fn send_and_check(socket: UdpSocket, lengths: &[usize]) -> Path {
        let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();
        receiver.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let wan = Wan { sockets: vec![socket], gso: true };
        let mut sa = Outbound::new(300, Key::new(AES_GCM_16, &[1; 20]).unwrap()).unwrap();
        let mut path = Path::new(receiver.local_addr().unwrap(), sa.framing());
        let mut outbox = Outbox::default();
        for &len in lengths {
            outbox.seal(&mut sa, &[&vec![0; len]], &wan, &path).unwrap();
        }
        assert_eq!(outbox.flush(&wan, &mut path), 0);
        let mut datagram = [0; 2000];
        for (sequence, &len) in (1u32..).zip(lengths) {
            assert_eq!(receiver.recv(&mut datagram).unwrap(), sa.framing().sealed_len(len));
            assert_eq!(datagram[4..8], sequence.to_be_bytes());
        }
        path
    }

    #[test]
    fn packets_of_mixed_sizes_keep_their_bounds_and_order() {
        let mut rng = fastrand::Rng::with_seed(0);
        let lengths = Vec::from_iter((0..70).map(|_| [20, 60, 100][rng.usize(..3)]));
        assert!(send_and_check(UdpSocket::bind("127.0.0.1:0").unwrap(), &lengths).gso);
    }

    #[test]
    fn no_train_is_longer_than_the_kernel_allows() {
        assert!(send_and_check(UdpSocket::bind("127.0.0.1:0").unwrap(), &[1438; 50]).gso);
    }

    #[test]
    fn packets_go_one_by_one_when_the_kernel_refuses_gso() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        sys::set_option(&socket, libc::SOL_SOCKET, libc::SO_NO_CHECK, 1).unwrap();
        assert!(!send_and_check(socket, &[100, 100, 100, 20, 60, 60]).gso);
    }
}
