//! What a question's words permit: the ids and filter terms that a tool call may use.

use anyhow::Result;
use jiff::tz::TimeZone;

use super::denial::{Denial, ValidationCheck, deny_call};
use super::examples::QUESTION_PROMPT;
use super::mentions::{
    FoundMentions, Mention, Omission, Vocabulary, Word, find_mentions, has_digit, has_phrase, resolve_labels,
    split_words,
};
use crate::domain::evidence::CaseFile;
use crate::domain::filter::{FieldPredicate, PaymentPredicate, format_term, get_term_field, split_terms};
use crate::domain::ids::PaymentId;
use crate::domain::payment_query::{CUSTOMER_SUBJECT, GroupField, Measure, PaymentQuery};
use crate::domain::text::truncate_to_width;
use crate::features::FeatureReader;

/// Number of a question's words that are looked up as payment ids.
const MAX_ID_CANDIDATES: usize = 5;
/// The labels that are not filter terms.
pub const ALL_CUSTOMERS: &str = "all customers";
pub const AS_BEFORE: &str = "same";

/// The choices that any words can make, since they have no value. Each label is an adjective of "payments".
pub const PAYMENT_CHOICES: &[&[(&str, &str)]] = &[
    &[("incoming", "direction:in"), ("outgoing", "direction:out")],
    &[("card-present", "card_present:yes"), ("card-not-present", "card_present:no"), ("online", "card_present:no")],
    &[("card", "has:card")],
];
pub const FOREIGN_CHOICES: &[(&str, &str)] = &[("foreign", "foreign:yes"), ("domestic", "foreign:no")];
const OUTCOME_CHOICES: &[&[(&str, &str)]] = &[
    &[("declined", "status:declined"), ("pending", "status:pending"), ("cancelled", "status:cancelled")],
    &[("fraudulent", "fraud:yes")],
];

#[derive(Debug, Clone)]
pub struct QuestionScope {
    words: Vec<Word>,
    case_ids: Vec<String>,
    pub found: FoundMentions,
    /// The customer's payments whose ids are among the words.
    pub payment_ids: Vec<PaymentId>,
    /// The kinds of the case's entities, each with the filter term that selects it, if there is one.
    subjects: Vec<(String, Option<String>)>,
    pub previous_query: Option<PaymentQuery>,
}

fn list_case_ids(case: &CaseFile) -> Vec<String> {
    let details = &case.details;
    let ids = [
        Some(case.alert_id.as_str()),
        Some(case.customer_id.as_str()),
        case.txn_id.as_ref().filter(|_| !case.has_customer_mismatch).map(|id| id.as_str()),
        details.payee_id.as_deref(),
        details.device_id.as_ref().map(|id| id.as_str()),
        details.card_id.as_ref().map(|id| id.as_str()),
    ];
    ids.into_iter().flatten().map(str::to_owned).collect()
}

impl QuestionScope {
    /// Dates such as "yesterday" count from the alerted payment, in `time_zone`.
    pub fn load(
        reader: &FeatureReader,
        case: &CaseFile,
        text: &str,
        previous_query: Option<PaymentQuery>,
        time_zone: &TimeZone,
    ) -> Result<Self> {
        let (words, mut payment_ids) = (split_words(text), Vec::new());
        for word in words.iter().filter(|word| has_digit(&word.text)).take(MAX_ID_CANDIDATES) {
            payment_ids.extend(reader.find_customer_payment(case, &word.text)?.map(|payment| payment.txn_id));
        }
        let mut attributes = reader.list_attribute_definitions()?;
        attributes.retain(|definition| PaymentPredicate::ATTRIBUTE_SOURCES.contains(&definition.record_kind));
        let (mut vocabulary, rows, details) =
            (Vocabulary::new(attributes), reader.load_recent_rows(case)?, &case.details);
        vocabulary.is_ordinary_word = Some(|word| QUESTION_PROMPT.has_word(word));
        vocabulary.add_details(details);
        vocabulary.add_rows(&rows);
        // The name is easier to read than the id, unless the two select different payments.
        let is_name_unique = rows
            .iter()
            .map(|row| &row.payment.details)
            .all(|other| (other.payee == details.payee) == (other.get_payee_key() == details.get_payee_key()));
        let payee = details.payee.as_deref().filter(|_| is_name_unique).or(details.payee_id.as_deref());
        let mut subjects = Vec::from_iter(
            [
                ("payee", payee.or(details.payee.as_deref())),
                ("device", details.device_id.as_ref().map(|id| id.as_str())),
                ("card", details.card_id.as_ref().map(|id| id.as_str())),
            ]
            .map(|(kind, value)| (kind.to_owned(), value.map(|value| format_term(kind, value)))),
        );
        let attribute_entities =
            reader.list_query_subjects(case)?.into_iter().filter(|subject| subject.entity.is_attribute());
        subjects.extend(attribute_entities.map(|subject| (subject.kind, None)));
        let is_own_id = |word: &Word| {
            let ids =
                payment_ids.iter().map(PaymentId::as_str).chain([case.alert_id.as_str(), case.customer_id.as_str()]);
            ids.into_iter().any(|id| id.eq_ignore_ascii_case(&word.text))
        };
        // A number can equal an id by chance, so it stays available as an amount.
        let is_skipped = |word: &Word| is_own_id(word) && word.text.parse::<f64>().is_err();
        let now = time_zone.to_datetime(case.as_of.to_timestamp());
        let mut found = find_mentions(&words, is_skipped, &vocabulary, Some("payee"), now);
        found.unknown_ids.retain(|id| !words.iter().any(|word| word.text == *id && is_own_id(word)));
        let mut fixed_choices = [PAYMENT_CHOICES, OUTCOME_CHOICES].concat();
        let mut scope = Self { words, case_ids: list_case_ids(case), found, payment_ids, subjects, previous_query };
        fixed_choices.extend((!scope.restricts_field("country")).then_some(FOREIGN_CHOICES));
        scope
            .found
            .mentions
            .extend(fixed_choices.into_iter().map(|choices| Mention::from_adjectives(choices, &scope.words)));
        Ok(scope)
    }

    pub fn restricts_field(&self, field: &str) -> bool {
        self.found.mentions.iter().any(|mention| mention.restricts_field(field))
    }

    /// Returns the analyst's names, numbers and dates.
    pub fn list_mentioned_values(&self) -> Vec<String> {
        let values = self
            .found
            .mentions
            .iter()
            .filter(|mention| mention.omission != Omission::Ignore && !mention.text.is_empty());
        values.map(|mention| mention.text.clone()).collect()
    }

    /// Denies an id that is neither among the analyst's words nor an id field of the alert.
    pub fn check_source(&self, id: &str) -> Result<(), Denial> {
        if self.words.iter().map(|word| &word.text).chain(&self.case_ids).any(|known| known.eq_ignore_ascii_case(id)) {
            return Ok(());
        }
        let reason = format!("{} comes neither from the analyst nor from an id field", truncate_to_width(id, 60));
        deny_call(ValidationCheck::Source, reason)
    }

    /// Returns the values by which a query can group, as the analyst or the model names them.
    pub fn iter_group_names(&self) -> impl Iterator<Item = &str> {
        let attribute_names = self.found.named_attributes.iter().map(|(text, _)| text.as_str());
        GroupField::ALL.iter().map(|field| field.name()).chain(attribute_names)
    }

    /// Returns the kinds of the case's entities, other than those of which the analyst has named one.
    pub fn iter_subject_kinds(&self) -> impl Iterator<Item = &str> {
        self.subjects.iter().map(|(kind, _)| kind.as_str()).filter(|kind| !self.restricts_field(kind))
    }

    /// True if the analyst wrote "this" before `kind`.
    pub fn has_demonstrative(&self, kind: &str) -> bool {
        has_phrase(&self.words, &format!("this {}", kind.replace('_', " ")))
    }

    /// True if `label` is for what a query shows, rather than for which payments it selects.
    pub fn is_figure_label(&self, label: &str) -> bool {
        label.parse::<Measure>().is_ok() || self.iter_group_names().any(|name| label.strip_prefix("by ") == Some(name))
    }

    /// Returns the query that the labels choose, and the analyst's names, numbers and dates that it does not use.
    pub fn build_query(&self, figures: &[&str], conditions: &[&str]) -> Result<(PaymentQuery, Vec<String>), Denial> {
        if let Some(label) = figures.iter().find(|label| !self.is_figure_label(label)) {
            return deny_call(ValidationCheck::Form, format!("a query cannot show {}", truncate_to_width(label, 60)));
        }
        let find_subject =
            |label: &str| self.subjects.iter().find(|(kind, _)| label.strip_prefix("this ") == Some(kind));
        let is_term = |label: &&str| ![ALL_CUSTOMERS, AS_BEFORE].contains(label) && find_subject(label).is_none();
        let mut resolved =
            resolve_labels(&self.found.mentions, &Vec::from_iter(conditions.iter().copied().filter(is_term))).or_else(
                |label| {
                    deny_call(ValidationCheck::Source, format!("\"{label}\" does not come from the analyst's words"))
                },
            )?;
        let is_follow_up = conditions.contains(&AS_BEFORE);
        let mut query = self.previous_query.clone().filter(|_| is_follow_up).unwrap_or_default();
        let find_attribute = |text: &str| self.found.named_attributes.iter().find(|(other, _)| other == text);
        let group_text = figures.iter().find_map(|label| label.strip_prefix("by "));
        let group_by = group_text.map(|text| find_attribute(text).map_or(text, |(_, name)| name).to_owned());
        query.group_by = group_by.or(query.group_by.filter(|_| figures.is_empty()));
        query.measure = figures.iter().find_map(|label| label.parse().ok()).unwrap_or(query.measure);

        let mut is_shared = conditions.contains(&ALL_CUSTOMERS) || query.group_by.as_deref() == Some(CUSTOMER_SUBJECT);
        // The alert's own payee, device or card can also be named.
        let is_chosen = |(kind, term): &&(String, Option<String>)| {
            conditions.iter().any(|label| label.strip_prefix("this ") == Some(kind))
                || is_shared && term.as_ref().is_some_and(|term| resolved.terms.contains(term))
        };
        for (kind, term) in Vec::from_iter(self.subjects.iter().filter(is_chosen)) {
            match term {
                Some(term) if !std::mem::take(&mut is_shared) => resolved.terms.push(term.clone()),
                _ => {
                    query.subject.clone_from(kind);
                    resolved.terms.retain(|other| Some(other) != term.as_ref());
                }
            }
        }
        // A new term replaces the earlier ones on its field.
        let get_field = |term: &String| get_term_field(term).map(|field| field.replace("foreign", "country"));
        let mut terms = split_terms(&query.filter);
        terms.retain(|term| resolved.terms.iter().all(|new_term| get_field(new_term) != get_field(term)));
        query.filter = [terms, resolved.terms].concat().join(" ");
        Ok((query, resolved.unused_texts))
    }
}
