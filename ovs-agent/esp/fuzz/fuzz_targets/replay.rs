//! The replay window agrees with a set of every number seen, wherever in the 64 bits it stands.

#![no_main]

use hipwan_esp::replay::ReplayWindow;
use hipwan_esp_fuzz::history::{History, Step};

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let (mut window, mut history) = (ReplayWindow::default(), History::default());
    for step in steps {
        let (number, top) = (history.number(step), history.top());
        assert_eq!(window.is_fresh(number), history.is_fresh(number), "{number} with {top} on top");
        if history.can_infer(number) {
            assert_eq!(window.infer(number as u32), number, "with {top} on top");
            let is_in_the_window = number <= top;
            assert!(!(is_in_the_window && window.has_passed(number as u32)), "{number} with {top} on top");
        }
        if history.is_fresh(number) {
            window.record(number);
            history.record(number);
        }
    }
    assert!(history.recent().all(|number| !window.is_fresh(number)), "a number was forgotten");
});
