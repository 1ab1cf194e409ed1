//! The facts that a policy can test. They are derived only from `Evidence`.

use std::collections::BTreeMap;

use compact_str::CompactString;

use crate::domain::attributes::format_attribute_value;
use crate::domain::evidence::DataSource;
use crate::domain::feature_values::FeatureValues;
use crate::domain::money::{Amount, Currency, Money};
use crate::domain::named_enum;
use crate::domain::text;
use crate::domain::time::TimeDelta;

/// Increment when the same evidence and policy would give a different score. Earlier versions must remain replayable.
pub const FACTS_VERSION: u32 = 2;

pub(super) const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    /// An attribute's number, whose unit is not known.
    Number,
    Count,
    Ratio,
    Percent,
    Hours,
    Days,
    /// From 0 to 23.
    #[strum(to_string = "hour")]
    HourOfDay,
    Money,
    #[strum(to_string = "true/false")]
    Boolean,
    Text,
}

macro_rules! facts {
    ($($name:ident $unit:ident $meaning:literal,)*) => {
        named_enum! { Fact as "snake_case" { $($name),* } }

        impl Fact {
            pub fn unit(self) -> Unit {
                match self { $(Self::$name => Unit::$unit),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$name => $meaning),* }
            }
        }
    };
}

facts! {
    Amount Money "the amount",
    Currency Text "the currency",
    Country Text "the payment's country",
    Rule Text "the rule that raised the alert",
    Status Text "pending, settled, declined or cancelled",
    PayeeId Text "the payee's id",
    Payee Text "the payee's name",
    CustomerId Text "the customer's id",
    CardId Text "the card's id",
    DeviceId Text "the device's id",
    UtcHour HourOfDay "the hour of the day, in UTC",
    UtcWeekday Text "the day of the week in UTC, such as Monday",
    HasCard Boolean "the payment has a card id or says whether the card was present",
    Inbound Boolean "the money is coming in",
    CardPresent Boolean "the card was present",
    UsualAmount Money "the customer's usual amount",
    AmountRatio Ratio "the amount over the usual amount",
    AmountDeviation Ratio "standard deviations above the usual amount",
    AmountPercentile Percent
        "the share of everyone's payments of 90 days, in this currency and direction, that are smaller",
    EstablishedPayments Count "the customer's payments that are over a day old, not declined and not fraud",
    PaymentsLastHour Count "the customer's payments in the hour before",
    PaymentsLastDay Count "the customer's payments in the day before",
    PaymentsAboveNorm Count "payments in the day before, beyond what the customer's own pace explains",
    PayeesLastHour Count "payees in the hour before",
    PaymentRun Boolean "a repeated transfer of a usual size, or one of a run such as a payroll",
    SmallPaymentsLastHour Count "payments under a tenth of the usual amount in the hour before",
    DeclinesLastDay Count "declined payments in the day before",
    RecentSpikes Count "payments far above the usual amount in 14 days, not known to be genuine",
    OtherCards Count "other cards that the customer used in 7 days and not before",
    OtherDevices Count "other devices that the customer used in 7 days and not before",
    CustomerFrauds Count "the customer's confirmed frauds",
    CustomerFraudAge Days "time since the latest of them",
    AccountAge Days "the age of the account",
    ContactChangeAge Hours "time since the contact details changed",
    CrossBorder Boolean "the country is not the customer's home",
    NewCountry Boolean "the customer first paid in this country within 7 days",
    CountryAge Hours "time since the customer first paid in this country",
    NewPayee Boolean "the customer first paid this payee within 7 days",
    PaidBefore Count "the customer's earlier payments to this payee",
    RegularPayment Boolean "about this amount went to this payee twice or more, over a week ago",
    RisingPayments Count "ever larger payments to this payee that lead up to this one",
    SendersLastTwoDays Count "payers who sent the customer money in 48 hours",
    PassThrough Ratio "the amount over the money received in 48 hours",
    NewSenders Count "payers who sent the customer money in 7 days, and next to none before",
    NewSenderShare Ratio "their money over the amount, up to 1",
    DeviceAge Hours "time since the customer first used this device",
    DeviceOtherCustomers Count "other customers who used this device",
    DeviceFrauds Count "confirmed frauds on this device",
    DeviceFraudAge Days "time since the latest of them",
    CardOtherCustomers Count "other customers who used this card",
    CardFrauds Count "confirmed frauds on this card",
    CardFraudAge Days "time since the latest of them",
    ContactOtherCustomers Count "the most other customers who share the phone number or the e-mail address",
    LinkedFrauds Count "other customers' confirmed frauds on a shared entity, such as an IP address",
    LinkedFraudAge Days "time since the latest of them",
    LinkedFraudShare Ratio "the share of that entity's other customers who have such a fraud",
    LinkedFraudKind Text "that entity's kind",
    PayeePayments Count "payments to this payee from anyone",
    PayeePaymentsLastDay Count "those in the day before",
    PayeePaymentsAboveNorm Count "those in the day before, beyond what the payee's own pace explains",
    PayeeFrauds Count "confirmed frauds at this payee",
    PayeeFraudAge Days "time since the latest of them",
    PayeeFraudShare Ratio "their share of the payee's payments that have an outcome or are over a week old",
    PayeeFraudStreak Count "frauds at the payee since its last genuine payment that no odd amount explains",
    PayeeStreakShare Ratio "that streak's share of the payee's payments around it",
    PayeeStreakAge Days "time since that streak began",
    PayeeGenuineAge Days "time since the payee's last payment known to be genuine",
    PayeeMulePayments Count "confirmed frauds in which the payee, as a customer, passed on other people's money",
    PayeeMuleAge Days "time since the latest of them",
    OnBlockList Boolean "the customer, the payee or another entity of the payment is on the block list",
    BlockListKind Text "that entity's kind, such as payee",
    OnWatchList Boolean "one of them is on the watch list",
    WatchListKind Text "that entity's kind",
    OnAllowList Boolean "one of them is on the allow list, and the case has no known fraud or block",
    AllowListKind Text "that entity's kind",
}

impl Fact {
    /// False if `number` is outside the range of this numeric fact.
    pub(super) fn is_in_range(self, number: f64) -> bool {
        match self {
            Self::AmountDeviation => true,
            Self::AmountPercentile => (0.0..100.0).contains(&number),
            Self::UtcHour => (0.0..24.0).contains(&number) && number.fract() == 0.0,
            Self::PayeeStreakShare | Self::LinkedFraudShare | Self::NewSenderShare => (0.0..=1.0).contains(&number),
            Self::PaymentsAboveNorm | Self::PayeePaymentsAboveNorm => number >= 0.0,
            _ => number >= 0.0 && (self.unit() != Unit::Count || number.fract() == 0.0),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Number(f64),
    Boolean(bool),
    Text(CompactString),
    /// The value is missing. The string describes the missing data.
    Unknown(&'static str),
    /// The fact does not apply to this payment. The optional reason is displayed to the user.
    NotApplicable(Option<&'static str>),
    NotSupplied(DataSource),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Facts {
    values: [Value; Fact::ALL.len()],
    pub(super) attribute_values: BTreeMap<CompactString, Value>,
    pub(super) entity_values: BTreeMap<CompactString, (Unit, Value)>,
    pub(super) feature_values: FeatureValues<Value>,
    /// The currency of the money facts.
    pub currency: Option<Currency>,
    /// The `FACTS_VERSION` under which conditions are evaluated. It is older only in a replay.
    pub(super) version: u32,
}

pub(super) const NOT_APPLICABLE: Value = Value::NotApplicable(None);

impl Facts {
    pub(super) fn empty(currency: Option<Currency>) -> Self {
        let (attribute_values, entity_values, feature_values) = Default::default();
        Self {
            values: [NOT_APPLICABLE; Fact::ALL.len()],
            attribute_values,
            entity_values,
            feature_values,
            currency,
            version: FACTS_VERSION,
        }
    }

    pub fn get(&self, fact: Fact) -> &Value {
        &self.values[fact as usize]
    }

    pub fn set(&mut self, fact: Fact, value: Value) {
        self.values[fact as usize] = value;
    }

    pub fn get_number(&self, fact: Fact) -> Option<f64> {
        match self.get(fact) {
            Value::Number(number) => Some(*number),
            _ => None,
        }
    }
}

impl Value {
    pub fn is_known(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Boolean(_) | Self::Text(_))
    }

    pub(super) fn from_attribute(value: &serde_json::Value) -> Self {
        const MAX_EXACT_INTEGER: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        match value {
            serde_json::Value::Null => Self::Unknown("no value"),
            serde_json::Value::Bool(is_true) => Self::Boolean(*is_true),
            _ => (value.as_f64().filter(|number| number.abs() < MAX_EXACT_INTEGER))
                .map_or_else(|| Self::Text(format_attribute_value(value).into()), Self::Number),
        }
    }

    pub(super) fn format(&self, unit: Unit, currency: Option<Currency>, facts_version: u32) -> String {
        match self {
            Value::Number(number) => match unit {
                Unit::Number if number.abs() >= 100.0 && number.fract() != 0.0 => {
                    text::format_thousands(format!("{number:.2}"))
                }
                Unit::Number => number.to_string(),
                Unit::Money => Money::new(Amount::from_f64_rounded(*number), currency).to_string(),
                Unit::Hours | Unit::Days if *number == 0.0 => "moments".to_owned(),
                Unit::Hours if *number < 1.0 / 60.0 && facts_version > 1 => {
                    TimeDelta::seconds((number * 3600.0).round() as i64).format_long()
                }
                Unit::Days if *number < 1.0 / 1440.0 && facts_version > 1 => "moments".to_owned(),
                Unit::Hours => TimeDelta::minutes((number * 60.0) as i64).format_long(),
                Unit::Days => TimeDelta::minutes((number * 1440.0) as i64).format_long(),
                Unit::HourOfDay => format!("{number:02}:00"),
                Unit::Percent => format!("{number}%"),
                Unit::Ratio if 0.0 < *number && *number < 0.01 && facts_version > 1 => "under 0.01".to_owned(),
                Unit::Ratio if number.abs() < 1.0 => format!("{number:.2}"),
                Unit::Ratio if number.abs() < 100.0 => format!("{number:.1}"),
                _ => text::format_thousands(number.round()),
            },
            Value::Boolean(is_true) => is_true.to_string(),
            Value::Text(text) => text.to_string(),
            _ => "unknown".to_owned(),
        }
    }
}
