//! The view model of one case, loaded from one snapshot.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::summary::format_template_summary;
use crate::audit;
use crate::domain::attributes::Attributes;
use crate::domain::call::RecordedCall;
use crate::domain::case::{ModelNotes, Note, QueueRow, Revision, SimilarCase, find_closing_decision};
use crate::domain::decision::{Action, ActionUse, Decision, Verdict};
use crate::domain::entities::{EntityLink, NamedEntity};
use crate::domain::event::{Actor, Event, EventPayload};
use crate::domain::evidence::{CaseFile, HISTORY_WINDOW, MAX_PAYMENTS_PER_WINDOW};
use crate::domain::ids::AlertId;
use crate::domain::investigation::{Investigation, InvestigationChange};
use crate::domain::lists::ListEntry;
use crate::domain::money::Money;
use crate::domain::notice::Notice;
use crate::domain::records::{Customer, PaymentStatus};
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, Label, get_imported_label};
use crate::features::{FeatureReader, SimilarCaseSearch};
use crate::policy::{Explanation, Rules, SecondApprovalRule};
use crate::storage::{AuditQuery, ReadTransaction, Topic};

const TREND_BUCKET_COUNT: usize = 30;
const MAX_EVENTS_PER_TOPIC: usize = 200;
const MAX_CUSTOMER_IDS_PER_LINK: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct CaseView {
    pub row: QueueRow,
    /// None until the alert has been scored, and after retention has removed the case.
    pub revision: Option<Revision>,
    pub explanation: Explanation,
    pub links: Vec<EntityLink>,
    pub similar_cases: Vec<SimilarCase>,
    pub model_notes: Option<ModelNotes>,
    /// The maximum payment amount per three-day bucket, followed by the alerted payment's amount.
    pub amount_trend: Vec<f64>,
    pub customer: Option<Customer>,
    /// The alert's, and those of its payment that it does not override.
    pub attributes: Attributes,
    pub decisions: Vec<Decision>,
    pub actions: Vec<Action>,
    /// The effective decisions, on any alert, that depend on an action with the same targets. Cases that are loaded together share it.
    pub action_uses: Arc<[ActionUse]>,
    /// Active blocks and restrictions on the customer, card or counterparty, issued by decisions on other alerts.
    pub related_active_actions: Vec<Action>,
    pub notices: Vec<Notice>,
    /// The revision that a pending first approval was given on, if that is not the latest.
    pub first_approval_revision: Option<Revision>,
    /// The current payment status of a closed alert. The payment may have settled since the last revision.
    latest_status: Option<PaymentStatus>,
    pub second_approval_rule: SecondApprovalRule,
    /// The payment's effective label, unless it comes from a decision.
    pub imported_outcome: Option<Label>,
    pub notes: Vec<Note>,
    pub conversation: Vec<Event>,
    /// The other open alerts on the customer or the card, oldest first.
    pub burst_alert_ids: Vec<AlertId>,
    pub calls: Vec<RecordedCall>,
    pub investigation: Option<Investigation>,
    /// The entities that can be put on a list.
    pub entities: Vec<NamedEntity>,
    pub list_entries: Vec<ListEntry>,
    pub expected_loss: Option<Money>,
}

fn compute_amount_trend(db: &ReadTransaction, case: &CaseFile, rules: &Rules) -> Result<Vec<f64>> {
    let history = db.timelines().get_encoded_entries(
        &Entity::from_customer(&case.customer_id),
        case.as_of - HISTORY_WINDOW,
        case.as_of,
        MAX_PAYMENTS_PER_WINDOW,
    )?;
    let (mut buckets, bucket_micros) =
        (vec![0.0; TREND_BUCKET_COUNT], HISTORY_WINDOW.as_micros() / TREND_BUCKET_COUNT as i64);
    for payment in history.iter_entry_refs() {
        let payment = payment?;
        let bucket_max = &mut buckets
            [(TREND_BUCKET_COUNT - 1).saturating_sub(((case.as_of - payment.at).as_micros() / bucket_micros) as usize)];
        let converted_amount = rules.rates.convert(payment.money(), case.details.currency).unwrap_or(0.0);
        if converted_amount > *bucket_max
            && payment.has_direction(case.details.is_inbound())
            && !case.txn_id.as_ref().is_some_and(|current_id| payment.has_id(current_id))
        {
            *bucket_max = converted_amount;
        }
    }
    buckets.extend(case.amount.map(|amount| amount.to_f64()));
    Ok(buckets)
}

impl CaseView {
    pub const MAX_BURST_ALERTS: usize = 200;

    /// Loads only what a decision on `alert_ids` needs, which is much less than the screen shows.
    pub fn load_for_decision(db: &ReadTransaction, alert_ids: &[AlertId], now: Time) -> Result<Vec<Self>> {
        let rules = &db.policies().get_current()?.rules;
        let mut views = alert_ids.iter().map(|id| Self::load_state(db, id, rules, now)).collect::<Result<Vec<_>>>()?;
        let (actions, action_uses) =
            db.actions().list_actions_and_uses(views.iter().flat_map(|view| &view.decisions))?;
        let (actions, action_uses) =
            (HashMap::<_, _>::from_iter(actions.iter().map(|action| (&action.id, action))), Arc::from(action_uses));
        for view in &mut views {
            for issued in view.decisions.iter().flat_map(|decision| &decision.payload.actions) {
                let is_new = view.actions.iter().all(|action| action.id != issued.id);
                view.actions.extend(actions.get(&issued.id).filter(|_| is_new).map(|action| (*action).clone()));
            }
            view.action_uses = Arc::clone(&action_uses);
        }
        Ok(views)
    }

    /// Loads the alert's row, revision and decisions. `rules` are those of the active policy.
    fn load_state(db: &ReadTransaction, alert_id: &AlertId, rules: &Rules, now: Time) -> Result<Self> {
        let (row, decisions) = (db.queue().require_row(alert_id, now)?, db.decisions().list_decisions(alert_id)?);
        let revision = db.revisions().get_revision(alert_id, row.revision)?;
        let case = revision.as_ref().map(|revision| &revision.evidence.case);
        let closed_payment_id = case.and_then(|case| case.txn_id.as_ref()).filter(|_| row.is_closed());
        let closed_payment = closed_payment_id.map(|id| db.payments().get_payment(id)).transpose()?.flatten();
        Ok(Self {
            explanation: Explanation::default(),
            links: Vec::new(),
            similar_cases: Vec::new(),
            model_notes: db.revisions().get_model_notes(alert_id, row.revision)?,
            amount_trend: Vec::new(),
            customer: None,
            attributes: Attributes::default(),
            actions: Vec::new(),
            action_uses: Arc::default(),
            related_active_actions: Vec::new(),
            notices: Vec::new(),
            first_approval_revision: db.revisions().get_first_approval_revision(&decisions, row.revision)?,
            latest_status: closed_payment.and_then(|payment| payment.details.status),
            second_approval_rule: case.map(|case| rules.get_second_approval_rule(case.to_money())).unwrap_or_default(),
            imported_outcome: get_imported_label(&db.labels().get_alert_labels(alert_id)?),
            notes: Vec::new(),
            conversation: Vec::new(),
            burst_alert_ids: Vec::new(),
            calls: Vec::new(),
            investigation: None,
            entities: Vec::new(),
            list_entries: Vec::new(),
            expected_loss: None,
            row,
            revision,
            decisions,
        })
    }

    /// Loads all that the screen shows of the case.
    pub fn load(db: &ReadTransaction, alert_id: &AlertId, now: Time) -> Result<Self> {
        let mut view =
            Self::load_for_decision(db, std::slice::from_ref(alert_id), now)?.pop().context("no case was loaded")?;
        view.customer = db.customers().get_customer(&view.row.customer_id)?;
        view.attributes = db.attributes().get_case_attributes(alert_id)?;
        view.investigation =
            view.row.investigation_id.map(|id| db.investigations().get_investigation(id, now)).transpose()?.flatten();
        view.load_events(db)?;
        view.load_burst(db)?;
        let Some(revision @ Revision { evidence, assessment, policy: policy_hash, .. }) = &view.revision else {
            return Ok(view);
        };
        let case = &evidence.case;
        view.related_active_actions = db.actions().list_active_actions(case)?;
        view.related_active_actions.retain(|action| view.actions.iter().all(|case_action| case_action.id != action.id));
        if let Some(payment_id) = case.txn_id.as_ref().filter(|_| !case.has_customer_mismatch) {
            view.notices = db.notices().list_notices(payment_id)?;
        }
        let rules = &db.policies().get_policy(policy_hash)?.rules;
        let mut reader = FeatureReader::new(db, rules, now)?;
        view.explanation = reader.explain_score(revision)?;
        view.links = reader.list_links(case, MAX_CUSTOMER_IDS_PER_LINK)?;
        view.entities = reader.list_case_entities(case)?;
        view.list_entries = reader.find_list_entries(case, now)?;
        view.expected_loss = rules.estimate_loss(evidence, assessment);
        view.similar_cases = SimilarCaseSearch::new(db, now)?.search(case, &assessment.compute_signature())?;
        view.amount_trend = compute_amount_trend(db, case, rules)?;
        Ok(view)
    }

    /// Loads the questions, the calls, and the notes of the alert and of its investigation.
    fn load_events(&mut self, db: &ReadTransaction) -> Result<()> {
        let list_events =
            |query| audit::list_events(db, &AuditQuery { is_newest_first: true, ..query }, MAX_EVENTS_PER_TOPIC);
        let build_query =
            |topic| AuditQuery { alert: Some(self.row.alert_id.clone()), topic: Some(topic), ..AuditQuery::default() };
        self.conversation = list_events(build_query(Topic::Ask))?;
        let mut events = list_events(build_query(Topic::Note))?;
        if let Some(investigation) = self.investigation.as_ref().filter(|investigation| investigation.is_accepted) {
            events.extend(list_events(AuditQuery { investigation: Some(investigation.id), ..AuditQuery::default() })?);
            events.sort_by_key(|event| event.seq);
        }
        for Event { at, actor, payload, .. } in events {
            let Actor::User(author) = actor else { continue };
            match payload {
                EventPayload::Note { text } => self.notes.push(Note { at, author, text, investigation_id: None }),
                EventPayload::Investigation { change: InvestigationChange::Note { text }, .. } => {
                    self.notes.push(Note { at, author, text, investigation_id: self.row.investigation_id })
                }
                EventPayload::Reviewed { .. } => {
                    self.notes.push(Note { at, author, text: payload.format_description(), investigation_id: None })
                }
                EventPayload::Call(call) => self.calls.push(RecordedCall { at, author, call }),
                _ => {}
            }
        }
        Ok(())
    }

    fn load_burst(&mut self, db: &ReadTransaction) -> Result<()> {
        let card = self.revision.as_ref().and_then(|revision| revision.evidence.case.details.card_id.as_ref());
        let mut burst = Vec::new();
        for entity in Entity::iter_from_ids(&self.row.customer_id, None, None, card) {
            burst.extend(db.queue().list_open_entity_alerts(&entity, Self::MAX_BURST_ALERTS)?);
        }
        burst.sort_unstable();
        burst.dedup();
        self.burst_alert_ids =
            burst.into_iter().map(|(_, alert_id)| alert_id).filter(|alert_id| *alert_id != self.row.alert_id).collect();
        Ok(())
    }

    /// Returns the case file, with the latest payment status, against which actions are resolved.
    pub fn build_action_case_file(&self) -> Option<CaseFile> {
        let mut case = self.revision.as_ref()?.evidence.case.clone();
        case.details.status = self.latest_status.or(case.details.status);
        Some(case)
    }

    /// Returns what follows from the latest call, and then the policy's advice, which can include warnings.
    pub fn format_next_step(&self) -> Option<String> {
        let advice = self.revision.as_ref()?.assessment.next_step.as_ref();
        let call_step = match self.calls.iter().rev().find_map(|recorded| recorded.call.is_recognised) {
            Some(false) => "The customer denies the payment: check their other recent payments, then decide.",
            Some(true) if advice.is_some() => {
                "The customer recognises the payment: decide, if you are sure who answered."
            }
            _ => return advice.cloned(),
        };
        Some(call_step.to_owned() + &advice.map(|advice| format!(" Before the call: {advice}")).unwrap_or_default())
    }

    /// Returns what is on record against `verdict`.
    pub fn list_contrary_reasons(&self, verdict: Verdict) -> Vec<String> {
        match (verdict, &self.revision, self.imported_outcome) {
            (Verdict::Genuine, Some(revision), _) => revision.evidence.adverse_records.list_reasons(),
            (Verdict::Fraud | Verdict::Suspected, _, Some(Label { is_fraud: false, .. })) => {
                vec!["the imported outcome is genuine".to_owned()]
            }
            _ => Vec::new(),
        }
    }

    pub fn format_summary(&self) -> Option<String> {
        self.revision.as_ref().map(format_template_summary)
    }

    /// Returns the template summary followed by the model summary, as recorded in a decision.
    pub fn format_displayed_summary(&self) -> String {
        let model_summary = self
            .model_notes
            .iter()
            .filter_map(|notes| Some(format!(" Model ({}) {}", notes.model, notes.format_summary()?)));
        self.format_summary().into_iter().chain(model_summary).collect()
    }

    /// Returns a message if the imported outcome contradicts the analyst's verdict.
    pub fn format_outcome_conflict(&self) -> Option<String> {
        let (decision, outcome) = (find_closing_decision(&self.decisions)?, self.imported_outcome?);
        let verdict = decision.payload.verdict.filter(|verdict| verdict.is_fraud() == Some(!outcome.is_fraud))?;
        Some(format!(
            "{} decided {verdict}, but the imported outcome is {}, and that is what counts",
            decision.actor,
            outcome.as_str()
        ))
    }
}
