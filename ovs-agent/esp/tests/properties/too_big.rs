use std::time::{Duration, Instant};

use fastrand::Rng;
use hipwan_esp::too_big::{Allowance, TooBig};
use hipwan_esp::vxlan::Label;

use crate::frames::{ROOM, Tcp, mangle, sum};
use crate::{for_seeds, random_bytes};

const ROUTED: [u8; 5] = [0x02, 0x68, 0x69, 0x70, 0x72];

/// A segment of 1,500 bytes or a little more, which must not be fragmented.
fn full_size(rng: &mut Rng, ipv6: bool) -> Tcp {
    Tcp { ipv6, vlan: false, dont_fragment: true, ip_options: rng.bool(), ..Tcp::random(rng, 1460) }
}

fn routed(tcp: &Tcp) -> Vec<u8> {
    [&ROUTED, &tcp.frame()[ROUTED.len()..]].concat()
}

fn answer(frame: &[u8], room: usize) -> Option<Vec<u8>> {
    let label = Label::new(5, &[0; 14]).unwrap();
    TooBig::find(label, frame, room).map(|packet| packet.answer())
}

/// Whether a full-size packet with these bytes overwritten is answered.
fn is_answered(rng: &mut Rng, ipv6: bool, changes: &[(usize, &[u8])]) -> bool {
    let mut frame = routed(&Tcp { ip_options: false, ..full_size(rng, ipv6) });
    for (at, bytes) in changes {
        frame[14 + at..][..bytes.len()].copy_from_slice(bytes);
    }
    answer(&frame, ROOM).is_some()
}

#[test]
fn an_ipv4_sender_is_told_the_mtu_that_fits() {
    for_seeds(300, |rng| {
        let frame = routed(&full_size(rng, false));
        let mtu = rng.u16(576..1500);
        let answer = answer(&frame, usize::from(mtu) + 14).unwrap();
        assert_eq!(answer[..14], [&frame[6..12], &frame[..6], &[8, 0]].concat());
        let (header, message) = answer[14..].split_at(20);
        assert_eq!(header[..10], [0x45, 0, 2, 64, 0, 0, 0x40, 0, 64, 1]);
        assert_eq!(header[12..], [198, 18, 0, 2, 198, 18, 0, 1]);
        assert_eq!(message[..2], [3, 4]);
        assert_eq!(message[4..], [&u32::from(mtu).to_be_bytes(), &frame[14..][..548]].concat());
        assert_eq!([sum(header), sum(message)], [0xffff; 2]);
    });
}

#[test]
fn an_ipv6_sender_is_told_the_mtu_that_fits() {
    for_seeds(300, |rng| {
        let frame = routed(&full_size(rng, true));
        let mtu = rng.u16(1280..1500);
        let answer = answer(&frame, usize::from(mtu) + 14).unwrap();
        assert_eq!(answer[..14], [&frame[6..12], &frame[..6], &[0x86, 0xdd]].concat());
        let (header, message) = answer[14..].split_at(40);
        assert_eq!(header, [&[0x60, 0, 0, 0, 4, 216, 58, 64], &frame[38..54], &frame[22..38]].concat());
        assert_eq!(message[..2], [2, 0]);
        assert_eq!(message[4..], [&u32::from(mtu).to_be_bytes(), &frame[14..][..1232]].concat());
        assert_eq!(sum(&[&header[8..], &[4, 216, 0, 58], message].concat()), 0xffff);
    });
}

#[test]
fn only_a_packet_that_exceeds_a_path_of_the_least_mtu_or_more_is_answered() {
    for_seeds(20, |rng| {
        for (ipv6, least) in [(false, 576), (true, 1280)] {
            let frame = routed(&full_size(rng, ipv6));
            let rooms = [0, least + 13, least + 14, frame.len() - 1, frame.len()];
            assert_eq!(rooms.map(|room| answer(&frame, room).is_some()), [false, false, true, true, false]);
            let with_trailer = [&frame[..], &[0; 6]].concat();
            assert_eq!(answer(&with_trailer, frame.len()), None);
        }
    });
}

#[test]
fn a_frame_that_is_not_routed_is_never_answered() {
    for_seeds(100, |rng| {
        let ipv6 = rng.bool();
        let tcp = full_size(rng, ipv6);
        let mut frame = routed(&tcp);
        frame[5] = rng.u8(..);
        assert!(answer(&frame, ROOM).is_some());
        assert!(TooBig::find(Label::default(), &frame, ROOM).is_none());
        assert_eq!(answer(&routed(&Tcp { vlan: true, ..tcp }), ROOM), None);
        frame[rng.usize(..5)] ^= 1 << rng.u8(..8);
        assert_eq!(answer(&frame, ROOM), None);
    });
}

#[test]
fn a_bridged_sender_is_answered_on_its_vlan_with_room_left_for_the_tag() {
    for_seeds(100, |rng| {
        let (ipv6, label) = (rng.bool(), Label::new(5, &[0; 14]).unwrap());
        let tcp = Tcp { vlan: rng.bool(), ..full_size(rng, ipv6) };
        let (mut frame, ip) = (tcp.frame(), tcp.ip_at());
        let answer = TooBig::find_routed_or_bridged(label, &frame, ROOM).unwrap().answer();
        assert_eq!(answer[..ip], [&frame[6..12], &frame[..6], &frame[12..ip]].concat());
        let message = &answer[ip + if ipv6 { 40 } else { 20 }..];
        assert_eq!(message[4..8], ((ROOM - ip) as u32).to_be_bytes());
        assert!(frame[ip..].starts_with(&message[8..]));
        frame[0] |= 1;
        assert!(TooBig::find_routed_or_bridged(label, &frame, ROOM).is_none());
    });
}

#[test]
fn of_icmp_only_errors_go_unanswered() {
    let rng = &mut Rng::with_seed(0);
    for kind in 0..=255 {
        let is_error = [3, 4, 5, 11, 12].contains(&kind);
        assert_eq!(is_answered(rng, false, &[(9, &[1]), (20, &[kind])]), !is_error);
        assert_eq!(is_answered(rng, true, &[(6, &[58]), (40, &[kind])]), kind >= 128);
        // The first fragment of such a message
        assert_eq!(is_answered(rng, true, &[(6, &[44]), (40, &[58, 0, 0, 1]), (48, &[kind])]), kind >= 128);
    }
}

#[test]
fn of_fragments_only_the_first_is_answered_and_of_ipv4_only_that_with_df() {
    for_seeds(200, |rng| {
        let offset = if rng.bool() { 0 } else { 1 << rng.u16(..13) };
        let (more, dont) = (rng.u16(..2), rng.u16(..2));
        let field = (dont << 14 | more << 13 | offset).to_be_bytes();
        assert_eq!(is_answered(rng, false, &[(6, &field)]), dont == 1 && offset == 0);
        let field = (offset << 3 | more).to_be_bytes();
        assert_eq!(is_answered(rng, true, &[(6, &[44]), (40, &[17, 0]), (42, &field)]), offset == 0);
    });
}

#[test]
fn no_answer_goes_to_or_comes_from_what_is_not_one_host() {
    let rng = &mut Rng::with_seed(0);
    for at in [12, 16] {
        for address in [[0; 4], [224, 0, 0, 1], [255; 4]] {
            assert!(!is_answered(rng, false, &[(at, &address)]));
        }
    }
    for at in [8, 24] {
        for address in [[0; 16], [0xff; 16]] {
            assert!(!is_answered(rng, true, &[(at, &address)]));
        }
    }
}

#[test]
fn the_answer_to_nonsense_is_shorter_than_it_and_is_itself_never_answered() {
    for_seeds(20_000, |rng| {
        let ipv6 = rng.bool();
        let mut frame = routed(&full_size(rng, ipv6));
        mangle(rng, &mut frame);
        if let Some(mut reply) = answer(&frame, rng.usize(..1600)) {
            assert!(reply.len() < frame.len());
            // Grown beyond the path, so that only its being an error protects it.
            reply[..5].copy_from_slice(&ROUTED);
            reply.extend(random_bytes(rng, 1024));
            reply[if ipv6 { 18 } else { 16 }] += 4;
            assert_eq!(answer(&reply, ROOM), None);
        }
    });
}

#[test]
fn a_flood_gets_a_thousand_answers_a_second_and_a_pause_saves_up_a_hundred() {
    for_seeds(10, |rng| {
        let (mut allowance, start) = (Allowance::default(), Instant::now());
        let mut spend = |micros| allowance.spend(start + Duration::from_micros(micros));
        let step = [10, 100, 500][rng.usize(..3)];
        assert_eq!((0..=2_000_000).step_by(step).filter(|&micros| spend(micros)).count(), 2100);
        let later = rng.u64(3_000_000..100_000_000);
        assert_eq!((0..500).filter(|_| spend(later)).count(), 100);
    });
}
