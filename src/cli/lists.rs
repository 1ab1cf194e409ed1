use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::Context;
use super::arguments::build_enum_parser;
use super::output::{StdoutWriter, print_stderr};
use crate::casework::import_list_rows;
use crate::domain::lists::{ListEntry, ListKind};
use crate::domain::text::format_thousands;
use crate::ingest::{ListDefaults, Source, read_list_file};
use crate::storage::AccessMode;

/// Show the block, watch and allow lists, or import entries
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk lists --json\n  triagedesk lists import entries.csv")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Import a file with the columns list, kind, value, reason and expires
    ///
    /// Watch entries apply at once. Block and allow entries wait until an analyst confirms them in the console.
    #[command(
        after_help = "Example:\n  triagedesk lists import mules.csv --list block --kind payee --reason 'police notice'"
    )]
    Import(ImportArgs),
    /// Discard the imported entries that wait for confirmation
    #[command(after_help = "Example:\n  triagedesk lists discard")]
    Discard,
}

#[derive(clap::Args)]
struct ImportArgs {
    file: PathBuf,
    /// For rows without a list
    #[arg(long, value_parser = build_enum_parser(ListKind::ALL), ignore_case = true)]
    list: Option<ListKind>,
    /// For rows without a kind: customer, payee, payee_name, card, device, email, phone, ip, address or another entity
    #[arg(long)]
    kind: Option<String>,
    /// For rows without a reason
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// For rows without an expiry: a duration such as 90d, or a date in UTC [default: never]
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// The file's encoding, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl ImportArgs {
    fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let Self { file, list, kind, reason, expires, encoding } = self;
        let (storage, defaults) =
            (context.open_storage(AccessMode::Create)?, ListDefaults { list, kind, reason, expiry: expires, encoding });
        let counts = read_list_file(Source::new(&file), &defaults, storage.now())
            .and_then(|rows| import_list_rows(&storage, &storage.load_tokeniser()?, rows))
            .with_context(|| format!("nothing was imported from {}", file.display()))?;
        let [added, proposed, unchanged] =
            [counts.added_count, counts.proposed_count, counts.unchanged_count].map(format_thousands);
        if counts.proposed_count > 0 {
            print_stderr(
                "Block and allow entries apply once an analyst has confirmed them in the console, with `:lists`.",
            );
        }
        out.write_line(format!(
            "{}: {added} added, {proposed} waiting for confirmation, {unchanged} unchanged",
            file.display()
        ))
    }
}

impl Args {
    fn write_entry(&self, entry: &ListEntry, state: &str, out: &mut StdoutWriter) -> Result<()> {
        if !self.json {
            return out.write_line(format!("{state:8} {}", entry.format_description()));
        }
        let mut object = serde_json::to_value(entry)?;
        object["state"] = state.into();
        out.write_json(&object)
    }

    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        match self.command {
            Some(Command::Import(args)) => args.run(context, out),
            Some(Command::Discard) => {
                let discarded_count =
                    context.open_storage(AccessMode::Write)?.write(|tx| tx.lists_mut().delete_all_proposals())?;
                out.write_line(format!("{} discarded", format_thousands(discarded_count)))
            }
            None => context.open_storage(AccessMode::Read)?.read(|db| {
                db.lists().list_proposals()?.iter().try_for_each(|entry| self.write_entry(entry, "waiting", out))?;
                let get_state = |entry: &ListEntry| if entry.is_expired(db.now()) { "expired" } else { "active" };
                db.lists()
                    .list_entries(usize::MAX)?
                    .iter()
                    .try_for_each(|entry| self.write_entry(entry, get_state(entry), out))
            }),
        }
    }
}
