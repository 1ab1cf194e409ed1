use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use serde_json::json;

use super::Context;
use super::date_range::DateRangeArgs;
use super::output::{StdoutWriter, print_stderr};
use super::table::write_listing;
use crate::casework::{TraceSubject, build_trace_listing, load_trace};
use crate::domain::ids::CustomerId;
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::features::Tracer;
use crate::storage::{AccessMode, ReadTransaction};

/// Follow the money that a customer paid and received, or that of one alert
#[derive(clap::Args)]
#[command(after_help = "Without dates, a customer's last 90 days of payments are traced.\n\n\
Examples:\n  triagedesk trace CUST-1001 --hops 4\n  triagedesk trace ALERT-101 --json")]
pub struct Args {
    /// A customer id, or else an alert id
    customer: String,
    /// How many payments to follow in each direction
    #[arg(long, value_name = "N", default_value_t = Tracer::DEFAULT_HOP_COUNT, value_parser = clap::value_parser!(u32).range(1..=10))]
    hops: u32,
    #[command(flatten)]
    period: DateRangeArgs,
    /// Print one JSON object per pair of parties
    #[arg(long)]
    json: bool,
}

impl Args {
    fn resolve_subject(&self, db: &ReadTransaction) -> Result<TraceSubject> {
        let (id, alert_id) = (CustomerId::from(self.customer.as_str()), self.customer.as_str().into());
        let has_payments =
            !db.timelines().get_timeline(&Entity::from_customer(&id), Time::MIN, Time::FAR_FUTURE, 1)?.is_empty();
        if has_payments || db.customers().get_customer(&id)?.is_some() {
            return Ok(TraceSubject::Customer(
                id,
                self.period.is_set().then(|| self.period.to_time_range()).transpose()?,
            ));
        }
        ensure!(db.queue().get_row(&alert_id, db.now())?.is_some(), "there is no customer or alert {id}");
        ensure!(!self.period.is_set(), "--from and --to apply to a customer, and {id} is an alert");
        Ok(TraceSubject::Alert(alert_id))
    }

    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let rooted_trace = context.open_storage(AccessMode::Read)?.read(|db| {
            let rates = &db.policies().get_current()?.rules.rates;
            load_trace(&Tracer { db, rates, max_hop: self.hops }, &self.resolve_subject(db)?)
        })?;
        if !self.json {
            return write_listing(&build_trace_listing(&rooted_trace, &TimeZone::system()), out);
        }
        for flow in &rooted_trace.trace.flows {
            let (payment, (first_at, last_at)) = (flow.get_first(), flow.get_period());
            out.write_json(&json!({
                "from": payment.from.get_id(),
                "to": payment.to.get_id(),
                "amount": flow.sum_amounts().amount,
                "currency": payment.money.currency,
                "count": flow.transfers.len(),
                "hop": flow.hop,
                "direction": flow.direction,
                "traced": flow.traced.amount,
                "first_at": first_at,
                "last_at": last_at,
                "fraud_count": flow.transfers.iter().filter(|transfer| transfer.is_fraud).count(),
            }))?;
        }
        rooted_trace.trace.cuts.iter().for_each(|cut| print_stderr(format!("Cut: {cut}.")));
        Ok(())
    }
}
