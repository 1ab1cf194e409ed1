//! The Money tab: a trace drawn as two trees, with the sources above the payer and the destinations below.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::tz::TimeZone;

use super::builder::ListingBuilder;
use super::money_summary::format_holding_lines;
use super::types::{Link, Listing};
use crate::domain::evidence::HISTORY_WINDOW;
use crate::domain::ids::{AlertId, CustomerId, PayeeKey};
use crate::domain::records::PaymentStatus;
use crate::domain::text::{format_count, join, truncate_to_width};
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::{Entity, get_effective_label};
use crate::features::{Flow, FlowDirection, Party, Trace, Tracer, Transfer};
use crate::storage::ReadTransaction;

/// Moving to an account traces its payments from this long before the flow until this long after.
const NEIGHBOURING_PERIOD: TimeDelta = TimeDelta::days(7);
const MAX_NAMED_HOLDERS: usize = 3;
const MAX_TREE_WIDTH: usize = 28;

pub enum TraceSubject {
    Alert(AlertId),
    /// The period defaults to the 90 days up to the customer's latest payment.
    Customer(CustomerId, Option<(Time, Time)>),
}

/// A trace with its starting point.
pub struct RootedTrace {
    pub trace: Trace,
    root: Party,
    /// `None` if one payment is traced.
    period: Option<(Time, Time)>,
}

fn widen_period((from, to): (Time, Time)) -> (Time, Time) {
    (from - NEIGHBOURING_PERIOD, to + NEIGHBOURING_PERIOD)
}

/// An alert without an amount is traced as its customer, around its time.
pub fn load_trace(tracer: &Tracer, subject: &TraceSubject) -> Result<RootedTrace> {
    let (customer_id, period) = match subject {
        TraceSubject::Customer(id, Some(period)) => (id.clone(), *period),
        TraceSubject::Customer(id, None) => (id.clone(), find_latest_period(tracer.db, id)?),
        TraceSubject::Alert(alert_id) => {
            let case = tracer.db.alerts().load_case_file(alert_id)?;
            let label = get_effective_label(&tracer.db.labels().get_alert_labels(alert_id)?, Time::FAR_FUTURE);
            if let Some(payment) = Transfer::from_case(&case, label.is_some_and(|label| label.is_fraud)) {
                return Ok(RootedTrace { trace: tracer.trace_payment(&payment)?, root: payment.from, period: None });
            }
            (case.customer_id, widen_period((case.as_of, case.as_of)))
        }
    };
    Ok(RootedTrace {
        trace: tracer.trace_customer(&customer_id, period)?,
        root: Party::Account(customer_id),
        period: Some(period),
    })
}

fn find_latest_period(db: &ReadTransaction, id: &CustomerId) -> Result<(Time, Time)> {
    let latest_entries = db.timelines().get_timeline(&Entity::from_customer(id), Time::MIN, Time::FAR_FUTURE, 1)?;
    let latest_at = latest_entries.last().map_or(db.now(), |entry| entry.at);
    Ok((latest_at - HISTORY_WINDOW, latest_at))
}

type ListingRow = (Vec<String>, Option<Link>);

struct TreeBuilder<'a> {
    trace: &'a Trace,
    time_zone: &'a TimeZone,
    direction: FlowDirection,
    flows_by_party: BTreeMap<&'a Party, Vec<&'a Flow>>,
    /// A party's flows are drawn once, under its nearest occurrence.
    min_hops: BTreeMap<&'a Party, u32>,
    expanded_parties: BTreeSet<&'a Party>,
    rows: Vec<ListingRow>,
}

impl<'a> TreeBuilder<'a> {
    /// Returns the rows in `direction` from `root`, in the order in which they are displayed.
    fn build_rows(
        trace: &'a Trace,
        root: &'a Party,
        direction: FlowDirection,
        time_zone: &'a TimeZone,
    ) -> Vec<ListingRow> {
        let (mut flows_by_party, mut min_hops) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for flow in trace.flows.iter().filter(|flow| flow.direction == direction) {
            let (near_party, far_party) = flow.get_ends();
            flows_by_party.entry(near_party).or_default().push(flow);
            min_hops.entry(far_party).or_insert(flow.hop);
        }
        for flows in flows_by_party.values_mut() {
            flows.sort_by_key(|flow| flow.get_first().at);
            if direction == FlowDirection::In {
                flows.reverse();
            }
        }
        let (expanded_parties, rows) = (BTreeSet::from([root]), Vec::new());
        let mut builder = Self { trace, time_zone, direction, flows_by_party, min_hops, expanded_parties, rows };
        builder.add_flows(root, "");
        if direction == FlowDirection::In {
            builder.rows.reverse();
        }
        builder.rows
    }

    fn add_flows(&mut self, party: &Party, indent: &str) {
        let flows = self.flows_by_party.remove(party).unwrap_or_default();
        for (index, flow) in flows.iter().enumerate() {
            let (is_last, far_party) = (index + 1 == flows.len(), flow.get_ends().1);
            let branch = match (self.direction, is_last) {
                (FlowDirection::In, true) => "┌─",
                (FlowDirection::In, false) => "├─",
                (FlowDirection::Out, true) => "└▶",
                (FlowDirection::Out, false) => "├▶",
            };
            let is_expanded = self.min_hops[far_party] == flow.hop && self.expanded_parties.insert(far_party);
            let account_marks = if is_expanded {
                list_account_marks(self.trace, far_party, Some(self.direction))
            } else {
                vec!["see its other row".to_owned()]
            };
            let cells = vec![
                flow.get_first().at.format(self.time_zone, "%m-%d %H:%M"),
                truncate_to_width(&format!("{indent}{branch}{}", self.trace.format_party(far_party)), MAX_TREE_WIDTH),
                flow.sum_amounts().to_string(),
                join(list_flow_marks(flow).into_iter().chain(account_marks), " · "),
            ];
            let is_customer = self.trace.accounts.get(far_party).is_some_and(|account| account.is_customer);
            let link = match far_party {
                Party::Account(id) if is_customer => Some(Link::Trace(id.clone(), widen_period(flow.get_period()))),
                Party::Account(id) => Some(Link::Payee(PayeeKey::new(id.as_str()))),
                Party::Payee(key) => Some(Link::Payee(key.clone())),
                Party::Unknown => None,
            };
            self.rows.push((cells, link));
            if is_expanded {
                self.add_flows(far_party, &format!("{indent}{}", if is_last { "  " } else { "│ " }));
            }
        }
    }
}

fn list_flow_marks(flow: &Flow) -> Vec<String> {
    let statuses = BTreeSet::from_iter(
        flow.transfers.iter().filter_map(|transfer| transfer.status).filter(|status| *status != PaymentStatus::Settled),
    );
    let marks = [
        flow.transfers.iter().any(|transfer| transfer.is_fraud).then(|| "FRAUD".to_owned()),
        (flow.transfers.len() > 1).then(|| format_count(flow.transfers.len(), "payment")),
    ];
    marks.into_iter().flatten().chain(statuses.iter().map(PaymentStatus::to_string)).collect()
}

/// `direction` is `None` for the root of the trace.
fn list_account_marks(trace: &Trace, party: &Party, direction: Option<FlowDirection>) -> Vec<String> {
    let Some(account) = trace.accounts.get(party) else { return Vec::new() };
    let is_destination = direction == Some(FlowDirection::Out);
    let shared_kinds = BTreeSet::from_iter(account.shared_entities.iter().map(|named| &named.kind));
    let marks = [
        account.is_restricted.then(|| "restricted".to_owned()),
        (account.pass_through.filter(|(share, _)| is_destination && *share >= 0.005))
            .map(|(share, delay)| format!("passed on {:.0}% in {}", share * 100.0, delay.format_short())),
        (is_destination && account.payer_count > 2).then(|| format_count(account.payer_count, "payer")),
        (!shared_kinds.is_empty()).then(|| format!("shared {}", join(shared_kinds, ", "))),
        (account.fraud_count > 0).then(|| format_count(account.fraud_count, "known fraud")),
        (matches!(party, Party::Account(_)) && !account.is_customer).then(|| "outside".to_owned()),
        direction
            .and_then(|direction| account.stop_reasons.get(&direction))
            .map(|reason| format!("not followed: {reason}")),
    ];
    marks.into_iter().flatten().collect()
}

pub fn build_trace_listing(RootedTrace { trace, root, period }: &RootedTrace, time_zone: &TimeZone) -> Listing {
    let mut rows = TreeBuilder::build_rows(trace, root, FlowDirection::In, time_zone);
    let root_index = rows.len();
    let root_link = if let Party::Account(id) = root { Some(Link::Customer(id.clone())) } else { None };
    let root_name = truncate_to_width(&trace.format_party(root), MAX_TREE_WIDTH);
    rows.push((
        vec![String::new(), root_name, String::new(), join(list_account_marks(trace, root, None), " · ")],
        root_link,
    ));
    rows.extend(TreeBuilder::build_rows(trace, root, FlowDirection::Out, time_zone));

    let format_date = |at: Time| at.format(time_zone, "%Y-%m-%d");
    let mut summary_lines =
        Vec::from_iter((!trace.cuts.is_empty()).then(|| format!("Cut: {}", join(&trace.cuts, "; "))));
    let holding_lines = format_holding_lines(trace, MAX_NAMED_HOLDERS);
    summary_lines
        .splice(..0, if holding_lines.is_empty() { vec!["No money has left.".to_owned()] } else { holding_lines });
    let period_text = period.map(|(from, to)| format!(", {} to {}", format_date(from), format_date(to)));
    Listing {
        title: format!("Money of {}{}", trace.format_party(root), period_text.unwrap_or_default()),
        summary_lines,
        headings: &["When", "From and to", ">Amount", ""],
        rows,
        alerted_row_index: Some(root_index),
        ..Listing::default()
    }
}

impl ListingBuilder<'_> {
    pub(super) fn build_money_listing(&self, subject: &TraceSubject) -> Result<Listing> {
        let tracer = Tracer { db: self.db, rates: &self.rules.rates, max_hop: Tracer::DEFAULT_HOP_COUNT };
        Ok(build_trace_listing(&load_trace(&tracer, subject)?, self.time_zone))
    }
}
