use std::collections::HashSet;

use hipwan_esp::replay::{ReplayWindow, WINDOW};

use crate::for_seeds;

#[test]
fn the_window_agrees_with_a_set_of_every_number_seen() {
    for_seeds(40, |rng| {
        let (mut window, mut seen, mut top) = (ReplayWindow::default(), HashSet::from([0]), 0u64);
        for _ in 0..5000 {
            let sequence = match rng.u16(..1000) {
                0 => top + rng.u64(..1 << 33),
                1..5 => top + rng.u64(..3 * WINDOW),
                5..400 => top + rng.u64(..70),
                400..500 => top.saturating_sub(WINDOW - 2 + rng.u64(..4)),
                _ => top.saturating_sub(rng.u64(..2 * WINDOW)),
            };
            let fresh = sequence + WINDOW > top && seen.insert(sequence);
            assert_eq!(window.is_fresh(sequence), fresh, "{sequence} with {top} on top");
            if fresh {
                window.record(sequence);
                top = top.max(sequence);
            }
        }
    });
}

/// RFC 4303 appendix A2.2, case by case. There is no subspace before the first.
fn high_half_by_the_rfc(top: u64, low: u32) -> u64 {
    let (top_high, top_low) = (top >> 32, top as u32);
    let bottom_low = top_low.wrapping_sub(WINDOW as u32 - 1);
    match (u64::from(top_low) >= WINDOW - 1, low >= bottom_low) {
        (true, true) | (false, false) => top_high,
        (true, false) => top_high + 1,
        (false, true) => top_high.saturating_sub(1),
    }
}

#[test]
fn the_high_half_is_inferred_as_the_rfc_says() {
    for_seeds(20_000, |rng| {
        let near_a_boundary = (rng.u64(..4) << 32).saturating_add_signed(rng.i64(-5000..5000));
        let top = if rng.bool() { near_a_boundary } else { rng.u64(..1 << 40) };
        let bottom = (top as u32).wrapping_sub(WINDOW as u32 - 1);
        let low =
            bottom.wrapping_add_signed([rng.i32(-2..2), rng.i32(-9000..9000), rng.i32(..)][rng.usize(..3)]);
        let mut window = ReplayWindow::default();
        window.record(top);
        assert_eq!(window.infer(low), high_half_by_the_rfc(top, low) << 32 | u64::from(low));
    });
}
