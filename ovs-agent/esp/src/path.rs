//! What is known of the way to a peer.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use nix::libc;

use crate::esp::Framing;
use crate::{sys, vxlan};

/// How long findings about a path are trusted. They are renewed only while there is traffic.
const LIFETIME: Duration = Duration::from_secs(1);
/// Assumed while there is no route.
const DEFAULT_MTU: usize = 1500;
const UDP_HEADER: usize = 8;

pub struct Path {
    pub remote: SocketAddr,
    /// Cleared when the kernel refuses UDP GSO on this route.
    pub gso: bool,
    framing: Framing,
    mtu: usize,
    checked: Instant,
}

impl Path {
    pub fn new(remote: SocketAddr, framing: Framing) -> Self {
        let mtu = route_mtu(remote).unwrap_or(DEFAULT_MTU);
        Self { remote, gso: true, framing, mtu, checked: Instant::now() }
    }

    pub fn renew(&mut self) {
        *self = Self::new(self.remote, self.framing);
    }

    pub fn renew_if_stale(&mut self) {
        if self.checked.elapsed() > LIFETIME {
            self.renew();
        }
    }

    /// The longest ESP packet that needs no fragments.
    pub fn packet_room(&self) -> usize {
        let ip_header = if self.remote.is_ipv4() { 20 } else { 40 };
        self.mtu.saturating_sub(ip_header + UDP_HEADER)
    }

    /// The longest frame that needs no fragments.
    pub fn frame_room(&self) -> usize {
        self.framing.payload_room(self.packet_room()).saturating_sub(vxlan::HEADERS)
    }
}

/// The kernel tells a route's MTU only to a connected socket. Connecting one sends nothing.
fn route_mtu(remote: SocketAddr) -> io::Result<usize> {
    let (socket, level, name) = match remote {
        SocketAddr::V4(_) => (UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?, libc::IPPROTO_IP, libc::IP_MTU),
        SocketAddr::V6(_) => {
            (UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?, libc::IPPROTO_IPV6, libc::IPV6_MTU)
        }
    };
    socket.connect(remote)?;
    Ok(sys::option(&socket, level, name)? as usize)
}
