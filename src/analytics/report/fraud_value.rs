//! The value of known fraud: what was stopped, lost and missed, and on which entities.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::trend::Intervals;
use crate::domain::decision::{ActionKind, Verdict};
use crate::domain::ids::{CustomerId, PaymentId};
use crate::domain::money::{Amount, Currency, Rates};
use crate::domain::records::{Direction, Payment, PaymentDetails, RecordKind};
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::storage::{KnownFraud, ReadTransaction};

/// Entities are ranked on the latest frauds, since each costs a look-up.
pub(super) const MAX_RANKED_FRAUDS: usize = 20_000;
const MAX_ENTITIES: usize = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Stopped,
    Lost,
    Missed,
}

fn get_fate(fraud: &KnownFraud) -> Fate {
    match fraud {
        KnownFraud { is_held: true, .. } | KnownFraud { is_void: true, .. } => Fate::Stopped,
        KnownFraud { alert_id: None, .. } | KnownFraud { verdict: Some(Verdict::Genuine), .. } => Fate::Missed,
        _ => Fate::Lost,
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct FraudAmounts {
    pub stopped: Amount,
    pub lost: Amount,
    pub missed: Amount,
}

impl From<[f64; 3]> for FraudAmounts {
    fn from(sums: [f64; 3]) -> Self {
        let [stopped, lost, missed] = sums.map(Amount::from_f64_rounded);
        Self { stopped, lost, missed }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FraudPoint {
    pub from: Time,
    #[serde(flatten)]
    pub amounts: FraudAmounts,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct EntityFrauds {
    pub name: String,
    #[serde(skip)]
    pub entity: Entity,
    /// The latest fraud, if none of them has an alert.
    #[serde(skip)]
    pub unalerted_payment: Option<(PaymentId, CustomerId)>,
    pub frauds: u64,
    pub missed: u64,
    pub value: Amount,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FraudValue {
    /// That of most frauds. The others are converted at the policy's rates.
    pub currency: Option<Currency>,
    pub frauds: usize,
    /// The frauds that have no amount or no rate, and are in no sum.
    pub unvalued: usize,
    #[serde(flatten)]
    pub totals: FraudAmounts,
    #[serde(skip)]
    pub intervals: Intervals,
    /// By the time of the payment.
    pub over_time: Vec<FraudPoint>,
    pub entities: Vec<EntityFrauds>,
}

/// Returns each fraud of `period` once, newest first.
fn list_frauds(db: &ReadTransaction, period: (Time, Time)) -> Result<Vec<KnownFraud>> {
    let mut frauds = db.report().list_alerted_frauds(period)?;
    let mut unsent_holds = db.actions().list_outstanding_actions()?;
    unsent_holds.retain(|action| action.action_request.action == ActionKind::HoldPayment);
    let unsent_alert_ids = HashSet::from_iter(unsent_holds.iter().map(|action| Some(&action.alert_id)));
    let unsent_payment_ids =
        HashSet::from_iter(unsent_holds.iter().filter_map(|action| action.action_request.txn_id.as_ref()));
    for fraud in &mut frauds {
        fraud.is_held &= !unsent_alert_ids.contains(&fraud.alert_id.as_ref())
            && !fraud.txn_id.as_ref().is_some_and(|id| unsent_payment_ids.contains(id));
    }
    // Of several alerts on one payment, the one that did the most counts. A duplicate did nothing itself.
    frauds.sort_by_key(|fraud| {
        (get_fate(fraud) != Fate::Stopped, fraud.verdict == Some(Verdict::Duplicate), get_fate(fraud))
    });
    frauds.extend(db.report().list_reported_frauds(period)?);
    let mut seen_ids = HashSet::from_iter(db.report().list_cleared_payments()?);
    frauds.retain(|fraud| fraud.txn_id.clone().is_none_or(|id| seen_ids.insert(id)));
    frauds.sort_by_key(|fraud| Reverse(fraud.at));
    Ok(frauds)
}

/// Returns the value of each of `frauds`, less the part that its payer had received through earlier ones. Money that
/// passes through mules is then counted once.
fn compute_net_values(
    db: &ReadTransaction,
    frauds: &[KnownFraud],
    get_value: impl Fn(&KnownFraud) -> f64,
) -> Result<Vec<f64>> {
    let possible_transfers = frauds.iter().filter(|fraud| !fraud.has_card).filter_map(|fraud| fraud.txn_id.as_ref());
    let payments = db.payments().get_payments(&Vec::from_iter(possible_transfers))?;
    let (mut balances, mut values) = (HashMap::<&str, f64>::default(), vec![0.0; frauds.len()]);
    for (fraud, net_value) in frauds.iter().zip(&mut values).rev() {
        let [payer, receiver] = match fraud.txn_id.as_ref().and_then(|id| payments.get(id)) {
            Some(Payment { customer_id, details, .. }) => {
                let mut parties = [Some(customer_id.as_str()), details.get_counterparty_account()];
                parties.rotate_left(usize::from(details.direction == Some(Direction::In)));
                parties
            }
            None => [Some(fraud.customer_id.as_str()), None],
        };
        let (value, is_paid) = (get_value(fraud), get_fate(fraud) != Fate::Stopped);
        *net_value = value;
        if let Some(balance) = payer.and_then(|payer| balances.get_mut(payer)) {
            *net_value = (value - *balance).max(0.0);
            *balance -= if is_paid { value - *net_value } else { 0.0 };
        }
        receiver.into_iter().filter(|_| is_paid).for_each(|receiver| *balances.entry(receiver).or_default() += value);
    }
    Ok(values)
}

#[derive(Default)]
struct EntityTally<'a> {
    fraud_count: u64,
    missed_count: u64,
    value: f64,
    has_alert: bool,
    payment_id: Option<&'a PaymentId>,
}

fn rank_entities(
    db: &ReadTransaction,
    frauds: &[KnownFraud],
    get_value: impl Fn(&KnownFraud) -> f64,
) -> Result<Vec<EntityFrauds>> {
    let mut tallies = HashMap::<Entity, EntityTally>::default();
    let mut add_fraud = |index: usize, entity: Entity| {
        let (fraud, tally) = (&frauds[index], tallies.entry(entity).or_default());
        tally.fraud_count += 1;
        tally.missed_count += u64::from(get_fate(fraud) == Fate::Missed);
        tally.value += get_value(fraud);
        tally.has_alert |= fraud.alert_id.is_some();
        tally.payment_id = tally.payment_id.or(fraud.txn_id.as_ref());
    };
    let (alerted, alert_ids): (Vec<_>, Vec<_>) =
        frauds.iter().enumerate().filter_map(|(index, fraud)| Some((index, fraud.alert_id.as_ref()?))).unzip();
    db.report().for_each_alert_entity(&alert_ids, |index, entity| add_fraud(alerted[index], entity))?;
    let unalerted = frauds.iter().enumerate().filter(|(_, fraud)| fraud.alert_id.is_none());
    let (unalerted, payment_ids): (Vec<_>, Vec<_>) =
        unalerted.filter_map(|(index, fraud)| Some((index, fraud.txn_id.as_ref()?))).unzip();
    let (payments, schema) = (db.payments().get_payments(&payment_ids)?, db.attributes().get_entity_schema()?);
    for (index, payment) in
        unalerted.into_iter().zip(payment_ids).filter_map(|(index, id)| Some((index, payments.get(id)?)))
    {
        let details = &payment.details;
        let entities = Entity::iter_from_ids(
            &payment.customer_id,
            details.get_payee_key().as_ref(),
            details.device_id.as_ref(),
            details.card_id.as_ref(),
        );
        entities
            .chain(schema.extract_entities(RecordKind::Transactions, &payment.attributes))
            .for_each(|entity| add_fraud(index, entity));
    }
    let mut tallies = Vec::from_iter(tallies.into_iter().filter(|(entity, _)| entity.to_customer_id().is_none()));
    tallies.sort_by(|(a, a_tally), (b, b_tally)| {
        b_tally.fraud_count.cmp(&a_tally.fraud_count).then(b_tally.value.total_cmp(&a_tally.value)).then(a.cmp(b))
    });
    let build_row = |(entity, tally): (Entity, EntityTally)| {
        let payment = tally.payment_id.map(|id| db.payments().get_payment(id)).transpose()?.flatten();
        let unalerted_payment = (payment.as_ref().filter(|_| !tally.has_alert))
            .map(|payment| (payment.txn_id.clone(), payment.customer_id.clone()));
        let is_named = |details: &_| {
            entity
                .to_payee_key()
                .is_some_and(|key| key.as_payee_id().is_some() && Some(key) == PaymentDetails::get_payee_key(details))
        };
        let payee_name = payment.map(|payment| payment.details).filter(is_named).and_then(|details| details.payee);
        let name = entity.format_description() + &payee_name.map(|name| format!(" ({name})")).unwrap_or_default();
        Ok(EntityFrauds {
            name,
            entity,
            unalerted_payment,
            frauds: tally.fraud_count,
            missed: tally.missed_count,
            value: Amount::from_f64_rounded(tally.value),
        })
    };
    tallies.into_iter().take(MAX_ENTITIES).map(build_row).collect()
}

impl FraudValue {
    pub(super) fn compute(db: &ReadTransaction, period: (Time, Time), rates: &Rates) -> Result<Self> {
        let (frauds, mut currency_counts) = (list_frauds(db, period)?, BTreeMap::<_, u64>::new());
        frauds
            .iter()
            .filter_map(|fraud| fraud.money)
            .for_each(|money| *currency_counts.entry(money.currency).or_default() += 1);
        let currency = currency_counts.into_iter().max_by_key(|(_, count)| *count).and_then(|(currency, _)| currency);
        let convert = |fraud: &KnownFraud| rates.convert(fraud.money?, currency);
        let [last, first] = [frauds.first(), frauds.last()].map(|fraud| fraud.map_or(db.now(), |fraud| fraud.at));
        let intervals = Intervals::covering(first, last);
        let (mut sums, mut totals) = (vec![[0.0; 3]; intervals.count], [0.0; 3]);
        let get_value = |fraud: &KnownFraud| convert(fraud).unwrap_or(0.0);
        for (fraud, value) in frauds.iter().zip(compute_net_values(db, &frauds, get_value)?) {
            let fate = get_fate(fraud) as usize;
            totals[fate] += value;
            intervals.find_index(fraud.at).into_iter().for_each(|index| sums[index][fate] += value);
        }
        let build_point =
            |(index, sums): (usize, [f64; 3])| FraudPoint { from: intervals.get_start(index), amounts: sums.into() };
        Ok(Self {
            currency,
            frauds: frauds.len(),
            unvalued: frauds.iter().filter(|fraud| convert(fraud).is_none()).count(),
            totals: totals.into(),
            intervals,
            over_time: sums.into_iter().enumerate().filter(|_| !frauds.is_empty()).map(build_point).collect(),
            entities: rank_entities(db, &frauds[..frauds.len().min(MAX_RANKED_FRAUDS)], get_value)?,
        })
    }
}
