//! Converts the JSON body of a request to rows, within the limits on its shape.

use serde_json::Value;

use super::types::RequestError;
use crate::domain::attributes::names::COLLISION_PREFIX;
use crate::domain::card::mask_card_numbers;
use crate::domain::text::truncate_to_width;
use crate::ingest::formats::flattener::{Flattener, for_each_scalar};
use crate::ingest::formats::table::Row;
use crate::ingest::inference::fields::Field;
use crate::ingest::limits::{MAX_COLUMNS, MAX_FIELD_BYTES, MAX_NESTING_DEPTH, MAX_REQUEST_RECORDS};

/// Returns the records, and whether they came as an array.
pub fn parse_body(body: &[u8]) -> Result<(Vec<Value>, bool), RequestError> {
    let value = serde_json::from_slice(body)
        .map_err(|error| RequestError::Malformed(format!("the body is not JSON: {error}")))?;
    match value {
        Value::Array(records) if records.len() > MAX_REQUEST_RECORDS => Err(RequestError::TooLarge(format!(
            "the array has {} records, and the limit is {MAX_REQUEST_RECORDS}",
            records.len()
        ))),
        Value::Array(records) => Ok((records, true)),
        record => Ok((vec![record], false)),
    }
}

/// `scalar_count` accumulates over one record.
fn validate_value(value: &Value, depth: usize, scalar_count: &mut usize) -> Result<(), String> {
    let mut validate_child = |child| validate_value(child, depth + 1, scalar_count);
    match value {
        _ if depth > MAX_NESTING_DEPTH => Err(format!("is nested more than {MAX_NESTING_DEPTH} levels deep")),
        Value::Array(items) => items.iter().try_for_each(validate_child),
        Value::Object(members) => members.values().try_for_each(&mut validate_child),
        Value::String(text) if text.len() > MAX_FIELD_BYTES => Err(format!("is longer than {MAX_FIELD_BYTES} bytes")),
        Value::String(text) if text.contains('\0') => Err("contains a NUL character".to_owned()),
        _ if *scalar_count == MAX_COLUMNS => Err(format!("gives the record more than {MAX_COLUMNS} values")),
        _ => {
            *scalar_count += 1;
            Ok(())
        }
    }
}

fn validate_field_type(field: Field, value: &Value) -> Result<(), String> {
    let is_flag = matches!(field, Field::CardPresent | Field::IsFraud);
    match value {
        Value::Null | Value::String(_) | Value::Number(_) => Ok(()),
        Value::Bool(_) if is_flag => Ok(()),
        _ if is_flag => Err("must be true or false".to_owned()),
        _ => Err("must be a string or a number".to_owned()),
    }
}

/// The first columns of `flattener` must be `fields`. The members of `attributes` are read like further keys.
pub fn flatten_record(
    flattener: &mut Flattener,
    fields: &[Field],
    index: usize,
    record: &Value,
) -> Result<Row, RequestError> {
    let Value::Object(members) = record else {
        return Err(RequestError::from_reason(index, "a record must be a JSON object".to_owned()));
    };
    let (mut row, mut scalar_count) = (Row::default(), 0);
    let find_field = |key: &str| fields.iter().find(|field| field.name().eq_ignore_ascii_case(key.trim()));
    for (key, value) in members {
        let result = validate_value(value, 1, &mut scalar_count)
            .and(find_field(key).map_or(Ok(()), |field| validate_field_type(*field, value)))
            .and(if key.contains('\0') { Err("contains a NUL character".to_owned()) } else { Ok(()) });
        result.map_err(|reason| {
            let key = truncate_to_width(&mask_card_numbers(key), 60);
            RequestError::Rejected { index, message: format!("{key} {reason}"), field: Some(key), is_conflict: false }
        })?;
    }
    for (key, value) in members {
        let is_attribute_object = key == "attributes" && value.is_object();
        for_each_scalar(if is_attribute_object { "" } else { key }, value, &mut |path, text, is_number| {
            match is_attribute_object && find_field(path).is_some() {
                _ if path.contains('\0') => row.error = Some("a key contains a NUL character".to_owned()),
                true => flattener.set_cell(&format!("{COLLISION_PREFIX}{path}"), text, is_number, &mut row),
                false => flattener.set_cell(path, text, is_number, &mut row),
            }
        });
    }
    flattener.finish_row(&mut row);
    Ok(row)
}
