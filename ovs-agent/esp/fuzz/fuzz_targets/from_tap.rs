//! From a tap: what is sent is the same stream, in order, in pieces that fit, and no sounder than it was.

#![no_main]

use arbitrary::Arbitrary;
use hipwan_esp::cut::cut;
use hipwan_esp::mss::SmallMss;
use hipwan_esp::offload::{self, Offload, PartialChecksum};
use hipwan_esp::tcp::{RST, SYN, URG};
use hipwan_esp::too_big::TooBig;
use hipwan_esp::vxlan::{self, Label};
use hipwan_esp_fuzz::frames::{TIMESTAMPS, Tcp, sum};
use hipwan_esp_fuzz::recipe::{Connection, Damage, Filling, Flags};
use hipwan_esp_fuzz::stream::{Seen, finished, ip_at, word};

const ROUTED: [u8; 5] = [0x02, 0x68, 0x69, 0x70, 0x72];
const LEAST_ROOM: usize = 200;
const LONGEST_PAYLOAD: usize = 65_400;

/// What the sender left to the network card.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Work {
    Nothing,
    Checksum,
    Cutting(u16),
    AnyHeader([u8; offload::HEADER]),
}

#[derive(Arbitrary, Debug)]
struct Input {
    work: Work,
    len: u16,
    /// Keeps most frames short, and so most runs.
    halvings: u8,
    room: u16,
    tci: u16,
    routed: bool,
    fragments_are_lost: bool,
    receivers_mss: Option<u16>,
    flags: Flags,
    filling: Filling,
    connection: Connection,
    damage: Vec<Damage>,
}

impl Input {
    fn room(&self) -> usize {
        LEAST_ROOM + usize::from(self.room) % 9000
    }

    fn frame_and_header(&self, tcp: &Tcp) -> (Vec<u8>, [u8; offload::HEADER]) {
        // `struct virtio_net_hdr`
        let header = |kind: u8, size: u16| {
            let start = tcp.tcp_at() as u16 + if self.tci == 0 { 0 } else { 4 };
            [[1, kind], [0, 0], size.to_ne_bytes(), start.to_ne_bytes(), 16u16.to_ne_bytes()].concat()
        };
        let (mut frame, header) = match self.work {
            Work::Nothing => (tcp.frame(), vec![0; offload::HEADER]),
            Work::Checksum => (tcp.partial_frame(), header(0, 0)),
            Work::Cutting(size) => (tcp.partial_frame(), header(if tcp.ipv6 { 4 } else { 1 }, size)),
            Work::AnyHeader(header) => (tcp.partial_frame(), header.to_vec()),
        };
        if self.routed {
            frame[..ROUTED.len()].copy_from_slice(&ROUTED);
        }
        self.damage.iter().for_each(|damage| damage.apply(&mut frame));
        (frame, header.try_into().unwrap())
    }

    /// Whether the engine has no excuse to refuse the frame.
    fn is_proper(&self, tcp: &Tcp) -> bool {
        let has_proper_work = match self.work {
            Work::Nothing | Work::Checksum => true,
            Work::Cutting(size) => size > 0 && !tcp.payload.is_empty(),
            Work::AnyHeader(_) => false,
        };
        has_proper_work && self.damage.is_empty() && self.tci & 0x1000 == 0 && (self.tci != 0 || !tcp.vlan)
    }

    /// The most payload that a piece of a proper frame may have, if the frame is sure to be one that can be cut.
    fn payload_limit(&self, tcp: &Tcp) -> Option<usize> {
        let is_ordinary = tcp.flags & (SYN | RST | URG) == 0 && TIMESTAMPS.starts_with(&tcp.options);
        let wanted = match self.work {
            Work::Cutting(size) => size.into(),
            Work::Checksum if is_ordinary => usize::MAX,
            Work::Nothing if is_ordinary && !tcp.ip_options => usize::MAX,
            _ => return None,
        };
        let mss = self.receivers_mss.map_or(usize::MAX, |mss| usize::from(mss.max(48)) - tcp.options.len());
        Some(wanted.min(mss).min(self.room().min(tcp.ip_at() + 1500) - tcp.headers_len()))
    }
}

fn labelled(frame: &[u8], tci: u16) -> Vec<u8> {
    match frame.split_at_checked(12).filter(|_| tci != 0) {
        Some((macs, rest)) => [macs, &[0x81, 0], &tci.to_be_bytes(), rest].concat(),
        None => frame.to_vec(),
    }
}

/// A frame that is not cut changes nowhere but in a checksum that was left unfinished.
fn check_whole(frame: &[u8], partial: Option<PartialChecksum>, sent: &[u8]) {
    let Some(PartialChecksum { start, offset }) = partial else {
        return assert!(sent == frame, "a finished frame was changed");
    };
    // SCTP's field is twice as long, and holds a CRC.
    let (at, may_be_sctp) = (start + offset, offset == 8 && frame[..start].contains(&132));
    let after = frame.len().min(at + if may_be_sctp { 4 } else { 2 });
    assert!(sent[..at] == frame[..at] && sent[after..] == frame[after..], "more than the checksum changed");
    let (field, expected) = (word(sent, at).unwrap(), word(&finished(frame, partial), at).unwrap());
    // Zero has two forms, and UDP may use only one.
    assert!(
        may_be_sctp || (field % 0xffff == expected % 0xffff && (offset, field) != (6, 0)),
        "wrong checksum"
    );
}

fn check_pieces(frame: &[u8], offload: Offload, room: usize, sent: &[Vec<u8>]) {
    let unpadded = Seen::read(frame).expect("what was cut is not TCP").frame;
    let whole = finished(unpadded, offload.checksum);
    let whole = Seen::read(&whole).unwrap();
    let pieces = Vec::from_iter(sent.iter().map(|piece| Seen::read(piece).expect("a piece is not TCP")));
    whole.assert_is_made_of(&pieces);
    assert!(sent.iter().all(|piece| piece.len() <= room.min(whole.link.len() + 1500)), "a piece is too big");
    assert!(pieces.iter().all(|piece| !piece.payload.is_empty()), "a piece is empty");
    assert!(
        offload.segmentation.is_some() || whole.flags() & (SYN | RST | URG) == 0,
        "these flags forbid cutting"
    );
}

fn check_answer(frame: &[u8], room: usize, answer: &[u8]) {
    let ip = ip_at(frame);
    let (packet, reply, ipv6) = (&frame[ip..], &answer[ip..], frame[ip] >> 4 == 6);
    assert!(frame.len() > room && (ipv6 || packet[6] & 0x40 != 0), "the packet could have been sent");
    assert_eq!(answer[..ip], [&frame[6..12], &frame[..6], &frame[12..ip]].concat());

    let (source, destination, len) = if ipv6 { (8..24, 24..40, 1280) } else { (12..16, 16..20, 576) };
    let (header, message) = reply.split_at(destination.end);
    let addresses = &header[source.start..];
    assert_eq!(addresses, [&packet[destination], &packet[source]].concat());
    assert!(reply.len() == len && room - ip >= len && packet.starts_with(&message[8..]));
    assert_eq!(word(message, 6), Some(room - ip), "the MTU");
    if ipv6 {
        assert_eq!((word(header, 4), header[6], &message[..2]), (Some(message.len()), 58, &[2, 0][..]));
        assert_eq!(sum(&[addresses, &header[4..6], &[0, 58], message].concat()), 0xffff);
    } else {
        assert_eq!((word(header, 2), header[9], &message[..2]), (Some(len), 1, &[3, 4][..]));
        assert_eq!([sum(header), sum(message)], [0xffff; 2]);
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let len = usize::from(input.len).min(LONGEST_PAYLOAD) >> (input.halvings % 8);
    let tcp = input.connection.segment(input.flags, input.filling.bytes(len));
    let (room, is_proper) = (input.room(), input.is_proper(&tcp));
    let (frame, header) = input.frame_and_header(&tcp);

    let read = labelled(&frame, input.tci);
    let mut buffer = read.clone();
    let unwrapped = vxlan::strip_label(&mut buffer)
        .and_then(|(label, frame)| Ok((label, Offload::parse(&header, read.len() - frame.len())?, frame)));
    let Ok((label, offload, buffer)) = unwrapped else {
        return assert!(!is_proper, "a proper label or header was refused");
    };
    let frame = buffer.to_vec();
    let vni = word(&vxlan::headers(label, 0).unwrap(), 13).unwrap();
    assert!(labelled(&frame, vni as u16) == read, "the label and the frame are not what was read");

    let (mut small_mss, mut sent) = (SmallMss::default(), Vec::new());
    if input.receivers_mss.is_some() {
        let mut syn = tcp.receivers_syn(input.receivers_mss).frame();
        cut(label, &mut syn, Offload::default(), room, &mut small_mss, |_, _| {}).unwrap();
    }
    if cut(label, buffer, offload, room, &mut small_mss, |head, tail| sent.push([head, tail].concat()))
        .is_err()
    {
        return assert!(!is_proper && sent.is_empty(), "a proper frame was refused, or a refused one sent");
    }
    match &sent[..] {
        [whole] if offload.segmentation.is_none() => check_whole(&frame, offload.checksum, whole),
        pieces => check_pieces(&frame, offload, room, pieces),
    }

    let find = if input.fragments_are_lost { TooBig::find_routed_or_bridged } else { TooBig::find };
    let answer = find(label, &sent[0], room).map(|packet| packet.answer());
    if let Some(answer) = &answer {
        check_answer(&sent[0], room, answer);
    }
    if is_proper {
        let limit = input.payload_limit(&tcp).unwrap_or(usize::MAX);
        for piece in sent.iter().map(|piece| Seen::read(piece).unwrap()) {
            assert!(
                piece.soundness() == [true; 2] && piece.payload.len() <= limit,
                "unsound, or above {limit}"
            );
        }
        let may_answer = label != Label::default() && (input.fragments_are_lost || input.routed && !tcp.vlan);
        let can_shrink =
            (tcp.ipv6 || tcp.dont_fragment) && room - tcp.ip_at() >= if tcp.ipv6 { 1280 } else { 576 };
        assert_eq!(answer.is_some(), sent[0].len() > room && may_answer && can_shrink, "whether to answer");
    }
});
