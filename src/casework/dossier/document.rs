//! Renders a dossier as HTML and as CSV.

use std::io::Write;

use anyhow::{Context, Result};
use askama::Template;

use super::diagram::{Diagram, NODE_HEIGHT, NODE_WIDTH};
use super::records::DossierRecords;
use super::sections::{Section, format_time, format_verdict};
use crate::analytics::write_html_page;
use crate::casework::investigations::sum_losses;
use crate::casework::listing::format_holding_lines;
use crate::domain::decision::Verdict;
use crate::domain::ids::AlertId;
use crate::domain::investigation::InvestigationId;
use crate::domain::money::MoneyTotals;
use crate::domain::text::capitalise_first;
use crate::features::{HoldingKind, Party};
use crate::ingest::escape_for_spreadsheet;
use crate::storage::ReadTransaction;

const MAX_NAMED_HOLDERS: usize = 8;
const CSV_HEADINGS: [&str; 11] =
    ["txn_id", "at", "from", "from_name", "to", "to_name", "amount", "currency", "status", "alert_id", "verdict"];

pub struct Dossier {
    /// The id of the investigation, or of an alert that is in none.
    pub subject: String,
    records: DossierRecords,
}

#[derive(Template)]
#[template(path = "dossier.html")]
struct DossierPage<'a> {
    subject: &'a str,
    description: String,
    tiles: Vec<(&'static str, String)>,
    holding_lines: Vec<String>,
    cuts: &'a [String],
    diagram: Diagram,
    node_size: (f64, f64),
    sections: [Section; 6],
    appendices: [Section; 2],
    head: String,
}

impl Dossier {
    /// `id` names an alert, whose whole group is then the subject, or an investigation.
    pub fn load(db: &ReadTransaction, id: &str) -> Result<Self> {
        let (now, alert_id) = (db.now(), AlertId::new(id));
        let row = db.queue().get_row(&alert_id, now)?;
        let investigation_id = row.as_ref().map_or(id.parse().ok(), |row| row.investigation_id);
        let investigation =
            investigation_id.map(|id| db.investigations().get_investigation(id, now)).transpose()?.flatten();
        let (subject, alert_ids) = match &investigation {
            Some(investigation) => (
                investigation.id.to_string(),
                investigation.members.iter().map(|member| member.alert_id.clone()).collect(),
            ),
            None => {
                row.with_context(|| {
                    format!("there is no investigation or alert {id}; `triagedesk investigations` lists them")
                })?;
                (id.to_owned(), vec![alert_id])
            }
        };
        Ok(Self { subject, records: DossierRecords::load(db, investigation, &alert_ids)? })
    }

    pub(super) fn get_investigation_id(&self) -> Option<InvestigationId> {
        self.records.investigation.as_ref().map(|investigation| investigation.id)
    }

    pub(super) fn get_first_alert(&self) -> Option<&AlertId> {
        self.records.cases.first().map(|case| &case.row.alert_id)
    }

    fn list_tiles(&self) -> Vec<(&'static str, String)> {
        let (losses, _) = sum_losses(&self.records.cases);
        let sum_by_confirmation = |is_confirmed: bool| -> MoneyTotals {
            let losses = losses.iter().filter(|case| (case.get_verdict() == Some(Verdict::Fraud)) == is_confirmed);
            losses.map(|group_case| group_case.case.to_money()).collect()
        };
        let sum_holdings = |kinds: &[HoldingKind]| -> MoneyTotals {
            self.records
                .trace
                .holdings
                .iter()
                .filter(|holding| kinds.contains(&holding.kind))
                .map(|holding| holding.money)
                .collect()
        };
        let tiles = [
            ("confirmed loss", sum_by_confirmation(true)),
            ("suspected loss", sum_by_confirmation(false)),
            (
                "pending or still in accounts here (estimate)",
                sum_holdings(&[HoldingKind::Pending, HoldingKind::InAccount]),
            ),
            ("paid to outside parties (estimate)", sum_holdings(&[HoldingKind::Outside, HoldingKind::CardPayment])),
        ];
        tiles
            .into_iter()
            .filter(|(_, totals)| !totals.is_empty())
            .map(|(label, totals)| (label, totals.to_string()))
            .collect()
    }

    pub fn write_html(&self, out: &mut dyn Write) -> Result<()> {
        let records = &self.records;
        let group_text = records
            .investigation
            .iter()
            .map(|group| format!("{}. {}. ", group.format_headline(), capitalise_first(&group.format_reasons())));
        let page = DossierPage {
            subject: &self.subject,
            description: format!(
                "{}As of {}. All times are UTC.",
                String::from_iter(group_text),
                format_time(records.created_at)
            ),
            tiles: self.list_tiles(),
            holding_lines: format_holding_lines(&records.trace, MAX_NAMED_HOLDERS),
            cuts: &records.trace.cuts,
            diagram: Diagram::new(records),
            node_size: (NODE_WIDTH, NODE_HEIGHT),
            sections: [
                records.build_losses(),
                records.build_parties(),
                records.build_timeline(),
                records.build_payments(),
                records.build_contacts(),
                records.build_decisions(),
            ],
            appendices: [records.build_alerts(), records.build_tool_calls()],
            head: records.head.to_string(),
        };
        write_html_page(&page, out)
    }

    pub fn write_csv(&self, out: &mut dyn Write) -> Result<()> {
        let (records, cases, mut writer) =
            (&self.records, self.records.index_cases_by_payment(), csv::Writer::from_writer(out));
        let get_name = |party: &Party| records.trace.accounts.get(party).and_then(|account| account.name.as_deref());
        writer.write_record(CSV_HEADINGS)?;
        for payment in &records.payments {
            let (case, at, amount) = (cases.get(&payment.id), payment.at.to_string(), payment.money.amount.to_string());
            let verdict =
                case.map(|case| format_verdict(case)).or(payment.is_fraud.then(|| Verdict::Fraud.to_string()));
            let cells = [
                Some(payment.id.as_str()),
                Some(&at),
                payment.from.get_id(),
                get_name(&payment.from),
                payment.to.get_id(),
                get_name(&payment.to),
                Some(&amount),
                payment.money.currency.as_ref().map(|currency| currency.as_str()),
                payment.status.map(|status| status.name()),
                case.map(|case| case.row.alert_id.as_str()),
                verdict.as_deref(),
            ];
            writer.write_record(cells.map(|cell| escape_for_spreadsheet(cell.unwrap_or_default()).into_owned()))?;
        }
        Ok(writer.flush()?)
    }
}
