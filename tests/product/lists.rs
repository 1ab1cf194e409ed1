//! Block, watch and allow lists, and the action that blocks a payee.

use triagedesk::clock::{Clock, ManualClock};
use triagedesk::domain::decision::{ActionKind, Verdict};
use triagedesk::domain::time::TimeDelta;
use triagedesk::gate::DecisionProposal;
use triagedesk::pipeline::score_pending_alerts;

use crate::support::analyst::{commit_decision, confirm_list_proposals, load_case};
use crate::support::assert_contains;
use crate::support::environment::{TestEnvironment, execute_postgres_sql};
use crate::support::terminal::{DOWN, ESC};

test_both_backends!(
    imported_block_entry_applies_only_after_the_gate,
    console_adds_and_removes_an_entry,
    payee_is_blocked_and_unblocked
);

fn import_list(env: &TestEnvironment, rows: &str) -> String {
    env.run_ok(&["lists", "import", &env.write_file("list.csv", format!("list,kind,value,reason,expires\n{rows}\n"))])
}

fn list_alerts_with_signal(env: &TestEnvironment, signal: &str) -> Vec<String> {
    env.run_ok(&["triage"]);
    let mut alert_ids = env.list_alert_ids(&format!("signal:{signal}"));
    alert_ids.sort();
    alert_ids
}

fn imported_block_entry_applies_only_after_the_gate(env: &TestEnvironment) {
    let summary = import_list(env.load_ring(), "block,payee,SHOP,chargebacks,\nwatch,customer,M1,police notice,90d");
    assert_contains(&summary, "1 added, 1 waiting for confirmation, 0 unchanged");
    assert_eq!(list_alerts_with_signal(env, "watch_list"), ["A-M1", "A-V1", "A-V2"]);
    assert!(list_alerts_with_signal(env, "block_list").is_empty());

    let mut console = env.start_console(&[]);
    console
        .send_keys("K")
        .wait_for_text("Add payee SHOP to the block list")
        .confirm_with_yes()
        .wait_for_text("Added payee SHOP");
    assert_eq!(list_alerts_with_signal(env, "block_list"), ["A-C1", "A-C2"]);
    assert_eq!(env.get_case("A-C1")["recommendation"], "FLAG");
    assert_contains(&env.run_ok(&["case", "A-C1"]), "block payee SHOP: chargebacks");
    assert_contains(&import_list(env, "block,payee,SHOP,chargebacks,"), "0 waiting for confirmation, 1 unchanged");
    env.run_ok(&["screen"]);
    assert_eq!(list_alerts_with_signal(env, "block_list").len(), 60);
    env.run_ok(&["audit", "verify"]);
    assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
}

fn console_adds_and_removes_an_entry(env: &TestEnvironment) {
    let mut console = env.load_ring().start_console(&[]);
    console
        .select_alert("A-C1")
        .send_keys("W")
        .wait_for_text("•payee SHOP")
        .send_keys("bad\r")
        .wait_for_text("Type yes");
    console.send_keys(ESC).wait_for_text_absent("Type yes");
    assert!(env.run_json(&["lists"]).is_empty());
    console.send_keys("W").wait_for_text("•payee SHOP").send_keys(&format!("bad{DOWN}30d\r")).confirm_with_yes();
    console.wait_for_text("block payee SHOP: bad").wait_for_text("is on the block list");
    assert!(env.run_json(&["lists"])[0]["expires_at"].is_string());
    console.send_keys("W").wait_for_text("remove from block").send_keys("\x1b[D\r").confirm_with_yes();
    console.wait_for_text("Removed payee SHOP").wait_for_text_absent("is on the block list");
    env.run_ok(&["audit", "verify"]);
}

#[test]
fn allow_list_never_hides_a_known_fraud() {
    let env = TestEnvironment::new_sqlite();
    import_list(
        env.load_ring(),
        "allow,customer,V1,staff,\nallow,customer,V2,staff,\nallow,customer,V3,staff,\nblock,payee,M2,mule,",
    );
    confirm_list_proposals(&env.open_storage()).unwrap();
    assert_eq!(list_alerts_with_signal(&env, "allow_list"), ["A-V1", "A-V2"]);
    env.import_text("outcomes.csv", "txn_id,is_fraud,outcome_at\nTV1,true,2026-03-05\n");
    assert!(!list_alerts_with_signal(&env, "allow_list").contains(&"A-V1".to_owned()));
    assert_ne!(env.get_case("A-V1")["recommendation"], "ALLOW");
}

#[test]
fn expired_entry_stops_applying() {
    let env = TestEnvironment::new_sqlite();
    import_list(env.load_ring(), "watch,payee,SHOP,trial,2d");
    assert_eq!(list_alerts_with_signal(&env, "watch_list").len(), 2);
    let clock = ManualClock::new(Clock::System.now());
    clock.advance(TimeDelta::days(3));
    score_pending_alerts(&env.open_storage_with_clock(&clock), None, |_| true).unwrap();
    assert!(env.list_alert_ids("signal:watch_list").is_empty());
}

#[test]
fn list_files_as_people_save_them_give_the_same_entries() {
    let list_entries = |text: &str| {
        let env = TestEnvironment::new_sqlite();
        env.run_ok(&["lists", "import", &env.write_file("list.csv", text)]);
        Vec::from_iter(
            env.run_json(&["lists"]).iter().map(|entry| ["list", "key", "expires_at"].map(|key| entry[key].clone())),
        )
    };
    let expected_entries = list_entries("list,kind,value,reason,expires\nwatch,email,a@example.org,seen,2099-03-21\n");
    assert_eq!(expected_entries.len(), 1);
    for text in [
        "\u{feff}List;Type;Value;Comment;Expiry Date\r\nWatchlist;E-mail;A@Example.org;seen;21.03.2099\r\n;;;;\r\n",
        "Watch list export\n\nLIST\tKIND\tVALUE\tREASON\tUNTIL\n\nWATCH\tEMAIL\t a@example.org \tseen\t03/21/2099\n",
    ] {
        assert_eq!(list_entries(text), expected_entries, "{text}");
    }
}

#[test]
fn invalid_list_file_names_the_cause_and_imports_nothing() {
    let env = TestEnvironment::new_sqlite();
    for (row, expected_error) in [
        ("grey,payee,P,x,", "line 3: the list \"grey\" is not block, watch or allow"),
        ("watch,planet,P,x,", "there is no entity kind \"planet\""),
        ("watch,payee,P,,", "there is no reason"),
        ("watch,payee,P,x,03/04/2099", "could begin with the day or with the month"),
    ] {
        let path = env.write_file("list.csv", format!("list,kind,value,reason,expires\nwatch,payee,OK,x,\n{row}\n"));
        assert_contains(&env.run_expecting_failure(&["lists", "import", &path]), expected_error);
    }
    assert!(env.run_json(&["lists"]).is_empty());
}

#[test]
fn verify_detects_an_entry_that_was_changed_or_removed() {
    for (sql, expected_error) in [
        ("DELETE FROM list_entry", "without an event"),
        ("UPDATE list_entry SET list = 'allow'", "that the log does not have"),
        ("UPDATE list_entry SET body = replace(body, 'notice', 'other')", "that the log does not have"),
    ] {
        let env = TestEnvironment::new_sqlite();
        import_list(&env, "watch,payee,P,notice,");
        rusqlite::Connection::open(&env.db_location).unwrap().execute_batch(sql).unwrap();
        assert_contains(&env.run_expecting_failure(&["audit", "verify"]), expected_error);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_an_analyst_changes_the_block_list() {
    let env = TestEnvironment::new_postgres();
    let [ingest, analyst] = ["ingest", "analyst"].map(|role| env.create_role_member(role));
    import_list(&ingest, "block,payee,P,notice,\nwatch,payee,Q,notice,");
    assert_contains(&confirm_list_proposals(&ingest.open_storage()).unwrap_err().to_string(), "only an analyst");
    confirm_list_proposals(&analyst.open_storage()).unwrap();
    assert_contains(
        &execute_postgres_sql(&ingest.db_location, "DELETE FROM triagedesk.list_entry").unwrap_err(),
        "only an analyst",
    );
    assert_eq!(env.run_json(&["lists"]).len(), 2);
}

fn payee_is_blocked_and_unblocked(env: &TestEnvironment) {
    let storage = env.load_ring().open_storage();
    let get_case = |id| load_case(&storage, id).unwrap();
    let proposal =
        DecisionProposal::new_override(&[&get_case("A-C1")], Some(Verdict::Fraud), &[ActionKind::BlockPayee], &[], "x");
    commit_decision(&storage, proposal, false).unwrap();
    assert_eq!(env.list_actions(), ["block_payee SHOP recorded"]);
    env.run_ok(&["triage"]);
    assert_contains(&env.run_ok(&["case", "A-C2"]), "Block payee SHOP, for all customers");

    env.run_ok(&["actions", "done", env.run_json(&["actions"])[0]["id"].as_str().unwrap(), "TICKET-1"]);
    let case = get_case("A-C1");
    let inverse = Vec::from_iter(case.actions[0].action_request.get_inverse());
    commit_decision(&storage, DecisionProposal::new_undo(&[&case], &inverse), false).unwrap();
    assert_eq!(env.list_actions(), ["block_payee SHOP done_by_hand", "unblock_payee SHOP recorded"]);
    env.run_ok(&["triage"]);
    assert!(!env.run_ok(&["case", "A-C2"]).contains("Block payee SHOP, for all customers"));
}
