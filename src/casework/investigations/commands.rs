//! Accepts, merges, splits, assigns and annotates investigations. None of these closes an alert or issues an action.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use crate::audit;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::{AlertId, UserName};
use crate::domain::investigation::{
    Investigation, InvestigationChange, InvestigationId, MAX_GROUP_ALERTS, Member, Membership,
};
use crate::domain::text::{format_count, format_thousands};
use crate::storage::WriteTransaction;

/// A command on the investigation of one alert.
#[derive(Debug, Clone, PartialEq)]
pub enum InvestigationCommand {
    /// Accepts the suggested members. The current user becomes the owner of a group that had none.
    Accept,
    /// Moves these alerts into it, and opens it if the alert has none.
    Merge(Vec<AlertId>),
    /// Takes these alerts out of it. Several form an investigation of their own, unless none remains.
    Split(Vec<AlertId>),
    Assign(Option<UserName>),
    Note(String),
}

struct InvestigationEditor<'a> {
    tx: &'a WriteTransaction<'a>,
    current_user: &'a UserName,
    /// The alert under which the events are recorded.
    alert_id: &'a AlertId,
}

/// Returns the status message. The texts in `command` must be sanitised.
pub fn run_investigation_command(
    tx: &WriteTransaction,
    current_user: &UserName,
    alert_id: &AlertId,
    command: &InvestigationCommand,
) -> Result<String> {
    let editor = InvestigationEditor { tx, current_user, alert_id };
    let member = editor.get_member(alert_id)?;
    let Some(id) = member.membership.investigation_id else {
        let InvestigationCommand::Merge(alert_ids) = command else { bail!("{alert_id} is in no group") };
        return editor.merge_alerts(editor.open_investigation(&[member])?, alert_ids);
    };
    let investigation = editor.get_investigation(id)?;
    let suggested_count = investigation.count_suggested_members();
    ensure!(*command != InvestigationCommand::Accept || suggested_count > 0, "{id} is accepted already");
    if !investigation.is_accepted || matches!(command, InvestigationCommand::Accept | InvestigationCommand::Assign(_)) {
        editor.accept_members(&investigation)?;
    }
    match command {
        InvestigationCommand::Accept => Ok(format!("{}.", editor.get_investigation(id)?.format_headline())),
        InvestigationCommand::Merge(alert_ids) => editor.merge_alerts(id, alert_ids),
        InvestigationCommand::Split(alert_ids) => editor.split_alerts(&investigation, alert_ids),
        InvestigationCommand::Assign(owner) => {
            tx.investigations_mut().save_owner(id, owner.as_ref())?;
            let change = InvestigationChange::Assigned { to: owner.clone() };
            let message = format!("{id} {}.", change.format_description());
            editor.record_change(id, change).map(|()| message)
        }
        InvestigationCommand::Note(text) => {
            editor.record_change(id, InvestigationChange::Note { text: text.clone() })?;
            Ok(format!("Note added to {id}."))
        }
    }
}

fn list_alert_ids(members: &[Member]) -> Vec<AlertId> {
    members.iter().map(|member| member.alert_id.clone()).collect()
}

impl InvestigationEditor<'_> {
    fn get_member(&self, alert_id: &AlertId) -> Result<Member> {
        self.tx
            .investigations()
            .get_member(alert_id, self.tx.now())?
            .with_context(|| format!("there is no alert {alert_id}"))
    }

    fn get_investigation(&self, id: InvestigationId) -> Result<Investigation> {
        self.tx.investigations().get_investigation(id, self.tx.now())?.with_context(|| format!("{id} has no alerts"))
    }

    fn record_change(&self, id: InvestigationId, change: InvestigationChange) -> Result<()> {
        let (actor, payload) = (Actor::User(self.current_user.clone()), EventPayload::Investigation { id, change });
        let seq = audit::record_event(self.tx, self.tx.now(), Some(self.alert_id), Stage::Casework, &actor, &payload)?;
        self.tx.investigations_mut().index_event(id, seq)
    }

    /// Makes `members` manual members of `id`, which `owner` then owns, or of no group.
    fn move_members(&self, members: &[Member], target: Option<(InvestigationId, Option<&UserName>)>) -> Result<()> {
        let (investigations, investigation_id) = (self.tx.investigations_mut(), target.map(|(id, _)| id));
        for member in members {
            let membership = Membership { investigation_id, is_manual: true, ..member.membership.clone() };
            investigations.set_membership(&member.alert_id, &membership)?;
        }
        let Some((id, owner)) = target else { return Ok(()) };
        investigations.save_owner(id, owner)?;
        investigations.refresh_folding(id, self.tx.now())
    }

    fn open_investigation(&self, members: &[Member]) -> Result<InvestigationId> {
        let id = self.tx.investigations_mut().allocate_id()?;
        self.move_members(members, Some((id, Some(self.current_user))))?;
        self.record_change(id, InvestigationChange::Opened { alert_ids: list_alert_ids(members) }).map(|()| id)
    }

    fn accept_members(&self, investigation: &Investigation) -> Result<()> {
        let members =
            Vec::from_iter(investigation.members.iter().filter(|member| !member.membership.is_manual).cloned());
        if members.is_empty() {
            return Ok(());
        }
        let (owner, alert_ids) = (investigation.owner.as_ref().unwrap_or(self.current_user), list_alert_ids(&members));
        self.move_members(&members, Some((investigation.id, Some(owner))))?;
        let change = match investigation.is_accepted {
            true => InvestigationChange::Added { alert_ids },
            false => InvestigationChange::Opened { alert_ids },
        };
        self.record_change(investigation.id, change)
    }

    fn merge_alerts(&self, id: InvestigationId, alert_ids: &[AlertId]) -> Result<String> {
        let target = self.get_investigation(id)?;
        let mut members = alert_ids.iter().map(|alert_id| self.get_member(alert_id)).collect::<Result<Vec<_>>>()?;
        members.retain(|member| member.membership.investigation_id != Some(id));
        ensure!(!members.is_empty(), "mark the alerts to add, and then select one of the group that they join");
        ensure!(
            target.members.len() + members.len() <= MAX_GROUP_ALERTS,
            "an investigation has at most {} alerts",
            format_thousands(MAX_GROUP_ALERTS)
        );
        let mut sources = BTreeMap::<InvestigationId, (bool, Vec<AlertId>)>::new();
        for member in &members {
            if let Some(source_id) = member.membership.investigation_id {
                let (is_accepted, alert_ids) = sources.entry(source_id).or_default();
                *is_accepted |= member.membership.is_manual;
                alert_ids.push(member.alert_id.clone());
            }
        }
        self.move_members(&members, Some((id, target.owner.as_ref())))?;
        self.record_change(id, InvestigationChange::Added { alert_ids: list_alert_ids(&members) })?;
        for (source_id, (is_accepted, alert_ids)) in sources {
            let source = self.tx.investigations().get_investigation(source_id, self.tx.now())?;
            if source.is_none_or(|source| source.iter_open_members().next().is_none()) {
                self.tx.investigations_mut().merge_into(source_id, id)?;
                self.record_change(id, InvestigationChange::Merged { from: source_id })?;
                continue;
            }
            self.tx.investigations_mut().refresh_folding(source_id, self.tx.now())?;
            if is_accepted {
                self.record_change(source_id, InvestigationChange::Removed { alert_ids })?;
            }
        }
        Ok(format!(
            "Added {}. {}.",
            format_count(members.len(), "alert"),
            self.get_investigation(id)?.format_headline()
        ))
    }

    fn split_alerts(&self, source: &Investigation, alert_ids: &[AlertId]) -> Result<String> {
        let (id, alert_ids) = (source.id, BTreeSet::from_iter(alert_ids));
        let members =
            Vec::from_iter(source.members.iter().filter(|member| alert_ids.contains(&member.alert_id)).cloned());
        ensure!(members.len() == alert_ids.len(), "not all of the marked alerts are in {id}");
        self.record_change(id, InvestigationChange::Removed { alert_ids: list_alert_ids(&members) })?;
        let is_dissolved = source.iter_open_members().all(|member| alert_ids.contains(&member.alert_id));
        let outcome = match members.len() > 1 && !is_dissolved {
            true => format!("They are now {}.", self.open_investigation(&members)?),
            false => {
                self.move_members(&members, None).map(|()| "That grouping will not be suggested again.".to_owned())?
            }
        };
        self.tx.investigations_mut().refresh_folding(id, self.tx.now())?;
        Ok(format!("Took {} out of {id}. {outcome}", format_count(members.len(), "alert")))
    }
}
