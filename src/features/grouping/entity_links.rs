//! Links the alerts of different customers that share an uncommon entity.

use anyhow::Result;
use foldhash::HashSet;

use super::components::Components;
use crate::domain::evidence::{HISTORY_WINDOW, POST_ALERT_WINDOW};
use crate::domain::timeline::{Entity, PaymentSummary};
use crate::storage::ReadTransaction;

/// A device, card or attribute entity with at most this many customers always links them.
const MAX_PRIVATE_CUSTOMERS: usize = 10;
/// An entity with more customers, or with more payments than are read, is busy and links nobody.
const MAX_CUSTOMERS: usize = 100;
const MAX_READ_PAYMENTS: usize = 2000;

/// Links the alerts at `indexes`, which all have `entity`. A payee, or an entity that many customers share, links them
/// only if at least half of its customers have one of these alerts.
pub(super) fn link_by_entity(
    db: &ReadTransaction,
    components: &mut Components,
    entity: &Entity,
    indexes: &[usize],
) -> Result<()> {
    for run in components.split_into_runs(indexes) {
        let alerted_count = components.count_customers(run);
        if !(2..=MAX_CUSTOMERS).contains(&alerted_count) {
            continue;
        }
        let (first_at, last_at) = (components.alerts[run[0]].as_of, components.alerts[run[run.len() - 1]].as_of);
        let (from, to) = (first_at - HISTORY_WINDOW, last_at + POST_ALERT_WINDOW);
        let payments: Vec<PaymentSummary> =
            db.timelines().get_recorded_entries(entity, from, to, MAX_READ_PAYMENTS)?.decode()?;
        let profiles =
            if entity.is_attribute() { db.entities().list_customers(entity, MAX_CUSTOMERS + 1)? } else { Vec::new() };
        let customers = payments.iter().map(|payment| &payment.customer_id).chain(profiles.iter().map(|(_, id)| id));
        let customer_count = HashSet::from_iter(customers).len();
        let is_private = !entity.is_payee() && customer_count <= MAX_PRIVATE_CUSTOMERS;
        let is_busy = payments.len() == MAX_READ_PAYMENTS || customer_count > MAX_CUSTOMERS;
        if !is_busy && (is_private || alerted_count * 2 >= customer_count) {
            components.link(run, &entity.format_description());
        }
    }
    Ok(())
}
