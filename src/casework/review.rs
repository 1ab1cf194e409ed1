//! Quality review: draws a sample of closed alerts, shows each as it was decided, and records a second person's opinion.

use std::collections::{BTreeSet, BinaryHeap};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};

use super::user_text::validate_text;
use crate::audit;
use crate::domain::card::Tokeniser;
use crate::domain::case::find_closing_decision;
use crate::domain::decision::{Decision, DecisionId};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::filter::{QueueFilter, Sort, View};
use crate::domain::ids::{AlertId, UserName};
use crate::domain::time::Time;
use crate::llm::tools::{Tool, format_tool_result};
use crate::pipeline::format_payment;
use crate::storage::{AuditQuery, QueueQuery, ReadTransaction, Review, Storage, Topic};

pub const MAX_SAMPLE_SIZE: usize = 1000;

#[derive(Debug, Clone)]
pub struct SampleRequest {
    /// A queue filter, such as `decided_by:ana verdict:genuine`.
    pub filter: String,
    pub size: usize,
    pub seed: u32,
}

/// Draws from the matching closed alerts that no earlier sample has. Returns the number drawn.
pub fn draw_sample(
    storage: &Storage,
    tokeniser: &Tokeniser,
    SampleRequest { filter, size, seed }: &SampleRequest,
) -> Result<usize> {
    ensure!((1..=MAX_SAMPLE_SIZE).contains(size), "the size must be from 1 to {MAX_SAMPLE_SIZE}");
    let current_user = storage.get_current_user()?;
    let list_drawn_alerts = |db: &ReadTransaction| {
        anyhow::Ok(BTreeSet::from_iter(db.reviews().list_reviews()?.into_iter().map(|review| review.alert_id)))
    };
    // The alerts with the lowest hashes are the sample, so it does not depend on the order in which they are read.
    let lowest_hashes = storage.read(|db| {
        let filter = QueueFilter::parse(filter, &db.attributes().list_definitions()?, &TimeZone::system())
            .map_err(|error| anyhow!(error))?;
        let query = QueueQuery { view: View::Closed, sort: Sort::Age, filter, current_user: current_user.clone() };
        let (drawn_ids, mut heap) = (list_drawn_alerts(db)?, BinaryHeap::new());
        let seeded_hasher = Sha256::new_with_prefix(format!("{seed} "));
        db.queue().for_each_alert_id(&query, db.now(), |id| {
            let hash = <[u8; 32]>::from(seeded_hasher.clone().chain_update(id).finalize());
            let is_lower = heap.len() < *size || heap.peek().is_some_and(|(highest_hash, _)| hash < *highest_hash);
            if is_lower && !drawn_ids.contains(&AlertId::new(id)) {
                heap.push((hash, AlertId::new(id)));
                (heap.len() > *size).then(|| heap.pop());
            }
        })?;
        Ok(heap.into_sorted_vec())
    })?;
    storage.write(|tx| {
        let (drawn_ids, mut decisions) = (list_drawn_alerts(tx)?, Vec::new());
        for (_, alert_id) in lowest_hashes.iter().filter(|(_, alert_id)| !drawn_ids.contains(alert_id)) {
            decisions
                .extend(find_closing_decision(&tx.decisions().list_decisions(alert_id)?).map(|decision| decision.id));
        }
        ensure!(!decisions.is_empty(), "no closed alert matches \"{filter}\", apart from any that were drawn before");
        let payload = EventPayload::SampleDrawn {
            filter: tokeniser.scrub_text(filter).into_owned(),
            seed: *seed,
            decisions: decisions.clone(),
        };
        let seq = audit::record_event(tx, tx.now(), None, Stage::Casework, &Actor::User(current_user), &payload)?;
        tx.reviews_mut().insert_sample(seq, &decisions).map(|()| decisions.len())
    })
}

/// True if `user` gave the decision, or the first of its two approvals.
fn is_author(db: &ReadTransaction, review: &Review, user: &UserName) -> Result<bool> {
    let first_approval_id =
        db.decisions().get_decision(review.decision_id)?.and_then(|decision| decision.payload.first_approval_id);
    let first_approval = first_approval_id.map(|id| db.decisions().get_decision(id)).transpose()?.flatten();
    Ok(review.decided_by == *user || first_approval.is_some_and(|decision| decision.actor == *user))
}

/// Returns the drawn decisions that wait for a review, and that `reviewer` had no part in.
pub fn list_pending_reviews(db: &ReadTransaction, reviewer: &UserName) -> Result<Vec<Review>> {
    let reviews = db.reviews().list_reviews()?.into_iter().filter(|review| review.agrees.is_none());
    reviews
        .filter_map(|review| {
            is_author(db, &review, reviewer).map(|is_author| (!is_author).then_some(review)).transpose()
        })
        .collect()
}

/// Records the current user's opinion. It changes nothing on the alert: reopening that is a decision at the gate.
pub fn submit_review(
    storage: &Storage,
    tokeniser: &Tokeniser,
    decision_id: DecisionId,
    (agrees, reason): (bool, &str),
) -> Result<String> {
    let has_reason = !agrees || !reason.trim().is_empty();
    let reason = has_reason.then(|| validate_text(tokeniser, "the reason for a review", reason)).transpose()?;
    let reviewer = storage.get_current_user()?;
    storage.write(|tx| {
        let review = tx
            .reviews()
            .list_reviews()?
            .into_iter()
            .find(|review| review.decision_id == decision_id)
            .context("that decision is in no sample")?;
        let alert_id = &review.alert_id;
        review.reviewer.iter().try_for_each(|other| Err(anyhow!("{other} has reviewed {alert_id} already")))?;
        ensure!(
            !is_author(tx, &review, &reviewer)?,
            "you decided {alert_id}; its review must come from another account"
        );
        tx.reviews_mut().set_result(decision_id, &reviewer, agrees)?;
        tx.settings_mut().record_key_fingerprint(tokeniser)?;
        let payload = EventPayload::Reviewed { decision: decision_id, agrees, reason };
        audit::record_event(tx, tx.now(), Some(alert_id), Stage::Gate, &Actor::User(reviewer), &payload)?;
        Ok(format!("You {} with the decision on {alert_id}.", if agrees { "agree" } else { "disagree" }))
    })
}

/// A decision with what its author could see, and nothing that became known later, apart from its review.
#[derive(Debug, Clone)]
pub struct ReviewCase {
    pub decision: Decision,
    /// Each is a label and a text.
    pub paragraphs: Vec<(String, String)>,
    /// False once the alert has a later decision, which an undo would reverse instead.
    pub can_reopen: bool,
}

impl ReviewCase {
    pub fn load(db: &ReadTransaction, decision_id: DecisionId, time_zone: &TimeZone) -> Result<Self> {
        let decision =
            db.decisions().get_decision(decision_id)?.with_context(|| format!("there is no decision {decision_id}"))?;
        let (alert_id, payload, mut paragraphs) = (&decision.alert_id, &decision.payload, Vec::new());
        let mut add_paragraph = |label: &str, text: String| paragraphs.push((format!("{label:17} "), text));
        let format_time = |at: Time| at.format(time_zone, "%Y-%m-%d %H:%M");
        add_paragraph(
            "Decided",
            format!("{}, {} {}", format_time(decision.at), decision.actor, payload.format_description()),
        );
        let revision = db.revisions().get_revision(alert_id, payload.revision)?;
        let pattern = revision
            .as_ref()
            .and_then(|revision| revision.assessment.pattern.as_ref())
            .map(|pattern| format!(" · {pattern}"));
        add_paragraph(
            "Shown as",
            format!("{} {}{}", payload.recommendation, payload.score, pattern.unwrap_or_default()),
        );
        for revision in revision.iter() {
            let case = &revision.evidence.case;
            add_paragraph("Payment", format!("{}, {}", format_payment(case), format_time(case.as_of)));
            case.rule.iter().for_each(|rule| add_paragraph("Rule", rule.clone()));
            revision
                .assessment
                .signals
                .iter()
                .for_each(|signal| add_paragraph(&format!("{:+17}", signal.points), signal.text.clone()));
            revision
                .assessment
                .allow_blockers
                .iter()
                .for_each(|reason| add_paragraph(&format!("{:>17}", "!"), format!("not ALLOW: {reason}")));
            Tool::REQUIRED
                .into_iter()
                .for_each(|tool| add_paragraph(tool.heading(), format_tool_result(tool, &revision.evidence)));
        }
        let query = AuditQuery { alert: Some(alert_id.clone()), topic: Some(Topic::Note), ..AuditQuery::default() };
        for event in audit::list_events(db, &query, usize::MAX)? {
            let label = match event.payload {
                EventPayload::Reviewed { decision, .. } if decision == decision_id => "Review",
                _ if event.seq > decision_id => continue,
                EventPayload::Call(_) => "Call",
                _ => "Note",
            };
            add_paragraph(label, format!("{}: {}", event.actor, event.payload.format_description().replace('\n', " ")));
        }
        let can_reopen =
            db.queue().require_row(alert_id, db.now())?.last_decision == Some(decision_id) && revision.is_some();
        Ok(Self { decision, paragraphs, can_reopen })
    }
}
