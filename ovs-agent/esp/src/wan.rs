//! The UDP sockets that face the WAN.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::libc;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrStorage, sockopt};

use crate::{sys, vxlan};

/// HIP and ESP share this port (RFC 9028 §5.1).
pub const PORT: u16 = 10500;

const BUFFER: usize = 4 << 20;
const IPV4: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
const IPV6: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);

pub struct Wan {
    /// IPv4, then IPv6 if the kernel has it.
    pub sockets: Vec<UdpSocket>,
    /// Whether the kernel knows UDP GSO. One that does not would send a batch as a single datagram.
    pub gso: bool,
}

impl Wan {
    pub fn bind() -> io::Result<Self> {
        let ipv4 = bind((IPV4, PORT).into())?;
        // Never DF: a router on a narrower link then fragments, and nothing depends on ICMP getting back.
        sys::set_option(&ipv4, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DONT)?;
        let gso = sys::option(&ipv4, libc::SOL_UDP, libc::UDP_SEGMENT).is_ok();
        let mut sockets = vec![ipv4];
        match bind((IPV6, PORT).into()) {
            Ok(ipv6) => sockets.push(ipv6),
            Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => {}
            Err(error) => return Err(error),
        }
        for socket in &sockets {
            // Forcing needs CAP_NET_ADMIN over the whole machine. Without it, take what the limits allow.
            socket::setsockopt(socket, sockopt::RcvBufForce, &BUFFER)
                .or_else(|_| socket::setsockopt(socket, sockopt::RcvBuf, &BUFFER))?;
            socket::setsockopt(socket, sockopt::SndBufForce, &BUFFER)
                .or_else(|_| socket::setsockopt(socket, sockopt::SndBuf, &BUFFER))?;
            // Without GRO, datagrams just come one at a time.
            let _ = sys::set_option(socket, libc::SOL_UDP, libc::UDP_GRO, 1);
        }
        Ok(Self { sockets, gso })
    }

    pub fn socket_for(&self, remote: SocketAddr) -> Option<&UdpSocket> {
        self.sockets.get(usize::from(remote.is_ipv6()))
    }
}

/// Sends a datagram that nobody may fragment, whatever the kernel believes of the path's MTU.
pub fn send_whole(socket: &UdpSocket, datagram: &[u8], to: SocketAddr) -> io::Result<()> {
    let settings: &[_] = match to {
        SocketAddr::V4(_) => {
            &[(libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_PROBE, libc::IP_PMTUDISC_DONT)]
        }
        SocketAddr::V6(_) => &[
            (
                libc::IPPROTO_IPV6,
                libc::IPV6_MTU_DISCOVER,
                libc::IPV6_PMTUDISC_PROBE,
                libc::IPV6_PMTUDISC_WANT,
            ),
            (libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG, 1, 0),
        ],
    };
    let sent = settings
        .iter()
        .try_for_each(|&(level, name, probing, _)| sys::set_option(socket, level, name, probing))
        .and_then(|()| socket.send_to(datagram, to));
    settings.iter().try_for_each(|&(level, name, _, usual)| sys::set_option(socket, level, name, usual))?;
    sent.map(drop)
}

/// Binds VXLAN's port where it is free, so that what arrives there can be counted.
pub fn bind_cleartext() -> Vec<UdpSocket> {
    [IPV4, IPV6].into_iter().filter_map(|any| bind((any, vxlan::PORT).into()).ok()).collect()
}

fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let socket =
        socket::socket(family, SockType::Datagram, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC, None)?;
    if address.is_ipv6() {
        socket::setsockopt(&socket, sockopt::Ipv6V6Only, &true)?;
    }
    socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    Ok(socket.into())
}
