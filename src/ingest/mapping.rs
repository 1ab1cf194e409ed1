//! Import configuration, from a mapping file or command-line options.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs::Encoding;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::domain::evidence::is_default;
use crate::domain::money::Currency;
use crate::domain::named_enum;
use crate::domain::records::RecordKind;
use crate::domain::text::parse_toml;
use crate::domain::time::TimeDelta;
use crate::ingest::inference::fields::Field;
use crate::ingest::inference::synonyms::is_known_heading;
use crate::ingest::parsers::amounts::{DecimalSeparator, SignConvention};
use crate::ingest::parsers::time_format::{DateOrder, Epoch};

named_enum! {
    /// What `payee_id` identifies: an account of the same kind as `customer_id`, or a merchant.
    PayeeKind as "snake_case" { Accounts, Merchants }
}

/// The columns or JSON paths that make up one field. An empty list leaves the field unbound.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a column's name or a list of names")]
pub enum Columns {
    #[serde(rename = "One")]
    Single(String),
    Joined(Vec<String>),
}

impl Columns {
    pub fn names(&self) -> &[String] {
        match self {
            Self::Single(name) if name.is_empty() => &[],
            Self::Single(name) => std::slice::from_ref(name),
            Self::Joined(names) => names,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    pub preset: Option<String>,
    pub kind: Option<RecordKind>,
    pub encoding: Option<String>,
    pub sheet: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub no_header: bool,
    pub currency: Option<Currency>,
    pub decimal: Option<DecimalSeparator>,
    pub sign: Option<SignConvention>,
    /// True if amounts are in the currency's minor unit, such as cents.
    pub minor_units: Option<bool>,
    pub date_order: Option<DateOrder>,
    #[serde(alias = "time_unit")]
    pub epoch: Option<Epoch>,
    /// The date, or date and time, from which numeric times count.
    pub time_origin: Option<String>,
    /// True if a payment has a row for each of its states, and its time is the earliest of theirs.
    #[serde(skip_serializing_if = "is_default")]
    pub earliest_time: bool,
    /// True if the checks for reused ids and rewritten payments are skipped. It is never saved.
    #[serde(skip)]
    pub force: bool,
    pub timezone: Option<String>,
    pub label_delay: Option<TimeDelta>,
    pub payees: Option<PayeeKind>,
    /// Columns whose equal values link customers.
    #[serde(skip_serializing_if = "is_default")]
    pub entity: Vec<String>,
    /// Columns that are neither bound to a field nor stored.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore: Vec<String>,
    /// Columns whose long numbers are card numbers and are tokenised.
    #[serde(skip_serializing_if = "is_default")]
    pub card_columns: Vec<String>,
    /// Columns whose long numbers are not card numbers and are stored unchanged.
    #[serde(skip_serializing_if = "is_default")]
    pub id_columns: Vec<String>,
    pub columns: BTreeMap<Field, Columns>,
    /// The fields that have one value in every row.
    #[serde(skip_serializing_if = "is_default")]
    pub set: BTreeMap<Field, String>,
    /// By currency code, the decimal places of minor units that differ from ISO 4217.
    #[serde(skip_serializing_if = "is_default")]
    pub decimal_places: BTreeMap<String, u32>,
    /// For each field, maps cell text to its replacement. `*` matches any other text.
    #[serde(skip_serializing_if = "is_default")]
    pub values: BTreeMap<Field, BTreeMap<String, String>>,
}

impl Mapping {
    pub fn load(path: &Path) -> Result<Self> {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read the mapping {}", path.display()))?;
        parse_toml(&text).map_err(|error| anyhow!("{}, {error}", path.display()))
    }

    /// Fills each unset option from `defaults`.
    pub fn with_defaults(self, mut defaults: Self) -> Self {
        defaults.card_columns.retain(|name| !self.id_columns.contains(name));
        defaults.columns.retain(|field, _| !self.set.contains_key(field));
        defaults.set.retain(|field, _| !self.columns.contains_key(field));
        let is_used = |name: &String| self.entity.contains(name) || self.is_mapped_heading(name);
        defaults.ignore.retain(|name| !is_used(name));
        for (field, translations) in self.values {
            defaults.values.entry(field).or_default().extend(translations);
        }
        Self {
            preset: self.preset.or(defaults.preset),
            kind: self.kind.or(defaults.kind),
            encoding: self.encoding.or(defaults.encoding),
            sheet: self.sheet.or(defaults.sheet),
            currency: self.currency.or(defaults.currency),
            decimal: self.decimal.or(defaults.decimal),
            sign: self.sign.or(defaults.sign),
            minor_units: self.minor_units.or(defaults.minor_units),
            no_header: self.no_header || defaults.no_header,
            time_origin: self.time_origin.or(defaults.time_origin),
            earliest_time: self.earliest_time || defaults.earliest_time,
            force: self.force,
            set: defaults.set.into_iter().chain(self.set).collect(),
            decimal_places: defaults.decimal_places.into_iter().chain(self.decimal_places).collect(),
            date_order: self.date_order.or(defaults.date_order),
            epoch: self.epoch.or(defaults.epoch),
            timezone: self.timezone.or(defaults.timezone),
            label_delay: self.label_delay.or(defaults.label_delay),
            payees: self.payees.or(defaults.payees),
            entity: [defaults.entity, self.entity].concat(),
            ignore: [defaults.ignore, self.ignore].concat(),
            card_columns: [defaults.card_columns, self.card_columns].concat(),
            id_columns: [defaults.id_columns, self.id_columns].concat(),
            columns: defaults.columns.into_iter().chain(self.columns).collect(),
            values: defaults.values,
        }
    }

    /// Returns the options that are remembered for a header. The database saves the others by column or by zone, or
    /// needs them to read the header.
    pub(crate) fn to_answers(&self) -> Self {
        let mut answers = Self { preset: None, sheet: None, timezone: None, force: false, ..self.clone() };
        (answers.entity, answers.card_columns, answers.id_columns) = Default::default();
        answers.ignore.sort();
        answers.ignore.dedup();
        answers
    }

    /// True if an option says how amounts, times or keywords are written, which one file's values may not show.
    pub(crate) fn describes_values(&self) -> bool {
        let has_amount_format = self.minor_units.is_some() || self.sign.is_some() || self.decimal.is_some();
        has_amount_format || self.date_order.is_some() || self.epoch.is_some() || !self.values.is_empty()
    }

    pub(crate) fn parse_time_origin(&self) -> Result<Option<DateTime>> {
        let parse = |text: &String| {
            text.trim().parse().map_err(|_| anyhow!("the time origin \"{text}\" is not a date such as 2026-01-31"))
        };
        let needs_origin = matches!(self.epoch, Some(Epoch::Minutes | Epoch::Hours | Epoch::Days));
        ensure!(self.time_origin.is_some() || !needs_origin, "this --time-unit needs --time-origin");
        ensure!(self.time_origin.is_none() || self.epoch.is_some(), "--time-origin needs --time-unit");
        self.time_origin.as_ref().map(parse).transpose()
    }

    pub(crate) fn get_decimal_places(&self, currency: Currency) -> u32 {
        self.decimal_places.get(currency.as_str()).copied().unwrap_or_else(|| currency.get_decimal_places())
    }

    pub(crate) fn has_utc_zone(&self) -> bool {
        let is_utc =
            |name: &String| ["UTC", "Etc/UTC", "GMT", "+00:00"].iter().any(|utc| utc.eq_ignore_ascii_case(name));
        self.timezone.as_ref().is_some_and(is_utc)
    }

    pub(crate) fn parse_zone(&self) -> Result<TimeZone> {
        let Some(name) = &self.timezone else { return Ok(TimeZone::UTC) };
        let parsed = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name);
        parsed.map_err(|_| anyhow!("\"{name}\" is not a time zone such as Australia/Sydney or +10:00"))
    }

    pub(crate) fn parse_encoding(&self) -> Result<Option<&'static Encoding>> {
        let find_encoding = |label: &String| {
            let encoding = Encoding::for_label(label.replace("latin-", "latin").as_bytes());
            encoding.with_context(|| format!("\"{label}\" is not an encoding such as windows-1252 or shift_jis"))
        };
        self.encoding.as_ref().map(find_encoding).transpose()
    }

    /// True if `heading` is explicitly mapped or is a known synonym of a field.
    pub(crate) fn is_recognised_heading(&self, heading: &str) -> bool {
        is_known_heading(heading) || self.is_mapped_heading(heading)
    }

    pub(crate) fn is_mapped_heading(&self, heading: &str) -> bool {
        self.columns.values().flat_map(Columns::names).any(|name| name.eq_ignore_ascii_case(heading.trim()))
    }
}
