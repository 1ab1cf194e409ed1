//! The settings for connecting to a PostgreSQL server, which follow libpq's rules.

use std::fmt;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::config::{ChannelBinding, Config, SslNegotiation, TargetSessionAttrs};

use super::parameters::Parameters;
use super::password_file::find_pgpass_password;
use super::tls::{TlsFiles, TlsMode};
use crate::domain::text::join;
use crate::storage::os_user::get_os_user;

const NETWORK_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 5432;

/// Set on every connection. Every query has a matching index, so these force index scans even when statistics are stale
/// after an import. The plan is then the same for all parameters, and is made once.
pub(super) const SESSION_SETTINGS: [(&str, &str); 10] = [
    ("search_path", "triagedesk, pg_temp"),
    ("synchronous_commit", "on"),
    ("jit", "off"),
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("plan_cache_mode", "force_generic_plan"),
    ("random_page_cost", "1"),
    ("max_parallel_workers_per_gather", "0"),
    ("lock_timeout", "'10s'"),
    ("tcp_user_timeout", "'10s'"),
];

/// One of the hosts to try.
#[derive(Clone)]
pub(super) struct HostConfig {
    pub config: Config,
    pub tls_mode: TlsMode,
}

/// `Debug` and `Display` omit the password.
#[derive(Clone)]
pub struct ServerConfig {
    pub(super) hosts: Vec<HostConfig>,
    pub(super) tls_files: TlsFiles,
    database: String,
    redacted_url: String,
}

struct Endpoint<'a> {
    /// A host name, an address or the directory of a Unix socket.
    host: &'a str,
    /// Replaces the look-up of `host`.
    address: Option<IpAddr>,
    port: u16,
}

fn list_endpoints(parameters: &Parameters) -> Result<Vec<Endpoint<'_>>> {
    let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| parameters.get_list(name));
    let host_count = hosts.len().max(addresses.len()).max(1);
    ensure!(
        [hosts.len(), addresses.len()].iter().all(|count| [0, host_count].contains(count))
            && [0, 1, host_count].contains(&ports.len()),
        "host, hostaddr and port must list the same number of values, or port a single one"
    );
    let build_endpoint = |index: usize| {
        let [host, address, port] = [hosts.get(index), addresses.get(index), ports.get(index).or(ports.first())]
            .map(|value| value.copied().filter(|value| !value.is_empty()));
        Ok(Endpoint {
            host: host.or(address).unwrap_or("localhost"),
            address: address.map(str::parse).transpose().context("hostaddr must be an IP address")?,
            port: port.map_or(Ok(DEFAULT_PORT), str::parse).context("port must be an integer from 0 to 65535")?,
        })
    };
    (0..host_count).map(build_endpoint).collect()
}

impl Endpoint<'_> {
    fn is_unix_socket(&self) -> bool {
        self.host.starts_with('/') && self.address.is_none()
    }

    /// Unlike libpq, the default for a remote host is full verification.
    fn select_tls_mode(&self, parameters: &Parameters, channel_binding: ChannelBinding) -> Result<TlsMode> {
        let address = self.address.or(self.host.parse().ok());
        let is_loopback = address.map_or(self.host == "localhost", |address| address.is_loopback());
        let mode = match parameters.get_choice("sslmode", TlsMode::NAMES)? {
            _ if self.is_unix_socket() => TlsMode::Disable,
            Some(mode) => mode,
            None if is_loopback && parameters.get("sslrootcert") != Some("system") => TlsMode::Allow,
            None => TlsMode::VerifyFull,
        };
        let needs_tls = channel_binding == ChannelBinding::Require;
        ensure!(
            !needs_tls || mode != TlsMode::Disable,
            "channel_binding=require needs TLS, which sslmode=disable and Unix sockets rule out"
        );
        Ok(if needs_tls { mode.max(TlsMode::Require) } else { mode })
    }
}

/// Builds the settings that all hosts share.
fn build_shared_config(parameters: &Parameters) -> Result<Config> {
    use {ChannelBinding as Binding, TargetSessionAttrs as Target};
    let bindings = [("prefer", Binding::Prefer), ("require", Binding::Require), ("disable", Binding::Disable)];
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    let targets = [
        ("any", Target::Any),
        ("read-write", Target::ReadWrite),
        ("primary", Target::ReadWrite),
        ("read-only", Target::ReadOnly),
        ("standby", Target::ReadOnly),
    ];
    let timeout_seconds: Option<u64> =
        parameters.get("connect_timeout").map(str::parse).transpose().context("connect_timeout must be in seconds")?;
    let mut config = Config::new();
    config
        .application_name(parameters.get("application_name").unwrap_or("triagedesk"))
        .channel_binding(parameters.get_choice("channel_binding", &bindings)?.unwrap_or(Binding::Prefer))
        .ssl_negotiation(parameters.get_choice("sslnegotiation", &negotiations)?.unwrap_or(SslNegotiation::Postgres))
        .target_session_attrs(parameters.get_choice("target_session_attrs", &targets)?.unwrap_or(Target::Any))
        .connect_timeout(timeout_seconds.filter(|seconds| *seconds > 0).map_or(NETWORK_TIMEOUT, Duration::from_secs))
        .keepalives_idle(NETWORK_TIMEOUT)
        .keepalives_interval(NETWORK_TIMEOUT / 5)
        .tcp_user_timeout(NETWORK_TIMEOUT * 2);
    if let Some(options) = parameters.get("options") {
        validate_options(options)?;
        config.options(options);
    }
    Ok(config)
}

/// Returns `None` for a file that others can read, as libpq does.
fn read_password_file(path: &Path) -> Option<String> {
    std::fs::read_to_string(path).ok().filter(|_| path.metadata().is_ok_and(|file| file.mode() & 0o077 == 0))
}

impl ServerConfig {
    pub fn is_url(text: &str) -> bool {
        text.starts_with("postgres://") || text.starts_with("postgresql://")
    }

    pub fn parse(url: &str, get_env_var: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let (home_directory, parameters) =
            (get_env_var("HOME").map(PathBuf::from), Parameters::parse(url, get_env_var)?);
        let get_path = |name: &str, default_path: &str| {
            let default_path = home_directory.as_ref().map(|directory| directory.join(default_path));
            parameters.get(name).map(PathBuf::from).or(default_path.filter(|path| path.exists()))
        };
        let user = parameters
            .get("user")
            .map_or_else(|| get_os_user().map(|user| user.to_string()), |user| Ok(user.to_owned()))?;
        let database = parameters.get("dbname").unwrap_or(&user).to_owned();
        let password_file = get_path("passfile", ".pgpass").and_then(|path| read_password_file(&path));
        let (shared_config, endpoints) = (build_shared_config(&parameters)?, list_endpoints(&parameters)?);
        let build_host = |endpoint: &Endpoint| {
            let mut config = shared_config.clone();
            config.host(endpoint.host).port(endpoint.port).user(&user).dbname(&database);
            endpoint.address.inspect(|address| _ = config.hostaddr(*address));
            let find_password = |host| {
                find_pgpass_password(password_file.as_ref()?, [host, &endpoint.port.to_string(), &database, &user])
            };
            let stored_password = find_password(endpoint.host)
                .or_else(|| endpoint.is_unix_socket().then(|| find_password("localhost"))?);
            parameters.get("password").or(stored_password.as_deref()).inspect(|password| _ = config.password(password));
            Ok(HostConfig { tls_mode: endpoint.select_tls_mode(&parameters, config.get_channel_binding())?, config })
        };
        let addresses = join(endpoints.iter().map(|endpoint| format!("{}:{}", endpoint.host, endpoint.port)), ",");
        Ok(Self {
            hosts: endpoints.iter().map(build_host).collect::<Result<_>>()?,
            tls_files: TlsFiles {
                root_certificate: get_path("sslrootcert", ".postgresql/root.crt"),
                client_certificate: get_path("sslcert", ".postgresql/postgresql.crt"),
                client_key: get_path("sslkey", ".postgresql/postgresql.key"),
            },
            redacted_url: format!("postgres://{user}@{addresses}/{database}"),
            database,
        })
    }

    pub fn database(&self) -> &str {
        &self.database
    }
}

/// Fails if the libpq `options` string sets one of `SESSION_SETTINGS`.
fn validate_options(options: &str) -> Result<()> {
    let normalised = options.to_lowercase().replace('-', "_");
    if let Some((name, _)) = SESSION_SETTINGS.iter().find(|(name, _)| normalised.contains(&format!("{name}="))) {
        bail!("options or PGOPTIONS sets {name}, which triagedesk must set itself; remove it");
    }
    Ok(())
}

impl fmt::Display for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.redacted_url)
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.redacted_url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<ServerConfig> {
        ServerConfig::parse(url, |_| None)
    }

    #[test]
    fn verifies_remote_hosts_by_default() {
        use TlsMode::*;
        for (url, expected_modes) in [
            ("postgres://a@db.example/d", &[VerifyFull][..]),
            ("postgres://a@localhost/d?hostaddr=10.0.0.7", &[VerifyFull]),
            ("postgres://a@db.example/d?hostaddr=127.0.0.1", &[Allow]),
            ("postgres://a@[::1],10.0.0.7:6000,%2Frun%2Fpg/d", &[Allow, VerifyFull, Disable]),
            ("postgres://a@/d?host=/run/pg&sslmode=require", &[Disable]),
            ("postgres://a@10.0.0.7/d?sslmode=verify-ca", &[VerifyCa]),
            ("postgres://a@localhost/d?channel_binding=require", &[Require]),
        ] {
            assert_eq!(
                Vec::from_iter(parse(url).unwrap().hosts.iter().map(|host| host.tls_mode)),
                expected_modes,
                "{url}"
            );
        }
    }

    #[test]
    fn applies_supported_url_parameters_and_rejects_others() {
        let server =
            parse("postgres://a:p%40ss@one,two:6000/d?options=-c%20work_mem%3D8MB&connect_timeout=30").unwrap();
        assert_eq!(server.to_string(), "postgres://a@one:5432,two:6000/d");
        let config = &server.hosts[1].config;
        assert_eq!((config.get_options(), config.get_password()), (Some("-c work_mem=8MB"), Some(&b"p@ss"[..])));
        assert_eq!(config.get_connect_timeout(), Some(&Duration::from_secs(30)));
        for (query, expected_error) in [
            ("keepalives=0", "not supported"),
            ("sslmode=on", "sslmode must be one of"),
            ("options=--search-path%3Dother", "sets search_path"),
            ("channel_binding=require&sslmode=disable", "needs TLS"),
            ("hostaddr=10.0.0.1,10.0.0.2", "the same number"),
        ] {
            let error = parse(&format!("postgres://a@localhost/d?{query}")).unwrap_err();
            assert!(error.to_string().contains(expected_error), "{query}");
        }
    }

    #[test]
    fn reads_defaults_from_environment_and_redacts_password() {
        let variables = [("PGUSER", "kim"), ("PGPORT", "6000"), ("PGPASSWORD", "s3cret")];
        let get_env_var = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        let server = ServerConfig::parse("postgres://db.example/desk", get_env_var).unwrap();
        assert_eq!(
            (format!("{server:?}"), server.hosts[0].config.get_password()),
            ("postgres://kim@db.example:6000/desk".into(), Some(&b"s3cret"[..]))
        );
        for url in ["postgres://a:s3cret@h:port/d", "postgres://a:s3cret/x@h/d", "postgres://a:1/s3cret@h/d"] {
            assert!(!format!("{:#}", parse(url).unwrap_err()).contains("s3cret"));
        }
    }
}
