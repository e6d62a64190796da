use fastrand::Rng;
use hipwan_esp::coalesce::{Coalescer, MAX_FRAME, Origin};
use hipwan_esp::mss::SmallMss;
use hipwan_esp::offload::Offload;
use hipwan_esp::tcp::{ACK, CWR, ECE, FIN, PSH, URG};
use hipwan_esp::vxlan::Label;

use crate::for_seeds;
use crate::frames::{ROOM, TIMESTAMPS, Tcp, frames, mangle, sent};

type Arrival = (Origin, Vec<u8>);
type Delivery = (Origin, Offload, Vec<u8>);

fn origin(peer: u32, tci: u16) -> Origin {
    Origin { peer, label: Label::new(tci, &[0; 14]).unwrap() }
}

fn from_one_peer(frames: Vec<Vec<u8>>) -> Vec<Arrival> {
    frames.into_iter().map(|frame| (origin(1, 5), frame)).collect()
}

fn delivered(arrivals: &[Arrival]) -> Vec<Delivery> {
    let (mut coalescer, mut small_mss, mut out) = (Coalescer::default(), SmallMss::default(), Vec::new());
    let mut deliver = |origin, offload, frame: &[u8]| out.push((origin, offload, frame.to_vec()));
    for (origin, frame) in arrivals {
        coalescer.push(*origin, frame, ROOM, &mut small_mss, &mut deliver);
    }
    coalescer.flush(&mut deliver);
    out
}

fn assert_untouched(frames: Vec<Vec<u8>>) {
    let arrivals = from_one_peer(frames);
    let expected = arrivals.iter().map(|(origin, frame)| (*origin, Offload::default(), frame.clone()));
    assert!(delivered(&arrivals).into_iter().eq(expected));
}

fn path_sized(tcp: &Tcp) -> Vec<Tcp> {
    tcp.pieces(ROOM - tcp.headers_len())
}

#[test]
fn the_pieces_of_a_super_frame_become_that_super_frame() {
    for_seeds(100, |rng| {
        let len = rng.usize(1500..65_000);
        let tcp = Tcp { flags: ACK | rng.u8(..) & (PSH | ECE), ..Tcp::random(rng, len) };
        let offload = tcp.offload(Some(ROOM - tcp.headers_len()));
        let out = delivered(&from_one_peer(frames(&path_sized(&tcp))));
        assert!(out == [(origin(1, 5), offload, tcp.partial_frame())]);
    });
}

#[test]
fn a_full_size_segment_that_was_cut_in_two_becomes_one_ordinary_frame() {
    for_seeds(20, |rng| {
        let tcp = Tcp::random(rng, 1400);
        let out = delivered(&from_one_peer(frames(&path_sized(&tcp))));
        assert_eq!(out, [(origin(1, 5), tcp.offload(None), tcp.partial_frame())]);
    });
}

#[test]
fn a_long_stream_is_delivered_in_frames_that_open_vswitch_can_read() {
    for_seeds(5, |rng| {
        let out = delivered(&from_one_peer(frames(&path_sized(&Tcp::random(rng, 150_000)))));
        assert_eq!(out.len(), 3);
        assert!(out.iter().all(|(_, _, frame)| frame.len() <= MAX_FRAME));
    });
}

/// Changes one thing about a segment, or about how it arrives.
fn disturb(rng: &mut Rng, mut tcp: Tcp) -> Arrival {
    let (choice, mut from) = (rng.u8(..16), origin(1, 5));
    match choice {
        0 => from = origin(2, 5),
        1 => from = origin(1, 6),
        2 => tcp.ttl -= 1,
        3 => tcp.hosts[rng.usize(..2)] = 9,
        4 => tcp.ports[rng.usize(..2)] ^= 1,
        5 => tcp.sequence ^= 1,
        6 => tcp.acknowledgment ^= 1,
        7 => tcp.window ^= 1,
        8 => tcp.flags |= [PSH, FIN, URG, ECE, CWR][rng.usize(..5)],
        9 => tcp.options = [&TIMESTAMPS[..11], &[0]].concat(),
        10 => tcp.vlan ^= true,
        11 => tcp.dont_fragment ^= true,
        12 if !tcp.dont_fragment => tcp.id ^= 0x100,
        13 => tcp.payload.truncate(rng.usize(..1000)),
        _ => {}
    }
    let mut frame = tcp.frame();
    match choice {
        14 => *frame.last_mut().unwrap() ^= 1,
        15 => frame[tcp.ip_at() + 10] ^= 1,
        _ => {}
    }
    (from, frame)
}

#[test]
fn cutting_what_was_delivered_gives_back_what_arrived_in_order_and_with_its_damage() {
    for_seeds(600, |rng| {
        let mut arrivals = Vec::new();
        for piece in path_sized(&Tcp::random(rng, 12_000)) {
            match rng.u8(..10) {
                0 | 1 => arrivals.push(disturb(rng, piece)),
                2 => arrivals.extend([(origin(1, 5), vec![7; 60]), (origin(1, 5), piece.frame())]),
                _ => arrivals.push((origin(1, 5), piece.frame())),
            }
        }
        let mut restored = Vec::new();
        for (origin, offload, frame) in delivered(&arrivals) {
            let room = if offload == Offload::default() || offload.segmentation.is_some() {
                usize::MAX
            } else {
                // Joined into an ordinary frame, which does not say where the seam was.
                arrivals[restored.len()].1.len()
            };
            let pieces = sent(frame, offload, room, &mut SmallMss::default());
            restored.extend(pieces.into_iter().map(|piece| (origin, piece)));
        }
        assert!(restored == arrivals);
    });
}

#[test]
fn segments_well_below_the_paths_size_are_not_joined() {
    for_seeds(10, |rng| {
        for size in [536, 1200] {
            assert_untouched(frames(&Tcp::random(rng, 10_000).pieces(size)));
        }
    });
}

#[test]
fn segments_are_not_joined_for_a_receiver_that_announced_less_than_the_lan_carries() {
    for_seeds(10, |rng| {
        let tcp = Tcp::random(rng, 10_000);
        assert_untouched(frames(&[vec![tcp.receivers_syn(Some(1400))], path_sized(&tcp)].concat()));
    });
}

#[test]
fn segments_with_options_that_open_vswitch_makes_no_room_for_are_not_joined() {
    for_seeds(10, |rng| {
        let options = [&TIMESTAMPS[..], &[1, 1, 5, 10], &[3; 8]].concat();
        assert_untouched(frames(&path_sized(&Tcp { options, ..Tcp::random(rng, 10_000) })));
        assert_untouched(frames(&path_sized(&Tcp { ip_options: true, ..Tcp::random(rng, 10_000) })));
    });
}

#[test]
fn nonsense_after_a_good_segment_is_delivered_unchanged() {
    for_seeds(3000, |rng| {
        let mut pair = frames(&path_sized(&Tcp::random(rng, 2000)));
        let sound = pair[1].clone();
        mangle(rng, &mut pair[1]);
        if pair[1] != sound {
            assert_untouched(pair);
        }
    });
}
