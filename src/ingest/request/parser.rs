//! Parses the records of one kind. Like a stream, it keeps what it has learnt about each key from request to request.

use anyhow::Result;
use serde_json::Value;

use super::rows::flatten_record;
use super::types::RequestError;
use crate::clock::Clock;
use crate::domain::card::Tokeniser;
use crate::domain::records::RecordKind;
use crate::domain::text::truncate_to_width;
use crate::ingest::attributes::catalog::AttributeCatalog;
use crate::ingest::attributes::encoder::AttributeEncoder;
use crate::ingest::formats::flattener::Flattener;
use crate::ingest::formats::table::Row;
use crate::ingest::inference::fields::Field;
use crate::ingest::inference::plan::ImportPlan;
use crate::ingest::inference::settings::ImportSettings;
use crate::ingest::inference::time_zones::ZoneGuard;
use crate::ingest::loader::record_parser::RecordParser;
use crate::ingest::loader::sanitiser::Sanitiser;
use crate::ingest::mapping::{Columns, Mapping};
use crate::ingest::parsers::amounts::DecimalSeparator;
use crate::ingest::record::Record;

pub struct RequestParser<'a> {
    pub flattener: Flattener,
    record_parser: RecordParser<'a>,
    pub sanitiser: Sanitiser,
    attribute_encoder: AttributeEncoder,
    tokeniser: &'a Tokeniser,
}

impl<'a> RequestParser<'a> {
    /// Binds each field of `kind` to the key of its own name.
    pub fn new(
        kind: RecordKind,
        options: &Mapping,
        (settings, catalog): (&ImportSettings, &AttributeCatalog),
        (tokeniser, clock): (&'a Tokeniser, &'a Clock),
    ) -> Result<Self> {
        let (fields, mut flattener) = (Field::list_for_kind(kind), Flattener::default());
        fields.iter().for_each(|field| _ = flattener.add_column(field.name()));
        let columns = fields.iter().map(|field| (*field, Columns::Single(field.name().to_owned()))).collect();
        let mapping = Mapping { columns, decimal: Some(DecimalSeparator::Point), ..options.clone() };
        let mut plan = ImportPlan { kind, ..ImportPlan::from_columns(&flattener.columns, &mapping)? };
        plan.bind_new_columns(&flattener.columns)?;
        let mut sanitiser = Sanitiser::new(&plan, &[]);
        sanitiser.resolve_policies(settings, false, &[])?;
        let record_parser = RecordParser::new(plan, tokeniser, ZoneGuard::new(settings), clock);
        Ok(Self { flattener, record_parser, sanitiser, attribute_encoder: AttributeEncoder::new(catalog), tokeniser })
    }

    /// Stricter than a file import, since the sender can correct a value at once and needs an id to retry safely.
    fn parse_row(&mut self, row: &Row) -> Result<Result<Record, String>> {
        let plan = &self.record_parser.plan;
        if plan.kind == RecordKind::Transactions && row.error.is_none() && plan.get_text(row, Field::TxnId).is_none() {
            return Ok(Err("txn_id is empty".to_owned()));
        }
        let result = self.record_parser.parse_row(row)?;
        let Some(field) = self.record_parser.unreadable_fields.first() else { return Ok(result) };
        let text = self.record_parser.plan.get_text(row, *field).unwrap_or_default();
        Ok(Err(format!(
            "{field} \"{}\" is not a valid value",
            truncate_to_width(&self.tokeniser.scrub_text(&text), 60)
        )))
    }

    pub fn parse_records(&mut self, values: &[Value]) -> Result<Vec<Record>, RequestError> {
        let fields = Field::list_for_kind(self.record_parser.plan.kind);
        let rows =
            values.iter().enumerate().map(|(index, value)| flatten_record(&mut self.flattener, fields, index, value));
        let mut rows = rows.collect::<Result<Vec<Row>, _>>()?;
        let plan = &mut self.record_parser.plan;
        let has_new_columns = self.flattener.columns.len() > plan.columns.len();
        if has_new_columns {
            let result =
                plan.bind_new_columns(&self.flattener.columns).and_then(|()| Ok(self.sanitiser.add_columns(plan)?));
            result.map_err(|error| RequestError::from_reason(0, error.to_string()))?;
        }
        rows.iter().skip(1).for_each(|row| self.sanitiser.observe(row));
        self.sanitiser.check_contents(&rows);
        let mut records = Vec::with_capacity(rows.len());
        for (index, row) in rows.iter_mut().enumerate() {
            self.sanitiser.sanitise(row, self.tokeniser);
            records.push(self.parse_row(row)?.map_err(|reason| RequestError::from_reason(index, reason))?);
        }
        let plan = &self.record_parser.plan;
        if has_new_columns {
            self.attribute_encoder.add_columns(plan, &rows);
        }
        for (record, row) in records.iter_mut().zip(&rows) {
            if let Some(attributes) = record.get_attributes_mut() {
                *attributes = self.attribute_encoder.encode_row(plan, row, &[]);
            }
        }
        Ok(records)
    }
}
