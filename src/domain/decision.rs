//! Analyst decisions and the actions that they create.

use serde::{Deserialize, Serialize};

use super::evidence::{CaseFile, is_default};
use super::ids::{ActionId, AlertId, CardId, CustomerId, PayeeKey, PaymentId, UserName};
use super::named_enum;
use super::recommendation::Recommendation;
use super::records::PaymentStatus;
use super::text::{capitalise_first, label_id};
use super::time::Time;
use super::timeline::Entity;

/// The `seq` of the decision's audit event.
pub type DecisionId = i64;

named_enum! {
    /// The kind of decision that the analyst made at the gate.
    Choice as "snake_case" {
        Approve,
        Decline,
        Override,
        /// Reverses an earlier decision.
        Undo,
        /// An additional action on a closed case.
        #[serde(rename = "act")]
        #[strum(serialize = "act")]
        AdditionalAction,
    }
}

named_enum! {
    Verdict as "snake_case" {
        Fraud,
        /// Creates actions, keeps the alert open and records no outcome.
        Suspected,
        Genuine,
        /// Closes the alert and records no outcome.
        Duplicate,
    }
}

impl Verdict {
    pub fn is_closing(self) -> bool {
        self != Self::Suspected
    }

    pub fn is_fraud(self) -> Option<bool> {
        match self {
            Self::Fraud => Some(true),
            Self::Genuine => Some(false),
            Self::Suspected | Self::Duplicate => None,
        }
    }
}

named_enum! {
    ActionKind as "snake_case" {
        BlockCard, HoldPayment, RecallPayment, RestrictAccount, BlockPayee, UnblockCard, ReleasePayment, UnrestrictAccount, UnblockPayee,
    }
}

impl ActionKind {
    /// The kinds that a policy or an override may specify. The other kinds are their inverses.
    pub const PROTECTIVE: [Self; 5] =
        [Self::BlockCard, Self::HoldPayment, Self::RecallPayment, Self::RestrictAccount, Self::BlockPayee];

    pub fn format_name(self) -> String {
        self.name().replace('_', " ")
    }

    /// Returns the kind that reverses this protective action. `RecallPayment` is irreversible.
    pub fn get_inverse(self) -> Option<Self> {
        match self {
            Self::BlockCard => Some(Self::UnblockCard),
            Self::HoldPayment => Some(Self::ReleasePayment),
            Self::RestrictAccount => Some(Self::UnrestrictAccount),
            Self::BlockPayee => Some(Self::UnblockPayee),
            _ => None,
        }
    }

    /// Returns the protective kind that `self` reverses, or `self` if it is protective.
    pub fn to_protective(self) -> Self {
        Self::PROTECTIVE.into_iter().find(|kind| kind.get_inverse() == Some(self)).unwrap_or(self)
    }

    pub fn is_payment_action(self) -> bool {
        matches!(self, Self::HoldPayment | Self::RecallPayment | Self::ReleasePayment)
    }

    /// Returns the equivalent kind applicable to `case`, or `None` if `case` has no target for it. A settled payment
    /// maps to `RecallPayment`, a pending one to `HoldPayment`.
    pub fn resolve_for_case(self, case: &CaseFile) -> Option<Self> {
        match self {
            Self::BlockCard => case.details.card_id.is_some().then_some(self),
            Self::HoldPayment | Self::RecallPayment if case.txn_id.is_none() || case.has_customer_mismatch => None,
            Self::HoldPayment | Self::RecallPayment => match case.details.status {
                Some(PaymentStatus::Declined | PaymentStatus::Cancelled) => None,
                Some(PaymentStatus::Settled) => Some(Self::RecallPayment),
                Some(PaymentStatus::Pending) => Some(Self::HoldPayment),
                None => Some(self),
            },
            Self::RestrictAccount => Some(self),
            Self::BlockPayee => {
                case.details.get_payee_display_name().filter(|_| !case.details.is_inbound()).map(|_| self)
            }
            Self::UnblockCard | Self::ReleasePayment | Self::UnrestrictAccount | Self::UnblockPayee => None,
        }
    }

    pub fn list_applicable_kinds(case: &CaseFile) -> Vec<Self> {
        Self::PROTECTIVE.into_iter().filter(|kind| kind.resolve_for_case(case) == Some(*kind)).collect()
    }
}

/// An action and the identifiers that the external system needs to execute it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ActionRequest {
    pub action: ActionKind,
    pub customer_id: CustomerId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn_id: Option<PaymentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card_id: Option<CardId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_four: Option<String>,
    /// The id of the payee to block, or its name if it has no id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payee: Option<String>,
}

impl ActionRequest {
    pub fn new(action: ActionKind, case: &CaseFile) -> Self {
        let card_id = case.details.card_id.clone().filter(|_| action == ActionKind::BlockCard);
        Self {
            action,
            customer_id: case.customer_id.clone(),
            txn_id: case.txn_id.clone().filter(|_| !case.has_customer_mismatch),
            last_four: card_id.as_ref().and_then(CardId::last_four).map(str::to_owned),
            card_id,
            payee: (case.details.payee_id.as_deref().or(case.details.payee.as_deref()))
                .filter(|_| action == ActionKind::BlockPayee)
                .map(str::to_owned),
        }
    }

    /// The id of the card, payment, account or payee.
    pub fn get_target_id(&self) -> &str {
        use ActionKind::*;
        match self.action {
            BlockCard | UnblockCard => self.card_id.as_ref().map_or("", CardId::as_str),
            HoldPayment | RecallPayment | ReleasePayment => self.txn_id.as_ref().map_or("", PaymentId::as_str),
            RestrictAccount | UnrestrictAccount => self.customer_id.as_str(),
            BlockPayee | UnblockPayee => self.payee.as_deref().unwrap_or_default(),
        }
    }

    /// Identifies the target. Requests with equal keys are delivered in approval order.
    pub fn get_ordering_key(&self) -> String {
        let target_kind = self.action.name().rsplit('_').next().unwrap_or_default();
        // A payee is blocked for all customers.
        let customer_id = if self.payee.is_some() { "" } else { self.customer_id.as_str() };
        format!("{target_kind}\u{1f}{customer_id}\u{1f}{}", self.get_target_id())
    }

    /// The entities whose cases show this request, or the one that it reverses, as active.
    pub fn list_affected_entities(&self) -> Vec<Entity> {
        let payee_keys = [PayeeKey::new(self.get_target_id()), PayeeKey::from_name(self.get_target_id())];
        let payees = payee_keys.into_iter().map(|key| Entity::from_payee(&key));
        match self.action.to_protective() {
            ActionKind::RestrictAccount => payees.chain([Entity::from_customer(&self.customer_id)]).collect(),
            ActionKind::BlockPayee => payees.collect(),
            _ => self.card_id.iter().map(|card| Entity::from_card(card, &self.customer_id)).collect(),
        }
    }

    pub fn get_inverse(&self) -> Option<Self> {
        Some(Self { action: self.action.get_inverse()?, ..self.clone() })
    }

    pub fn get_effect_key(&self) -> EffectKey {
        (self.action, self.get_ordering_key())
    }

    /// The target as it is shown to users.
    pub fn format_target(&self) -> String {
        self.last_four.as_ref().map_or_else(|| self.get_target_id().to_owned(), |digits| format!("••{digits}"))
    }

    /// Example: `Block card ••4210 of CUST-1001`.
    pub fn format_description(&self) -> String {
        let (verb, customer) =
            (capitalise_first(&self.action.format_name()), label_id("customer", self.customer_id.as_str()));
        match self.action.to_protective() {
            ActionKind::RestrictAccount => format!("{verb} of {customer}"),
            ActionKind::BlockPayee => format!("{verb} {}, for all customers", self.format_target()),
            _ => format!("{verb} {} of {customer}", self.format_target()),
        }
    }
}

/// Equal for requests that do the same to the same target.
pub type EffectKey = (ActionKind, String);

named_enum! {
    ActionState as "snake_case" {
        /// Stored but not queued. Sending it needs a new confirmation.
        Recorded,
        Queued,
        Sending,
        Delivered,
        Failed,
        /// The connector timed out, so the action may or may not have been executed.
        Unknown,
        #[serde(rename = "done_by_hand")]
        #[strum(serialize = "done_by_hand")]
        DoneManually,
        Cancelled,
    }
}

impl ActionState {
    pub fn is_outstanding(self) -> bool {
        !matches!(self, Self::Delivered | Self::DoneManually | Self::Cancelled)
    }

    pub fn get_display_text(self) -> &'static str {
        match self {
            Self::Recorded => "recorded, not sent",
            Self::Queued => "recorded, waiting to be sent",
            Self::Unknown => "outcome unknown",
            Self::DoneManually => "done by hand",
            other => other.name(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Action {
    pub id: ActionId,
    /// The alert of the first decision that uses this action.
    pub alert_id: AlertId,
    pub decision_id: DecisionId,
    pub action_request: ActionRequest,
    pub state: ActionState,
    /// The reason for a failure or suspension, or the reference given on manual completion.
    pub remark: Option<String>,
    pub attempt_count: u32,
    /// Time of the latest confirmation for sending.
    pub confirmed_at: Time,
    /// Time of the next attempt, or expiry of the sender's lease.
    pub due_at: Option<Time>,
}

impl Action {
    /// True if the action is outstanding with no attempt scheduled. It is sent only after a user confirms it again.
    pub fn needs_confirmation(&self) -> bool {
        self.state.is_outstanding() && self.due_at.is_none()
    }

    /// True if a sender holds an unexpired lease at `now`. Only that sender may update the action.
    pub fn is_being_sent(&self, now: Time) -> bool {
        self.state == ActionState::Sending && self.due_at >= Some(now)
    }

    pub fn format_status_line(&self) -> String {
        let remark = self.remark.as_ref().map(|remark| format!(" ({remark})")).unwrap_or_default();
        format!("{}: {}{remark}", self.action_request.format_description(), self.state.get_display_text())
    }
}

/// A use of an action by a decision that is still in effect.
#[derive(Debug, Clone, PartialEq)]
pub struct ActionUse {
    pub action_id: ActionId,
    pub action_request: ActionRequest,
    pub decision_id: DecisionId,
    pub alert_id: AlertId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IssuedAction {
    pub id: ActionId,
    #[serde(flatten)]
    pub action_request: ActionRequest,
}

/// The payload of a decision, as stored in the audit log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DecisionPayload {
    pub choice: Choice,
    pub verdict: Option<Verdict>,
    /// The revision that the analyst confirmed.
    pub revision: u32,
    /// Set if a newer revision existed at commit time and did not invalidate the decision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub newest_revision: Option<u32>,
    pub score: u8,
    pub recommendation: Recommendation,
    pub actions: Vec<IssuedAction>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<String>,
    /// The summary displayed at confirmation.
    pub summary: String,
    /// Set on the first of two approvals: the actions requested. They have no effect until the second approval.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "awaits_second")]
    pub pending_actions: Option<Vec<ActionRequest>>,
    /// Set on the second of two approvals.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "seconds")]
    pub first_approval_id: Option<DecisionId>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "undoes")]
    pub undone_decision_id: Option<DecisionId>,
    /// Set if several alerts were decided in one confirmation: the id of the first of those decisions.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "batch")]
    pub batch_id: Option<DecisionId>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Decision {
    pub id: DecisionId,
    pub alert_id: AlertId,
    pub at: Time,
    pub actor: UserName,
    #[serde(flatten)]
    pub payload: DecisionPayload,
}

impl Decision {
    pub fn is_closing(&self) -> bool {
        self.payload.pending_actions.is_none() && self.payload.verdict.is_some_and(Verdict::is_closing)
    }
}

impl DecisionPayload {
    /// True if the verdict is the opposite of the recommended one. A REVIEW recommends none.
    pub fn is_against_recommendation(&self) -> bool {
        matches!(
            (self.recommendation, self.verdict.and_then(Verdict::is_fraud)),
            (Recommendation::Flag, Some(false)) | (Recommendation::Allow, Some(true))
        )
    }

    pub fn format_without_actions(&self) -> String {
        Self { actions: Vec::new(), ..self.clone() }.format_description()
    }

    /// Example: `approved: fraud; block card`.
    pub fn format_description(&self) -> String {
        let mut text = match self.choice {
            Choice::Approve => "approved",
            Choice::Decline => "declined",
            Choice::Override if self.is_against_recommendation() => "overrode",
            Choice::Override => "decided",
            Choice::Undo => "undid a decision",
            Choice::AdditionalAction => "took a further action",
        }
        .to_owned();
        text.extend(self.verdict.map(|verdict| format!(": {verdict}")));
        let is_distinct_from_verdict = |reason: &&String| self.verdict.is_none_or(|verdict| verdict.name() != *reason);
        text.extend(self.reason.iter().filter(is_distinct_from_verdict).map(|reason| format!(" ({reason})")));
        text.extend(
            self.actions.iter().map(|issued_action| format!("; {}", issued_action.action_request.action.format_name())),
        );
        text.extend(self.pending_actions.iter().map(|_| "; waits for a second person".to_owned()));
        text.extend(self.note.iter().map(|note| format!(" · \"{note}\"")));
        text
    }
}
