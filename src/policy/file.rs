//! The policy file: parsing, merging with the default policy, validation and hashing.

use std::collections::BTreeMap;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml::Spanned;

use super::bin::Bin;
use super::catalog::FactCatalog;
use super::condition::{Condition, Predicate};
use super::fact_name::FactName;
use super::facts::Unit;
use super::rules::{AllowRequirement, FitRecord, FourEyes, Pattern, Rules, Screening, SignalRule, Thresholds};
use super::scale::MAX_POINTS;
use super::table::Table;
use super::validation::check_satisfiable;
use crate::domain::case::Recommendation;
use crate::domain::decision::ActionKind;
use crate::domain::filter::Comparison;
use crate::domain::ids::PolicyHash;
use crate::domain::money::{Currency, Rates};
use crate::domain::text::{get_line_number, parse_toml};
use crate::domain::time::TimeDelta;

pub const DEFAULT_POLICY: &str = include_str!("../../assets/policy.toml");
/// Hashes of the built-in policies of earlier releases. A database that uses one is updated to `DEFAULT_POLICY`.
pub const FORMER_DEFAULT_POLICY_HASHES: [&str; 1] =
    ["7c732574b34998218223bed513816ce50701e035d7b5ce6e85ec510c5aabd73a"];

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum BasePolicy {
    Default,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyFile {
    extends: Option<BasePolicy>,
    drop: Vec<Spanned<String>>,
    base_points: Option<Spanned<f64>>,
    thresholds: Option<Spanned<Thresholds>>,
    screening: Option<Screening>,
    deadlines: BTreeMap<Recommendation, TimeDelta>,
    four_eyes: Option<Spanned<FourEyes>>,
    #[serde(rename = "allow_needs")]
    allow_requirements: Option<Vec<Spanned<AllowRequirement>>>,
    pattern: Vec<Spanned<Pattern>>,
    signal: Vec<Spanned<SignalRule>>,
    table: Vec<Spanned<Table>>,
    fit: Option<FitRecord>,
    rates: BTreeMap<Currency, Spanned<f64>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub hash: PolicyHash,
    /// The fully resolved TOML, so that a later change to the default policy does not affect it.
    pub text: String,
    pub rules: Rules,
}

/// A byte offset in the policy file and an error message.
type PolicyError = (usize, String);

fn ensure_at_span<T>(is_valid: bool, spanned: &Spanned<T>, message: impl Into<String>) -> Result<(), PolicyError> {
    if is_valid { Ok(()) } else { Err((spanned.span().start, message.into())) }
}

fn upsert_by_id<T>(items: &mut Vec<T>, item: T, get_id: fn(&T) -> &str) {
    match items.iter().position(|other| get_id(other) == get_id(&item)) {
        Some(index) => items[index] = item,
        None => items.push(item),
    }
}

impl Policy {
    /// Like `parse`, but also rejects unsatisfiable conditions and facts that are not in `catalog`. Used for a policy
    /// that is not stored yet.
    pub fn parse_and_validate(text: &str, catalog: &FactCatalog) -> Result<Self, String> {
        let (policy, policy_file) = (Self::parse(text)?, parse_toml::<PolicyFile>(text)?);
        // `source` is the text that names the fact. Its first occurrence after `offset` gives the line number.
        let check_fact = |offset: usize, source: &str, fact: &FactName, predicate: &Predicate| {
            let get_line = || get_line_number(text, offset + text[offset..].find(source).unwrap_or(0));
            catalog.check_fact(fact, predicate).map_err(|error| format!("line {}: {error}", get_line()))
        };
        let check_conditions = |offset: usize, subject: &str, when: &[Condition], unless: &[Condition]| {
            for condition in when.iter().chain(unless) {
                check_fact(offset, &condition.to_string(), &condition.fact, &condition.predicate)?;
            }
            check_satisfiable(when, unless, &policy.rules.rates)
                .map_err(|error| format!("line {}: {subject}: {error}", get_line_number(text, offset)))
        };
        for signal in &policy_file.signal {
            let (SignalRule { id, when, unless, fact, .. }, offset) = (signal.get_ref(), signal.span().start);
            check_conditions(offset, &format!("signal \"{id}\""), when, unless)?;
            if let Some(fact) = fact {
                check_fact(offset, &format!("= \"{fact}\""), fact, &Predicate::Number(Comparison::Greater, 0.0))?;
            }
            for fact in signal.get_ref().iter_message_facts() {
                check_fact(offset, &format!("{{{fact}"), fact, &Predicate::Known)?;
            }
        }
        for pattern in &policy_file.pattern {
            let (Pattern { id, unless, .. }, offset) = (pattern.get_ref(), pattern.span().start);
            check_conditions(offset, &format!("pattern \"{id}\""), &[], unless)?;
            for evidence in pattern.get_ref().iter_evidence() {
                check_conditions(offset, &format!("pattern \"{id}\""), evidence, &[])?;
            }
        }
        for table in &policy_file.table {
            let offset = table.span().start;
            for (fact, bins) in table.get_ref().list_axes() {
                let has_range = bins.iter().any(|bin| matches!(bin, Bin::Range { .. }));
                let predicate = if has_range { Predicate::Number(Comparison::Greater, 0.0) } else { Predicate::Known };
                check_fact(offset, &format!("\"{fact}\""), fact, &predicate)?;
            }
            for fact in table.get_ref().text.iter().flat_map(|text| text.iter_facts()) {
                check_fact(offset, &format!("{{{fact}"), fact, &Predicate::Known)?;
            }
        }
        for requirement in policy_file.allow_requirements.iter().flatten() {
            check_conditions(
                requirement.span().start,
                "allow_needs",
                std::slice::from_ref(&requirement.get_ref().condition),
                &[],
            )?;
        }
        Ok(policy)
    }

    /// The error message includes the line number.
    pub fn parse(text: &str) -> Result<Self, String> {
        let policy_file: PolicyFile = parse_toml(text)?;
        let has_base = policy_file.extends.is_some();
        let rules = policy_file
            .resolve()
            .map_err(|(offset, error)| format!("line {}: {error}", get_line_number(text, offset)))?;
        let text = if has_base { rules.to_toml()? } else { text.to_owned() };
        Ok(Self { hash: Self::compute_hash(&text), text, rules })
    }

    pub fn parse_default() -> Result<Self, String> {
        Self::parse(DEFAULT_POLICY)
    }

    pub fn compute_hash(text: &str) -> PolicyHash {
        PolicyHash::new(hex::encode(Sha256::digest(text)))
    }
}

impl PolicyFile {
    fn build_base_rules(&self) -> Result<Rules, PolicyError> {
        if self.extends.is_some() {
            return Policy::parse_default().map(|policy| policy.rules).map_err(|error| (0, error));
        }
        let build_missing_error =
            |section| (0, format!("{section} is missing; add it, or begin the file with extends = \"default\""));
        let thresholds = self.thresholds.as_ref().ok_or_else(|| build_missing_error("[thresholds]"))?.get_ref().clone();
        Ok(Rules {
            base_points: 0.0,
            screening: Screening { min_score: thresholds.review },
            thresholds,
            deadlines: BTreeMap::new(),
            four_eyes: FourEyes::default(),
            allow_requirements: self
                .allow_requirements
                .as_ref()
                .map(|_| Vec::new())
                .ok_or_else(|| build_missing_error("[[allow_needs]]"))?,
            patterns: Vec::new(),
            signals: Vec::new(),
            tables: Vec::new(),
            fit: None,
            rates: Rates::default(),
        })
    }

    fn resolve(self) -> Result<Rules, PolicyError> {
        let mut rules = self.build_base_rules()?;
        if let Some(points) = self.base_points {
            ensure_at_span(
                points.get_ref().abs() <= MAX_POINTS,
                &points,
                "base_points must be between -1000 and 1000",
            )?;
            rules.base_points = points.into_inner();
        }
        if let Some(thresholds) = self.thresholds {
            let Thresholds { review, flag } = *thresholds.get_ref();
            ensure_at_span(
                0 < review && review <= flag && flag <= 100,
                &thresholds,
                "thresholds need 0 < review <= flag <= 100",
            )?;
            rules.thresholds = thresholds.into_inner();
        }
        rules.screening = self.screening.unwrap_or(rules.screening);
        rules.allow_requirements = self.allow_requirements.map_or(rules.allow_requirements, |requirements| {
            requirements.into_iter().map(Spanned::into_inner).collect()
        });
        rules.deadlines.extend(self.deadlines);
        for (currency, rate) in self.rates {
            ensure_at_span(
                rate.get_ref().is_finite() && *rate.get_ref() > 0.0,
                &rate,
                "a rate must be finite and positive",
            )?;
            rules.rates.0.insert(currency, rate.into_inner());
        }
        rules.four_eyes = self.four_eyes.map_or(rules.four_eyes, Spanned::into_inner);
        for id in self.drop {
            let previous_count = rules.signals.len();
            rules.signals.retain(|signal| signal.id != *id.get_ref());
            ensure_at_span(
                rules.signals.len() < previous_count,
                &id,
                format!("the default has no signal \"{}\" to drop", id.get_ref()),
            )?;
        }
        for (index, pattern) in self.pattern.iter().enumerate() {
            let Pattern { id, actions, .. } = pattern.get_ref();
            ensure_at_span(
                self.pattern[..index].iter().all(|other| other.get_ref().id != *id),
                pattern,
                format!("duplicate pattern id \"{id}\""),
            )?;
            ensure_at_span(has_only_protective_actions(actions), pattern, INVALID_ACTION_MESSAGE)?;
            ensure_at_span(
                pattern.get_ref().iter_evidence().all(|list| !list.is_empty()),
                pattern,
                "evidence has an empty list",
            )?;
            let inherited =
                rules.patterns.iter().find(|other| other.id == *id).and_then(|other| other.evidence.clone());
            let evidence = pattern.get_ref().evidence.clone().or(inherited);
            upsert_by_id(&mut rules.patterns, Pattern { evidence, ..pattern.get_ref().clone() }, |pattern| &pattern.id);
        }
        for (index, signal) in self.signal.iter().enumerate() {
            let id = &signal.get_ref().id;
            ensure_at_span(
                self.signal[..index].iter().all(|other| other.get_ref().id != *id),
                signal,
                format!("duplicate signal id \"{id}\""),
            )?;
            signal
                .get_ref()
                .validate(&rules)
                .map_err(|error| (signal.span().start, format!("signal \"{id}\": {error}")))?;
            upsert_by_id(&mut rules.signals, signal.get_ref().clone(), |signal| &signal.id);
        }
        for table in self.table {
            let id = &table.get_ref().id;
            ensure_at_span(!rules.has_id(id), &table, format!("duplicate table id \"{id}\""))?;
            ensure_at_span(is_valid_id(id), &table, format!("table \"{id}\": {INVALID_ID_MESSAGE}"))?;
            table.get_ref().validate().map_err(|error| (table.span().start, format!("table \"{id}\": {error}")))?;
            rules.tables.push(table.into_inner());
        }
        rules.fit = self.fit;
        Ok(rules)
    }
}

const INVALID_ID_MESSAGE: &str = "id must begin with a letter and contain only letters, digits, _ and -";

fn is_valid_id(id: &str) -> bool {
    id.starts_with(|c: char| c.is_ascii_alphabetic())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

const INVALID_ACTION_MESSAGE: &str =
    "actions must be block_card, hold_payment, recall_payment, restrict_account or block_payee";

fn has_only_protective_actions(actions: &[ActionKind]) -> bool {
    actions.iter().all(|action| ActionKind::PROTECTIVE.contains(action))
}

impl SignalRule {
    fn validate(&self, rules: &Rules) -> Result<(), String> {
        let unit = self.fact.as_ref().and_then(FactName::get_static_unit);
        let checks = [
            (!is_valid_id(&self.id), INVALID_ID_MESSAGE),
            (self.points.is_nan() || self.points.abs() > MAX_POINTS, "points must be between -1000 and 1000"),
            (self.fact.is_some() != self.scale.is_some(), "fact and scale must be set together"),
            (self.scale.is_some() && self.points != 0.0, "points and scale are mutually exclusive"),
            (self.scale.is_some() && self.recommend.is_some(), "recommend and scale are mutually exclusive"),
            (self.scale.is_none() && self.when.is_empty(), "set either when, or both fact and scale"),
            (matches!(unit, Some(Unit::Boolean | Unit::Text)), "scale requires a numeric fact"),
            (
                (unit == Some(Unit::Money)) != self.currency.is_some(),
                "currency is required for a scale on a monetary fact, and not allowed otherwise",
            ),
            (
                self.recommend == Some(Recommendation::Allow),
                "recommend must be FLAG or REVIEW; use negative points to lower the score",
            ),
            (
                !self.actions.is_empty() && self.recommend != Some(Recommendation::Flag),
                "actions requires recommend = \"FLAG\"",
            ),
            (!has_only_protective_actions(&self.actions), INVALID_ACTION_MESSAGE),
        ];
        if let Some((_, message)) = checks.iter().find(|(is_invalid, _)| *is_invalid) {
            return Err((*message).to_owned());
        }
        match self.patterns.iter().find(|id| rules.patterns.iter().all(|pattern| pattern.id != **id)) {
            Some(id) => Err(format!("there is no pattern \"{id}\"")),
            None => Ok(()),
        }
    }
}
