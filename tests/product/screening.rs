//! `screen` raises alerts from imported payments.

use crate::support::assert_contains;
use crate::support::environment::{TestEnvironment, get_fixture_path};

test_both_backends!(screening_is_idempotent);

fn screening_is_idempotent(env: &TestEnvironment) {
    assert_contains(&env.run(&["import", &get_fixture_path("desk/transactions.csv")]).stderr, "triagedesk screen");
    assert_eq!(env.run_ok(&["screen", "--to", "2026-09-01"]), "0 alerts raised\n");
    env.run_ok(&["screen", "--from", "2026-12-14"]);
    let alert_ids = env.list_alert_ids("");
    assert!(
        alert_ids.contains(&"S-T-100194".to_owned()) && !alert_ids.contains(&"S-T-100140".to_owned()),
        "{alert_ids:?}"
    );
    assert!(env.list_alert_ids("overdue").is_empty());
    assert_eq!(env.run_ok(&["screen", "--from", "2026-12-14"]), "0 alerts raised\n");
}
