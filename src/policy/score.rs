//! The scorecard: computes points and a recommendation from facts.

use super::condition::{get_number_in_currency, is_conjunction_true, is_suppressed};
use super::facts::{FACTS_VERSION, Fact, Facts, Value};
use super::message_template::MessageTemplate;
use super::next_step::select_review_step;
use super::patterns::select_actions;
use super::rules::Rules;
use super::rules::SignalRule;
use super::table::TableCell;
use crate::domain::case::{Assessment, Recommendation, Signal};
use crate::domain::evidence::Evidence;
use crate::domain::money::Rates;

impl SignalRule {
    /// Returns the input to `scale`, 1 for a signal with fixed points, or `None` if the signal does not fire.
    pub fn evaluate_input(&self, facts: &Facts, rates: &Rates) -> Option<f64> {
        if !is_conjunction_true(&self.when, facts, rates) || is_suppressed(&self.unless, facts, rates) {
            return None;
        }
        self.fact.as_ref().map_or(Some(1.0), |fact| get_number_in_currency(facts, fact, self.currency, rates))
    }

    /// Returns `None` if the signal does not fire.
    pub fn compute_points(&self, facts: &Facts, rates: &Rates) -> Option<f64> {
        self.evaluate_input(facts, rates).map(|input| self.convert_input_to_points(input))
    }

    pub fn convert_input_to_points(&self, input: f64) -> f64 {
        self.scale.as_ref().map_or(self.points, |scale| scale.interpolate_points(input))
    }
}

/// Adds a tie-breaker on the amount that is much smaller than one point.
pub fn convert_points_to_rank(points: f64, facts: &Facts) -> f64 {
    points + 1e-4 * facts.get_number(Fact::Amount).map_or(0.0, |amount| amount.max(0.0).ln_1p())
}

pub fn round_to_score(points: f64) -> u8 {
    points.round().clamp(0.0, 100.0) as u8
}

/// What a case's points come from.
enum Source<'a> {
    Signal(&'a SignalRule),
    Table(TableCell<'a>),
    Base,
}

impl Rules {
    pub fn iter_table_cells<'a>(&'a self, facts: &Facts) -> impl Iterator<Item = TableCell<'a>> {
        self.tables.iter().filter_map(|table| table.find_cell(facts, &self.rates))
    }

    pub fn iter_fired_signals<'a>(&'a self, facts: &Facts) -> impl Iterator<Item = (&'a SignalRule, f64)> {
        self.signals.iter().filter_map(|signal| Some((signal, signal.compute_points(facts, &self.rates)?)))
    }

    pub fn get_threshold(&self, recommendation: Recommendation) -> f64 {
        match recommendation {
            Recommendation::Allow => f64::NEG_INFINITY,
            Recommendation::Review => self.thresholds.review.into(),
            Recommendation::Flag => self.thresholds.flag.into(),
        }
    }

    /// Sums `base_points` and the points of the tables.
    pub fn sum_table_points(&self, facts: &Facts) -> f64 {
        self.iter_table_cells(facts).fold(self.base_points, |sum, cell| sum + cell.points)
    }

    /// Adds `fired_signals` to `table_points`, with the threshold of any signal's `recommend` as a lower bound.
    pub fn add_signal_points<'a>(
        &self,
        table_points: f64,
        fired_signals: impl Iterator<Item = (&'a SignalRule, f64)>,
    ) -> f64 {
        let (sum, floor) = fired_signals.fold((table_points, f64::NEG_INFINITY), |(sum, floor), (signal, points)| {
            (sum + points, signal.recommend.map_or(floor, |minimum| floor.max(self.get_threshold(minimum))))
        });
        sum.max(floor)
    }

    pub fn compute_points(&self, facts: &Facts) -> f64 {
        self.add_signal_points(self.sum_table_points(facts), self.iter_fired_signals(facts))
    }

    pub fn compute_rank(&self, facts: &Facts) -> f64 {
        convert_points_to_rank(self.compute_points(facts), facts)
    }

    pub fn compute_score(&self, facts: &Facts) -> u8 {
        round_to_score(self.compute_points(facts))
    }

    /// True if the score reaches the screening or FLAG threshold, or a signal with `recommend` fires.
    pub fn should_raise_alert(&self, facts: &Facts) -> bool {
        let mut forcing_signals = self.signals.iter().filter(|signal| signal.recommend.is_some());
        self.compute_score(facts) >= self.screening.min_score.min(self.thresholds.flag)
            || forcing_signals.any(|signal| signal.evaluate_input(facts, &self.rates).is_some())
    }

    /// True if, because of a missing exchange rate, the payment has neither a usual amount nor a percentile.
    pub fn is_missing_comparison_rate(&self, evidence: &Evidence) -> bool {
        let has_baseline = evidence.get_usual_amount().is_some() || evidence.amount_percentile.is_some();
        let has_no_rate = evidence.case.details.currency.is_some_and(|currency| !self.rates.0.contains_key(&currency));
        has_no_rate && !has_baseline && evidence.history.unconverted_count > 0
    }

    /// Returns the recommendation for the score alone, ignoring ALLOW blockers.
    pub fn get_score_band(&self, facts: &Facts) -> Recommendation {
        match self.compute_score(facts) {
            score if score >= self.thresholds.flag => Recommendation::Flag,
            score if score >= self.thresholds.review => Recommendation::Review,
            _ => Recommendation::Allow,
        }
    }

    /// Returns the reasons that block ALLOW regardless of the score.
    pub fn list_allow_blockers(&self, evidence: &Evidence, facts: &Facts) -> Vec<String> {
        let unmet_requirements = self.allow_requirements.iter().filter(|requirement| {
            let is_waived = matches!(
                facts.get_named_value(&requirement.condition.fact),
                Value::NotApplicable(_) | Value::NotSupplied(_)
            );
            !is_waived && requirement.condition.evaluate(facts, &self.rates) != Some(true)
        });
        let mut blockers = evidence.adverse_records.list_reasons();
        blockers.extend(unmet_requirements.map(|requirement| requirement.text.clone()));
        // A signal with `recommend` that cannot be evaluated because of a missing exchange rate might have fired.
        let unevaluated_signals = self.signals.iter().filter(|signal| signal.recommend.is_some()).filter(|signal| {
            let evaluate_conditions =
                || signal.when.iter().map(|condition| (condition, condition.evaluate(facts, &self.rates)));
            evaluate_conditions().all(|(condition, result)| result.unwrap_or(condition.get_currency().is_some()))
                && evaluate_conditions().any(|(_, result)| result.is_none())
        });
        blockers.extend(
            unevaluated_signals
                .map(|signal| format!("the rule {} needs a currency rate that the policy lacks", signal.id)),
        );
        if evidence.case.has_customer_mismatch {
            blockers.push("the alert names another customer's transaction".to_owned());
        }
        blockers.extend(
            evidence
                .post_alert_activity
                .flagged_payment
                .iter()
                .map(|payment| format!("a later payment, {}, would be flagged", payment.txn_id)),
        );
        blockers
    }

    pub fn recommend(&self, evidence: &Evidence, facts: &Facts) -> Recommendation {
        match self.get_score_band(facts) {
            Recommendation::Allow if !self.list_allow_blockers(evidence, facts).is_empty() => Recommendation::Review,
            band => band,
        }
    }

    pub fn assess(&self, evidence: &Evidence) -> Assessment {
        self.assess_with_version(evidence, FACTS_VERSION)
    }

    /// Assesses `evidence` with the semantics of `facts_version`, for replaying stored revisions.
    pub fn assess_with_version(&self, evidence: &Evidence, facts_version: u32) -> Assessment {
        let mut facts = Facts::from_evidence(evidence);
        facts.version = facts_version;
        let mut fired_signals: Vec<_> = self.iter_fired_signals(&facts).collect();
        fired_signals.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (band, recommendation) = (self.get_score_band(&facts), self.recommend(evidence, &facts));
        let pattern = self.select_pattern(&fired_signals, &facts).filter(|_| band != Recommendation::Allow);
        let warnings = (fired_signals.iter())
            .filter(|(signal, points)| *points >= 0.5 || signal.is_warning_only() && facts_version > 1)
            .filter_map(|(signal, _)| signal.warning.as_ref());
        let review_step =
            (recommendation == Recommendation::Review).then(|| select_review_step(evidence, band != recommendation));
        let next_steps: Vec<String> = warnings
            .map(|warning| warning.render(&facts))
            .chain(pattern.map(|pattern| pattern.next_step.as_str()).or(review_step).map(str::to_owned))
            .collect();
        Assessment {
            score: self.compute_score(&facts),
            rank: self.compute_rank(&facts),
            recommendation,
            actions: if band == Recommendation::Flag {
                select_actions(evidence, &fired_signals, pattern)
            } else {
                Vec::new()
            },
            signals: self.build_signals(&fired_signals, &facts),
            pattern: pattern.map(|pattern| pattern.name.clone()),
            next_step: (!next_steps.is_empty()).then(|| next_steps.join(" ")),
            allow_blockers: if band == recommendation {
                Vec::new()
            } else {
                self.list_allow_blockers(evidence, &facts)
            },
        }
    }

    /// Rounds points by the largest remainder method so that they sum to the score. Clamping to 0..=100 adds a `_cap`
    /// or `_floor` signal.
    fn build_signals(&self, fired_signals: &[(&SignalRule, f64)], facts: &Facts) -> Vec<Signal> {
        let mut exact_points: Vec<(Source, f64)> =
            fired_signals.iter().map(|&(signal, points)| (Source::Signal(signal), points)).collect();
        exact_points.extend(self.iter_table_cells(facts).map(|cell| (Source::Table(cell), cell.points)));
        exact_points.push((Source::Base, self.base_points));
        let sum = exact_points.iter().map(|(_, points)| points).sum::<f64>().round() as i32;
        let mut integer_points: Vec<i32> = exact_points.iter().map(|(_, points)| points.floor() as i32).collect();
        let mut indices_by_remainder: Vec<usize> = (0..exact_points.len()).collect();
        indices_by_remainder
            .sort_by(|&a, &b| exact_points[b].1.rem_euclid(1.0).total_cmp(&exact_points[a].1.rem_euclid(1.0)));
        let round_up_count = usize::try_from(sum - integer_points.iter().sum::<i32>()).unwrap_or(0);
        indices_by_remainder.into_iter().take(round_up_count).for_each(|index| integer_points[index] += 1);

        let build_signal =
            |id: &str, points, text: String| Signal { id: id.to_owned(), points, text, has_attribute_value: false };
        let is_private = |text: &MessageTemplate| text.iter_facts().any(|fact| facts.is_private(fact));
        let mut signals: Vec<Signal> = (exact_points.iter().zip(integer_points))
            .filter(|((source, _), points)| {
                *points != 0 || matches!(source, Source::Signal(signal) if signal.recommend.is_some())
            })
            .map(|((source, _), points)| match source {
                Source::Signal(signal) => Signal {
                    has_attribute_value: is_private(&signal.text),
                    ..build_signal(&signal.id, points, signal.text.render(facts))
                },
                Source::Table(cell) => Signal {
                    has_attribute_value: cell.table.text.iter().any(is_private),
                    ..build_signal(&cell.table.id, points, cell.format_sentence(facts))
                },
                Source::Base => build_signal("_base", points, "every payment starts here".to_owned()),
            })
            .collect();
        let score = i32::from(self.compute_score(facts));
        let forcing_signal = signals.iter_mut().find(|entry| {
            let is_threshold_equal_to_score =
                |min_recommendation| self.get_threshold(min_recommendation) as i32 == score;
            score > sum
                && fired_signals.iter().any(|(signal, _)| {
                    signal.id == entry.id && signal.recommend.is_some_and(is_threshold_equal_to_score)
                })
        });
        match forcing_signal {
            Some(forcing_entry) => forcing_entry.points += score - sum,
            None if score < sum => signals.push(build_signal("_cap", score - sum, "the score stops at 100".to_owned())),
            None if score > sum => signals.push(build_signal("_floor", score - sum, "the score stops at 0".to_owned())),
            None => {}
        }
        signals.sort_by_key(|entry| (entry.id.starts_with('_'), std::cmp::Reverse(entry.points)));
        signals
    }
}
