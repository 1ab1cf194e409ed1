//! The command line. Data goes to stdout, and progress and messages to stderr.

mod actions;
mod arguments;
mod ask;
mod attribute_choices;
mod audit;
mod backtest;
mod backtest_output;
mod backup;
mod case;
mod console;
mod context;
mod date_range;
mod db;
mod doctor;
mod dossier;
mod erase;
mod fit;
mod import;
mod imports;
mod investigations;
mod legal_hold;
mod lists;
mod man;
mod output;
mod payments;
mod policy;
mod queue;
mod report;
mod retention;
mod review;
mod screen;
mod serve;
mod suggest;
mod table;
mod trace;
mod triage;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::config::is_connection_string;
use crate::domain::card::mask_card_numbers;
use context::{Context, GlobalOptions};
use output::{SilentExit, StdoutWriter, print_stderr};

const EXAMPLES: &str = "\
Examples:
  triagedesk demo                      try the console on synthetic data
  triagedesk import export.csv         load your own records
  triagedesk                           triage the queue
  triagedesk queue 'score>70' --json   list alerts for a script
  triagedesk audit verify              verify the audit log

Exit status: 0 on success, 1 on failure, 2 on wrong usage.";

/// Triage a queue of fraud alerts. With no command, opens the console.
#[derive(Parser)]
#[command(name = "triagedesk", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(flatten)]
    globals: GlobalOptions,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Demo(console::DemoArgs),
    Import(Box<import::Args>),
    Imports(imports::Args),
    Screen(screen::Args),
    Triage(triage::Args),
    Serve(serve::Args),
    Queue(queue::Args),
    Case(case::Args),
    Payments(payments::Args),
    Investigations(investigations::Args),
    Trace(trace::Args),
    Dossier(dossier::Args),
    Lists(lists::Args),
    Ask(ask::Args),
    Actions(actions::Args),
    Audit(audit::Args),
    /// Show, check, fit, backtest and adopt the scoring policy
    #[command(after_help = "Examples:\n  triagedesk policy show > policy.toml\n  triagedesk policy adopt policy.toml")]
    #[command(subcommand)]
    Policy(policy::Command),
    Report(report::Args),
    Review(review::Args),
    Erase(erase::Args),
    LegalHold(legal_hold::Args),
    Retention(retention::Args),
    Doctor(doctor::Args),
    Backup(backup::Args),
    /// Set up a shared database for a team
    #[command(after_help = "Example:\n  triagedesk --db /srv/fraud/desk.db db share analysts")]
    #[command(subcommand)]
    Db(db::Command),
    /// Print completions for a shell
    #[command(after_help = "Example:\n  triagedesk completions bash > triagedesk.bash && source triagedesk.bash")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  triagedesk man > triagedesk.1")]
    Man,
}

pub fn run() -> ExitCode {
    let (cli, mut out) = (Cli::try_parse().unwrap_or_else(|error| exit_with_usage_error(&error)), StdoutWriter::new());
    let result = dispatch_command(cli, &mut out);
    let flush_result = out.flush();
    match result.and_then(|()| Ok(flush_result?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<SilentExit>() => ExitCode::FAILURE,
        Err(error) => {
            // A closed stdout pipe, as with `| head`, is not a failure.
            if output::is_broken_pipe(&error) {
                return ExitCode::SUCCESS;
            }
            print_stderr(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Redacts the usage error: clap quotes the rejected argument, which may contain a password or a card number.
fn exit_with_usage_error(error: &clap::Error) -> ! {
    let message = error.render().to_string();
    let is_sensitive = |argument: &String| is_connection_string(argument) || mask_card_numbers(argument) != *argument;
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let redact_argument = |text: String, argument: String| text.replace(&argument, "…");
    let redacted = arguments.filter(is_sensitive).fold(message.clone(), redact_argument);
    if redacted == message {
        error.exit();
    }
    redacted.lines().for_each(print_stderr);
    std::process::exit(error.exit_code())
}

fn dispatch_command(cli: Cli, out: &mut StdoutWriter) -> Result<()> {
    let load_context = || Context::new(&cli.globals);
    let Some(command) = cli.command else { return console::open_console(&load_context()?) };
    match command {
        Command::Demo(args) => args.run(&load_context()?),
        Command::Import(args) if args.then_console => {
            let context = &load_context()?;
            console::resume_console(context, args.run(context, out))
        }
        Command::Import(args) => args.run(&load_context()?, out),
        Command::Screen(args) => args.run(&load_context()?, out),
        Command::Triage(args) => args.run(&load_context()?, out),
        Command::Serve(args) => args.run(&load_context()?),
        Command::Queue(args) => args.run(&load_context()?, out),
        Command::Case(args) => args.run(&load_context()?, out),
        Command::Payments(args) => args.run(&load_context()?, out),
        Command::Investigations(args) => args.run(&load_context()?, out),
        Command::Trace(args) => args.run(&load_context()?, out),
        Command::Dossier(args) => args.run(&load_context()?, out),
        Command::Lists(args) => args.run(&load_context()?, out),
        Command::Ask(args) => args.run(&load_context()?, out),
        Command::Actions(args) => args.run(&load_context()?, out),
        Command::Audit(args) => args.run(&load_context()?, out),
        Command::Policy(command) => command.run(&load_context()?, out),
        Command::Report(args) => args.run(&load_context()?, out),
        Command::Imports(args) => args.run(&load_context()?, out),
        Command::Review(args) => args.run(&load_context()?, out),
        Command::Erase(args) => args.run(&load_context()?, out),
        Command::LegalHold(args) => args.run(&load_context()?, out),
        Command::Retention(args) => args.run(&load_context()?, out),
        Command::Doctor(args) => args.run(&load_context()?, out),
        Command::Backup(args) => args.run(&load_context()?, out),
        Command::Db(command) => command.run(&load_context()?, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "triagedesk", &mut script);
            Ok(out.write_all(&script)?)
        }
        Command::Man => man::write_man_page(&Cli::command(), out),
    }
}

#[cfg(test)]
#[test]
fn every_command_has_example_and_man_page_section() {
    Cli::command().debug_assert();
    let mut page = Vec::new();
    man::write_man_page(&Cli::command(), &mut page).unwrap();
    let page = String::from_utf8(page).unwrap().replace("\\-", "-");
    for (path, command) in man::list_subcommands(&Cli::command(), "triagedesk") {
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(examples.contains(&format!(" {}", command.get_name())), "{path} has no example");
        assert!(page.contains(&format!("Usage: {path}")), "{path} is not in the man page");
    }
}
