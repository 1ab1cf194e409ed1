//! Encodes the unbound cells of each row as the JSON text of its attributes.

use super::catalog::AttributeCatalog;
use super::definition::{AttributeEvidence, is_determined_by_payee};
use super::value_format::{ValueFormat, infer_decimal_separator};
use crate::domain::attributes::addresses::{SplitAddress, find_split_addresses};
use crate::domain::attributes::entity_kinds::{ADDRESS_KIND, recognise_entity_kind};
use crate::domain::attributes::names::has_listed_word;
use crate::domain::attributes::type_inference::{MAX_SAMPLE_VALUES, infer_attribute_type, is_label_name};
use crate::domain::attributes::values::{parse_plain_number, push_json_string};
use crate::domain::attributes::{AttributeType, Attributes};
use crate::domain::records::RecordKind;
use crate::ingest::formats::table::Row;
use crate::ingest::inference::column_options::is_column_listed;
use crate::ingest::inference::headings::get_heading_zone;
use crate::ingest::inference::plan::ImportPlan;
use crate::ingest::parsers::amounts::DecimalSeparator;
use crate::ingest::parsers::ids::parse_id;
use crate::ingest::parsers::text::is_blank;
use crate::policy::build_attribute_name;

struct AttributeColumn {
    index: usize,
    name: String,
    /// The JSON text that precedes the value: `"name":`.
    key: String,
    /// True if `NA` can be Namibia or North America, and is therefore not a null marker.
    is_region: bool,
    /// True if the formatting that a spreadsheet adds to an id is removed.
    is_label: bool,
    is_address_part: bool,
    /// `None` until the column's first value.
    value_type: Option<AttributeType>,
    format: ValueFormat,
}

impl AttributeColumn {
    fn get_value<'a>(&self, row: &'a Row) -> Option<&'a str> {
        let cell = row.get_cell(self.index);
        let is_absent = match cell {
            "NA" => !self.is_region,
            // A category such as a 3DS result can be `none`. Python's null marker is `None`.
            "none" | "NONE" => self.value_type.is_some_and(|value_type| value_type != AttributeType::Category),
            _ => is_blank(cell),
        };
        (!is_absent).then(|| if self.is_label { parse_id(cell).unwrap_or(cell) } else { cell })
    }

    /// Returns up to `MAX_SAMPLE_VALUES` values that are spread evenly over `rows`.
    fn sample_values<'a>(&self, rows: &'a [Row]) -> Vec<&'a str> {
        let values = rows.iter().filter(|row| row.error.is_none()).filter_map(|row| self.get_value(row));
        let values: Vec<&str> = values.filter(|value| !is_blank(value)).collect();
        let step = values.len().div_ceil(MAX_SAMPLE_VALUES).max(1);
        values.into_iter().step_by(step).collect()
    }

    /// Infers the format and the type from `rows`, and adds the definition to `catalog`.
    fn define(&mut self, plan: &ImportPlan, rows: &[Row], values: &[&str], catalog: &AttributeCatalog) {
        self.format.refine(values);
        let is_numeric_cell = |row: &Row| row.numeric_indexes.contains(&self.index);
        if rows.iter().find(|row| self.get_value(row).is_some()).is_some_and(is_numeric_cell) {
            self.format.decimal_separator.get_or_insert(DecimalSeparator::Point);
        }
        // An ambiguous number such as `1,234` still shows that the column holds numbers.
        let point_format = ValueFormat { decimal_separator: Some(DecimalSeparator::Point), ..self.format.clone() };
        let parse_number =
            |value: &str| self.format.parse_number(value).or_else(|| point_format.parse_number(value)).map(Into::into);
        let is_payees_address = || {
            self.name == ADDRESS_KIND && is_determined_by_payee(plan, rows, |row| self.get_value(row).map(Into::into))
        };
        let evidence = AttributeEvidence {
            record_kind: plan.kind,
            name: &self.name,
            inferred_type: infer_attribute_type(&self.name, values, parse_number, |value| {
                self.format.is_timestamp(value)
            }),
            recognised_kind: recognise_entity_kind(&self.name, values)
                .filter(|_| !self.is_address_part && !is_payees_address()),
            is_declared_entity: is_column_listed(&plan.mapping.entity, &plan.columns[self.index]),
        };
        let definition = evidence.resolve_definition(catalog);
        self.is_label |= definition.value_type == AttributeType::Identifier;
        self.value_type = Some(definition.value_type);
        catalog.add_definition(definition);
    }
}

struct AddressColumn {
    /// Its part indexes refer to `AttributeEncoder::columns`.
    address: SplitAddress,
    key: String,
}

pub struct AttributeEncoder {
    catalog: AttributeCatalog,
    columns: Vec<AttributeColumn>,
    addresses: Vec<AddressColumn>,
    /// The attributes without a column that have been defined.
    text_names: Vec<String>,
    /// Reused for every row.
    json: String,
}

fn format_key(name: &str) -> String {
    let mut key = String::new();
    push_json_string(&mut key, name);
    key + ":"
}

/// Returns the formats that the options or the bound columns indicate for the column at `index`.
fn get_file_format(plan: &ImportPlan, index: usize) -> ValueFormat {
    let iter_bindings = || plan.bindings.iter().flatten();
    ValueFormat {
        decimal_separator: plan.mapping.decimal.or(iter_bindings().find_map(|binding| binding.decimal_separator)),
        date_order: plan.mapping.date_order.or(iter_bindings().find_map(|binding| binding.date_order)),
        is_order_explicit: plan.mapping.date_order.is_some(),
        zone: get_heading_zone(&plan.columns[index]).unwrap_or_else(|| plan.zone.clone()),
    }
}

impl AttributeEncoder {
    pub fn new(catalog: &AttributeCatalog) -> Self {
        Self {
            catalog: catalog.clone(),
            columns: Vec::new(),
            addresses: Vec::new(),
            text_names: Vec::new(),
            json: String::new(),
        }
    }

    /// Adds the attribute columns of `plan` that are new. `rows` must be sanitised.
    pub fn add_columns(&mut self, plan: &ImportPlan, rows: &[Row]) {
        let first_new_position = self.columns.len();
        let first_new_index = self.columns.last().map_or(0, |column| column.index + 1);
        for index in (first_new_index..plan.columns.len()).filter(|index| plan.is_attribute_column(*index)) {
            let name = build_attribute_name(&plan.columns[index], |name| {
                self.columns.iter().any(|column| column.name == name)
                    || self.addresses.iter().any(|column| column.address.name == name)
            });
            self.columns.push(AttributeColumn {
                index,
                key: format_key(&name),
                is_region: has_listed_word(&name, "country nationality region continent"),
                is_label: is_label_name(&name),
                is_address_part: false,
                value_type: None,
                format: get_file_format(plan, index),
                name,
            });
        }
        self.add_addresses(plan, rows);
        let new_columns = &mut self.columns[first_new_position..];
        let samples: Vec<Vec<&str>> = new_columns.iter().map(|column| column.sample_values(rows)).collect();
        let needs_separator = new_columns.iter().any(|column| column.format.decimal_separator.is_none());
        let shared_separator = needs_separator.then(|| infer_decimal_separator(&samples.concat())).flatten();
        for (column, values) in new_columns.iter_mut().zip(samples) {
            column.format.decimal_separator = column.format.decimal_separator.or(shared_separator);
            if !values.is_empty() || is_column_listed(&plan.mapping.entity, &plan.columns[column.index]) {
                column.define(plan, rows, &values, &self.catalog);
            }
        }
    }

    fn add_addresses(&mut self, plan: &ImportPlan, rows: &[Row]) {
        let names: Vec<&str> = self.columns.iter().map(|column| column.name.as_str()).collect();
        for address in find_split_addresses(&names) {
            address.part_indexes.iter().flatten().for_each(|position| self.columns[*position].is_address_part = true);
            if let Some(known) = self.addresses.iter_mut().find(|known| known.address.name == address.name) {
                known.address = address;
                continue;
            }
            let join_parts = |row: &Row| address.join_parts(|position| self.columns[position].get_value(row));
            let is_customers = address.is_qualified || !is_determined_by_payee(plan, rows, join_parts);
            let evidence = AttributeEvidence {
                record_kind: plan.kind,
                name: &address.name,
                inferred_type: AttributeType::Text,
                recognised_kind: is_customers.then_some(ADDRESS_KIND),
                is_declared_entity: false,
            };
            self.catalog.add_definition(evidence.resolve_definition(&self.catalog));
            self.addresses.push(AddressColumn { key: format_key(&address.name), address });
        }
    }

    /// Returns the JSON key of the text attribute `name`, which is defined on first use.
    fn get_text_key(&mut self, record_kind: RecordKind, name: &str) -> String {
        if !self.text_names.iter().any(|other| other == name) {
            self.text_names.push(name.to_owned());
            let evidence = AttributeEvidence {
                record_kind,
                name,
                inferred_type: AttributeType::Category,
                recognised_kind: None,
                is_declared_entity: false,
            };
            self.catalog.add_definition(evidence.resolve_definition(&self.catalog));
        }
        format_key(name)
    }

    /// `row` must be sanitised. `texts` are the names and values of further attributes.
    pub fn encode_row(&mut self, plan: &ImportPlan, row: &Row, texts: &[(String, String)]) -> Attributes {
        let is_free = |(name, _): &&(String, String)| self.columns.iter().all(|column| column.name != *name);
        let texts = Vec::from_iter(texts.iter().filter(is_free));
        let texts = Vec::from_iter(texts.into_iter().map(|(name, text)| (self.get_text_key(plan.kind, name), text)));
        let json = &mut self.json;
        json.clear();
        let push_key = |json: &mut String, key: &str| {
            json.push(if json.is_empty() { '{' } else { ',' });
            json.push_str(key);
        };
        for column in &mut self.columns {
            if column.value_type.is_none() && column.get_value(row).is_some() {
                let rows = std::slice::from_ref(row);
                column.define(plan, rows, &column.sample_values(rows), &self.catalog);
            }
            let Some((value, value_type)) = column.get_value(row).zip(column.value_type) else { continue };
            push_key(json, &column.key);
            // A cell that is a number in JSON or a workbook has a decimal point, whatever the file's text cells have.
            let is_typed_number = value_type == AttributeType::Number
                && column.format.decimal_separator != Some(DecimalSeparator::Point)
                && value.contains('.')
                && row.numeric_indexes.contains(&column.index);
            match is_typed_number.then(|| parse_plain_number(value)).flatten() {
                Some(number) => json.push_str(&number),
                None => column.format.push_json_value(json, value, value_type),
            }
        }
        for AddressColumn { address, key } in &self.addresses {
            if let Some(value) = address.join_parts(|position| self.columns[position].get_value(row)) {
                push_key(json, key);
                push_json_string(json, &value);
            }
        }
        for (key, text) in texts {
            push_key(json, &key);
            push_json_string(json, text);
        }
        if json.is_empty() {
            return Attributes::default();
        }
        json.push('}');
        Attributes::from_json(json)
    }
}
