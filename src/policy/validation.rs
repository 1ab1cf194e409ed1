//! Detects conditions that no payment can satisfy.

use super::condition::{BRACKETS, Condition, Predicate, remove_quoted_text};
use super::fact_name::FactName;
use super::facts::{Facts, Unit, Value};
use crate::domain::money::{Amount, Money, Rates};
use crate::domain::text::join;
use crate::domain::time::TimeDelta;

/// The smallest difference between two numbers in a condition.
const RESOLUTION: f64 = 1e-4;

/// Fails unless some fact values satisfy all of `when` without satisfying all of `unless`.
pub(super) fn check_satisfiable(when: &[Condition], unless: &[Condition], rates: &Rates) -> Result<(), String> {
    for condition in when.iter().chain(unless) {
        check_list_syntax(condition)?;
    }
    for conditions in [when, unless] {
        for fact in conditions.iter().map(|condition| &condition.fact) {
            let fact_conditions: Vec<&Condition> =
                conditions.iter().filter(|condition| condition.fact == *fact).collect();
            if !is_satisfiable(&fact_conditions, None, rates) {
                let quoted = join(fact_conditions.iter().map(|condition| format!("\"{condition}\"")), " with ");
                return Err(format!("{quoted} can never hold"));
            }
        }
    }
    let is_implied = |unless_condition: &Condition| {
        let fact_conditions: Vec<&Condition> =
            when.iter().filter(|condition| condition.fact == unless_condition.fact).collect();
        !fact_conditions.is_empty() && !is_satisfiable(&fact_conditions, Some(unless_condition), rates)
    };
    match !unless.is_empty() && unless.iter().all(is_implied) {
        true => Err("`when` implies `unless`, so the signal can never fire".to_owned()),
        false => Ok(()),
    }
}

fn check_list_syntax(condition: &Condition) -> Result<(), String> {
    let Predicate::OneOf { items, .. } = &condition.predicate else { return Ok(()) };
    let unquoted = remove_quoted_text(&condition.to_string());
    let is_unbalanced = |item: &String| {
        let has_unmatched_bracket =
            BRACKETS.into_iter().any(|(open, close)| item.matches(open).count() != item.matches(close).count());
        let is_quoted =
            ['"', '\''].iter().any(|quote| condition.to_string().contains(&format!("{quote}{item}{quote}")));
        !is_quoted && (has_unmatched_bracket || item.starts_with(['"', '\'']) || item.ends_with('"'))
    };
    let has_spaced_numbers = |item: &String| {
        item.contains(' ') && item.chars().all(|c| c.is_ascii_digit() || c == ' ') && unquoted.contains(item.as_str())
    };
    match items.iter().find(|item| is_unbalanced(item)) {
        _ if unquoted.contains(';') || items.iter().any(has_spaced_numbers) => {
            Err(format!("in \"{condition}\", separate the items with commas, or put a single value in quotes"))
        }
        _ if unquoted.contains('*') => Err(format!(
            "\"{condition}\" has a *, which is no wildcard; list the values, or put a literal one in quotes"
        )),
        _ if items.iter().any(String::is_empty) => Err(format!("\"{condition}\" has an empty value")),
        Some(item) => Err(format!("in \"{condition}\", the item {item} has an unmatched bracket or quote")),
        None => Ok(()),
    }
}

/// True if some value satisfies all of `conditions`, which test one fact, and does not satisfy `excluded`.
fn is_satisfiable(conditions: &[&Condition], excluded: Option<&Condition>, rates: &Rates) -> bool {
    let all_conditions: Vec<&Condition> = conditions.iter().copied().chain(excluded).collect();
    let (fact, currency) =
        (&all_conditions[0].fact, all_conditions.iter().find_map(|condition| condition.get_currency()));
    let convert_limit = |(limit, source_currency)| match source_currency {
        Some(_) => rates.convert(Money::new(Amount::from_f64_rounded(limit), source_currency), currency),
        None => Some(limit),
    };
    // Limits without an exchange rate cannot be compared, so assume that the conditions are satisfiable.
    let Some(limits) = all_conditions
        .iter()
        .filter_map(|condition| condition.get_limit())
        .map(convert_limit)
        .collect::<Option<Vec<f64>>>()
    else {
        return true;
    };
    list_boundary_values(fact, &all_conditions, &limits).into_iter().any(|value| {
        let mut facts = Facts::empty(currency);
        facts.set_named_value(fact, value);
        let is_satisfied = |condition: &Condition| condition.evaluate(&facts, rates) == Some(true);
        conditions.iter().all(|condition| is_satisfied(condition)) && !excluded.is_some_and(is_satisfied)
    })
}

/// Returns one valid value of `fact` from each equivalence class of `conditions`.
fn list_boundary_values(fact: &FactName, conditions: &[&Condition], limits: &[f64]) -> Vec<Value> {
    let list_texts = |condition: &&Condition| match &condition.predicate {
        Predicate::OneOf { items, .. } => items.clone(),
        Predicate::Time(_, limit) => Vec::from([-1, 0, 1].map(|n| (*limit + TimeDelta::from_micros(n)).to_string())),
        _ => Vec::new(),
    };
    let texts =
        conditions.iter().flat_map(list_texts).chain(["\0unlisted".into()]).map(|text| Value::Text(text.into()));
    let Some(fact) = fact.as_built_in() else {
        let numbers = limits.iter().flat_map(|limit| [limit.next_down(), *limit, limit.next_up()]).chain([0.0]);
        let is_in_range = |number: &f64| match fact {
            FactName::Feature(feature) => feature.measure.is_in_range(*number),
            _ => true,
        };
        return numbers.filter(is_in_range).map(Value::Number).chain(texts).collect();
    };
    match fact.unit() {
        Unit::Boolean => vec![Value::Boolean(true), Value::Boolean(false)],
        Unit::Text => texts.collect(),
        _ => {
            let list_adjacent_values = |limit: &f64| {
                [limit - RESOLUTION / 2.0, *limit, limit + RESOLUTION / 2.0, limit.ceil() - 1.0, limit.floor() + 1.0]
            };
            let numbers = limits.iter().flat_map(list_adjacent_values).chain([0.0]);
            numbers.filter(|number| fact.is_in_range(*number)).map(Value::Number).collect()
        }
    }
}
