//! `imports undo` restores the state before an import, and leaves what a decision or a later import rests on.

use fastrand::Rng;
use triagedesk::domain::decision::Verdict;

use crate::support::analyst::close_alert;
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::generated::{generate_tables, list_scores};
use crate::support::records::list_attribute_definitions;
use crate::support::terminal::Terminal;

test_both_backends!(
    undo_leaves_what_other_data_rests_on,
    undo_removes_screened_alerts_and_allows_another_import,
    undo_leaves_the_outcomes_and_credits_of_a_held_customer
);

const HEADER: &str = "txn_id,customer_id,at,amount,currency,payee";

/// Returns every record, definition and score.
fn capture_state(env: &TestEnvironment) -> Vec<String> {
    let (mut state, storage) = (list_scores(env), env.open_storage());
    state.extend(env.run_ok(&["payments", "--json"]).lines().map(str::to_owned));
    state.extend(list_attribute_definitions(env));
    for id in env.list_alert_ids("") {
        let alert = storage.read(|db| db.alerts().get_alert(&id.as_str().into())).unwrap().unwrap().0;
        state.push(format!("{alert:?}"));
    }
    for id in (0..30).map(|n| format!("C{n}")) {
        state.push(format!("{:?}", storage.read(|db| db.customers().get_customer(&id.as_str().into())).unwrap()));
    }
    state.sort();
    state
}

fn undo_latest_import(env: &TestEnvironment) -> String {
    let imports = env.run_json(&["imports"]);
    let import = imports.iter().find(|import| import["undone_at"].is_null()).unwrap();
    env.run_ok(&["imports", "undo", &import["id"].to_string()])
}

/// Imports a part of one data set, and then parts of another with the same ids, which it undoes in reverse order.
fn assert_undo_restores_everything(env: &TestEnvironment, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let [first_tables, mut second_tables] = [(); 2].map(|()| generate_tables(&mut rng));
    rng.shuffle(&mut second_tables);
    let mut import_part = |(header, rows): &(&str, Vec<String>), has_new_column: bool| {
        let [heading, cell] = if has_new_column { [",colour", ",red"] } else { ["", ""] };
        let rows = String::from_iter(rows.iter().filter(|_| rng.u8(..3) > 0).map(|row| format!("{row}{cell}\n")));
        let output = env.import_with_options("part.csv", format!("{header}{heading}\n{rows}"), "--force");
        assert!(output.stdout.contains(" added"), "{}{}", output.stdout, output.stderr);
    };
    first_tables.iter().for_each(|table| import_part(table, false));
    let mut states = Vec::new();
    for (index, table) in second_tables.iter().enumerate() {
        states.push(capture_state(env));
        import_part(table, index % 2 == 0);
    }
    assert_ne!(capture_state(env), states[0]);
    while let Some(expected_state) = states.pop() {
        assert_contains(&undo_latest_import(env), " 0 left");
        let state = capture_state(env);
        let differences = Vec::from_iter(state.iter().zip(&expected_state).filter(|(a, b)| a != b).take(3));
        assert_eq!(
            (differences, state.len()),
            (Vec::new(), expected_state.len()),
            "seed {seed}, import {}",
            states.len()
        );
    }
    env.run_ok(&["audit", "verify"]);
    env.run_ok(&["audit", "replay"]);
}

#[test]
fn undo_restores_every_record_and_score_on_sqlite() {
    (0..4).for_each(|seed| assert_undo_restores_everything(&TestEnvironment::new_sqlite(), seed));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn undo_restores_every_record_and_score_on_postgres() {
    assert_undo_restores_everything(&TestEnvironment::new_postgres(), 100);
}

fn undo_leaves_what_other_data_rests_on(env: &TestEnvironment) {
    let rows = String::from_iter((1..=5).map(|n| format!("T{n},C{n},2026-12-0{n}T10:00:00Z,10,GBP,Shop\n")));
    env.import_text("payments.csv", &format!("{HEADER}\n{rows}"));
    env.import_text("alerts.csv", "alert_id,customer_id,txn_id\nA1,C1,T1\nA2,C2,T2\n");
    env.import_text("later.csv", &format!("{HEADER}\nT3,C3,2026-12-03T10:00:00Z,10,GBP,Renamed\n"));
    env.run_ok(&["triage"]);
    close_alert(&env.open_storage(), "A1", Verdict::Genuine, "known");
    env.run_ok(&["legal-hold", "place", "C4", "--reason", "inquiry"]);

    let output = env.run_ok(&["imports", "undo", "1"]);

    for expected in [
        "T1: the decision on A1 rests on it",
        "T2: import 2 refers to it",
        "T3: import 3 has changed it since",
        "T4: C4 is under a legal hold",
        "1 removed, 0 restored, 4 left",
    ] {
        assert_contains(&output, expected);
    }
    assert_contains(&env.run_ok(&["imports", "undo", "2"]), "1 removed, 0 restored, 1 left");
    assert_contains(&env.run_ok(&["imports", "undo", "3"]), "0 removed, 1 restored, 0 left");
    assert_contains(&env.run_ok(&["imports", "undo", "1"]), "2 removed, 0 restored, 2 left");
    assert_eq!(env.list_payment_values("txn_id"), ["T1", "T4"]);
    assert_contains(&env.run_expecting_failure(&["imports", "undo", "9"]), "there is no import 9");
    env.run_ok(&["audit", "verify"]);
}

fn undo_leaves_the_outcomes_and_credits_of_a_held_customer(env: &TestEnvironment) {
    env.import_transfers("T1,C1,2026-03-01T10:00:00Z,10,GBP,SHOP");
    env.import_text("outcomes.csv", "txn_id,is_fraud\nT1,true\n");
    env.import_transfers("T2,C2,2026-03-01T11:00:00Z,10,GBP,C1");
    env.import_text("fees.csv", &format!("{HEADER},fee_amount\nT3,C3,2026-03-01T12:00:00Z,10,GBP,Shop,1\n"));
    env.run_ok(&["legal-hold", "place", "C1", "--reason", "inquiry"]);
    for id in ["2", "3"] {
        assert_contains(&env.run_ok(&["imports", "undo", id]), "C1 is under a legal hold");
    }
    let mut terminal = Terminal::start(env.build_command(&["imports", "undo", "4"]), 100, 24);
    terminal.wait_for_text("fees.csv: 1 added").send_raw("yes\r").wait_for_text("1 removed, 0 restored, 0 left");
}

fn undo_removes_screened_alerts_and_allows_another_import(env: &TestEnvironment) {
    env.adopt_policy(
        "[[signal]]\nid = \"large\"\ntext = \"large\"\nwhen = [\"amount > 500 GBP\"]\nrecommend = \"FLAG\"",
    );
    let import_payment = |amount| {
        let text = format!("{HEADER}\nT1,C1,2026-12-01T10:00:00Z,{amount},GBP,Shop\n");
        assert_eq!(env.import_with_options("payments.csv", text, "--screen").exit_code, 0);
    };
    import_payment(90_000);
    assert_eq!(env.list_alert_ids(""), ["S-T1"]);

    assert_contains(&undo_latest_import(env), "1 removed with 1 screened alert");

    env.start_console(&[]).wait_for_text("0 open");
    import_payment(900);
    assert_eq!(env.get_case("S-T1")["amount"], "900.00");
    assert_eq!(env.run_json(&["report"])[0]["backlog"], 1);
    env.run_ok(&["audit", "verify"]);
    env.run_ok(&["audit", "replay"]);
}
