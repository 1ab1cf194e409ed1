//! A look-up table from the bins of one or two facts to points.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::bin::{Bin, BinInput, find_bin_index};
use super::condition::get_number_in_currency;
use super::fact_name::FactName;
use super::facts::{Facts, Unit, Value};
use super::message_template::MessageTemplate;
use super::scale::MAX_POINTS;
use crate::domain::evidence::is_default;
use crate::domain::money::{Currency, Rates};
use crate::domain::text::{fold_case, format_thousands, join};

/// A lift between this and its inverse is too near the usual fraud rate to be quoted as the reason for points.
const MIN_NOTABLE_LIFT: f64 = 1.15;

/// The bin of each row with the number in each column. In a file, a row with one column is a bare number.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TableRows(pub Vec<(Bin, Vec<f64>)>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a number, or a list with one number per column")]
enum RowCells {
    One(f64),
    Many(Vec<f64>),
}

impl Serialize for TableRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(bin, cells)| match cells[..] {
            [cell] => (bin, RowCells::One(cell)),
            _ => (bin, RowCells::Many(cells.clone())),
        }))
    }
}

impl<'de> Deserialize<'de> for TableRows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse_row = |(bin, cells): (String, RowCells)| match cells {
            RowCells::One(cell) => Ok((bin.parse()?, vec![cell])),
            RowCells::Many(cells) => Ok((bin.parse()?, cells)),
        };
        let rows = IndexMap::<String, RowCells>::deserialize(deserializer)?.into_iter().map(parse_row);
        rows.collect::<Result<_, String>>().map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub id: String,
    /// The fact of the rows, then that of the columns, if any.
    pub facts: Vec<FactName>,
    /// The phrase for each of `facts`.
    pub text: Vec<MessageTemplate>,
    /// The phrase for each of `facts` if it is unknown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unknown_text: Vec<String>,
    /// The currency of the bins of a monetary fact. `None` matches only payments without a currency.
    #[serde(skip_serializing_if = "is_default")]
    pub currency: Option<Currency>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub columns: Vec<Bin>,
    pub points: TableRows,
    /// Each cell's fraud rate in the fitted payments, over the rate of them all. NaN if it had too few.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lift: TableRows,
}

/// The cell of a table that a payment is in.
#[derive(Debug, Clone, Copy)]
pub struct TableCell<'a> {
    pub table: &'a Table,
    row: &'a Bin,
    column_index: usize,
    pub points: f64,
}

impl Facts {
    /// Returns the value of `fact`, with an amount converted to `currency`.
    pub fn get_bin_input(&self, fact: &FactName, currency: Option<Currency>, rates: &Rates) -> BinInput {
        match self.get_named_value(fact) {
            Value::Number(_) if self.get_unit(fact) == Unit::Money => {
                get_number_in_currency(self, fact, currency, rates).map_or(BinInput::Unknown, BinInput::Number)
            }
            Value::Number(number) => BinInput::Number(*number),
            Value::Boolean(is_true) => BinInput::Boolean(*is_true),
            Value::Text(text) => BinInput::Text(fold_case(text)),
            _ => BinInput::Unknown,
        }
    }
}

impl Table {
    /// Returns `None` if a fact's value is in no bin.
    pub(super) fn find_cell(&self, facts: &Facts, rates: &Rates) -> Option<TableCell<'_>> {
        let mut inputs = self.facts.iter().map(|fact| facts.get_bin_input(fact, self.currency, rates));
        let row_index = find_bin_index(self.points.0.iter().map(|(bin, _)| bin), &inputs.next()?)?;
        let column_index = inputs.next().map_or(Some(0), |input| find_bin_index(self.columns.iter(), &input))?;
        let (row, cells) = &self.points.0[row_index];
        Some(TableCell { table: self, row, column_index, points: *cells.get(column_index)? })
    }

    /// Returns each fact with its bins.
    pub(super) fn list_axes(&self) -> Vec<(&FactName, Vec<&Bin>)> {
        let bins = [self.points.0.iter().map(|(bin, _)| bin).collect(), self.columns.iter().collect()];
        self.facts.iter().zip(bins).collect()
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let (fact_count, column_count) = (self.facts.len(), self.columns.len().max(1));
        let is_monetary = self.facts.iter().any(|fact| fact.get_static_unit() == Some(Unit::Money));
        let mut all_points = self.points.0.iter().flat_map(|(_, cells)| cells);
        let checks = [
            (!(1..=2).contains(&fact_count), "facts must name one fact or two"),
            (
                (fact_count == 2) == self.columns.is_empty(),
                "columns is required for two facts, and not allowed for one",
            ),
            (self.text.len() != fact_count, "text needs one phrase per fact"),
            (![0, fact_count].contains(&self.unknown_text.len()), "unknown_text needs one phrase per fact"),
            (self.currency.is_some() && !is_monetary, "currency requires a monetary fact"),
            (self.points.0.is_empty(), "points has no rows"),
            (!all_points.all(|points| points.abs() <= MAX_POINTS), "points must be between -1000 and 1000"),
        ];
        if let Some((_, message)) = checks.iter().find(|(is_invalid, _)| *is_invalid) {
            return Err((*message).to_owned());
        }
        if let Some((bin, _)) = self.points.0.iter().chain(&self.lift.0).find(|(_, cells)| cells.len() != column_count)
        {
            return Err(format!("the row \"{bin}\" needs {column_count} numbers, one per column"));
        }
        for (_, bins) in self.list_axes() {
            for (index, bin) in bins.iter().enumerate() {
                if let Some(other) = bins[..index].iter().find(|other| other.overlaps(bin)) {
                    return Err(format!("the bins \"{other}\" and \"{bin}\" overlap"));
                }
            }
        }
        Ok(())
    }
}

fn format_lift(lift: f64) -> String {
    match lift {
        0.0 => "no fraud among such payments".to_owned(),
        ..0.95 => format!("{}× the usual fraud rate", format!("{lift:.0e}").parse().unwrap_or(lift)),
        ..9.95 => format!("{lift:.1}× the usual fraud rate"),
        _ => format!("{}× the usual fraud rate", format_thousands(lift.round())),
    }
}

impl TableCell<'_> {
    /// Yields each of the table's facts with its bin.
    pub fn iter_bins(&self) -> impl Iterator<Item = (&FactName, &Bin)> {
        self.table.facts.iter().zip([self.row].into_iter().chain(self.table.columns.get(self.column_index)))
    }

    pub(super) fn format_sentence(&self, facts: &Facts) -> String {
        let mut phrases = Vec::from_iter(self.iter_bins().enumerate().map(|(index, (fact, bin))| {
            let unknown_text = self.table.unknown_text.get(index).filter(|_| *bin == Bin::Unknown);
            let unknown_text = unknown_text.filter(|_| !facts.get_named_value(fact).is_known());
            unknown_text.cloned().unwrap_or_else(|| self.table.text[index].render(facts))
        }));
        phrases.dedup();
        let lifts = self.table.lift.0.iter().find(|(bin, _)| bin == self.row);
        // The points hold the other signals equal and the lift does not, so the two can disagree.
        let remark = match lifts.map(|(_, lifts)| lifts[self.column_index]).filter(|lift| *lift >= 0.0) {
            Some(lift) if self.points > 0.0 && lift >= MIN_NOTABLE_LIFT => format_lift(lift),
            Some(lift) if self.points < 0.0 && lift <= MIN_NOTABLE_LIFT.recip() => format_lift(lift),
            Some(_) if self.points > 0.0 => "riskier than the other signals suggest".to_owned(),
            Some(_) => "less risky than the other signals suggest".to_owned(),
            None => return join(phrases, ", and "),
        };
        format!("{}: {remark}", join(phrases, ", and "))
    }
}
