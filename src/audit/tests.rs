use proptest::prelude::*;
use sha2::{Digest, Sha256};

use super::*;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::storage::{AuditQuery, StoredEvent, WriteTransaction};
use crate::tests::{TestDatabase, build_proptest_config};

fn record_note(tx: &WriteTransaction, text: &str) -> anyhow::Result<i64> {
    record_event(
        tx,
        tx.now(),
        Some(&"A".into()),
        Stage::Casework,
        &Actor::Code,
        &EventPayload::Note { text: text.to_owned() },
    )
}

fn record_notes(texts: &[&str]) -> TestDatabase {
    let database = TestDatabase::new();
    database.storage.write(|tx| texts.iter().try_for_each(|text| record_note(tx, text).map(drop))).unwrap();
    database
}

fn load_head(database: &TestDatabase) -> Checkpoint {
    database.storage.read(Checkpoint::load_head).unwrap()
}

#[test]
fn hash_is_sha256_of_the_previous_hash_and_the_documented_body() {
    let database = record_notes(&["first"]);
    let read_texts = |event: StoredEvent| Ok(event.texts.unwrap().to_owned());
    let line = database
        .storage
        .read(|db| db.audit().map_first_events(&AuditQuery::default(), 1, read_texts))
        .unwrap()
        .remove(0);
    assert_eq!(line.split_once(' ').map(|(salt, json)| (salt.len(), json)), Some((32, "\"first\"")));
    let body = r#"[2,1,"2026-12-14T12:00:00Z","A","DESK","code",{"note":{"text":"DIGEST"}},1]"#
        .replace("DIGEST", &hex::encode(Sha256::digest(line)));
    let expected_hash = Sha256::new().chain_update([0; 32]).chain_update(body).finalize();
    assert_eq!(load_head(&database), Checkpoint { seq: 1, hash: expected_hash.into() });
    assert_ne!(load_head(&database), load_head(&record_notes(&["first"])), "the salt is not random");
}

#[test]
fn rolled_back_event_leaves_no_gap() {
    let database = record_notes(&["first"]);
    let result = database.storage.write(|tx| record_note(tx, "lost").and(Err::<(), _>(anyhow::anyhow!("abort"))));
    assert!(result.is_err());
    assert_eq!(database.storage.write(|tx| record_note(tx, "second")).unwrap(), 2);
    assert_eq!(database.storage.read(|db| verify_chain(db, None)).unwrap().head.seq, 2);
}

#[test]
fn checkpoint_detects_a_rewritten_or_truncated_chain() {
    let database = record_notes(&["first", "second"]);
    let checkpoint = Some(load_head(&database));
    database.storage.write(|tx| record_note(tx, "third")).unwrap();
    database.storage.read(|db| verify_chain(db, checkpoint)).unwrap();
    let verify_notes = |texts| record_notes(texts).storage.read(|db| verify_chain(db, checkpoint)).map(drop);
    assert!(verify_notes(&["forged", "second"]).unwrap_err().to_string().contains("rewritten"));
    assert!(verify_notes(&["first"]).unwrap_err().to_string().contains("event 2 is missing"));
}

proptest! {
    #![proptest_config(build_proptest_config(8))]

    #[test]
    fn any_text_is_read_back_unchanged_and_verifies(texts in prop::collection::vec("(?s).{0,40}", 1..30)) {
        let database = record_notes(&Vec::from_iter(texts.iter().map(String::as_str)));
        let events = database.storage.read(|db| list_events(db, &AuditQuery::default(), 100)).unwrap();
        let payloads = Vec::from_iter(events.into_iter().map(|event| event.payload));
        prop_assert_eq!(payloads, Vec::from_iter(texts.into_iter().map(|text| EventPayload::Note { text })));
        let head = database.storage.read(|db| verify_chain(db, None)).unwrap().head;
        prop_assert_eq!(head.to_string().parse(), Ok(load_head(&database)));
    }
}
