//! Maps a `Route` to the query that builds its listing.

use anyhow::Result;
use jiff::tz::TimeZone;

use super::attributes::{build_attributes_tab, build_customer_attributes_listing};
use super::builder::ListingBuilder;
use super::money::TraceSubject;
use super::types::{Link, Listing, Route, Tab};
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::policy::Rules;
use crate::storage::ReadTransaction;

pub fn build_listing(
    db: &ReadTransaction,
    rules: &Rules,
    route: &Route,
    time_zone: &TimeZone,
    now: Time,
) -> Result<Listing> {
    let builder = ListingBuilder { db, rules, time_zone, now };
    let build_for_entity =
        |title: String, entity| builder.build_entity_payments_listing(title, &entity, Time::FAR_FUTURE, None);
    match route {
        Route::Tab(alert, Tab::Attributes) => build_attributes_tab(db, alert, now),
        Route::Tab(alert, Tab::Group) => builder.build_group_tab(alert),
        Route::Tab(alert, Tab::Money) => builder.build_money_listing(&TraceSubject::Alert(alert.clone())),
        Route::Link(Link::Trace(customer, period)) => {
            builder.build_money_listing(&TraceSubject::Customer(customer.clone(), Some(*period)))
        }
        Route::Link(Link::History(alert)) => builder.build_history_listing(alert),
        Route::Lists => builder.build_lists_listing(),
        Route::Tab(alert, tab) => builder.build_tab_listing(alert, *tab),
        Route::Search(query) => builder.build_search_listing(query.trim()),
        Route::Link(Link::Alert(alert)) => builder.build_tab_listing(alert, Tab::Similar),
        Route::Link(Link::Customer(customer)) => builder.build_customer_listing(customer),
        Route::Link(Link::CustomerAttributes(customer)) => build_customer_attributes_listing(db, customer),
        Route::Link(Link::Payment(txn_id, _)) => builder.build_payment_listing(txn_id),
        Route::Link(link @ Link::Payee(key)) => {
            build_for_entity(format!("Payee {}", link.id()), Entity::from_payee(key))
        }
        Route::Link(Link::Leads(alert)) => builder.build_leads_listing(alert),
        Route::Link(Link::Query(alert, query)) => builder.build_query_listing(alert, query),
        Route::Link(Link::Entity(named_entity)) => builder.build_shared_entity_listing(named_entity),
        Route::Link(Link::Device(device)) => build_for_entity(format!("Device {device}"), Entity::from_device(device)),
        Route::Link(Link::Card(card, holder)) => {
            build_for_entity(format!("Card {}", card.format_display_name()), Entity::from_card(card, holder))
        }
    }
}
