//! Formats the effects of a `GateRequest` as confirmation text.

use std::collections::{BTreeMap, BTreeSet};

use super::proposal::{DecisionProposal, GateRequest, ProposalMember};
use crate::domain::case::Recommendation;
use crate::domain::decision::{Action, ActionKind, ActionRequest, Choice, Verdict};
use crate::domain::lists::{ListChange, ListKind};
use crate::domain::money::MoneyTotals;
use crate::domain::text::{capitalise_first, format_count, format_id_list, format_thousands, join, truncate_to_width};

/// Above this many lines for one kind of action, a summary replaces them.
const MAX_LISTED_ACTIONS: usize = 3;
/// The columns for a list of ids. With them the largest decision fits a terminal of 80 by 24.
const ALERT_LIST_WIDTH: usize = 220;
const TARGET_LIST_WIDTH: usize = 100;
const SHORT_LIST_WIDTH: usize = 36;

fn format_subject(members: &[&ProposalMember]) -> String {
    match members {
        [member] => member.alert_id.to_string(),
        members => format_count(members.len(), "alert"),
    }
}

fn format_alert_ids<'a>(members: impl IntoIterator<Item = &'a ProposalMember>, width: usize) -> String {
    format_id_list(&Vec::from_iter(members.into_iter().map(|member| &member.alert_id)), width)
}

impl DecisionProposal {
    fn group_by_verdict(&self) -> BTreeMap<Option<Verdict>, Vec<&ProposalMember>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.members.iter().for_each(|member| groups.entry(member.verdict).or_default().push(member));
        groups
    }

    fn format_headline(&self) -> String {
        let format_sentence = |(verdict, members): (Option<Verdict>, Vec<&ProposalMember>)| {
            let subject = format_subject(&members);
            match (verdict, self.choice) {
                (_, Choice::Undo) => format!(
                    "Undo the last decision on {subject}: its outcome is withdrawn, and what it closed is open again."
                ),
                (Some(Verdict::Suspected), _) => format!("Keep {subject} open as suspected, and record no outcome."),
                (Some(Verdict::Duplicate), _) => format!("Close {subject} as duplicate, and record no outcome."),
                (Some(verdict), _) => format!("Close {subject} as {verdict}."),
                (None, _) => format!("Act further on {subject}, which stays closed."),
            }
        };
        join(self.group_by_verdict().into_iter().map(format_sentence), " ")
    }

    /// Formats what the commit has done to the alerts.
    pub(super) fn format_outcome(&self, awaits_second_approval: bool) -> String {
        if awaits_second_approval {
            let subject = format_subject(&Vec::from_iter(&self.members));
            return format!("{subject} first approval recorded; nothing happens until a second account approves.");
        }
        let format_sentence = |(verdict, members): (Option<Verdict>, Vec<&ProposalMember>)| {
            let outcome = match (verdict, self.choice) {
                (Some(Verdict::Suspected), _) if members.len() > 1 => "stay open as suspected".to_owned(),
                (Some(Verdict::Suspected), _) => "stays open as suspected".to_owned(),
                (Some(verdict), _) => format!("closed as {verdict}"),
                (None, Choice::Undo) if members.len() > 1 => "back as they were".to_owned(),
                (None, Choice::Undo) => "decision undone".to_owned(),
                (None, Choice::Decline) => "declined, and still open".to_owned(),
                (None, _) => "further action approved".to_owned(),
            };
            format!("{} {outcome}.", format_subject(&members))
        };
        join(self.group_by_verdict().into_iter().map(format_sentence), " ")
    }

    fn format_scope(&self) -> String {
        match &self.members[..] {
            [member] => {
                let money = member.money.map_or("Amount unknown".to_owned(), |money| money.to_string());
                format!("{money}, as of revision {}.", member.revision)
            }
            members => format!(
                "{}; {} in all. It covers {}.",
                self.format_recommendation_counts(),
                MoneyTotals::from_iter(members.iter().map(|member| member.money)),
                format_alert_ids(members, ALERT_LIST_WIDTH)
            ),
        }
    }

    /// `None` unless this is an undo of one kind of decision by one user.
    fn format_undone_decision(&self) -> Option<String> {
        let description = self.members[0].undone_description.as_ref()?;
        (self.members.iter().all(|member| member.undone_description.as_ref() == Some(description)))
            .then(|| format!("The decision: {}.", truncate_to_width(description, TARGET_LIST_WIDTH)))
    }

    /// Formats where a decision on several alerts departs from their recommendations.
    fn format_departures(&self) -> Vec<String> {
        let (mut opposed_members, mut omission_counts) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<ActionKind, usize>::new());
        for member in self.members.iter().filter(|_| self.members.len() > 1) {
            if let (recommendation @ Recommendation::Flag, Some(verdict @ (Verdict::Genuine | Verdict::Duplicate)))
            | (recommendation @ Recommendation::Allow, Some(verdict @ (Verdict::Fraud | Verdict::Suspected))) =
                (member.recommendation, member.verdict)
            {
                opposed_members.entry((recommendation, verdict)).or_default().push(member);
            }
            member.omitted_actions.iter().for_each(|kind| *omission_counts.entry(*kind).or_default() += 1);
        }
        let format_opposed = |((recommendation, verdict), members): (_, Vec<&ProposalMember>)| {
            let member_count = format_thousands(members.len());
            format!("{member_count} {recommendation} as {verdict} ({})", format_alert_ids(members, SHORT_LIST_WIDTH))
        };
        let format_omission =
            |(kind, count): (ActionKind, usize)| format!("{} on {}", kind.format_name(), format_count(count, "alert"));
        let lines = [
            ("Against the recommendation", join(opposed_members.into_iter().map(format_opposed), "; ")),
            ("Recommended, and not done", join(omission_counts.into_iter().map(format_omission), ", ")),
        ];
        lines
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(label, text)| format!("{label}: {text}."))
            .collect()
    }

    /// Example: `2 FLAG, 1 ALLOW`.
    fn format_recommendation_counts(&self) -> String {
        let format_entry = |recommendation: &Recommendation| {
            let member_count = self.members.iter().filter(|member| member.recommendation == *recommendation).count();
            (member_count > 0).then(|| format!("{} {recommendation}", format_thousands(member_count)))
        };
        join(Recommendation::ALL.iter().rev().filter_map(format_entry), ", ")
    }

    /// Formats the records that contradict the verdicts, if there are any.
    fn format_contradictions(&self) -> Option<String> {
        let contradicted_members =
            Vec::from_iter(self.members.iter().filter(|member| !member.contrary_reasons.is_empty()));
        let reasons = BTreeSet::from_iter(contradicted_members.iter().flat_map(|member| &member.contrary_reasons));
        let reasons = truncate_to_width(&join(reasons, "; "), ALERT_LIST_WIDTH);
        match self.members.len() {
            _ if contradicted_members.is_empty() => None,
            1 => Some(format!("This goes against the record: {reasons}.")),
            _ => Some(format!(
                "This goes against the record on {}: {reasons}.",
                format_count(contradicted_members.len(), "alert")
            )),
        }
    }

    fn format_effects(&self, has_connector: bool, sends_decisions: bool) -> Vec<String> {
        let (mut lines, action_requests) =
            (vec![self.format_headline(), self.format_scope()], self.list_distinct_action_requests());
        lines.extend(self.format_undone_decision());
        lines.extend(self.format_departures().into_iter().chain(self.format_contradictions()));
        let effect_keys = self.collect_effect_keys();
        for kind in ActionKind::ALL {
            let prior_actions =
                self.prior_actions.iter().filter(|prior_action| prior_action.action.action_request.action == *kind);
            let effect_lines: Vec<String> =
                prior_actions.flat_map(|prior_action| prior_action.format_effect_lines(&effect_keys)).collect();
            lines.extend(summarise_effect_lines(effect_lines, *kind));
        }
        for kind in ActionKind::ALL {
            let requests = Vec::from_iter(action_requests.iter().copied().filter(|request| request.action == *kind));
            lines.extend(format_requests(&requests, *kind));
        }
        lines.push(match (action_requests.is_empty(), has_connector) {
            (true, _) if sends_decisions => "No action is taken. The connector is told of the decision.".to_owned(),
            (true, _) => "No action is taken.".to_owned(),
            (false, true) => "The connector carries this out at once.".to_owned(),
            (false, false) => "There is no connector: recorded, not sent.".to_owned(),
        });
        match self.members.iter().map(|member| member.first_approver.as_ref()).collect::<Option<Vec<_>>>() {
            _ if !self.needs_second_approval => {}
            Some(first_approvers) => {
                lines.push(format!("Yours is the second approval, after {}'s.", first_approvers[0]))
            }
            None => {
                lines.push("This takes two people. Nothing happens until another account approves the same.".to_owned())
            }
        }
        lines
    }
}

/// Formats each of `requests`, or their count and their targets if they are many.
fn format_requests(requests: &[&ActionRequest], kind: ActionKind) -> Vec<String> {
    if requests.len() <= MAX_LISTED_ACTIONS {
        return requests.iter().map(|request| request.format_description()).collect();
    }
    let targets =
        format_id_list(&Vec::from_iter(requests.iter().map(|request| request.format_target())), TARGET_LIST_WIDTH);
    vec![format!("{}, {}: {targets}", capitalise_first(&kind.format_name()), format_count(requests.len(), "time"))]
}

fn format_list_changes(changes: &[ListChange]) -> Vec<String> {
    let mut lines = Vec::new();
    for list in ListKind::ALL {
        let changes = Vec::from_iter(changes.iter().filter(|change| change.get_entry().list == *list));
        if changes.len() <= MAX_LISTED_ACTIONS {
            let format_change = |change: &&ListChange| {
                format!(
                    "{} ({}).",
                    change.format_description(),
                    truncate_to_width(&change.get_entry().reason, TARGET_LIST_WIDTH)
                )
            };
            lines.extend(changes.iter().map(format_change));
        } else {
            let authors = Vec::from_iter(BTreeSet::from_iter(changes.iter().map(|change| &change.get_entry().author)));
            let entities =
                Vec::from_iter(changes.iter().map(|change| format!("{},", change.get_entry().to_named_entity())));
            lines.push(format!(
                "Add {} entries from {} to the {list} list: {}",
                format_thousands(changes.len()),
                format_id_list(&authors, SHORT_LIST_WIDTH),
                format_id_list(&entities, ALERT_LIST_WIDTH).trim_end_matches(',')
            ));
        }
    }
    lines.push("Matching cases are scored again. No action is taken.".to_owned());
    lines
}

/// Collapses more than `MAX_LISTED_ACTIONS` lines into counts, since each of many alerts can have its own action.
fn summarise_effect_lines(mut effect_lines: Vec<String>, kind: ActionKind) -> Vec<String> {
    if effect_lines.len() <= MAX_LISTED_ACTIONS {
        return effect_lines;
    }
    for effect_line in &mut effect_lines {
        *effect_line = match effect_line.split(": ").next().unwrap_or_default() {
            effect if effect.starts_with("Stays") => "Stays, for other alerts",
            effect if effect.starts_with("This also") => "This also reverses what other alerts ordered",
            effect => effect,
        }
        .to_owned();
    }
    effect_lines.sort();
    let format_group =
        |group: &[String]| format!("{}: {}, {}", group[0], kind.format_name(), format_count(group.len(), "time"));
    effect_lines.chunk_by(|a, b| a == b).map(format_group).collect()
}

/// Groups `actions` by state. Example: ` Block card: delivered. Restrict account: failed.`
pub(super) fn format_action_states(actions: &[Action]) -> String {
    let mut states: Vec<_> = actions
        .iter()
        .map(|action| (action.state.get_display_text(), action.action_request.action.format_name()))
        .collect();
    states.sort();
    states.dedup();
    let format_group = |group: &[(&str, String)]| {
        format!(" {}: {}.", capitalise_first(&join(group.iter().map(|(_, kind)| kind), ", ")), group[0].0)
    };
    states.chunk_by(|a, b| a.0 == b.0).map(format_group).collect()
}

impl GateRequest {
    pub fn title(&self) -> &'static str {
        match self {
            Self::Send(_) => "Send",
            Self::ChangeLists { .. } => "Lists",
            Self::MarkDoneManually { .. } => "Done by hand",
            Self::Decide(proposal) => match proposal.choice {
                Choice::Approve => "Approve",
                Choice::Decline => "Decline and close",
                Choice::Override if proposal.members.len() > 1 => "Decide",
                Choice::Override => "Override",
                Choice::Undo => "Undo",
                Choice::AdditionalAction => "Further action",
            },
        }
    }

    /// Formats all effects of the request, one paragraph per element.
    pub fn format_effects(&self, has_connector: bool, sends_decisions: bool) -> Vec<String> {
        match self {
            Self::Decide(proposal) => proposal.format_effects(has_connector, sends_decisions),
            Self::Send(actions) => ["Send to the connector now:".to_owned()]
                .into_iter()
                .chain(actions.iter().map(Action::format_status_line))
                .collect(),
            Self::ChangeLists { changes, .. } => format_list_changes(changes),
            Self::MarkDoneManually { action, reference } => vec![
                format!("Record that you did this yourself, under the reference {reference}:"),
                action.action_request.format_description(),
                "It will then never be sent. If it took two accounts to approve, so does this.".to_owned(),
            ],
        }
    }
}
