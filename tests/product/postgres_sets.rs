//! Work in sets, trigram search and cancellation on PostgreSQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use triagedesk::domain::text::join;

use crate::support::assert_contains;
use crate::support::environment::{TestEnvironment, execute_postgres_sql};

#[test]
#[ignore = "needs PostgreSQL"]
fn prefetching_changes_no_result() {
    let mut rng = fastrand::Rng::with_seed(7);
    // One customer and one payee have more blocks than are prefetched, over more time than is prefetched.
    let payments = Vec::from_iter((0..6000).map(|n| {
        let [customer, payee] = [0; 2].map(|_| if rng.bool() { 0 } else { rng.u32(..60) });
        let (month, day, amount) = (rng.u8(1..12), rng.u8(1..29), rng.u32(1..40).pow(2));
        format!(
            "T{n},C{customer},2026-{month:02}-{day:02}T{:02}:00:00Z,{amount},EUR,C{payee}x,D{},{}",
            n % 24,
            rng.u8(..40),
            rng.u8(..60) == 0
        )
    }));
    let alerts =
        join((0..600).map(|n| format!("A{n},{}", join(payments[rng.usize(..6000)].split(',').take(2), ","))), "\n");
    let header = "txn_id,customer_id,at,amount,currency,payee_id,device_id,is_fraud";
    let results = [TestEnvironment::new_sqlite(), TestEnvironment::new_postgres()].map(|env| {
        env.import_text("first.csv", &format!("{header}\n{}", payments[..5000].join("\n")));
        env.import_text("alerts.csv", &format!("alert_id,txn_id,customer_id\n{alerts}"));
        env.import_text("rest.csv", &format!("{header}\n{}", payments[4900..].join("\n")));
        env.run_ok(&["screen", "--from", "2026-01-01"]);
        env.run_ok(&["triage"]);
        env.run_ok(&["policy", "backtest", "--from", "2026-01-01", "--scores", "scores.csv"]);
        let rows = env
            .run_json(&["queue"])
            .into_iter()
            .map(|row| format!("{} {} {}", row["alert_id"], row["score"], row["recommendation"]));
        let mut lines = Vec::from_iter(
            std::fs::read_to_string(env.resolve_path("scores.csv")).unwrap().lines().map(str::to_owned).chain(rows),
        );
        lines.sort();
        lines
    });
    assert!(results[0].len() > 6600 && results[0] == results[1]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn search_finds_the_same_with_and_without_trigram_indexes() {
    let env = TestEnvironment::new_postgres();
    let rows =
        join((0..400).map(|n| format!("A-{n},C-{n},{}", ["Café 50%", "Zoë's_shop", "Grocer"][(n / 3).min(2)])), "\n");
    env.import_text("alerts.csv", &format!("alert_id,customer_id,payee\n{rows}"));
    let search_all = || {
        let storage = env.create_role_member("auditor").open_storage();
        let count_matches = |text| storage.read(|db| db.search().find_alerts(text, 500, db.now())).unwrap().len();
        ["CAFÉ", "caf 50%", "ë's_", "s_shop", "sxshop", "grocer", "a-399", "zz"].map(count_matches)
    };
    let expected_counts = [3, 3, 3, 3, 0, 394, 1, 0];
    assert_eq!(search_all(), expected_counts);
    execute_postgres_sql(&env.db_location, "DROP INDEX triagedesk.queue_trigrams; DROP EXTENSION pg_trgm CASCADE")
        .unwrap();
    assert_eq!(search_all(), expected_counts);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn superseded_query_is_cancelled_on_the_server() {
    let env = TestEnvironment::new_postgres();
    let sql = "SET search_path = triagedesk; ALTER TABLE draft RENAME TO real_draft;
        CREATE VIEW draft AS SELECT 'A' AS alert_id, 'kim' AS author, pg_sleep(600)::text AS text";
    execute_postgres_sql(&env.db_location, sql).unwrap();
    let (mut storage, is_cancelled) = (env.open_storage(), Arc::new(AtomicBool::new(false)));
    storage.set_cancel_flag(Arc::clone(&is_cancelled)).unwrap();
    let result = storage.read(|db| {
        is_cancelled.store(true, Ordering::Relaxed);
        db.drafts().get_draft(&"A".into(), &"kim".into())
    });
    assert_contains(&result.unwrap_err().to_string(), "canceling statement");
    is_cancelled.store(false, Ordering::Relaxed);
    assert_eq!(storage.read(|db| db.queue().get_counts()).unwrap().open, 0);
}
