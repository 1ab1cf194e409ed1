use anyhow::{Result, bail};

use super::Context;
use super::output::{SilentExit, StdoutWriter, create_progress_bar, print_stderr};
use crate::analytics::format_fit_advice;
use crate::casework::case_presenter::format_unresolved_alerts;
use crate::domain::text::{format_count, format_thousands};
use crate::llm::ModelClient;
use crate::logging::get_log_path;
use crate::outbox::Connector;
use crate::runtime;
use crate::storage::{AccessMode, Location, SCHEMA_VERSION};
use crate::tui::Keymap;

const LARGE_DATABASE_BYTES: u64 = 200 << 20;

/// Check the config, the database, the model and the connector
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk doctor\n  triagedesk doctor --pull")]
pub struct Args {
    /// Download the model if it is not installed in Ollama
    #[arg(long)]
    pull: bool,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let checks: [(&str, &dyn Fn() -> Result<String>); 7] = [
            ("config", &|| check_config(context)),
            ("desk", &|| check_database(context)),
            ("policy", &|| check_policy(context)),
            ("model", &|| runtime::block_on(check_model(context, self.pull))),
            ("connector", &|| check_connector(context)),
            ("log", &|| {
                Ok(get_log_path(context.clock.now()).map_or("none".to_owned(), |path| path.display().to_string()))
            }),
            // Runs last, since it takes minutes on a large database.
            ("pages", &|| check_database_integrity(context)),
        ];
        let mut is_healthy = true;
        for (name, check) in checks {
            let result = check();
            is_healthy &= result.is_ok();
            tracing::info!(check = name, is_ok = result.is_ok(), "doctor check finished");
            out.write_line_best_effort(result.map_or_else(
                |error| format!("FAIL {name:10} {error:#}"),
                |message| format!("ok   {name:10} {message}"),
            ));
        }
        if is_healthy { Ok(()) } else { Err(SilentExit.into()) }
    }
}

fn check_config(context: &Context) -> Result<String> {
    Keymap::new(&context.config)?;
    Ok(context
        .config
        .source_file
        .as_ref()
        .map_or("none; the defaults apply".to_owned(), |(path, _)| path.display().to_string()))
}

fn check_policy(context: &Context) -> Result<String> {
    if !context.get_location()?.may_exist() {
        return Ok("the built-in one".to_owned());
    }
    context.open_storage(AccessMode::Read)?.read(|db| {
        let rules = db.policies().get_current()?.rules.clone();
        Ok(match (&rules.fit, format_fit_advice(db)?) {
            (_, Some(advice)) => advice,
            (Some(record), _) => {
                format!("fitted on {} to {}, with {}", record.from, record.to, format_count(record.frauds, "fraud"))
            }
            _ if rules.is_fitted() => "fitted".to_owned(),
            _ => "not fitted; there are too few known frauds so far".to_owned(),
        })
    })
}

fn check_database_integrity(context: &Context) -> Result<String> {
    let location = context.get_location()?;
    let Location::File(file) = &location else { return Ok("left to the server".to_owned()) };
    let Ok(byte_count) = file.metadata().map(|metadata| metadata.len()) else { return Ok("none yet".to_owned()) };
    if byte_count > LARGE_DATABASE_BYTES {
        print_stderr(format!(
            "Reading all {:.1} GB of the desk for damage; Ctrl-C skips that.",
            byte_count as f64 / 1e9
        ));
    }
    match context.open_storage(AccessMode::Read)?.check_integrity()? {
        Some(integrity_error) => bail!("{location} is corrupt ({integrity_error}); restore it from a backup"),
        None => Ok("none is corrupt".to_owned()),
    }
}

fn check_database(context: &Context) -> Result<String> {
    let location = context.get_location()?;
    if !location.may_exist() {
        return Ok(format!("none yet at {location}; `triagedesk import FILE` starts one"));
    }
    let storage = context.open_storage(AccessMode::Read)?;
    if storage.is_world_readable() {
        bail!("{location} is open to every account on this machine; chmod o= it");
    }
    storage.load_tokeniser()?;
    let (open_count, outstanding_count, policy_hash) = storage.read(|db| {
        Ok((
            db.queue().get_counts()?.open,
            db.actions().count_outstanding_actions()?,
            db.policies().get_current()?.hash.clone(),
        ))
    })?;
    let unresolved_suffix = format_unresolved_alerts(storage.read(|db| db.notices().count_unresolved_alerts())?)
        .map(|text| format!(", {text}"))
        .unwrap_or_default();
    let (current_user, outstanding_text) =
        (storage.get_current_user()?, format_count(outstanding_count, "outstanding action"));
    Ok(format!(
        "{location}: schema {SCHEMA_VERSION}, policy {}, {} open{unresolved_suffix}, {outstanding_text}; you \
         are {current_user}",
        policy_hash.as_short_str(),
        format_thousands(open_count)
    ))
}

async fn check_model(context: &Context, should_pull: bool) -> Result<String> {
    if !context.config.model.enabled {
        return Ok("off".to_owned());
    }
    let client = ModelClient::new(&context.config)?;
    let name = &client.config.name;
    if should_pull && client.probe().await.is_err_and(|error| error.can_pull) {
        let progress_bar = create_progress_bar(name, 1);
        let update_progress = |completed_bytes: Option<u64>, total_bytes: Option<u64>| {
            progress_bar.set_length(total_bytes.unwrap_or(1));
            progress_bar.set_position(completed_bytes.unwrap_or(0));
        };
        client.pull_model(|status| update_progress(status.completed, status.total)).await?;
    }
    let probe_future = async {
        let capabilities = client.probe().await?;
        client.check_thinking(&capabilities).await.map(|()| capabilities)
    };
    match probe_future.await {
        Ok(capabilities) => {
            let data_destination = capabilities
                .remote_destination
                .map_or("stays on this machine".to_owned(), |remote_host| format!("goes to {remote_host}"));
            Ok(format!("{name} at {}; customer data {data_destination}", client.format_address()))
        }
        Err(error) => {
            let pull_hint = if error.can_pull { ", or triagedesk doctor --pull" } else { "" };
            bail!(
                "{} ({name} at {}). Everything else works without it. To fix: {}{pull_hint}",
                error.problem,
                client.format_address(),
                error.fix
            )
        }
    }
}

fn check_connector(context: &Context) -> Result<String> {
    let connector = context.config.connector.as_ref().map(Connector::new).transpose()?;
    Ok(connector.map_or("none; actions are recorded, not sent".to_owned(), |connector| connector.format_destination()))
}
