//! The content of a decision form (a single choice, checkboxes and a text field) and the request that it produces.

use std::collections::BTreeSet;

use tui_input::Input;

use super::transition::Submission;
use crate::config::DeclineReason;
use crate::domain::case::Recommendation;
use crate::domain::decision::{self, Action, ActionKind, ActionRequest, Verdict};
use crate::domain::text::{format_count, format_or_unknown, format_thousands};
use crate::gate::{DecisionProposal, GateRequest, list_active_action_kinds, list_prior_actions};
use crate::pipeline::CaseView;
use crate::tui::message::Task;

#[derive(Debug, Clone, PartialEq)]
pub enum FormChoice {
    Reason(DeclineReason),
    Verdict(Verdict),
    Action(Box<Action>),
    /// An undo applies to all the alerts of a batch, or only to the first.
    Scope {
        is_whole_batch: bool,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Checkbox {
    Action(ActionKind),
    /// Index into `DecisionDraft::cases`.
    Member(usize),
    Inverse(ActionRequest),
}

pub struct DecisionDraft {
    pub(super) title: String,
    /// Snapshot of the cases when the form opened. The gate validates the decision against it.
    cases: Vec<CaseView>,
    pub(super) choices: Vec<(FormChoice, String)>,
    pub(super) choice_index: usize,
    /// Each element is `(checkbox, label, is_checked)`.
    pub(super) checkboxes: Vec<(Checkbox, String, bool)>,
    /// The label and the input of the text field.
    pub(super) text_field: Option<(&'static str, Input)>,
    /// Indexes of the checkboxes that the user toggled. Changing the verdict does not reset them.
    toggled_indexes: BTreeSet<usize>,
    /// True if the analyst has marked the alerts, so that a verdict does not uncheck any.
    is_marked: bool,
}

/// Builds a checkbox for each action that the decision could reverse, unchecked if another alert depends on the action.
fn build_inverse_checkboxes(
    choice: decision::Choice,
    verdict: Option<Verdict>,
    cases: &[CaseView],
) -> Vec<(Checkbox, String, bool)> {
    let checkboxes = list_prior_actions(choice, &Vec::from_iter(cases.iter().map(|case| (case, verdict))))
        .into_iter()
        .filter_map(|prior_action| {
            let (action_request, dependent_alert) =
                (prior_action.get_inverse_request()?, prior_action.same_effect_alert);
            let suffix =
                dependent_alert.as_ref().map(|alert| format!(" (against the decision on {alert})")).unwrap_or_default();
            Some((
                Checkbox::Inverse(action_request.clone()),
                action_request.format_description() + &suffix,
                dependent_alert.is_none(),
            ))
        });
    checkboxes.collect()
}

/// Builds a checkbox for each alert, or none if `cases` has a single element.
fn build_member_checkboxes(cases: &[CaseView]) -> impl Iterator<Item = (Checkbox, String, bool)> {
    cases.iter().enumerate().filter(|_| cases.len() > 1).map(|(index, CaseView { row, .. })| {
        let (recommendation, score, money) = (
            format_or_unknown(row.recommendation),
            format_or_unknown(row.get_points()),
            format_or_unknown(row.to_money()),
        );
        (Checkbox::Member(index), format!("{}  {recommendation} {score}  {money}", row.alert_id), true)
    })
}

impl DecisionDraft {
    fn new(title: String, cases: Vec<CaseView>, label: Option<&'static str>) -> Self {
        let text_field = label.map(|label| (label, Input::default()));
        Self {
            title,
            cases,
            choices: Vec::new(),
            choice_index: 0,
            checkboxes: Vec::new(),
            text_field,
            toggled_indexes: BTreeSet::new(),
            is_marked: false,
        }
    }

    pub fn new_decline(case: CaseView, reasons: &[DeclineReason]) -> Result<Self, String> {
        DecisionProposal::new_decline(&case, "", None, "")?;
        let build_choice = |reason: &DeclineReason| {
            let effect = if reason.closes_as.is_some() { "closes the alert" } else { "stays open" };
            (FormChoice::Reason(reason.clone()), format!("{} ({effect})", reason.code))
        };
        Ok(Self {
            choices: reasons.iter().map(build_choice).collect(),
            choice_index: reasons.iter().position(|reason| reason.closes_as.is_none()).unwrap_or(0),
            ..Self::new(format!("Decline {}", case.row.alert_id), vec![case], Some("Note"))
        })
    }

    /// Builds the draft for overriding one alert or a burst, or for a further action on a closed alert.
    pub fn new_override(cases: Vec<CaseView>) -> Result<Self, String> {
        let first_case = cases.first().ok_or("The alert is closed, or has not been scored yet.")?;
        let revision = first_case.revision.as_ref().ok_or(first_case.row.get_missing_revision_text())?;
        let (alert, is_closed) = (&first_case.row.alert_id, first_case.row.is_closed());
        let applicable_kinds: Vec<_> = cases
            .iter()
            .filter_map(CaseView::build_action_case_file)
            .flat_map(|case_file| ActionKind::list_applicable_kinds(&case_file))
            .collect();
        let is_applicable = |kind: &ActionKind| applicable_kinds.contains(kind);
        let is_recommended = |kind: &ActionKind| !is_closed && revision.assessment.actions.contains(kind);
        let is_in_force = |kind| cases.iter().all(|case| list_active_action_kinds(case).contains(&kind));
        let format_action =
            |kind: ActionKind| kind.format_name() + if is_in_force(kind) { " (already ordered)" } else { "" };
        let mut checkboxes: Vec<_> = ActionKind::PROTECTIVE
            .into_iter()
            .filter(is_applicable)
            .map(|kind| (Checkbox::Action(kind), format_action(kind), is_recommended(&kind)))
            .collect();
        checkboxes.extend(match is_closed {
            true => build_inverse_checkboxes(decision::Choice::AdditionalAction, None, &cases),
            false => build_inverse_checkboxes(decision::Choice::Override, Some(Verdict::Genuine), &cases),
        });
        checkboxes.extend(build_member_checkboxes(&cases));
        let title = match cases.len() {
            1 if is_closed => format!("Further action on {alert}"),
            1 => format!("Override {alert}"),
            member_count => format!("Burst of {}", format_count(member_count, "alert")),
        };
        let verdict = match revision.assessment.recommendation {
            Recommendation::Flag => Verdict::Fraud,
            Recommendation::Review => Verdict::Suspected,
            Recommendation::Allow => Verdict::Genuine,
        };
        let choices = Verdict::ALL
            .iter()
            .filter(|_| !is_closed)
            .map(|verdict| (FormChoice::Verdict(*verdict), verdict.to_string()))
            .collect();
        let mut draft =
            Self { choices, choice_index: verdict as usize, checkboxes, ..Self::new(title, cases, Some("Reason")) };
        draft.reset_member_checkboxes();
        Ok(draft)
    }

    /// Like `new_override`, for marked alerts or a group. It starts on the verdict of the most common recommendation.
    pub fn new_bulk(mut cases: Vec<CaseView>, title: String, is_marked: bool) -> Result<Self, String> {
        let count_cases = |recommendation: &&Recommendation| {
            cases.iter().filter(|case| case.row.recommendation == Some(**recommendation)).count()
        };
        let recommendation = Recommendation::ALL.iter().max_by_key(count_cases).copied();
        let first_index = cases.iter().position(|case| case.row.recommendation == recommendation);
        first_index.into_iter().for_each(|index| cases[..=index].rotate_right(1));
        let mut draft = Self { title, is_marked, ..Self::new_override(cases)? };
        draft.reset_member_checkboxes();
        Ok(draft)
    }

    /// Unchecks the other alerts whose recommendation or records conflict with the selected verdict, and checks
    /// the rest.
    fn reset_member_checkboxes(&mut self) {
        let Some(&FormChoice::Verdict(verdict)) = self.get_selected_choice() else { return };
        let selected_recommendation = self.cases[0].row.recommendation;
        let conflicts_with_verdict = |case: &CaseView| {
            let recommendation = case.row.recommendation;
            match verdict {
                _ if !case.list_contrary_reasons(verdict).is_empty() => true,
                Verdict::Genuine => {
                    recommendation == Some(Recommendation::Flag) || recommendation > selected_recommendation
                }
                Verdict::Duplicate => recommendation > selected_recommendation,
                Verdict::Fraud => recommendation == Some(Recommendation::Allow),
                Verdict::Suspected => false,
            }
        };
        for (checkbox_index, (checkbox, _, is_checked)) in self.checkboxes.iter_mut().enumerate() {
            if let Checkbox::Member(case_index @ 1..) = *checkbox
                && !self.toggled_indexes.contains(&checkbox_index)
            {
                *is_checked = self.is_marked || !conflicts_with_verdict(&self.cases[case_index]);
            }
        }
    }

    pub fn new_undo(cases: Vec<CaseView>) -> Self {
        let checkboxes = build_inverse_checkboxes(decision::Choice::Undo, None, &cases)
            .into_iter()
            .chain(build_member_checkboxes(&cases))
            .collect();
        let subject = if let [single_case] = &cases[..] {
            single_case.row.alert_id.to_string()
        } else {
            format_count(cases.len(), "alert")
        };
        Self { checkboxes, ..Self::new(format!("Undo the last decision on {subject}"), cases, None) }
    }

    /// Like `new_undo`, with the choice to undo only the first of `cases`.
    pub fn new_batch_undo(cases: Vec<CaseView>) -> Self {
        let labels = [
            (true, format!("all {} decided together", format_thousands(cases.len()))),
            (false, format!("only {}", cases[0].row.alert_id)),
        ];
        let choices = labels.map(|(is_whole_batch, label)| (FormChoice::Scope { is_whole_batch }, label)).into();
        Self { choices, ..Self::new_undo(cases) }
    }

    pub fn new_manual_completion(case: CaseView) -> Result<Self, String> {
        let outstanding_actions = case.actions.iter().filter(|action| action.state.is_outstanding());
        let choices: Vec<_> = outstanding_actions
            .map(|action| (FormChoice::Action(Box::new(action.clone())), action.action_request.format_description()))
            .collect();
        choices.first().ok_or("This alert has no outstanding action.")?;
        Ok(Self { choices, ..Self::new("Done by hand".to_owned(), vec![case], Some("Reference")) })
    }

    fn get_selected_choice(&self) -> Option<&FormChoice> {
        self.choices.get(self.choice_index).map(|(choice, _)| choice)
    }

    /// Action checkboxes are disabled for a genuine or duplicate verdict. Inverse checkboxes are disabled for every
    /// verdict except genuine.
    pub fn is_checkbox_enabled(&self, checkbox: &Checkbox) -> bool {
        match (checkbox, self.get_selected_choice()) {
            (Checkbox::Action(_), Some(FormChoice::Verdict(Verdict::Genuine | Verdict::Duplicate))) => false,
            (Checkbox::Inverse(_), Some(FormChoice::Verdict(verdict))) => *verdict == Verdict::Genuine,
            (Checkbox::Member(1..), Some(FormChoice::Scope { is_whole_batch })) => *is_whole_batch,
            _ => true,
        }
    }

    pub fn has_checkboxes(&self) -> bool {
        !self.checkboxes.is_empty()
    }

    pub(super) fn select_choice(&mut self, index: usize) {
        self.choice_index = index;
        self.reset_member_checkboxes();
    }

    pub(super) fn toggle_checkbox(&mut self, index: usize) {
        let (.., is_checked) = &mut self.checkboxes[index];
        *is_checked = !*is_checked;
        self.toggled_indexes.insert(index);
    }

    pub(super) fn build_submission(&self) -> Result<Submission, String> {
        let (case, text) = (&self.cases[0], self.text_field.as_ref().map(|(_, input)| input.value()));
        let (mut actions, mut inverses, mut members) = (Vec::new(), Vec::new(), Vec::new());
        members.extend((self.cases.len() == 1).then_some(case));
        for (checkbox, ..) in
            self.checkboxes.iter().filter(|(checkbox, _, is_checked)| *is_checked && self.is_checkbox_enabled(checkbox))
        {
            match checkbox {
                Checkbox::Action(kind) => actions.push(*kind),
                Checkbox::Inverse(action_request) => inverses.push(action_request.clone()),
                Checkbox::Member(index) => members.push(&self.cases[*index]),
            }
        }
        let proposal = match (self.get_selected_choice(), text) {
            (_, None) => DecisionProposal::new_undo(&members, &inverses)?,
            (Some(FormChoice::Action(_)), Some(reference)) if reference.trim().is_empty() => {
                return Err("Give a reference, such as a ticket number.".to_owned());
            }
            (Some(FormChoice::Action(action)), Some(reference)) => {
                let (action, reference) = (action.clone(), reference.trim().to_owned());
                return Ok(Submission::Confirm(GateRequest::MarkDoneManually { action: *action, reference }));
            }
            (Some(FormChoice::Reason(DeclineReason { code, closes_as })), Some(note)) => {
                match DecisionProposal::new_decline(case, code, *closes_as, note)? {
                    proposal if closes_as.is_none() => {
                        return Ok(Submission::StartTask(Task::DeclineAndKeepOpen(proposal)));
                    }
                    proposal => proposal,
                }
            }
            (choice, Some(reason)) => {
                let verdict = if let Some(FormChoice::Verdict(verdict)) = choice { Some(*verdict) } else { None };
                DecisionProposal::new_override(&members, verdict, &actions, &inverses, reason)?
            }
        };
        Ok(Submission::Confirm(GateRequest::Decide(proposal)))
    }
}
