//! Screens payments that have just been stored, for a caller who waits for each one's score.

use anyhow::Result;
use foldhash::HashMap;

use super::case::PendingRevision;
use super::scoring::score_cases;
use super::screening::{build_screening_alert, raise_screening_alerts};
use crate::audit::ChainWriter;
use crate::domain::case::Recommendation;
use crate::domain::event::Actor;
use crate::domain::ids::{AlertId, CustomerId, PaymentId};
use crate::domain::records::Alert;
use crate::features::{FeatureReader, PaymentSelection};
use crate::policy::Facts;
use crate::storage::{PaymentKey, ReadTransaction, WriteTransaction};

#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct PaymentScore {
    pub txn_id: PaymentId,
    pub score: u8,
    pub recommendation: Recommendation,
    pub alert_id: Option<AlertId>,
}

#[derive(Default)]
pub struct PaymentScores {
    /// A payment is missing if its customer or its time has changed since its key was made.
    pub by_id: HashMap<PaymentId, PaymentScore>,
    /// For each changed payment that has an alert or needs one: the alert that screening would raise.
    pub pending_alerts: Vec<Alert>,
}

impl PaymentScores {
    /// Scores each payment as of its own time. One that is not marked as changed raises no alert, unless a crash has
    /// left it in the screening queue.
    pub fn compute(db: &ReadTransaction, payments: &[&(PaymentKey, bool)]) -> Result<Self> {
        let (mut scores, iter_times) = (Self::default(), || payments.iter().map(|((_, at, _), _)| *at));
        let Some(range) = iter_times().min().zip(iter_times().max()) else { return Ok(scores) };
        let mut customers: Vec<CustomerId> = payments.iter().map(|((customer, ..), _)| customer.clone()).collect();
        customers.sort_unstable();
        customers.dedup();
        let mut is_changed_by_id = HashMap::<&PaymentId, bool>::default();
        payments.iter().for_each(|((.., id), is_changed)| *is_changed_by_id.entry(id).or_default() |= is_changed);
        let selection = PaymentSelection {
            is_selected: &|entry| is_changed_by_id.contains_key(&entry.id),
            list_time: Some(db.now()),
            includes_adverse_records: true,
            ..PaymentSelection::from_range(range)
        };
        let (rules, mut screened) = (&db.policies().get_current()?.rules, Vec::with_capacity(payments.len()));
        FeatureReader::replay(db, rules, (&customers, drop), &selection, |entry, evidence| {
            let facts = Facts::from_evidence(&evidence);
            let (score, recommendation) = (rules.compute_score(&facts), rules.recommend(&evidence, &facts));
            let alert = build_screening_alert(rules, entry, (&evidence, &facts));
            screened.push((
                PaymentScore { txn_id: entry.id.clone(), score, recommendation, alert_id: None },
                entry.customer_id.clone(),
                alert,
            ));
        })?;
        let retried = screened.iter().filter(|(score, _, alert)| alert.is_some() && !is_changed_by_id[&score.txn_id]);
        let queued_ids = db.screening().find_queued_ids(&retried.map(|(score, ..)| &score.txn_id).collect())?;
        for (mut score, customer_id, new_alert) in screened {
            let may_raise = is_changed_by_id[&score.txn_id] || queued_ids.contains(&score.txn_id);
            let stored_id = db.alerts().list_alerts_on_payment(&score.txn_id, &customer_id)?.into_iter().next();
            if let Some(alert_id) = &stored_id {
                score.adopt_alert(db, alert_id)?;
            }
            let stored_alert =
                stored_id.map(|id| Alert { txn_id: Some(score.txn_id.clone()), ..Alert::from_ids(id, customer_id) });
            scores.pending_alerts.extend(stored_alert.or(new_alert).filter(|_| may_raise));
            scores.by_id.insert(score.txn_id.clone(), score);
        }
        Ok(scores)
    }

    /// Raises those of `alerts` whose payment has none, and scores all of them as cases. Returns the number raised.
    pub fn commit_alerts(&mut self, tx: &WriteTransaction, alerts: &[Alert], actor: &Actor) -> Result<usize> {
        let raised_count = raise_screening_alerts(tx, alerts, actor)?.len();
        let (mut payment_ids, mut alert_ids) = (Vec::new(), Vec::new());
        for (payment_id, alert) in alerts.iter().filter_map(|alert| Some((alert.txn_id.as_ref()?, alert))) {
            if let Some(alert_id) =
                tx.alerts().list_alerts_on_payment(payment_id, &alert.customer_id)?.into_iter().next()
            {
                payment_ids.push(payment_id);
                alert_ids.push(alert_id);
            }
        }
        PendingRevision::commit_all(tx, &mut ChainWriter::open(tx)?, &Vec::from_iter(&score_cases(tx, &alert_ids)?))?;
        for (payment_id, alert_id) in payment_ids.into_iter().zip(&alert_ids) {
            self.by_id.get_mut(payment_id).map_or(Ok(()), |score| score.adopt_alert(tx, alert_id))?;
        }
        Ok(raised_count)
    }
}

impl PaymentScore {
    /// A payment with an alert has the score of its case, so that the caller sees what the analyst sees.
    fn adopt_alert(&mut self, db: &ReadTransaction, alert_id: &AlertId) -> Result<()> {
        let row = db.queue().require_row(alert_id, db.now())?;
        (self.score, self.recommendation) =
            row.score.zip(row.recommendation).unwrap_or((self.score, self.recommendation));
        self.alert_id = Some(row.alert_id);
        Ok(())
    }
}
