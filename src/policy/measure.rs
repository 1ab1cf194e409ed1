//! The measures that a feature can have, with their units and wording.

use super::facts::Unit;
use crate::domain::named_enum;

/// The subjects that have a measure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MeasureScope {
    /// Computed from all payments of an entity.
    Entity,
    /// Computed from the customer's own payments with the same value.
    Habit,
    NumberAttribute,
    TimestampAttribute,
}

pub(super) struct MeasureDefinition {
    pub scope: MeasureScope,
    pub has_window: bool,
    pub unit: Unit,
    pub meaning: &'static str,
    /// The text on a case. See `Feature::expand_phrase` for the placeholders.
    pub phrase: &'static str,
    pub unknown_phrase: &'static str,
}

macro_rules! measures {
    ($($name:ident $scope:ident $has_window:literal $unit:ident $meaning:literal $phrase:literal $unknown:literal,)*) => {
        named_enum! { Measure as "snake_case" { $($name),* } }

        impl Measure {
            pub(super) fn get_definition(self) -> MeasureDefinition {
                match self {
                    $(Self::$name => MeasureDefinition {
                        scope: MeasureScope::$scope,
                        has_window: $has_window,
                        unit: Unit::$unit,
                        meaning: $meaning,
                        phrase: $phrase,
                        unknown_phrase: $unknown,
                    }),*
                }
            }
        }
    };
}

measures! {
    Count Entity true Count "payments, with this one"
        "{$value|payment} $subject in $window" "no count of payments $subject",
    Sum Entity true Money "their total, without declined and cancelled ones"
        "{$value} in all $subject in $window" "no total of payments $subject",
    Mean Entity true Money "their mean amount"
        "payments $subject average {$value} over $window" "no payment $subject in $window",
    MeanRatio Entity true Ratio "that mean over the usual amount"
        "payments $subject in $window average {$value}× their usual amount"
        "no average payment $subject yet",
    Activity Entity true Percent "their share of the payments of 30 days"
        "{$value} of the month's payments $subject came in $window" "no payment $subject in a month",
    Declines Entity true Count "declined payments"
        "{$value|declined payment} $subject in $window" "no count of declined payments $subject",
    Customers Entity true Count "distinct customers, with this one"
        "{$value|customer} $subject in $window" "no count of customers $subject",
    Payees Entity true Count "distinct payees, with this one"
        "{$value|payee} $subject in $window" "no count of payees $subject",
    Cards Entity true Count "distinct cards, with this one"
        "{$value|card} $subject in $window" "no count of cards $subject",
    Devices Entity true Count "distinct devices, with this one"
        "{$value|device} $subject in $window" "no count of devices $subject",
    NewCounterparties Entity true Count "counterparties first seen in the window, with this one"
        "{$value|new $counterparty} $subject in $window" "no count of new $counterpartys $subject",
    AmountShare Entity true Ratio "the amount over the total of the earlier payments"
        "{$value}× all that was paid $subject in the $window before" "nothing paid $subject in the $window before",
    Frauds Entity true Count "earlier payments that are known to be fraud"
        "{$value|confirmed fraud} $subject in $window" "no count of frauds $subject",
    FraudRate Entity true Percent "their share of the payments that have an outcome or are past the label delay"
        "{$value} fraud among known outcomes $subject in $window" "no known outcome $subject in $window",
    SinceFraud Entity false Days "time since the latest known fraud"
        "the last fraud $subject was {$value} before" "no fraud $subject in 90 days",
    SinceLast Entity false Hours "time since the previous payment"
        "{$value} since the last payment $subject" "no earlier payment $subject",
    SinceFirst Entity false Days "time since the first payment of 90 days"
        "payments $subject go back {$value}" "no earlier payment $subject",
    LastAmount Entity false Money "the amount of the previous payment"
        "the last payment $subject was {$value}" "no earlier payment $subject",
    LastRatio Entity false Ratio "the amount over that of the previous payment"
        "{$value}× the last payment $subject" "no earlier payment $subject",
    AmountRatio Entity false Ratio "the amount over the usual one: the mean of 90 days, without the last day"
        "{$value}× the average payment $subject" "no average payment $subject yet",
    AmountDeviation Entity false Ratio "standard deviations above the usual amount, on a logarithmic scale"
        "{$value} deviations from the typical amount $subject" "no typical amount $subject yet",
    OwnShare Habit false Percent "the share of the customer's earlier payments that have this value"
        "{$value} of the customer's earlier payments were $subject" "no habit of paying $subject to compare with",
    OwnCount Habit true Count "the customer's earlier payments with this value"
        "{$value|earlier payment} by the customer $subject in $window" "no count of the customer's payments $subject",
    OwnSinceLast Habit false Hours "time since the latest of them"
        "the customer last paid $subject {$value} before" "the customer's first payment $subject",
    OwnAmountRatio Habit false Ratio "the amount over their mean"
        "{$value}× what the customer usually pays $subject" "the customer's first payment $subject",
    OwnCredits Habit true Count "payments in the other direction with this value, such as from this payee"
        "{$value|payment} back from this $label in $window" "no count of payments back $subject",
    AmountMultiple NumberAttribute false Ratio "the amount over the attribute, such as a balance"
        "the amount is {$value}× the $label" "no positive $label",
    Age TimestampAttribute false Days "time from the attribute to the payment"
        "$label {$value} before" "no earlier $label",
}

impl Measure {
    pub fn has_window(self) -> bool {
        self.get_definition().has_window
    }

    pub fn get_scope(self) -> MeasureScope {
        self.get_definition().scope
    }

    pub(super) fn is_in_range(self, number: f64) -> bool {
        self == Self::AmountDeviation || number >= 0.0 && (self.get_unit() != Unit::Percent || number <= 100.0)
    }

    pub fn get_unit(self) -> Unit {
        self.get_definition().unit
    }
}
