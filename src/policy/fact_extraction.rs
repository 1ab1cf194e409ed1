//! Derives the facts from the evidence.

use super::facts::{Fact, Facts, NOT_APPLICABLE, Value, WEEKDAYS};
use super::payment_run::is_payment_run;
use crate::domain::evidence::{
    DataSource, Evidence, FRAUD_LOOKBACK, FraudStats, HISTORY_WINDOW, InstrumentUsage, NOVELTY_PERIOD,
};
use crate::domain::money::Amount;
use crate::domain::records::Direction;
use crate::domain::time::{Time, TimeDelta};
use compact_str::ToCompactString;

const NO_PROFILE: &str = "customer: no profile";

impl Facts {
    pub fn from_evidence(evidence: &Evidence) -> Self {
        let mut extractor = FactExtractor { evidence, facts: Self::empty(evidence.case.details.currency) };
        extractor.extract_payment_facts();
        extractor.extract_amount_facts();
        extractor.extract_velocity_facts();
        extractor.extract_profile_facts();
        extractor.extract_novelty_facts();
        extractor.extract_instrument_facts();
        extractor.extract_payee_facts();
        extractor.extract_entity_facts();
        extractor.extract_list_facts();
        let attributes = evidence.attributes.iter();
        extractor
            .facts
            .attribute_values
            .extend(attributes.map(|(name, value)| (name.into(), Value::from_attribute(value))));
        extractor.facts.feature_values =
            evidence.features.map_values(|value| value.map_or(Value::Unknown("no value"), Value::Number));
        extractor.facts
    }
}

pub(super) struct FactExtractor<'a> {
    pub evidence: &'a Evidence,
    pub facts: Facts,
}

pub(super) fn to_count_value(count: u32) -> Value {
    Value::Number(count.into())
}

fn to_text_value(value: impl std::fmt::Display) -> Value {
    Value::Text(value.to_compact_string())
}

impl FactExtractor<'_> {
    fn set(&mut self, fact: Fact, value: Value) {
        self.facts.set(fact, value);
    }

    fn set_all(&mut self, facts: &[Fact], value: &Value) {
        facts.iter().for_each(|&fact| self.set(fact, value.clone()));
    }

    fn get_no_history_value(&self) -> Value {
        let is_inbound = self.evidence.case.details.is_inbound();
        Value::Unknown(if is_inbound { "customer: no earlier credits" } else { "customer: no earlier payments" })
    }

    pub(super) fn get_age(&self, start_time: Time) -> TimeDelta {
        self.evidence.case.as_of - start_time
    }

    /// Returns `value`, or `NotSupplied` if `data_source` has never been imported.
    fn get_value_if_supplied(&self, data_source: DataSource, value: Value) -> Value {
        if self.evidence.data_sources.contains(data_source) { value } else { Value::NotSupplied(data_source) }
    }

    /// If no outcomes have been imported, frauds from decisions still count, but a count of zero is `NotSupplied`.
    pub(super) fn get_fraud_count_value(&self, fraud_count: u32) -> Value {
        if fraud_count > 0 {
            to_count_value(fraud_count)
        } else {
            self.get_value_if_supplied(DataSource::Outcomes, to_count_value(0))
        }
    }

    pub(super) fn set_fraud_facts(&mut self, count_fact: Fact, age_fact: Fact, fraud_stats: &FraudStats) {
        self.set(count_fact, self.get_fraud_count_value(fraud_stats.fraud_count));
        self.set(age_fact, self.get_fraud_age_value(fraud_stats.latest_at));
    }

    pub(super) fn get_fraud_age_value(&self, latest_at: Option<Time>) -> Value {
        latest_at.map_or(NOT_APPLICABLE, |latest_at| Value::Number(self.get_age(latest_at).as_days()))
    }

    /// Returns the excess of `last_day_count` over the entity's daily rate plus two Poisson standard deviations.
    fn compute_excess_payments(
        &self,
        last_day_count: u32,
        total_count: u32,
        first_at: Option<Time>,
        window: TimeDelta,
    ) -> Value {
        // Average over at least 7 days, so that a recent burst does not inflate the daily rate.
        let days = first_at.map_or(0.0, |first| self.get_age(first).min(window).as_days()).max(7.0);
        let daily_rate = f64::from(total_count.saturating_sub(last_day_count)) / days;
        Value::Number((f64::from(last_day_count) - daily_rate - 2.0 * daily_rate.sqrt()).max(0.0))
    }

    fn extract_payment_facts(&mut self) {
        let case = &self.evidence.case;
        let details = &case.details;
        self.set(Fact::Currency, details.currency.map_or(Value::Unknown("currency: not stated"), to_text_value));
        let missing_country_value =
            self.get_value_if_supplied(DataSource::Countries, Value::Unknown("payment: no country"));
        self.set(Fact::Country, details.country.map_or(missing_country_value, to_text_value));
        self.set(Fact::Rule, case.rule.as_ref().map_or(NOT_APPLICABLE, to_text_value));
        let missing_status_value =
            self.get_value_if_supplied(DataSource::Statuses, Value::Unknown("payment: no status"));
        self.set(Fact::Status, details.status.map_or(missing_status_value, to_text_value));
        self.set(Fact::PayeeId, details.payee_id.as_ref().map_or(NOT_APPLICABLE, to_text_value));
        let to_id_value = |id: Option<&str>| id.map_or(NOT_APPLICABLE, |id| Value::Text(id.into()));
        self.set(Fact::Payee, to_id_value(details.payee.as_deref()));
        self.set(Fact::CustomerId, to_id_value(Some(case.customer_id.as_str())));
        self.set(Fact::CardId, to_id_value(details.card_id.as_ref().map(|card| card.as_str())));
        self.set(Fact::DeviceId, to_id_value(details.device_id.as_ref().map(|device| device.as_str())));
        self.set(Fact::HasCard, Value::Boolean(details.card_id.is_some() || details.card_present.is_some()));
        // 1 January 1970 was a Thursday.
        let hours_since_monday = case.as_of.as_micros().div_euclid(TimeDelta::hours(1).as_micros()) + 3 * 24;
        let hour_of_week = hours_since_monday.rem_euclid(7 * 24) as usize;
        self.set(Fact::UtcHour, Value::Number((hour_of_week % 24) as f64));
        self.set(Fact::UtcWeekday, Value::Text(WEEKDAYS[hour_of_week / 24].into()));
        self.set(Fact::Inbound, Value::Boolean(details.direction == Some(Direction::In)));
        let missing_card_presence_value = match details.card_id {
            Some(_) => {
                self.get_value_if_supplied(DataSource::CardPresence, Value::Unknown("card: not known if present"))
            }
            None => NOT_APPLICABLE,
        };
        self.set(Fact::CardPresent, details.card_present.map_or(missing_card_presence_value, Value::Boolean));
    }

    fn extract_amount_facts(&mut self) {
        let Evidence { case, history, .. } = self.evidence;
        let missing_usual_amount_value = match history.payment_count {
            0 => self.get_no_history_value(),
            _ => Value::Unknown("customer: no usual amount to compare with"),
        };
        let usual_amount = self.evidence.get_usual_amount().map(Amount::to_f64);
        self.set(Fact::UsualAmount, usual_amount.map_or(missing_usual_amount_value.clone(), Value::Number));
        let Some(amount) = case.amount.map(Amount::to_f64) else {
            let facts =
                [Fact::Amount, Fact::AmountRatio, Fact::AmountDeviation, Fact::AmountPercentile, Fact::PassThrough];
            return self.set_all(&facts, &Value::Unknown("payment: no amount"));
        };
        self.set(Fact::Amount, Value::Number(amount));
        let insufficient_sample = Value::Unknown("amount: too few payments in this currency to rank it");
        self.set(Fact::AmountPercentile, self.evidence.amount_percentile.map_or(insufficient_sample, Value::Number));
        self.set(
            Fact::AmountRatio,
            usual_amount.map_or(missing_usual_amount_value, |usual_amount| Value::Number(amount / usual_amount)),
        );
        if let Some(baseline) =
            history.baseline.as_ref().filter(|baseline| baseline.payment_count >= 5 && baseline.mean.units() > 0)
        {
            self.set(
                Fact::AmountDeviation,
                Value::Number((amount - baseline.mean.to_f64()) / baseline.compute_pooled_std_dev()),
            );
        }
        if !case.details.is_inbound() && amount > 0.0 {
            self.set(Fact::NewSenderShare, Value::Number((history.new_sender_amount.to_f64() / amount).min(1.0)));
        }
        if history.received_amount.units() > 0 && case.details.direction != Some(Direction::In) {
            self.set(Fact::PassThrough, Value::Number(amount / history.received_amount.to_f64()));
        }
    }

    fn extract_velocity_facts(&mut self) {
        use Fact::*;
        let history = &self.evidence.history;
        self.set(EstablishedPayments, to_count_value(history.established_count));
        // Credits that are derived from transfers count even if no incoming payment has been imported.
        let sender_count = to_count_value(history.sender_count);
        self.set(
            SendersLastTwoDays,
            if history.sender_count > 0 {
                sender_count
            } else {
                self.get_value_if_supplied(DataSource::Inbound, sender_count)
            },
        );
        self.set(PaymentRun, Value::Boolean(is_payment_run(self.evidence)));
        self.set(NewSenders, to_count_value(history.new_sender_count));
        self.set_fraud_facts(CustomerFrauds, CustomerFraudAge, &history.fraud_stats);
        let fact_values = [
            (PaymentsLastHour, to_count_value(history.last_hour_count)),
            (PaymentsLastDay, to_count_value(history.last_day_count)),
            (
                PaymentsAboveNorm,
                self.compute_excess_payments(
                    history.last_day_count,
                    history.payment_count,
                    history.first_at,
                    HISTORY_WINDOW,
                ),
            ),
            (
                PayeesLastHour,
                self.get_value_if_supplied(DataSource::Payees, to_count_value(history.last_hour_payee_count)),
            ),
            (
                SmallPaymentsLastHour,
                history.baseline.as_ref().map_or(NOT_APPLICABLE, |_| to_count_value(history.last_hour_small_count)),
            ),
            (RecentSpikes, history.baseline.as_ref().map_or(NOT_APPLICABLE, |_| to_count_value(history.spike_count))),
            (
                DeclinesLastDay,
                self.get_value_if_supplied(DataSource::Statuses, to_count_value(history.last_day_declined_count)),
            ),
            (OtherCards, self.get_value_if_supplied(DataSource::Cards, to_count_value(history.other_card_count))),
            (OtherDevices, self.get_value_if_supplied(DataSource::Devices, to_count_value(history.other_device_count))),
        ];
        for (fact, value) in fact_values {
            self.set(fact, if history.payment_count == 0 { self.get_no_history_value() } else { value });
        }
    }

    fn extract_profile_facts(&mut self) {
        let Evidence { case, profile, .. } = self.evidence;
        let Some(profile) = profile else {
            let missing_value = self.get_value_if_supplied(DataSource::Profiles, Value::Unknown(NO_PROFILE));
            return self.set_all(&[Fact::AccountAge, Fact::ContactChangeAge, Fact::CrossBorder], &missing_value);
        };
        let account_age = profile.opened_at.map(|opened_at| Value::Number(self.get_age(opened_at).as_days()));
        self.set(Fact::AccountAge, account_age.unwrap_or(Value::Unknown("customer: no opening date")));
        let contact_change_age = match profile.contact_changed_at {
            Some(changed_at) if changed_at > case.as_of => {
                Value::Unknown("contact details: changed since, so not known for then")
            }
            Some(changed_at) => Value::Number(self.get_age(changed_at).as_hours()),
            None => self.get_value_if_supplied(DataSource::ContactChanges, NOT_APPLICABLE),
        };
        self.set(Fact::ContactChangeAge, contact_change_age);
        let cross_border = match (case.details.country, profile.home_country) {
            (Some(country), Some(home_country)) => Value::Boolean(country != home_country),
            (Some(_), None) => Value::Unknown("customer: no home country"),
            (None, _) => self.facts.get(Fact::Country).clone(),
        };
        self.set(Fact::CrossBorder, cross_border);
    }

    fn extract_novelty_facts(&mut self) {
        use Fact::*;
        let Evidence { case, history, payee, .. } = self.evidence;
        let compute_age = |first_at: Option<Time>| first_at.map_or(TimeDelta::ZERO, |first| case.as_of - first);
        let no_history_value = self.get_no_history_value();
        // With no history older than `NOVELTY_PERIOD`, every value would be new, so novelty is unknown.
        let has_sufficient_history = compute_age(history.first_at) > NOVELTY_PERIOD;
        let evaluate_novelty = |first_at| match has_sufficient_history {
            true => Value::Boolean(compute_age(first_at) <= NOVELTY_PERIOD),
            false if history.payment_count == 0 => no_history_value.clone(),
            false => Value::Unknown("customer: under a week of history"),
        };
        match case.details.country {
            Some(_) if history.with_country_count > 0 => {
                self.set(NewCountry, evaluate_novelty(history.country_first_at));
                self.set(CountryAge, Value::Number(compute_age(history.country_first_at).as_hours()));
            }
            Some(_) if history.payment_count == 0 => self.set_all(&[NewCountry, CountryAge], &no_history_value),
            Some(_) => {
                self.set_all(&[NewCountry, CountryAge], &Value::Unknown("customer: earlier payments name no country"))
            }
            None => self.set_all(&[NewCountry, CountryAge], &self.facts.get(Country).clone()),
        }
        let Some(payee_stats) = &history.payee else {
            let missing_value = match payee {
                None => self.get_no_payee_value(),
                Some(_) if history.payment_count == 0 => no_history_value.clone(),
                Some(_) => Value::Unknown("payee: cannot be matched with earlier payments"),
            };
            return self.set_all(&[NewPayee, PaidBefore, RegularPayment, RisingPayments], &missing_value);
        };
        self.set(NewPayee, evaluate_novelty(payee_stats.first_at));
        self.set(PaidBefore, to_count_value(payee_stats.payment_count));
        self.set(RegularPayment, Value::Boolean(payee_stats.similar_amount_count >= 2));
        self.set(RisingPayments, to_count_value(payee_stats.increasing_amount_count));
    }

    fn get_no_payee_value(&self) -> Value {
        self.get_value_if_supplied(DataSource::Payees, Value::Unknown("payment: no payee"))
    }

    fn extract_instrument_facts(&mut self) {
        use Fact::*;
        let Evidence { case, fingerprint, .. } = self.evidence;
        match &fingerprint.device {
            Some(usage) => {
                let age = match usage {
                    InstrumentUsage { is_undated: true, .. } => Value::Unknown("device: known, but not since when"),
                    InstrumentUsage { first_seen: Some(first), .. } => Value::Number(self.get_age(*first).as_hours()),
                    _ if fingerprint.has_devices => Value::Number(0.0),
                    _ => Value::Unknown("customer: no devices on record"),
                };
                self.set(DeviceAge, age);
                self.set(DeviceOtherCustomers, to_count_value(usage.other_customer_count));
                self.set_fraud_facts(DeviceFrauds, DeviceFraudAge, &usage.fraud_stats);
            }
            None => {
                let missing_value = match case.details.card_present {
                    Some(true) => Value::NotApplicable(Some("device: none, the card was present")),
                    _ => self.get_value_if_supplied(DataSource::Devices, Value::Unknown("payment: no device")),
                };
                self.set_all(&[DeviceAge, DeviceOtherCustomers, DeviceFrauds], &missing_value);
            }
        }
        match &fingerprint.card {
            Some(usage) => {
                let is_masked = case.details.card_id.as_ref().is_some_and(|card| card.is_masked());
                let masked_card_value = Value::NotApplicable(Some("card: masked, so not linked to others"));
                self.set(
                    CardOtherCustomers,
                    if is_masked { masked_card_value } else { to_count_value(usage.other_customer_count) },
                );
                self.set_fraud_facts(CardFrauds, CardFraudAge, &usage.fraud_stats);
            }
            None => {
                let missing_value = self
                    .get_value_if_supplied(DataSource::Cards, Value::NotApplicable(Some("card: none on this payment")));
                self.set_all(&[CardOtherCustomers, CardFrauds], &missing_value);
            }
        }
    }

    fn extract_payee_facts(&mut self) {
        use Fact::*;
        if let Some(payee) =
            self.evidence.payee.as_ref().filter(|_| self.evidence.case.details.get_counterparty_account().is_some())
        {
            self.set_fraud_facts(PayeeMulePayments, PayeeMuleAge, &payee.mule_stats);
        }
        let count_facts = [PayeePayments, PayeePaymentsLastDay, PayeePaymentsAboveNorm, PayeeFrauds, PayeeFraudStreak];
        let payee = match &self.evidence.payee {
            None => return self.set_all(&count_facts, &self.get_no_payee_value()),
            Some(payee) if payee.payment_count == 0 && payee.fraud_stats.fraud_count == 0 => {
                return self.set_all(&count_facts, &Value::Unknown("payee: no history"));
            }
            Some(payee) => payee,
        };
        self.set(PayeePayments, to_count_value(payee.payment_count));
        self.set(PayeePaymentsLastDay, to_count_value(payee.last_day_count));
        self.set(
            PayeePaymentsAboveNorm,
            self.compute_excess_payments(payee.last_day_count, payee.payment_count, payee.first_at, FRAUD_LOOKBACK),
        );
        self.set_fraud_facts(PayeeFrauds, PayeeFraudAge, &payee.fraud_stats);
        self.set(PayeeFraudStreak, self.get_fraud_count_value(payee.fraud_streak_length));
        if payee.resolved_count > 0 {
            self.set(
                PayeeFraudShare,
                Value::Number(f64::from(payee.fraud_stats.fraud_count) / f64::from(payee.resolved_count)),
            );
        }
        if payee.fraud_streak_length > 0 {
            self.set(
                PayeeStreakShare,
                Value::Number(
                    f64::from(payee.fraud_streak_length)
                        / f64::from(payee.streak_payment_count.max(payee.fraud_streak_length)),
                ),
            );
        }
        for (fact, start_time) in [(PayeeStreakAge, payee.streak_started_at), (PayeeGenuineAge, payee.last_genuine_at)]
        {
            self.set(
                fact,
                start_time.map_or(NOT_APPLICABLE, |start_time| Value::Number(self.get_age(start_time).as_days())),
            );
        }
    }
}
