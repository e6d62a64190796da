//! What the fuzz targets share: ways to make inputs, and plain models of what should become of them.

#[path = "../../tests/properties/frames.rs"]
pub mod frames;
pub mod history;
pub mod recipe;
pub mod reference;
pub mod stream;

use fastrand::Rng;

pub fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}
