//! Computes the report's figures, in one pass over the closed alerts.

use anyhow::Result;
use serde::Serialize;

use super::drift::{PrecisionDrift, list_fact_warnings};
use super::fraud_value::FraudValue;
use super::performance::{Performance, PerformanceTally};
use super::proportion::{Proportion, bucket_by_age};
use super::trend::{Intervals, TrendPoint, compute_trend, select_percentile};
use crate::analytics::outcomes::Period;
use crate::domain::case::Recommendation;
use crate::domain::time::{Time, TimeDelta};
use crate::storage::{AccessMode, ClosedCase, ReadTransaction, Storage};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    pub at: Time,
    #[serde(skip)]
    pub period: Period,
    pub backlog: u64,
    pub oldest_seconds: Option<i64>,
    pub backlog_by_age: Vec<Proportion>,
    pub backlog_by_recommendation: Vec<Proportion>,
    /// Alerts closed in the period.
    pub closed: u64,
    pub median_seconds_to_decision: Option<i64>,
    pub p90_seconds_to_decision: Option<i64>,
    pub time_to_decision: Vec<Proportion>,
    pub missed_deadlines: Vec<Proportion>,
    /// Per rule: alerts closed as genuine, as a proportion of those closed as genuine or fraud.
    pub false_positives_by_rule: Vec<Proportion>,
    /// Alerts closed with a verdict or actions that differ from the recommendation.
    pub overruled: Vec<Proportion>,
    #[serde(skip)]
    pub intervals: Intervals,
    pub over_time: Vec<TrendPoint>,
    pub fraud_value: FraudValue,
    pub by_analyst: Vec<Performance>,
    pub by_rule: Vec<Performance>,
    pub by_signal: Vec<Performance>,
    /// The reviewed decisions that the second person agreed with.
    pub review_agreement: Proportion,
    pub pending_reviews: usize,
    pub warnings: Vec<String>,
}

fn to_seconds(duration: TimeDelta) -> i64 {
    duration.as_micros().max(0) / 1_000_000
}

struct CaseTally {
    period: Period,
    /// Also has the alerts that were closed after the period, since they were open during it.
    raised_times: Vec<Time>,
    decided_times: Vec<Time>,
    decision_seconds: Vec<i64>,
    late: Proportion,
    overruled: [Proportion; 2],
    performance: PerformanceTally,
}

impl CaseTally {
    fn add_case(&mut self, case: &ClosedCase) {
        if case.decided_at >= self.period.0 {
            self.raised_times.push(case.raised_at.min(case.decided_at));
        }
        if !(self.period.0..=self.period.1).contains(&case.decided_at) {
            return;
        }
        self.decided_times.push(case.decided_at);
        self.decision_seconds.push(to_seconds(case.decided_at - case.raised_at));
        self.late.record_sample(case.decided_at > case.deadline);
        if let Some(is_overruled) = case.is_overruled {
            self.overruled[usize::from(case.recommendation == Recommendation::Allow)].record_sample(is_overruled);
        }
        self.performance.add_case(case);
    }
}

fn list_false_positives(by_rule: &[Performance]) -> Vec<Proportion> {
    let to_proportion = |rule: &Performance| Proportion {
        name: rule.name.clone(),
        count: rule.genuine,
        total: rule.genuine + rule.fraud,
    };
    let mut proportions = Vec::from_iter(by_rule.iter().map(to_proportion).filter(|proportion| proportion.total > 0));
    proportions.sort_by(|a, b| b.count.cmp(&a.count).then(a.name.cmp(&b.name)));
    proportions
}

impl Report {
    /// Computes the backlog as of `now`, the decisions made in `period`, and the frauds paid in it.
    pub fn compute(storage: &Storage, period: Period, now: Time) -> Result<Self> {
        let compute_payment_figures = |db: &ReadTransaction| {
            let policy = db.policies().get_current()?;
            let fraud_value = FraudValue::compute(db, period.to_range(), &policy.rules.rates)?;
            Ok((fraud_value, list_fact_warnings(db, &policy, period.1.min(now))?))
        };
        // These figures are independent of the others, so they can come from a second connection and snapshot.
        let database = storage.database();
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| database.open(AccessMode::Read)?.read(compute_payment_figures));
            let join_thread = || thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
            storage.read(|db| Self::compute_from_alerts(db, period, now, join_thread))
        })
    }

    fn compute_from_alerts(
        db: &ReadTransaction,
        period: Period,
        now: Time,
        wait_for_payment_figures: impl FnOnce() -> Result<(FraudValue, Vec<String>)>,
    ) -> Result<Self> {
        let open_alerts = db.report().list_open_alerts()?;
        let mut by_recommendation =
            [Recommendation::Flag, Recommendation::Review, Recommendation::Allow].map(Proportion::with_name);
        let mut overdue = Proportion::with_name("open and overdue");
        for (_, deadline, recommendation) in &open_alerts {
            let name = recommendation.map(Recommendation::name);
            by_recommendation
                .iter_mut()
                .for_each(|proportion| proportion.record_sample(name == Some(&proportion.name)));
            overdue.record_sample(*deadline < now);
        }
        let mut tally = CaseTally {
            period,
            raised_times: open_alerts.iter().map(|(raised_at, ..)| now.min(*raised_at)).collect(),
            decided_times: Vec::new(),
            decision_seconds: Vec::new(),
            late: Proportion::with_name("closed after the deadline"),
            overruled: [Recommendation::Flag, Recommendation::Allow].map(Proportion::with_name),
            performance: PerformanceTally::default(),
        };
        let last_decided_at = db.report().find_last_decision_time(period.1)?;
        let mut precision_drift = PrecisionDrift::new(last_decided_at.unwrap_or(now));
        db.report().for_each_closed_case(period.0.min(precision_drift.get_start()), |case| {
            precision_drift.add_case(&case);
            tally.add_case(&case);
        })?;
        db.report()
            .list_undone_decisions(period.to_range())?
            .iter()
            .for_each(|decision| tally.performance.add_undone_decision(decision));
        let (mut reviews, mut review_agreement) = (db.reviews().list_reviews()?, Proportion::with_name("agreed"));
        reviews.retain(|review| (period.0..=period.1).contains(&review.decided_at));
        for review in &reviews {
            review.agrees.into_iter().for_each(|agrees| review_agreement.record_sample(agrees));
            tally.performance.add_review(review);
        }
        let CaseTally { raised_times, decided_times, mut decision_seconds, late, overruled, performance, .. } = tally;
        let end = period.1.min(last_decided_at.map_or(now, |at| at.max(now)));
        let (intervals, over_time) =
            compute_trend((period.0, end), &raised_times, (&decided_times, &mut decision_seconds));
        let [by_analyst, by_rule, by_signal] = performance.finish();
        let ages = open_alerts.iter().map(|(raised_at, ..)| now - *raised_at);
        let (fraud_value, fact_warnings) = wait_for_payment_figures()?;
        Ok(Self {
            at: now,
            period,
            backlog: open_alerts.len() as u64,
            oldest_seconds: ages.clone().max().map(to_seconds),
            backlog_by_age: bucket_by_age(ages),
            backlog_by_recommendation: by_recommendation.into(),
            closed: decided_times.len() as u64,
            median_seconds_to_decision: select_percentile(&mut decision_seconds, 50),
            p90_seconds_to_decision: select_percentile(&mut decision_seconds, 90),
            time_to_decision: bucket_by_age(decision_seconds.into_iter().map(TimeDelta::seconds)),
            missed_deadlines: vec![overdue, late],
            false_positives_by_rule: list_false_positives(&by_rule),
            overruled: overruled.into(),
            intervals,
            over_time,
            fraud_value,
            by_analyst,
            by_rule,
            by_signal,
            pending_reviews: reviews.len() - review_agreement.total as usize,
            review_agreement,
            warnings: precision_drift.format_warning().into_iter().chain(fact_warnings).collect(),
        })
    }
}
