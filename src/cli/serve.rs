use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use super::Context;
use super::arguments::build_enum_parser;
use super::output::print_stderr;
use crate::domain::money::Currency;
use crate::ingest::{Mapping, PayeeKind};
use crate::outbox::Connector;
use crate::server::{Credentials, ServerOptions, load_tls_acceptor, run_server};
use crate::storage::{AccessMode, Setting};

/// Run the HTTP API, the scorer and delivery; makes no decisions
#[derive(clap::Args)]
#[command(after_help = "\
The bearer token is read from TRIAGEDESK_API_TOKEN, and the signing secret of Stripe's webhooks from
TRIAGEDESK_STRIPE_SECRET.

Examples:
  triagedesk serve
  triagedesk serve --listen 0.0.0.0:8443 --tls-cert server.crt --tls-key server.key")]
pub struct Args {
    /// Any address but loopback needs --tls-cert or --behind-proxy
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,
    /// The certificate chain, in PEM format
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key, in PEM format
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve plain HTTP, because a proxy in front provides TLS
    #[arg(long, conflicts_with = "tls_cert")]
    behind_proxy: bool,
    /// The currency of records that have none
    #[arg(long, value_name = "CODE", value_parser = Currency::parse_iso_code)]
    currency: Option<Currency>,
    /// The time zone of times that have none [default: the previous zone, or UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Whether payee ids are accounts, like customer ids, or merchants [default: from the id]
    #[arg(long, value_parser = build_enum_parser(PayeeKind::ALL), ignore_case = true)]
    payees: Option<PayeeKind>,
    /// Link the customers who share a value of this key
    #[arg(long, value_name = "KEY")]
    entity: Vec<String>,
    /// Do not store this key
    #[arg(long, value_name = "KEY")]
    ignore: Vec<String>,
    /// This key holds card numbers: store tokens
    #[arg(long, value_name = "KEY")]
    card_column: Vec<String>,
    /// This key holds no card or national id numbers: store it unchanged
    #[arg(long, value_name = "KEY")]
    id_column: Vec<String>,
}

/// Omits a repeat of the last message, which an outage would cause for every request.
fn print_unless_repeated(message: String) {
    const REPEAT_INTERVAL: Duration = Duration::from_secs(10);
    static LAST_MESSAGE: Mutex<Option<(String, Instant)>> = Mutex::new(None);
    let mut last_message = LAST_MESSAGE.lock().unwrap_or_else(PoisonError::into_inner);
    if last_message.as_ref().is_none_or(|(text, printed_at)| *text != message || printed_at.elapsed() > REPEAT_INTERVAL)
    {
        print_stderr(&last_message.insert((message, Instant::now())).0);
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<()> {
        let addresses =
            self.listen.to_socket_addrs().context("--listen takes an address and a port, such as 127.0.0.1:8080")?;
        let addresses = Vec::from_iter(addresses);
        let is_loopback = addresses.iter().map(SocketAddr::ip).all(|address| address.to_canonical().is_loopback());
        let tls = self
            .tls_cert
            .zip(self.tls_key)
            .map(|(certificate, key)| load_tls_acceptor(&certificate, &key))
            .transpose()?;
        ensure!(
            is_loopback || tls.is_some() || self.behind_proxy,
            "{} is not a loopback address, so it needs TLS: pass --tls-cert and --tls-key, or --behind-proxy if a proxy provides it",
            self.listen
        );
        let credentials = Credentials::from_environment(!is_loopback || self.behind_proxy)?;
        let listener =
            TcpListener::bind(&addresses[..]).with_context(|| format!("cannot listen on {}", self.listen))?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        let storage = context.open_storage(AccessMode::Create)?;
        storage.write(|tx| tx.payments_mut().check_insert_permission()).context("`serve` cannot store payments")?;
        let is_demo = storage.read(|db| db.settings().get_setting(Setting::Demo))?.is_some();
        let connector = context.config.connector.as_ref().filter(|_| !is_demo).map(Connector::new).transpose()?;
        let Self {
            currency, timezone, payees, entity, ignore, card_column: card_columns, id_column: id_columns, ..
        } = self;
        let mapping =
            Mapping { currency, timezone, payees, entity, ignore, card_columns, id_columns, ..Mapping::default() };
        let options = ServerOptions { listener, tls, credentials, mapping, connector, report: print_unless_repeated };
        run_server(storage, options, || print_stderr(format!("Listening on {url}. Ctrl-C stops.")))
    }
}
