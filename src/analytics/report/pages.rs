//! Arranges the report's figures as pages of charts and tables.

use super::fraud_value::{FraudAmounts, MAX_RANKED_FRAUDS};
use super::performance::{NO_RULE, Performance};
use super::proportion::{AGE_BUCKETS, Proportion};
use super::summary::Report;
use super::trend::{Intervals, TrendPoint};
use crate::analytics::outcomes::Period;
use crate::analytics::rule_stats::format_share;
use crate::domain::filter::{View, format_entity_term, format_term};
use crate::domain::ids::{CustomerId, PaymentId};
use crate::domain::money::{Amount, Money};
use crate::domain::text::{format_count, format_thousands, join};
use crate::domain::time::{Time, TimeDelta};

#[derive(Debug, Clone, Default)]
pub struct Page {
    pub title: &'static str,
    pub charts: Vec<Chart>,
    pub tables: Vec<ReportTable>,
    pub note: String,
}

/// Series over the same intervals and on the same scale.
#[derive(Debug, Clone)]
pub struct Chart {
    pub title: String,
    pub intervals: Intervals,
    pub series: Vec<Series>,
}

#[derive(Debug, Clone)]
pub struct Series {
    pub name: &'static str,
    /// The total, or the latest value.
    pub summary: String,
    /// Each with its text.
    pub values: Vec<(f64, String)>,
}

#[derive(Debug, Clone)]
pub struct ReportTable {
    /// The first is that of the names. The other columns are figures.
    pub headings: Vec<&'static str>,
    pub rows: Vec<TableRow>,
}

#[derive(Debug, Clone)]
pub struct TableRow {
    pub cells: Vec<String>,
    /// The length of a bar, from 0 to 1.
    pub share: Option<f64>,
    pub target: Option<RowTarget>,
}

/// What a row opens.
#[derive(Debug, Clone)]
pub enum RowTarget {
    /// The view and the filter that list the row's alerts.
    Alerts(View, String),
    Payment(PaymentId, CustomerId),
}

impl Chart {
    /// Returns the largest value with its text.
    pub fn find_maximum(&self) -> Option<&(f64, String)> {
        self.series.iter().flat_map(|series| &series.values).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

fn format_duration(seconds: Option<i64>) -> String {
    seconds.map_or("none".to_owned(), |seconds| TimeDelta::seconds(seconds).format_long())
}

fn build_proportion_table(
    title: &'static str,
    proportions: &[Proportion],
    get_alerts: impl Fn(usize, &str) -> Option<(View, String)>,
) -> ReportTable {
    let build_row = |(index, proportion): (usize, &Proportion)| TableRow {
        cells: vec![proportion.name.clone(), proportion.format_ratio()],
        share: Some(proportion.count as f64 / proportion.total.max(1) as f64),
        target: get_alerts(index, &proportion.name).map(|(view, filter)| RowTarget::Alerts(view, filter)),
    };
    ReportTable { headings: vec![title, ""], rows: proportions.iter().enumerate().map(build_row).collect() }
}

impl Report {
    pub fn format_period(&self) -> String {
        match (self.period.0 == Period::ALL.0, self.period.1 == Period::ALL.1) {
            (true, true) => "all time".to_owned(),
            (true, false) => format!("until {}", self.period.1.format_date()),
            (false, true) => format!("since {}", self.period.0.format_date()),
            (false, false) => self.period.to_string(),
        }
    }

    pub fn list_headlines(&self) -> Vec<(&'static str, String)> {
        let mut headlines = vec![
            ("Open alerts", format_thousands(self.backlog)),
            ("Oldest", format_duration(self.oldest_seconds)),
            ("Closed", format_thousands(self.closed)),
            ("Median time to decision", format_duration(self.median_seconds_to_decision)),
            ("Nine in ten within", format_duration(self.p90_seconds_to_decision)),
        ];
        headlines.extend(
            (self.review_agreement.total > 0).then(|| ("Reviewers agree", self.review_agreement.format_ratio())),
        );
        headlines.extend((self.pending_reviews > 0).then(|| ("To review", format_thousands(self.pending_reviews))));
        headlines
    }

    fn format_money(&self, amount: Amount) -> String {
        Money::new(amount, self.fraud_value.currency).to_string()
    }

    fn build_trends_page(&self) -> Page {
        let (points, fraud, per_interval) = (&self.over_time, &self.fraud_value, self.intervals.format_length());
        let build_counts = |name, get_count: fn(&TrendPoint) -> u64, summary: u64| Series {
            name,
            summary: format_thousands(summary),
            values: points.iter().map(get_count).map(|count| (count as f64, format_thousands(count))).collect(),
        };
        let build_amounts = |name, get_amount: fn(&FraudAmounts) -> Amount| Series {
            name,
            summary: self.format_money(get_amount(&fraud.totals)),
            values: fraud
                .over_time
                .iter()
                .map(|point| get_amount(&point.amounts))
                .map(|amount| (amount.to_f64(), self.format_money(amount)))
                .collect(),
        };
        let medians = points.iter().map(|point| point.median_seconds_to_decision);
        let build_chart = |title, series| Chart { title, intervals: self.intervals, series };
        let charts = vec![
            build_chart(
                format!("Alerts per {per_interval}"),
                vec![
                    build_counts("in", |point| point.raised, points.iter().map(|point| point.raised).sum()),
                    build_counts("decided", |point| point.decided, self.closed),
                ],
            ),
            build_chart(
                "Backlog".to_owned(),
                vec![build_counts("open", |point| point.backlog, points.last().map_or(0, |point| point.backlog))],
            ),
            build_chart(
                "Time to decision".to_owned(),
                vec![Series {
                    name: "median",
                    summary: format_duration(self.median_seconds_to_decision),
                    values: medians.map(|seconds| (seconds.unwrap_or(0) as f64, format_duration(seconds))).collect(),
                }],
            ),
            Chart {
                title: format!("Fraud per {}", fraud.intervals.format_length()),
                intervals: fraud.intervals,
                series: vec![
                    build_amounts("stopped", |amounts| amounts.stopped),
                    build_amounts("lost", |amounts| amounts.lost),
                    build_amounts("missed", |amounts| amounts.missed),
                ],
            },
        ];
        let unvalued_text = (fraud.unvalued > 0).then(|| {
            format!(" The sums leave out {} without an amount or a rate.", format_count(fraud.unvalued, "fraud"))
        });
        let note =
            "Stopped: declined, cancelled, or a hold was sent. Lost: alerted, but paid. Missed: no alert, or closed as \
             genuine. Money that mules pass on counts once."
                .to_owned();
        Page { title: "Trends", charts, tables: Vec::new(), note: note + &unvalued_text.unwrap_or_default() }
    }

    /// Adds the period to `terms`, for the closed alerts.
    fn select_closed_alerts(&self, terms: String) -> RowTarget {
        let format_bound = |operator, at: Time, limit| (at != limit).then(|| format!("decided{operator}{at}"));
        let bounds =
            [format_bound(">=", self.period.0, Period::ALL.0), format_bound("<=", self.period.1, Period::ALL.1)];
        RowTarget::Alerts(View::Closed, join([terms].into_iter().chain(bounds.into_iter().flatten()), " "))
    }

    fn build_queue_page(&self) -> Page {
        let select_by_age = |index: usize, _: &str| {
            let lower = index.checked_sub(1).map(|previous| format!("age>={}h", AGE_BUCKETS[previous].1.as_hours()));
            let upper = (index + 1 < AGE_BUCKETS.len()).then(|| format!("age<{}h", AGE_BUCKETS[index].1.as_hours()));
            Some((View::Unclosed, join(lower.into_iter().chain(upper), " ")))
        };
        let tables = vec![
            build_proportion_table("Backlog by age", &self.backlog_by_age, select_by_age),
            build_proportion_table("Backlog by recommendation", &self.backlog_by_recommendation, |_, name| {
                Some((View::Unclosed, format!("rec:{name}")))
            }),
            build_proportion_table("Time to decision", &self.time_to_decision, |_, _| None),
            build_proportion_table("Missed deadlines", &self.missed_deadlines, |index, _| {
                (index == 0).then(|| (View::Unclosed, "overdue".to_owned()))
            }),
            build_proportion_table("Recommendations overruled", &self.overruled, |_, _| None),
        ];
        Page { title: "Queue", tables, ..Page::default() }
    }

    fn build_performance_page(
        &self,
        (title, heading, field): (&'static str, &'static str, &str),
        rows: &[Performance],
    ) -> Page {
        let is_by_analyst = field == "decided_by";
        let build_row = |row: &Performance| {
            let agreement = is_by_analyst
                .then(|| if row.reviewed > 0 { format!("{}/{}", row.agreed, row.reviewed) } else { "-".to_owned() });
            let [closed, fraud, overruled, reversed] =
                [row.closed, row.fraud, row.overruled, row.reversed].map(format_thousands);
            let term = format_term(field, &format!("={}", if row.name == NO_RULE { "" } else { &row.name }));
            TableRow {
                cells: [row.name.clone(), closed, fraud, format_share(row.precision), overruled, reversed]
                    .into_iter()
                    .chain(agreement)
                    .collect(),
                share: None,
                target: Some(self.select_closed_alerts(term)),
            }
        };
        let headings = [heading, "Closed", "Fraud", "Precision", "Overruled", "Reversed"]
            .into_iter()
            .chain(is_by_analyst.then_some("Agreed"));
        let precision_text = if is_by_analyst {
            "their fraud verdicts that stand"
        } else {
            "frauds, by the imported outcome or else the verdict"
        };
        Page {
            title,
            charts: Vec::new(),
            tables: vec![ReportTable { headings: headings.collect(), rows: rows.iter().map(build_row).collect() }],
            note: format!(
                "Precision: the share of {precision_text}. Reversed: undone, or contradicted by an imported outcome."
            ),
        }
    }

    fn build_entities_page(&self) -> Page {
        let rows = self.fraud_value.entities.iter().map(|row| TableRow {
            cells: vec![
                row.name.clone(),
                format_thousands(row.frauds),
                format_thousands(row.missed),
                self.format_money(row.value),
            ],
            share: None,
            target: Some(match row.unalerted_payment.clone() {
                Some((payment_id, customer_id)) => RowTarget::Payment(payment_id, customer_id),
                None => RowTarget::Alerts(View::All, format!("{} fraud:true", format_entity_term(&row.entity))),
            }),
        });
        let limit_text = (self.fraud_value.frauds > MAX_RANKED_FRAUDS)
            .then(|| format!(", among the latest {}", format_count(MAX_RANKED_FRAUDS, "fraud")));
        Page {
            title: "Entities",
            charts: Vec::new(),
            tables: vec![ReportTable { headings: vec!["Entity", "Frauds", "Missed", "Value"], rows: rows.collect() }],
            note: format!(
                "Those with the most known fraud{}. A missed fraud may have no alert.",
                limit_text.unwrap_or_default()
            ),
        }
    }

    pub fn build_pages(&self) -> Vec<Page> {
        vec![
            self.build_trends_page(),
            self.build_queue_page(),
            self.build_performance_page(("Analysts", "Analyst", "decided_by"), &self.by_analyst),
            self.build_performance_page(("Rules", "Rule", "rule"), &self.by_rule),
            self.build_performance_page(("Signals", "Signal", "signal"), &self.by_signal),
            self.build_entities_page(),
        ]
    }
}
