//! Decision proposals: the effects of a decision, bound to the displayed revision.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::prior_action::PriorAction;
use super::revalidation::{build_action_requests, find_pending_approval, is_protective_verdict};
use crate::domain::case::{Recommendation, Revision, find_closing_decision};
use crate::domain::decision::{Action, ActionKind, ActionRequest, Choice, Decision, DecisionId, EffectKey, Verdict};
use crate::domain::ids::{AlertId, UserName};
use crate::domain::investigation::MAX_GROUP_ALERTS;
use crate::domain::lists::ListChange;
use crate::domain::money::Money;
use crate::pipeline::CaseView;

/// One alert of a proposal, in the state displayed to the analyst.
#[derive(Debug, Clone, PartialEq)]
pub struct ProposalMember {
    pub alert_id: AlertId,
    pub verdict: Option<Verdict>,
    pub revision: u32,
    pub last_decision: Option<DecisionId>,
    pub money: Option<Money>,
    pub recommendation: Recommendation,
    /// What is on record against `verdict`.
    pub contrary_reasons: Vec<String>,
    /// For an undo, who made the decision and what it was.
    pub undone_description: Option<String>,
    pub action_requests: Vec<ActionRequest>,
    /// The recommended actions that a protective verdict leaves out.
    pub omitted_actions: Vec<ActionKind>,
    pub summary: String,
    /// The user who gave the first of two approvals.
    pub first_approver: Option<UserName>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DecisionProposal {
    pub choice: Choice,
    pub reason: Option<String>,
    pub note: Option<String>,
    pub members: Vec<ProposalMember>,
    /// The actions of the decisions that this proposal withdraws, in their state when it was built.
    pub prior_actions: Vec<PriorAction>,
    pub needs_second_approval: bool,
}

/// The operation that a confirmation authorises.
#[derive(Debug, Clone, PartialEq)]
pub enum GateRequest {
    Decide(DecisionProposal),
    /// Sends previously approved actions that are suspended or have failed.
    Send(Vec<Action>),
    /// Changes the block, watch or allow list. Imported entries are removed from the proposals.
    ChangeLists {
        changes: Vec<ListChange>,
        is_import: bool,
    },
    MarkDoneManually {
        action: Action,
        reference: String,
    },
}

/// The verdict and the actions that the analyst has chosen for one alert.
#[derive(Clone, Copy)]
pub struct Ruling<'a> {
    pub case: &'a CaseView,
    pub verdict: Option<Verdict>,
    pub actions: &'a [ActionKind],
}

/// A case with its verdict and its action requests.
type MemberInput<'a> = (&'a CaseView, Option<Verdict>, Vec<ActionRequest>);

/// The user-facing reason why a proposal cannot be built.
pub type ProposalError = String;

fn require_revision(case: &CaseView) -> Result<&Revision, ProposalError> {
    case.revision.as_ref().ok_or_else(|| format!("{}: {}", case.row.alert_id, case.row.get_missing_revision_text()))
}

pub fn find_first_approval(case: &CaseView) -> Option<&Decision> {
    find_pending_approval(&case.decisions, case.first_approval_revision.as_ref(), case.revision.as_ref()?)
}

/// The latest decision that had an effect and has not been reversed.
pub fn find_undoable_decision(decisions: &[Decision]) -> Option<&Decision> {
    let iter_effective = || decisions.iter().filter(|decision| decision.payload.pending_actions.is_none());
    let is_undone = |id| iter_effective().any(|decision| decision.payload.undone_decision_id == Some(id));
    iter_effective().rev().find(|decision| {
        (decision.payload.verdict.is_some() || decision.payload.choice == Choice::AdditionalAction)
            && !is_undone(decision.id)
    })
}

/// Returns the `decisions` whose actions a new decision withdraws: for an undo, the undone decision; for a genuine
/// payment, each decision that issued a protective action.
pub(super) fn list_withdrawn_decisions(
    choice: Choice,
    verdict: Option<Verdict>,
    decisions: &[Decision],
) -> Vec<&Decision> {
    let has_protective_action = |decision: &&Decision| {
        decision
            .payload
            .actions
            .iter()
            .any(|issued_action| ActionKind::PROTECTIVE.contains(&issued_action.action_request.action))
    };
    let effective_verdict = find_closing_decision(decisions).and_then(|decision| decision.payload.verdict);
    match (choice, verdict.or(effective_verdict)) {
        (Choice::Undo, _) => find_undoable_decision(decisions).into_iter().collect(),
        (Choice::AdditionalAction, Some(Verdict::Genuine)) => decisions
            .iter()
            .take_while(|decision| Some(*decision) != find_closing_decision(decisions))
            .filter(has_protective_action)
            .collect(),
        (_, Some(Verdict::Genuine)) => decisions.iter().filter(has_protective_action).collect(),
        _ => Vec::new(),
    }
}

/// Returns the actions of the decisions on `cases` that a decision with `choice` and `verdict` would withdraw.
pub fn list_prior_actions(choice: Choice, cases: &[(&CaseView, Option<Verdict>)]) -> Vec<PriorAction> {
    let withdrawn_decisions =
        cases.iter().flat_map(|(case, verdict)| list_withdrawn_decisions(choice, *verdict, &case.decisions));
    let mut action_uses = Vec::from_iter(cases.iter().map(|(case, _)| &case.action_uses));
    action_uses.dedup_by(|a, b| Arc::ptr_eq(a, b));
    PriorAction::collect_from_decisions(
        &Vec::from_iter(withdrawn_decisions),
        cases.iter().flat_map(|(case, _)| &case.actions),
        action_uses.into_iter().flat_map(|uses| uses.iter()),
    )
}

/// Returns the kinds of the actions issued on `case` that are neither cancelled nor reversed.
pub fn list_active_action_kinds(case: &CaseView) -> Vec<ActionKind> {
    let active_actions =
        PriorAction::collect_from_decisions(&Vec::from_iter(&case.decisions), case.actions.iter(), [].iter());
    active_actions.iter().map(|prior_action| prior_action.action.action_request.action).collect()
}

/// Returns the recommended actions that neither `requests` nor earlier decisions take. A recall does for a hold.
fn list_omitted_actions(case: &CaseView, revision: &Revision, requests: &[ActionRequest]) -> Vec<ActionKind> {
    let taken_kinds =
        Vec::from_iter(requests.iter().map(|request| request.action).chain(list_active_action_kinds(case)));
    let is_taken = |kind: &ActionKind| {
        taken_kinds.iter().any(|other| other == kind || other.is_payment_action() && kind.is_payment_action())
    };
    revision.assessment.actions.iter().copied().filter(|kind| !is_taken(kind)).collect()
}

fn get_recommended_decision(case: &CaseView) -> Result<(Verdict, Vec<ActionRequest>), ProposalError> {
    let assessment = &require_revision(case)?.assessment;
    let verdict = match assessment.recommendation {
        _ if case.row.is_closed() => return Err(format!("{} is closed.", case.row.alert_id)),
        Recommendation::Flag => Verdict::Fraud,
        Recommendation::Allow => Verdict::Genuine,
        Recommendation::Review => {
            return Err("REVIEW recommends nothing to approve: choose the verdict with override.".to_owned());
        }
    };
    Ok((verdict, build_case_action_requests(&assessment.actions, case)))
}

fn build_case_action_requests(actions: &[ActionKind], case: &CaseView) -> Vec<ActionRequest> {
    case.build_action_case_file().map_or_else(Vec::new, |case_file| build_action_requests(actions, &case_file))
}

impl DecisionProposal {
    /// Each applicable entry of `inverse_requests` is assigned to the last member that has the action it reverses.
    fn new(
        choice: Choice,
        mut inputs: Vec<MemberInput>,
        inverse_requests: &[ActionRequest],
    ) -> Result<Self, ProposalError> {
        match inputs.len() {
            0 => return Err("Choose at least one alert.".to_owned()),
            1..=MAX_GROUP_ALERTS => {}
            _ => return Err(format!("One decision covers at most {MAX_GROUP_ALERTS} alerts.")),
        }
        let prior_actions =
            list_prior_actions(choice, &Vec::from_iter(inputs.iter().map(|(case, verdict, _)| (*case, *verdict))));
        let cases = Vec::from_iter(inputs.iter().map(|(case, ..)| *case));
        let indexed_actions = cases
            .iter()
            .enumerate()
            .flat_map(|(index, case)| case.actions.iter().map(move |action| (&action.id, index)));
        let (member_indexes, inverse_requests) =
            (HashMap::<_, _>::from_iter(indexed_actions), HashSet::<_>::from_iter(inverse_requests));
        for prior_action in &prior_actions {
            let inverse = prior_action.get_inverse_request().filter(|request| inverse_requests.contains(request));
            inputs[member_indexes[&prior_action.action.id]].2.extend(inverse);
        }
        let mut proposal =
            Self { choice, reason: None, note: None, members: Vec::new(), prior_actions, needs_second_approval: false };
        for (case, verdict, action_requests) in inputs {
            let (revision, row) = (require_revision(case)?, &case.row);
            match (choice, row.is_closed()) {
                (Choice::Approve | Choice::Decline | Choice::Override, true) => {
                    return Err(format!("{} is closed.", row.alert_id));
                }
                (Choice::AdditionalAction, false) => return Err(format!("{} is still open.", row.alert_id)),
                (Choice::Undo, _) if find_undoable_decision(&case.decisions).is_none() => {
                    return Err(format!("{} has no decision to undo.", row.alert_id));
                }
                _ => {}
            }
            let mut member = ProposalMember {
                alert_id: row.alert_id.clone(),
                verdict,
                revision: revision.number,
                last_decision: row.last_decision,
                money: revision.evidence.case.to_money(),
                recommendation: revision.assessment.recommendation,
                contrary_reasons: verdict.map(|verdict| case.list_contrary_reasons(verdict)).unwrap_or_default(),
                undone_description: find_undoable_decision(&case.decisions)
                    .filter(|_| choice == Choice::Undo)
                    .map(|undone| format!("{} {}", undone.actor, undone.payload.format_without_actions())),
                omitted_actions: match is_protective_verdict(verdict) {
                    true => list_omitted_actions(case, revision, &action_requests),
                    false => Vec::new(),
                },
                action_requests,
                summary: case.format_displayed_summary(),
                first_approver: None,
            };
            let first_approval = find_first_approval(case);
            let is_four_eyes_required =
                case.second_approval_rule.is_required(member.list_affected_action_kinds(choice, &case.decisions));
            member.first_approver = first_approval
                .filter(|first| member.matches_first_approval(choice, first))
                .map(|first| first.actor.clone());
            proposal.members.push(member);
            proposal.needs_second_approval |=
                proposal.has_effect() && (first_approval.is_some() || is_four_eyes_required);
        }
        Ok(proposal)
    }

    /// Proposes the pending first approval of `case` if there is one, otherwise its recommendation.
    pub fn new_approval(case: &CaseView) -> Result<Self, ProposalError> {
        if let Some(proposal) = Self::new_second_approval(&[case]) {
            return proposal;
        }
        let (verdict, action_requests) = get_recommended_decision(case)?;
        Self::new(Choice::Approve, vec![(case, Some(verdict), action_requests)], &[])
    }

    /// Proposes what the first approvals of `cases` ask for. Returns `None` unless each has one of the same kind.
    pub fn new_second_approval(cases: &[&CaseView]) -> Option<Result<Self, ProposalError>> {
        let first_payload = &find_first_approval(cases.first()?)?.payload;
        let (mut inputs, mut inverse_requests) = (Vec::new(), Vec::new());
        for case in cases {
            let payload =
                Some(&find_first_approval(case)?.payload).filter(|payload| payload.choice == first_payload.choice)?;
            let is_protective = |request: &ActionRequest| ActionKind::PROTECTIVE.contains(&request.action);
            let (protective_requests, inverses): (Vec<_>, Vec<_>) =
                payload.pending_actions.iter().flatten().cloned().partition(is_protective);
            inputs.push((*case, payload.verdict, protective_requests));
            inverse_requests.extend(inverses);
        }
        let proposal = Self::new(first_payload.choice, inputs, &inverse_requests);
        Some(proposal.map(|proposal| Self { reason: first_payload.reason.clone(), ..proposal }))
    }

    /// If `verdict` is `None`, the alert stays open and no confirmation is needed.
    pub fn new_decline(
        case: &CaseView,
        reason: &str,
        verdict: Option<Verdict>,
        note: &str,
    ) -> Result<Self, ProposalError> {
        let proposal = Self::new(Choice::Decline, vec![(case, verdict, Vec::new())], &[])?;
        Ok(Self {
            reason: Some(reason.to_owned()),
            note: Some(note.trim().to_owned()).filter(|note| !note.is_empty()),
            ..proposal
        })
    }

    /// Proposes the analyst's `verdict` and `actions` on one alert or a burst. If `verdict` is `None`, proposes further
    /// actions on a closed case.
    pub fn new_override(
        cases: &[&CaseView],
        verdict: Option<Verdict>,
        actions: &[ActionKind],
        inverse_requests: &[ActionRequest],
        reason: &str,
    ) -> Result<Self, ProposalError> {
        Self::from_rulings(
            &Vec::from_iter(cases.iter().map(|case| Ruling { case, verdict, actions })),
            inverse_requests,
            reason,
        )
    }

    /// Like `new_override`, with a verdict and actions for each alert. Several alerts that all follow their
    /// recommendations are an approval, which needs no reason.
    pub fn from_rulings(
        rulings: &[Ruling],
        inverse_requests: &[ActionRequest],
        reason: &str,
    ) -> Result<Self, ProposalError> {
        let build_input =
            |&Ruling { case, verdict, actions }| (case, verdict, build_case_action_requests(actions, case));
        let inputs: Vec<MemberInput> = rulings.iter().map(build_input).collect();
        let matches_recommendation = |(case, verdict, requests): &MemberInput| {
            get_recommended_decision(case)
                .is_ok_and(|recommended| (Some(recommended.0), &recommended.1) == (*verdict, requests))
        };
        let choice = match rulings {
            [Ruling { verdict: None, .. }, ..] => Choice::AdditionalAction,
            [_, _, ..] if inverse_requests.is_empty() && inputs.iter().all(matches_recommendation) => Choice::Approve,
            _ => Choice::Override,
        };
        let reason = Some(reason.trim().to_owned()).filter(|reason| !reason.is_empty());
        for ruling in rulings {
            match (ruling.verdict, ruling.actions.is_empty()) {
                _ if reason.is_none() && choice != Choice::Approve => return Err("Give a reason.".to_owned()),
                (None, true) if inverse_requests.is_empty() => return Err("Choose an action.".to_owned()),
                (Some(Verdict::Genuine | Verdict::Duplicate), false) => {
                    return Err("A genuine or duplicate alert takes no action.".to_owned());
                }
                _ => {}
            }
        }
        Ok(Self { reason, ..Self::new(choice, inputs, inverse_requests)? })
    }

    /// Proposes to undo the last decision on each of `cases`. `inverse_requests` are the reversing actions that the
    /// analyst selected.
    pub fn new_undo(cases: &[&CaseView], inverse_requests: &[ActionRequest]) -> Result<Self, ProposalError> {
        Self::new(Choice::Undo, cases.iter().map(|case| (*case, None, Vec::new())).collect(), inverse_requests)
    }

    /// Returns the action requests of all members, deduplicated by effect.
    pub fn list_distinct_action_requests(&self) -> Vec<&ActionRequest> {
        let (requests, mut effect_keys) =
            (self.members.iter().flat_map(|member| &member.action_requests), HashSet::new());
        requests.filter(|request| effect_keys.insert(request.get_effect_key())).collect()
    }

    pub(super) fn collect_effect_keys(&self) -> HashSet<EffectKey> {
        self.members.iter().flat_map(|member| &member.action_requests).map(ActionRequest::get_effect_key).collect()
    }

    /// False only for a decline that leaves the alert open.
    pub(super) fn has_effect(&self) -> bool {
        self.choice != Choice::Decline || self.members.iter().any(|member| member.verdict.is_some())
    }
}

impl ProposalMember {
    /// Returns the action kinds that `choice` requests or withdraws on this alert, for the four-eyes check.
    pub(super) fn list_affected_action_kinds(&self, choice: Choice, decisions: &[Decision]) -> Vec<ActionKind> {
        let withdrawn = list_withdrawn_decisions(choice, self.verdict, decisions)
            .into_iter()
            .flat_map(|withdrawn| &withdrawn.payload.actions);
        let protective_kinds = (self.action_requests.iter())
            .chain(withdrawn.map(|issued_action| &issued_action.action_request))
            .map(|action_request| action_request.action.to_protective());
        protective_kinds.chain(self.action_requests.iter().map(|action_request| action_request.action)).collect()
    }

    /// True if `choice` on this alert is the same decision as the given first approval.
    pub(super) fn matches_first_approval(&self, choice: Choice, Decision { payload, .. }: &Decision) -> bool {
        payload.verdict == self.verdict
            && payload.pending_actions.as_ref() == Some(&self.action_requests)
            && (payload.choice == Choice::Undo) == (choice == Choice::Undo)
    }
}
