//! Records the synthetic decision history of the demo. Only a demo database accepts it, and its actions are never sent.

use anyhow::{Context, Result, anyhow, ensure};

use super::proposal::DecisionProposal;
use super::transaction::DecisionTransaction;
use crate::audit::ChainWriter;
use crate::clock::{Clock, ManualClock};
use crate::domain::decision::{ActionState, Verdict};
use crate::domain::event::Actor;
use crate::domain::ids::{AlertId, UserName};
use crate::domain::time::Time;
use crate::outbox::set_action_state;
use crate::pipeline::{CaseView, Scorer};
use crate::storage::{Setting, Storage};

pub fn record_demo_history(storage: &Storage, history: &[(AlertId, Verdict, Time)]) -> Result<()> {
    storage.write(|tx| {
        let is_new_demo = tx.settings().get_setting(Setting::Demo)?.is_some() && tx.decisions().count_decisions()? == 0;
        ensure!(is_new_demo, "demo history requires a demo database with no decisions");
        let (policy, current_user) = (tx.policies().get_current()?, UserName::new("demo"));
        for (alert_id, verdict, decided_at) in history {
            let pending_revision = Scorer::new(tx, &policy, Clock::Manual(ManualClock::new(*decided_at)))?
                .score_alert(alert_id)?
                .with_context(|| format!("demo alert {alert_id} produced no scoring run"))?;
            pending_revision.commit(tx, &mut ChainWriter::open(tx)?)?;
            let case = CaseView::load(tx, alert_id, *decided_at)?;
            let approval = DecisionProposal::new_approval(&case)
                .ok()
                .filter(|approval| approval.members[0].verdict == Some(*verdict));
            let proposal = approval.map_or_else(
                || DecisionProposal::new_override(&[&case], Some(*verdict), &[], &[], "spoke to the customer"),
                Ok,
            );
            DecisionTransaction { tx, current_user: current_user.clone(), now: *decided_at, can_send: false }
                .apply_proposal(&proposal.map_err(|error| anyhow!(error))?)?;
            for mut action in tx.actions().list_outstanding_actions()? {
                set_action_state(
                    tx,
                    &mut action,
                    ActionState::DoneManually,
                    Some("made up".to_owned()),
                    &Actor::User(current_user.clone()),
                    *decided_at,
                )?;
            }
        }
        Ok(())
    })
}
