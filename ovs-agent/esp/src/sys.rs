//! The system calls that have no safe wrapper. No other module may use `unsafe`.

use std::fs::File;
use std::io;
use std::mem;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::ptr;

use nix::errno::Errno;
use nix::libc::{self, c_int, c_ulong};
use nix::sys::socket::{SockaddrLike, SockaddrStorage};

/// The most messages in one `sendmmsg` or `recvmmsg`.
pub const BATCH: usize = 16;

/// Binds an open `/dev/net/tun` to the tap `name`, which is made if need be, with offloads on.
pub fn attach_tap(tun: &File, name: &str) -> io::Result<()> {
    if name.len() >= libc::IFNAMSIZ {
        return Err(Errno::ENAMETOOLONG.into());
    }
    let mut request: libc::ifreq = zeroed();
    for (to, from) in request.ifr_name.iter_mut().zip(name.bytes()) {
        *to = from as _;
    }
    request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR) as _;
    // SAFETY: TUNSETIFF reads and writes one `ifreq`, which outlives the call.
    Errno::result(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETIFF, &mut request) })?;
    let offloads = libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6 | libc::TUN_F_TSO_ECN;
    // SAFETY: TUNSETOFFLOAD takes its argument by value.
    Errno::result(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETOFFLOAD, c_ulong::from(offloads)) })?;
    Ok(())
}

/// Sets whether a tap stays when `tun` is closed.
pub fn persist_tap(tun: &File, persist: bool) -> io::Result<()> {
    // SAFETY: TUNSETPERSIST takes its argument by value.
    Errno::result(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETPERSIST, c_ulong::from(persist)) })?;
    Ok(())
}

pub fn set_option(socket: &UdpSocket, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let (value, length) = (ptr::from_ref(&value).cast(), size_of::<c_int>() as _);
    // SAFETY: the kernel reads at most `length` bytes, which is the size of `value`.
    Errno::result(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, length) })?;
    Ok(())
}

pub fn option(socket: &UdpSocket, level: c_int, name: c_int) -> io::Result<c_int> {
    let (mut value, mut length) = (0, size_of::<c_int>() as libc::socklen_t);
    let into = ptr::from_mut::<c_int>(&mut value).cast();
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `value`.
    Errno::result(unsafe { libc::getsockopt(socket.as_raw_fd(), level, name, into, &mut length) })?;
    Ok(value)
}

/// Sends up to `BATCH` messages, each of them datagrams of the given size end to end (UDP GSO).
/// Returns how many were sent, or the error of the first.
pub fn send_batch<'a>(
    socket: &UdpSocket,
    to: &SockaddrStorage,
    messages: impl Iterator<Item = (&'a [u8], usize)>,
) -> Result<usize, Errno> {
    let mut headers: [libc::mmsghdr; BATCH] = zeroed();
    let mut slots: [Slot<u16>; BATCH] = zeroed();
    let mut count = 0;
    for ((header, slot), (bytes, size)) in headers.iter_mut().zip(&mut slots).zip(messages) {
        slot.data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let header = &mut header.msg_hdr;
        (header.msg_name, header.msg_namelen) = (to.as_ptr().cast_mut().cast(), to.len());
        (header.msg_iov, header.msg_iovlen) = (&raw mut slot.data, 1);
        if size < bytes.len() {
            let control = &mut slot.control;
            (control.header.cmsg_level, control.header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
            control.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u16>()) as _;
            control.value = size as u16;
            (header.msg_control, header.msg_controllen) =
                (ptr::from_mut(control).cast(), size_of::<Control<u16>>() as _);
        }
        count += 1;
    }
    // SAFETY: the first `count` headers point at `to`, `slots` and the messages, with their true lengths. All
    // outlive the call, and the kernel only reads them.
    let sent = Errno::result(unsafe { libc::sendmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), count, 0) })?;
    Ok(sent as usize)
}

/// Datagrams of `size` bytes from one sender, end to end in `len` bytes (UDP GRO). The last may be shorter.
pub struct Received {
    pub from: Option<SockaddrStorage>,
    pub len: usize,
    pub size: usize,
}

/// Fills up to `BATCH` buffers from a non-blocking socket, and describes each in `received`.
pub fn receive_batch<'a>(
    socket: &UdpSocket,
    buffers: impl Iterator<Item = &'a mut [u8]>,
    received: &mut Vec<Received>,
) -> Result<(), Errno> {
    let mut headers: [libc::mmsghdr; BATCH] = zeroed();
    let mut slots: [Slot<c_int>; BATCH] = zeroed();
    let mut count = 0;
    for ((header, slot), buffer) in headers.iter_mut().zip(&mut slots).zip(buffers) {
        slot.data = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let header = &mut header.msg_hdr;
        (header.msg_name, header.msg_namelen) =
            ((&raw mut slot.address).cast(), size_of_val(&slot.address) as _);
        (header.msg_iov, header.msg_iovlen) = (&raw mut slot.data, 1);
        (header.msg_control, header.msg_controllen) =
            ((&raw mut slot.control).cast(), size_of_val(&slot.control) as _);
        count += 1;
    }
    // SAFETY: the first `count` headers point at `slots` and the buffers, with their true lengths. All are
    // ours alone until the call returns, and any bytes are valid in them.
    let filled = Errno::result(unsafe {
        libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), count, 0, ptr::null_mut())
    })?;
    for (header, slot) in headers.iter().zip(&slots).take(filled as usize) {
        let (address, address_len) = (ptr::from_ref(&slot.address).cast(), header.msg_hdr.msg_namelen);
        // SAFETY: the kernel has written `address_len` bytes of an IPv4 or IPv6 address, and either fits.
        let from = unsafe { SockaddrStorage::from_raw(address, Some(address_len)) };
        let Control { header: control, value } = &slot.control;
        let joined = (control.cmsg_level, control.cmsg_type) == (libc::SOL_UDP, libc::UDP_GRO);
        let len = header.msg_len as usize;
        received.push(Received { from, len, size: if joined { *value as usize } else { len } });
    }
    Ok(())
}

/// A control message with one value, laid out as `CMSG_DATA` and `CMSG_SPACE` would have it.
#[repr(C)]
struct Control<T> {
    header: libc::cmsghdr,
    value: T,
}

/// What one message's header points at.
struct Slot<T> {
    data: libc::iovec,
    address: libc::sockaddr_in6,
    control: Control<T>,
}

/// C structures of nothing but integers and raw pointers.
trait Plain {}
impl Plain for libc::ifreq {}
impl Plain for [libc::mmsghdr; BATCH] {}
impl Plain for [Slot<u16>; BATCH] {}
impl Plain for [Slot<c_int>; BATCH] {}

fn zeroed<T: Plain>() -> T {
    // SAFETY: zero is a valid integer and a valid raw pointer. Private padding rules out a struct literal.
    unsafe { mem::zeroed() }
}
