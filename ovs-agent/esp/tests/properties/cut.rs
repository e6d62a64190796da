use hipwan_esp::checksum;
use hipwan_esp::cut::cut;
use hipwan_esp::mss::SmallMss;
use hipwan_esp::offload::{Offload, PartialChecksum, Segmentation};
use hipwan_esp::tcp::{ACK, CWR, ECE, FIN, PSH, RST, SYN, URG};
use hipwan_esp::vxlan::Label;

use crate::frames::{ROOM, Tcp, frames, mangle, sent, sum};
use crate::{for_seeds, random_bytes};

fn sent_afresh(frame: Vec<u8>, offload: Offload, room: usize) -> Vec<Vec<u8>> {
    sent(frame, offload, room, &mut SmallMss::default())
}

#[test]
fn the_checksum_agrees_with_a_plain_sum_at_every_length_and_alignment() {
    for_seeds(300, |rng| {
        let len = rng.usize(3..3000);
        let bytes = if rng.u8(..8) == 0 { vec![0xff; len] } else { random_bytes(rng, len) };
        let bytes = &bytes[rng.usize(..4)..];
        assert_eq!(checksum::sum(bytes), sum(bytes));
    });
}

#[test]
fn a_super_frame_becomes_the_largest_segments_that_sender_path_and_lan_allow() {
    for_seeds(200, |rng| {
        let len = rng.usize(1..65_000);
        let flags = ACK | rng.u8(..) & (CWR | ECE | FIN | PSH);
        let tcp = Tcp { flags, ip_options: rng.bool(), ..Tcp::random(rng, len) };
        let (wanted, room) = (rng.usize(200..2000), rng.usize(400..2000));
        let size = wanted.min(room.min(tcp.ip_at() + 1500) - tcp.headers_len());
        assert!(
            sent_afresh(tcp.partial_frame(), tcp.offload(Some(wanted)), room) == frames(&tcp.pieces(size))
        );
    });
}

#[test]
fn a_full_size_segment_is_cut_again_whether_its_checksum_is_finished_or_not() {
    for_seeds(100, |rng| {
        let tcp = Tcp { flags: ACK | PSH, ..Tcp::random(rng, 1400) };
        let expected = frames(&tcp.pieces(ROOM - tcp.headers_len()));
        assert_eq!(sent_afresh(tcp.frame(), Offload::default(), ROOM), expected);
        assert_eq!(sent_afresh(tcp.partial_frame(), tcp.offload(None), ROOM), expected);
    });
}

#[test]
fn a_damaged_segment_is_sent_as_it_is() {
    for_seeds(1000, |rng| {
        let tcp = Tcp::random(rng, 1400);
        let mut frame = tcp.frame();
        // No checksum covers the first eight bytes of an IPv6 header.
        let first = tcp.ip_at() + if tcp.ipv6 { 8 } else { 0 };
        let end = if rng.bool() { tcp.headers_len() } else { frame.len() };
        frame[rng.usize(first..end)] ^= 1 << rng.u8(..8);
        assert_eq!(sent_afresh(frame.clone(), Offload::default(), ROOM), [frame]);
    });
}

#[test]
fn a_wrong_ip_checksum_stays_wrong_in_every_piece() {
    for_seeds(50, |rng| {
        let tcp = Tcp { ipv6: false, ..Tcp::random(rng, 5000) };
        let mut frame = tcp.partial_frame();
        frame[tcp.ip_at() + 8] ^= 1;
        let pieces = sent_afresh(frame, tcp.offload(Some(1446)), ROOM);
        assert_eq!(pieces.len(), 4);
        assert!(pieces.iter().all(|piece| sum(&piece[tcp.ip_at()..tcp.tcp_at()]) != 0xffff));
    });
}

#[test]
fn segments_that_cutting_would_change_stay_whole() {
    for_seeds(20, |rng| {
        let tcp = Tcp::random(rng, 1400);
        let flagged = [SYN, RST, URG].map(|flag| Tcp { flags: ACK | flag, ..tcp.clone() });
        let signed =
            [19, 29].map(|kind| Tcp { options: [&[1, 1, kind, 18][..], &[9; 16]].concat(), ..tcp.clone() });
        for whole in flagged.iter().chain(&signed) {
            assert_eq!(sent_afresh(whole.partial_frame(), whole.offload(None), ROOM), [whole.frame()]);
        }
        let with_trailer = [tcp.frame(), vec![1; 6]].concat();
        assert_eq!(sent_afresh(with_trailer.clone(), Offload::default(), ROOM), [with_trailer]);
    });
}

#[test]
fn a_udp_checksum_that_comes_to_zero_is_sent_as_ones() {
    let mut frame = vec![0; 44];
    frame[42..].fill(0xff);
    let offload = Offload { checksum: Some(PartialChecksum { start: 34, offset: 6 }), segmentation: None };
    assert_eq!(sent_afresh(frame, offload, ROOM)[0][40..42], [0xff, 0xff]);
}

#[test]
fn nonsense_is_sent_or_refused_but_never_both() {
    for_seeds(20_000, |rng| {
        let tcp = Tcp { ip_options: rng.bool(), flags: rng.u8(..), ..Tcp::random(rng, 60) };
        let mut frame = tcp.partial_frame();
        mangle(rng, &mut frame);
        let wild = PartialChecksum { start: rng.usize(..200), offset: rng.usize(..20) };
        let offload = Offload {
            checksum: [None, Some(wild), tcp.offload(None).checksum][rng.usize(..3)],
            segmentation: rng.bool().then(|| Segmentation { ipv6: rng.bool(), size: rng.usize(..80) }),
        };
        let mut emitted = false;
        let room = rng.usize(..200);
        let outcome =
            cut(Label::default(), &mut frame, offload, room, &mut SmallMss::default(), |_, _| emitted = true);
        assert_eq!(outcome.is_ok(), emitted);
    });
}
