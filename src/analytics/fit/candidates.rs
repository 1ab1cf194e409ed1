//! Generates the facts that a fit may use from the data model: every entity and attribute.

use std::collections::BTreeSet;

use super::binning::Shape;
use crate::domain::attributes::names::{COLLISION_PREFIX, has_listed_word};
use crate::domain::attributes::{AttributeDefinition, AttributeType};
use crate::domain::evidence::{AvailableDataSources, DataSource, HISTORY_WINDOW};
use crate::domain::records::RecordKind;
use crate::domain::time::TimeDelta;
use crate::policy::{Fact, FactName, Feature, Measure, Subject, Unit};

const HOUR: TimeDelta = TimeDelta::hours(1);
const DAY: TimeDelta = TimeDelta::days(1);
const WEEK: TimeDelta = TimeDelta::days(7);
const MONTH: TimeDelta = TimeDelta::days(30);
const NO_WINDOW: &[TimeDelta] = &[HISTORY_WINDOW];

/// A number with one of these words in its name is money, which the amount can be compared with.
const MONEY_WORDS: &str = "balance bal limit income salary funds amount amt price saldo solde";

type Family<'a> = &'a [(Measure, &'a [TimeDelta])];

const WINDOW_FAMILY: Family = &[
    (Measure::Count, &[HOUR, DAY, WEEK, MONTH]),
    (Measure::Sum, &[HOUR, DAY, WEEK, MONTH]),
    (Measure::Mean, &[DAY, WEEK]),
    (Measure::MeanRatio, &[DAY, WEEK]),
    (Measure::Activity, &[DAY, WEEK]),
    (Measure::NewCounterparties, &[DAY, WEEK, MONTH]),
    (Measure::SinceLast, NO_WINDOW),
    (Measure::LastAmount, NO_WINDOW),
    (Measure::AmountRatio, NO_WINDOW),
    (Measure::AmountDeviation, NO_WINDOW),
    (Measure::SinceFirst, NO_WINDOW),
];
const FLOW_FAMILY: Family = &[
    (Measure::Count, &[DAY, WEEK, MONTH]),
    (Measure::NewCounterparties, &[DAY, WEEK, MONTH]),
    (Measure::AmountShare, &[WEEK]),
    (Measure::LastRatio, NO_WINDOW),
    (Measure::SinceLast, NO_WINDOW),
];
const HABIT_FAMILY: Family = &[
    (Measure::OwnShare, NO_WINDOW),
    (Measure::OwnCount, &[DAY]),
    (Measure::OwnSinceLast, NO_WINDOW),
    (Measure::OwnAmountRatio, NO_WINDOW),
];

#[derive(Clone)]
pub(super) struct Candidate {
    pub fact: FactName,
    pub shape: Shape,
    /// The name of the attribute that the fact is, or is derived from.
    pub attribute_name: Option<String>,
}

fn get_built_in_shape(fact: Fact) -> Shape {
    match fact {
        Fact::LinkedFrauds | Fact::PayeeFraudShare | Fact::PayeeFraudStreak | Fact::PayeeMulePayments => {
            Shape::Increasing
        }
        Fact::PayeeStreakAge => Shape::Decreasing,
        _ if matches!(fact.unit(), Unit::Boolean | Unit::Text) => Shape::Categorical,
        _ => Shape::Ordered,
    }
}

/// A confirmed fraud never lowers a score, although it can in data where each victim is defrauded only once.
fn get_feature_shape(measure: Measure) -> Shape {
    match measure {
        Measure::Frauds | Measure::FraudRate => Shape::Increasing,
        Measure::SinceFraud => Shape::Decreasing,
        _ => Shape::Ordered,
    }
}

struct CandidateList {
    candidates: Vec<Candidate>,
    data_sources: AvailableDataSources,
    label_delay: TimeDelta,
}

impl CandidateList {
    fn add_family(&mut self, subject_name: &str, attribute_name: Option<&str>, family: Family) {
        for (measure, window) in
            family.iter().flat_map(|(measure, windows)| windows.iter().map(move |window| (*measure, *window)))
        {
            let fact = FactName::Feature(Feature::new(subject_name, measure, window.min(HISTORY_WINDOW)));
            let attribute_name = attribute_name.map(str::to_owned);
            self.candidates.push(Candidate { fact, shape: get_feature_shape(measure), attribute_name });
        }
    }

    /// Outcomes arrive one label delay late, so their windows reach that much further back.
    fn add_outcomes(&mut self, subject_name: &str, attribute_name: Option<&str>) {
        let delay_days = self.label_delay.as_days().ceil() as i64;
        let [day, week, month] = [1, 7, 30].map(|days| TimeDelta::days(delay_days + days));
        let family: Family = &[
            (Measure::FraudRate, &[day, week, HISTORY_WINDOW]),
            (Measure::Frauds, &[month]),
            (Measure::SinceFraud, NO_WINDOW),
        ];
        self.add_family(subject_name, attribute_name, family);
    }

    fn add_entity(&mut self, subject_name: &str, attribute_name: Option<&str>) {
        self.add_family(subject_name, attribute_name, WINDOW_FAMILY);
        self.add_outcomes(subject_name, attribute_name);
        if subject_name != "customer" {
            self.add_family(subject_name, attribute_name, HABIT_FAMILY);
        }
        if !["payee", "card"].contains(&subject_name) && self.data_sources.contains(DataSource::Cards) {
            self.add_family(subject_name, attribute_name, &[(Measure::Cards, &[HOUR, WEEK])]);
        }
    }

    fn add_attribute(&mut self, definition: &AttributeDefinition, entity_kinds: &mut BTreeSet<String>) {
        let AttributeDefinition { name, value_type, record_kind, entity_kind } = definition;
        let add_prefix = |is_ambiguous| if is_ambiguous { format!("{COLLISION_PREFIX}{name}") } else { name.clone() };
        let subject_name = add_prefix(!matches!(name.parse(), Ok(Subject::Named(_))));
        let is_quantity = matches!(value_type, AttributeType::Number | AttributeType::Timestamp);
        self.candidates.push(Candidate {
            fact: FactName::Dynamic(add_prefix(name.parse::<Fact>().is_ok()).into()),
            shape: if is_quantity { Shape::Ordered } else { Shape::Categorical },
            attribute_name: Some(name.clone()),
        });
        let family: Family = match (value_type, entity_kind) {
            (_, Some(kind)) if *record_kind == RecordKind::Transactions && entity_kinds.insert(kind.clone()) => {
                return self.add_entity(&subject_name, Some(name));
            }
            (AttributeType::Number, _) if has_listed_word(&name.replace("balance", "_balance_"), MONEY_WORDS) => {
                &[(Measure::AmountMultiple, NO_WINDOW)]
            }
            (AttributeType::Timestamp, _) => &[(Measure::Age, NO_WINDOW)],
            (AttributeType::Category | AttributeType::Identifier, _) if *record_kind == RecordKind::Transactions => {
                HABIT_FAMILY
            }
            _ => &[],
        };
        self.add_family(&subject_name, Some(name), family);
    }
}

pub(super) fn list_candidates(
    attributes: &[AttributeDefinition],
    data_sources: AvailableDataSources,
    label_delay: TimeDelta,
) -> Vec<Candidate> {
    let build_candidate = |fact: &Fact| Candidate {
        fact: FactName::BuiltIn(*fact),
        shape: get_built_in_shape(*fact),
        attribute_name: None,
    };
    // The amount and its features say the same as these two.
    let built_in_facts =
        Fact::ALL.iter().filter(|fact| ![Fact::AmountPercentile, Fact::AmountDeviation].contains(fact));
    let built_in_candidates =
        built_in_facts.map(build_candidate).filter(|candidate| candidate.fact.build_phrases().is_some());
    let mut list = CandidateList { candidates: built_in_candidates.collect(), data_sources, label_delay };
    list.add_entity("customer", None);
    list.add_family("time_of_day", None, HABIT_FAMILY);
    for (subject_name, data_source) in
        [("payee", DataSource::Payees), ("card", DataSource::Cards), ("device", DataSource::Devices)]
    {
        if data_sources.contains(data_source) {
            list.add_entity(subject_name, None);
        }
    }
    if data_sources.contains(DataSource::Countries) {
        list.add_family("country", None, HABIT_FAMILY);
    }
    let has_transfers = data_sources.contains(DataSource::Transfers);
    for (subject_name, is_available) in
        [("customer_in", has_transfers || data_sources.contains(DataSource::Inbound)), ("payee_out", has_transfers)]
    {
        if is_available {
            list.add_family(subject_name, None, FLOW_FAMILY);
            list.add_outcomes(subject_name, None);
        }
    }
    if has_transfers {
        list.add_family("payee", None, &[(Measure::OwnCredits, NO_WINDOW)]);
    }
    let (mut entity_kinds, mut visited_facts) = Default::default();
    attributes.iter().for_each(|definition| list.add_attribute(definition, &mut entity_kinds));
    list.candidates.retain(|candidate| BTreeSet::insert(&mut visited_facts, candidate.fact.clone()));
    list.candidates
}
