use ratatui::layout::Size;

use super::harness::ConsoleHarness;
use crate::clock::{Clock, ManualClock};
use crate::storage::{AccessMode, Database};
use crate::tui::message::Message;

#[test]
fn dashboard_pages_match_snapshots_at_both_sizes() {
    for size in [Size::new(80, 24), Size::new(160, 48)] {
        let mut harness = ConsoleHarness::with_sample_data();
        let clock = Clock::Manual(ManualClock::new(harness.console.context.now));
        let database = Database { location: harness.writer.storage.location().clone(), clock };
        harness.writer.storage = database.open(AccessMode::Write).unwrap();
        harness.send_message(Message::Resize(size));
        harness.type_keys("ayes\rayes\rO");
        let mut screens = String::new();
        for key in ["1", "2", "3", "4", "5", "6", "4\r"] {
            harness.type_keys(key);
            screens += &format!("== {key:?}\n{}", harness.render_screen());
        }
        let (pages, alerts_screen) = screens.rsplit_once("== ").unwrap();
        assert!(alerts_screen.contains("closed") && alerts_screen.contains("rule:="), "{alerts_screen}");
        harness.type_keys("O6G\r");
        assert!(harness.render_screen().contains("3,900.00 AUD"), "a fraud without an alert opens as a payment");
        insta::assert_snapshot!(size.to_string(), pages);
    }
}
