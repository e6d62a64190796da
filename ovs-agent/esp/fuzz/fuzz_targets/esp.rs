//! The engine seals as the RFCs say. What is authentic opens once, in any order, and nothing else ever does.

#![no_main]

use arbitrary::Arbitrary;
use hipwan_esp::cipher::Key;
use hipwan_esp::drops::Refusal;
use hipwan_esp::esp::{Inbound, Outbound};
use hipwan_esp_fuzz::history::{History, Step};
use hipwan_esp_fuzz::recipe::{Damage, Filling};
use hipwan_esp_fuzz::reference::Cipher;

const SPI: u32 = 300;
const UDP: u8 = 17;
const DUMMY: u8 = 59;
const LONGEST_PAYLOAD: usize = 9100;

#[derive(Arbitrary, Debug)]
enum Event {
    Seal {
        filling: Filling,
        len: u16,
        seams: [u16; 2],
    },
    /// A peer with the key may use any number, and need not end its text with a proper trailer.
    PeerSeals {
        step: Step,
        payload: Vec<u8>,
        next_header: u8,
        trailer_flips: Option<[u8; 4]>,
    },
    Deliver(u8),
    DeliverDamaged(u8, Damage),
    DeliverRaw {
        with_spi: bool,
        bytes: Vec<u8>,
    },
}

struct Authentic {
    number: u64,
    text: Vec<u8>,
    packet: Vec<u8>,
}

struct Link {
    cipher: Cipher,
    material: Vec<u8>,
    sender: Outbound,
    receiver: Inbound,
    ivs: Vec<Vec<u8>>,
    history: History,
    authentic: Vec<Authentic>,
}

impl Link {
    fn new(cipher: Cipher, key: Filling) -> Self {
        let material = key.bytes(cipher.sizes().material);
        let key = || Key::new(cipher.sizes().suite, &material).unwrap();
        let (sender, receiver) = (Outbound::new(SPI, key()).unwrap(), Inbound::new(SPI, key()));
        Self {
            cipher,
            material,
            sender,
            receiver,
            ivs: vec![],
            history: History::default(),
            authentic: vec![],
        }
    }

    fn seal(&mut self, payload: &[u8], seams: [u16; 2]) {
        let (first, rest) = payload.split_at(usize::from(seams[0]) % (payload.len() + 1));
        let (second, third) = rest.split_at(usize::from(seams[1]) % (rest.len() + 1));
        // Packets gather in one buffer, and not always on a round address.
        let mut out = first.to_vec();
        self.sender.seal(&[first, second, third], &mut out).unwrap();
        let packet = out.strip_prefix(first).expect("sealing changed an earlier packet");
        assert_eq!(packet.len(), self.sender.framing().sealed_len(payload.len()));

        let iv = packet[8..][..self.cipher.sizes().iv].to_vec();
        assert!(!self.ivs.contains(&iv), "an IV was used twice");
        let expected = self.vouch(self.ivs.len() as u64 + 1, &iv, self.cipher.padded(payload, UDP));
        assert!(packet == expected, "the packet is not what the RFCs make of this payload");
        self.ivs.push(iv);
    }

    fn vouch(&mut self, number: u64, iv: &[u8], text: Vec<u8>) -> Vec<u8> {
        let packet = self.cipher.seal(&self.material, SPI, number, iv, text.clone());
        self.authentic.push(Authentic { number, text, packet: packet.clone() });
        packet
    }

    fn recent_packet(&self, age: u8) -> Vec<u8> {
        self.authentic.iter().rev().cycle().nth(age.into()).map_or(vec![], |known| known.packet.clone())
    }

    fn deliver(&mut self, mut packet: Vec<u8>) {
        let known = self.authentic.iter().find(|known| known.packet == packet);
        let before = self.receiver.traffic;
        let outcome = self.receiver.open(&mut packet);
        match known.filter(|known| self.history.can_infer(known.number)) {
            Some(Authentic { number, text, .. }) if self.history.is_fresh(*number) => {
                assert_eq!(outcome, meaning(text), "number {number}");
                return self.history.record(*number);
            }
            Some(Authentic { number, .. }) => assert_eq!(outcome, Err(Refusal::Replayed), "number {number}"),
            None => assert!(outcome.is_err(), "a packet opened that is forged, or out of the window's reach"),
        }
        assert_eq!(self.receiver.traffic, before, "a refused packet was counted");
    }
}

/// RFC 4303 §2.4 to §2.6
fn meaning(text: &[u8]) -> Result<Option<&[u8]>, Refusal> {
    let (padded, &[padding, next_header]) = text.split_last_chunk().unwrap();
    match next_header {
        DUMMY if usize::from(padding) <= padded.len() => Ok(None),
        UDP => padded.strip_suffix(&Vec::from_iter(1..=padding)[..]).map(Some).ok_or(Refusal::Malformed),
        _ => Err(Refusal::Malformed),
    }
}

libfuzzer_sys::fuzz_target!(|input: (Cipher, Filling, Vec<Event>)| {
    let (cipher, key, events) = input;
    let mut link = Link::new(cipher, key);
    for event in events {
        match event {
            Event::Seal { filling, len, seams } => {
                link.seal(&filling.bytes(usize::from(len) % LONGEST_PAYLOAD), seams);
            }
            Event::PeerSeals { step, payload, next_header, trailer_flips } => {
                let mut text = cipher.padded(&payload, next_header ^ UDP);
                for (byte, bits) in text.iter_mut().rev().zip(trailer_flips.unwrap_or_default()) {
                    *byte ^= bits;
                }
                let iv = Filling::Random(link.authentic.len() as u8).bytes(cipher.sizes().iv);
                link.vouch(link.history.number(step), &iv, text);
            }
            Event::Deliver(age) => link.deliver(link.recent_packet(age)),
            Event::DeliverDamaged(age, damage) => {
                let mut packet = link.recent_packet(age);
                damage.apply(&mut packet);
                link.deliver(packet);
            }
            Event::DeliverRaw { with_spi: true, bytes } => {
                link.deliver([&SPI.to_be_bytes(), &bytes[..]].concat())
            }
            Event::DeliverRaw { bytes, .. } => link.deliver(bytes),
        }
    }
    // Had anything refused moved the window, some of these would now be lost.
    for index in 0..link.authentic.len() {
        link.deliver(link.authentic[index].packet.clone());
    }
});
