//! The wording of facts in generated tables and rules.

use super::fact_name::FactName;
use super::facts::Fact;
use super::feature::format_attribute_label;

/// Returns the phrase for a known and for an unknown value, or `None` for a fact that a fit must not use: an id, or a
/// value that can change after the payment.
fn get_built_in_phrases(fact: Fact) -> Option<(&'static str, &'static str)> {
    use Fact::*;
    const NO_HISTORY: &str = "no earlier payment on this account";
    const NO_USUAL_AMOUNT: &str = "no usual amount yet";
    const NO_PAYEE_HISTORY: &str = "no history at this payee";
    const NO_STREAK: &str = "no run of frauds at this payee";
    Some(match fact {
        Amount => ("an amount of {$value}", "no amount"),
        Currency => ("paid in {$value}", "no currency"),
        Country => ("country {$value}", "no country"),
        UtcHour => ("at {$value} UTC", "no time"),
        UtcWeekday => ("on a {$value}", "no date"),
        HasCard => ("{$value?a card payment|no card}", "no card"),
        Inbound => ("{$value?money coming in|money going out}", "no direction"),
        CardPresent => ("{$value?card present|card not present}", "not known if a card was present"),
        UsualAmount => ("the customer usually pays {$value}", NO_USUAL_AMOUNT),
        AmountRatio => ("{$value}× the customer's usual amount", NO_USUAL_AMOUNT),
        AmountDeviation => ("{$value} deviations from the customer's usual amount", NO_USUAL_AMOUNT),
        AmountPercentile => ("larger than {$value} of recent payments", "too few payments to rank the amount"),
        PaymentsAboveNorm => ("{$value|payment} in a day beyond the customer's pace", NO_HISTORY),
        PayeesLastHour => ("{$value|payee} in the hour before", NO_HISTORY),
        PaymentRun => ("{$value?a routine transfer|no routine transfer}", NO_HISTORY),
        SmallPaymentsLastHour => ("{$value|tiny payment} in the hour before", NO_USUAL_AMOUNT),
        DeclinesLastDay => ("{$value|declined payment} in the day before", NO_HISTORY),
        RecentSpikes => ("{$value|unusually large payment} in the 14 days before", NO_USUAL_AMOUNT),
        OtherCards => ("{$value|other new card} used this week", NO_HISTORY),
        OtherDevices => ("{$value|other new device} used this week", NO_HISTORY),
        AccountAge => ("account {$value} old", "no opening date"),
        ContactChangeAge => ("contact details changed {$value} before", "no known change of contact details"),
        CrossBorder => ("{$value?abroad|in the home country}", "not known if abroad"),
        NewCountry => (
            "{$value?a new country for the customer|a country the customer paid in before}",
            "not known if the country is new",
        ),
        NewPayee => {
            ("{$value?a new payee for the customer|a payee the customer paid before}", "not known if the payee is new")
        }
        RegularPayment => ("{$value?a regular payment to this payee|not a regular payment}", "not known if regular"),
        RisingPayments => ("follows {$value|ever larger payment} to this payee", "no earlier payment to compare"),
        PassThrough => ("{$value}× the money received in 48 hours", "nothing received in 48 hours"),
        NewSenders => ("money from {$value|new payer} in 7 days", "no count of new payers"),
        NewSenderShare => ("new payers paid in {$value}× the amount in 7 days", "not an outgoing payment"),
        DeviceAge => ("device first used {$value} before", "no device history"),
        DeviceOtherCustomers => ("device used by {$value|other customer}", "no device"),
        CardOtherCustomers => ("card used by {$value|other customer}", "no card to link"),
        ContactOtherCustomers => ("contact details shared with {$value|other customer}", "no contact details"),
        LinkedFrauds => ("{$value|confirmed fraud} at linked customers", "no linked customers"),
        PayeePaymentsAboveNorm => ("{$value|payment} in a day beyond the payee's pace", NO_PAYEE_HISTORY),
        PayeeFraudShare => ("a fraud share of {$value} at this payee", NO_PAYEE_HISTORY),
        PayeeFraudStreak => ("{$value|fraud} in a row at this payee", NO_PAYEE_HISTORY),
        PayeeStreakAge => ("a run of frauds at this payee began {$value} before", NO_STREAK),
        PayeeMulePayments => ("the payee passed on money in {$value|confirmed fraud}", "the payee is no customer"),
        Rule | Status | PayeeId | Payee | CustomerId | CardId | DeviceId => return None,
        OnBlockList | BlockListKind | OnWatchList | WatchListKind | OnAllowList | AllowListKind => return None,
        // A feature measures the same, or the fact only qualifies another.
        EstablishedPayments | PaymentsLastHour | PaymentsLastDay | CustomerFrauds | CustomerFraudAge | CountryAge
        | PaidBefore | SendersLastTwoDays | DeviceFrauds | DeviceFraudAge | CardFrauds | CardFraudAge
        | LinkedFraudAge | LinkedFraudShare | LinkedFraudKind | PayeePayments | PayeePaymentsLastDay | PayeeFrauds
        | PayeeFraudAge | PayeeStreakShare | PayeeGenuineAge | PayeeMuleAge => return None,
    })
}

impl FactName {
    /// Returns the message template for a known value and the text for an unknown one, or `None` for a built-in fact
    /// that is not fitted.
    pub fn build_phrases(&self) -> Option<(String, String)> {
        Some(match self {
            Self::BuiltIn(fact) => {
                let (phrase, unknown_phrase) = get_built_in_phrases(*fact)?;
                (phrase.replace("$value", fact.name()), unknown_phrase.to_owned())
            }
            Self::Feature(feature) => {
                let definition = feature.measure.get_definition();
                (feature.expand_phrase(definition.phrase), feature.expand_phrase(definition.unknown_phrase))
            }
            Self::Dynamic(name) => {
                let label = format_attribute_label(name);
                (format!("{label} {{{name}}}"), format!("no {label}"))
            }
        })
    }
}

#[cfg(test)]
#[test]
fn every_phrase_is_a_valid_template() {
    use super::feature::Feature;
    use super::measure::Measure;
    use super::message_template::MessageTemplate;
    use crate::domain::time::TimeDelta;

    let features =
        Measure::ALL.iter().map(|measure| FactName::Feature(Feature::new("ip", *measure, TimeDelta::days(7))));
    for fact in Fact::ALL.iter().map(|fact| FactName::BuiltIn(*fact)).chain(features) {
        let Some((phrase, unknown_phrase)) = fact.build_phrases() else { continue };
        assert_eq!(Vec::from_iter(phrase.parse::<MessageTemplate>().unwrap().iter_facts()), [&fact]);
        assert!(!(phrase + &unknown_phrase).contains('$'), "{fact}");
    }
}
