//! The tap through which Open vSwitch reaches one peer.

use std::fs::File;
use std::io::{self, IoSlice, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::libc;

use crate::offload::{self, Offload};
use crate::packet::{MACS, TAG};
use crate::sys;
use crate::vxlan::Label;

pub struct Tap(File);

impl Tap {
    /// Makes the tap, or takes over one that an earlier engine left.
    ///
    /// It outlives the process, so that after a crash Open vSwitch still has its port and sees only the
    /// carrier go and return.
    pub fn open(name: &str) -> io::Result<Self> {
        let tun =
            File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
        sys::attach_tap(&tun, name)?;
        sys::persist_tap(&tun, true)?;
        Ok(Self(tun))
    }

    /// Deletes the interface, which keeps the kernel busy for tens of milliseconds.
    pub fn delete(self) -> io::Result<()> {
        sys::persist_tap(&self.0, false)
    }

    /// Reads one offload header and frame.
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buffer)
    }

    pub fn write(&self, label: Label, offload: Offload, frame: &[u8]) -> io::Result<()> {
        const TAG_AT: usize = offload::HEADER + MACS;
        let tag = label.tag(frame);
        let tag = tag.as_ref().map_or(&[][..], |tag| tag);
        let (macs, rest) = frame.split_at(MACS);
        let mut front = [0; TAG_AT + TAG];
        let front = &mut front[..TAG_AT + tag.len()];
        front[..offload::HEADER].copy_from_slice(&offload.header(tag.len()));
        front[offload::HEADER..TAG_AT].copy_from_slice(macs);
        front[TAG_AT..].copy_from_slice(tag);
        (&self.0).write_vectored(&[IoSlice::new(front), IoSlice::new(rest)]).map(drop)
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
