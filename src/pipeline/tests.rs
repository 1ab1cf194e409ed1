use super::Scorer;
use crate::audit::ChainWriter;
use crate::clock::{Clock, ManualClock};
use crate::domain::event::{EventPayload, Stage};
use crate::domain::time::TimeDelta;
use crate::tests::TestDatabase;

fn score_alert(database: &TestDatabase, alert_id: &str, clock: Clock) -> Option<super::PendingRevision> {
    database
        .storage
        .read(|db| Scorer::new(db, &*db.policies().get_current()?, clock)?.score_alert(&alert_id.into()))
        .unwrap()
}

fn commit_revision(database: &TestDatabase, revision: &super::PendingRevision) -> bool {
    database.storage.write(|tx| revision.commit(tx, &mut ChainWriter::open(tx)?)).unwrap()
}

#[test]
fn records_stage_events_in_order_with_increasing_timestamps() {
    let database = TestDatabase::with_sample();
    let clock = ManualClock::new(database.storage.now()).with_step(TimeDelta::millis(1));
    assert!(commit_revision(&database, &score_alert(&database, "ALERT-101", Clock::Manual(clock)).unwrap()));

    let events = database.list_events("ALERT-101");
    let run_events = &events[events.len() - 16..];
    let stage_starts = run_events.iter().filter(|event| matches!(event.payload, EventPayload::StageStart { .. }));
    assert_eq!(
        Vec::from_iter(stage_starts.map(|event| event.stage)),
        [Stage::Intake, Stage::Enrichment, Stage::Risk, Stage::Case, Stage::Gate]
    );
    for [previous, event] in run_events.array_windows() {
        // A `ToolCall` event may have the same timestamp as the preceding event.
        let is_call = matches!(event.payload, EventPayload::ToolCall { .. });
        assert!(previous.at < event.at || is_call && previous.at == event.at, "{event:?}");
    }
}

#[test]
fn creates_revision_only_for_changed_evidence() {
    let database = TestDatabase::with_sample();
    assert_eq!(database.score_alerts(), 10);
    database.clock.advance(TimeDelta::minutes(5));
    assert!(score_alert(&database, "ALERT-103", Clock::Manual(database.clock.clone())).is_none());

    database.import_text("customer_id,contact_changed_at\nCUST-1003,2026-12-14T08:00:00Z\n");

    assert_eq!(database.score_alerts(), 1);
}

#[test]
fn second_of_two_concurrent_runs_writes_nothing() {
    let database = TestDatabase::with_sample();
    let [first, second] =
        [(); 2].map(|()| score_alert(&database, "ALERT-101", Clock::Manual(database.clock.clone())).unwrap());
    assert!(commit_revision(&database, &first));
    let event_count = database.list_events("ALERT-101").len();

    assert!(!commit_revision(&database, &second));

    assert_eq!(database.list_events("ALERT-101").len(), event_count);
}

#[test]
fn case_is_rescored_when_an_outcome_becomes_known() {
    let database = TestDatabase::new();
    database.import_text("txn_id,customer_id,at,amount,payee_id\nT1,C1,2026-12-12,5,P\nT2,C2,2026-12-13,5,P\n");
    database.import_text("alert_id,customer_id,txn_id\nA2,C2,T2\n");
    database.import_text("txn_id,is_fraud,outcome_at\nT1,true,2026-12-16T12:00:00Z\n");
    database.score_alerts();
    database.clock.advance(TimeDelta::days(1));
    assert_eq!(database.score_alerts(), 0);

    database.clock.advance(TimeDelta::days(1));

    assert_eq!(database.score_alerts(), 1);
}
