use std::collections::HashSet;

use fastrand::Rng;
use hipwan_esp::cipher::{AES_128_CBC, AES_256_CBC, AES_GCM_16, CHACHA20_POLY1305, Key};
use hipwan_esp::drops::Refusal;
use hipwan_esp::esp::{Inbound, Outbound, Traffic};
use hipwan_esp::replay::WINDOW;

use crate::{for_seeds, random_bytes};

/// Each suite, with the length of its key material.
const CIPHERS: [(u16, usize); 5] =
    [(AES_GCM_16, 36), (AES_GCM_16, 20), (CHACHA20_POLY1305, 36), (AES_256_CBC, 64), (AES_128_CBC, 48)];

fn pair(rng: &mut Rng, (suite, len): (u16, usize)) -> (Outbound, Inbound) {
    let material = random_bytes(rng, len);
    let key = || Key::new(suite, &material).unwrap();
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
        let cipher = rng.choice(CIPHERS).unwrap();
        let (mut sender, mut receiver) = pair(rng, cipher);
        let len = rng.usize(..2000);
        let payload = random_bytes(rng, len);
        let packet = sealed(&mut sender, &payload);
        assert_eq!((packet.len(), packet.len() % 4), (sender.framing().sealed_len(len), 0));
        assert_eq!(receiver.open(&mut packet.clone()), Ok(Some(&payload[..])));
        assert_eq!(receiver.open(&mut packet.clone()), Err(Refusal::Replayed));
        assert_eq!([sender.traffic, receiver.traffic], [Traffic { packets: 1, bytes: len as u64 }; 2]);
    });
}

#[test]
fn no_altered_packet_opens_or_moves_the_window() {
    for cipher in CIPHERS {
        let (mut sender, mut receiver) = pair(&mut Rng::with_seed(0), cipher);
        let packet = sealed(&mut sender, b"open the valve");
        for bit in 0..packet.len() * 8 {
            let mut altered = packet.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert!(receiver.open(&mut altered).is_err());
            assert!(receiver.open(&mut packet.clone()[..bit / 8]).is_err());
        }
        assert_eq!(receiver.traffic, Traffic::default());
        assert!(receiver.open(&mut packet.clone()).is_ok());
    }
}

#[test]
fn a_packet_from_behind_the_window_counts_as_replayed() {
    let (mut sender, mut receiver) = pair(&mut Rng::with_seed(0), CIPHERS[0]);
    let mut packets: Vec<_> = (0..=WINDOW).map(|_| sealed(&mut sender, b"late")).collect();
    assert!(receiver.open(packets.last_mut().unwrap()).is_ok());
    assert_eq!(receiver.open(&mut packets[0]), Err(Refusal::Replayed));
    assert!(receiver.open(&mut packets[1]).is_ok());
}

#[test]
fn no_iv_repeats_even_if_two_engines_get_one_key() {
    for cipher in CIPHERS {
        let mut ivs = HashSet::new();
        for _engine in 0..2 {
            let (mut sender, _) = pair(&mut Rng::with_seed(0), cipher);
            assert!((0..500).all(|_| ivs.insert(sealed(&mut sender, b"")[8..16].to_vec())));
        }
    }
}

#[test]
fn a_cbc_iv_is_neither_a_counter_nor_taken_from_the_last_packet() {
    let (mut sender, _) = pair(&mut Rng::with_seed(0), (AES_128_CBC, 48));
    let packets = [sealed(&mut sender, b""), sealed(&mut sender, b"")];
    let [first, second] =
        packets.each_ref().map(|packet| u128::from_be_bytes(packet[8..24].try_into().unwrap()));
    assert!((first ^ second).count_ones() > 20);
    assert!(!packets[0].windows(16).any(|block| block == second.to_be_bytes()));
}

#[test]
fn a_suite_takes_only_keys_of_its_own_lengths() {
    for (suite, _) in CIPHERS {
        for len in 0..100 {
            assert_eq!(Key::new(suite, &vec![1; len]).is_ok(), CIPHERS.contains(&(suite, len)));
        }
    }
}

#[test]
fn the_payload_room_is_the_most_that_fits() {
    for cipher in CIPHERS {
        let framing = pair(&mut Rng::with_seed(0), cipher).0.framing();
        for room in framing.sealed_len(0)..2000 {
            let most = framing.payload_room(room);
            assert!(framing.sealed_len(most) <= room && framing.sealed_len(most + 1) > room);
        }
    }
}
