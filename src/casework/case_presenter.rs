//! Formats a case as paragraphs in order of importance, for the console, the command line and the clipboard.

use jiff::tz::TimeZone;

use crate::domain::attribute_values::format_attribute_summary;
use crate::domain::call::RecordedCall;
use crate::domain::case::{ModelNotes, Recommendation, Revision, Signal};
use crate::domain::entities::EntityLink;
use crate::domain::evidence::{AdverseRecords, Evidence};
use crate::domain::investigation::Investigation;
use crate::domain::lists::ListKind;
use crate::domain::money::{Amount, Money};
use crate::domain::text::{format_count, join, truncate_to_width};
use crate::domain::time::Time;
use crate::pipeline::{CaseView, format_payment};
use crate::policy::EvidenceGap;

/// The signal that limits the score to 100. The headline has the points instead.
const CAP_SIGNAL_ID: &str = "_cap";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TextStyle {
    Plain,
    Dim,
    Bold,
    Recommendation(Recommendation),
    Points(i32),
    Warning,
    /// Text that the model selected.
    Model,
}

/// A paragraph of `text`, with `label` in the left margin.
#[derive(Debug, Clone, PartialEq)]
pub struct CaseParagraph {
    pub text_style: TextStyle,
    pub label: String,
    pub text: String,
}

#[derive(Default)]
struct ParagraphList(Vec<CaseParagraph>);

impl ParagraphList {
    fn add_paragraphs(&mut self, text_style: TextStyle, label: &str, texts: impl IntoIterator<Item = impl ToString>) {
        self.0.extend(texts.into_iter().map(|text| CaseParagraph {
            text_style,
            label: label.to_owned(),
            text: text.to_string(),
        }));
    }
}

/// Returns `None` if `alert_count` is 0.
pub fn format_unresolved_alerts(alert_count: u64) -> Option<String> {
    (alert_count > 0)
        .then(|| format!("{} waiting for a payment that has not been imported", format_count(alert_count, "alert")))
}

pub fn format_title(case: &CaseView) -> String {
    join([Some(case.row.alert_id.as_str()), case.row.rule.as_deref()].into_iter().flatten(), " · ")
}

pub fn format_case_lines(case: &CaseView, time_zone: &TimeZone, now: Time) -> Vec<String> {
    let format_line = |paragraph: CaseParagraph| {
        format!("{} {}", paragraph.label, paragraph.text)
            .trim_start_matches(|c| paragraph.label.is_empty() && c == ' ')
            .to_owned()
    };
    [format_title(case)]
        .into_iter()
        .chain(build_paragraphs(case, time_zone, now).into_iter().map(format_line))
        .collect()
}

/// Returns what the case shows, without notes and anything else that a person or the model wrote.
pub fn format_evidence_text(case: &CaseView, time_zone: &TimeZone, now: Time) -> String {
    let mut evidence_case = case.clone();
    (evidence_case.notes, evidence_case.model_notes, evidence_case.decisions, evidence_case.calls) = Default::default();
    let date_text = case.revision.as_ref().map(|revision| revision.evidence.case.as_of.format_date());
    join(format_case_lines(&evidence_case, time_zone, now).into_iter().chain(date_text), "\n")
}

pub fn build_paragraphs(case: &CaseView, time_zone: &TimeZone, now: Time) -> Vec<CaseParagraph> {
    let row = &case.row;
    let mut paragraphs = ParagraphList::default();
    let format_time = |at: Time| at.format(time_zone, "%Y-%m-%d %H:%M %Z");
    paragraphs.add_paragraphs(
        TextStyle::Bold,
        "Note",
        case.notes.last().map(|note| {
            format!("{}, {} ago: {}", note.author, (now - note.at).format_long(), note.text.replace('\n', " "))
        }),
    );
    paragraphs.add_paragraphs(
        TextStyle::Bold,
        if row.is_closed() { "Closed" } else { "Decision" },
        case.decisions
            .last()
            .map(|last_decision| format!("{} {}", last_decision.actor, last_decision.payload.format_description())),
    );
    let format_call = |recorded: &RecordedCall| {
        format!(
            "{}, {} ago, {}",
            recorded.author,
            (now - recorded.at).format_long(),
            recorded.call.format_description()
        )
    };
    paragraphs.add_paragraphs(TextStyle::Bold, "Call", case.calls.last().map(format_call));
    for action in &case.actions {
        paragraphs.add_paragraphs(
            if action.state.is_outstanding() { TextStyle::Warning } else { TextStyle::Plain },
            "→",
            [action.format_status_line()],
        );
    }
    for action in &case.related_active_actions {
        paragraphs.add_paragraphs(
            TextStyle::Warning,
            "In force",
            [format!("{}, from {}", action.format_status_line(), action.alert_id)],
        );
    }
    paragraphs.add_paragraphs(
        TextStyle::Warning,
        "!",
        case.notices.iter().map(|notice| format!("{} ({})", notice.text, notice.id)),
    );
    for entry in &case.list_entries {
        let style = if entry.list == ListKind::Allow { TextStyle::Plain } else { TextStyle::Warning };
        paragraphs.add_paragraphs(style, "List", [entry.format_description()]);
    }
    let imported_outcome_text =
        case.imported_outcome.map(|outcome| format!("the imported outcome is {}", outcome.as_str()));
    paragraphs.add_paragraphs(TextStyle::Warning, "!", case.format_outcome_conflict().or(imported_outcome_text));
    let attribute_summary = format_attribute_summary(&case.attributes.list_entries());
    let Some(revision) = &case.revision else {
        paragraphs.add_paragraphs(
            TextStyle::Dim,
            "",
            [format!(
                "{} {}",
                case.row.get_missing_revision_text(),
                row.to_money().map(|money| money.to_string()).unwrap_or_default()
            )],
        );
        paragraphs.add_paragraphs(TextStyle::Plain, "Attributes", attribute_summary);
        return paragraphs.0;
    };
    let (evidence, assessment) = (&revision.evidence, &revision.assessment);
    paragraphs.add_paragraphs(TextStyle::Recommendation(assessment.recommendation), "", [format_headline(revision)]);
    paragraphs.add_paragraphs(TextStyle::Bold, "", [format_payment(&evidence.case)]);
    paragraphs.add_paragraphs(TextStyle::Plain, "Next", case.format_next_step().filter(|_| !row.is_closed()));
    let (main_signals, minor_signals) = split_signals(&assessment.signals);
    for signal in main_signals.iter().filter(|signal| signal.id != CAP_SIGNAL_ID) {
        paragraphs.add_paragraphs(
            if signal.id.starts_with('_') { TextStyle::Dim } else { TextStyle::Points(signal.points) },
            &format!("{:+3}", signal.points),
            [&signal.text],
        );
    }
    paragraphs.add_paragraphs(
        TextStyle::Dim,
        "",
        (assessment.signals.is_empty() && assessment.allow_blockers.is_empty()).then_some("Nothing stands out."),
    );
    let issuer_report =
        AdverseRecords { issuer_report: evidence.adverse_records.issuer_report.clone(), ..AdverseRecords::default() };
    paragraphs.add_paragraphs(
        TextStyle::Warning,
        "  !",
        issuer_report.list_reasons().iter().filter(|_| assessment.allow_blockers.is_empty()),
    );
    paragraphs.add_paragraphs(
        TextStyle::Warning,
        "  !",
        assessment.allow_blockers.iter().map(|reason| format!("not ALLOW: {reason}")),
    );
    paragraphs.add_paragraphs(
        TextStyle::Warning,
        "  !",
        evidence.case.has_customer_mismatch.then_some("its transaction is another customer's, and was not used"),
    );
    let iter_gaps = |is_unknown: bool| {
        case.explanation.gaps.iter().filter(move |gap| matches!(gap, EvidenceGap::Unknown(_)) == is_unknown).map(
            |gap| match gap {
                EvidenceGap::Unknown(text) | EvidenceGap::NotApplicable(text) | EvidenceGap::NotSupplied(text) => text,
            },
        )
    };
    paragraphs.add_paragraphs(TextStyle::Plain, "  ?", iter_gaps(true));
    let format_group = |group: &Investigation| format!("{}, {}", group.format_headline(), group.format_reasons());
    paragraphs.add_paragraphs(TextStyle::Warning, "Group", case.investigation.as_ref().map(format_group));
    paragraphs.add_paragraphs(TextStyle::Plain, "Received", format_recent_credits(evidence));
    paragraphs.add_paragraphs(TextStyle::Plain, "Links", format_links(&case.links));
    paragraphs.add_paragraphs(TextStyle::Plain, "Lead", case.model_notes.iter().flat_map(|notes| &notes.leads));
    paragraphs.add_paragraphs(TextStyle::Plain, "Attributes", attribute_summary);
    let burst_text = format!(
        "{} open on this customer or card: {}",
        format_count(case.burst_alert_ids.len(), "more alert"),
        join(case.burst_alert_ids.iter().take(3), " ")
    );
    paragraphs.add_paragraphs(
        TextStyle::Warning,
        "Burst",
        (!case.burst_alert_ids.is_empty())
            .then(|| burst_text + if case.burst_alert_ids.len() > 3 { " …" } else { "" }),
    );
    paragraphs.add_paragraphs(TextStyle::Plain, "90 days", format_sparkline(&case.amount_trend));
    let fraud_count = case.similar_cases.iter().filter(|similar| similar.outcome.is_fraud).count();
    paragraphs.add_paragraphs(
        TextStyle::Plain,
        "Similar",
        [if case.similar_cases.is_empty() {
            "none".to_owned()
        } else {
            format!("{fraud_count} fraud, {} genuine", case.similar_cases.len() - fraud_count)
        }],
    );
    let post_alert_activity = &evidence.post_alert_activity;
    let post_alert_text = format!(
        "{}, {}, {} known",
        format_count(post_alert_activity.payment_count, "payment"),
        Money::new(post_alert_activity.total_amount, evidence.case.details.currency),
        format_count(post_alert_activity.fraud_count, "fraud")
    );
    paragraphs.add_paragraphs(
        TextStyle::Plain,
        "Since",
        (post_alert_activity.payment_count > 0).then_some(post_alert_text),
    );
    paragraphs.add_paragraphs(
        TextStyle::Model,
        "Model",
        case.model_notes.as_ref().and_then(ModelNotes::format_summary),
    );
    paragraphs.add_paragraphs(
        TextStyle::Plain,
        "What if",
        case.explanation.smallest_change.iter().filter(|_| assessment.allow_blockers.is_empty()),
    );
    let expected_loss = case.expected_loss.filter(|loss| !row.is_closed() && loss.amount.to_f64() >= 1.0);
    let format_loss = |loss: Money| {
        format!("{} expected", Money::new(Amount::from_f64_rounded(loss.amount.to_f64().floor()), loss.currency))
    };
    paragraphs.add_paragraphs(TextStyle::Dim, "Loss", expected_loss.map(format_loss));
    let deadline_text = row
        .deadline
        .filter(|_| !row.is_closed())
        .map(|deadline| format!(" · due {}", format_time(deadline)))
        .unwrap_or_default();
    paragraphs.add_paragraphs(TextStyle::Dim, "When", [format!("{}{deadline_text}", format_time(evidence.case.as_of))]);
    let details = &evidence.case.details;
    let ids = [
        evidence.case.txn_id.as_ref().map(|id| format!("payment {id}")),
        details.card_id.as_ref().map(|card| format!("card {}", card.format_display_name())),
        details.device_id.as_ref().map(|device| format!("device {device}")),
    ];
    let ids = join(ids.into_iter().flatten(), " · ");
    paragraphs.add_paragraphs(TextStyle::Dim, "Ids", Some(ids).filter(|ids| !ids.is_empty()));
    paragraphs.add_paragraphs(
        TextStyle::Dim,
        "Customer",
        case.customer.iter().map(|customer| customer.format_description(time_zone)).filter(|text| !text.is_empty()),
    );
    let minor_texts = minor_signals.iter().map(|signal| format!("{:+} {}", signal.points, signal.text));
    paragraphs.add_paragraphs(
        TextStyle::Dim,
        "Smaller",
        Some(join(minor_texts, " · ")).filter(|text| !text.is_empty()),
    );
    paragraphs.add_paragraphs(
        TextStyle::Dim,
        "Unscored",
        Some(join(iter_gaps(false), "; ")).filter(|text| !text.is_empty()),
    );
    paragraphs.add_paragraphs(
        TextStyle::Dim,
        "Revision",
        [format!("{} · policy {}", revision.number, revision.policy.as_short_str())],
    );
    paragraphs.0
}

/// Moves the headline, the payment and the signals to the front, for a pane that shows only a few lines.
pub fn move_signals_first(paragraphs: &mut [CaseParagraph]) {
    paragraphs.sort_by_key(|paragraph| match paragraph.text_style {
        TextStyle::Recommendation(_) => 0,
        TextStyle::Bold if paragraph.label.is_empty() => 0,
        _ if paragraph.label.trim_start().starts_with(['+', '-']) || paragraph.label == "  !" => 1,
        _ => 2,
    });
}

/// If `signals` are many, replaces those with the fewest points by their sum, and returns them separately.
fn split_signals(signals: &[Signal]) -> (Vec<Signal>, Vec<&Signal>) {
    const MAX_MAIN_SIGNALS: usize = 7;
    const MIN_MAIN_POINTS: i32 = 4;
    // A signal without points is a rule that sets the recommendation.
    let mut candidates =
        Vec::from_iter(signals.iter().filter(|signal| !signal.id.starts_with('_') && signal.points != 0));
    if candidates.len() <= MAX_MAIN_SIGNALS + 2 {
        return (signals.to_vec(), Vec::new());
    }
    candidates.sort_by_key(|signal| std::cmp::Reverse(signal.points.abs()));
    let main_count =
        candidates.partition_point(|signal| signal.points.abs() >= MIN_MAIN_POINTS).clamp(1, MAX_MAIN_SIGNALS);
    let minor_signals = candidates.split_off(main_count);
    let mut main_signals = Vec::from_iter(signals.iter().filter(|signal| !minor_signals.contains(signal)).cloned());
    let sum = Signal {
        id: "_smaller".to_owned(),
        points: minor_signals.iter().map(|signal| signal.points).sum(),
        text: format_count(minor_signals.len(), "smaller signal"),
        has_attribute_value: false,
    };
    main_signals.insert(main_signals.partition_point(|signal| !signal.id.starts_with('_')), sum);
    (main_signals, minor_signals)
}

fn format_headline(Revision { assessment, .. }: &Revision) -> String {
    let recommendation_text = match assessment.recommendation {
        Recommendation::Flag if assessment.actions.is_empty() => "recommends: close as fraud".to_owned(),
        Recommendation::Flag => {
            format!("recommends: {}", join(assessment.actions.iter().map(|action| action.format_name()), ", "))
        }
        Recommendation::Allow => "recommends: close as genuine".to_owned(),
        Recommendation::Review => "you choose the verdict".to_owned(),
    };
    let cap_signal = assessment.signals.iter().find(|signal| signal.id == CAP_SIGNAL_ID);
    let points_text = cap_signal.map(|signal| format!(" ({} points)", i32::from(assessment.score) - signal.points));
    let score = format!("{} {}{}", assessment.recommendation, assessment.score, points_text.unwrap_or_default());
    join([Some(&score), assessment.pattern.as_ref(), Some(&recommendation_text)].into_iter().flatten(), " · ")
}

fn format_recent_credits(evidence: &Evidence) -> Option<String> {
    let history = Some(&evidence.history).filter(|history| history.sender_count > 0)?;
    let money = Money::new(history.received_amount, evidence.case.details.currency);
    Some(format!("{money} from {} in the 48 hours before", format_count(history.sender_count, "payer")))
}

/// Describes the first links, such as `phone 07700900123 with C-2, C-3 (1 fraud)`. Returns `None` if there are none.
fn format_links(links: &[EntityLink]) -> Option<String> {
    const MAX_LINKS: usize = 2;
    const MAX_CUSTOMER_IDS: u32 = 3;
    let format_link = |link: &EntityLink| {
        let customers = match link.customer_count {
            ..=MAX_CUSTOMER_IDS => join(&link.customer_ids, ", "),
            customer_count => format_count(customer_count, "customer"),
        };
        let remark = match link.fraud_count {
            None => " (too common to link)".to_owned(),
            Some(0) => String::new(),
            Some(fraud_count) => format!(" ({})", format_count(fraud_count, "fraud")),
        };
        format!("{} with {customers}{remark}", truncate_to_width(&link.named_entity.to_string(), 48))
    };
    let remainder = (links.len() > MAX_LINKS).then(|| format!("{} more", links.len() - MAX_LINKS));
    (!links.is_empty()).then(|| join(links.iter().take(MAX_LINKS).map(format_link).chain(remainder), " · "))
}

/// Returns `None` if fewer than two of `amounts` are positive, i.e. there is no history before the alerted payment.
fn format_sparkline(amounts: &[f64]) -> Option<String> {
    const BAR_CHARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let max_amount = amounts.iter().copied().fold(0.0, f64::max);
    let to_bar_char =
        |amount: &f64| if *amount > 0.0 { BAR_CHARS[(amount / max_amount * 7.0).round() as usize] } else { '·' };
    (amounts.iter().filter(|amount| **amount > 0.0).count() > 1).then(|| amounts.iter().map(to_bar_char).collect())
}
