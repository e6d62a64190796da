//! Carries HIP packets between the WAN and the agent.
//!
//! A message, either way, is the remote address in 16 bytes (IPv4 as `::ffff:a.b.c.d`), the remote port and
//! the packet. The socket's own buffer is the queue, and nothing here ever waits for it.
//!
//! Port 0 marks news for the agent: ESP has come from that address, which its SA does not name. The port
//! that it came from and the peer's number stand in place of a packet. From the agent, port 0 marks a
//! probe of the path's MTU, and the true port follows it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};

use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};

use crate::drops::{Drops, Refusal};
use crate::sas::PeerNumber;
use crate::wan::{self, Wan};

/// Stands where ESP has its SPI (RFC 9028 §5.1).
pub const MARKER: [u8; 4] = [0; 4];

/// The most that HIP's length field can state (RFC 7401 §5.1.3).
const MAX_PACKET: usize = 2048;
const ADDRESS: usize = 16;
const ENDPOINT: usize = ADDRESS + 2;
const PROBE: [u8; 2] = [0; 2];
const TURN_PACKETS: usize = 64;

pub struct Relay {
    listener: UnixListener,
    agents: BTreeMap<RawFd, UnixStream>,
}

impl Relay {
    pub fn listen(path: &str) -> io::Result<Self> {
        let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
        let listener = socket::socket(AddressFamily::Unix, SockType::SeqPacket, flags, None)?;
        socket::bind(listener.as_raw_fd(), &UnixAddr::new(path)?)?;
        socket::listen(&listener, Backlog::new(16)?)?;
        Ok(Self { listener: listener.into(), agents: BTreeMap::new() })
    }

    pub fn accept(&mut self) -> io::Result<&UnixStream> {
        let (agent, _) = self.listener.accept()?;
        agent.set_nonblocking(true)?;
        Ok(self.agents.entry(agent.as_raw_fd()).or_insert(agent))
    }

    /// Offers a packet from the WAN to whoever is attached.
    pub fn pass_up(&self, packet: &[u8], from: SocketAddr) -> Result<(), Refusal> {
        // Nothing can be sent back to port 0, and the packet would pass for news.
        if packet.len() > MAX_PACKET || from.port() == 0 {
            return Err(Refusal::Malformed);
        }
        self.offer(from, packet)
    }

    /// Tells whoever is attached where a peer's ESP comes from. News that is lost is soon repeated.
    pub fn report_stray(&self, peer: PeerNumber, from: SocketAddr) {
        let news = [&from.port().to_be_bytes()[..], &peer.to_be_bytes()].concat();
        let _ = self.offer(SocketAddr::new(from.ip(), 0), &news);
    }

    fn offer(&self, from: SocketAddr, packet: &[u8]) -> Result<(), Refusal> {
        let address = match from.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => address.octets(),
        };
        let port = from.port().to_be_bytes();
        let message = [IoSlice::new(&address), IoSlice::new(&port), IoSlice::new(packet)];
        let mut outcome = Err(Refusal::Unsent);
        for mut agent in self.agents.values() {
            if agent.write_vectored(&message).is_ok() {
                outcome = Ok(());
            }
        }
        outcome
    }

    /// Sends what an agent has passed down, or forgets the agent if it has gone.
    pub fn serve(&mut self, agent: RawFd, wan: &Wan, drops: &mut Drops) {
        let mut message = [0; ENDPOINT + PROBE.len() + MAX_PACKET + 1];
        for _ in 0..TURN_PACKETS {
            match self.agents.get(&agent).map(|mut agent| agent.read(&mut message)) {
                Some(Ok(len @ 1..)) => {
                    pass_down(&message[..len], wan).unwrap_or_else(|| drops.count(Refusal::Unsent))
                }
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => return,
                _ => return drop(self.agents.remove(&agent)),
            }
        }
    }
}

impl AsFd for Relay {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

fn pass_down(message: &[u8], wan: &Wan) -> Option<()> {
    let (address, rest) = message.split_first_chunk::<ADDRESS>()?;
    let probe = rest.strip_prefix(&PROBE);
    let (port, packet) =
        probe.unwrap_or(rest).split_first_chunk().filter(|(_, packet)| packet.len() <= MAX_PACKET)?;
    let to = SocketAddr::new(Ipv6Addr::from(*address).to_canonical(), u16::from_be_bytes(*port));
    let (socket, datagram) = (wan.socket_for(to)?, [&MARKER, packet].concat());
    if probe.is_some() {
        // That a probe is too long for the uplink is a finding, not a drop.
        let _ = wan::send_whole(socket, &datagram, to);
        return Some(());
    }
    socket.send_to(&datagram, to).ok().map(drop)
}
