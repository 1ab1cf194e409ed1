//! Loads all that a dossier states, from one snapshot.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::audit::{self, Checkpoint};
use crate::casework::investigations::{GroupCase, HistoryEntry, load_group_cases, load_history};
use crate::domain::case::Revision;
use crate::domain::decision::{Action, Decision, Verdict};
use crate::domain::entities::NamedEntity;
use crate::domain::event::{Event, EventPayload};
use crate::domain::ids::{AlertId, CustomerId, PaymentId};
use crate::domain::investigation::Investigation;
use crate::domain::records::{Customer, RecordKind};
use crate::domain::roles::Role;
use crate::domain::time::Time;
use crate::domain::timeline::get_effective_label;
use crate::features::{Trace, Tracer, Transfer};
use crate::storage::{AuditQuery, ReadTransaction};

/// Further than the console goes, since a reader cannot move along the flow.
const MAX_HOP: u32 = 5;

pub struct DossierRecords {
    pub investigation: Option<Investigation>,
    pub cases: Vec<GroupCase>,
    /// The revision that was decided on, or else the latest.
    pub revisions: BTreeMap<AlertId, Revision>,
    pub profiles: BTreeMap<CustomerId, (Customer, Vec<NamedEntity>)>,
    pub trace: Trace,
    /// The alerted payments and those of `trace`, oldest first.
    pub payments: Vec<Transfer>,
    pub decisions: Vec<Decision>,
    pub actions: Vec<Action>,
    pub history: Vec<HistoryEntry>,
    /// The calls with customers and the tool calls, in the order of the audit log.
    pub events: Vec<Event>,
    pub head: Checkpoint,
    pub created_at: Time,
}

impl DossierRecords {
    pub fn load(db: &ReadTransaction, investigation: Option<Investigation>, alert_ids: &[AlertId]) -> Result<Self> {
        let (now, schema) = (db.now(), db.attributes().get_entity_schema()?);
        let cases = load_group_cases(db, alert_ids.iter(), now)?;
        let (mut revisions, mut profiles, mut decisions, mut events) =
            (BTreeMap::new(), BTreeMap::new(), Vec::new(), Vec::new());
        for GroupCase { row, .. } in &cases {
            let alert_decisions = db.decisions().list_decisions(&row.alert_id)?;
            let revision_number = alert_decisions
                .last()
                .filter(|_| row.is_closed())
                .map_or(row.revision, |decision| decision.payload.revision);
            revisions.extend(
                db.revisions()
                    .get_revision(&row.alert_id, revision_number)?
                    .map(|revision| (row.alert_id.clone(), revision)),
            );
            decisions.extend(alert_decisions);
            if let Some(customer) = db.customers().get_customer(&row.customer_id)? {
                let entities = schema.extract_named_entities(RecordKind::Customers, &customer.attributes);
                profiles.insert(row.customer_id.clone(), (customer, entities));
            }
            let query = AuditQuery { alert: Some(row.alert_id.clone()), ..AuditQuery::default() };
            let is_listed = |event: &Event| {
                matches!(
                    event.payload,
                    EventPayload::Call(_) | EventPayload::ToolCall { .. } | EventPayload::ToolResult { .. }
                )
            };
            events.extend(audit::list_events(db, &query, usize::MAX)?.into_iter().filter(is_listed));
        }
        decisions.sort_by_key(|decision| decision.id);
        events.sort_by_key(|event| event.seq);
        let (trace, payments) = trace_cases(db, &cases)?;
        Ok(Self {
            history: load_history(db, investigation.as_ref().map(|investigation| investigation.id), alert_ids.iter())?,
            actions: db.actions().list_actions_and_uses(decisions.iter())?.0,
            head: Checkpoint::load_head(db)?,
            created_at: now,
            investigation,
            cases,
            revisions,
            profiles,
            trace,
            payments,
            decisions,
            events,
        })
    }

    pub fn index_cases_by_payment(&self) -> BTreeMap<PaymentId, &GroupCase> {
        self.cases
            .iter()
            .filter_map(|group_case| Some((Transfer::from_case(&group_case.case, false)?.id, group_case)))
            .collect()
    }
}

/// Follows the payments that have not been dismissed. It looks back only from mules, since a victim's income must
/// not be disclosed.
fn trace_cases(db: &ReadTransaction, cases: &[GroupCase]) -> Result<(Trace, Vec<Transfer>)> {
    let (mut payments, mut seeds, mut mule_payments) = (Vec::new(), Vec::new(), Vec::new());
    let has_mules = cases.iter().any(|case| case.role == Role::Mule);
    for group_case in cases {
        let label = get_effective_label(&db.labels().get_alert_labels(&group_case.row.alert_id)?, Time::FAR_FUTURE);
        let Some(payment) = Transfer::from_case(&group_case.case, label.is_some_and(|label| label.is_fraud)) else {
            continue;
        };
        let is_bystander =
            has_mules && group_case.role == Role::Other && group_case.get_verdict() != Some(Verdict::Fraud);
        seeds.extend((!group_case.is_dismissed() && !is_bystander).then(|| payment.clone()));
        mule_payments
            .extend((group_case.role == Role::Mule && !group_case.case.details.is_inbound()).then(|| payment.clone()));
        payments.push(payment);
    }
    let rates = &db.policies().get_current()?.rules.rates;
    let trace = Tracer { db, rates, max_hop: MAX_HOP }.trace_payments(seeds, mule_payments, 1)?;
    payments.extend(trace.flows.iter().flat_map(|flow| flow.transfers.iter().cloned()));
    let mut payment_ids = BTreeSet::new();
    payments.retain(|payment| payment_ids.insert(payment.id.clone()));
    payments.sort_by(|a, b| (a.at, &a.id).cmp(&(b.at, &b.id)));
    Ok((trace, payments))
}
