use ratatui::layout::Size;

use super::harness::ConsoleHarness;
use crate::pipeline::update_groups;
use crate::tui::message::Message;

/// Each screen's name and the keys that open it from the previous screen.
const SCREEN_SEQUENCE: [(&str, &str); 9] = [
    ("folded", ""),
    ("unfolded and marked", "+ "),
    ("group", "\x1b0"),
    ("money", "m"),
    ("call", "C"),
    ("list", "\x1bW"),
    ("roles", "\x1bB"),
    ("confirmation", "ring\r"),
    ("dossier", "\x1bE"),
];

#[test]
fn investigation_screens_match_snapshots_at_both_sizes() {
    for size in [Size::new(80, 24), Size::new(160, 48)] {
        let mut harness = ConsoleHarness::empty();
        harness.import_text(
            "txn_id,customer_id,at,amount,currency,payee_id\nT1,VICTIM-1,2026-12-14T08:00:00Z,2000,GBP,MULE-1\n\
             T2,VICTIM-2,2026-12-14T08:30:00Z,3000,GBP,MULE-1\nT3,MULE-1,2026-12-14T09:00:00Z,4500,GBP,EXCHANGE\n\
             T4,OTHER-1,2026-12-14T09:00:00Z,20,GBP,SHOP\n",
        );
        harness.import_text("alert_id,customer_id,txn_id,raised_at\nA-1,VICTIM-1,T1,2026-12-14T09:30:00Z\n\
             A-2,VICTIM-2,T2,2026-12-14T09:30:00Z\nA-3,MULE-1,T3,2026-12-14T09:30:00Z\nA-4,OTHER-1,T4,2026-12-14T09:30:00Z\n");
        harness.score_pending_alerts();
        update_groups(&harness.writer.storage, || true).unwrap();
        harness.send_message(Message::Resize(size));
        harness.run_until_idle();
        let policy_hash = harness.writer.storage.read(|db| db.policies().get_current_hash()).unwrap();
        let mut screens = String::new();
        for (name, keys) in SCREEN_SEQUENCE {
            harness.type_keys(keys);
            screens +=
                &format!("== {name}\n{}", harness.render_screen().replace(policy_hash.as_short_str(), "[policy]"));
        }
        insta::assert_snapshot!(size.to_string(), screens);
    }
}
