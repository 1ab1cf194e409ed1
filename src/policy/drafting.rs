//! Writes rules: from the bins of a table, from a case, or from typed conditions.

use serde::Serialize;

use super::bin::{Bin, format_list};
use super::catalog::FactCatalog;
use super::condition::{Condition, remove_quoted_text};
use super::fact_name::FactName;
use super::facts::{Fact, Facts, Unit, Value};
use super::rules::{Rules, SignalRule};
use super::validation::check_satisfiable;
use crate::domain::attributes::names::make_name_unique;
use crate::domain::case::Recommendation;
use crate::domain::money::Currency;
use crate::domain::round_numbers::find_roundest_number;
use crate::domain::text::join;

const MAX_DRAFT_FACTS: usize = 3;
/// A signal with fewer points is no reason for a rule.
const MIN_DRAFT_POINTS: f64 = 3.0;
/// A draft's threshold is up to this share of the case's value away from it.
const DRAFT_MARGIN: f64 = 0.3;
const CONJUNCTION: &str = " and ";

/// Builds a signal's or a table's id from the names of its facts.
pub fn build_id<'a>(facts: impl IntoIterator<Item = &'a FactName>) -> String {
    let mut names = Vec::from_iter(facts.into_iter().map(FactName::as_str));
    names.dedup();
    let id = names.join("-").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if id.starts_with(|c: char| c.is_ascii_alphabetic()) { id } else { format!("fact_{id}") }
}

/// Returns the conditions that select `bin`, or none if it has no such form.
pub fn convert_bin_to_conditions(fact: &FactName, bin: &Bin, currency: Option<Currency>) -> Vec<Condition> {
    let currency = currency.filter(|_| fact.get_static_unit() == Some(Unit::Money));
    let suffix = currency.map_or(String::new(), |currency| format!(" {currency}"));
    let comparisons = match bin {
        Bin::Range { from, to } => {
            let bounds = [(">=", from), ("<", to)].into_iter().filter(|(_, bound)| bound.is_finite());
            bounds.map(|(operator, bound)| format!("{operator} {bound}{suffix}")).collect()
        }
        Bin::OneOf(items) => match (format_list(items), &items[..]) {
            (list, [item]) if list.len() == item.len() + 2 => vec![format!("= {item}")],
            (list, _) => vec![format!("in {list}")],
        },
        Bin::Other | Bin::Unknown => Vec::new(),
    };
    comparisons.iter().filter_map(|comparison| format!("{fact} {comparison}").parse().ok()).collect()
}

/// Returns the condition that `fact` is about as high as in `facts` or higher, or else as low or lower.
fn build_bound(facts: &Facts, fact: &FactName, is_lower_bound: bool) -> Vec<Condition> {
    let Some(value) = facts.get_named_number(fact) else { return Vec::new() };
    let margin =
        if facts.get_unit(fact) == Unit::Percent { (100.0 - value).min(value) } else { value.abs() } * DRAFT_MARGIN;
    let bin = match is_lower_bound {
        true => Bin::Range { from: find_roundest_number(value - margin, value), to: f64::INFINITY },
        false => Bin::Range { from: f64::NEG_INFINITY, to: find_roundest_number(value, (value + margin).max(1.0)) },
    };
    convert_bin_to_conditions(fact, &bin, facts.currency)
}

/// Splits `text` at each `and` that is outside quotes.
fn split_conjunction(text: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (index, _) in text.to_ascii_lowercase().match_indices(CONJUNCTION) {
        if index >= start
            && remove_quoted_text(&text[start..index + CONJUNCTION.len()])
                .ends_with(&text[index..][..CONJUNCTION.len()])
        {
            parts.push(&text[start..index]);
            start = index + CONJUNCTION.len();
        }
    }
    parts.push(&text[start..]);
    parts
}

impl Rules {
    pub fn has_id(&self, id: &str) -> bool {
        self.signals.iter().any(|signal| signal.id == id) || self.tables.iter().any(|table| table.id == id)
    }

    /// Returns a signal with an unused id that recommends REVIEW if all of `when` are true.
    pub fn build_rule(&self, when: Vec<Condition>) -> Result<SignalRule, String> {
        let format_phrase = |Condition { fact, .. }: &Condition| match fact.build_phrases() {
            Some((phrase, _)) => phrase,
            None => format!("{} {{{fact}}}", fact.as_str().replace('_', " ")),
        };
        let mut phrases = Vec::from_iter(when.iter().map(format_phrase));
        phrases.dedup();
        let id = make_name_unique(build_id(when.iter().map(|condition| &condition.fact)), |id| self.has_id(id));
        let (unless, points, fact, currency, scale, actions, patterns, warning) = Default::default();
        let (text, recommend) = (phrases.join(", and ").parse()?, Some(Recommendation::Review));
        Ok(SignalRule { id, text, when, unless, points, fact, currency, scale, recommend, actions, patterns, warning })
    }

    /// Parses and validates conditions that are joined by `and`.
    pub fn parse_rule(&self, text: &str, catalog: &FactCatalog) -> Result<SignalRule, String> {
        let when: Vec<Condition> = split_conjunction(text).into_iter().map(str::parse).collect::<Result<_, _>>()?;
        when.iter().try_for_each(|condition| catalog.check_fact(&condition.fact, &condition.predicate))?;
        check_satisfiable(&when, &[], &self.rates)?;
        self.build_rule(when)
    }

    /// Returns conditions, joined by `and`, that are true of `facts` and state the reasons for their score. Without any
    /// reason they name the payee and the amount.
    pub(super) fn draft_conditions(&self, facts: &Facts) -> String {
        let is_reason = |condition: &&Condition| condition.fact != FactName::BuiltIn(Fact::PaymentRun);
        let signal_reasons = self.iter_fired_signals(facts).map(|(signal, points)| {
            let is_rising = signal.scale.as_ref().is_some_and(|scale| scale.0[0].1 < scale.0[scale.0.len() - 1].1);
            let bound = signal.fact.iter().flat_map(|fact| build_bound(facts, fact, is_rising));
            (
                signal.recommend.map_or(points, |_| f64::INFINITY),
                Vec::from_iter(bound.chain(signal.when.iter().filter(is_reason).cloned())),
            )
        });
        let table_reasons = self.iter_table_cells(facts).map(|cell| {
            let conditions =
                cell.iter_bins().flat_map(|(fact, bin)| convert_bin_to_conditions(fact, bin, cell.table.currency));
            (cell.points, conditions.collect())
        });
        let mut reasons =
            Vec::from_iter(signal_reasons.chain(table_reasons).filter(|(points, _)| *points >= MIN_DRAFT_POINTS));
        reasons.sort_by(|a, b| b.0.total_cmp(&a.0));
        if reasons.iter().all(|(_, conditions)| conditions.is_empty()) {
            let payee = [Fact::PayeeId, Fact::Payee].into_iter().find_map(|fact| match facts.get(fact) {
                Value::Text(text) => Some((FactName::BuiltIn(fact), Bin::OneOf(vec![text.to_string()]))),
                _ => None,
            });
            reasons.extend(payee.map(|(fact, bin)| (0.0, convert_bin_to_conditions(&fact, &bin, None))));
            reasons.push((0.0, build_bound(facts, &FactName::BuiltIn(Fact::Amount), true)));
        }
        let (mut draft, mut used_facts) = (Vec::new(), Vec::new());
        for conditions in reasons.iter().flat_map(|(_, conditions)| conditions.chunk_by(|a, b| a.fact == b.fact)) {
            if used_facts.len() < MAX_DRAFT_FACTS && !used_facts.contains(&&conditions[0].fact) {
                used_facts.push(&conditions[0].fact);
                draft
                    .extend(conditions.iter().filter(|condition| condition.evaluate(facts, &self.rates) == Some(true)));
            }
        }
        join(draft, CONJUNCTION)
    }
}

impl SignalRule {
    /// Formats the signal as a section to append to a policy file.
    pub fn to_toml(&self) -> Result<String, String> {
        #[derive(Serialize)]
        struct Section<'a> {
            signal: [&'a SignalRule; 1],
        }
        toml::to_string(&Section { signal: [self] }).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::attributes::{AttributeDefinition, AttributeType};
    use crate::domain::records::RecordKind;
    use crate::policy::{Policy, can_list_value};

    proptest! {
        #![proptest_config(crate::tests::build_proptest_config(300))]

        #[test]
        fn rule_on_any_listed_value_is_valid_and_matches_it(value in "[aé'\"(]([aи7男 ,;*=<'\"(\\]{]| and | in ){0,5}[a男'\"\\]]") {
            prop_assume!(can_list_value(&value));
            let (name, record_kind, value_type) = ("brand".to_owned(), RecordKind::Transactions, AttributeType::Category);
            let fact: FactName = name.parse().unwrap();
            let catalog = FactCatalog::new(vec![AttributeDefinition { record_kind, name, value_type, entity_kind: None }]);
            let condition = convert_bin_to_conditions(&fact, &Bin::OneOf(vec![value.clone()]), None).remove(0);
            let rules = Policy::parse("[thresholds]\nreview = 1\nflag = 2\n[[allow_needs]]\ncondition = 'amount is known'\ntext = ''").unwrap().rules;
            let signal = rules.parse_rule(&format!("{condition} AND {condition}"), &catalog).unwrap();
            let mut facts = Facts::empty(None);
            facts.set_named_value(&fact, Value::Text(value.into()));
            prop_assert_eq!((signal.when.len(), signal.evaluate_input(&facts, &rules.rates)), (2, Some(1.0)));
        }
    }
}
