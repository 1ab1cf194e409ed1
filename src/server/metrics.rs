//! The Prometheus metrics. No label holds a value from a request.

use std::time::Duration;

use anyhow::Result;
use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::domain::case::Recommendation;
use crate::storage::ReadTransaction;

type Label<T> = [(&'static str, T); 1];

pub struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    durations: Family<Label<String>, Histogram, fn() -> Histogram>,
    scored_payments: Family<Label<&'static str>, Counter>,
    pub acknowledged_records: Counter,
    pub commits: Counter,
    pub raised_alerts: Counter,
    alerts: Family<Label<&'static str>, Gauge>,
    outstanding_actions: Gauge,
}

fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("triagedesk");
        let durations =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.001, 2.0, 16))) as fn() -> _);
        Self {
            requests: register(&mut registry, "http_requests", "Replies by route and status", Family::default()),
            durations: register(
                &mut registry,
                "http_request_duration_seconds",
                "Time from the headers to the reply",
                durations,
            ),
            scored_payments: register(
                &mut registry,
                "scored_payments",
                "Scored payments by recommendation",
                Family::default(),
            ),
            acknowledged_records: register(
                &mut registry,
                "acknowledged_records",
                "Records of successful requests, including retries",
                Counter::default(),
            ),
            commits: register(
                &mut registry,
                "request_groups",
                "Groups of requests that shared a commit",
                Counter::default(),
            ),
            raised_alerts: register(
                &mut registry,
                "raised_alerts",
                "Alerts that this server has raised",
                Counter::default(),
            ),
            alerts: register(&mut registry, "alerts", "Alerts in the database by state", Family::default()),
            outstanding_actions: register(
                &mut registry,
                "outstanding_actions",
                "Approved actions that are not delivered",
                Gauge::default(),
            ),
            registry,
        }
    }

    pub fn record_request(&self, route: &str, status: StatusCode, duration: Duration) {
        self.requests.get_or_create(&[("route", route.to_owned()), ("status", status.as_str().to_owned())]).inc();
        self.durations.get_or_create(&[("route", route.to_owned())]).observe(duration.as_secs_f64());
    }

    pub fn record_score(&self, recommendation: Recommendation) {
        self.scored_payments.get_or_create(&[("recommendation", recommendation.name())]).inc();
    }

    pub fn update_gauges(&self, db: &ReadTransaction) -> Result<()> {
        let counts = db.queue().get_counts()?;
        for (state, count) in [
            ("open", counts.open),
            ("flagged", counts.flagged),
            ("unscored", counts.unscored),
            ("closed", counts.closed),
        ] {
            self.alerts.get_or_create(&[("state", state)]).set(count as i64);
        }
        self.outstanding_actions.set(db.actions().count_outstanding_actions()? as i64);
        Ok(())
    }

    pub fn encode(&self) -> Result<String> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
