use crossterm::event::KeyCode;
use ratatui::layout::Size;

use super::harness::ConsoleHarness;
use crate::casework::Listing;
use crate::tui::message::{CaseData, Message};

/// Each screen's name and the keys that open it from the previous screen.
const SCREEN_SEQUENCE: [(&str, &str); 15] = [
    ("queue", "jj"),
    ("payments", "2"),
    ("links", "5"),
    ("confirmation", "\x1ba"),
    ("decline", "\x1bd"),
    ("override", "\x1bo→called"),
    ("note", "\x1bnleft a message"),
    ("closed", "\rayes\rV"),
    ("further action", "o"),
    ("audit", "\x1b\t\t"),
    ("burst", "\x1bv/velocity\rb"),
    ("unknowns", "\x1b\x1b/rec:review\r"),
    ("find", "\x1bfcust-1003\r"),
    ("palette", "\x1b:sn"),
    ("help", "\x1b?"),
];

#[test]
fn screens_match_snapshots_at_both_sizes() {
    for size in [Size::new(80, 24), Size::new(140, 40)] {
        let (mut harness, mut empty_harness) = (ConsoleHarness::with_sample_data(), ConsoleHarness::empty());
        empty_harness.run_until_idle();
        [&mut harness, &mut empty_harness].into_iter().for_each(|harness| harness.send_message(Message::Resize(size)));
        let policy_hash = harness.writer.storage.read(|db| db.policies().get_current_hash()).unwrap();
        let mut screens = format!("== empty\n{}", empty_harness.render_screen());
        for (name, keys) in SCREEN_SEQUENCE {
            harness.type_keys(keys);
            screens += &format!(
                "== {name}\n{}",
                harness
                    .render_screen()
                    .replace(policy_hash.as_short_str(), "[policy]")
                    .replace(&policy_hash.as_short_str()[..6], "[poli]")
            );
        }
        insta::assert_snapshot!(size.to_string(), screens);
    }
}

#[test]
fn renders_at_any_size_without_panic() {
    let mut harness = ConsoleHarness::with_sample_data();
    for (_, keys) in SCREEN_SEQUENCE {
        harness.type_keys(keys);
        for (width, height) in [0, 1, 2, 3, 4, 5, 7, 12, 37, 41, 121, 400]
            .into_iter()
            .flat_map(|width| [0, 1, 2, 3, 4, 6, 9, 17, 90].map(|height| (width, height)))
        {
            harness.console.context.screen_size = Size::new(width, height);
            assert_eq!(harness.render_screen().lines().count(), if width == 0 { 0 } else { height.into() });
        }
        harness.console.context.screen_size = Size::new(140, 40);
    }
}

#[test]
fn confirmation_stays_open_only_while_fully_visible() {
    let (mut harness, mut opened_count) = (ConsoleHarness::with_sample_data(), 0);
    for (width, height) in (20..90).step_by(7).flat_map(|width| (5..18).map(move |height| (width, height))) {
        harness.send_message(Message::Resize(Size::new(width, height)));
        harness.type_keys("a");
        if harness.console.has_dialog() {
            let screen = harness.render_screen();
            assert!(
                ["Close ALERT-108", "T-100313", "sent.", "Type yes and press Enter"]
                    .iter()
                    .all(|expected_text| screen.contains(expected_text)),
                "{screen}"
            );
            harness.send_message(Message::Resize(Size::new(width, 6)));
            opened_count += 1;
        }
        assert!(!harness.console.has_dialog());
    }
    assert!((20..100).contains(&opened_count));
}

#[test]
fn pages_through_long_queue_without_gaps() {
    let mut harness = ConsoleHarness::empty();
    harness.import_text(&format!(
        "alert_id,customer_id,amount,currency\n{}",
        (1..=700).map(|n| format!("A{n},C{n},{n},USD\n")).collect::<String>()
    ));
    harness.score_pending_alerts();
    harness.run_until_idle();
    for (key, alert_numbers) in [("j", (1..=700).rev().collect::<Vec<_>>()), ("k", (1..=700).collect())] {
        for n in alert_numbers {
            assert_eq!(
                harness.console.workspace().queue_pane().get_selected_alert(),
                Some(&format!("A{n}").as_str().into())
            );
            harness.type_keys(key);
        }
        assert!(harness.console.workspace().queue_pane().get_data().page.rows.len() <= 301);
    }
    harness.type_keys("Gk");
    assert!(harness.render_screen().contains("699 of 700"));
}

/// Opens the payments tab and replaces its listing by one with a row for each element of `filler_word_counts`.
fn open_listing(filler_word_counts: impl Iterator<Item = usize>, size: Size) -> ConsoleHarness {
    let mut harness = ConsoleHarness::with_sample_data();
    harness.send_message(Message::Resize(size));
    harness.type_keys("2");
    let build_row =
        |(n, word_count)| (vec![format!("A{n}"), format!("begin{n} {}end{n}.", "more ".repeat(word_count))], None);
    let rows = filler_word_counts.enumerate().map(build_row).collect();
    let listing = Listing { headings: &["Alert", "Why"], rows, ..Listing::default() };
    let data = CaseData { listing, ..CaseData::default() };
    harness.send_message(Message::CaseLoaded(harness.console.build_case_request(), Box::new(Ok(data))));
    harness
}

/// Moves to the first row, then returns the screen before each of `count` presses of `key`.
fn collect_screens(harness: &mut ConsoleHarness, key: KeyCode, count: usize) -> Vec<String> {
    harness.press_key('g');
    let render_and_press = |_| {
        let screen = harness.render_screen();
        harness.send_message(Message::Key(key.into(), harness.clock));
        screen
    };
    (0..count).map(render_and_press).collect()
}

#[test]
fn wide_listing_wraps_and_pages_without_gaps() {
    let mut rng = fastrand::Rng::with_seed(3);
    for height in 16..30 {
        let mut harness = open_listing((0..30).map(|_| rng.usize(..25)), Size::new(60, height));
        let paged_output = collect_screens(&mut harness, KeyCode::PageDown, 30).concat();
        for (row, screen) in collect_screens(&mut harness, KeyCode::Down, 30).iter().enumerate() {
            for expected_marker in [format!("begin{row} "), format!("end{row}.")] {
                assert!(
                    screen.contains(&expected_marker) && paged_output.contains(&expected_marker),
                    "{expected_marker} at height {height}\n{screen}"
                );
            }
        }
    }
}

#[test]
fn fitting_listing_with_tall_row_does_not_scroll() {
    let mut harness = open_listing([60, 0, 0, 0, 0].into_iter(), Size::new(60, 30));
    harness.press_key('G');
    assert!(harness.render_screen().contains("begin0 "));
}
