//! The alerts of a group, with their payments and roles.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::domain::case::QueueRow;
use crate::domain::decision::Verdict;
use crate::domain::evidence::CaseFile;
use crate::domain::ids::AlertId;
use crate::domain::money::MoneyTotals;
use crate::domain::roles::{Role, suggest_roles};
use crate::domain::time::Time;
use crate::storage::ReadTransaction;

pub struct GroupCase {
    pub row: QueueRow,
    pub case: CaseFile,
    pub role: Role,
}

impl GroupCase {
    /// `None` while the alert is open.
    pub fn get_verdict(&self) -> Option<Verdict> {
        self.row.tag.as_ref().filter(|_| self.row.is_closed())?.parse().ok()
    }

    pub fn is_dismissed(&self) -> bool {
        matches!(self.get_verdict(), Some(Verdict::Genuine | Verdict::Duplicate))
    }
}

/// Returns the cases in the order of their payments.
pub fn load_group_cases<'a>(
    db: &ReadTransaction,
    alert_ids: impl Iterator<Item = &'a AlertId>,
    now: Time,
) -> Result<Vec<GroupCase>> {
    let load_case = |id| {
        Ok(GroupCase {
            row: db.queue().require_row(id, now)?,
            case: db.alerts().load_case_file(id)?,
            role: Role::Other,
        })
    };
    let mut cases = alert_ids.map(load_case).collect::<Result<Vec<_>>>()?;
    cases.sort_by(|a, b| (a.case.as_of, &a.row.alert_id).cmp(&(b.case.as_of, &b.row.alert_id)));
    let suspects = cases.iter().filter(|case| !case.is_dismissed());
    let roles = suggest_roles(&Vec::from_iter(suspects.map(|case| (&case.case, case.row.pattern.as_deref()))));
    cases.iter_mut().filter(|case| !case.is_dismissed()).zip(roles).for_each(|(case, role)| case.role = role);
    Ok(cases)
}

/// Returns the cases whose payment is a loss, one for each payment, and their total. What a mule passes on is no
/// further loss. If there are mules, only the payments to them and confirmed frauds count.
pub fn sum_losses(cases: &[GroupCase]) -> (Vec<&GroupCase>, MoneyTotals) {
    let (has_mules, mut payment_ids) = (cases.iter().any(|case| case.role == Role::Mule), BTreeSet::new());
    let is_loss = |group_case: &&GroupCase| {
        let details = &group_case.case.details;
        let is_involved = match group_case.role {
            Role::Victim => true,
            Role::Mule => false,
            Role::Other => !has_mules || group_case.get_verdict() == Some(Verdict::Fraud),
        };
        is_involved && !group_case.is_dismissed() && !details.is_void() && !details.is_inbound()
    };
    let is_first = |group_case: &&GroupCase| group_case.case.txn_id.clone().is_none_or(|id| payment_ids.insert(id));
    let losses = Vec::from_iter(cases.iter().filter(is_loss).filter(is_first));
    let totals = losses.iter().map(|group_case| group_case.case.to_money()).collect();
    (losses, totals)
}
