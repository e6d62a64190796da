//! Paces the news that a peer's ESP comes from somewhere new.

use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Strays {
    reported: Option<Instant>,
}

impl Strays {
    /// Takes note of a stray packet, and returns whether to tell the agent of it.
    pub fn is_news(&mut self, now: Instant) -> bool {
        let due = self.reported.is_none_or(|reported| now.duration_since(reported) >= INTERVAL);
        if due {
            self.reported = Some(now);
        }
        due
    }
}
