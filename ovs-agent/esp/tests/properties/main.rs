//! Seeded property tests of everything that does no I/O. A failure prints the seed that caused it.

mod coalesce;
mod cut;
mod esp;
mod frames;
mod labels;
mod mss;
mod replay;
mod sas;
mod too_big;

use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;

fn for_seeds(count: u64, property: impl Fn(&mut Rng)) {
    for seed in 0..count {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "the property failed with seed {seed}");
    }
}

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}
