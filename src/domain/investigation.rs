//! Investigations: groups of alerts that are worked as one case.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::ids::{AlertId, CustomerId, UserName};
use super::loss_rank::sum_loss_ranks;
use super::money::{Money, MoneyTotals};
use super::text::{format_count, format_id_list, join};

/// The most alerts in one investigation, and in one decision.
pub const MAX_GROUP_ALERTS: usize = 5000;
const MAX_LISTED_REASONS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InvestigationId(pub i64);

impl fmt::Display for InvestigationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("I-{}", self.0))
    }
}

impl std::str::FromStr for InvestigationId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.strip_prefix(['I', 'i']).and_then(|rest| rest.strip_prefix('-')?.parse().ok());
        number.map(Self).ok_or("expected an investigation id such as I-12")
    }
}

super::serde_as_text!(InvestigationId);

/// How an alert is shown in the grouped queue. The discriminants are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Folding {
    #[default]
    Single = 0,
    /// The alert's row stands for its group.
    Lead = 1,
    Hidden = 2,
}

/// An alert's place in a group.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Membership {
    pub investigation_id: Option<InvestigationId>,
    /// What the alert shares with other members, such as `device D-7`.
    pub reasons: Vec<String>,
    /// True if an analyst decided the membership, so that suggestions leave it alone.
    pub is_manual: bool,
}

/// An alert with what grouping and folding need to know about it.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub alert_id: AlertId,
    pub customer_id: CustomerId,
    pub money: Option<Money>,
    pub is_closed: bool,
    pub is_snoozed: bool,
    pub loss_rank: f64,
    pub folding: Folding,
    /// The sort key in the grouped queue. It differs from `loss_rank` only on a lead.
    pub group_rank: f64,
    pub membership: Membership,
}

/// Returns the members whose folding is out of date, each with its correct folding and `group_rank`. The listed
/// member with the highest `loss_rank` leads, so a hidden alert always has a visible lead.
pub fn list_folding_changes<'a>(members: impl Iterator<Item = &'a Member> + Clone) -> Vec<(&'a AlertId, Folding, f64)> {
    let is_listed = |member: &&Member| !member.is_closed && !member.is_snoozed;
    let listed_members = members.clone().filter(is_listed);
    let has_several = listed_members.clone().nth(1).is_some();
    let lead =
        listed_members.clone().max_by(|a, b| a.loss_rank.total_cmp(&b.loss_rank).then(a.alert_id.cmp(&b.alert_id)));
    let get_change = |member: &'a Member| {
        let folding = match lead.filter(|_| has_several && is_listed(&member)) {
            Some(lead) if lead.alert_id == member.alert_id => Folding::Lead,
            Some(_) => Folding::Hidden,
            None => Folding::Single,
        };
        let group_rank = match folding {
            Folding::Lead => sum_loss_ranks(member.loss_rank, listed_members.clone().map(|member| member.loss_rank)),
            _ => member.loss_rank,
        };
        ((folding, group_rank) != (member.folding, member.group_rank)).then_some((
            &member.alert_id,
            folding,
            group_rank,
        ))
    };
    members.filter_map(get_change).collect()
}

#[derive(Debug, Clone, PartialEq)]
pub struct Investigation {
    pub id: InvestigationId,
    /// False while the group is only suggested.
    pub is_accepted: bool,
    pub owner: Option<UserName>,
    /// By descending `loss_rank`.
    pub members: Vec<Member>,
}

impl Investigation {
    pub fn iter_open_members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.is_closed)
    }

    pub fn list_customer_ids(&self) -> BTreeSet<&CustomerId> {
        self.members.iter().map(|member| &member.customer_id).collect()
    }

    /// Counts the members that have been suggested and not accepted.
    pub fn count_suggested_members(&self) -> usize {
        self.members.iter().filter(|member| !member.membership.is_manual).count()
    }

    pub fn get_status(&self) -> &'static str {
        match self.iter_open_members().next() {
            None => "closed",
            Some(_) if self.is_accepted => "open",
            Some(_) => "suggested",
        }
    }

    pub fn sum_amounts(&self) -> MoneyTotals {
        self.members.iter().map(|member| member.money).collect()
    }

    /// Returns the distinct reasons, beginning with those that the most members have.
    pub fn list_reasons(&self) -> Vec<&str> {
        let mut member_counts = BTreeMap::<&str, usize>::new();
        for reason in self.members.iter().flat_map(|member| &member.membership.reasons) {
            *member_counts.entry(reason).or_default() += 1;
        }
        let mut reasons = Vec::from_iter(member_counts.keys().copied());
        reasons.sort_by_key(|reason| Reverse(member_counts[reason]));
        reasons
    }

    /// Example: `linked by device D-7, payee P-1`.
    pub fn format_reasons(&self) -> String {
        match self.list_reasons() {
            reasons if reasons.is_empty() => "grouped by hand".to_owned(),
            reasons if reasons.len() <= MAX_LISTED_REASONS => format!("linked by {}", join(reasons, ", ")),
            reasons => format!(
                "linked by {} and {} more",
                join(&reasons[..MAX_LISTED_REASONS], ", "),
                reasons.len() - MAX_LISTED_REASONS
            ),
        }
    }

    /// Example: `I-3, suggested: 17 alerts on 12 customers`.
    pub fn format_headline(&self) -> String {
        let owner = self.owner.as_ref().map(|owner| format!(", owned by {owner}")).unwrap_or_default();
        let (alerts, customers) =
            (format_count(self.members.len(), "alert"), format_count(self.list_customer_ids().len(), "customer"));
        format!("{}, {}{owner}: {alerts} on {customers}", self.id, self.get_status())
    }
}

/// What the queue shows of a group: its members that are neither closed nor snoozed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupSummary {
    pub alert_ids: Vec<AlertId>,
    pub totals: MoneyTotals,
    pub is_unfolded: bool,
}

/// An entry in an investigation's history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InvestigationChange {
    Opened { alert_ids: Vec<AlertId> },
    Added { alert_ids: Vec<AlertId> },
    Removed { alert_ids: Vec<AlertId> },
    Merged { from: InvestigationId },
    Assigned { to: Option<UserName> },
    Note { text: String },
}

impl InvestigationChange {
    pub fn format_description(&self) -> String {
        let format_alerts =
            |ids: &[AlertId]| format!("{}: {}", format_count(ids.len(), "alert"), format_id_list(ids, 100));
        match self {
            Self::Opened { alert_ids } => format!("opened with {}", format_alerts(alert_ids)),
            Self::Added { alert_ids } => format!("added {}", format_alerts(alert_ids)),
            Self::Removed { alert_ids } => format!("removed {}", format_alerts(alert_ids)),
            Self::Merged { from } => format!("merged {from} into it"),
            Self::Assigned { to: Some(owner) } => format!("assigned to {owner}"),
            Self::Assigned { to: None } => "handed back to the queue".to_owned(),
            Self::Note { text } => format!("note: {text}"),
        }
    }
}
