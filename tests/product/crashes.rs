//! After a kill, a full disk, a lock timeout or corruption, acknowledged writes persist and failed writes are reported.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use triagedesk::clock::{Clock, ManualClock};
use triagedesk::domain::event::{Actor, EventPayload, Stage};
use triagedesk::domain::filter::{QueueFilter, Sort, View};
use triagedesk::domain::ids::CustomerId;
use triagedesk::domain::time::{Time, TimeDelta};
use triagedesk::domain::timeline::Entity;
use triagedesk::storage::{AccessMode, Location, PageCursor, QueueQuery, ReadTransaction, Setting};

use crate::support::analyst::approve_alert;
use crate::support::assert_contains;
use crate::support::environment::{BINARY, TestEnvironment, open_storage};
use crate::support::http::build_status_reply;
use crate::support::http::{MockServer, Reply};
use crate::support::kills::{CHILD_DATABASE_VARIABLE, ProcessKiller, build_child_command, get_kill_count};
use crate::support::terminal::Terminal;
use crate::support::webhook::{WEBHOOK_PATH, start_webhook};
use crate::support::webhook::{attempt_due_deliveries, run_with_webhook_secret};

/// Child process body: approves up to 20 flagged alerts and prints each id after its commit succeeds.
fn approve_flagged_alerts(db_location: &str) {
    let storage = open_storage(db_location, Clock::System);
    let filter = QueueFilter::parse("rec:flag", &[], &jiff::tz::TimeZone::UTC).unwrap();
    let query = QueueQuery { view: View::Open, sort: Sort::Age, filter, current_user: "".into() };
    let page = storage.read(|db| db.queue().get_page(&query, &PageCursor::First, 20, db.now())).unwrap();
    for row in page.rows {
        if approve_alert(&storage, row.alert_id.as_str(), true).is_ok() {
            println!("\nacknowledged {}.", row.alert_id);
        }
    }
}

#[test]
fn seeded_kills_preserve_decisions_and_idempotency_keys() {
    if let Ok(db_location) = std::env::var(CHILD_DATABASE_VARIABLE) {
        return approve_flagged_alerts(&db_location);
    }
    let mut rng = fastrand::Rng::with_seed(1);
    run_with_webhook_secret(|| (0..get_kill_count(40).div_ceil(40)).for_each(|_| run_kill_round(&mut rng)));
}

/// Kills each of four process kinds at least 10 times, then checks that no acknowledged decision is lost.
fn run_kill_round(rng: &mut fastrand::Rng) {
    let env = TestEnvironment::new_sqlite();
    let webhook = start_webhook(env.load_flagged_alerts(40), "timeout = \"1s\"", |_| build_status_reply(200));
    let mut acknowledged_ids = BTreeSet::new();
    let mut files = Vec::new();
    let mut killers = vec![ProcessKiller::default(); 4];
    while killers.iter().any(|killer| killer.kill_count < 10) {
        let process_kind = rng.usize(..4);
        let command = match process_kind {
            0 => {
                let rows: String =
                    (0..60).map(|n| format!("M-{0}-{n},D-{0}-{n},5,AUD,K-{0}-{n}\n", files.len())).collect();
                files.push(env.write_file(
                    &format!("{}.csv", files.len()),
                    format!("alert_id,customer_id,amount,currency,card_id\n{rows}"),
                ));
                env.build_command(&["import", files.last().unwrap()])
            }
            1 => env.build_command(&["triage"]),
            2 => env.build_command(&["actions", "deliver"]),
            _ => build_child_command("crashes::seeded_kills_preserve_decisions_and_idempotency_keys", &env.db_location),
        };
        let stdout = killers[process_kind].run_and_kill(command, rng);
        acknowledged_ids.extend(
            stdout.lines().filter_map(|line| line.strip_prefix("acknowledged ")?.strip_suffix('.')).map(str::to_owned),
        );
        env.open_storage().read(|db| triagedesk::audit::verify_chain(db, None)).unwrap();
    }
    files.iter().for_each(|file| drop(env.run_ok(&["import", file])));
    env.run_ok(&["triage"]);
    let closed_ids: BTreeSet<String> = env.list_alert_ids("status:closed").into_iter().collect();
    assert!(!acknowledged_ids.is_empty() && closed_ids.is_superset(&acknowledged_ids));
    assert_eq!(env.list_alert_ids("rec:flag").len() + closed_ids.len(), 40 + files.len() * 60);
    // One minute later, the lease of every killed sender has expired.
    attempt_due_deliveries(&env, &ManualClock::new(Clock::System.now() + TimeDelta::minutes(1)));
    env.run_ok(&["actions", "deliver"]);
    let mut idempotency_keys: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for request in webhook.list_requests(WEBHOOK_PATH) {
        let alert_id = request.json["data"]["alert_id"].as_str().unwrap().to_owned();
        assert_eq!(request.json["data"]["idempotency_key"], request.get_header("webhook-id"));
        idempotency_keys.entry(alert_id).or_default().insert(request.get_header("webhook-id").to_owned());
    }
    assert!(idempotency_keys.keys().eq(&closed_ids));
    assert!(idempotency_keys.values().all(|keys| keys.len() == 1), "{idempotency_keys:?}");
    env.run_ok(&["audit", "replay"]);
}

/// The child process commits after every few entities, as a merge does while a console is open.
#[test]
fn seeded_kills_during_log_merges_change_no_timeline() {
    const CUSTOMER_COUNT: usize = 1000;
    if let Ok(db_location) = std::env::var(CHILD_DATABASE_VARIABLE) {
        let storage = open_storage(&db_location, Clock::System);
        let merge = storage.begin_log_merge().unwrap();
        while storage.write(|tx| merge.merge_until(tx, || true)).unwrap() {}
        return;
    }
    let (mut rng, mut killer, mut interrupted_count) = (fastrand::Rng::with_seed(2), ProcessKiller::default(), 0);
    while killer.kill_count < get_kill_count(10) || interrupted_count == 0 {
        let env = TestEnvironment::new_sqlite();
        let storage = env.open_new_storage();
        let load_timelines = || {
            let load_timeline = |db: &ReadTransaction, n| {
                let entity = Entity::from_customer(&CustomerId::new(format!("C{n}")));
                db.timelines().get_timeline(&entity, Time::MIN, Time::FAR_FUTURE, usize::MAX)
            };
            storage.read(|db| (0..CUSTOMER_COUNT).map(|n| load_timeline(db, n)).collect::<Result<Vec<_>, _>>()).unwrap()
        };
        for round in 1..=4 {
            let format_row =
                |n| format!("T{round}-{n},C{n},{},{},EUR,P{n}\n", rng.u32(1_780_000_000..1_781_000_000), n + 1);
            let rows = String::from_iter((0..CUSTOMER_COUNT).map(format_row));
            env.import_text("payments.csv", &format!("txn_id,customer_id,at,amount,currency,payee_id\n{rows}"));
            let expected_timelines = load_timelines();
            assert!(expected_timelines.iter().all(|timeline| timeline.len() == round));
            while storage.get_timeline_log_size().unwrap() > 0 {
                let test_name = "crashes::seeded_kills_during_log_merges_change_no_timeline";
                killer.run_and_kill(build_child_command(test_name, &env.db_location), &mut rng);
                let progress = storage.read(|db| db.settings().get_setting(Setting::MergeProgress)).unwrap();
                interrupted_count += usize::from(progress.is_some_and(|progress| !progress.is_empty()));
                assert!(load_timelines() == expected_timelines);
            }
        }
    }
}

#[test]
fn decision_persists_and_jobs_resume_after_console_is_killed() {
    let (env, hanging_model) = (TestEnvironment::new_sqlite(), MockServer::start_ollama(|_| Reply::Hang));
    let mut console = env.load_sample().start_console(&["--ollama-url", &hanging_model.url]);
    console
        .wait_for_text("on ALERT-108")
        .select_alert("ALERT-102")
        .send_keys("a")
        .confirm_with_yes()
        .wait_for_text("closed as fraud");
    drop(console);
    env.import_text("new.csv", "alert_id,customer_id\nALERT-200,CUST-1010\n");
    let model = MockServer::start_ollama(|_| crate::support::http::build_text_reply("done"));
    env.start_console(&["--ollama-url", &model.url])
        .wait_for_text("┌ ALERT-108")
        .wait_for_text("model_done")
        .select_alert("ALERT-200")
        .wait_for_text("you choose the verdict");
    assert_eq!(env.list_actions(), ["block_card CARD-1002 recorded"]);
}

#[test]
fn approval_fails_visibly_on_full_disk() {
    let env = TestEnvironment::new_sqlite();
    let mut limited_command = Command::new("sh");
    limited_command
        .args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh", BINARY])
        .args(env.load_sample().build_arguments(&[]))
        .envs(env.build_env_vars());
    Terminal::start(limited_command, 200, 40)
        .wait_for_text("q quit")
        .send_keys("a")
        .confirm_with_yes()
        .wait_for_text("Not done")
        .wait_for_text("full")
        .wait_for_text("10 open");
    assert_contains(&env.run_ok(&["audit", "verify"]), " 0 decisions");
}

#[test]
fn approval_fails_visibly_and_console_responds_while_database_is_locked() {
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_sample().start_console(&[]);
    let approve_while_locked = |_: &triagedesk::storage::WriteTransaction| {
        console
            .send_keys("a")
            .confirm_with_yes()
            .wait_for_text("Recording…")
            .send_keys("j")
            .wait_for_text("┌ ALERT-108")
            .wait_for_text("Not done")
            .wait_for_text("locked");
        Ok(())
    };
    env.open_storage().write(approve_while_locked).unwrap();
    assert_contains(&env.run_ok(&["audit", "verify"]), " 0 decisions");
}

#[test]
fn read_only_corrupt_or_newer_database_is_reported_and_unmodified() {
    let env = TestEnvironment::new_sqlite();
    let read_only_storage = triagedesk::storage::Database {
        location: Location::File(env.load_sample().db_location.clone().into()),
        clock: Clock::System,
    }
    .open(AccessMode::Read)
    .unwrap();
    assert_contains(&approve_alert(&read_only_storage, "ALERT-101", false).unwrap_err().to_string(), "read-only");
    drop((read_only_storage, env.open_storage()));
    let original_bytes = std::fs::read(&env.db_location).unwrap();
    let (mut corrupt_bytes, mut newer_schema_bytes) = (original_bytes.clone(), original_bytes.clone());
    corrupt_bytes[original_bytes.len() / 8..].fill(0x55);
    newer_schema_bytes[63] = 99;
    for (bytes, expected_error) in [
        (corrupt_bytes, "corrupt"),
        (newer_schema_bytes, "newer than this triagedesk"),
        (b"alert_id,customer_id\n".repeat(40), "not a triagedesk database"),
    ] {
        std::fs::write(&env.db_location, &bytes).unwrap();
        for command in ["triage", "queue", "doctor"] {
            assert_contains(&env.run_expecting_failure(&[command]), expected_error);
        }
        assert!(std::fs::read(&env.db_location).unwrap() == bytes);
    }
}

#[test]
fn rejects_writes_after_concurrent_schema_upgrade() {
    let env = TestEnvironment::new_sqlite();
    let storage = env.load_sample().open_storage();
    let other_connection = rusqlite::Connection::open(&env.db_location).unwrap();
    other_connection.pragma_update(None, "user_version", 99).unwrap();
    assert_contains(
        &format!("{:#}", approve_alert(&storage, "ALERT-101", false).unwrap_err()),
        "newer than this triagedesk",
    );
    assert_eq!(other_connection.query_row("SELECT count(*) FROM decision", [], |row| row.get(0)), Ok(0));
}

#[test]
fn clock_rollback_is_reported_and_audit_log_stays_valid() {
    let env = TestEnvironment::new_sqlite();
    let (storage, future_time) = (env.load_sample().open_storage(), Clock::System.now() + TimeDelta::hours(3));
    storage
        .write(|tx| {
            triagedesk::audit::record_event(
                tx,
                future_time,
                None,
                Stage::Casework,
                &Actor::Code,
                &EventPayload::Rerun {},
            )
        })
        .unwrap();
    assert_contains(&approve_alert(&storage, "ALERT-101", false).unwrap().message, "The clock is 2 hours behind");
    assert_contains(&env.run_ok(&["audit", "verify"]), "1 decision");
}
