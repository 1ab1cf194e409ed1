//! The JSON form of a case and of an action, for the command line and the API.

use anyhow::Result;
use serde_json::{Value, json};

use crate::domain::case::find_closing_decision;
use crate::domain::decision::Action;
use crate::pipeline::CaseView;

pub fn action_to_json(action: &Action) -> Value {
    let action_request = &action.action_request;
    json!({
        "id": action.id,
        "alert_id": action.alert_id,
        "action": action_request.action,
        "target": action_request.get_target_id(),
        "state": action.state,
        "remark": action.remark,
        "attempts": action.attempt_count,
        "customer_id": action_request.customer_id,
        "txn_id": action_request.txn_id,
        "last_four": action_request.last_four,
        "payee": action_request.payee,
        "decision": action.decision_id,
    })
}

pub fn case_to_json(case: &CaseView) -> Result<Value> {
    let revision = case.revision.as_ref();
    let assessment = revision.map(|revision| &revision.assessment);
    let extra_fields = json!({
        "signals": assessment.map_or(&[][..], |assessment| &assessment.signals),
        "pattern": assessment.map(|assessment| &assessment.pattern),
        "next_step": case.format_next_step(),
        "held_back": assessment.map(|assessment| &assessment.allow_blockers),
        "gaps": case.explanation.gaps,
        "smallest_change": case.explanation.smallest_change,
        "policy": revision.map(|revision| &revision.policy),
        "evidence": revision.map(|revision| &revision.evidence),
        "links": case.links,
        "similar": case.similar_cases,
        "summary": case.format_summary(),
        "model": case.model_notes,
        "decision": find_closing_decision(&case.decisions).or(case.decisions.last()),
        "decisions": case.decisions,
        "issued": case.actions.iter().map(action_to_json).collect::<Vec<_>>(),
        "in_force": case.related_active_actions.iter().map(action_to_json).collect::<Vec<_>>(),
        "notices": case.notices,
        "conflict": case.format_outcome_conflict(),
        "notes": case.notes,
        "calls": case.calls,
        "lists": case.list_entries,
        "attributes": case.attributes,
        "customer_attributes": case.customer.as_ref().map(|customer| customer.attributes.to_map()).unwrap_or_default(),
    });
    let mut object = serde_json::to_value(&case.row)?;
    extra_fields.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
    Ok(object)
}
