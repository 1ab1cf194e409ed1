//! Audit log verification, replay and export.

use std::process::Command;

use rusqlite::Connection;
use triagedesk::audit::{Checkpoint, verify_chain};
use triagedesk::domain::audit_format::{SKELETON_MARKER, TextLine, build_skeleton, is_format_1};
use triagedesk::domain::decision::Verdict;

use crate::support::analyst::{add_note, approve_alert, close_alert};
use crate::support::assert_contains;
use crate::support::environment::{TestEnvironment, run_command};
use crate::support::schema_fixtures::install_fixture;

test_both_backends!(exports_verify_standalone_and_escape_untrusted_text, verify_checks_every_decision_across_batches);

fn load_sample_with_decisions(env: &TestEnvironment) -> &TestEnvironment {
    let storage = env.load_sample().open_storage();
    ["ALERT-101", "ALERT-103", "ALERT-105"]
        .iter()
        .for_each(|alert| drop(approve_alert(&storage, alert, false).unwrap()));
    env
}

/// Opens the SQLite file directly, drops its append-only triggers and copies `audit` to `audit_backup`.
fn open_without_audit_triggers(env: &TestEnvironment) -> Connection {
    let connection = Connection::open(&env.db_location).unwrap();
    assert_contains(&connection.execute("DELETE FROM audit", []).unwrap_err().to_string(), "append-only");
    for table in ["audit", "decision", "revision"] {
        connection.execute_batch(&format!("DROP TRIGGER {table}_no_update; DROP TRIGGER {table}_no_delete")).unwrap();
    }
    connection
        .execute_batch("PRAGMA synchronous = OFF; CREATE TEMP TABLE audit_backup AS SELECT * FROM audit")
        .unwrap();
    connection
}

#[test]
fn verify_identifies_tampered_event_in_1000_mutations() {
    let env = TestEnvironment::new_sqlite();
    let storage = load_sample_with_decisions(&env).open_storage();
    let connection = open_without_audit_triggers(&env);
    let mut rng = fastrand::Rng::with_seed(7);
    let head = storage.read(Checkpoint::load_head).unwrap();
    for _ in 0..1000 {
        let (seq, offset) = (rng.i64(1..head.seq), rng.usize(1..50));
        let build_shift_sql = |delta: i64| {
            format!(
                "UPDATE audit SET seq = -seq - {delta} WHERE seq > {seq} - 1; UPDATE audit SET seq = -seq WHERE seq < 0;"
            )
        };
        let sql = match rng.u8(..8) {
            0 => format!(
                "UPDATE audit SET body = substr(body, 1, {offset} - 1) || char(unicode(substr(body, {offset}, 1)) + 1) || substr(body, {offset} + 1) WHERE seq = {seq}"
            ),
            1 => format!("UPDATE audit SET hash = zeroblob({offset}) WHERE seq = {seq}"),
            2 => format!("DELETE FROM audit WHERE seq = {seq}"),
            3 => format!("DELETE FROM audit WHERE seq = {seq}; {}", build_shift_sql(-1)),
            4 => format!(
                "{} INSERT INTO audit SELECT {seq}, alert_id, topic, body, hash, texts FROM audit_backup WHERE seq = {}",
                build_shift_sql(1),
                head.seq
            ),
            5 => format!(
                "DELETE FROM audit WHERE seq - {seq} IN (0, 1); INSERT INTO audit SELECT 2 * {seq} + 1 - seq, alert_id, topic, body, hash, texts FROM audit_backup WHERE seq - {seq} IN (0, 1)"
            ),
            6 => format!("UPDATE audit SET alert_id = 'OTHER' WHERE seq = {seq}"),
            _ => format!("DELETE FROM audit WHERE seq >= {seq}"),
        };
        connection.execute_batch(&sql).unwrap();
        let error = storage.read(|db| verify_chain(db, Some(head))).expect_err(&sql);
        assert!(error.to_string().starts_with(&format!("event {seq} ")), "{sql}: {error}");
        connection.execute_batch("DELETE FROM audit; INSERT INTO audit SELECT * FROM audit_backup").unwrap();
    }
    env.run_ok(&["audit", "verify", "--checkpoint", &head.to_string()]);
}

/// Returns the event's body and texts with each text changed, dropped, repeated, or erased without a record.
fn list_text_forgeries(body: &str, texts: Option<&str>) -> Vec<(String, Option<String>)> {
    let Some(texts) = texts.filter(|_| !is_format_1(body.as_bytes())) else {
        let skeleton = String::from_utf8(build_skeleton(body.as_bytes(), |_| {}).into_owned()).unwrap();
        let (marker, is_erased) = (Some(SKELETON_MARKER.to_owned()), texts.is_some());
        let bodies = [skeleton.replace("analyst", "another"), skeleton.replacen("20", "19", 1), skeleton];
        let forgeries =
            bodies.into_iter().filter(|forged| !is_erased || forged != body).map(|forged| (forged, marker.clone()));
        return forgeries.chain(is_erased.then(|| (body.to_owned(), None))).collect();
    };
    let (lines, mut forgeries) = (Vec::from_iter(texts.split('\n')), vec![None, Some(format!("{texts}\n{texts}"))]);
    for (index, line) in lines.iter().enumerate() {
        let digest = TextLine(line).compute_digest().into_owned();
        for forged in
            [digest, format!("{} \"forged\"", &line[..32]), "0".repeat(64)].iter().filter(|forged| forged != line)
        {
            forgeries.push(Some([&lines[..index], &[forged.as_str()], &lines[index + 1..]].concat().join("\n")));
        }
    }
    forgeries.into_iter().map(|texts| (body.to_owned(), texts)).collect()
}

#[test]
fn verify_finds_every_forged_erasure_in_both_formats() {
    let env = TestEnvironment::new_sqlite();
    install_fixture(&env, 3);
    env.run_ok(&["triage"]);
    let storage = env.open_storage();
    for id in ["ALERT-103", "ALERT-104"] {
        add_note(&storage, id, "a private note");
        close_alert(&storage, id, Verdict::Genuine, "a private reason");
    }
    env.run_ok(&["erase", "CUST-1003", "--confirm", "CUST-1003"]);
    add_note(&storage, "ALERT-105", "after the erasure");
    let (connection, head) = (open_without_audit_triggers(&env), storage.read(Checkpoint::load_head).unwrap());
    let sql = "SELECT seq, body, texts FROM audit WHERE texts IS NOT NULL OR seq % 8 = 5 OR topic IS NOT NULL";
    let read_row = |row: &rusqlite::Row| <(i64, String, Option<String>)>::try_from(row);
    let events = Vec::from_iter(connection.prepare(sql).unwrap().query_map([], read_row).unwrap().map(Result::unwrap));
    assert!(events.iter().any(|(_, _, texts)| texts.as_deref() == Some(SKELETON_MARKER)));
    for (seq, body, texts) in events {
        let update_event = |body: &str, texts: &Option<String>| {
            connection.execute("UPDATE audit SET body = ?2, texts = ?3 WHERE seq = ?1", (seq, body, texts)).unwrap();
        };
        for (forged_body, forged_texts) in list_text_forgeries(&body, texts.as_deref()) {
            update_event(&forged_body, &forged_texts);
            assert!(storage.read(|db| verify_chain(db, Some(head))).is_err(), "{forged_body} {forged_texts:?}");
        }
        update_event(&body, &texts);
    }
    env.run_ok(&["audit", "verify", "--checkpoint", &head.to_string()]);
    for (sql, command) in [
        ("UPDATE decision SET ruling = replace(ruling, 'a private reason', '[erased]')", "verify"),
        ("DELETE FROM revision WHERE alert_id = 'ALERT-104'", "replay"),
    ] {
        connection.execute_batch(sql).unwrap();
        env.run_expecting_failure(&["audit", command]);
    }
}

#[test]
fn detects_tables_inconsistent_with_audit_log() {
    for (sql, command, expected_error) in [
        ("UPDATE decision SET actor = 'other'", "verify", "was changed or removed"),
        ("UPDATE action SET state = 'delivered'", "verify", "disagrees with the log"),
        ("DELETE FROM action", "verify", "was removed"),
        ("UPDATE queue SET status = 'closed'", "verify", "has no decision"),
        ("UPDATE revision SET body = replace(body, '9832.36', '98.36')", "replay", "ALERT-101, revision 1"),
        ("UPDATE policy SET text = replace(text, 'flag = 60', 'flag = 99')", "replay", "has been altered"),
    ] {
        let env = TestEnvironment::new_sqlite();
        open_without_audit_triggers(load_sample_with_decisions(&env)).execute_batch(sql).unwrap();
        assert_contains(&env.run_expecting_failure(&["audit", command]), expected_error);
    }
    let (env, rewritten_env) = (TestEnvironment::new_sqlite(), TestEnvironment::new_sqlite());
    let checkpoint = env.load_sample().run_ok(&["audit", "checkpoint"]);
    assert_contains(
        &load_sample_with_decisions(&rewritten_env).run_expecting_failure(&[
            "audit",
            "verify",
            "--checkpoint",
            &checkpoint,
        ]),
        "the chain was rewritten",
    );
    open_without_audit_triggers(&env)
        .execute_batch("DELETE FROM txn; DELETE FROM timeline; DELETE FROM customer")
        .unwrap();
    assert_contains(&env.run_ok(&["audit", "replay"]), "10 revisions replayed, no difference");
}

fn verify_checks_every_decision_across_batches(env: &TestEnvironment) {
    let storage = env.load_flagged_alerts(270).open_storage();
    (0..260).for_each(|n| drop(approve_alert(&storage, &format!("N-{n}"), false).unwrap()));
    assert_eq!(storage.read(|db| verify_chain(db, None)).unwrap().decision_count, 260);
    assert_eq!(env.run_json(&["report"])[0]["closed"], 260);
    if storage.is_on_server() {
        return;
    }
    let connection = open_without_audit_triggers(env);
    connection.execute_batch("CREATE TEMP TABLE decision_backup AS SELECT * FROM decision").unwrap();
    for index in [0, 100, 255, 256, 259] {
        let id: i64 = connection
            .query_row("SELECT id FROM decision_backup ORDER BY id LIMIT 1 OFFSET ?1", [index], |row| row.get(0))
            .unwrap();
        let changed_error = format!("the decision of event {id} was changed or removed");
        let copy_sql = "INSERT INTO decision SELECT id - 1, alert_id, at, actor, ruling FROM decision_backup";
        for (sql, expected_error) in [
            ("DELETE FROM decision", changed_error.as_str()),
            ("UPDATE decision SET ruling = '{'", &changed_error),
            (copy_sql, "a decision that the log does not have"),
            (&copy_sql.replace("ruling", "'{'"), "JSON that cannot be read"),
        ] {
            connection.execute_batch(&format!("{sql} WHERE id = {id}")).unwrap();
            assert_contains(&storage.read(|db| verify_chain(db, None)).expect_err(sql).to_string(), expected_error);
            connection
                .execute_batch("DELETE FROM decision; INSERT INTO decision SELECT * FROM decision_backup")
                .unwrap();
        }
    }
}

fn exports_verify_standalone_and_escape_untrusted_text(env: &TestEnvironment) {
    load_sample_with_decisions(env).import_text(
        "untrusted.jsonl",
        r#"{"alert_id":"=1+1","customer_id":"@C","amount":1,"payee":"<script>é\u202e</script>"}"#,
    );
    env.run_ok(&["triage"]);
    add_note(&env.open_storage(), "ALERT-102", "a private note");
    add_note(&env.open_storage(), "ALERT-103", "an erased note");
    env.run_ok(&["erase", "CUST-1003", "--confirm", "CUST-1003"]);
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/audit.md")).unwrap();
    let verifier_script = docs.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let run_verifiers = |lines: &str| {
        [
            run_command(Command::new("python3").args(["-c", verifier_script]), lines.as_bytes()).exit_code,
            env.run(&["audit", "verify", &env.write_file("log.jsonl", lines)]).exit_code,
        ]
    };
    let log = env.run_ok(&["audit", "export"]);
    assert_eq!(run_verifiers(&log), [0, 0]);
    assert_eq!(run_verifiers(&log.replacen("a private note", "another note", 1)), [1, 1]);
    assert_eq!(run_verifiers(&log.replacen("FLAG", "ALLOW", 1)), [1, 1]);
    assert_eq!(run_verifiers(&log.replacen(&format!("{}\n", log.lines().nth(20).unwrap()), "", 1)), [1, 1]);
    env.run_ok(&["audit", "export", "ALERT-101", "--out", "one.jsonl"]);
    env.run_ok(&["audit", "verify", "one.jsonl"]);

    let csv_export = env.run_ok(&["audit", "export", "--format", "csv"]);
    assert_contains(&csv_export, "\"'=1+1\"");
    let rows: Vec<_> = csv::Reader::from_reader(csv_export.as_bytes()).records().map(Result::unwrap).collect();
    assert!(rows.iter().flatten().any(|cell| cell == "'=1+1"));
    assert_eq!(rows.iter().flatten().find(|cell| cell.starts_with(['=', '+', '-', '@'])), None);
    let html_export = env.run_ok(&["audit", "export", "=1+1", "--format", "html"]);
    assert!(!html_export.contains("<script") && !html_export.contains('\u{202e}') && html_export.contains("script"));
    let html_export = env.run_ok(&["audit", "export", "ALERT-101", "--format", "html"]);
    ["approved: fraud", "Hold payment T-100055", "likely account takeover"]
        .iter()
        .for_each(|expected| assert_contains(&html_export, expected));
}
