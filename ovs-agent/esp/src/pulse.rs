//! Keeps a flood of data from passing for a dead tunnel.
//!
//! BFD probes share every queue with the data, and a flood can push out enough of them in a row. Authentic
//! data proves as well as a probe does that the peer's packets arrive, so while it flows and the probes do
//! not, Open vSwitch is shown the last one again. A silent tunnel is not touched, and dies on time.

use std::time::{Duration, Instant};

use crate::packet::{ETHERNET_HEADER, MACS, word};

/// Between repeats. Far less than any detection time, since the way to Open vSwitch may be dropping frames too.
const INTERVAL: Duration = Duration::from_millis(25);

const UDP_AT: usize = ETHERNET_HEADER + 20;
const BFD_PORT: u16 = 3784;
const STATE_AT: usize = UDP_AT + 8 + 1;
/// State Up, and neither Poll nor Final (RFC 5880 §4.1). Any other probe is news, which must not be repeated.
const STEADY: u8 = 0xc0;
const DESIRED_INTERVAL_AT: usize = UDP_AT + 8 + 12;
const LONGEST_PROBE: usize = 128;

#[derive(Default)]
pub struct Pulse {
    probe: Vec<u8>,
    due: Option<Instant>,
}

impl Pulse {
    /// Takes note of a frame without a label.
    pub fn heard(&mut self, frame: &[u8], now: Instant) {
        let is_probe = (DESIRED_INTERVAL_AT + 4..=LONGEST_PROBE).contains(&frame.len())
            && word(frame, MACS) == 0x0800
            && word(frame, UDP_AT + 2) == BFD_PORT;
        if is_probe {
            self.probe.clear();
            self.probe.extend_from_slice(frame);
            // Not before the next is late: a repeat takes Open vSwitch's slow path, and delays the data.
            let micros = u64::from(word(frame, DESIRED_INTERVAL_AT)) << 16
                | u64::from(word(frame, DESIRED_INTERVAL_AT + 2));
            self.due =
                (frame[STATE_AT] & 0xf0 == STEADY).then(|| now + Duration::from_micros(micros) + INTERVAL);
        }
    }

    /// Takes note of authentic data, and returns the probe if it is time to repeat it.
    pub fn overdue(&mut self, now: Instant) -> Option<&[u8]> {
        self.due.filter(|&due| now >= due)?;
        self.due = Some(now + INTERVAL);
        Some(&self.probe)
    }
}
