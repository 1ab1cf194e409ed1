//! The form that gives victims, mules and the other alerts of a group their own verdicts and actions.

use super::field_form::{Field, FieldForm, FormPurpose};
use super::transition::Submission;
use crate::domain::decision::{ActionKind, Verdict};
use crate::domain::roles::Role;
use crate::domain::text::{capitalise_first, format_or_unknown, format_thousands, pad_to_width};
use crate::gate::{DecisionProposal, GateRequest, Ruling};
use crate::pipeline::CaseView;
use crate::tui::context::Context;

/// Each role has a verdict and a checkbox per action. The reason and a role for each alert follow.
const FIELDS_PER_ROLE: usize = 1 + ActionKind::PROTECTIVE.len();
const REASON_INDEX: usize = Role::ALL.len() * FIELDS_PER_ROLE;
const LEAVE_OPEN: &str = "leave open";

struct RolePurpose {
    /// Snapshot of the cases when the form opened. The gate validates the decision against it.
    cases: Vec<CaseView>,
    applicable_kinds: Vec<Vec<ActionKind>>,
}

fn is_preselected(role: Role, kind: ActionKind, has_pending_payment: bool) -> bool {
    match (role, kind) {
        (Role::Victim, ActionKind::RecallPayment) | (Role::Mule, ActionKind::RestrictAccount) => true,
        (Role::Victim | Role::Mule, ActionKind::HoldPayment) => has_pending_payment,
        _ => false,
    }
}

/// `roles` has the suggested role of each of `cases`.
pub fn build_role_form(title: String, cases: Vec<CaseView>, roles: &[Role]) -> FieldForm {
    let list_kinds = |case: &CaseView| {
        case.build_action_case_file().map(|case| ActionKind::list_applicable_kinds(&case)).unwrap_or_default()
    };
    let (applicable_kinds, mut fields): (Vec<_>, _) = (cases.iter().map(list_kinds).collect(), Vec::new());
    for role in Role::ALL {
        let options = Verdict::ALL.iter().map(|verdict| verdict.name()).chain([LEAVE_OPEN]);
        fields.push(Field::new_choice(
            "",
            options,
            if *role == Role::Other { Verdict::ALL.len() } else { Verdict::Fraud as usize },
        ));
        let is_pending =
            |kinds: &[_]| kinds.contains(&ActionKind::HoldPayment) && !kinds.contains(&ActionKind::RecallPayment);
        let has_pending_payment =
            applicable_kinds.iter().zip(roles).any(|(kinds, other)| other == role && is_pending(kinds));
        fields.extend(
            ActionKind::PROTECTIVE
                .map(|kind| Field::new_checkbox(kind.format_name(), is_preselected(*role, kind, has_pending_payment))),
        );
    }
    fields.push(Field::new_text("Reason:"));
    for (CaseView { row, .. }, role) in cases.iter().zip(roles) {
        let ids = [row.alert_id.as_str(), row.customer_id.as_str()].map(|id| pad_to_width(id, 14));
        let label = format!("{} {} {:>18}", ids[0], ids[1], format_or_unknown(row.to_money()));
        fields.push(Field::new_choice(label, Role::ALL, *role as usize));
    }
    FieldForm::new(title, fields, RolePurpose { cases, applicable_kinds })
}

/// Returns `None` if the alerts of the role at `role_index` stay undecided.
fn get_verdict(fields: &[Field], role_index: usize) -> Option<Verdict> {
    Verdict::ALL.get(fields[role_index * FIELDS_PER_ROLE].get_index()).copied()
}

fn list_role_indexes(fields: &[Field]) -> Vec<usize> {
    fields[REASON_INDEX + 1..].iter().map(Field::get_index).collect()
}

impl FormPurpose for RolePurpose {
    fn update_fields(&self, fields: &mut [Field]) {
        let role_indexes = list_role_indexes(fields);
        for (role_index, role) in Role::ALL.iter().enumerate() {
            let members = self.applicable_kinds.iter().zip(&role_indexes).filter(|(_, index)| **index == role_index);
            let takes_actions = matches!(get_verdict(fields, role_index), Some(Verdict::Fraud | Verdict::Suspected));
            let role_fields = &mut fields[role_index * FIELDS_PER_ROLE..][..FIELDS_PER_ROLE];
            let label = format!("{}s ({}):", capitalise_first(role.name()), format_thousands(members.clone().count()));
            role_fields[0].label = format!("{label:14}");
            for (field, kind) in role_fields[1..].iter_mut().zip(ActionKind::PROTECTIVE) {
                field.is_visible = takes_actions && members.clone().any(|(kinds, _)| kinds.contains(&kind));
            }
        }
    }

    fn build_submission(&self, _context: &Context, fields: &[Field]) -> Result<Submission, String> {
        // A hold applies only to the payments that can be held, and is not turned into a recall of the others.
        let list_actions = |(role_index, applicable_kinds): (&usize, &Vec<ActionKind>)| {
            let checkboxes = fields[role_index * FIELDS_PER_ROLE + 1..].iter().zip(ActionKind::PROTECTIVE);
            let checked_kinds = checkboxes.filter(|(field, _)| field.is_checked()).map(|(_, kind)| kind);
            Vec::from_iter(checked_kinds.filter(|kind| applicable_kinds.contains(kind)))
        };
        let role_indexes = list_role_indexes(fields);
        let actions = Vec::from_iter(role_indexes.iter().zip(&self.applicable_kinds).map(list_actions));
        let build_ruling = |(index, case): (usize, _)| {
            Some(Ruling { case, verdict: Some(get_verdict(fields, role_indexes[index])?), actions: &actions[index] })
        };
        let rulings = Vec::from_iter(self.cases.iter().enumerate().filter_map(build_ruling));
        let proposal = DecisionProposal::from_rulings(&rulings, &[], fields[REASON_INDEX].get_text())?;
        Ok(Submission::Confirm(GateRequest::Decide(proposal)))
    }
}
