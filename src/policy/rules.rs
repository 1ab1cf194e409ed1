//! The rules of a policy.

use super::condition::Condition;
use super::condition::MonetaryThreshold;
use super::fact_name::FactName;
use super::facts::Fact;
use super::message_template::MessageTemplate;
use super::scale::Scale;
use super::table::Table;
use crate::domain::case::Recommendation;
use crate::domain::decision::ActionKind;
use crate::domain::evidence::is_default;
use crate::domain::money::{Currency, Money, Rates};
use crate::domain::time::TimeDelta;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Thresholds {
    pub review: u8,
    pub flag: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Screening {
    #[serde(rename = "from_score")]
    pub min_score: u8,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FourEyes {
    #[serde(skip_serializing_if = "is_default")]
    pub above: Option<MonetaryThreshold>,
    #[serde(skip_serializing_if = "is_default")]
    pub actions: Vec<ActionKind>,
}

/// The four-eyes rule evaluated for the amount of one case.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SecondApprovalRule {
    is_above_limit: bool,
    actions: Vec<ActionKind>,
}

impl SecondApprovalRule {
    pub fn is_required(&self, actions: impl IntoIterator<Item = ActionKind>) -> bool {
        self.is_above_limit || actions.into_iter().any(|action| self.actions.contains(&action))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AllowRequirement {
    pub condition: Condition,
    /// Displayed if `condition` is not met.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub id: String,
    pub name: String,
    /// The pattern is named if all conditions of one of these lists are true.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: Option<Vec<Vec<Condition>>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unless: Vec<Condition>,
    pub actions: Vec<ActionKind>,
    pub next_step: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignalRule {
    pub id: String,
    pub text: MessageTemplate,
    /// The signal fires only if all of these evaluate to true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    /// Suppresses the signal only if all of these evaluate to true, so an unknown fact never removes points.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unless: Vec<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub points: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub fact: Option<FactName>,
    /// The currency of the values in `scale`, if `fact` is monetary.
    #[serde(skip_serializing_if = "is_default")]
    pub currency: Option<Currency>,
    #[serde(skip_serializing_if = "is_default")]
    pub scale: Option<Scale>,
    /// The minimum recommendation when the signal fires.
    #[serde(skip_serializing_if = "is_default")]
    pub recommend: Option<Recommendation>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub actions: Vec<ActionKind>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub patterns: Vec<String>,
    /// Prepended to the pattern's `next_step`.
    #[serde(skip_serializing_if = "is_default")]
    pub warning: Option<MessageTemplate>,
}

/// What a fitted policy was fitted on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FitRecord {
    pub from: String,
    pub to: String,
    pub payments: u64,
    pub frauds: u64,
    /// The built-in signals that the fit removed. The next fit considers them again.
    pub removed_signals: Vec<String>,
}

/// A complete policy, with `extends` resolved.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Rules {
    /// The initial points of every payment.
    #[serde(skip_serializing_if = "is_default")]
    pub base_points: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub fit: Option<FitRecord>,
    pub thresholds: Thresholds,
    pub screening: Screening,
    pub deadlines: BTreeMap<Recommendation, TimeDelta>,
    #[serde(skip_serializing_if = "is_default")]
    pub four_eyes: FourEyes,
    #[serde(rename = "allow_needs")]
    pub allow_requirements: Vec<AllowRequirement>,
    #[serde(rename = "pattern")]
    pub patterns: Vec<Pattern>,
    #[serde(rename = "signal")]
    pub signals: Vec<SignalRule>,
    #[serde(rename = "table", skip_serializing_if = "is_default")]
    pub tables: Vec<Table>,
    pub rates: Rates,
}

impl Pattern {
    pub(super) fn iter_evidence(&self) -> impl Iterator<Item = &Vec<Condition>> {
        self.evidence.iter().flatten()
    }
}

impl SignalRule {
    pub fn can_raise_score(&self) -> bool {
        let mut knots = self.scale.iter().flat_map(|scale| &scale.0);
        self.points > 0.0 || self.recommend.is_some() || knots.any(|(_, points)| *points > 0.0)
    }

    /// True if the signal has no effect on the score or the recommendation.
    pub fn is_warning_only(&self) -> bool {
        self.points == 0.0 && self.scale.is_none() && self.recommend.is_none()
    }

    /// True if the signal tests the allow list, whose entries are mostly newer than the payments of a fit.
    pub fn has_list_condition(&self) -> bool {
        self.when.iter().any(|condition| condition.fact == FactName::BuiltIn(Fact::OnAllowList))
    }

    /// The facts that the signal's points depend on.
    pub fn iter_facts(&self) -> impl Iterator<Item = &FactName> {
        self.when.iter().chain(&self.unless).map(|condition| &condition.fact).chain(&self.fact)
    }

    /// The facts whose values are inserted into `text` or `warning`.
    pub(super) fn iter_message_facts(&self) -> impl Iterator<Item = &FactName> {
        self.warning.iter().chain([&self.text]).flat_map(MessageTemplate::iter_facts)
    }

    pub(super) fn iter_currencies(&self) -> impl Iterator<Item = Currency> {
        self.when.iter().chain(&self.unless).filter_map(Condition::get_currency).chain(self.currency)
    }
}

impl Rules {
    /// Yields each occurrence of a fact in the policy.
    pub fn iter_facts(&self) -> impl Iterator<Item = &FactName> {
        let conditions =
            (self.patterns.iter().flat_map(|pattern| pattern.iter_evidence().flatten().chain(&pattern.unless)))
                .chain(self.allow_requirements.iter().map(|requirement| &requirement.condition));
        let signal_facts =
            self.signals.iter().flat_map(|signal| signal.iter_facts().chain(signal.iter_message_facts()));
        let table_facts = self
            .tables
            .iter()
            .flat_map(|table| table.facts.iter().chain(table.text.iter().flat_map(|text| text.iter_facts())));
        signal_facts.chain(table_facts).chain(conditions.map(|condition| &condition.fact))
    }

    /// True for the result of `policy fit`. That of version 0.3.0 has only `base_points`.
    pub fn is_fitted(&self) -> bool {
        self.fit.is_some() || self.base_points != 0.0
    }

    pub fn to_toml(&self) -> Result<String, String> {
        toml::to_string(self).map_err(|error| error.to_string())
    }

    /// A missing or unconvertible `money` is treated as above the limit.
    pub fn get_second_approval_rule(&self, money: Option<Money>) -> SecondApprovalRule {
        let is_above_limit = self.four_eyes.above.is_some_and(|limit| {
            let converted = money.and_then(|money| self.rates.convert(money, Some(limit.currency)));
            converted.is_none_or(|amount| amount > limit.amount.to_f64())
        });
        SecondApprovalRule { is_above_limit, actions: self.four_eyes.actions.clone() }
    }

    /// True if any decision that needs two approvals under `self` needs only one under `new_rules`.
    pub fn is_weakened_by(&self, new_rules: &Self) -> bool {
        let is_action_removed =
            self.four_eyes.actions.iter().any(|action| !new_rules.four_eyes.actions.contains(action));
        // A change of exchange rates also changes the effective limit, so compare it in every currency.
        let convert_limit = |rules: &Self, currency| {
            let limit = rules.four_eyes.above?;
            Some(rules.rates.convert(Money::new(limit.amount, Some(limit.currency)), Some(currency)).unwrap_or(0.0))
        };
        let mut currencies =
            new_rules.rates.0.keys().copied().chain(new_rules.four_eyes.above.map(|limit| limit.currency));
        let is_limit_raised = self.four_eyes.above.is_some()
            && (new_rules.four_eyes.above.is_none()
                || currencies.any(|currency| convert_limit(new_rules, currency) > convert_limit(self, currency)));
        is_action_removed || is_limit_raised
    }
}
