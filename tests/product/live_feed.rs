//! Appending payments to a database that has open alerts, with and without screening.

use std::io::Write;
use std::process::Stdio;

use triagedesk::domain::time::Time;

use crate::support::environment::TestEnvironment;
use crate::support::{ChildGuard, assert_contains};

test_both_backends!(import_screening_equals_batch_screening, screening_resumes_after_its_import_is_interrupted);

const HEADER: &str = "txn_id,customer_id,at,amount,currency,payee_id\n";
const START_SECONDS: usize = 1_780_000_000;

/// Payment `n` is made an hour after the previous one, by one of `customer_count` customers.
fn format_payment(n: usize, customer_count: usize, amount: usize) -> String {
    format!("T{n},C{},{},{amount},EUR,P{}\n", n % customer_count, START_SECONDS + n * 3600, n % 7)
}

fn format_payments(numbers: std::ops::Range<usize>) -> String {
    let get_amount = |n: usize| if n % 41 == 40 { 5000 } else { 20 + n % 9 };
    String::from_iter(numbers.map(|n| format_payment(n, 5, get_amount(n))))
}

fn list_scores(env: &TestEnvironment) -> Vec<String> {
    let rows = env.run_json(&["queue"]).into_iter();
    let mut scores = Vec::from_iter(rows.map(|row| format!("{} {}", row["alert_id"], row["score"])));
    scores.sort();
    scores
}

fn import_screening_equals_batch_screening(env: &TestEnvironment) {
    let reference_env = TestEnvironment::new_sqlite();
    reference_env.import_text("all.csv", &format!("{HEADER}{}", format_payments(0..400)));
    reference_env.run_ok(&["screen"]);
    let expected_scores = list_scores(&reference_env);
    assert!(expected_scores.len() >= 8, "{expected_scores:?}");

    for numbers in [0..150, 100..151, 151..400, 0..400] {
        env.run_ok(&[
            "import",
            "--screen",
            &env.write_file("part.csv", format!("{HEADER}{}", format_payments(numbers))),
        ]);
    }

    assert_eq!(list_scores(env), expected_scores);
    assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
}

fn screening_resumes_after_its_import_is_interrupted(env: &TestEnvironment) {
    use triagedesk::ingest::{Import, Mapping, Source};

    let (storage, source) =
        (env.open_new_storage(), Source::from_text("feed", format!("{HEADER}{}", format_payments(0..90))));
    let mut import = Import::prepare(source, &Mapping::default()).unwrap();
    import.screen_payments = Some(Box::new(|_| anyhow::bail!("interrupted")));
    let report = import.run(Some(&storage), &storage.load_tokeniser().unwrap(), &mut |_| Ok(()));
    assert_eq!((report.totals.added, report.failure.is_some()), (90, true));
    assert!(env.list_alert_ids("").is_empty());

    env.run_ok(&["triage"]);

    assert!(env.list_alert_ids("").contains(&"S-T81".to_owned()));
    assert!(storage.read(|db| db.screening().get_batch(Time::FAR_FUTURE, 1)).unwrap().payments.is_empty());
}

#[test]
fn followed_row_raises_an_alert_in_the_console() {
    let env = TestEnvironment::new_sqlite();
    env.import_text("history.csv", &format!("{HEADER}{}", format_payments(0..200)));
    let mut console = env.start_console(&[]);
    let mut command = env.build_command(&["import", "--follow", "--screen", "-"]);
    let follower =
        ChildGuard(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());

    let rows = [HEADER, &format_payment(200, 5, 21), &format_payment(201, 5, 9000)].concat();
    follower.0.stdin.as_ref().unwrap().write_all(rows.as_bytes()).unwrap();

    console.wait_for_text("S-T201").wait_for_text("9,000.00 EUR to payee P5 from customer C1");
    drop(follower);
    assert_eq!(env.list_alert_ids(""), ["S-T201"]);
    assert_eq!(env.run_json(&["payments"]).len(), 202);
}

#[test]
fn later_payment_adds_no_event_to_alerts_whose_findings_stay_the_same() {
    let env = TestEnvironment::new_sqlite();
    env.import_text(
        "history.csv",
        &(HEADER.to_owned() + &String::from_iter((0..300).map(|n| format_payment(n, 1, 20)))),
    );
    let alerts = String::from_iter((0..300).map(|n| format!("A{n},C0,T{n}\n")));
    env.import_text("alerts.csv", &format!("alert_id,customer_id,txn_id\n{alerts}"));
    env.run_ok(&["triage"]);
    let count_events = || env.run_ok(&["audit", "export"]).lines().count();
    let initial_count = count_events();

    env.import_text("later.csv", &format!("{HEADER}{}", format_payment(300, 1, 20)));

    assert_contains(&env.run_ok(&["triage"]), "300 alerts scored, 0 new or changed");
    assert_eq!(count_events() - initial_count, 1);
    // Opening a case brings it up to date, with one event.
    assert_eq!(env.get_case("A299")["evidence"]["since"]["payments"], 1);
    assert_eq!(count_events() - initial_count, 2);
}
