use std::fs::File;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use jiff::tz::TimeZone;

use super::Context;
use super::arguments::build_enum_parser;
use super::output::StdoutWriter;
use crate::analytics::{ExportFormat, export_audit, replay_revisions};
use crate::audit::{self, Checkpoint, ErasureSummary};
use crate::domain::ids::AlertId;
use crate::domain::text::format_count;
use crate::storage::{AccessMode, AuditQuery, ReadTransaction};

/// Read, verify, replay or export the audit log
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  triagedesk audit ALERT-101 --json
  triagedesk audit --filter kind:decision
  triagedesk audit verify
  triagedesk audit export ALERT-101 --format html --out case.html")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// [default: the whole log]
    alert: Option<String>,
    /// Search terms and stage:, kind: or actor: filters; ! negates
    #[arg(long, value_name = "TERMS", default_value = "", hide_default_value = true)]
    filter: String,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Verify the hash chain, and that decisions and actions match it
    #[command(after_help = "Examples:\n  triagedesk audit verify\n  triagedesk audit verify log.jsonl")]
    Verify {
        /// Verify this JSON Lines export instead of the database
        file: Option<PathBuf>,
        /// A chain head printed earlier by `audit checkpoint`
        #[arg(long, value_name = "SEQ:HASH")]
        checkpoint: Option<Checkpoint>,
    },
    /// Print the head of the hash chain, to store outside the database
    #[command(after_help = "Example:\n  triagedesk audit checkpoint >> checkpoints.txt")]
    Checkpoint,
    /// Recompute each score from its recorded evidence and policy
    #[command(after_help = "Example:\n  triagedesk audit replay ALERT-101")]
    Replay { alert: Option<String> },
    /// Write the log as JSON Lines or CSV, or one alert's case file as HTML
    #[command(after_help = "Example:\n  triagedesk audit export --out log.jsonl")]
    Export {
        alert: Option<String>,
        /// [default: inferred from the extension of --out, or jsonl]
        #[arg(long, value_parser = build_enum_parser(ExportFormat::ALL), ignore_case = true)]
        format: Option<ExportFormat>,
        /// [default: stdout]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

fn resolve_alert_id(db: &ReadTransaction, alert: Option<&String>) -> Result<Option<AlertId>> {
    alert.map(|alert| Ok(db.queue().require_row(&AlertId::new(alert), db.now())?.alert_id)).transpose()
}

fn write_erasures(erasures: &ErasureSummary, checkpoint: Option<Checkpoint>, out: &mut StdoutWriter) -> Result<()> {
    if erasures.erasure_count + erasures.erased_event_count > 0 {
        out.write_line(format!(
            "On record: {}, of texts in {}. `triagedesk audit --filter kind:erased` lists them.",
            format_count(erasures.erasure_count, "erasure"),
            format_count(erasures.erased_event_count, "event")
        ))?;
    }
    match erasures.seal.as_ref().filter(|seal| checkpoint.is_some_and(|checkpoint| checkpoint.seq < seal.seq)) {
        Some(seal) => out.write_line(format!(
            "The checkpoint is from before the upgrade of {} (event {}), so it cannot prove the erased events of that \
             time, nor those before them. A later checkpoint can.",
            seal.at.format_date(),
            seal.seq
        )),
        None => Ok(()),
    }
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        if let Some(Command::Verify { file: Some(file), checkpoint }) = &self.command {
            let reader = BufReader::new(File::open(file).with_context(|| format!("cannot open {}", file.display()))?);
            let (event_count, head, erasures) =
                audit::verify_export(reader, *checkpoint).context("the export failed verification")?;
            out.write_line(format!("ok: {}; head {head}", format_count(event_count, "event")))?;
            return write_erasures(&erasures, *checkpoint, out);
        }
        context.open_storage(AccessMode::Read)?.read(|db| match &self.command {
            None => self.list_events(db, out),
            Some(Command::Checkpoint) => out.write_line(Checkpoint::load_head(db)?),
            Some(Command::Verify { checkpoint, .. }) => {
                let verification_summary =
                    audit::verify_chain(db, *checkpoint).context("the audit log failed verification")?;
                let counts = [
                    format_count(verification_summary.head.seq, "event"),
                    format_count(verification_summary.decision_count, "decision"),
                    format_count(verification_summary.action_count, "action"),
                ];
                out.write_line(format!("ok: {}; head {}", counts.join(", "), verification_summary.head))?;
                write_erasures(&verification_summary.erasures, *checkpoint, out)
            }
            Some(Command::Replay { alert }) => {
                let print_difference = |difference| out.write_line_best_effort(difference);
                let replay_result =
                    replay_revisions(db, resolve_alert_id(db, alert.as_ref())?.as_ref(), print_difference)?;
                if replay_result.difference_count > 0 {
                    bail!(
                        "{} in {}",
                        format_count(replay_result.difference_count, "difference"),
                        format_count(replay_result.revision_count, "revision")
                    );
                }
                let replayed_count =
                    format_count(replay_result.revision_count - replay_result.erased_count, "revision");
                out.write_line(match replay_result.erased_count {
                    0 => format!("ok: {replayed_count} replayed, no difference"),
                    erased_count => format!(
                        "ok: {replayed_count} replayed, no difference; the evidence of {} was erased",
                        format_count(erased_count, "revision")
                    ),
                })
            }
            Some(Command::Export { alert, format, out: file }) => {
                let infer_from_extension = || file.as_ref()?.extension()?.to_str()?.parse().ok();
                let (alert, format) = (
                    resolve_alert_id(db, alert.as_ref())?,
                    format.or_else(infer_from_extension).unwrap_or(ExportFormat::Jsonl),
                );
                match file {
                    Some(path) => context
                        .validate_output_path(path, &[])?
                        .write(|file, _| export_audit(db, alert.as_ref(), format, file))
                        .map(drop),
                    None => export_audit(db, alert.as_ref(), format, out),
                }
            }
        })
    }

    fn list_events(&self, db: &ReadTransaction, out: &mut StdoutWriter) -> Result<()> {
        let query = AuditQuery {
            alert: resolve_alert_id(db, self.alert.as_ref())?,
            body_filters: audit::parse_search_terms(&self.filter),
            ..AuditQuery::default()
        };
        let time_zone = TimeZone::system();
        db.audit().for_each_event(&query, |stored_event| {
            let event = audit::decode_event(&stored_event)?;
            if self.json {
                return out.write_json(&event).map(ControlFlow::Continue);
            }
            let alert = event
                .alert_id
                .as_ref()
                .filter(|_| query.alert.is_none())
                .map(|alert| format!("{alert} "))
                .unwrap_or_default();
            let (at, kind, description) = (
                event.at.format(&time_zone, "%Y-%m-%d %H:%M:%S"),
                event.payload.kind(),
                event.payload.format_description(),
            );
            out.write_line(format!(
                "{:>6} {at} {:10} {kind:13} {:6} {alert}{description}",
                event.seq, event.stage, event.actor
            ))
            .map(ControlFlow::Continue)
        })
    }
}
