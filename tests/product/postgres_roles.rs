//! PostgreSQL enforces the permissions of each role.

use triagedesk::audit;
use triagedesk::clock::Clock;
use triagedesk::domain::event::{Actor, EventPayload, Stage};

use crate::support::analyst::approve_alert;
use crate::support::assert_contains;
use crate::support::environment::{TestEnvironment, execute_postgres_sql};

#[test]
#[ignore = "needs PostgreSQL"]
fn database_enforces_role_permissions() {
    let env = TestEnvironment::new_postgres();
    let [ingest, analyst, lead, auditor] =
        ["ingest", "analyst", "lead", "auditor"].map(|role| env.create_role_member(role));
    ingest.load_sample();
    lead.adopt_policy("[screening]\nfrom_score = 50");
    approve_alert(&analyst.open_storage(), "ALERT-101", false).unwrap();
    analyst
        .start_console(&[])
        .send_keys("nseen\r")
        .wait_for_text("Note added")
        .send_keys("Rodd\r")
        .wait_for_text("RAISED_BY_HAND")
        .wait_for_text("you choose the verdict");
    assert!(env.get_case("ALERT-101")["decision"]["actor"].as_str().unwrap().starts_with("analyst_"));
    auditor.run_ok(&["audit", "verify"]);
    auditor.start_console(&["--read-only"]).wait_for_text("┌ ALERT-108");

    for (unauthorised_account, expected_error) in [(&auditor, "may not do that"), (&ingest, "only an analyst")] {
        let error = approve_alert(&unauthorised_account.open_storage(), "ALERT-102", false).unwrap_err();
        assert_contains(&error.to_string(), expected_error);
    }
    let can_read_key = |account: &TestEnvironment| {
        account.open_storage().load_tokeniser().unwrap().compute_key_fingerprint().is_some()
    };
    assert_eq!([&analyst, &auditor].map(can_read_key), [true, false]);
    assert_contains(
        &analyst.run_expecting_failure(&["policy", "adopt", &analyst.write_file("p.toml", "extends = \"default\"")]),
        "may not do that",
    );
    assert_contains(
        &analyst.run_expecting_failure(&["import", &analyst.write_file("c.csv", "customer_id,name\nC,x\n")]),
        "may not do that",
    );
    for actor in [Actor::User("someone".into()), Actor::Code] {
        let forged_write = analyst.open_storage().write(|tx| {
            audit::record_event(
                tx,
                Clock::System.now(),
                None,
                Stage::Gate,
                &actor,
                &EventPayload::Note { text: "x".into() },
            )
        });
        assert_contains(&forged_write.unwrap_err().to_string(), "another's name");
    }
    for sql in [
        "UPDATE audit SET body = ''",
        "UPDATE audit SET texts = NULL",
        "UPDATE revision SET body = ''",
        "DELETE FROM audit",
        "TRUNCATE audit",
        "UPDATE decision SET actor = 'x'",
        "DELETE FROM decision",
        "DELETE FROM revision",
        "INSERT INTO audit SELECT seq + 1, alert_id, topic, body, hash FROM audit ORDER BY seq DESC LIMIT 1",
        "INSERT INTO decision SELECT id + 1, 'ALERT-102', at, session_user, ruling FROM decision",
        "INSERT INTO action SELECT 'x', alert_id, decision, lane, body, 'queued', 1, NULL, 0, 0, 0 FROM action LIMIT 1",
        "UPDATE queue SET status = 'closed'",
        "UPDATE setting SET value = '' WHERE name = 'key'",
    ] {
        for account in [&analyst, &lead, &env] {
            let error_text =
                execute_postgres_sql(&account.db_location, &format!("SET search_path = triagedesk; {sql}"))
                    .expect_err(sql);
            assert!(!error_text.contains("syntax") && !error_text.contains("does not exist"), "{error_text}");
        }
    }
    assert_contains(
        &execute_postgres_sql(
            &analyst.db_location,
            "UPDATE triagedesk.setting SET value = '{}' WHERE name = 'four_eyes'",
        )
        .unwrap_err(),
        "only a lead",
    );
}
