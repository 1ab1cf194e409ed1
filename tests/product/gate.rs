//! Approvals, declines, overrides and undos, and the actions that each issues.

use std::process::Command;

use triagedesk::clock::Clock;

use crate::support::analyst::approve_alert;
use crate::support::environment::{TestEnvironment, open_storage};
use crate::support::terminal::{DOWN, RIGHT};
use crate::support::{assert_contains, wait_until};

test_both_backends!(
    approval_issues_listed_actions_once,
    records_declines_and_overrides,
    single_confirmation_closes_burst_of_40_alerts,
    undo_appends_decision_and_cancels_actions
);

fn approval_issues_listed_actions_once(env: &TestEnvironment) {
    let mut console = env.load_sample().start_console(&[]);
    console
        .select_alert("ALERT-101")
        .send_keys("a")
        .wait_for_text("Hold payment T-100055 of CUST-1001")
        .wait_for_text("Restrict account of CUST-1001");
    console
        .confirm_with_yes()
        .wait_for_text("ALERT-101 closed as fraud")
        .wait_for_text("recorded, not sent")
        .wait_for_text("2 actions unsent");
    console
        .select_alert("ALERT-103")
        .send_keys("a")
        .wait_for_text("No action is taken")
        .confirm_with_yes()
        .wait_for_text("ALERT-103 closed as genuine");
    console.select_alert("ALERT-107").send_keys("a").wait_for_text("REVIEW recommends nothing to approve");
    console.send_keys("V").select_alert("ALERT-101").send_keys("a").wait_for_text("ALERT-101 is closed.");
    assert_eq!(env.list_actions(), ["restrict_account CUST-1001 recorded", "hold_payment T-100055 recorded"]);
    assert_eq!(env.list_alert_ids("status:closed"), ["ALERT-101", "ALERT-103"]);
    assert_contains(&env.run_ok(&["audit", "verify"]), "2 decisions, 2 actions");
}

fn records_declines_and_overrides(env: &TestEnvironment) {
    let mut console = env.load_sample().start_console(&[]);
    console
        .select_alert("ALERT-102")
        .send_keys("d")
        .wait_for_text("(•) needs more information")
        .send_keys("call first")
        .wait_for_text("call first")
        .send_keys("\r");
    console.wait_for_text("ALERT-102 declined, and still open").wait_for_text("↳ declined");
    console
        .select_alert("ALERT-105")
        .send_keys("d")
        .wait_for_text("Decline ALERT-105")
        .send_keys(DOWN)
        .send_keys(DOWN)
        .wait_for_text("(•) genuine")
        .send_keys("\r");
    console.wait_for_text("Close ALERT-105 as genuine").confirm_with_yes().wait_for_text("ALERT-105 closed as genuine");
    console
        .select_alert("ALERT-104")
        .send_keys("o")
        .wait_for_text("(•) fraud")
        .send_keys(RIGHT)
        .wait_for_text("(•) suspected")
        .send_keys("\r")
        .wait_for_text("Give a reason");
    console
        .send_keys("calling her\r")
        .wait_for_text("Keep ALERT-104 open as suspected")
        .confirm_with_yes()
        .wait_for_text("stays open as suspected");
    assert_eq!(env.list_actions(), ["hold_payment T-100194 recorded"]);
    assert_eq!(env.list_alert_ids("status:closed"), ["ALERT-105"]);
    assert_eq!(env.get_case("ALERT-102")["decision"]["note"], "call first");
    // A later approval does not issue a second `hold_payment` action.
    approve_alert(&env.open_storage(), "ALERT-104", false).unwrap();
    assert_eq!(env.list_actions().len(), 1);
}

fn single_confirmation_closes_burst_of_40_alerts(env: &TestEnvironment) {
    let import_alerts = |numbers: std::ops::Range<u32>| {
        let rows: String =
            numbers.map(|n| format!("B-{n},C-1,1.00,AUD,4111111111111111,2026-12-14T10:{n:02}:00Z\n")).collect();
        env.import_text("burst.csv", &format!("alert_id,customer_id,amount,currency,card_id,raised_at\n{rows}"));
    };
    import_alerts(0..41);
    env.run_ok(&["triage"]);
    let mut console = env.start_console(&[]);
    console
        .select_alert("B-0")
        .wait_for_text("40 more alerts")
        .send_keys("b")
        .wait_for_text("Burst of 41 alerts")
        .send_keys("\x1b[D ")
        .wait_for_text("[x] block card");
    console
        .send_keys(&format!("{DOWN}{DOWN}{DOWN} "))
        .wait_for_text("[ ] B-1 ")
        .send_keys("card testing\r")
        .wait_for_text("Close 40 alerts as fraud")
        .wait_for_text("B-39 B-40");
    console.wait_for_text("Block card ••1111 of customer C-1");
    import_alerts(41..42);
    console.wait_for_text("42 open").confirm_with_yes().wait_for_text("40 alerts closed as fraud");
    let mut open_alert_ids = env.list_alert_ids("");
    open_alert_ids.sort();
    assert_eq!((open_alert_ids, env.list_actions().len()), (vec!["B-1".to_owned(), "B-41".to_owned()], 1));
    assert_contains(&env.run_ok(&["audit", "verify"]), "40 decisions, 1 action");
    console
        .send_keys("u")
        .wait_for_text("Undo the last decision on 40 alerts")
        .send_keys("\r")
        .wait_for_text("Will not be sent: Block card")
        .confirm_with_yes();
    console.wait_for_text("40 alerts back as they were").wait_for_text("42 open");
    assert!(env.list_actions()[0].ends_with("cancelled"));
}

fn undo_appends_decision_and_cancels_actions(env: &TestEnvironment) {
    env.load_sample().import_text("next.csv", "alert_id,customer_id,amount,currency,card_id,raised_at\nLATER,CUST-1002,60,AUD,CARD-1002,2026-12-14T12:00:00Z\n");
    let has_card_fraud_signal = || env.get_case("LATER")["signals"].to_string().contains("card_fraud");
    approve_alert(&env.open_storage(), "ALERT-102", false).unwrap();
    env.run_ok(&["triage"]);
    assert!(has_card_fraud_signal());
    let mut console = env.start_console(&[]);
    console
        .send_keys("V")
        .wait_for_text("┌ ALERT-102")
        .send_keys("o")
        .wait_for_text("Further action on ALERT-102")
        .send_keys(&format!("{DOWN}{DOWN}{DOWN} more\r"));
    console.wait_for_text("Restrict account of CUST-1002").confirm_with_yes().wait_for_text("further action approved");
    console
        .send_keys("u")
        .wait_for_text("Will not be sent: Restrict account")
        .confirm_with_yes()
        .wait_for_text("decision undone");
    console.send_keys("u").wait_for_text("Will not be sent: Block card").confirm_with_yes().wait_for_text("↳ reopened");
    wait_until("the card_fraud signal is removed", || !has_card_fraud_signal());
    assert_eq!(env.list_actions(), ["block_card CARD-1002 cancelled", "restrict_account CUST-1002 cancelled"]);
    assert_eq!(env.get_case("ALERT-102")["status"], "open");
    assert_contains(&env.run_ok(&["audit", "verify"]), "4 decisions");
}

#[test]
fn concurrent_processes_decide_each_alert_once() {
    const ALERT_COUNT: usize = 60;
    if let Ok(db_location) = std::env::var("CHILD_PROCESS_DB") {
        let storage = open_storage(&db_location, Clock::System);
        for n in 0..ALERT_COUNT {
            match approve_alert(&storage, &format!("N-{n}"), false) {
                Ok(_) => println!("\ndecided N-{n}"),
                Err(error) => {
                    assert!(error.to_string().contains("is closed") || error.to_string().contains("first"), "{error}")
                }
            }
        }
        return;
    }
    let env = TestEnvironment::new_sqlite();
    env.load_flagged_alerts(ALERT_COUNT);
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .args(["--exact", "gate::concurrent_processes_decide_each_alert_once", "--nocapture"])
        .env("CHILD_PROCESS_DB", &env.db_location)
        .stdout(std::process::Stdio::piped());
    let children: Vec<_> = (0..8).map(|_| child.spawn().unwrap()).collect();
    let outputs: Vec<_> = children.into_iter().map(|child| child.wait_with_output().unwrap()).collect();
    assert!(outputs.iter().all(|output| output.status.success()));
    assert_eq!(
        outputs
            .iter()
            .map(|output| String::from_utf8_lossy(&output.stdout).matches("decided N-").count())
            .sum::<usize>(),
        ALERT_COUNT
    );
    assert_contains(&env.run_ok(&["audit", "verify"]), "60 decisions, 60 actions");
}

#[test]
fn burst_deselects_alerts_with_opposite_recommendation() {
    let env = TestEnvironment::new_sqlite();
    env.import_text(
        "alerts.csv",
        "alert_id,customer_id,amount,currency,raised_at\n\
         SMALL-1,C,10,AUD,2026-12-14T10:00:00Z\nSMALL-2,C,20.50,AUD,2026-12-14T10:00:00Z\nLARGE,C,900,AUD,2026-10-01T10:00:00Z\n",
    );
    env.adopt_policy(
        "base_points = -100\nallow_needs = []\n\
         [[signal]]\nid = \"x\"\ntext = \"x\"\nwhen = [\"amount > 500 AUD\"]\nrecommend = \"FLAG\"",
    );
    let mut console = env.start_console(&[]);
    console
        .select_alert("SMALL-1")
        .send_keys("b")
        .wait_for_text("(•) genuine")
        .wait_for_text("[ ] LARGE")
        .wait_for_text("[x] SMALL-2");
    console.send_keys("\r").wait_for_text("Close 2 alerts as genuine").wait_for_text("2 ALLOW; 30.50 AUD in all");
    console.confirm_with_yes().wait_for_text("2 alerts closed as genuine");
    assert_eq!(env.list_alert_ids(""), ["LARGE"]);
}
