use fastrand::Rng;
use hipwan_esp::mss::{CONNECTIONS, SmallMss};
use hipwan_esp::offload::Offload;

use crate::for_seeds;
use crate::frames::{ROOM, Tcp, frames, sent};

fn open(small_mss: &mut SmallMss, tcp: &Tcp, mss: Option<u16>) {
    sent(tcp.receivers_syn(mss).frame(), Offload::default(), ROOM, small_mss);
}

/// Payload and options of the first piece, for a super-frame as Open vSwitch hands it over.
fn segment_size(small_mss: &mut SmallMss, tcp: &Tcp) -> usize {
    sent(tcp.partial_frame(), tcp.offload(Some(1446)), ROOM, small_mss)[0].len() - tcp.tcp_at() - 20
}

fn path_size(tcp: &Tcp) -> usize {
    ROOM - tcp.tcp_at() - 20
}

#[test]
fn a_super_frame_is_cut_to_what_its_receiver_announced() {
    for_seeds(20, |rng| {
        let (mut small_mss, tcp) = (SmallMss::default(), Tcp::random(rng, 3000));
        let default = if tcp.ipv6 { 1220 } else { 536 };
        for (mss, size) in [(Some(800), 800), (Some(1460), path_size(&tcp)), (None, default), (Some(0), 48)] {
            open(&mut small_mss, &tcp, mss);
            assert_eq!(segment_size(&mut small_mss, &tcp), size);
        }
        let other = Tcp { ports: [tcp.ports[0] ^ 1, tcp.ports[1]], ..tcp };
        assert_eq!(segment_size(&mut small_mss, &other), path_size(&other));
    });
}

#[test]
fn small_segments_that_were_joined_into_an_ordinary_frame_are_parted_again() {
    for_seeds(10, |rng| {
        let (mut small_mss, tcp) = (SmallMss::default(), Tcp::random(rng, 1048));
        open(&mut small_mss, &tcp, Some(536));
        let expected = frames(&tcp.pieces(536 - tcp.options.len()));
        assert_eq!(sent(tcp.partial_frame(), tcp.offload(None), ROOM, &mut small_mss), expected);
    });
}

#[test]
fn new_connections_push_out_idle_ones_but_not_busy_ones() {
    let mut small_mss = SmallMss::default();
    let busy = Tcp::random(&mut Rng::with_seed(0), 3000);
    let idle = Tcp { hosts: [1, 3], ..busy.clone() };
    open(&mut small_mss, &busy, Some(536));
    open(&mut small_mss, &idle, Some(536));
    for port in 0..2 * CONNECTIONS as u16 {
        open(&mut small_mss, &Tcp { hosts: [1, 4], ports: [502, port], ..busy.clone() }, Some(536));
        if port % 5000 == 0 {
            assert_eq!(segment_size(&mut small_mss, &busy), 536);
        }
    }
    assert_eq!(segment_size(&mut small_mss, &busy), 536);
    assert_eq!(segment_size(&mut small_mss, &idle), path_size(&idle));
}
