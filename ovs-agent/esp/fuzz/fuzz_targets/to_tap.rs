//! To a tap: each flow's bytes arrive in order, none lost or made up, and only sound segments are joined.

#![no_main]

use std::collections::{BTreeMap, VecDeque};

use arbitrary::Arbitrary;
use hipwan_esp::coalesce::{Coalescer, MAX_FRAME, Origin};
use hipwan_esp::mss::SmallMss;
use hipwan_esp::offload::{Offload, PartialChecksum, Segmentation};
use hipwan_esp::vxlan;
use hipwan_esp_fuzz::frames::{ROOM, Tcp};
use hipwan_esp_fuzz::recipe::{Connection, Damage, Filling, Flags};
use hipwan_esp_fuzz::stream::{Seen, finished, ip_at, word};

const FLOWS: usize = 4;
/// Enough to fill two super-frames. More would only slow the run.
const MOST_SEGMENTS: usize = 120;
const ROOMS: [usize; 4] = [ROOM, 1202, 8922, usize::MAX];

/// What sets one segment apart from its flow, while its checksums stay right.
#[derive(Arbitrary, Debug)]
enum Oddity {
    Flags(Flags),
    Length(u16),
    Sequence(i16),
    Id(u8),
    DontFragment,
    Ttl,
    Host(bool),
    Port(bool),
    Acknowledgment,
    Window,
    OptionByte(u8),
    Peer,
    Network,
}

/// Ordinary segments of one flow, so that what ends the burst is likely to meet a super-frame in the making.
#[derive(Arbitrary, Debug)]
struct Burst {
    flow: u8,
    count: u8,
    ending: Ending,
}

impl Burst {
    /// Mostly a few, and at times more than one super-frame holds.
    fn segments(&self) -> u8 {
        if self.count < 248 { self.count % 4 } else { self.count - 200 }
    }
}

#[derive(Arbitrary, Debug)]
enum Ending {
    Nothing,
    Odd(Oddity),
    Damaged(Damage),
    DamagedWithItsHeaders(Damage),
    ReceiversSyn(Option<u16>),
    EndOfTurn,
}

#[derive(Arbitrary, Debug)]
struct Flow {
    second_peer: bool,
    second_network: bool,
    /// How far below the path's size its segments stay.
    shortfall: Option<u8>,
    filling: Filling,
    connection: Connection,
}

#[derive(Clone)]
struct Sender {
    peer: u32,
    vni: u16,
    tcp: Tcp,
}

impl Sender {
    fn new(flow: &Flow, room: usize) -> Self {
        let mut tcp = flow.connection.segment(Flags::Ack, Vec::new());
        tcp.payload =
            flow.filling.bytes(room.min(1514) - tcp.headers_len() - flow.shortfall.map_or(0, usize::from));
        Self { peer: flow.second_peer.into(), vni: 4 + u16::from(flow.second_network), tcp }
    }

    fn next(&mut self, oddity: Option<Oddity>) -> Self {
        let mut next = self.clone();
        let tcp = &mut next.tcp;
        match oddity {
            Some(Oddity::Flags(flags)) => tcp.flags = flags.bits(),
            Some(Oddity::Length(len)) => tcp.payload.resize(usize::from(len) % 2048, 7),
            Some(Oddity::Sequence(gap)) => tcp.sequence = tcp.sequence.wrapping_add_signed(gap.into()),
            Some(Oddity::Id(bits)) => tcp.id ^= u16::from(bits),
            Some(Oddity::DontFragment) => tcp.dont_fragment ^= true,
            Some(Oddity::Ttl) => tcp.ttl -= 1,
            Some(Oddity::Host(which)) => tcp.hosts[usize::from(which)] = 9,
            Some(Oddity::Port(which)) => tcp.ports[usize::from(which)] ^= 1,
            Some(Oddity::Acknowledgment) => tcp.acknowledgment += 1,
            Some(Oddity::Window) => tcp.window += 1,
            Some(Oddity::OptionByte(at)) => {
                tcp.options.iter_mut().skip(at.into()).take(1).for_each(|byte| *byte ^= 1)
            }
            Some(Oddity::Peer) => next.peer ^= 1,
            Some(Oddity::Network) => next.vni ^= 1,
            None => {}
        }
        self.tcp.sequence = self.tcp.sequence.wrapping_add(tcp.payload.len() as u32);
        self.tcp.id = self.tcp.id.wrapping_add(1);
        // So that no two segments in a row are alike.
        self.tcp.payload.rotate_left(1);
        next
    }

    /// UDP and VXLAN (RFC 7348 §5) around `frame`.
    fn datagram(&self, frame: &[u8]) -> Vec<u8> {
        let udp = [4789, 4789, 16 + frame.len() as u16, 0].map(u16::to_be_bytes).concat();
        [&udp[..], &[8, 0, 0, 0, 0], &self.vni.to_be_bytes(), &[0], frame].concat()
    }
}

/// The label and the frame, by the rules of the wire format.
fn contents(datagram: &[u8]) -> Option<(u16, &[u8])> {
    let frame = datagram.get(16..word(datagram, 4)?)?;
    let vni = word(datagram, 13)? as u16;
    let longest_header = if vni == 0 { 14 } else { 18 };
    let is_vxlan = word(datagram, 2)? == 4789 && datagram[8] & 8 != 0;
    let is_label = datagram[12] == 0 && vni & 0x1000 == 0;
    (is_vxlan && is_label && ip_at(frame) <= frame.len().min(longest_header)).then_some((vni, frame))
}

/// The frames that have arrived and are not yet delivered: by peer, label and connection. Flows may overtake
/// each other. All that is not TCP counts as one flow.
#[derive(Default)]
struct Owed(BTreeMap<(u32, u16, Vec<u8>), VecDeque<Vec<u8>>>);

impl Owed {
    fn queue(&mut self, peer: u32, vni: u16, frame: &[u8]) -> &mut VecDeque<Vec<u8>> {
        self.0.entry((peer, vni, Seen::read(frame).map_or(Vec::new(), |seen| seen.flow()))).or_default()
    }

    fn settle(&mut self, origin: Origin, offload: Offload, frame: &[u8]) {
        let tci = origin.label.tag(frame).map_or(0, |tag| u16::from_be_bytes([tag[2], tag[3]]));
        let queue = self.queue(origin.peer, tci, frame);
        if offload == Offload::default() {
            return assert!(queue.pop_front().as_deref() == Some(frame), "this is not its flow's next frame");
        }
        let whole = finished(frame, offload.checksum);
        let whole = Seen::read(&whole).expect("what was joined is not TCP");
        let (mut parts, mut len) = (Vec::new(), 0);
        while len < whole.payload.len() {
            parts.push(queue.pop_front().expect("bytes were made up"));
            len += Seen::read(parts.last().unwrap()).unwrap().payload.len();
        }
        let parts = Vec::from_iter(parts.iter().map(|part| Seen::read(part).unwrap()));
        whole.assert_is_made_of(&parts);
        assert_eq!(whole.soundness(), [true; 2], "damaged segments were joined");
        assert!(frame.len() <= MAX_FRAME && whole.frame.len() == frame.len(), "too long, or padded");

        let (start, size) = (whole.link.len() + whole.ip.len(), parts[0].payload.len());
        let exceeds_the_lan = frame.len() - whole.link.len() > 1500;
        assert_eq!(offload.checksum, Some(PartialChecksum { start, offset: 16 }));
        assert_eq!(offload.segmentation, exceeds_the_lan.then_some(Segmentation { ipv6: whole.ipv6, size }));
        let seams = whole.payload.chunks(size).map(<[u8]>::len);
        assert!(seams.eq(parts.iter().map(|part| part.payload.len())), "cutting again would move the seams");
        assert_eq!(Offload::parse(&offload.header(4), 4), Ok(offload));
    }
}

#[derive(Default)]
struct Receiver {
    room: usize,
    coalescer: Coalescer,
    small_mss: SmallMss,
    owed: Owed,
    segments: usize,
}

impl Receiver {
    fn accept(&mut self, peer: u32, datagram: &[u8]) {
        self.segments += 1;
        let (outcome, expected) = (vxlan::decapsulate(datagram).ok(), contents(datagram));
        assert!(outcome.map(|(_, frame)| frame) == expected.map(|(_, frame)| frame), "decapsulation differs");
        if let Some(((label, frame), (vni, _))) = outcome.zip(expected) {
            self.owed.queue(peer, vni, frame).push_back(frame.to_vec());
            let deliver = |origin, offload, frame: &[u8]| self.owed.settle(origin, offload, frame);
            self.coalescer.push(Origin { peer, label }, frame, self.room, &mut self.small_mss, deliver);
        }
    }

    fn accept_intact(&mut self, from: &Sender) {
        self.accept(from.peer, &from.datagram(&from.tcp.frame()));
    }

    fn end_turn(&mut self) {
        self.coalescer.flush(|origin, offload, frame| self.owed.settle(origin, offload, frame));
        assert!(self.owed.0.values().all(VecDeque::is_empty), "a frame is lost, or held beyond its turn");
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, [Flow; FLOWS], Vec<Burst>)| {
    let (room, flows, bursts) = input;
    let room = ROOMS[usize::from(room) % ROOMS.len()];
    let mut senders = flows.map(|flow| Sender::new(&flow, room));
    let mut receiver = Receiver { room, ..Receiver::default() };
    for burst in bursts {
        let sender = &mut senders[usize::from(burst.flow) % FLOWS];
        for _ in 0..burst.segments() {
            receiver.accept_intact(&sender.next(None));
        }
        match burst.ending {
            Ending::Nothing => {}
            Ending::Odd(oddity) => receiver.accept_intact(&sender.next(Some(oddity))),
            Ending::Damaged(damage) => {
                let from = sender.next(None);
                let mut frame = from.tcp.frame();
                damage.apply(&mut frame);
                receiver.accept(from.peer, &from.datagram(&frame));
            }
            Ending::DamagedWithItsHeaders(damage) => {
                let from = sender.next(None);
                let mut datagram = from.datagram(&from.tcp.frame());
                damage.apply(&mut datagram);
                receiver.accept(from.peer, &datagram);
            }
            Ending::ReceiversSyn(mss) => {
                let from = sender.next(Some(Oddity::Length(0)));
                receiver.accept_intact(&Sender { tcp: from.tcp.receivers_syn(mss), ..from });
            }
            Ending::EndOfTurn => receiver.end_turn(),
        }
        if receiver.segments >= MOST_SEGMENTS {
            break;
        }
    }
    receiver.end_turn();
});
