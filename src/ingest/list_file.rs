//! Reads a file of entries for the block, watch and allow lists.

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;

use super::formats::table::{Row, RowMarker};
use super::mapping::Mapping;
use super::parsers::ids::parse_id;
use super::parsers::time_format::{DateOrder, TimeFormat};
use super::parsers::times::parse_time;
use super::presets::library::PresetLibrary;
use super::sources::detection::TableOpener;
use super::sources::source::Source;
use crate::domain::attributes::names::to_snake_case;
use crate::domain::lists::ListKind;
use crate::domain::text::{format_thousands, is_in_word_list};
use crate::domain::time::{Time, TimeDelta};

const MAX_LIST_FILE_ROWS: usize = 100_000;
const LIST_HEADINGS: &str = "list list_name list_type";
const KIND_HEADINGS: &str = "kind type entity entity_kind entity_type";
const VALUE_HEADINGS: &str = "value id entity_id entity_value";
const REASON_HEADINGS: &str = "reason note comment";
const EXPIRY_HEADINGS: &str = "expires expires_at expiry expiry_date until";

/// The values for columns that the file lacks, and for empty cells.
#[derive(Default)]
pub struct ListDefaults {
    pub list: Option<ListKind>,
    pub kind: Option<String>,
    pub reason: Option<String>,
    pub expiry: Option<String>,
    pub encoding: Option<String>,
}

pub struct ListRow {
    pub line: u64,
    pub list: ListKind,
    /// In snake case.
    pub kind: String,
    pub value: String,
    pub reason: String,
    pub expires_at: Option<Time>,
}

fn parse_expiry(text: &str, order: DateOrder, now: Time) -> Result<Option<Time>> {
    match text.parse::<TimeDelta>() {
        _ if text.is_empty() || is_in_word_list("never none", text) => Ok(None),
        Ok(duration) => Ok(Some(now + duration)),
        Err(_) => parse_time(text, TimeFormat::new(order, &TimeZone::UTC))
            .map(|(at, _)| Some(at))
            .map_err(|error| anyhow!("the expiry \"{text}\" {error}")),
    }
}

/// Parses all `expiries` in one date order. Fails if two orders fit and disagree.
fn parse_expiries(expiries: &[(u64, String)], now: Time) -> Result<Vec<Option<Time>>> {
    let parse_all = |order| -> Result<Vec<_>> {
        expiries
            .iter()
            .map(|(line, text)| parse_expiry(text, order, now).with_context(|| format!("line {line}")))
            .collect()
    };
    match (parse_all(DateOrder::Dmy), parse_all(DateOrder::Mdy)) {
        (Ok(day_first), Ok(month_first)) if day_first != month_first => {
            bail!("the expiry dates could begin with the day or with the month; write them as 2027-03-01")
        }
        (Ok(times), _) | (_, Ok(times)) => Ok(times),
        (Err(error), _) => Err(error),
    }
}

/// Fails on the first row that is not valid.
pub fn read_list_file(source: Source, defaults: &ListDefaults, now: Time) -> Result<Vec<ListRow>> {
    let mapping = Mapping { encoding: defaults.encoding.clone(), ..Mapping::default() };
    let mut table = TableOpener { source, mapping, presets: PresetLibrary::default() }.open()?.table;
    let (mut row, mut rows, mut expiries) = (Row::default(), Vec::new(), Vec::new());
    while table.read_row(&mut row)? {
        if matches!(row.marker, Some(RowMarker::Comment | RowMarker::Rule | RowMarker::Header)) {
            continue;
        }
        ensure!(
            rows.len() < MAX_LIST_FILE_ROWS,
            "a list file has at most {} rows",
            format_thousands(MAX_LIST_FILE_ROWS)
        );
        let headings = Vec::from_iter(table.get_columns().iter().map(|heading| to_snake_case(heading)));
        let (list_row, expiry) = parse_row(&row, &headings, defaults).with_context(|| format!("line {}", row.line))?;
        expiries.push((row.line, expiry));
        rows.push(list_row);
    }
    rows.iter_mut().zip(parse_expiries(&expiries, now)?).for_each(|(row, expires_at)| row.expires_at = expires_at);
    Ok(rows)
}

/// Returns the row without its expiry, and the expiry's text.
fn parse_row(row: &Row, headings: &[String], defaults: &ListDefaults) -> Result<(ListRow, String)> {
    row.validate().map_err(|error| anyhow!(error))?;
    let get_cell = |names: &str| {
        let index = headings.iter().position(|heading| is_in_word_list(names, heading))?;
        Some(row.get_cell(index)).filter(|cell| !cell.is_empty())
    };
    let parse_list = |text: &str| {
        let name = to_snake_case(text);
        let name = name.trim_end_matches("list").trim_end_matches('_');
        name.parse().map_err(|_| anyhow!("the list \"{text}\" is not block, watch or allow"))
    };
    let list = get_cell(LIST_HEADINGS).map(parse_list).transpose()?.or(defaults.list);
    let kind = get_cell(KIND_HEADINGS)
        .or(defaults.kind.as_deref())
        .context("there is no kind; add the column kind, or pass --kind")?;
    let kind = to_snake_case(kind);
    let value = get_cell(VALUE_HEADINGS).or_else(|| get_cell(&format!("{kind} {kind}_id")));
    let value = value.with_context(|| format!("there is no value in a column named value or {kind}"))?;
    let reason = get_cell(REASON_HEADINGS).or(defaults.reason.as_deref());
    let list_row = ListRow {
        line: row.line,
        list: list.context("there is no list; add the column list, or pass --list")?,
        value: parse_id(value).map_err(|error| anyhow!("the value {error}"))?.to_owned(),
        reason: reason.context("there is no reason; add the column reason, or pass --reason")?.to_owned(),
        expires_at: None,
        kind,
    };
    Ok((list_row, get_cell(EXPIRY_HEADINGS).or(defaults.expiry.as_deref()).unwrap_or_default().to_owned()))
}
