//! Parses the whole input of an import into records and rejections.

use std::ops::ControlFlow;

use anyhow::Result;

use super::assumption::format_unreadable_name;
use super::record_parser::RecordParser;
use super::rejects::{Rejection, is_rejects_file, unescape_formulas};
use super::sanitiser::Sanitiser;
use super::skipped_rows::SkippedRows;
use crate::domain::card::Tokeniser;
use crate::domain::records::RecordKind;
use crate::ingest::attributes::catalog::AttributeCatalog;
use crate::ingest::attributes::encoder::AttributeEncoder;
use crate::ingest::formats::table::{Row, RowMarker, Table};
use crate::ingest::import::Import;
use crate::ingest::inference::fields::Field;
use crate::ingest::inference::sample::SampledTable;
use crate::ingest::inference::time_zones::ZoneGuard;
use crate::ingest::record::{ParsedRecord, Record};

/// What the user should know about a file that has been parsed.
#[derive(Debug, Clone, Default)]
pub struct ParseMessages {
    pub assumptions: Vec<String>,
    pub notes: Vec<String>,
}

pub type RowOutput = Result<ParsedRecord, Rejection>;

impl Import {
    /// Calls `visit` with each row's result and its size in bytes. Without `catalog`, records get no attributes.
    /// Returns the messages, and the error that ended parsing, if any.
    pub(in crate::ingest) fn parse_rows(
        self,
        tokeniser: &Tokeniser,
        catalog: Option<&AttributeCatalog>,
        mut visit: impl FnMut(RowOutput, usize) -> Result<ControlFlow<()>>,
    ) -> (ParseMessages, Result<()>) {
        let Some(sampled_table) = self.table else { return (ParseMessages::default(), Ok(())) };
        let SampledTable { mut table, sample, plan, sanitiser, mut assumptions, preset, .. } = *sampled_table;
        let mut parser = TableParser {
            is_rejects_input: is_rejects_file(&plan.columns),
            record_parser: RecordParser::new(plan, tokeniser, ZoneGuard::new(&self.settings), &self.clock),
            attribute_encoder: catalog.map(AttributeEncoder::new),
            skipped_rows: SkippedRows::default(),
            sanitiser,
            tokeniser,
        };
        let result = parser.parse_table(table.as_mut(), sample, &mut visit);
        let RecordParser { assumptions: row_assumptions, plan, .. } = &parser.record_parser;
        assumptions.append(&mut parser.sanitiser.assumptions);
        let row_assumptions =
            row_assumptions.iter().filter(|assumption| preset.is_none() || !assumption.is_settled_by_preset());
        assumptions.extend(row_assumptions.map(|assumption| assumption.format_message(plan)));
        assumptions.extend(catalog.and_then(AttributeCatalog::format_entity_assumption));
        let notes = table.list_notes().into_iter().chain(parser.skipped_rows.format_note()).collect();
        (ParseMessages { assumptions, notes }, result)
    }
}

struct TableParser<'a> {
    record_parser: RecordParser<'a>,
    attribute_encoder: Option<AttributeEncoder>,
    sanitiser: Sanitiser,
    skipped_rows: SkippedRows,
    tokeniser: &'a Tokeniser,
    is_rejects_input: bool,
}

impl TableParser<'_> {
    fn parse_table(
        &mut self,
        table: &mut dyn Table,
        mut sample: Vec<Row>,
        visit: &mut impl FnMut(RowOutput, usize) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut visit_row = |parser: &mut Self, row: &Row| match parser.parse_row(row)? {
            Some((output, byte_count)) => visit(output, byte_count),
            None => Ok(ControlFlow::Continue(())),
        };
        sample.iter_mut().for_each(|row| self.sanitise_row(row));
        self.add_attribute_columns(&sample);
        for row in sample {
            if visit_row(self, &row)?.is_break() {
                return Ok(());
            }
        }
        let mut row = Row::default();
        while table.read_row(&mut row)? {
            let has_new_columns = table.get_columns().len() > self.record_parser.plan.columns.len();
            if has_new_columns {
                self.record_parser.plan.bind_new_columns(table.get_columns())?;
                self.sanitiser.add_columns(&self.record_parser.plan)?;
            }
            self.sanitise_row(&mut row);
            if has_new_columns {
                self.add_attribute_columns(std::slice::from_ref(&row));
            }
            if visit_row(self, &row)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn add_attribute_columns(&mut self, rows: &[Row]) {
        self.attribute_encoder.iter_mut().for_each(|encoder| encoder.add_columns(&self.record_parser.plan, rows));
    }

    fn sanitise_row(&mut self, row: &mut Row) {
        if self.is_rejects_input {
            unescape_formulas(row);
        }
        self.sanitiser.sanitise(row, self.tokeniser);
    }

    /// True if the label that marks `row` is in an id column. Only a payment has enough other fields to outweigh that.
    fn has_marker_as_id(&self, row: &Row) -> bool {
        let (plan, label_index) = (&self.record_parser.plan, row.cells.iter().position(|cell| !cell.trim().is_empty()));
        plan.kind != RecordKind::Transactions
            && label_index.is_some_and(|index| plan.iter_bound_fields(index).any(Field::is_id))
    }

    fn list_unreadable_texts(&self, row: &Row) -> Vec<(String, String)> {
        let RecordParser { plan, unreadable_fields, .. } = &self.record_parser;
        let get_text = |field: &Field| {
            let text = self
                .tokeniser
                .scrub_national_ids(&self.tokeniser.scrub_text(&plan.get_text(row, *field)?))
                .into_owned();
            Some((format_unreadable_name(*field), text))
        };
        unreadable_fields.iter().filter_map(get_text).collect()
    }

    /// `row` must be sanitised. Returns `None` if it is skipped.
    fn parse_row(&mut self, row: &Row) -> Result<Option<(RowOutput, usize)>> {
        let mut byte_count = row.cells.as_slice().len();
        let result = match row.marker {
            Some(RowMarker::Ignored) => Ok(Record::Ignored),
            Some(marker) if matches!(marker, RowMarker::Header | RowMarker::Rule) || self.has_marker_as_id(row) => {
                Err(String::new())
            }
            _ => self.record_parser.parse_row(row)?,
        };
        let output = match (result, row.marker) {
            (Ok(mut record), _) => {
                let texts = self.list_unreadable_texts(row);
                if let Some((attributes, encoder)) = record.get_attributes_mut().zip(self.attribute_encoder.as_mut()) {
                    *attributes = encoder.encode_row(&self.record_parser.plan, row, &texts);
                    byte_count = byte_count.max(attributes.as_json().map_or(0, str::len));
                }
                Ok(ParsedRecord::new(row.line, record))
            }
            (Err(_), Some(marker)) => {
                self.skipped_rows.add_row(row.line, marker);
                return Ok(None);
            }
            (Err(reason), None) => {
                let cells = self.sanitiser.sanitise_rejected(row, self.tokeniser);
                byte_count += cells.len() * size_of::<String>();
                Err(Rejection { line: row.line, reason, cells })
            }
        };
        Ok(Some((output, byte_count)))
    }
}
