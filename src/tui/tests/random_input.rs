use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crossterm::event::KeyCode;

use super::harness::ConsoleHarness;
use crate::domain::case::ModelNotes;
use crate::domain::decision::Decision;
use crate::domain::ids::AlertId;
use crate::domain::time::Time;
use crate::tui::message::Message;

const KEY_SEQUENCES: [&str; 24] = [
    "a",
    "a",
    "a",
    "yes",
    "yes",
    "yes",
    "\r",
    "\r",
    "\r",
    "\x1b",
    "\x1b",
    "j",
    "k",
    "s",
    "u",
    "V",
    "d↓↓\r",
    "d",
    "owhy\r",
    "o why\r",
    "bwhy\r",
    "the payee says yes",
    "y",
    "\t",
];

/// Reference model of the confirmation rules. It observes only rendered frames and key presses.
#[derive(Default)]
struct ConfirmationOracle {
    /// The displayed confirmation: screen text, time first shown, and text typed since.
    open_confirmation: Option<(String, Instant, String)>,
    confirmed_screens: Vec<String>,
    /// Pairs of an index into `confirmed_screens` and an alert that have already been matched to a decision.
    consumed_confirmations: BTreeSet<(usize, AlertId)>,
}

impl ConfirmationOracle {
    fn observe_frame(&mut self, screen: &str, at: Instant) {
        match screen.contains("Type yes") {
            true => _ = self.open_confirmation.get_or_insert_with(|| (screen.to_owned(), at, String::new())),
            false => self.open_confirmation = None,
        }
    }

    fn observe_key(&mut self, key: char, at: Instant) {
        match (key, self.open_confirmation.take()) {
            ('\r', Some((screen, shown_at, typed_text)))
                if typed_text == "yes" && at - shown_at >= Duration::from_millis(300) =>
            {
                self.confirmed_screens.push(screen)
            }
            ('\r' | '\x1b' | '\t' | '↓', _) | (_, None) => {}
            (key, Some((screen, shown_at, typed_text))) => {
                self.open_confirmation = Some((screen, shown_at, format!("{typed_text}{key}")))
            }
        }
    }

    /// Consumes a confirmation that named the decision's alert and each action with its target. Returns false if there
    /// is none.
    fn consume_confirmation(&mut self, Decision { alert_id, payload, .. }: &Decision) -> bool {
        let subjects = ["Close", "Keep", "decision on", "further on"].map(|prefix| format!("{prefix} {alert_id}"));
        let matches_decision = |screen: &str| {
            let is_single_alert_match = subjects.iter().any(|subject| screen.contains(subject))
                && screen.contains(&format!("as of revision {}.", payload.revision));
            let burst_members = screen.split_once("It covers ").and_then(|(_, remainder)| remainder.split('.').next());
            (is_single_alert_match || burst_members.is_some_and(|members| members.contains(alert_id.as_str())))
                && payload
                    .actions
                    .iter()
                    .all(|issued_action| screen.contains(&issued_action.action_request.format_description()))
        };
        let mut indexes =
            (0..self.confirmed_screens.len()).filter(|index| matches_decision(&self.confirmed_screens[*index]));
        indexes.any(|index| self.consumed_confirmations.insert((index, alert_id.clone())))
    }
}

#[test]
fn closures_and_actions_require_matching_confirmation() {
    let (mut effective_decision_count, mut action_count, mut revalidated_count) = (0, 0, 0);
    for seed in 0..12 {
        let (mut harness, mut oracle, mut rng) =
            (ConsoleHarness::with_sample_data(), ConfirmationOracle::default(), fastrand::Rng::with_seed(seed));
        for step in 0..500 {
            harness.clock += Duration::from_millis([1, 100, 400][rng.usize(..3)]);
            let sample_number = 1 + rng.u8(..10);
            match rng.u8(..28) {
                0 => harness.import_text(&format!(
                    "txn_id,customer_id,at,amount,currency\n\
                     X{step},CUST-10{sample_number:02},2026-12-14T09:30:00Z,{},AUD\n",
                    rng.u32(1..9000)
                )),
                1 => harness.score_pending_alerts(),
                2 => {
                    let notes = ModelNotes { findings: vec![format!("late summary {step}")], ..ModelNotes::default() };
                    harness
                        .writer
                        .storage
                        .write(|tx| {
                            tx.revisions_mut().attach_model_notes(
                                &format!("ALERT-1{sample_number:02}").as_str().into(),
                                1,
                                &notes,
                            )
                        })
                        .unwrap();
                }
                3 => {
                    oracle.observe_key('\x1b', harness.clock);
                    harness.send_message(Message::Paste("ayes\r".to_owned()));
                }
                4 => harness.load_queue(),
                5 => harness.load_case(),
                6 => harness.run_next_task(),
                // Import a further payment for the displayed customer, or reassign the displayed alert to another card.
                kind @ 7..=9 => {
                    let Some(row) = harness
                        .console
                        .workspace()
                        .case_pane()
                        .get_current_case()
                        .map(|case| case.row.clone())
                        .filter(|row| !row.is_closed())
                    else {
                        continue;
                    };
                    let (alert, customer) = (row.alert_id, row.customer_id);
                    harness.import_text(&match kind {
                        7 => format!("alert_id,customer_id,card_id\n{alert},{customer},CARD-X{step}\n"),
                        _ => format!(
                            "txn_id,customer_id,at,amount,currency\nX{step},{customer},2026-12-14T11:00:00Z,1,AUD\n"
                        ),
                    });
                }
                10 => {
                    let text = ["ayes\r", "yes\r", "customer says yes\r"][rng.usize(..3)];
                    text.trim_end().chars().for_each(|key| oracle.observe_key(key, harness.clock));
                    let keys = text.chars().map(|key| if key == '\r' { KeyCode::Enter } else { KeyCode::Char(key) });
                    harness.send_message(Message::KeyBurst(keys.map(Into::into).collect(), harness.clock));
                }
                _ => {
                    let confirming_keys = oracle
                        .open_confirmation
                        .as_ref()
                        .filter(|_| rng.bool())
                        .map(|(.., typed_text)| if typed_text.is_empty() { "yes" } else { "\r" });
                    for key in confirming_keys.unwrap_or(KEY_SEQUENCES[rng.usize(..KEY_SEQUENCES.len())]).chars() {
                        oracle.observe_key(key, harness.clock);
                        harness.press_key(key);
                    }
                }
            }
            if rng.bool() {
                harness.run_until_idle();
            }
            if rng.u8(..4) > 0 {
                oracle.observe_frame(&harness.render_screen(), harness.clock);
            }
        }
        harness.run_until_idle();
        let check_decisions = |decisions: &[Decision], _| {
            for decision in decisions.iter().filter(|candidate| {
                candidate.payload.verdict.is_some()
                    || !candidate.payload.actions.is_empty()
                    || candidate.payload.undone_decision_id.is_some()
            }) {
                assert!(oracle.consume_confirmation(decision), "seed {seed}: {decision:?}");
                effective_decision_count += 1;
                revalidated_count += usize::from(decision.payload.newest_revision.is_some());
                action_count += decision.payload.actions.len();
            }
            Ok(())
        };
        harness
            .writer
            .storage
            .read(|db| {
                crate::audit::verify_chain(db, None)
                    .and(db.decisions().for_each_decided_alert(Time::EPOCH, check_decisions))
            })
            .unwrap();
        for action in harness.writer.storage.read(|db| db.actions().list_outstanding_actions()).unwrap() {
            let action_description = action.action_request.format_description();
            assert!(
                oracle.confirmed_screens.iter().any(|screen| screen.contains(&action_description)),
                "seed {seed}: {action:?}"
            );
        }
    }
    let counts = (effective_decision_count, action_count, revalidated_count);
    assert!(
        effective_decision_count >= 30 && action_count >= 15 && revalidated_count >= 2,
        "insufficient coverage: (decisions, actions, revalidations) = {counts:?}"
    );
}
