use std::collections::HashSet;

use fastrand::Rng;
use hipwan_esp::drops::Refusal;
use hipwan_esp::esp::{AES_GCM_16, Inbound, Key, Outbound, Traffic, payload_room, sealed_len};
use hipwan_esp::replay::WINDOW;

use crate::{for_seeds, random_bytes};

fn pair(rng: &mut Rng) -> (Outbound, Inbound) {
    let len = if rng.bool() { 20 } else { 36 };
    let material = random_bytes(rng, len);
    let key = || Key::new(AES_GCM_16, &material).unwrap();
    (Outbound::new(300, key()).unwrap(), Inbound::new(300, key()))
}

fn sealed(sender: &mut Outbound, payload: &[u8]) -> Vec<u8> {
    let mut packet = Vec::new();
    let (head, tail) = payload.split_at(payload.len() / 3);
    sender.seal(&[head, tail], &mut packet).unwrap();
    packet
}

#[test]
fn what_is_sealed_opens_once() {
    for_seeds(300, |rng| {
        let (mut sender, mut receiver) = pair(rng);
        let len = rng.usize(..2000);
        let payload = random_bytes(rng, len);
        let packet = sealed(&mut sender, &payload);
        assert_eq!((packet.len(), packet.len() % 4), (sealed_len(len), 0));
        assert_eq!(receiver.open(&mut packet.clone()), Ok(Some(&payload[..])));
        assert_eq!(receiver.open(&mut packet.clone()), Err(Refusal::Replayed));
        assert_eq!([sender.traffic, receiver.traffic], [Traffic { packets: 1, bytes: len as u64 }; 2]);
    });
}

#[test]
fn no_altered_packet_opens_or_moves_the_window() {
    for_seeds(4, |rng| {
        let (mut sender, mut receiver) = pair(rng);
        let packet = sealed(&mut sender, b"open the valve");
        for bit in 0..packet.len() * 8 {
            let mut altered = packet.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert!(receiver.open(&mut altered).is_err());
            assert!(receiver.open(&mut packet.clone()[..bit / 8]).is_err());
        }
        assert_eq!(receiver.traffic, Traffic::default());
        assert!(receiver.open(&mut packet.clone()).is_ok());
    });
}

#[test]
fn a_packet_from_behind_the_window_counts_as_replayed() {
    let (mut sender, mut receiver) = pair(&mut Rng::with_seed(0));
    let mut packets: Vec<_> = (0..=WINDOW).map(|_| sealed(&mut sender, b"late")).collect();
    assert!(receiver.open(packets.last_mut().unwrap()).is_ok());
    assert_eq!(receiver.open(&mut packets[0]), Err(Refusal::Replayed));
    assert!(receiver.open(&mut packets[1]).is_ok());
}

#[test]
fn no_iv_repeats_even_if_two_engines_get_one_key() {
    let mut ivs = HashSet::new();
    for _engine in 0..2 {
        let (mut sender, _) = pair(&mut Rng::with_seed(0));
        assert!((0..500).all(|_| ivs.insert(sealed(&mut sender, b"")[8..16].to_vec())));
    }
}

#[test]
fn the_payload_room_is_the_most_that_fits() {
    for room in sealed_len(0)..2000 {
        assert!(sealed_len(payload_room(room)) <= room && sealed_len(payload_room(room) + 1) > room);
    }
}
