//! Databases migrate from earlier releases, and from SQLite to PostgreSQL, without data loss.

use std::time::Duration;

use serde_json::json;

use crate::support::analyst::approve_alert;
use crate::support::environment::{TestEnvironment, execute_postgres_sql, get_fixture_path};
use crate::support::kills::{ProcessKiller, get_kill_count};
use crate::support::records::list_attribute_definitions;
use crate::support::schema_fixtures::{install_fixture, restore_postgres_fixture};
use crate::support::terminal::Terminal;
use crate::support::{assert_contains, wait_until};

/// Every schema version has a fixture in `fixtures/schema/`, written by its release.
const CURRENT_VERSION: i64 = 4;
const MIGRATED_VERSIONS: std::ops::Range<i64> = 1..CURRENT_VERSION;

#[track_caller]
fn assert_fully_readable(env: &TestEnvironment) {
    assert_contains(&env.run_ok(&["--read-only", "audit", "verify"]), "2 decisions, 2 actions");
    assert_contains(&env.run_ok(&["--read-only", "audit", "replay"]), "no difference");
    assert_eq!(env.run_json(&["--read-only", "queue"]).len(), 9);
    assert_eq!(env.run_json(&["--read-only", "case", "ALERT-101"])[0]["notes"][0]["text"], "reached the customer");
    env.start_console(&["--read-only"]).wait_for_text("9 open").wait_for_text("1 of 9 ");
}

#[track_caller]
fn assert_uses_builtin_policy(env: &TestEnvironment) {
    assert_eq!(env.run_ok(&["policy", "show"]), env.run_ok(&["policy", "show", "--default"]));
    let adoptions = env.run_json(&["audit", "--filter", "kind:policy_adopted"]);
    assert_eq!(adoptions.iter().filter(|event| event["detail"]["is_builtin_update"] == true).count(), 1);
}

#[track_caller]
fn assert_accepts_writes(env: &TestEnvironment, alert: &str, expected_open_count: usize) {
    env.run_ok(&["triage"]);
    assert_contains(&env.run_ok(&["ask", "ALERT-103", "show me T-100139"]), "2,906.96 AUD");
    assert_contains(&env.run_ok(&["import", &get_fixture_path("desk/transactions.csv")]), "400 unchanged");
    approve_alert(&env.open_storage(), alert, false).unwrap();
    env.start_console(&[]).wait_for_text(&format!("{expected_open_count} open"));
    env.run_ok(&["audit", "verify"]);
}

#[test]
fn released_sqlite_schemas_are_migrated_except_by_read_only_commands() {
    for version in MIGRATED_VERSIONS {
        let env = TestEnvironment::new_sqlite();
        let bytes = install_fixture(&env, version);
        assert_fully_readable(&env);
        env.run_ok(&["import", &get_fixture_path("desk/transactions.csv"), "--dry-run"]);
        env.run_ok(&["backup", "copies/old.db"]);
        let copy = rusqlite::Connection::open(env.resolve_path("copies/old.db")).unwrap();
        assert_eq!(copy.query_row("PRAGMA user_version", [], |row| row.get(0)), Ok(version));
        drop(copy);
        assert_eq!(std::fs::read_dir(env.resolve_path("copies")).unwrap().count(), 1);
        assert!(std::fs::read(&env.db_location).unwrap() == bytes);

        assert_contains(&env.run(&["queue"]).stderr, "The built-in policy has been updated");
        assert_uses_builtin_policy(&env);
        assert_fully_readable(&env);
        assert_accepts_writes(&env, "ALERT-105", 8);
        assert!(!env.list_alert_ids("signal:rare_amount").is_empty());
        assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
    }
}

/// The fixture also has a call, a list entry, a group's note, a review sample, a legal hold, an erasure, and a second
/// import of a payment.
#[track_caller]
fn assert_version_4_is_whole(env: &TestEnvironment) {
    assert_contains(&env.run_ok(&["audit", "verify"]), "2 decisions, 2 actions");
    assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
    assert_eq!(env.get_case("ALERT-101")["notes"][0]["text"], "reached the customer");
    assert_eq!(env.get_case("ALERT-109")["calls"][0]["statement"], "on holiday");
    assert_contains(&env.run_ok(&["case", "B-1"]), "one card");
    assert_contains(&env.run_ok(&["case", "GONE-1"]), "[erased]");
    assert_contains(&env.run_ok(&["lists"]), "CUST-1004");
    assert_contains(&env.run_ok(&["legal-hold"]), "inquiry");
    assert_eq!([env.list_alert_ids("review:pending").len(), env.list_alert_ids("").len()], [2, 11]);
    let get_reference = || env.run_json(&["payments", "customer:BURST"])[0]["attributes"]["reference"].clone();
    assert_eq!(get_reference(), "second");
    env.run_ok(&["imports", "undo", &env.run_json(&["imports"])[0]["id"].to_string()]);
    assert_eq!(get_reference(), "first");
    assert_accepts_writes(env, "ALERT-105", 10);
}

#[test]
fn version_4_opens_whole_on_sqlite() {
    let env = TestEnvironment::new_sqlite();
    install_fixture(&env, 4);
    assert_version_4_is_whole(&env);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn version_4_opens_whole_on_postgres() {
    let env = TestEnvironment::new_postgres_without_schema();
    restore_postgres_fixture(&env, 4);
    env.run_ok(&["db", "init"]);
    assert_version_4_is_whole(&env);
}

#[test]
fn killed_sqlite_migration_shows_progress_and_loses_nothing() {
    let env = TestEnvironment::new_sqlite();
    install_fixture(&env, 3);
    let connection = rusqlite::Connection::open(&env.db_location).unwrap();
    // The migration's last step enqueues jobs, and this trigger makes that step endless.
    let sql = "CREATE TRIGGER never_finish BEFORE INSERT ON work BEGIN
               SELECT (WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers) SELECT max(n) FROM numbers); END";
    connection.execute_batch(sql).unwrap();
    connection.busy_timeout(Duration::ZERO).unwrap();
    let mut command = env.build_command(&["queue"]);
    command.env("TERM", "xterm");
    let mut terminal = Terminal::start(command, 80, 24);
    terminal.wait_for_text("Migrating the database");
    wait_until("the migration holds the write lock", || connection.execute_batch("BEGIN IMMEDIATE; COMMIT").is_err());

    drop(terminal);

    assert_eq!(connection.query_row("PRAGMA user_version", [], |row| row.get(0)), Ok(3));
    connection.execute_batch("DROP TRIGGER never_finish").unwrap();
    drop(connection);
    assert_accepts_writes_after_migration(&env, &["queue"]);
}

#[test]
fn seeded_kills_during_migration_lose_nothing() {
    let (mut rng, mut killer) = (fastrand::Rng::with_seed(3), ProcessKiller::default());
    while killer.kill_count < get_kill_count(6) {
        let (env, version) = (TestEnvironment::new_sqlite(), rng.i64(MIGRATED_VERSIONS));
        install_fixture(&env, version);
        let read_version = || -> i64 {
            let connection = rusqlite::Connection::open(&env.db_location).unwrap();
            connection.query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap()
        };
        while read_version() == version {
            killer.run_and_kill(env.build_command(&["queue"]), &mut rng);
        }
        assert_eq!(read_version(), CURRENT_VERSION);
        assert_contains(&env.run_ok(&["audit", "verify"]), "2 decisions, 2 actions");
        assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
        assert_eq!(env.list_alert_ids("").len(), 9);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn interrupted_postgres_migration_loses_nothing() {
    let env = TestEnvironment::new_postgres_without_schema();
    restore_postgres_fixture(&env, 3);
    let sql = "CREATE FUNCTION public.disconnect() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END';
               CREATE TRIGGER disconnect BEFORE INSERT ON triagedesk.work EXECUTE FUNCTION public.disconnect()";
    execute_postgres_sql(&env.db_location, sql).unwrap();

    env.run_expecting_failure(&["db", "init"]);

    assert_contains(&env.run_expecting_failure(&["queue"]), "db init");
    execute_postgres_sql(&env.db_location, "DROP FUNCTION public.disconnect CASCADE").unwrap();
    assert_accepts_writes_after_migration(&env, &["db", "init"]);
}

#[track_caller]
fn assert_accepts_writes_after_migration(env: &TestEnvironment, migration_args: &[&str]) {
    env.run_ok(migration_args);
    assert_fully_readable(env);
    assert_accepts_writes(env, "ALERT-105", 8);
}

const SET_EXTRA_COLUMNS_SQL: &str = r#"
    UPDATE alert SET extra = '{"Vendor Score":"98.50","vendor score":"x","Score":"7","Branch":"007"}';
    UPDATE customer SET extra = '{"E-mail":"a@example.com","Street":"1 High St","Postcode":"LS1 1AA","DOB":"1950-01-02"}';
"#;

#[track_caller]
fn assert_extra_columns_are_attributes(env: &TestEnvironment) {
    let read_records = |db: &triagedesk::storage::ReadTransaction| {
        Ok((db.alerts().get_alert(&"ALERT-101".into())?, db.customers().get_customer(&"CUST-1001".into())?))
    };
    let (alert, customer) = env.open_storage().read(read_records).unwrap();
    assert_eq!(
        json!(alert.unwrap().0.attributes),
        json!({"vendor_score": 98.5, "vendor_score_2": "x", "attributes.score": 7, "branch": "007"})
    );
    assert_eq!(
        json!(customer.unwrap().attributes),
        json!({
            "e_mail": "a@example.com", "street": "1 High St", "postcode": "LS1 1AA", "address": "1 High St, LS1 1AA",
            "dob": "1950-01-02T00:00:00Z",
        })
    );
    let definitions = list_attribute_definitions(env);
    for expected in ["vendor_score number", "e_mail identifier email", "address identifier address", "dob timestamp"] {
        assert!(definitions.iter().any(|definition| definition == expected), "{expected}: {definitions:?}");
    }
    let same_values = "alert_id,customer_id,Vendor Score,Score,Branch\nALERT-101,CUST-1001,98.50,7,007\n";
    assert_contains(&env.import_text("alerts.csv", same_values), "1 unchanged");
}

#[test]
fn extra_columns_become_attributes_on_sqlite() {
    for version in MIGRATED_VERSIONS {
        let env = TestEnvironment::new_sqlite();
        install_fixture(&env, version);
        rusqlite::Connection::open(&env.db_location).unwrap().execute_batch(SET_EXTRA_COLUMNS_SQL).unwrap();
        env.run_ok(&["queue"]);
        assert_extra_columns_are_attributes(&env);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn extra_columns_become_attributes_on_postgres() {
    let env = TestEnvironment::new_postgres_without_schema();
    restore_postgres_fixture(&env, 3);
    execute_postgres_sql(&env.db_location, &format!("SET search_path = triagedesk; {SET_EXTRA_COLUMNS_SQL}")).unwrap();
    env.run_ok(&["db", "init"]);
    assert_extra_columns_are_attributes(&env);
}

#[test]
fn custom_policy_is_not_updated() {
    let env = TestEnvironment::new_sqlite();
    install_fixture(&env, 3);
    let storage = env.open_storage();
    let previous_builtin_policy = storage.read(|db| db.policies().get_current()).unwrap().text.clone();
    let custom_policy =
        triagedesk::policy::Policy::parse(&previous_builtin_policy.replace("flag = 60", "flag = 61")).unwrap();
    triagedesk::casework::adopt_policy(&storage, &custom_policy).unwrap();
    assert_eq!(env.run_ok(&["policy", "show"]).trim(), custom_policy.text.trim());

    env.run_ok(&["policy", "adopt", &env.write_file("former.toml", &previous_builtin_policy)]);
    assert_eq!(env.run_ok(&["policy", "show"]).trim(), previous_builtin_policy.trim());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn released_sqlite_schemas_copy_to_postgres() {
    for version in MIGRATED_VERSIONS {
        let (sqlite_env, postgres_env) =
            (TestEnvironment::new_sqlite(), TestEnvironment::new_postgres_without_schema());
        install_fixture(&sqlite_env, version);
        sqlite_env.run_ok(&["db", "copy", &sqlite_env.db_location, &postgres_env.db_location]);
        assert_fully_readable(&postgres_env);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn released_postgres_schemas_are_migrated_by_db_init() {
    for version in MIGRATED_VERSIONS {
        let env = TestEnvironment::new_postgres_without_schema();
        restore_postgres_fixture(&env, version);
        assert_contains(&env.run_expecting_failure(&["queue"]), "db init");
        env.run_ok(&["db", "init"]);
        assert_uses_builtin_policy(&env);
        assert_fully_readable(&env);
        assert_accepts_writes(&env, "ALERT-105", 8);
        assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn copied_database_verifies_and_retains_card_key() {
    let (sqlite_env, postgres_env) = (TestEnvironment::new_sqlite(), TestEnvironment::new_postgres_without_schema());
    assert_contains(&postgres_env.run_expecting_failure(&["queue"]), "db init");
    sqlite_env.load_sample().import_text("card.csv", "alert_id,customer_id,card_id\nA1,C1,4111111111111111\n");
    approve_alert(&sqlite_env.open_storage(), "ALERT-101", false).unwrap();
    assert_contains(
        &sqlite_env.run_ok(&["db", "copy", &sqlite_env.db_location, &postgres_env.db_location]),
        sqlite_env.run_ok(&["audit", "checkpoint"]).trim(),
    );
    assert_eq!(
        (postgres_env.run_json(&["queue"]), postgres_env.get_case("ALERT-101")),
        (sqlite_env.run_json(&["queue"]), sqlite_env.get_case("ALERT-101"))
    );
    postgres_env.import_text("card.csv", "alert_id,customer_id,card_id\nA2,C2,4111111111111111\n");
    assert_eq!(postgres_env.get_case("A2")["card_id"], sqlite_env.get_case("A1")["card_id"]);
    assert_contains(
        &sqlite_env.run_expecting_failure(&["db", "copy", &sqlite_env.db_location, &postgres_env.db_location]),
        "never overwrites",
    );
    assert_contains(
        &execute_postgres_sql(&postgres_env.db_location, "DELETE FROM triagedesk.audit").unwrap_err(),
        "append-only",
    );
}

#[test]
fn values_of_older_extra_columns_become_searchable() {
    let env = TestEnvironment::new_sqlite();
    install_fixture(&env, 3);
    let sql = r#"UPDATE alert SET extra = '{"Order":"ORD-77"}' WHERE alert_id = 'ALERT-103';
        UPDATE customer SET extra = '{"E-mail":"Kim@example.com"}' WHERE customer_id = 'CUST-1005'"#;
    rusqlite::Connection::open(&env.db_location).unwrap().execute_batch(sql).unwrap();
    assert_eq!(env.list_alert_ids("ord-77"), ["ALERT-103"]);
    assert_eq!(env.list_alert_ids("kim@example.com customer:cust-1005 id:alert-105"), ["ALERT-105"]);
}
