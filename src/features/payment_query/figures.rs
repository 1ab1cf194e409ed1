//! Words the figures of a query's payments. Amounts of different directions or currencies are never added.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;

use super::rows::QueryRow;
use crate::domain::evidence::CaseFile;
use crate::domain::money::{Amount, Currency, Money, Rates};
use crate::domain::payment_query::{GroupField, Measure, PaymentQuery};
use crate::domain::text::{capitalise_first, format_count, format_or_unknown, format_thousands, join};

const MAX_LISTED_GROUPS: usize = 8;
const MAX_LISTED_PAYMENTS: usize = 5;

/// Splits `rows` by direction, outbound first, and by currency.
fn split_into_sections<'r>(rows: &[&'r QueryRow]) -> Vec<Vec<&'r QueryRow>> {
    let mut sections: BTreeMap<_, Vec<_>> = BTreeMap::new();
    rows.iter().for_each(|row| sections.entry((row.entry.is_inbound, row.entry.currency)).or_default().push(*row));
    sections.into_values().collect()
}

/// Returns the sum of `section` divided by `divisor`. A quotient is rounded to the minor unit of the currency.
fn format_quotient(section: &[&QueryRow], divisor: usize) -> String {
    let currency = section.first().and_then(|row| row.entry.currency);
    let sum: i128 = section.iter().map(|row| i128::from(row.entry.amount.units())).sum();
    let decimal_count = currency.map_or(2, Currency::get_decimal_places);
    let step = if divisor == 1 { 1 } else { 10_i128.pow((Amount::DECIMALS as u32).saturating_sub(decimal_count)) };
    let scaled_divisor = divisor as i128 * step;
    let units = i64::try_from((sum + scaled_divisor / 2).div_euclid(scaled_divisor) * step).ok();
    format_or_unknown(units.map(|units| Money::new(Amount::from_units(units), currency)))
}

fn get_direction_verb(section: &[&QueryRow]) -> &'static str {
    if section.iter().any(|row| row.entry.is_inbound) { "received" } else { "paid" }
}

fn format_date(row: &QueryRow, time_zone: &TimeZone) -> String {
    row.entry.at.format(time_zone, "%Y-%m-%d")
}

fn format_payment(row: &QueryRow, time_zone: &TimeZone) -> String {
    let preposition = if row.entry.is_inbound { "from" } else { "to" };
    let payee = row.payment.details.get_payee_display_name().map(|name| format!(" {preposition} {name}"));
    format!("{} on {}{}", row.entry.to_money(), format_date(row, time_zone), payee.unwrap_or_default())
}

/// Returns the figure for `measure`, and then the others in one line. `section` is not empty.
fn format_section(section: &[&QueryRow], measure: Measure, time_zone: &TimeZone) -> Vec<String> {
    let (count, verb) = (section.len(), get_direction_verb(section));
    let (first, last) = (section[0], section[count - 1]);
    if count == 1 {
        return vec![format!("1 payment {verb}: {} ({})", format_payment(first, time_zone), first.entry.id)];
    }
    let get_amount = |row: &&&QueryRow| row.entry.amount;
    let largest = section.iter().max_by_key(get_amount).unwrap_or(&first);
    let smallest = section.iter().min_by_key(get_amount).unwrap_or(&first);
    let format_figure = |figure: Measure| match figure {
        Measure::Count | Measure::List => format!("{} {verb}", format_count(count, "payment")),
        Measure::Total if figure == measure => format!("total {verb} {}", format_quotient(section, 1)),
        Measure::Total => format!("total {}", format_quotient(section, 1)),
        Measure::Average => format!("average {}", format_quotient(section, count)),
        Measure::Largest | Measure::Smallest | Measure::First | Measure::Last => {
            let row = match figure {
                Measure::Largest => largest,
                Measure::Smallest => smallest,
                Measure::First => first,
                _ => last,
            };
            match figure {
                _ if figure == measure => format!("{figure} {} ({})", format_payment(row, time_zone), row.entry.id),
                Measure::First | Measure::Last => format!("{figure} {}", format_date(row, time_zone)),
                _ => format!("{figure} {}", row.entry.to_money()),
            }
        }
    };
    let main_figure = if measure == Measure::List { Measure::Count } else { measure };
    let other_figures = Measure::ALL.iter().copied().filter(|figure| ![main_figure, Measure::List].contains(figure));
    let payee_count = BTreeSet::from_iter(section.iter().filter_map(|row| row.entry.payee.as_ref())).len();
    let customer_count = BTreeSet::from_iter(section.iter().map(|row| &row.entry.customer_id)).len();
    let distinct_counts =
        [(payee_count, if first.entry.is_inbound { "sender" } else { "payee" }), (customer_count, "customer")]
            .into_iter()
            .filter(|(count, _)| *count > 1)
            .map(|(count, noun)| format_count(count, noun));
    let details = join(other_figures.map(format_figure).chain(distinct_counts), " · ");
    vec![capitalise_first(&format_figure(main_figure)), format!("  {details}")]
}

/// Returns the identity and the label of the group of `row`, or `None` if it has no value for `field`.
fn get_group_key(row: &QueryRow, field: &str, time_zone: &TimeZone) -> Option<(String, String)> {
    let (entry, payment) = (&row.entry, &row.payment);
    let label = match field.parse() {
        Ok(GroupField::Payee) => {
            return Some((entry.payee.as_ref()?.to_string(), payment.details.get_payee_display_name()?.to_owned()));
        }
        Ok(GroupField::Card) => return entry.card_id.as_ref().map(|id| (id.to_string(), id.format_display_name())),
        Ok(GroupField::Customer) => entry.customer_id.to_string(),
        Ok(GroupField::Country) => entry.country?.to_string(),
        Ok(GroupField::Currency) => entry.currency?.to_string(),
        Ok(GroupField::Device) => entry.device_id.as_ref()?.to_string(),
        Ok(GroupField::Status) => entry.status?.to_string(),
        Ok(GroupField::Direction) => if entry.is_inbound { "in" } else { "out" }.to_owned(),
        Ok(GroupField::Month) => entry.at.format(time_zone, "%Y-%m"),
        Ok(GroupField::Day) => format_date(row, time_zone),
        Ok(GroupField::Weekday) => entry.at.format(time_zone, "%A"),
        Ok(GroupField::Hour) => entry.at.format(time_zone, "%H:00"),
        Err(_) => payment.attributes.list_entries().into_iter().find(|(name, _)| name == field)?.1.format_for_display(),
    };
    Some((label.clone(), label))
}

/// Lists the groups with the most payments if `measure` is `Count`, and otherwise those with the most money.
fn format_groups(
    rows: &[&QueryRow],
    field: &str,
    measure: Measure,
    rates: &Rates,
    time_zone: &TimeZone,
) -> Vec<String> {
    let (mut groups, mut unknown_count) = (BTreeMap::<String, (String, Vec<&QueryRow>)>::new(), 0);
    for row in rows {
        match get_group_key(row, field, time_zone) {
            Some((key, label)) => groups.entry(key).or_insert((label, Vec::new())).1.push(row),
            None => unknown_count += 1,
        }
    }
    let compute_weight = |rows: &[&QueryRow]| match measure {
        Measure::Count => rows.len() as f64,
        _ => rows.iter().map(|row| rates.to_base_currency(row.entry.to_money())).sum(),
    };
    let mut groups = Vec::from_iter(groups.into_values().map(|(label, rows)| (compute_weight(&rows), label, rows)));
    groups.sort_by(|a, b| b.0.total_cmp(&a.0));
    let order = if measure == Measure::Count { "payments" } else { "money" };
    let mut lines = vec![format!("By {field}: {} different, the most {order} first", format_thousands(groups.len()))];
    lines.extend(groups.iter().take(MAX_LISTED_GROUPS).map(|(_, label, rows)| {
        let format_total =
            |section: Vec<_>| format!("{} {}", format_quotient(&section, 1), get_direction_verb(&section));
        let totals = join(split_into_sections(rows).into_iter().map(format_total), ", ");
        format!("  {label}: {}, {totals}", format_count(rows.len(), "payment"))
    }));
    let omitted_count = groups.len().saturating_sub(MAX_LISTED_GROUPS);
    lines.extend((omitted_count > 0).then(|| format!("  and {} more", format_thousands(omitted_count))));
    lines.extend((unknown_count > 0).then(|| format!("  unknown: {}", format_count(unknown_count, "payment"))));
    lines
}

/// Returns the lines of the answer to `query`.
pub(super) fn format_figures(
    rows: &[QueryRow],
    query: &PaymentQuery,
    case: &CaseFile,
    rates: &Rates,
    time_zone: &TimeZone,
) -> Vec<String> {
    let rows = Vec::from_iter(rows);
    let sections = split_into_sections(&rows);
    let mut lines = match &query.group_by {
        Some(field) if !rows.is_empty() => format_groups(&rows, field, query.measure, rates, time_zone),
        _ => Vec::new(),
    };
    lines.extend((sections.len() != 1).then(|| format!("{} in all", format_count(rows.len(), "payment"))));
    lines.extend(sections.iter().flat_map(|section| format_section(section, query.measure, time_zone)));
    if query.measure == Measure::List && rows.len() > 1 {
        lines.push("The latest".to_owned());
        let latest_rows = rows.iter().rev().take(MAX_LISTED_PAYMENTS);
        lines.extend(latest_rows.map(|row| format!("  {} ({})", format_payment(row, time_zone), row.entry.id)));
    }
    if rows.iter().any(|row| Some(&row.entry.id) == case.txn_id.as_ref()) {
        lines.push(
            if rows.len() == 1 { "It is the alerted payment." } else { "The alerted payment is included." }.to_owned(),
        );
    }
    lines
}
