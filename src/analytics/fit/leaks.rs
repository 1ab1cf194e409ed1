//! Recognises columns that would predict the label in the data and not on a new payment.

use foldhash::HashSet;

use super::binning::Shape;
use super::dataset::{Column, Row};
use crate::domain::attributes::names::has_listed_word;

/// Checks that run when a payment is authorised. They may separate frauds perfectly and still be known in time.
const AUTHORISATION_WORDS: &str = "3ds 3dsecure threeds ds secure avs cvv cvv2 cvc cvc2 eci sca otp authentication mcc \
    bin iin vpn proxy tor emulator rooted jailbroken bot disposable match mismatch channel";
const SCORE_WORDS: &str = "score risk probability rate ratio";
/// A score with fewer bins, including the two for other and unknown values, is a verdict.
const MIN_SCORE_BIN_COUNT: usize = 5;
/// Things that follow a payment. Less evidence suffices for a name with one of these words.
const OUTCOME_WORDS: &str = "chargeback chargebacks cbk cb tc40 dispute disputes disputed refund refunded fraud frauds \
    fraudulent victim label target outcome review reviewed reviewer analyst decision verdict disposition case \
    investigation investigated sar resolution resolved confirmed report reported claim complaint recovered recovery \
    loss writeoff reversed reversal blocked blacklist blacklisted blocklist banned suspended restricted closed closure \
    frozen flagged reissued betrug fraude rückbuchung rueckbuchung contracargo estorno";
/// Like `OUTCOME_WORDS`, unless the name is that of a check at authorisation.
const STATE_WORDS: &str = "status reason";
const HISTORY_WORDS: &str = "prior previous prev past earlier history historical";
/// A column has a default value if this share of the genuine payments are in one bin.
const MIN_DEFAULT_SHARE: f64 = 0.9;
/// A bin with fewer frauds says nothing about the column.
const MIN_FRAUDS_PER_BIN: f64 = 3.0;
const MAX_TIME_CORRELATION: f64 = 0.9;
/// The share of a timestamp's values that can be over an hour after their payments.
const MAX_LATER_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Default)]
struct Counts {
    total: f64,
    fraud: f64,
}

fn sum_counts(counts: impl Iterator<Item = Counts>) -> Counts {
    counts.fold(Counts::default(), |sum, counts| Counts {
        total: sum.total + counts.total,
        fraud: sum.fraud + counts.fraud,
    })
}

/// Counts the payments in each bin or, given `fraud_customers`, the customers and those who ever had a fraud.
fn count_by_bin(column: &Column, rows: &[Row], fraud_customers: Option<&HashSet<u64>>) -> Vec<Counts> {
    let mut counts = vec![Counts::default(); column.binned.count_bins()];
    let mut add_observation = |bin: u8, is_fraud: bool, weight: f64| {
        counts[usize::from(bin)].total += weight;
        counts[usize::from(bin)].fraud += weight * f64::from(is_fraud);
    };
    let mut visited_customers = HashSet::default();
    for (row, bin) in rows.iter().zip(&column.binned.bins) {
        match fraud_customers {
            None => add_observation(*bin, row.is_fraud, row.weight),
            Some(customers) if visited_customers.insert(row.customer_hash) => {
                add_observation(*bin, customers.contains(&row.customer_hash), 1.0);
            }
            Some(_) => {}
        }
    }
    counts
}

/// True if the attribute `name` is likely to be set by what follows a payment.
pub(super) fn has_outcome_name(name: &str) -> bool {
    has_listed_word(name, OUTCOME_WORDS)
        || has_listed_word(name, STATE_WORDS) && !has_listed_word(name, AUTHORISATION_WORDS)
}

/// Returns why the attribute `name` gives the label away, if it does. `fraud_customers` is given for a customer's.
pub(super) fn find_label_leak(
    name: &str,
    column: &Column,
    rows: &[Row],
    fraud_customers: Option<&HashSet<u64>>,
) -> Option<String> {
    let counts = count_by_bin(column, rows, fraud_customers);
    let (all, known) = (sum_counts(counts.iter().copied()), sum_counts(counts[..counts.len() - 1].iter().copied()));
    let is_score =
        has_listed_word(name, SCORE_WORDS) && counts.len() >= MIN_SCORE_BIN_COUNT && fraud_customers.is_none();
    let is_outcome = has_outcome_name(name) && !has_listed_word(name, HISTORY_WORDS) && !is_score;
    let has_default = counts.iter().any(|bin| bin.total - bin.fraud >= MIN_DEFAULT_SHARE * (all.total - all.fraud));
    let fraud_rate = all.fraud / all.total;
    let (min_precision, min_recall) = match () {
        () if is_outcome => ((4.0 * fraud_rate).clamp(0.2, 0.6), 0.1),
        () if has_default => (0.9, 0.2),
        () if column.binned.shape == Shape::Categorical => (0.9, 0.8),
        // A measurement can be a very good predictor, but not a perfect one.
        () => (0.99, 0.99),
    };
    // Where most customers or payments have a fraud, a high precision is no surprise.
    let min_precision = f64::max(min_precision, fraud_rate * 1.5).min(0.99);
    let is_telling = |counts: &Counts| counts.fraud >= MIN_FRAUDS_PER_BIN.max(min_precision * counts.total);
    let telling = sum_counts(counts.iter().copied().filter(is_telling));
    let format_share = |part: f64, whole: f64| format!("{:.0}%", 100.0 * part / whole);
    let subject = if fraud_customers.is_some() { "customers that have it had a" } else { "payments that have it are" };
    match () {
        () if telling.total == all.total => None,
        () if is_telling(&known) && known.total < all.total => {
            Some(format!("is filled in afterwards: {} of the {subject} fraud", format_share(known.fraud, known.total)))
        }
        () if is_score || has_listed_word(name, AUTHORISATION_WORDS) && !is_outcome => None,
        () => (telling.fraud >= min_recall * all.fraud).then(|| {
            format!(
                "gives the label away: some of its values mark {} of the frauds, and are {} right",
                format_share(telling.fraud, all.fraud),
                format_share(telling.fraud, telling.total)
            )
        }),
    }
}

/// True if the column rises or falls with the payment's time, so that later payments would be outside its range.
pub(super) fn is_counter(column: &Column, rows: &[Row]) -> bool {
    let (Some(first_row), false) = (rows.first(), column.binned.shape == Shape::Categorical) else { return false };
    let known_bins =
        column.binned.bins.iter().zip(rows).filter(|(bin, _)| usize::from(**bin) != column.binned.get_unknown_bin());
    let mut sums = [0.0; 6];
    for (bin, row) in known_bins {
        let (x, y) = (f64::from(*bin), (row.at - first_row.at).as_days());
        sums.iter_mut().zip([1.0, x, y, x * x, y * y, x * y]).for_each(|(sum, term)| *sum += term);
    }
    let [n, x, y, xx, yy, xy] = sums;
    ((n * xy - x * y) / ((n * xx - x * x) * (n * yy - y * y)).sqrt()).abs() > MAX_TIME_CORRELATION
}

/// True if nearly every payment has its own value: a label, or an integer in a range about as long as the data.
pub(super) fn is_row_id(column: &Column, rows: &[Row]) -> bool {
    let known_values = || column.values.iter().filter(|value| !value.is_nan());
    if column.binned.shape == Shape::Categorical {
        return column.levels.len() * 2 > known_values().count();
    }
    if known_values().any(|value| value.fract() != 0.0) {
        return false;
    }
    let mut values = Vec::from_iter(known_values().map(|value| *value as i64));
    let value_count = values.len();
    values.sort_unstable();
    values.dedup();
    let span = values.last().zip(values.first()).map_or(0, |(last, first)| last - first);
    values.len() == value_count && span as f64 <= 100.0 * rows.iter().map(|row| row.weight).sum::<f64>()
}

/// True for a timestamp that is often later than its payment, among all payments or among the frauds.
pub(super) fn is_later_than_payment(column: &Column, rows: &[Row]) -> bool {
    [false, true].into_iter().any(|is_fraud_only| {
        let ages = column.values.iter().zip(rows).filter(|(_, row)| row.is_fraud || !is_fraud_only);
        let count_ages = |max_days: f32| ages.clone().filter(|(age, _)| **age < max_days).count() as f64;
        count_ages(-1.0 / 24.0) > MAX_LATER_SHARE * count_ages(f32::INFINITY)
    })
}
