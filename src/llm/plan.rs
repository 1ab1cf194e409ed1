//! The sentences in which the model can restate a question, and the tool calls that each stands for.

use serde_json::json;

use super::grammar::{Grammar, Slot, list_mention_slots};
use super::mentions::{Mention, Omission};
use super::raw_call::RawToolCall;
use super::scope::{ALL_CUSTOMERS, AS_BEFORE, QuestionScope};
use super::tools::{CONDITIONS_ARGUMENT, FIGURES_ARGUMENT, LABEL_SEPARATOR, Tool};
use crate::domain::ids::PaymentId;
use crate::domain::payment_query::Measure;

const ACTION: &str = "request for action";
const UNKNOWN: &str = "off topic";
const MEASURE_PHRASES: [(&str, Measure); 11] = [
    ("number", Measure::Count),
    ("total number", Measure::Count),
    ("total", Measure::Total),
    ("sum", Measure::Total),
    ("amount", Measure::Total),
    ("largest", Measure::Largest),
    ("smallest", Measure::Smallest),
    ("average", Measure::Average),
    ("first", Measure::First),
    ("last", Measure::Last),
    ("list", Measure::List),
];

#[derive(Debug, Default)]
pub struct Plan {
    pub calls: Vec<RawToolCall>,
    /// The analyst asked for something to be done, which only the gate can do.
    pub is_action: bool,
}

/// Such as "total of her foreign payments to anyone over 50 in March per country", and its follow-up "same in April".
fn list_query_sentences(scope: &QuestionScope) -> Vec<Vec<Slot>> {
    let (fixed_mentions, mentions): (Vec<&Mention>, Vec<_>) =
        scope.found.mentions.iter().partition(|mention| mention.text.is_empty());
    let (possible_payees, mentions): (Vec<&Mention>, Vec<_>) =
        mentions.into_iter().partition(|mention| mention.omission != Omission::Apply && mention.is_on_field("payee"));
    let adjective = Slot::from_mentions(fixed_mentions).into_optional();
    let measure = Slot::new(MEASURE_PHRASES.map(|(phrase, measure)| (phrase, measure.name())));
    let owner =
        Slot::from_fillers(&["of her", "of his", "of their"]).merge(Slot::new([("of everyone's", ALL_CUSTOMERS)]));
    let named_kind = scope.iter_subject_kinds().find(|kind| scope.has_demonstrative(kind));
    let kinds = scope.iter_subject_kinds().filter(|kind| named_kind.is_none_or(|named_kind| named_kind == *kind));
    let subject_phrases = kinds.flat_map(|kind| {
        let prepositions: &[&str] = if kind == "payee" { &["to", "from", "at"] } else { &["with", "on"] };
        prepositions.iter().map(move |word| (format!("{word} this {kind}"), format!("this {kind}")))
    });
    let subject = Slot::new(subject_phrases).merge(Slot::from_mentions(possible_payees));
    let group =
        Slot::new(scope.iter_group_names().map(|name| (format!("per {name}"), format!("by {name}")))).into_optional();
    let ending = [list_mention_slots(mentions), vec![group]].concat();
    // Without a filler to choose, small models add a payee to questions that have none.
    let recipient = match scope.restricts_field("payee") {
        _ if named_kind.is_some() => subject.clone(),
        true => subject.clone().into_optional(),
        false => subject.clone().merge(Slot::from_fillers(&["to anyone", "from anyone"])),
    };
    let opening = vec![
        measure.clone(),
        owner,
        adjective.clone(),
        adjective.clone(),
        Slot::from_fillers(&["payments"]),
        recipient,
    ];
    let follow_up =
        vec![Slot::new([("same but", AS_BEFORE)]), measure.into_optional(), adjective, subject.into_optional()];
    let openings = [opening].into_iter().chain(scope.previous_query.is_some().then_some(follow_up));
    openings.map(|opening| [opening, ending.clone()].concat()).collect()
}

pub fn build_question_grammar(scope: &QuestionScope) -> Grammar {
    if scope.payment_ids.iter().any(|id| id.as_str().parse::<f64>().is_err()) {
        let labels = Tool::GetTransaction.definition().question_label().into_iter().chain([ACTION]);
        return Grammar(vec![vec![Slot::from_labels(labels)]]);
    }
    let has_values = scope.found.mentions.iter().any(|mention| mention.omission == Omission::Apply);
    // These describe the alert's payee and a fixed period, so they would answer another question.
    let is_offered = |tool: &&Tool| !has_values || ![Tool::GetPayeeHistory, Tool::GetTransactionHistory].contains(tool);
    let labels =
        Vec::from_iter(Tool::ALL.iter().filter(is_offered).filter_map(|tool| tool.definition().question_label()));
    let second_lookup = Slot::new(labels.iter().map(|label| (format!("and {label}"), *label))).into_optional();
    let other_sentences = [vec![Slot::from_labels(labels), second_lookup], vec![Slot::from_labels([ACTION, UNKNOWN])]];
    Grammar(list_query_sentences(scope).into_iter().chain(other_sentences).collect())
}

/// Returns the unvalidated calls that the `labels` of a reply choose.
pub fn build_plan(labels: &[String], scope: &QuestionScope) -> Plan {
    let (mut plan, mut query_labels) = (Plan::default(), Vec::new());
    let build_call = |tool: Tool, arguments| RawToolCall { tool: tool.to_string(), arguments };
    let build_payment_call = |id: Option<&str>| build_call(Tool::GetTransaction, json!({"txn_id": id}));
    for label in labels.iter().map(String::as_str) {
        match Tool::ALL.iter().find(|tool| tool.definition().question_label() == Some(label)) {
            Some(Tool::GetTransaction) => {
                let own_ids = scope.payment_ids.iter().map(PaymentId::as_str);
                let ids = Vec::from_iter(own_ids.chain(scope.found.unknown_ids.iter().map(String::as_str)).map(Some));
                plan.calls.extend(if ids.is_empty() { vec![None] } else { ids }.into_iter().map(build_payment_call));
            }
            Some(tool) => plan.calls.push(build_call(*tool, json!({}))),
            None if label == ACTION => plan.is_action = true,
            None if label == UNKNOWN => {}
            None => query_labels.push(label),
        }
    }
    if !query_labels.is_empty() {
        let (figures, conditions): (Vec<_>, Vec<_>) =
            query_labels.into_iter().partition(|label| scope.is_figure_label(label));
        let arguments = json!({FIGURES_ARGUMENT: figures.join(LABEL_SEPARATOR), CONDITIONS_ARGUMENT: conditions.join(LABEL_SEPARATOR)});
        plan.calls.push(build_call(Tool::QueryPayments, arguments));
    }
    plan
}
