//! Exports the audit log as JSON Lines, CSV or an HTML case file.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::{Context, Result};
use askama::Template;
use serde::Serialize;

use crate::audit::{self, Checkpoint};
use crate::domain::attributes::Attributes;
use crate::domain::case::Revision;
use crate::domain::decision::Decision;
use crate::domain::event::Event;
use crate::domain::ids::AlertId;
use crate::domain::named_enum;
use crate::domain::text::{escape_control_chars, escape_json_control_chars};
use crate::domain::time::Time;
use crate::ingest::escape_for_spreadsheet;
use crate::llm::tools::{Tool, format_tool_result};
use crate::pipeline::{CaseView, format_template_summary};
use crate::storage::{AuditQuery, ReadTransaction};

named_enum! { ExportFormat as "snake_case" { Jsonl, Csv, Html } }

/// One line of a JSON Lines export. `hash` covers `body`, which has the digests of `texts`.
#[derive(Serialize)]
struct ExportLine<'a> {
    seq: i64,
    #[serde(rename = "previous")]
    previous_hash: String,
    hash: String,
    body: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    texts: Option<&'a str>,
}

pub fn export_audit(
    db: &ReadTransaction,
    alert: Option<&AlertId>,
    format: ExportFormat,
    out: &mut dyn Write,
) -> Result<()> {
    let query = AuditQuery { alert: alert.cloned(), ..AuditQuery::default() };
    match format {
        ExportFormat::Jsonl => {
            let mut last_checkpoint = Checkpoint::default();
            db.audit().for_each_event(&query, |stored_event| {
                let previous_checkpoint = if last_checkpoint.seq + 1 == stored_event.seq {
                    last_checkpoint
                } else {
                    Checkpoint::load_at(db, stored_event.seq - 1)?
                };
                let body = std::str::from_utf8(stored_event.body).with_context(|| {
                    format!("audit event {} is corrupt: its body is not valid UTF-8", stored_event.seq)
                })?;
                let line = ExportLine {
                    seq: stored_event.seq,
                    previous_hash: hex::encode(previous_checkpoint.hash),
                    hash: hex::encode(stored_event.hash),
                    body,
                    texts: stored_event.texts,
                };
                last_checkpoint =
                    Checkpoint { seq: stored_event.seq, hash: stored_event.hash.try_into().unwrap_or_default() };
                Ok(writeln!(out, "{}", escape_json_control_chars(&serde_json::to_string(&line)?))
                    .map(ControlFlow::Continue)?)
            })
        }
        ExportFormat::Csv => {
            let mut csv_writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(out);
            csv_writer.write_record(["seq", "at", "alert_id", "stage", "kind", "actor", "detail", "hash"])?;
            db.audit().for_each_event(&query, |stored_event| {
                let Event { seq, at, alert_id, stage, actor, payload } = audit::decode_event(&stored_event)?;
                let alert = alert_id.map(|alert| alert.to_string()).unwrap_or_default();
                let cells = [
                    seq.to_string(),
                    at.to_string(),
                    alert,
                    stage.to_string(),
                    payload.kind().to_owned(),
                    actor.to_string(),
                    payload.format_description(),
                    hex::encode(stored_event.hash),
                ];
                Ok(csv_writer
                    .write_record(cells.iter().map(|cell| escape_for_spreadsheet(cell).into_owned()))
                    .map(ControlFlow::Continue)?)
            })?;
            Ok(csv_writer.flush()?)
        }
        ExportFormat::Html => {
            let alert = alert.context("--format html exports one case file and needs an ALERT argument")?;
            let case = CaseView::load(db, alert, db.now())?;
            let load_with_revision = |decision: &Decision| {
                Ok((Some(decision.clone()), db.revisions().get_revision(alert, decision.payload.revision)?))
            };
            let mut parts: Vec<(Option<Decision>, Option<Revision>)> =
                case.decisions.iter().map(load_with_revision).collect::<Result<_>>()?;
            if case.decisions.last().is_none_or(|decision| decision.payload.revision != case.row.revision) {
                parts.push((None, case.revision.clone()));
            }
            let page = CaseFilePage {
                parts,
                events: audit::list_events(db, &query, usize::MAX)?,
                head: Checkpoint::load_head(db)?,
                case,
            };
            write_html_page(&page, out)
        }
    }
}

/// The template escapes HTML. This function also escapes control characters that could reorder or hide text.
pub fn write_html_page(page: &impl Template, out: &mut dyn Write) -> Result<()> {
    Ok(page.render()?.lines().try_for_each(|line| writeln!(out, "{}", escape_control_chars(line)))?)
}

#[derive(Template)]
#[template(path = "case_file.html")]
struct CaseFilePage {
    case: CaseView,
    /// Each decision with its revision, followed by the latest revision if it has no decision.
    parts: Vec<(Option<Decision>, Option<Revision>)>,
    events: Vec<Event>,
    head: Checkpoint,
}

impl CaseFilePage {
    fn list_attribute_sections(&self) -> Vec<(&'static str, &Attributes)> {
        let customer_section =
            self.case.customer.as_ref().map(|customer| ("Customer attributes at export", &customer.attributes));
        let sections = [("Attributes at export", &self.case.attributes)].into_iter().chain(customer_section);
        sections.filter(|(_, attributes)| !attributes.is_empty()).collect()
    }

    fn format_tool_outputs(revision: &Revision) -> [(&'static str, String); 4] {
        Tool::REQUIRED.map(|tool| (tool.heading(), format_tool_result(tool, &revision.evidence)))
    }

    fn format_summary(revision: &Revision) -> String {
        format_template_summary(revision)
    }

    fn format_time(at: &Time) -> String {
        at.format(&jiff::tz::TimeZone::UTC, "%Y-%m-%d %H:%M:%S")
    }
}
