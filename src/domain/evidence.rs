//! Evidence: the fixed-size aggregates that are the only input to scoring.
//!
//! Amounts are in the case's currency. Times are absolute, and are converted to ages when facts are derived.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::feature_values::FeatureValues;
use super::ids::{AlertId, CustomerId, PayeeKey, PaymentId};
use super::lists::{ListKind, ListMatch};
use super::merge::Merge;
use super::money::{Amount, Country, Money};
use super::named_enum;
use super::records::{Alert, Direction, Payment, PaymentDetails};
use super::time::{Time, TimeDelta};
use super::timeline::{Entity, TimelineEntry};

/// Look-back window for the payments of a customer, device or card.
pub const HISTORY_WINDOW: TimeDelta = TimeDelta::days(90);
/// Look-back window for a payee's payments, and for fraud labels on any entity.
pub const FRAUD_LOOKBACK: TimeDelta = TimeDelta::days(60);
/// Look-ahead window for the customer's later payments.
pub const POST_ALERT_WINDOW: TimeDelta = TimeDelta::days(30);
/// Maximum number of payments read per window, which bounds the cost of scoring a large entity.
pub const MAX_PAYMENTS_PER_WINDOW: usize = 10_000;
/// The period after a customer's first use of a payee or country during which it counts as new.
pub const NOVELTY_PERIOD: TimeDelta = TimeDelta::days(7);

/// The payees in an hour from which transfers can be a payment run, such as a payroll.
pub const MIN_PAYMENT_RUN_PAYEES: u32 = 3;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares an aggregate struct whose default-valued fields are omitted on serialisation.
macro_rules! aggregate {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $name {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)*
        }
    };
}

/// An alert with its missing fields filled from its payment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseFile {
    pub alert_id: AlertId,
    pub customer_id: CustomerId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn_id: Option<PaymentId>,
    /// The reference time of every window and age.
    #[serde(rename = "anchor")]
    pub as_of: Time,
    pub amount: Option<Amount>,
    #[serde(flatten)]
    pub details: PaymentDetails,
    /// True if `txn_id` refers to another customer's payment, whose fields were therefore ignored.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "foreign_txn")]
    pub has_customer_mismatch: bool,
}

impl CaseFile {
    /// Values in `alert` take precedence, and `payment` supplies the missing ones.
    pub fn from_alert(alert: &Alert, payment: Option<&Payment>, imported_at: Time) -> Self {
        let customer_payment = payment.and_then(|payment| payment.to_customer_leg(&alert.customer_id));
        let customer_payment = customer_payment.as_ref();
        let mut details = customer_payment.map(|payment| payment.details.clone()).unwrap_or_default();
        details.merge_from(&alert.details);
        // If the amount comes from the payment, so must the currency.
        let has_different_currency =
            |payment: &Payment| payment.details.currency.is_some_and(|currency| Some(currency) != details.currency);
        if let Some(payment) =
            customer_payment.filter(|payment| alert.amount.is_none() && has_different_currency(payment))
        {
            details.currency = payment.details.currency;
        }
        Self {
            alert_id: alert.alert_id.clone(),
            customer_id: alert.customer_id.clone(),
            rule: alert.rule.clone(),
            txn_id: alert.txn_id.clone(),
            as_of: alert.at.or(customer_payment.map(|payment| payment.at)).or(alert.raised_at).unwrap_or(imported_at),
            amount: alert.amount.or(customer_payment.map(|payment| payment.amount)),
            details,
            has_customer_mismatch: payment.is_some() && customer_payment.is_none(),
        }
    }

    /// Builds a case with an empty `alert_id` for a payment that has no alert.
    pub fn from_timeline_entry(entry: &TimelineEntry) -> Self {
        let (payee_id, payee) = entry.payee.as_ref().map_or((None, None), PayeeKey::to_parts);
        Self {
            alert_id: AlertId::new(""),
            customer_id: entry.customer_id.clone(),
            rule: None,
            txn_id: Some(entry.id.clone()),
            as_of: entry.at,
            amount: Some(entry.amount),
            details: PaymentDetails {
                currency: entry.currency,
                direction: entry.is_inbound.then_some(Direction::In),
                status: entry.status,
                payee: payee.map(Into::into),
                payee_id: payee_id.map(Into::into),
                country: entry.country,
                device_id: entry.device_id.clone(),
                card_id: entry.card_id.clone(),
                card_present: entry.card_present,
                transfer_override: entry.transfer_override,
            },
            has_customer_mismatch: false,
        }
    }

    pub fn iter_entities(&self) -> impl Iterator<Item = Entity> + use<> {
        let PaymentDetails { device_id, card_id, .. } = &self.details;
        Entity::iter_from_ids(
            &self.customer_id,
            self.details.get_payee_key().as_ref(),
            device_id.as_ref(),
            card_id.as_ref(),
        )
    }

    pub fn to_money(&self) -> Option<Money> {
        self.amount.map(|amount| Money::new(amount, self.details.currency))
    }
}

aggregate! {
    Profile {
        home_country: Option<Country>,
        /// The profile's `avg_txn_amount`, if it can be converted to the case's currency.
        #[serde(rename = "average")] average_amount: Option<Amount>,
        opened_at: Option<Time>,
        contact_changed_at: Option<Time>,
    }
}

aggregate! {
    /// Confirmed frauds within `FRAUD_LOOKBACK`.
    FraudStats {
        #[serde(rename = "frauds")] fraud_count: u32,
        #[serde(rename = "latest")] latest_at: Option<Time>,
    }
}

aggregate! {
    /// Usage statistics of a device or a card.
    InstrumentUsage {
        /// First use by this customer, or `None` if this payment is the first recorded use.
        first_seen: Option<Time>,
        /// True if it is linked to this customer without a date.
        #[serde(rename = "undated")] is_undated: bool,
        #[serde(rename = "other_customers")] other_customer_count: u32,
        #[serde(rename = "marks")] fraud_stats: FraudStats,
    }
}

aggregate! {
    /// Usage statistics of one attribute entity. A common entity has no fraud statistics.
    EntityUsage {
        #[serde(rename = "payments")] payment_count: u32,
        #[serde(rename = "last_day")] last_day_count: u32,
        /// First use by this customer, or `None` if this payment is the first recorded use.
        first_seen: Option<Time>,
        /// True if it is in this customer's profile, which does not say since when.
        #[serde(rename = "in_profile")] is_in_profile: bool,
        #[serde(rename = "other_customers")] other_customer_count: u32,
        #[serde(rename = "frauds")] fraud_stats: FraudStats,
        /// The part of `fraud_stats` that belongs to other customers.
        #[serde(rename = "other_frauds")] other_fraud_stats: FraudStats,
        #[serde(rename = "other_fraud_customers")] other_fraud_customer_count: u32,
    }
}

aggregate! {
    Fingerprint {
        device: Option<InstrumentUsage>,
        card: Option<InstrumentUsage>,
        /// True if the customer has any earlier device, so that an unknown device can be treated as new.
        has_devices: bool,
    }
}

aggregate! {
    /// Amount statistics of the customer's typical payments.
    AmountBaseline {
        mean: Amount,
        #[serde(rename = "deviation")] std_dev: Amount,
        #[serde(rename = "payments")] payment_count: u32,
    }
}

impl AmountBaseline {
    /// Returns `std_dev` pooled with a wide prior, since small samples underestimate it. The lower bound of `mean / 4`
    /// prevents extreme z-scores for a customer whose amounts are constant.
    pub fn compute_pooled_std_dev(&self) -> f64 {
        const PRIOR_SAMPLE_SIZE: f64 = 2.0;
        let (mean, payment_count) = (self.mean.to_f64(), f64::from(self.payment_count));
        let variance = (payment_count * self.std_dev.to_f64().powi(2) + PRIOR_SAMPLE_SIZE * mean.powi(2))
            / (payment_count + PRIOR_SAMPLE_SIZE);
        variance.sqrt().max(mean / 4.0)
    }

    /// Returns the amount that is `z_score` pooled standard deviations above the mean.
    pub fn compute_threshold_at_z_score(&self, z_score: f64) -> f64 {
        self.mean.to_f64() + z_score * self.compute_pooled_std_dev()
    }
}

aggregate! {
    /// Statistics of the customer's payments to this payee.
    CustomerPayeeStats {
        #[serde(rename = "payments")] payment_count: u32,
        first_at: Option<Time>,
        /// Non-fraud payments older than `NOVELTY_PERIOD` whose amount is within 10% of this one.
        #[serde(rename = "alike")] similar_amount_count: u32,
        /// Consecutive payments of increasing amount that directly precede this one.
        #[serde(rename = "rising")] increasing_amount_count: u32,
    }
}

aggregate! {
    /// Statistics of the customer's earlier payments in the same direction (inbound or outbound) as this one.
    CustomerHistory {
        #[serde(rename = "payments")] payment_count: u32,
        /// Payments with no exchange rate to the case's currency.
        #[serde(rename = "unconverted")] unconverted_count: u32,
        /// Payments that are over a day old, not declined and not labelled as fraud.
        #[serde(rename = "established")] established_count: u32,
        first_at: Option<Time>,
        #[serde(rename = "norm")] baseline: Option<AmountBaseline>,
        #[serde(rename = "last_hour")] last_hour_count: u32,
        #[serde(rename = "last_day")] last_day_count: u32,
        #[serde(rename = "payees_last_hour")] last_hour_payee_count: u32,
        /// Those of them that the customer had not paid before. Counted only from `MIN_PAYMENT_RUN_PAYEES` payees.
        #[serde(rename = "new_payees_last_hour")] last_hour_new_payee_count: u32,
        #[serde(rename = "small_last_hour")] last_hour_small_count: u32,
        #[serde(rename = "declined_last_day")] last_day_declined_count: u32,
        /// Payments in the last 14 days that are outliers above `baseline` and not labelled as genuine.
        #[serde(rename = "spikes")] spike_count: u32,
        #[serde(rename = "other_cards")] other_card_count: u32,
        #[serde(rename = "other_devices")] other_device_count: u32,
        /// `None` if no earlier payment identifies its payee in the same way (by id or by name) as this one.
        payee: Option<CustomerPayeeStats>,
        /// Earlier payments that have a country.
        #[serde(rename = "located")] with_country_count: u32,
        country_first_at: Option<Time>,
        #[serde(rename = "senders")] sender_count: u32,
        #[serde(rename = "received")] received_amount: Amount,
        /// Payers who paid the customer within `NOVELTY_PERIOD`, and next to nothing before.
        #[serde(rename = "new_senders")] new_sender_count: u32,
        #[serde(rename = "from_new_senders")] new_sender_amount: Amount,
        #[serde(rename = "marks")] fraud_stats: FraudStats,
    }
}

aggregate! {
    PayeeHistory {
        #[serde(rename = "payments")] payment_count: u32,
        first_at: Option<Time>,
        #[serde(rename = "last_day")] last_day_count: u32,
        /// Payments that have a label, or are older than `NOVELTY_PERIOD` so that a fraud would have been reported.
        #[serde(rename = "judged")] resolved_count: u32,
        #[serde(rename = "marks")] fraud_stats: FraudStats,
        /// Frauds since the last payment labelled as genuine, excluding those explained by an outlier amount.
        #[serde(rename = "streak")] fraud_streak_length: u32,
        /// Estimated start of the streak: the midpoint between its first fraud and the preceding genuine payment.
        #[serde(rename = "streak_from")] streak_started_at: Option<Time>,
        /// All payments in the streak's time range. Far exceeds the streak length at a high-volume payee with few
        /// labels.
        #[serde(rename = "streak_payments")] streak_payment_count: u32,
        last_genuine_at: Option<Time>,
        /// If the payee is a customer, the frauds in which it passed on other people's money.
        #[serde(rename = "mule")] mule_stats: FraudStats,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaterPayment {
    pub txn_id: PaymentId,
    pub at: Time,
}

aggregate! {
    /// The customer's payments after the alerted payment.
    PostAlertActivity {
        #[serde(rename = "payments")] payment_count: u32,
        #[serde(rename = "total")] total_amount: Amount,
        #[serde(rename = "frauds")] fraud_count: u32,
        /// A later payment in the FLAG band. Searched for only if it could change the recommendation.
        #[serde(rename = "flagged")] flagged_payment: Option<LaterPayment>,
    }
}

named_enum! {
    /// An optional kind of imported data.
    DataSource as "snake_case" {
        Profiles, ContactChanges, Devices, Cards, CardPresence, Countries, Payees, Statuses, Inbound, Outcomes, Transfers,
    }
}

/// Bit set of the data sources ever imported into this database.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AvailableDataSources(pub u32);

impl AvailableDataSources {
    pub fn contains(self, data_source: DataSource) -> bool {
        self.0 >> data_source as u32 & 1 == 1
    }

    pub fn insert_if(&mut self, data_source: DataSource, is_present: bool) {
        self.0 |= u32::from(is_present) << data_source as u32;
    }

    pub fn insert_from_details(&mut self, details: &PaymentDetails) {
        self.insert_if(DataSource::Devices, details.device_id.is_some());
        self.insert_if(DataSource::Cards, details.card_id.is_some());
        self.insert_if(DataSource::CardPresence, details.card_present.is_some());
        self.insert_if(DataSource::Countries, details.country.is_some());
        self.insert_if(DataSource::Payees, details.get_payee_display_name().is_some());
        self.insert_if(DataSource::Transfers, details.get_counterparty_account().is_some());
        self.insert_if(DataSource::Statuses, details.status.is_some());
        self.insert_if(DataSource::Inbound, details.direction == Some(Direction::In));
    }
}

aggregate! {
    /// Stored records that indicate risk for a payment. Any of them blocks ALLOW, regardless of the policy.
    AdverseRecords {
        is_known_fraud: bool,
        /// The reason that the issuer gave in a fraud report.
        issuer_report: Option<String>,
        is_account_restricted: bool,
        /// The account of the payee or, for a credit, of the sender.
        is_counterparty_restricted: bool,
        is_card_blocked: bool,
        is_payee_blocked: bool,
        is_on_block_list: bool,
        /// The customer said in a call that they do not recognise the payment.
        is_disputed: bool,
    }
}

impl AdverseRecords {
    /// Returns one reason for each record that is set.
    pub fn list_reasons(&self) -> Vec<String> {
        let flags = [
            (self.is_known_fraud, "the payment is known to be fraud"),
            (self.is_account_restricted, "the customer's account is restricted"),
            (self.is_counterparty_restricted, "the other party's account is restricted"),
            (self.is_card_blocked, "the card is blocked"),
            (self.is_payee_blocked, "the payee is blocked"),
            (self.is_on_block_list, "the payment matches the block list"),
            (self.is_disputed, "the customer does not recognise the payment"),
        ];
        let report = self.issuer_report.iter().map(|reason| format!("the issuer reported fraud ({reason})"));
        report.chain(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, reason)| reason.to_owned())).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub case: CaseFile,
    #[serde(rename = "supplies")]
    pub data_sources: AvailableDataSources,
    pub profile: Option<Profile>,
    pub fingerprint: Fingerprint,
    pub history: CustomerHistory,
    /// `None` if the payment has no payee.
    pub payee: Option<PayeeHistory>,
    #[serde(rename = "since")]
    pub post_alert_activity: PostAlertActivity,
    /// Percentile among all payments with the same currency and direction, or `None` if the sample is too small.
    #[serde(default, skip_serializing_if = "is_default")]
    pub amount_percentile: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "adverse")]
    pub adverse_records: AdverseRecords,
    /// The attributes that the policy uses, by the name in the policy. A missing value is null.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, serde_json::Value>,
    /// For each entity kind that the policy uses, the statistics of each of the case's values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entities: BTreeMap<String, Vec<EntityUsage>>,
    #[serde(default, skip_serializing_if = "FeatureValues::is_empty")]
    pub features: FeatureValues,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lists: Vec<ListMatch>,
}

impl Evidence {
    pub fn is_on_list(&self, list: ListKind) -> bool {
        self.lists.iter().any(|list_match| list_match.list == list)
    }

    /// Returns the baseline mean if it covers at least 5 payments, else the profile average, else the baseline mean of
    /// the smaller sample.
    pub fn get_usual_amount(&self) -> Option<Amount> {
        let history_baseline = self.history.baseline.as_ref();
        (history_baseline.filter(|baseline| baseline.payment_count >= 5).map(|baseline| baseline.mean))
            .or(self.profile.as_ref().and_then(|profile| profile.average_amount))
            .or(history_baseline.map(|baseline| baseline.mean))
            .filter(|amount| amount.units() > 0)
    }
}
