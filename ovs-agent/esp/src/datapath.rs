//! The thread that forwards. It owns all state, sleeps only in `epoll_wait`, and serves its sources in turns.

use std::convert::Infallible;
use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, mpsc};

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::drops::Drops;
use crate::mss::SmallMss;
use crate::receive::Receiver;
use crate::relay::Relay;
use crate::sas::{PeerNumber, Sas};
use crate::tap::Tap;
use crate::transmit::Transmitter;
use crate::tunnel::Tunnels;
use crate::wan::{self, Wan};

const TURN_CLEARTEXT: usize = 64;

// An epoll token is one of these kinds of source in the high half, and which of its kind in the low half.
const TAP: u32 = 0;
const WAN: u32 = 1;
const CLEARTEXT: u32 = 2;
const NEW_AGENT: u32 = 3;
const AGENT: u32 = 4;
const ERRANDS: u32 = 5;

/// What both directions work on.
pub struct Switch {
    pub wan: Wan,
    pub tunnels: Tunnels,
    pub sas: Sas,
    pub small_mss: SmallMss,
    pub drops: Drops,
}

type Errand = Box<dyn FnOnce(&mut Datapath) + Send>;

/// Lets other threads run short errands on the data path, between two turns.
#[derive(Clone)]
pub struct Handle {
    errands: mpsc::Sender<Errand>,
    bell: Arc<EventFd>,
}

impl Handle {
    pub fn call<T: Send + 'static>(&self, errand: impl FnOnce(&mut Datapath) -> T + Send + 'static) -> T {
        let (reply, result) = mpsc::channel();
        // Both fail only once the data path has ended, and then the process is ending too.
        let _ = self.errands.send(Box::new(move |datapath| drop(reply.send(errand(datapath)))));
        let _ = self.bell.write(1);
        result.recv().expect("the data path has stopped")
    }
}

pub struct Datapath {
    pub switch: Switch,
    epoll: Epoll,
    relay: Relay,
    cleartext: Vec<UdpSocket>,
    errands: mpsc::Receiver<Errand>,
    bell: Arc<EventFd>,
}

impl Datapath {
    pub fn new(wan: Wan, relay: Relay) -> io::Result<(Self, Handle)> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?);
        let cleartext = wan::bind_cleartext();
        for (kind, sockets) in [(WAN, &wan.sockets), (CLEARTEXT, &cleartext)] {
            for (index, socket) in (0..).zip(sockets) {
                watch(&epoll, socket, kind, index)?;
            }
        }
        watch(&epoll, &relay, NEW_AGENT, 0)?;
        watch(&epoll, &*bell, ERRANDS, 0)?;
        let (sender, errands) = mpsc::channel();
        let handle = Handle { errands: sender, bell: Arc::clone(&bell) };
        let switch = Switch {
            wan,
            tunnels: Tunnels::new(),
            sas: Sas::default(),
            small_mss: SmallMss::default(),
            drops: Drops::default(),
        };
        Ok((Self { switch, epoll, relay, cleartext, errands, bell }, handle))
    }

    pub fn plug(&mut self, peer: PeerNumber, tap: Tap) -> io::Result<()> {
        watch(&self.epoll, &tap, TAP, peer)?;
        self.switch.tunnels.entry(peer).or_default().tap = Some(tap);
        Ok(())
    }

    pub fn unplug(&mut self, peer: PeerNumber) -> Option<Tap> {
        let tap = self.switch.tunnels.get_mut(&peer)?.tap.take()?;
        // Closing the tap would do the same, but the caller may take its time over that.
        let _ = self.epoll.delete(&tap);
        Some(tap)
    }

    pub fn run(mut self) -> io::Result<Infallible> {
        let (mut transmitter, mut receiver) = (Transmitter::new(), Receiver::new());
        let mut events = [EpollEvent::empty(); 64];
        loop {
            // Level-triggered: a source that still has work after its turn joins the back of the line.
            let ready = match self.epoll.wait(&mut events, EpollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                ready => ready?,
            };
            for event in &events[..ready] {
                match ((event.data() >> 32) as u32, event.data() as u32) {
                    (TAP, peer) => {
                        if let Err(error) = transmitter.serve(peer, &mut self.switch) {
                            eprintln!("the tap of peer {peer} is gone: {error}");
                            self.unplug(peer);
                        }
                    }
                    (WAN, socket) => receiver.serve(socket as usize, &mut self.switch, &self.relay),
                    (CLEARTEXT, socket) => self.count_cleartext(socket as usize),
                    (NEW_AGENT, _) => self.admit_agent(),
                    (AGENT, agent) => self.relay.serve(agent as _, &self.switch.wan, &mut self.switch.drops),
                    _ => self.run_errands(),
                }
            }
        }
    }

    fn count_cleartext(&mut self, socket: usize) {
        let socket = &self.cleartext[socket];
        let arrived = (0..TURN_CLEARTEXT).take_while(|_| socket.recv(&mut [0]).is_ok()).count();
        self.switch.drops.cleartext += arrived as u64;
    }

    fn admit_agent(&mut self) {
        // An agent that could not be admitted sees its connection close, or finds out by its deadline.
        let _ =
            self.relay.accept().and_then(|agent| watch(&self.epoll, agent, AGENT, agent.as_raw_fd() as u32));
    }

    fn run_errands(&mut self) {
        let _ = self.bell.read();
        // Only those that are waiting now, or a quick caller could keep the thread from forwarding.
        for errand in Vec::from_iter(self.errands.try_iter()) {
            errand(self);
        }
    }
}

fn watch(epoll: &Epoll, source: impl AsFd, kind: u32, which: u32) -> io::Result<()> {
    Ok(epoll.add(source, EpollEvent::new(EpollFlags::EPOLLIN, u64::from(kind) << 32 | u64::from(which)))?)
}
