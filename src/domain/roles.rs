//! Suggests who is a victim and who is a mule among the alerts of a group.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence::CaseFile;
use super::named_enum;

/// A customer who passes on at least this share of one payer's money is suggested as a mule.
const MIN_FORWARDED_SHARE: f64 = 0.5;

named_enum! { Role as "snake_case" { Victim, Mule, Other } }

/// Returns the payer and the receiver of the alerted payment.
fn get_parties(case: &CaseFile) -> (Option<&str>, Option<&str>) {
    let (customer, counterparty) = (Some(case.customer_id.as_str()), case.details.get_counterparty_account());
    if case.details.is_inbound() { (counterparty, customer) } else { (customer, counterparty) }
}

/// Returns the role of each alert in `cases`, which pairs it with the name of its pattern.
///
/// A mule has that pattern, or receives alerted payments from several payers, or passes one on. A victim pays a mule
/// and is not one.
pub fn suggest_roles(cases: &[(&CaseFile, Option<&str>)]) -> Vec<Role> {
    let (mut inflows, mut outflows) = (BTreeMap::<&str, (BTreeSet<&str>, f64)>::new(), BTreeMap::<&str, f64>::new());
    let mut visited_payment_ids = BTreeSet::new();
    for (case, _) in
        cases.iter().filter(|(case, _)| case.txn_id.as_ref().is_none_or(|id| visited_payment_ids.insert(id)))
    {
        let (amount, (payer, receiver)) = (case.amount.map_or(0.0, |amount| amount.to_f64()), get_parties(case));
        let Some(payer) = payer.filter(|payer| Some(*payer) != receiver) else { continue };
        *outflows.entry(payer).or_default() += amount;
        if let Some(receiver) = receiver {
            let (payers, total) = inflows.entry(receiver).or_default();
            payers.insert(payer);
            *total += amount;
        }
    }
    let is_mule = |(case, pattern): &&(&CaseFile, Option<&str>)| {
        let customer = case.customer_id.as_str();
        let is_forwarded =
            |inflow: f64| outflows.get(customer).is_some_and(|outflow| *outflow >= inflow * MIN_FORWARDED_SHARE);
        pattern.is_some_and(|pattern| pattern.contains("mule"))
            || inflows.get(customer).is_some_and(|(payers, inflow)| payers.len() > 1 || is_forwarded(*inflow))
    };
    let mules = BTreeSet::from_iter(cases.iter().filter(is_mule).map(|(case, _)| case.customer_id.as_str()));
    let get_role = |(case, _): &(&CaseFile, _)| match get_parties(case) {
        _ if mules.contains(case.customer_id.as_str()) => Role::Mule,
        (_, Some(receiver)) if mules.contains(receiver) => Role::Victim,
        _ => Role::Other,
    };
    cases.iter().map(get_role).collect()
}
