//! ESP straight from the RFCs, sharing no code with the engine, and free to choose its sequence numbers.

use aes::cipher::{BlockModeEncrypt, KeyIvInit, consts::U16};
use aes::{Aes128, Aes256, Block};
use arbitrary::Arbitrary;
use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hmac;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Cipher {
    Aes128Gcm,
    Aes256Gcm,
    ChaCha20Poly1305,
    Aes128Cbc,
    Aes256Cbc,
}

pub struct Sizes {
    pub suite: u16,
    pub material: usize,
    pub iv: usize,
    pub block: usize,
}

impl Cipher {
    pub fn sizes(self) -> Sizes {
        let (suite, material, iv, block) = match self {
            Self::Aes128Gcm => (13, 20, 8, 4),
            Self::Aes256Gcm => (13, 36, 8, 4),
            Self::ChaCha20Poly1305 => (45290, 36, 8, 4),
            Self::Aes128Cbc => (8, 48, 16, 16),
            Self::Aes256Cbc => (9, 64, 16, 16),
        };
        Sizes { suite, material, iv, block }
    }

    /// `payload` with the least padding, and the trailer (RFC 4303 §2.4).
    pub fn padded(self, payload: &[u8], next_header: u8) -> Vec<u8> {
        let padding = ((payload.len() + 2).next_multiple_of(self.sizes().block) - payload.len() - 2) as u8;
        [payload, &Vec::from_iter(1..=padding), &[padding, next_header]].concat()
    }

    /// The packet around `text`, which is already padded.
    pub fn seal(self, material: &[u8], spi: u32, number: u64, iv: &[u8], mut text: Vec<u8>) -> Vec<u8> {
        let (spi, number) = (spi.to_be_bytes(), number.to_be_bytes());
        let (high, low) = number.split_at(4);
        let header = [&spi, low, iv].concat();
        let algorithm = match self {
            Self::Aes128Gcm => &aead::AES_128_GCM,
            Self::Aes256Gcm => &aead::AES_256_GCM,
            Self::ChaCha20Poly1305 => &aead::CHACHA20_POLY1305,
            Self::Aes128Cbc => return cbc::<cbc::Encryptor<Aes128>>(material, &header, text, high),
            Self::Aes256Cbc => return cbc::<cbc::Encryptor<Aes256>>(material, &header, text, high),
        };
        let (key, salt) = material.split_at(algorithm.key_len());
        let nonce = Nonce::try_assume_unique_for_key(&[salt, iv].concat()).unwrap();
        LessSafeKey::new(UnboundKey::new(algorithm, key).unwrap())
            .seal_in_place_append_tag(nonce, Aad::from([&spi, high, low].concat()), &mut text)
            .unwrap();
        [header, text].concat()
    }
}

fn cbc<Mode>(material: &[u8], header: &[u8], mut text: Vec<u8>, high: &[u8]) -> Vec<u8>
where
    Mode: KeyIvInit + BlockModeEncrypt<BlockSize = U16>,
{
    let (key, mac_key) = material.split_at(material.len() - 32);
    let (blocks, _) = Block::slice_as_chunks_mut(&mut text);
    Mode::new_from_slices(key, &header[8..]).unwrap().encrypt_blocks(blocks);
    let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, mac_key), &[header, &text, high].concat());
    [header, &text, &mac.as_ref()[..16]].concat()
}
