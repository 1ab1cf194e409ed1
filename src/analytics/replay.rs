//! Rescores each stored revision from its recorded evidence and policy, and compares the result with the audit log.

use std::collections::HashMap;
use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};

use crate::audit;
use crate::domain::event::{Event, EventPayload};
use crate::domain::ids::AlertId;
use crate::policy::FACTS_VERSION;
use crate::storage::{AuditQuery, ReadTransaction, Topic};

#[derive(Debug, Default)]
pub struct ReplayResult {
    pub revision_count: u64,
    pub difference_count: u64,
    /// The part of `revision_count` whose evidence was erased, and therefore not replayed.
    pub erased_count: u64,
}

/// Calls `on_difference` with a description of each difference as it is found.
pub fn replay_revisions(
    db: &ReadTransaction,
    alert_id: Option<&AlertId>,
    mut on_difference: impl FnMut(String),
) -> Result<ReplayResult> {
    let (mut result, erased_digests) = (ReplayResult::default(), load_erased_digests(db, alert_id)?);
    let query = AuditQuery {
        alert: alert_id.cloned(),
        body_filters: audit::parse_search_terms("stage:risk kind:scored"),
        ..AuditQuery::default()
    };
    db.audit().for_each_event(&query, |stored_event| {
        let event = audit::decode_event(&stored_event)?;
        if let (EventPayload::Scored { revision, .. }, Some(alert_id)) = (&event.payload, &event.alert_id) {
            result.revision_count += 1;
            let erased_digest = erased_digests.get(&(alert_id.clone(), *revision));
            result.erased_count += u64::from(erased_digest.is_some());
            let verification = match erased_digest {
                Some(digest) => verify_erased_revision(db, alert_id, *revision, digest),
                None => verify_revision(db, alert_id, &event),
            };
            if let Err(difference) = verification {
                result.difference_count += 1;
                on_difference(format!("{alert_id}, revision {revision} (event {}): {difference:#}", event.seq));
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let removed_count = erased_digests.values().filter(|digest| digest.is_none()).count() as u64;
    if alert_id.is_none() && db.revisions().count_revisions()? + removed_count > result.revision_count {
        result.difference_count += 1;
        on_difference("there are revisions that the log does not have".to_owned());
    }
    Ok(result)
}

/// Returns the digest that each erased revision has now, or `None` for one that was removed.
fn load_erased_digests(
    db: &ReadTransaction,
    only_alert: Option<&AlertId>,
) -> Result<HashMap<(AlertId, u32), Option<String>>> {
    let (query, mut digests) = (AuditQuery { topic: Some(Topic::Erasure), ..AuditQuery::default() }, HashMap::new());
    db.audit().for_each_event(&query, |stored_event| {
        if let EventPayload::Erased(erasure) = audit::decode_event(&stored_event)?.payload {
            let revisions =
                erasure.revisions.into_iter().filter(|(alert_id, ..)| only_alert.is_none_or(|id| id == alert_id));
            digests.extend(revisions.map(|(alert_id, number, digest)| ((alert_id, number), digest)));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(digests)
}

fn verify_erased_revision(
    db: &ReadTransaction,
    alert_id: &AlertId,
    number: u32,
    digest: &Option<String>,
) -> Result<()> {
    let stored_digest = db.revisions().get_stored_revision(alert_id, number)?.map(|revision| revision.compute_digest());
    ensure!(stored_digest == *digest, "its evidence is not what its erasure left");
    Ok(())
}

fn verify_revision(db: &ReadTransaction, alert_id: &AlertId, event: &Event) -> Result<()> {
    let EventPayload::Scored { revision, score, recommendation, policy, digest } = &event.payload else {
        return Ok(());
    };
    let stored_revision =
        db.revisions().get_stored_revision(alert_id, *revision)?.context("its evidence is missing")?;
    ensure!(stored_revision.compute_digest() == *digest, "its evidence is not what was logged");
    ensure!(
        stored_revision.facts_version <= FACTS_VERSION,
        "it was scored with version {} of the facts, which is newer than this triagedesk's {FACTS_VERSION}",
        stored_revision.facts_version
    );
    let policy = db.policies().get_policy(policy)?;
    let recorded_revision = stored_revision.into_revision()?;
    let reassessment = policy.rules.assess_with_version(&recorded_revision.evidence, recorded_revision.facts_version);
    ensure!(
        (reassessment.score, reassessment.recommendation) == (*score, *recommendation),
        "logged as {recommendation} {score}, replayed as {} {}",
        reassessment.recommendation,
        reassessment.score
    );
    ensure!(
        (&reassessment.signals, &reassessment.actions)
            == (&recorded_revision.assessment.signals, &recorded_revision.assessment.actions),
        "its signals or actions replay differently"
    );
    Ok(())
}
