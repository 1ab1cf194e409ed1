//! The Group tab, and the history of a group.

use std::collections::BTreeSet;

use anyhow::Result;

use super::builder::{ListingBuilder, format_alert_state};
use super::types::{Link, Listing};
use crate::audit;
use crate::casework::investigations::{GroupCase, HistoryEntry, load_group_cases, load_history, sum_losses};
use crate::domain::event::EventPayload;
use crate::domain::ids::AlertId;
use crate::domain::investigation::{Investigation, InvestigationChange};
use crate::domain::roles::Role;
use crate::domain::text::{capitalise_first, format_count, format_or_unknown, truncate_to_width};
use crate::storage::AuditQuery;

/// The history has the whole note.
const MAX_NOTE_WIDTH: usize = 160;

/// Example: `8 likely victims paid 32,100.00 GBP; 4 likely mules`.
fn format_money_line(investigation: &Investigation, cases: &[GroupCase]) -> String {
    let count_customers = |role| {
        BTreeSet::from_iter(cases.iter().filter(|case| case.role == role).map(|case| &case.row.customer_id)).len()
    };
    match (count_customers(Role::Victim), count_customers(Role::Mule)) {
        (0, _) => format!("{} in its alerts", investigation.sum_amounts()),
        (victim_count, mule_count) => format!(
            "{} paid {}; {}",
            format_count(victim_count, "likely victim"),
            sum_losses(cases).1,
            format_count(mule_count, "likely mule")
        ),
    }
}

impl ListingBuilder<'_> {
    fn load_investigation(&self, alert: &AlertId) -> Result<Option<Investigation>> {
        let id = self.db.queue().require_row(alert, self.now)?.investigation_id;
        Ok(id.map(|id| self.db.investigations().get_investigation(id, self.now)).transpose()?.flatten())
    }

    fn format_latest_shared_note(&self, investigation: &Investigation) -> Result<Option<String>> {
        let query = AuditQuery { investigation: Some(investigation.id), ..AuditQuery::default() };
        Ok(audit::list_events(self.db, &query, usize::MAX)?.into_iter().rev().find_map(|event| match event.payload {
            EventPayload::Investigation { change: InvestigationChange::Note { text }, .. } => Some(truncate_to_width(
                &format!("Note by {}: {}", event.actor, text.replace('\n', " ")),
                MAX_NOTE_WIDTH,
            )),
            _ => None,
        }))
    }

    pub(super) fn build_group_tab(&self, alert: &AlertId) -> Result<Listing> {
        let Some(investigation) = self.load_investigation(alert)? else {
            let summary_lines =
                vec!["This alert is in no group. Mark other alerts, and merge them with it to open one.".to_owned()];
            return Ok(Listing { summary_lines, ..Listing::default() });
        };
        let cases = load_group_cases(self.db, investigation.members.iter().map(|member| &member.alert_id), self.now)?;
        let new_members =
            investigation.members.iter().filter(|member| investigation.is_accepted && !member.membership.is_manual);
        let new_alert_ids = BTreeSet::from_iter(new_members.map(|member| &member.alert_id));
        let build_row = |GroupCase { row, case, role }: &GroupCase| {
            let name = self.db.customers().get_customer(&row.customer_id)?.and_then(|customer| customer.name);
            let role = if *role == Role::Other { "" } else { role.name() };
            let cells = vec![
                case.as_of.format(self.time_zone, "%m-%d %H:%M"),
                row.alert_id.to_string(),
                format_alert_state(row),
                format_or_unknown(row.to_money()),
                row.customer_id.to_string(),
                format!("{role}{}", if new_alert_ids.contains(&row.alert_id) { " (new)" } else { "" }),
                name.unwrap_or_default(),
            ];
            Ok((cells, Some(Link::Alert(row.alert_id.clone()))))
        };
        let history_row = (vec!["History ›".to_owned()], Some(Link::History(alert.clone())));
        let mut summary_lines = vec![
            investigation.format_headline(),
            format_money_line(&investigation, &cases),
            capitalise_first(&investigation.format_reasons()),
        ];
        summary_lines.extend(self.format_latest_shared_note(&investigation)?);
        Ok(Listing {
            summary_lines,
            headings: &["When", "Alert", "State", ">Amount", "Customer", "Role", "Name"],
            alerted_row_index: cases.iter().position(|case| case.row.alert_id == *alert).map(|index| index + 1),
            rows: [Ok(history_row)].into_iter().chain(cases.iter().map(build_row)).collect::<Result<_>>()?,
            ..Listing::default()
        })
    }

    pub(super) fn build_history_listing(&self, alert: &AlertId) -> Result<Listing> {
        let Some(investigation) = self.load_investigation(alert)? else { return self.build_group_tab(alert) };
        let entries =
            load_history(self.db, Some(investigation.id), investigation.members.iter().map(|member| &member.alert_id))?;
        let build_row = |entry: HistoryEntry| (vec![self.format_time(entry.at), entry.actor, entry.text], None);
        Ok(Listing {
            title: format!("History of {}", investigation.id),
            summary_lines: Vec::from_iter(entries.is_empty().then(|| "Nobody has worked on it yet.".to_owned())),
            headings: &["When", "Who", "What"],
            rows: entries.into_iter().rev().map(build_row).collect(),
            ..Listing::default()
        })
    }
}
