//! The replay window as a set of every number seen.

use std::collections::BTreeSet;

use arbitrary::Arbitrary;
use hipwan_esp::replay::WINDOW;

/// Where a sequence number lies, as seen from the highest so far.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Step {
    Near(i8),
    Within(i16),
    AroundTheBottom(i8),
    AroundTheNextBoundary(i16),
    AroundTheFurthestInferred(i8),
    Ahead(u32),
    Anywhere(u64),
}

#[derive(Default)]
pub struct History(BTreeSet<u64>);

impl History {
    pub fn top(&self) -> u64 {
        self.0.last().copied().unwrap_or(0)
    }

    pub fn bottom(&self) -> u64 {
        self.top().saturating_sub(WINDOW - 1)
    }

    pub fn number(&self, step: Step) -> u64 {
        let (base, distance) = match step {
            Step::Near(distance) => (self.top(), distance.into()),
            Step::Within(distance) => (self.top(), distance.into()),
            Step::AroundTheBottom(distance) => (self.bottom(), distance.into()),
            Step::AroundTheNextBoundary(distance) => (self.top() | 0xffff_ffff, distance.into()),
            Step::AroundTheFurthestInferred(distance) => {
                (self.bottom().saturating_add(1 << 32), distance.into())
            }
            Step::Ahead(distance) => (self.top(), distance.into()),
            Step::Anywhere(number) => (number, 0),
        };
        base.saturating_add_signed(distance)
    }

    pub fn is_fresh(&self, number: u64) -> bool {
        number != 0 && number >= self.bottom() && !self.0.contains(&number)
    }

    /// Whether the low half is enough to tell `number` (RFC 4303 appendix A2.2).
    pub fn can_infer(&self, number: u64) -> bool {
        number.checked_sub(self.bottom()).is_some_and(|distance| distance < 1 << 32)
    }

    pub fn record(&mut self, number: u64) {
        self.0.insert(number);
    }

    /// The numbers seen that are still in the window.
    pub fn recent(&self) -> impl Iterator<Item = u64> {
        self.0.range(self.bottom()..).copied()
    }
}
