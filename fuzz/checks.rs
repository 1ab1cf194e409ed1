//! For each parser, a function that panics if an input violates one of its properties.

use std::io::Cursor;
use std::sync::LazyLock;

use jiff::tz::TimeZone;
use serde_json::Value;
use triagedesk::domain::attributes::{AttributeDefinition, AttributeType};
use triagedesk::domain::filter::{PaymentFilter, QueueFilter, split_terms};
use triagedesk::domain::records::RecordKind;
use triagedesk::domain::timeline::{PaymentSummary, TimelineEntry};
use triagedesk::ingest::{
    DateOrder, DecimalSeparator, Epoch, JsonReader, ListSelection, RecordReader, TimeFormat, parse_amount, parse_time,
    select_lists,
};
use triagedesk::policy::Condition;
use triagedesk::storage::{encode_entry, split_entries, split_log_record};

pub type Check = fn(&[u8]);

pub const CHECKS: [(&str, Check); 6] = [
    ("json", check_json),
    ("amounts", |input| check_amount(&String::from_utf8_lossy(input))),
    ("times", |input| check_time(&String::from_utf8_lossy(input))),
    ("filters", |input| check_filter(&String::from_utf8_lossy(input))),
    ("conditions", |input| check_condition(&String::from_utf8_lossy(input))),
    ("codec", check_codec),
];

/// It has daylight saving time, and needs no time zone database.
static TIME_ZONE: LazyLock<TimeZone> = LazyLock::new(|| TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap());

/// Returns `None` for a record that is rejected.
fn scan_records(input: &[u8], lists: ListSelection) -> Vec<Option<Value>> {
    let (mut reader, mut records) = (JsonReader::new(input, Box::new(Cursor::new(input.to_vec())), lists), Vec::new());
    while let Ok(Some(record)) = reader.read_record() {
        records.push(record.value.ok());
        assert!(records.len() <= input.len(), "the scanner does not advance");
    }
    records
}

/// An array has the same records as under serde, apart from those that are nested too deeply.
fn check_json(input: &[u8]) {
    let records = scan_records(input, select_lists(input));
    if let Ok(Value::Array(items)) = serde_json::from_slice(input)
        && input.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() < 16
    {
        assert_eq!(records, Vec::from_iter(items.into_iter().map(|item| item.is_object().then_some(item))));
    }
}

/// An amount survives formatting, and swapping the two separators in the text and in the setting.
fn check_amount(text: &str) {
    let swap_separator = |c| [('.', ','), (',', '.')].iter().find(|(from, _)| *from == c).map_or(c, |(_, to)| *to);
    let swapped_result = parse_amount(&String::from_iter(text.chars().map(swap_separator)), DecimalSeparator::Comma);
    if let Ok((amount, _)) = parse_amount(text, DecimalSeparator::Point) {
        assert_eq!(parse_amount(&amount.to_string(), DecimalSeparator::Point).ok(), Some((amount, None)));
        swapped_result.iter().for_each(|(swapped_amount, _)| assert_eq!(*swapped_amount, amount));
    }
}

/// A time survives formatting, under every setting.
fn check_time(text: &str) {
    let default_format = TimeFormat::new(DateOrder::Dmy, &TIME_ZONE);
    let orders =
        DateOrder::ALL.iter().map(|order| TimeFormat { order: *order, is_order_explicit: true, ..default_format });
    let origins = [None, Some(jiff::civil::date(2020, 3, 8).at(0, 0, 0, 0))];
    let epochs = (Epoch::ALL.iter())
        .flat_map(|epoch| origins.map(|origin| TimeFormat { epoch: Some(*epoch), origin, ..default_format }));
    for (time, _) in orders.chain(epochs).chain([default_format]).filter_map(|format| parse_time(text, format).ok()) {
        assert_eq!(parse_time(&time.to_string(), default_format).ok().map(|(parsed, _)| parsed), Some(time));
    }
}

/// A filter means the same as its terms joined by spaces.
fn check_filter(text: &str) {
    let build_definition = |value_type: &AttributeType| AttributeDefinition {
        record_kind: RecordKind::Transactions,
        name: value_type.to_string(),
        value_type: *value_type,
        entity_kind: None,
    };
    let definitions = Vec::from_iter(AttributeType::ALL.iter().map(build_definition));
    let [filters, rejoined_filters] = [text, &split_terms(text).join(" ")].map(|text| {
        (QueueFilter::parse(text, &definitions, &TIME_ZONE), PaymentFilter::parse(text, &definitions, &TIME_ZONE))
    });
    assert_eq!(filters, rejoined_filters);
}

/// A condition, and the name of its fact, survive formatting.
fn check_condition(text: &str) {
    if let Ok(condition) = text.parse::<Condition>() {
        assert_eq!(condition.fact.to_string().parse().as_ref(), Ok(&condition.fact));
        assert_eq!(condition.to_string().parse(), Ok(condition));
    }
}

/// An entry that decodes has the same summary under both decoders, and survives encoding.
fn check_codec(input: &[u8]) {
    let decode_entries = |block: &[u8]| -> Vec<TimelineEntry> {
        let entry_refs = split_entries(block).into_iter().flatten().filter_map(|entry| entry.decode_header());
        let entries = entry_refs.filter_map(|entry_ref| {
            let (summary, _) = (entry_ref.decode::<PaymentSummary>(), entry_ref.decode_device_and_card());
            entry_ref.decode::<TimelineEntry>().ok().inspect(|entry| assert_eq!(entry.summary, summary.unwrap()))
        });
        entries.collect()
    };
    let (entries, mut block) = (decode_entries(input), Vec::new());
    entries.iter().for_each(|entry| encode_entry(&mut block, &mut Vec::new(), entry));
    assert_eq!(decode_entries(&block), entries);
    assert!(split_log_record(input, |_| {}).is_none_or(|remaining| remaining.len() < input.len()));
}
