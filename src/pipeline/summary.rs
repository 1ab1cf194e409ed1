//! The template-based case summary, which needs no model.

use crate::domain::case::Revision;
use crate::domain::evidence::CaseFile;
use crate::domain::records::Direction;
use crate::domain::text::{capitalise_first, join, label_id};

pub fn format_payment(case: &CaseFile) -> String {
    let (payee_preposition, customer_preposition) =
        if case.details.direction == Some(Direction::In) { ("from", "to") } else { ("to", "from") };
    let payee_noun = if case.details.is_inbound() { "payer" } else { "payee" };
    let payee_id = case.details.payee_id.as_ref().map(|id| label_id(payee_noun, id));
    let payee = case.details.payee.as_ref().map(ToString::to_string).or(payee_id);
    let parts = [
        Some(case.to_money().map_or("An unknown amount".to_owned(), |money| money.to_string())),
        payee.map(|payee| format!("{payee_preposition} {payee}")),
        case.details.country.map(|country| format!("({country})")),
        Some(format!("{customer_preposition} {}", label_id("customer", case.customer_id.as_str()))),
    ];
    join(parts.into_iter().flatten(), " ")
}

pub fn format_template_summary(revision: &Revision) -> String {
    let assessment = &revision.assessment;
    let pattern = assessment.pattern.as_ref().map(|pattern| format!(", likely {pattern}")).unwrap_or_default();
    let top_signals =
        assessment.signals.iter().filter(|signal| !signal.id.starts_with('_') && signal.points.abs() >= 5).take(3);
    let reasons = join(assessment.allow_blockers.iter().chain(top_signals.map(|signal| &signal.text)), "; ");
    let sentences = [
        Some(format_payment(&revision.evidence.case)),
        Some(format!("{} at {}{pattern}", assessment.recommendation, assessment.score)),
        Some(if reasons.is_empty() { "Nothing stands out".to_owned() } else { capitalise_first(&reasons) }),
        (!assessment.actions.is_empty()).then(|| {
            format!("Recommended: {}", join(assessment.actions.iter().map(|action| action.format_name()), " and "))
        }),
    ];
    join(sentences.into_iter().flatten().map(|sentence| sentence + "."), " ")
}
