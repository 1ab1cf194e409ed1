//! A scored case, its revisions and its row in the queue.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::decision::{ActionKind, Decision, DecisionId};
use super::evidence::{Evidence, is_default};
use super::ids::{AlertId, CardId, CustomerId, PaymentId, PolicyHash, UserName};
use super::investigation::{Folding, InvestigationId};
use super::money::{Amount, Currency, Money};
use super::named_enum;
pub use super::recommendation::Recommendation;
use super::time::Time;
use super::timeline::Label;

named_enum! {
    /// Alerts with any status other than `Closed` are in the queue.
    Status as "snake_case" { Open, Snoozed, Escalated, Closed }
}

/// One component of the score.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub id: String,
    /// Rounded so that the points of a case's signals sum to its score.
    pub points: i32,
    pub text: String,
    /// True if `text` contains the value of an attribute, and so must not be included in a prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_attribute_value: bool,
}

/// The result of evaluating a policy against the evidence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub score: u8,
    /// The queue's sort key: total points before rounding and clamping.
    pub rank: f64,
    pub recommendation: Recommendation,
    #[serde(default, skip_serializing_if = "is_default")]
    pub actions: Vec<ActionKind>,
    pub signals: Vec<Signal>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pattern: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_step: Option<String>,
    /// The reasons for recommending REVIEW although the score is in the ALLOW band.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "held_back")]
    pub allow_blockers: Vec<String>,
}

/// Minimum absolute points for a signal to be included in the signature used to find similar cases.
const MIN_SIGNATURE_POINTS: i32 = 5;

impl Assessment {
    /// Returns the sorted, space-separated ids of the signals with at least `MIN_SIGNATURE_POINTS` absolute points.
    pub fn compute_signature(&self) -> String {
        let significant_signals = self.signals.iter().filter(|signal| signal.points.abs() >= MIN_SIGNATURE_POINTS);
        let mut ids: Vec<&str> =
            significant_signals.map(|signal| signal.id.as_str()).filter(|id| !id.starts_with('_')).collect();
        ids.sort_unstable();
        ids.join(" ")
    }
}

/// One immutable scoring of an alert.
#[derive(Debug, Clone, PartialEq)]
pub struct Revision {
    pub number: u32,
    pub created_at: Time,
    pub policy: PolicyHash,
    pub facts_version: u32,
    pub evidence: Evidence,
    pub assessment: Assessment,
}

/// The smallest change of score that the background scorer records.
pub const SIGNIFICANT_SCORE_CHANGE: u8 = 5;

impl Revision {
    /// True if `evidence` and `assessment` describe the same payment, with the same recommendation, actions, set of
    /// signals and known frauds. The points may differ.
    pub fn has_same_findings(&self, evidence: &Evidence, assessment: &Assessment) -> bool {
        let list_signal_ids = |assessment: &Assessment| {
            BTreeSet::from_iter(
                assessment.signals.iter().map(|signal| signal.id.clone()).filter(|id| !id.starts_with('_')),
            )
        };
        let (own_evidence, own_assessment) = (&self.evidence, &self.assessment);
        own_evidence.case == evidence.case
            && own_evidence.adverse_records == evidence.adverse_records
            && own_evidence.lists == evidence.lists
            && own_evidence.post_alert_activity.fraud_count == evidence.post_alert_activity.fraud_count
            && own_assessment.recommendation == assessment.recommendation
            && own_assessment.actions == assessment.actions
            && list_signal_ids(own_assessment) == list_signal_ids(assessment)
    }
}

/// A closed or labelled case whose signals are similar to those of the current case.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SimilarCase {
    pub alert_id: AlertId,
    pub customer_id: CustomerId,
    pub outcome: Label,
    /// The signals common to both cases.
    #[serde(rename = "shared")]
    pub shared_signals: Vec<String>,
}

/// The model's output for one revision.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelNotes {
    pub model: String,
    /// What the model's optional look-ups and tags found, worded by code.
    pub leads: Vec<String>,
    /// The target of each of `leads`. Versions before 0.4.0 stored none.
    #[serde(default)]
    pub lead_targets: Vec<Option<LeadTarget>>,
    /// The findings that the model put first, worded by code.
    #[serde(default)]
    pub findings: Vec<String>,
    /// The model's own sentences, and the count of those that were rejected. Only versions before 0.4.0 wrote them.
    pub summary: Vec<String>,
    #[serde(rename = "withheld")]
    pub withheld_sentence_count: u32,
}

/// The record that a lead opens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeadTarget {
    Alert(AlertId),
    Customer(CustomerId),
    Payment(PaymentId),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Lead {
    pub text: String,
    pub target: Option<LeadTarget>,
}

impl ModelNotes {
    pub fn list_leads(&self) -> Vec<Lead> {
        let targets = self.lead_targets.iter().cloned().chain(std::iter::repeat(None));
        self.leads.iter().cloned().zip(targets).map(|(text, target)| Lead { text, target }).collect()
    }

    /// Returns the model's choice of findings, or the prose that an earlier version stored, marked as such.
    pub fn format_summary(&self) -> Option<String> {
        match (self.findings.is_empty(), self.summary.is_empty()) {
            (false, _) => Some(format!("puts first: {}", self.findings.join("; "))),
            (true, false) => Some(format!("in its own words, which may be wrong: {}", self.summary.join(" "))),
            (true, true) => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Claim {
    pub holder: UserName,
    #[serde(rename = "until")]
    pub expires_at: Time,
}

/// An alert's row in the queue.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct QueueRow {
    pub alert_id: AlertId,
    pub customer_id: CustomerId,
    pub amount: Option<Amount>,
    pub currency: Option<Currency>,
    pub raised_at: Time,
    pub status: Status,
    /// Remains true while an escalated alert has `Status::Snoozed`.
    #[serde(skip)]
    pub is_escalated: bool,
    /// None until the alert has been scored.
    pub score: Option<u8>,
    pub recommendation: Option<Recommendation>,
    pub actions: Vec<ActionKind>,
    pub rank: f64,
    pub revision: u32,
    pub rule: Option<String>,
    pub payee: Option<String>,
    pub card_id: Option<CardId>,
    pub deadline: Option<Time>,
    pub owner: Option<UserName>,
    pub claim: Option<Claim>,
    pub snoozed_until: Option<Time>,
    /// Queue tag set by the last decision: `declined`, `suspected`, `fraud`, …
    #[serde(rename = "mark")]
    pub tag: Option<String>,
    pub last_decision: Option<DecisionId>,
    pub pattern: Option<String>,
    #[serde(rename = "investigation")]
    pub investigation_id: Option<InvestigationId>,
    #[serde(skip)]
    pub folding: Folding,
}

impl QueueRow {
    /// Says why the alert has no stored revision.
    pub fn get_missing_revision_text(&self) -> &'static str {
        if self.revision > 0 { "Retention has removed its evidence." } else { "Not scored yet." }
    }

    pub fn to_money(&self) -> Option<Money> {
        self.amount.map(|amount| Money::new(amount, self.currency))
    }

    /// The score before it is limited to 100. It tells apart the cases that reach that limit.
    pub fn get_points(&self) -> Option<u32> {
        self.score.map(|score| if score == 100 { self.rank.round().max(100.0) as u32 } else { score.into() })
    }

    pub fn is_closed(&self) -> bool {
        self.status == Status::Closed
    }

    pub fn is_overdue(&self, now: Time) -> bool {
        !self.is_closed() && self.deadline.is_some_and(|deadline| deadline < now)
    }

    pub fn get_claim_holder(&self, now: Time) -> Option<&UserName> {
        self.claim.as_ref().filter(|claim| claim.expires_at > now).map(|claim| &claim.holder)
    }

    /// Formats the tag, snooze, owner and claim at `now`. Returns `None` if none is set.
    pub fn format_handling_status(&self, now: Time) -> Option<String> {
        let owner = self.owner.as_ref().filter(|_| !self.is_closed());
        let parts = [
            self.tag.as_ref().map(|tag| if self.is_closed() { format!("closed: {tag}") } else { tag.clone() }),
            self.snoozed_until.map(|until| format!("snoozed {}", (until - now).format_short())),
            owner.map(|owner| format!("{} {owner}", if self.is_escalated { "escalated to" } else { "for" })),
            self.get_claim_holder(now).map(|holder| format!("claimed by {holder}")),
        ];
        Some(super::text::join(parts.into_iter().flatten(), " · ")).filter(|text| !text.is_empty())
    }
}

/// Returns the latest closing decision that has not been undone.
pub fn find_closing_decision(decisions: &[Decision]) -> Option<&Decision> {
    let undone_ids: Vec<DecisionId> =
        decisions.iter().filter_map(|decision| decision.payload.undone_decision_id).collect();
    decisions.iter().rev().find(|decision| decision.is_closing() && !undone_ids.contains(&decision.id))
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Note {
    pub at: Time,
    pub author: UserName,
    pub text: String,
    /// Set on a note that all alerts of this investigation share.
    #[serde(rename = "investigation")]
    pub investigation_id: Option<InvestigationId>,
}
