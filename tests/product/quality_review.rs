//! Quality review: seeded samples, the second person, and reopening through the gate.

use triagedesk::domain::decision::Verdict;

use crate::support::analyst::{add_note, close_alert};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::terminal::MIN_CONFIRMATION_DISPLAY_DURATION;

fn close_alerts(env: &TestEnvironment, alert_count: usize) {
    let storage = env.open_storage();
    for n in 0..alert_count {
        close_alert(&storage, &format!("N-{n}"), [Verdict::Genuine, Verdict::Fraud][n % 2], "checked");
    }
}

#[test]
fn a_seed_draws_the_same_sample_and_no_alert_twice() {
    let draw_sample = |seed| {
        let env = TestEnvironment::new_sqlite();
        close_alerts(env.load_flagged_alerts(24), 20);
        env.run_ok(&["review", "draw", "--verdict", "genuine", "--size", "6", "--seed", seed]);
        let reviews = env.run_json(&["review"]);
        (Vec::from_iter(reviews.iter().map(|review| review["alert_id"].as_str().unwrap().to_owned())), env)
    };
    let (alert_ids, env) = draw_sample("7");
    assert!(alert_ids.len() == 6 && alert_ids.iter().all(|id| id.ends_with(['0', '2', '4', '6', '8'])));
    assert_eq!([draw_sample("7").0 == alert_ids, draw_sample("8").0 == alert_ids], [true, false]);
    assert_eq!(env.list_alert_ids("review:pending").len(), 6);
    assert_contains(&env.run_ok(&["review", "draw", "--verdict", "genuine"]), "Drew 4 decisions");
    assert_contains(&env.run_expecting_failure(&["review", "draw", "--analyst", "nobody"]), "no closed alert matches");
    assert_contains(&env.run_expecting_failure(&["review", "agree", &alert_ids[0]]), "another account");
    add_note(&env.open_storage(), &alert_ids[0], "known later");
    let text = env.run_ok(&["review", "show", &alert_ids[0]]);
    assert!(text.contains("checked") && !text.contains("known later"), "{text}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_second_person_agrees_or_reopens_through_the_gate() {
    let env = TestEnvironment::new_postgres();
    let [analyst, reviewer] = ["analyst", "analyst"].map(|role| env.create_role_member(role));
    env.load_flagged_alerts(3);
    close_alerts(&analyst, 2);
    reviewer.run_ok(&["review", "draw"]);
    reviewer.run_ok(&["review", "agree", "N-1"]);
    assert_contains(&reviewer.run_expecting_failure(&["review", "disagree", "N-1", "--reason", "no"]), "already");

    let mut console = reviewer.start_console(&[]);
    console.wait_for_text("1 open").send_keys("Q").wait_for_text("N-0 as it was decided");
    console.send_keys("dnot called\t ").wait_for_text("[x] and reopen");
    // A form ignores an early Enter too.
    std::thread::sleep(2 * MIN_CONFIRMATION_DISPLAY_DURATION);
    console.send_keys("\r").wait_for_confirmation().wait_for_text("The decision: ");
    assert_eq!(env.get_case("N-0")["status"], "closed");
    console.confirm_with_yes().wait_for_text("2 open");

    assert_eq!(env.list_events("N-0", "reviewed")[0]["detail"]["reason"], "not called");
    assert_contains(&reviewer.run_ok(&["review", "show", "N-0"]), "disagrees with the decision: not called");
    assert_contains(&analyst.run_ok(&["case", "N-0"]), "disagrees with the decision: not called");
    let list_reviewed = |result| env.list_alert_ids(&format!("review:{result}"));
    assert_eq!(["agreed", "Disagreed", "pending"].map(list_reviewed), [&["N-1"][..], &["N-0"], &[]]);
    let report = env.run_json(&["report"]).remove(0);
    assert_eq!([&report["by_analyst"][0]["reviewed"], &report["by_analyst"][0]["agreed"]], [2, 1]);
    assert_contains(&env.run_ok(&["report"]), "1 of 2 (50%)");
    env.run_ok(&["audit", "verify"]);
}
