//! Connection parameters by their libpq names, from a URL and from the `PG*` variables.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use percent_encoding::percent_decode_str;

use crate::domain::text::join;

/// Each supported parameter, with the variable that supplies its default.
const PARAMETERS: [(&str, &str); 17] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

pub(super) struct Parameters(BTreeMap<String, String>);

/// Splits `host:port` or `[address]:port`. Either part can be empty.
fn split_host_and_port(text: &str) -> Option<(&str, &str)> {
    match text.strip_prefix('[') {
        Some(rest) => rest.split_once("]:").or(rest.strip_suffix(']').map(|address| (address, ""))),
        None => Some(text.split_once(':').unwrap_or((text, ""))),
    }
}

/// Parses `SCHEME://[USER[:PASSWORD]@][HOST[:PORT][,…]][/DATABASE][?NAME=VALUE&…]`. A general URL parser rejects an
/// empty host and a list of hosts.
fn parse_url(url: &str) -> Option<BTreeMap<String, String>> {
    let rest = url.split_once("://")?.1;
    let (credentials, rest) = match rest.split('/').next()?.rfind('@') {
        Some(index) => (&rest[..index], &rest[index + 1..]),
        None => ("", rest),
    };
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    // An `@` in the path means that the password has an unescaped slash.
    (!database.contains('@')).then_some(())?;
    let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(split_host_and_port).collect::<Option<_>>()?;
    ports.iter().all(|port| port.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let pairs = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let query_pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let decode = |text: &str| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let decode_pair = |pair: Option<(&str, &str)>| decode(pair?.0).zip(decode(pair?.1));
    pairs.into_iter().map(Some).chain(query_pairs).map(decode_pair).collect()
}

impl Parameters {
    /// No error quotes `url`, any part of which may belong to an unescaped password.
    pub fn parse(url: &str, get_env_var: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut values = parse_url(url)
            .ok_or_else(|| anyhow!("the database's URL is not of the form postgres://USER@HOST:PORT/DATABASE"))?;
        ensure!(
            values.keys().all(|name| PARAMETERS.iter().any(|(other, _)| other == name)),
            "the database's URL has a parameter that is not supported; the supported ones are {}",
            join(PARAMETERS.map(|(name, _)| name), ", ")
        );
        values.retain(|_, value| !value.is_empty());
        for (name, variable) in PARAMETERS {
            if let Some(value) = get_env_var(variable) {
                values.entry(name.to_owned()).or_insert(value);
            }
        }
        Ok(Self(values))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Splits a value that has one element for each host.
    pub fn get_list(&self, name: &str) -> Vec<&str> {
        self.get(name).map_or_else(Vec::new, |value| value.split(',').map(str::trim).collect())
    }

    /// Returns the option that the value of `name` selects, or `None` if it is not set.
    pub fn get_choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> Result<Option<T>> {
        let find_option = |value| {
            let option = options.iter().find(|(other, _)| *other == value).map(|(_, option)| *option);
            option.ok_or_else(|| anyhow!("{name} must be one of {}", join(options.iter().map(|option| option.0), ", ")))
        };
        self.get(name).map(find_option).transpose()
    }
}
