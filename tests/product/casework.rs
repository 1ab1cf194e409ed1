//! Console casework other than decisions: views, claims, navigation and notes.

use nix::sys::signal::Signal;
use triagedesk::casework::CaseCommand;
use triagedesk::clock::Clock;

use crate::support::analyst::{approve_alert, run_case_command};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::terminal::{ESC, Terminal};

test_both_backends!(
    views_reflect_snoozes_escalations_and_owners,
    navigates_links_forward_and_back,
    restores_draft_and_saves_redacted_note,
    console_shows_changes_from_other_console
);

fn views_reflect_snoozes_escalations_and_owners(env: &TestEnvironment) {
    let current_user = env.load_sample().open_storage().get_current_user().unwrap();
    let mut console = env.start_console(&[]);
    console.select_alert("ALERT-101").send_keys("z2h\r").wait_for_text("snoozed for 2 hours");
    console.select_alert("ALERT-102").send_keys("esecond-line\r").wait_for_text("↳ escalated to second-line");
    console.select_alert("ALERT-103").send_keys("c").wait_for_text(&format!("↳ claimed by {current_user}"));
    console
        .select_alert("ALERT-104")
        .send_keys(&format!("t{current_user}\r"))
        .wait_for_text(&format!("↳ for {current_user}"))
        .send_keys(ESC)
        .wait_for_text("of 9 ");
    console
        .send_keys("v")
        .wait_for_text("Mine ·")
        .wait_for_text("of 2 ")
        .send_keys("v")
        .wait_for_text("Snoozed ·")
        .wait_for_text("↳ snoozed 1h")
        .wait_for_text("┌ ALERT-101");
    console
        .send_keys("v")
        .wait_for_text("Escalated ·")
        .wait_for_text("┌ ALERT-102")
        .send_keys("v")
        .wait_for_text("Handover ·")
        .wait_for_text("of 4 ")
        .send_keys("v")
        .wait_for_text("Nothing here");
    console
        .send_keys("vss")
        .wait_for_text("Open · by money")
        .wait_for_text("┌ ALERT-108")
        .send_keys("ss")
        .wait_for_text("by deadline")
        .wait_for_text("!");
    env.import_text("new.csv", "alert_id,customer_id\nALERT-200,CUST-1001\n");
    console.wait_for_text("of 11 ");
    assert_eq!(env.list_events("ALERT-101", "woken").len(), 1);
}

fn navigates_links_forward_and_back(env: &TestEnvironment) {
    env.load_sample().import_text("names.csv", "customer_id,name\nCUST-1009,Wren Hale\n");
    approve_alert(&env.open_storage(), "ALERT-103", false).unwrap();
    let mut command = env.build_command(&[]);
    command.env("TZ", "<+11>-11");
    let mut console = Terminal::start(command, 140, 40);
    console
        .wait_for_text("q quit")
        .select_alert("ALERT-101")
        .send_keys("2")
        .wait_for_text("● this one")
        .wait_for_text("● 2026-12-14 21:00");
    console.wait_until("the payment row shows the payee", |console| {
        console
            .get_screen_text()
            .lines()
            .any(|row| row.contains("● 2026-12-14 21:00") && row.contains("CALDER TRADING"))
    });
    console
        .send_keys("3")
        .wait_for_text("device DEV-1501")
        .send_keys("4")
        .wait_for_text("CALDER TRADING · 1 payment")
        .send_keys("6")
        .wait_for_text("0 similar cases");
    console
        .send_keys("5")
        .wait_for_text("3 other customers")
        .send_keys("j\r")
        .wait_for_text("Customer CUST-1110")
        .send_keys("Rshares the device\r")
        .wait_for_text("RAISED_BY_HAND");
    console
        .wait_for_text("shares the device")
        .send_keys(ESC)
        .wait_for_text("Customer CUST-1110")
        .send_keys(ESC)
        .wait_for_text("3 other customers")
        .send_keys(ESC)
        .wait_for_text("account takeover");
    console
        .send_keys("fwren\r")
        .wait_for_text("Wren Hale · home AU")
        .send_keys(ESC)
        .send_keys("falert-103\r")
        .wait_for_text("genuine · 2,906.96 AUD")
        .send_keys("\r")
        .wait_for_text("Closed");
    console
        .send_keys("fT-100096\r")
        .wait_for_text("transaction")
        .send_keys("\r")
        .wait_for_text("Transaction T-100096")
        .send_keys("Ragain\r")
        .wait_for_text("already has the alert ALERT-102");
    env.import_text("card.csv", "txn_id,customer_id,at,amount,card_id\nT-9,CUST-77,2026-12-01,5,4242424242424242\n");
    console.send_keys("f4242\r").wait_for_text("of CUST-77");
}

fn restores_draft_and_saves_redacted_note(env: &TestEnvironment) {
    let mut console = env.load_sample().start_console(&[]);
    console
        .select_alert("ALERT-101")
        .send_keys("nfirst line\nhalf a thou")
        .wait_for_text("half a thou")
        .child
        .send_signal(Signal::SIGTERM);
    console.wait_for_exit();
    let mut command = env.build_command(&[]);
    command.env("EDITOR", "sed -i s/thou/thought/");
    let mut console = Terminal::start(command, 140, 40);
    console
        .wait_for_text("q quit")
        .select_alert("ALERT-101")
        .send_keys("n")
        .wait_for_text("half a thou")
        .send_keys("\x05")
        .wait_for_text("half a thought");
    console
        .send_keys(" on 4111 1111 1111 1111\r")
        .wait_for_text("Note added")
        .wait_for_text("ago: first line half a thought")
        .send_keys("7")
        .wait_for_text("half a thought");
    let note = env.get_case("ALERT-101")["notes"][0]["text"].to_string();
    assert!(note.starts_with("\"first line\\nhalf a thought on ") && !note.contains("4111 1111"), "{note}");
}

fn console_shows_changes_from_other_console(env: &TestEnvironment) {
    let (mut first_console, mut read_only_console) =
        (env.load_sample().start_console(&[]), env.start_console(&["--read-only"]));
    read_only_console
        .wait_for_text("read-only")
        .wait_for_text("┌ ALERT-108")
        .send_keys("j")
        .wait_for_text("┌ ALERT-104");
    first_console.select_alert("ALERT-104").send_keys("a").confirm_with_yes().wait_for_text("closed as fraud");
    // The alert stays selected although it no longer matches the view and a new alert is inserted above it.
    read_only_console.wait_for_text("↳ closed: fraud").wait_for_text("9 open");
    env.import_text("new.csv", "alert_id,customer_id,txn_id\nALERT-200,CUST-1008,T-100313\n");
    read_only_console
        .wait_for_text("2 alerts")
        .wait_for_text("┌ ALERT-104")
        .send_keys("j")
        .wait_for_text("┌ ALERT-101")
        .send_keys("a")
        .wait_for_text("This console is read-only");
    assert_contains(&env.run_expecting_failure(&["--read-only", "triage"]), "--read-only forbids");
}

#[test]
fn escalation_persists_after_snooze() {
    use triagedesk::casework::CaseCommandHandler;
    use triagedesk::domain::time::TimeDelta;
    let env = TestEnvironment::new_sqlite();
    let storage = env.load_sample().open_storage();
    let handler = CaseCommandHandler {
        storage: &storage,
        tokeniser: &storage.load_tokeniser().unwrap(),
        claim_duration: TimeDelta::hours(1),
    };
    let run_case_command = |case_command| handler.run_command(&"ALERT-101".into(), &case_command).unwrap();
    assert_contains(
        &run_case_command(CaseCommand::Assign { to: Some("misspelt".into()), escalate: true }),
        "No account has that name",
    );
    for case_command in [
        CaseCommand::Snooze(Some(Clock::System.now() + TimeDelta::hours(1))),
        CaseCommand::Claim { from: None },
        CaseCommand::Snooze(None),
    ] {
        run_case_command(case_command);
    }
    assert_eq!(env.list_alert_ids("status:escalated"), ["ALERT-101"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn claim_blocks_other_analysts_until_takeover() {
    let env = TestEnvironment::new_postgres();
    let (first_account, second_account) =
        (env.load_sample().create_role_member("analyst"), env.create_role_member("analyst"));
    let mut console = second_account.start_console(&[]);
    first_account.start_console(&[]).send_keys("c").wait_for_text("is yours");
    console
        .wait_for_text("↳ claimed by analyst_")
        .wait_for_text("claimed      analyst_")
        .send_keys("a")
        .wait_for_text("has claimed ALERT-108")
        .send_keys("c")
        .wait_for_text("Take ALERT-108 over")
        .send_keys("\r")
        .wait_for_text("taken over from");
    assert_contains(
        &approve_alert(&first_account.open_storage(), "ALERT-108", false).unwrap_err().to_string(),
        "has claimed",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn burst_omits_an_alert_that_another_analyst_has_claimed() {
    let env = TestEnvironment::new_postgres();
    let rows = String::from_iter((1..=3).map(|n| format!("A{n},C,{n}0,AUD,2026-12-14T10:0{n}:00Z\n")));
    env.import_text("alerts.csv", &format!("alert_id,customer_id,amount,currency,raised_at\n{rows}"));
    env.adopt_policy("base_points = -100\nallow_needs = []");
    let other_storage = env.create_role_member("analyst").open_storage();
    run_case_command(&other_storage, "A2", &CaseCommand::Claim { from: None }).unwrap();

    let mut console = env.create_role_member("analyst").start_console(&[]);
    console.select_alert("A1").send_keys("b").wait_for_text("[x] A3").send_keys("\r");
    console.wait_for_text("Close 2 alerts as genuine").confirm_with_yes().wait_for_text("2 alerts closed as genuine");

    assert_eq!(env.list_alert_ids(""), ["A2"]);
}
