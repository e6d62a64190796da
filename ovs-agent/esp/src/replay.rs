//! The anti-replay window over 64-bit sequence numbers (RFC 4303 §3.4.3 and appendix A).

/// How far behind the highest sequence number a packet may arrive. Linux allows no more.
pub const WINDOW: u64 = 4096;

// A ring of words (RFC 6479), longer than the window so that a whole word can be cleared at once.
const WORDS: u64 = 2 * WINDOW / 64;

pub struct ReplayWindow {
    top: u64,
    seen: [u64; WORDS as usize],
}

impl Default for ReplayWindow {
    fn default() -> Self {
        let mut window = Self { top: 0, seen: [0; WORDS as usize] };
        // The first packet is number 1.
        window.record(0);
        window
    }
}

impl ReplayWindow {
    /// The full sequence number of a packet that carries `low`.
    ///
    /// Both cases of appendix A2.2 come to this: the first such number at or above the window's bottom.
    pub fn infer(&self, low: u32) -> u64 {
        let bottom = self.top.saturating_sub(WINDOW - 1);
        bottom.wrapping_add(u64::from(low.wrapping_sub(bottom as u32)))
    }

    pub fn is_fresh(&self, sequence: u64) -> bool {
        sequence > self.top
            || (self.top - sequence < WINDOW && self.seen[slot(sequence / 64)] & bit(sequence) == 0)
    }

    /// Whether `low` reads more plausibly as an old number than as the future one that `infer` makes of it.
    pub fn has_passed(&self, low: u32) -> bool {
        let age = u64::from((self.top as u32).wrapping_sub(low));
        (WINDOW..1 << 31).contains(&age) && age < self.top
    }

    /// Marks a fresh number as seen. Only an authenticated packet may do that.
    pub fn record(&mut self, sequence: u64) {
        if sequence > self.top {
            for word in (self.top / 64 + 1..=sequence / 64).take(WORDS as usize) {
                self.seen[slot(word)] = 0;
            }
            self.top = sequence;
        }
        self.seen[slot(sequence / 64)] |= bit(sequence);
    }
}

fn slot(word: u64) -> usize {
    (word % WORDS) as usize
}

fn bit(sequence: u64) -> u64 {
    1 << (sequence % 64)
}
