//! The tables of a dossier.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;

use super::records::DossierRecords;
use crate::casework::investigations::{GroupCase, sum_losses};
use crate::domain::decision::{Action, ActionKind, ActionState, Decision};
use crate::domain::event::{Event, EventPayload};
use crate::domain::ids::CustomerId;
use crate::domain::money::MoneyTotals;
use crate::domain::roles::Role;
use crate::domain::text::{format_count, format_or_unknown, join};
use crate::domain::time::Time;
use crate::features::{Party, Transfer};

const MAX_SIGNALS_PER_ALERT: usize = 4;

pub struct Section {
    pub heading: &'static str,
    /// A `>` prefix marks a right-aligned column, and `=` one that does not wrap.
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

impl Section {
    fn new(heading: &'static str, columns: &'static [&'static str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        Self { heading, columns, rows: rows.collect() }
    }

    pub fn get_column_class(&self, index: &usize) -> &'static str {
        match self.columns[*index].as_bytes().first() {
            Some(b'>') => "tight figure",
            Some(b'=') => "tight",
            _ => "",
        }
    }
}

pub fn format_time(at: Time) -> String {
    at.format(&TimeZone::UTC, "%Y-%m-%d %H:%M")
}

pub fn format_verdict(case: &GroupCase) -> String {
    let open_state = case.row.tag.as_deref().filter(|tag| *tag == "suspected").unwrap_or("undecided");
    case.get_verdict().map_or(open_state, |verdict| verdict.name()).to_owned()
}

impl DossierRecords {
    fn format_customer(&self, id: &CustomerId) -> String {
        let name = self.profiles.get(id).and_then(|(customer, _)| customer.name.as_deref());
        join([Some(id.as_str()), name].into_iter().flatten(), " ")
    }

    /// Formats the uncancelled actions on each target whose protective kind satisfies `is_selected`.
    fn index_actions(&self, is_selected: fn(ActionKind) -> bool) -> BTreeMap<&str, String> {
        let mut texts = BTreeMap::<&str, Vec<String>>::new();
        for Action { action_request, state, .. } in
            self.actions.iter().filter(|action| action.state != ActionState::Cancelled)
        {
            if is_selected(action_request.action.to_protective()) {
                let text = format!("{}: {}", action_request.action.format_name(), state.get_display_text());
                texts.entry(action_request.get_target_id()).or_default().push(text);
            }
        }
        texts.into_iter().map(|(target, texts)| (target, texts.join("; "))).collect()
    }

    pub fn list_roles(&self) -> BTreeMap<&CustomerId, Role> {
        let mut roles = BTreeMap::new();
        for GroupCase { row, role, .. } in &self.cases {
            roles.entry(&row.customer_id).and_modify(|other: &mut Role| *other = (*other).min(*role)).or_insert(*role);
        }
        roles
    }

    pub fn build_losses(&self) -> Section {
        let actions = self.index_actions(ActionKind::is_payment_action);
        let build_row = |group_case: &GroupCase| {
            let case = &group_case.case;
            let payment_id = case.txn_id.as_ref().map_or("", |id| id.as_str());
            vec![
                self.format_customer(&case.customer_id),
                payment_id.to_owned(),
                format_time(case.as_of),
                format_or_unknown(case.to_money()),
                format_verdict(group_case),
                actions.get(payment_id).cloned().unwrap_or_else(|| "none requested".to_owned()),
            ]
        };
        let rows = sum_losses(&self.cases).0.into_iter().map(build_row);
        Section::new("Losses", &["Customer", "=Payment", "=Time", ">Amount", "=Verdict", "Recovery"], rows)
    }

    pub fn build_parties(&self) -> Section {
        let (roles, actions) = (self.list_roles(), self.index_actions(|kind| kind == ActionKind::RestrictAccount));
        let mut customers = Vec::from_iter(&roles);
        customers.sort_by_key(|(_, role)| **role);
        let build_customer_row = |(id, role): (&&CustomerId, &Role)| {
            let profile = self.profiles.get(*id);
            let role = if *role == Role::Other { "alerted customer".to_owned() } else { format!("likely {role}") };
            let details = profile.into_iter().flat_map(|(customer, entities)| {
                let opened_at = customer.opened_at.map(|at| format!("opened {}", at.format_date()));
                opened_at
                    .into_iter()
                    .chain(customer.home_country.map(|country| country.to_string()))
                    .chain(entities.iter().map(ToString::to_string))
            });
            vec![
                self.format_customer(id),
                role,
                join(details, " · "),
                actions.get(id.as_str()).cloned().unwrap_or_default(),
            ]
        };
        let is_alerted = |party: &Party| matches!(party, Party::Account(id) if roles.contains_key(id));
        let receivers = BTreeSet::from_iter(self.payments.iter().map(|payment| &payment.to));
        let other_rows = self.trace.accounts.keys().filter(|party| !is_alerted(party)).map(|party| {
            let role = if receivers.contains(party) { "received money" } else { "paid a likely mule" };
            vec![self.trace.format_party(party), role.to_owned(), "no alert in this case".to_owned(), String::new()]
        });
        Section::new(
            "Parties",
            &["Party", "=Role", "Details", "Action"],
            customers.into_iter().map(build_customer_row).chain(other_rows),
        )
    }

    fn describe_payments(&self, payments: &[Transfer]) -> String {
        let (first, total) = (&payments[0], MoneyTotals::from_iter(payments.iter().map(|payment| payment.money)));
        let verb = if first.is_void() { "tried to pay" } else { "paid" };
        let count_text = (payments.len() > 1).then(|| format!(", in {}", format_count(payments.len(), "payment")));
        format!(
            "{} {verb} {total} to {}{}",
            self.trace.format_party(&first.from),
            self.trace.format_party(&first.to),
            count_text.unwrap_or_default()
        )
    }

    pub fn build_timeline(&self) -> Section {
        let runs = self.payments.chunk_by(|a, b| (&a.from, &a.to, a.is_void()) == (&b.from, &b.to, b.is_void()));
        let mut entries = Vec::from_iter(runs.map(|payments| (payments[0].at, self.describe_payments(payments))));
        if let Some(first_raised_at) = self.cases.iter().map(|case| case.row.raised_at).min() {
            entries.push((
                first_raised_at,
                format!("The first of {} was raised", format_count(self.cases.len(), "alert")),
            ));
        }
        entries.extend(self.history.iter().map(|entry| (entry.at, format!("{}: {}", entry.actor, entry.text))));
        entries.sort_by_key(|(at, _)| *at);
        Section::new("Timeline", &["=Time", "Event"], entries.into_iter().map(|(at, text)| vec![format_time(at), text]))
    }

    pub fn build_payments(&self) -> Section {
        let cases = self.index_cases_by_payment();
        let build_row = |payment: &Transfer| {
            let case = cases.get(&payment.id);
            let verdict = case.map(|case| format_verdict(case)).or(payment.is_fraud.then(|| "fraud".to_owned()));
            vec![
                format_time(payment.at),
                payment.id.to_string(),
                self.trace.format_party(&payment.from),
                self.trace.format_party(&payment.to),
                payment.money.to_string(),
                join(verdict.into_iter().chain(payment.status.map(|status| status.to_string())), ", "),
            ]
        };
        Section::new(
            "Payments",
            &["=Time", "=Id", "From", "To", ">Amount", "=State"],
            self.payments.iter().map(build_row),
        )
    }

    pub fn build_contacts(&self) -> Section {
        let customer_ids =
            BTreeMap::from_iter(self.cases.iter().map(|case| (&case.row.alert_id, &case.row.customer_id)));
        let build_row = |event: &Event| {
            let EventPayload::Call(call) = &event.payload else { return None };
            let customer = self.format_customer(customer_ids.get(event.alert_id.as_ref()?)?);
            Some(vec![
                format_time(event.at),
                customer,
                event.actor.to_string(),
                call.format_result(),
                call.statement.clone().unwrap_or_default(),
            ])
        };
        Section::new(
            "Contacts with customers",
            &["=Time", "Customer", "=By", "Result", "Statement"],
            self.events.iter().filter_map(build_row),
        )
    }

    pub fn build_decisions(&self) -> Section {
        let actions = BTreeMap::from_iter(self.actions.iter().map(|action| (&action.id, action)));
        let build_row = |Decision { id, alert_id, at, actor, payload }: &Decision| {
            let action_lines = payload
                .actions
                .iter()
                .filter_map(|issued| actions.get(&issued.id))
                .map(|action| action.format_status_line());
            vec![
                format_time(*at),
                alert_id.to_string(),
                actor.to_string(),
                payload.format_without_actions(),
                join(action_lines, "; "),
                id.to_string(),
            ]
        };
        Section::new(
            "Decisions",
            &["=Time", "=Alert", "=By", "Decision", "Actions", ">Event"],
            self.decisions.iter().map(build_row),
        )
    }

    pub fn build_alerts(&self) -> Section {
        let build_row = |GroupCase { row, .. }: &GroupCase| {
            let assessment = self.revisions.get(&row.alert_id).map(|revision| &revision.assessment);
            let score = assessment.map(|assessment| format!("{} {}", assessment.recommendation, assessment.score));
            let findings = assessment.into_iter().flat_map(|assessment| {
                let signals =
                    assessment.signals.iter().filter(|signal| !signal.id.starts_with('_')).take(MAX_SIGNALS_PER_ALERT);
                assessment.pattern.iter().chain(signals.map(|signal| &signal.text))
            });
            vec![
                row.alert_id.to_string(),
                row.customer_id.to_string(),
                score.unwrap_or_else(|| "not scored".to_owned()),
                join(findings, "; "),
            ]
        };
        Section::new(
            "Appendix A: alerts and their strongest signals",
            &["=Alert", "=Customer", "=Score", "Signals"],
            self.cases.iter().map(build_row),
        )
    }

    pub fn build_tool_calls(&self) -> Section {
        let build_row = |event: &Event| {
            let kind = match event.payload {
                EventPayload::ToolCall { .. } => "call",
                EventPayload::ToolResult { .. } => "result",
                _ => return None,
            };
            Some(vec![
                event.seq.to_string(),
                event.alert_id.as_ref()?.to_string(),
                kind.to_owned(),
                event.payload.format_description(),
            ])
        };
        Section::new(
            "Appendix B: tool calls",
            &[">Event", "=Alert", "=Kind", "Detail"],
            self.events.iter().filter_map(build_row),
        )
    }
}
