//! The ciphers of ESP, all with a 16-byte ICV that covers a 64-bit sequence number.
//!
//! AES-GCM follows RFC 4106, ChaCha20-Poly1305 RFC 7634, and AES-CBC RFC 3602 with RFC 4868's HMAC-SHA-256-128.

use aes::cipher::consts::U16;
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, InnerIvInit, KeyInit,
};
use aes::{Aes128, Aes256, Block};
use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hmac;
use subtle::ConstantTimeEq;

// The numbers of HIP's ESP suites (RFC 7402 §5.1.2). The last is a private one.
pub const AES_128_CBC: u16 = 8;
pub const AES_256_CBC: u16 = 9;
pub const AES_GCM_16: u16 = 13;
pub const CHACHA20_POLY1305: u16 = 45290;

/// The SPI and the low half of the sequence number, which come before the IV.
pub const PREFIX: usize = 8;
pub const ICV: usize = 16;

const SALT: usize = 4;
const AEAD_IV: usize = 8;
const AES_BLOCK: usize = 16;
const HMAC_KEY: usize = 32;

// Boxing the larger would cost AES-GCM a pointer to follow for each packet.
#[allow(clippy::large_enum_variant)]
enum Cipher {
    Aead { key: LessSafeKey, salt: [u8; SALT] },
    Cbc { key: Box<dyn Cbc>, mac: hmac::Key },
}

pub struct Key(Cipher);

impl Key {
    /// `material` is the cipher's key, followed by the salt (RFC 4106 §8.1) or the HMAC's key.
    pub fn new(suite: u16, material: &[u8]) -> Result<Self, String> {
        let cipher = match suite {
            AES_GCM_16 => {
                aead_key(&aead::AES_128_GCM, material).or_else(|| aead_key(&aead::AES_256_GCM, material))
            }
            CHACHA20_POLY1305 => aead_key(&aead::CHACHA20_POLY1305, material),
            AES_128_CBC => cbc_key::<Aes128>(material),
            AES_256_CBC => cbc_key::<Aes256>(material),
            _ => return Err(format!("ESP suite {suite} is not supported")),
        };
        cipher.map(Self).ok_or_else(|| format!("ESP suite {suite} has no key of {} bytes", material.len()))
    }

    pub fn iv_len(&self) -> usize {
        if matches!(self.0, Cipher::Aead { .. }) { AEAD_IV } else { AES_BLOCK }
    }

    /// The text is padded to a multiple of this power of two (RFC 4303 §2.4).
    pub fn block_len(&self) -> usize {
        if matches!(self.0, Cipher::Aead { .. }) { 4 } else { AES_BLOCK }
    }

    /// Appends the IV for a `counter` that never repeats, and that started at a secret random number.
    pub fn append_iv(&self, counter: u128, out: &mut Vec<u8>) {
        match &self.0 {
            Cipher::Aead { .. } => out.extend_from_slice(&(counter as u64).to_be_bytes()),
            // CBC's must also be unpredictable, so it is the counter encrypted (NIST SP 800-38A appendix C).
            Cipher::Cbc { key, .. } => {
                let mut iv = [Block::from(counter.to_be_bytes())];
                key.encrypt(&Block::default(), &mut iv);
                out.extend_from_slice(&iv[0]);
            }
        }
    }

    /// Encrypts in place a packet that lacks only its ICV, and returns that. `high` is the half of the
    /// sequence number that is not sent.
    pub fn seal(&self, high: u32, packet: &mut [u8]) -> Option<[u8; ICV]> {
        match &self.0 {
            Cipher::Aead { key, salt } => {
                let (header, text) = packet.split_first_chunk_mut()?;
                let icv =
                    key.seal_in_place_separate_tag(nonce(salt, header), aad(header, high), text).ok()?;
                icv.as_ref().try_into().ok()
            }
            Cipher::Cbc { key, mac } => {
                let (iv, text) = blocks(packet)?;
                key.encrypt(iv, text);
                sign(mac, packet, high).as_ref().first_chunk().copied()
            }
        }
    }

    /// Decrypts an authentic packet in place, and returns what lies between its IV and its ICV.
    pub fn open<'a>(&self, high: u32, packet: &'a mut [u8]) -> Option<&'a [u8]> {
        match &self.0 {
            Cipher::Aead { key, salt } => {
                let (header, text) = packet.split_first_chunk_mut()?;
                Some(key.open_in_place(nonce(salt, header), aad(header, high), text).ok()?)
            }
            Cipher::Cbc { key, mac } => {
                let (packet, icv) = packet.split_last_chunk_mut::<ICV>()?;
                if !bool::from(sign(mac, packet, high).as_ref()[..ICV].ct_eq(icv)) {
                    return None;
                }
                let (iv, text) = blocks(packet)?;
                key.decrypt(iv, text);
                Some(&packet[PREFIX + AES_BLOCK..])
            }
        }
    }
}

fn aead_key(algorithm: &'static aead::Algorithm, material: &[u8]) -> Option<Cipher> {
    let (key, &salt) = material.split_last_chunk()?;
    Some(Cipher::Aead { key: LessSafeKey::new(UnboundKey::new(algorithm, key).ok()?), salt })
}

fn nonce(salt: &[u8; SALT], header: &[u8; PREFIX + AEAD_IV]) -> Nonce {
    let mut nonce = [0; SALT + AEAD_IV];
    nonce[..SALT].copy_from_slice(salt);
    nonce[SALT..].copy_from_slice(&header[PREFIX..]);
    Nonce::assume_unique_for_key(nonce)
}

fn aad(header: &[u8; PREFIX + AEAD_IV], high: u32) -> Aad<[u8; 12]> {
    let mut aad = [0; 12];
    aad[..4].copy_from_slice(&header[..4]);
    aad[4..8].copy_from_slice(&high.to_be_bytes());
    aad[8..].copy_from_slice(&header[4..PREFIX]);
    Aad::from(aad)
}

/// AES-CBC with a key of either length.
trait Cbc: Send {
    fn encrypt(&self, iv: &Block, text: &mut [Block]);
    fn decrypt(&self, iv: &Block, text: &mut [Block]);
}

impl<Aes: BlockCipherEncrypt<BlockSize = U16> + BlockCipherDecrypt + Send> Cbc for Aes {
    fn encrypt(&self, iv: &Block, text: &mut [Block]) {
        cbc::Encryptor::inner_iv_init(self, iv).encrypt_blocks(text);
    }

    fn decrypt(&self, iv: &Block, text: &mut [Block]) {
        cbc::Decryptor::inner_iv_init(self, iv).decrypt_blocks(text);
    }
}

fn cbc_key<Aes: Cbc + KeyInit + 'static>(material: &[u8]) -> Option<Cipher> {
    let (key, mac) = material.split_last_chunk::<HMAC_KEY>()?;
    let key = Box::new(Aes::new_from_slice(key).ok()?);
    Some(Cipher::Cbc { key, mac: hmac::Key::new(hmac::HMAC_SHA256, mac) })
}

/// The IV and the text of a packet without its ICV, if they are whole blocks.
fn blocks(packet: &mut [u8]) -> Option<(&mut Block, &mut [Block])> {
    let (blocks, rest) = Block::slice_as_chunks_mut(packet.get_mut(PREFIX..)?);
    blocks.split_first_mut().filter(|_| rest.is_empty())
}

/// RFC 4303 §3.3.2.1: the high half of the sequence number counts as though it followed the text.
fn sign(mac: &hmac::Key, packet: &[u8], high: u32) -> hmac::Tag {
    let mut context = hmac::Context::with_key(mac);
    context.update(packet);
    context.update(&high.to_be_bytes());
    context.sign()
}
