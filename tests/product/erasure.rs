//! Erasing a customer leaves no trace of them, and leaves the audit log verifiable.

use triagedesk::casework::CaseCommand;
use triagedesk::domain::call::{Call, CallChannel};
use triagedesk::domain::decision::Verdict;

use crate::support::analyst::{add_note, approve_alert, close_alert, run_case_command, undo_decision};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::schema_fixtures::{install_fixture, restore_postgres_fixture};
use crate::support::stored_text::read_stored_text;

test_both_backends!(
    erasure_leaves_no_trace_and_keeps_the_rest,
    erasure_is_refused_while_the_data_is_needed,
    erasure_combines_with_undo_and_holds,
    erasure_keeps_a_transfer_to_a_held_customer,
    erasure_finds_parts_of_the_name_in_its_group
);

const ERASE_ARGS: [&str; 4] = ["erase", "C1", "--confirm", "C1"];
/// In lower case, as the search indexes store them.
const PERSONAL_TEXTS: [&str; 9] = [
    "quillfeather",
    "vantongeren",
    "7700900417",
    "900 417",
    "zq@example",
    "1961-07-23",
    "dialysis",
    "unsent words",
    "my nephew",
];

fn list_traces(env: &TestEnvironment, texts: &[&'static str]) -> Vec<&'static str> {
    let stored_text = read_stored_text(env).to_lowercase();
    texts.iter().copied().filter(|text| stored_text.contains(text)).collect()
}

/// Spreads the data of customer `C1` over every kind of record, and closes their alert `A1`.
fn load_customer(env: &TestEnvironment) {
    let header = "customer_id,name,phone,email,date_of_birth";
    env.import_text(
        "customers.csv",
        &format!("{header}\nC1,Zenobia Vantongeren,+447700900417,zq@example.org,1961-07-23\nC2,Other Person,+447700900500,o@example.org,1990-01-01\n"),
    );
    env.import_text("renamed.csv", "customer_id,name\nC1,Zenobia Quillfeather\n");
    let import_output = env.import_with_options(
        "payments.csv",
        "txn_id,customer_id,at,amount,currency,payee_id,payee,reference\n\
         T1,C1,2026-12-01T10:00:00Z,900,GBP,SHOP,Corner Shop,dialysis\n\
         T2,C2,2026-12-02T10:00:00Z,50,GBP,C1,Z Quillfeather,rent\n\
         T3,C2,2026-12-03T10:00:00Z,60,GBP,SHOP,Corner Shop,gift for QUILLFEATHER Zenobia\n\
         T4,C2,2026-12-04T10:00:00Z,70,GBP,SHOP,Corner Shop,groceries\n\
         T5,C1,2026-12-05T10:00:00Z,many,GBP,SHOP,Corner Shop,dialysis again\n\
         T6,C2,2026-12-06T10:00:00Z,some,GBP,SHOP,Corner Shop,rejected and kept\n",
        "--payees accounts",
    );
    assert_contains(&import_output.stdout, "2 rejected");
    env.import_text("alerts.csv", "alert_id,customer_id,txn_id\nA1,C1,T1\nA2,C2,T2\nA4,C2,T4\n");
    env.run_ok(&["triage"]);
    let storage = env.open_storage();
    add_note(&storage, "A1", "Mrs Quillfeather is on dialysis");
    add_note(&storage, "A4", "says that 07700 900 417 called them");
    add_note(&storage, "A4", "an unrelated note");
    let statement = Some("it was my nephew".to_owned());
    let call = Call { channel: CallChannel::Phone, is_reached: true, is_recognised: Some(true), statement };
    run_case_command(&storage, "A1", &CaseCommand::Call(call)).unwrap();
    run_case_command(&storage, "A1", &CaseCommand::Draft("unsent words".to_owned())).unwrap();
    env.run_ok(&["ask", "A1", "show me T1"]);
    close_alert(&storage, "A1", Verdict::Genuine, "Zenobia Quillfeather confirmed it");
}

fn erasure_leaves_no_trace_and_keeps_the_rest(env: &TestEnvironment) {
    load_customer(env);
    // An open console keeps SQLite's WAL in existence.
    let mut console = env.start_console(&[]);
    console.wait_for_text("2 open");
    let (checkpoint, decision) = (env.run_ok(&["audit", "checkpoint"]), env.get_case("A1")["decision"].clone());
    assert_contains(&env.run_ok(&["erase", "C1"]), "Nothing was erased. To erase it");
    assert_eq!(list_traces(env, &PERSONAL_TEXTS), PERSONAL_TEXTS);

    let output = env.run_ok(&ERASE_ARGS).to_lowercase();

    assert_eq!(list_traces(env, &PERSONAL_TEXTS), [""; 0]);
    assert!(!PERSONAL_TEXTS.iter().any(|text| output.contains(text)), "{output}");
    let kept_texts =
        ["other person", "7700900500", "groceries", "an unrelated note", "rejected and kept", "corner shop"];
    assert_eq!(list_traces(env, &kept_texts), kept_texts);
    assert_contains(&env.run_ok(&["audit", "verify", "--checkpoint", &checkpoint]), "1 erasure");
    env.run_ok(&[
        "audit",
        "verify",
        &env.write_file("log.jsonl", env.run_ok(&["audit", "export"])),
        "--checkpoint",
        &checkpoint,
    ]);
    assert_contains(&env.run_ok(&["audit", "replay"]), "erased");
    let case = env.get_case("A1");
    assert!(
        ["actor", "at", "verdict"].iter().all(|key| !decision[key].is_null() && case["decision"][key] == decision[key])
    );
    assert_eq!([&case["notes"][0]["text"], &case["amount"]], ["[erased]", "900.00"]);
    assert_eq!(env.list_alert_ids("groceries"), ["A4"]);
    console.send_keys("fother pers\r").wait_for_text("Other Person");
    // An undo must not bring the former name back.
    assert_contains(&env.run_ok(&["imports", "undo", "2"]), "0 restored");
    env.run_ok(&ERASE_ARGS);
    env.run_ok(&["audit", "verify", "--checkpoint", &checkpoint]);
}

fn erasure_is_refused_while_the_data_is_needed(env: &TestEnvironment) {
    env.load_flagged_alerts(3)
        .import_text("customers.csv", "customer_id,name\nC-0,First Name\nC-1,Second Name\nC-2,Third Name\n");
    let storage = env.open_storage();
    let erase_expecting_failure = |id| env.run_expecting_failure(&["erase", id, "--confirm", id]);
    assert_contains(&erase_expecting_failure("C-0"), "1 open alert: N-0");
    approve_alert(&storage, "N-1", false).unwrap();
    assert_contains(&erase_expecting_failure("C-1"), "1 unsent action");
    close_alert(&storage, "N-2", Verdict::Genuine, "known");
    env.run_ok(&["legal-hold", "place", "C-2", "--reason", "court order"]);
    assert_contains(&env.run_ok(&["legal-hold"]), "court order");
    assert_contains(&env.run_ok(&["erase", "C-2"]), "Prevented by a legal hold");
    assert_contains(&erase_expecting_failure("C-2"), "a legal hold");
    assert_contains(&erase_expecting_failure("C-9"), "there is no customer C-9");
    env.run_ok(&["legal-hold", "release", "C-2"]);
    assert_contains(&env.run_expecting_failure(&["erase", "C-2", "--confirm", "C-1"]), "must repeat");
    drop(storage);
    let names = ["first name", "second name", "third name"];
    assert_eq!(list_traces(env, &names), names);

    env.run_ok(&["erase", "C-2", "--confirm", "C-2"]);

    assert_eq!(list_traces(env, &names), names[..2]);
    undo_decision(&env.open_storage(), "N-2");
    assert_eq!(env.get_case("N-2")["status"], "open");
    env.run_ok(&["audit", "verify"]);
}

fn erasure_combines_with_undo_and_holds(env: &TestEnvironment) {
    env.import_text("customers.csv", "customer_id,name\nC1,Zelda Quixote\n");
    let import_payment = |id: &str, customer: &str, amount: &str, memo: &str| {
        let header = "txn_id,customer_id,at,amount,currency,memo";
        let row = format!("{id},{customer},2026-12-01T10:00:00Z,{amount},GBP,{memo}");
        env.import_with_options("payments.csv", format!("{header}\n{row}\nX{id},C9,2026-12-01T10:00:00Z,1,GBP,\n"), "");
    };
    import_payment("T1", "C1", "5", "first secret");
    import_payment("T1", "C1", "5", "second secret");
    import_payment("T2", "C2", "5", "gift for Zelda Quixote");
    import_payment("T3", "C3", "5", "held before Zelda Quixote");
    import_payment("T3", "C3", "5", "held after");
    import_payment("T4", "C3", "many", "held and rejected Zelda Quixote");
    ["3", "2"].iter().for_each(|id| drop(env.run_ok(&["imports", "undo", id])));
    env.run_ok(&["legal-hold", "place", "C3", "--reason", "inquiry"]);
    env.run_ok(&["retention", "set", "3650d"]);
    env.run_ok(&["retention", "apply"]);
    assert_contains(&env.run_ok(&["audit"]), "first secret");

    env.run_ok(&ERASE_ARGS);

    assert_eq!(list_traces(env, &["secret", "gift for", "held and rejected"]), ["held and rejected"]);
    assert_contains(&env.run_ok(&["audit"]), "held before");
    assert_contains(&env.run_ok(&["imports", "undo", "4"]), "2 removed");
    env.run_ok(&["legal-hold", "release", "C3"]);
    assert_contains(&env.run_ok(&["imports", "undo", "6"]), "1 restored");
}

fn erasure_keeps_a_transfer_to_a_held_customer(env: &TestEnvironment) {
    env.import_text("customers.csv", "customer_id,name\nC1,Zelda Quixote\nC2,Held Party\nC3,Other Party\n");
    env.import_text(
        "payments.csv",
        "txn_id,customer_id,at,amount,currency,payee_id,memo\n\
         T1,C1,2026-12-01T10:00:00Z,5,GBP,C2,first secret\nT2,C1,2026-12-01T11:00:00Z,5,GBP,C3,second secret\n",
    );
    env.run_ok(&["legal-hold", "place", "C2", "--reason", "inquiry"]);

    env.run_ok(&ERASE_ARGS);

    assert_eq!(list_traces(env, &["first secret", "second secret"]), ["first secret"]);
}

fn erasure_finds_parts_of_the_name_in_its_group(env: &TestEnvironment) {
    env.load_ring().import_text("customers.csv", "customer_id,name\nV1,Cara Hillary\n");
    env.list_groups();
    let storage = env.open_storage();
    add_note(&storage, "A-M3", "C. Hillary wants a refund");
    add_note(&storage, "A-C1", "Tom Hillary is another person");
    env.get_case("A-V1");
    close_alert(&storage, "A-V1", Verdict::Genuine, "known");
    drop(storage);

    assert_contains(&env.run_ok(&["erase", "V1", "--confirm", "V1"]), "also on A-M3.");

    assert_eq!(list_traces(env, &["c. hillary", "tom hillary"]), ["tom hillary"]);
}

/// `env` has a fixture, whose note on `ALERT-101` is inside the hashed bytes.
fn assert_erases_format_1(env: &TestEnvironment) {
    let events = env.run_ok(&["audit", "export"]);
    let last_old_event: serde_json::Value =
        serde_json::from_str(events.lines().rfind(|line| line.contains(r#""body":"[1,"#)).unwrap()).unwrap();
    let checkpoint = format!("{}:{}", last_old_event["seq"], last_old_event["hash"].as_str().unwrap());
    let preview = env.run_ok(&["erase", "CUST-1001"]);
    let action_ids = preview.split("actions done ").nth(1).unwrap().split(' ').next().unwrap();
    env.run_ok(&["actions", "done", action_ids, "by phone"]);
    assert_eq!(list_traces(env, &["reached the customer"]).len(), 1);

    env.run_ok(&["erase", "CUST-1001", "--confirm", "CUST-1001"]);

    assert_eq!(list_traces(env, &["reached the customer"]).len(), 0);
    assert_contains(&env.run_ok(&["audit", "verify", "--checkpoint", &checkpoint]), "2 decisions");
    env.run_ok(&["audit", "replay"]);
    assert_eq!(env.get_case("ALERT-101")["decision"]["actor"], "analyst");
}

#[test]
fn erases_from_released_sqlite_databases() {
    for version in [1, 3] {
        let env = TestEnvironment::new_sqlite();
        install_fixture(&env, version);
        assert_erases_format_1(&env);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn erases_from_a_released_postgres_database() {
    let env = TestEnvironment::new_postgres_without_schema();
    restore_postgres_fixture(&env, 3);
    env.run_ok(&["db", "init"]);
    assert_erases_format_1(&env);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_a_lead_removes_data_on_postgres() {
    let env = TestEnvironment::new_postgres();
    load_customer(&env);
    let [analyst, ingest, lead] = ["analyst", "ingest", "lead"].map(|role| env.create_role_member(role));
    let commands: [&[&str]; 6] = [
        &ERASE_ARGS,
        &["imports", "undo", "4"],
        &["retention", "set", "90d"],
        &["retention", "apply"],
        &["legal-hold", "place", "C2", "--reason", "inquiry"],
        &["legal-hold", "release", "C2"],
    ];
    for args in commands {
        if args != ["retention", "apply"] {
            [&analyst, &ingest]
                .iter()
                .for_each(|account| assert_contains(&account.run_expecting_failure(args), "only a lead"));
        }
        lead.run_ok(args);
    }
    env.run_ok(&["audit", "verify"]);
}
