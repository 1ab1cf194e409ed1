//! Counts out of a total.

use serde::Serialize;

use crate::domain::text::format_thousands;
use crate::domain::time::TimeDelta;

pub(super) const AGE_BUCKETS: [(&str, TimeDelta); 5] = [
    ("under 1 hour", TimeDelta::hours(1)),
    ("1 to 8 hours", TimeDelta::hours(8)),
    ("8 to 24 hours", TimeDelta::days(1)),
    ("1 to 7 days", TimeDelta::days(7)),
    ("over 7 days", TimeDelta::days(1 << 20)),
];

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Proportion {
    pub name: String,
    pub count: u64,
    #[serde(rename = "of")]
    pub total: u64,
}

impl Proportion {
    pub(super) fn with_name(name: impl ToString) -> Self {
        Self { name: name.to_string(), ..Self::default() }
    }

    pub(super) fn record_sample(&mut self, is_match: bool) {
        self.count += u64::from(is_match);
        self.total += 1;
    }

    pub fn to_percent(&self) -> u64 {
        (self.count as f64 * 100.0 / self.total.max(1) as f64).round() as u64
    }

    pub fn format_ratio(&self) -> String {
        if self.total == 0 {
            "none".to_owned()
        } else {
            format!("{} of {} ({}%)", format_thousands(self.count), format_thousands(self.total), self.to_percent())
        }
    }
}

/// Returns the share of `ages` in each of `AGE_BUCKETS`.
pub(super) fn bucket_by_age(ages: impl ExactSizeIterator<Item = TimeDelta>) -> Vec<Proportion> {
    let mut proportions =
        AGE_BUCKETS.map(|(name, _)| Proportion { total: ages.len() as u64, ..Proportion::with_name(name) });
    for age in ages {
        proportions[AGE_BUCKETS.iter().position(|(_, limit)| age < *limit).unwrap_or(AGE_BUCKETS.len() - 1)].count += 1;
    }
    proportions.into()
}
