//! The SQL of the filter fields that the queue and the payment list have in common.

use sea_query::{Expr, ExprTrait};

use crate::domain::filter::{Comparison, PaymentProperty, TimeComparison};
use crate::storage::sql::{bind_value, build_comparison};

pub(super) fn build_time_condition(
    column: &'static str,
    &TimeComparison { comparison, first, last }: &TimeComparison,
) -> Expr {
    let at = Expr::col(column);
    match comparison {
        Comparison::Less | Comparison::GreaterOrEqual => build_comparison(at, comparison, bind_value(first)),
        Comparison::LessOrEqual | Comparison::Greater => build_comparison(at, comparison, bind_value(last)),
        Comparison::Equal => at.between(bind_value(first), bind_value(last)),
        Comparison::NotEqual => at.not_between(bind_value(first), bind_value(last)),
    }
}

/// `table` has the columns `customer_id`, `country`, `card_id` and `device_id`. `card_present` is an expression on it.
pub(super) fn build_property_condition(property: PaymentProperty, table: &'static str, card_present: Expr) -> Expr {
    let get_column = |name: &'static str| Expr::col((table, name));
    match property {
        PaymentProperty::Foreign(is_foreign) => {
            let home_country = Expr::cust(format!(
                "(SELECT home_country FROM customer WHERE customer.customer_id = {table}.customer_id)"
            ));
            if is_foreign { get_column("country").ne(home_country) } else { get_column("country").eq(home_country) }
        }
        PaymentProperty::CardPresent(is_present) => card_present.eq(bind_value(is_present)),
        PaymentProperty::HasCard => get_column("card_id").is_not_null().or(card_present.is_not_null()),
        PaymentProperty::HasDevice => get_column("device_id").is_not_null(),
    }
}
