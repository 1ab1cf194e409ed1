//! Measures of how well an order of payments puts the frauds first.

/// Labelled payments as `(rank, base_amount, is_fraud)` rows, in descending order of rank.
pub struct Ranking {
    pub name: String,
    rows: Vec<(f64, f64, bool)>,
}

impl Ranking {
    pub(super) fn new(name: &str, rows: impl Iterator<Item = (f64, f64, bool)>) -> Self {
        let mut rows = Vec::from_iter(rows);
        rows.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self { name: name.to_owned(), rows }
    }

    pub fn labelled_count(&self) -> usize {
        self.rows.len()
    }

    pub fn count_frauds(&self) -> usize {
        self.rows.iter().filter(|row| row.2).count()
    }

    /// Payments with equal rank form one step of the precision-recall curve.
    pub fn compute_average_precision(&self) -> f64 {
        let (mut row_count, mut true_positives, mut area) = (0.0, 0.0, 0.0);
        for tied_rows in self.rows.chunk_by(|a, b| a.0 == b.0) {
            let fraud_count = tied_rows.iter().filter(|row| row.2).count() as f64;
            (row_count, true_positives) = (row_count + tied_rows.len() as f64, true_positives + fraud_count);
            area += fraud_count * true_positives / row_count;
        }
        area / f64::max(true_positives, 1.0)
    }

    /// Returns the precision of the top `queue_size` rows, and their fraction of the total fraud amount.
    pub fn compute_precision_and_recall_at(&self, queue_size: usize) -> (f64, f64) {
        let sum_frauds = |rows: &[(f64, f64, bool)]| {
            rows.iter()
                .filter(|row| row.2)
                .fold((0.0, 0.0), |(fraud_count, base_amount), row| (fraud_count + 1.0, base_amount + row.1))
        };
        let top_rows = &self.rows[..queue_size.min(self.rows.len())];
        let ((fraud_count, base_amount), (_, total_fraud_amount)) = (sum_frauds(top_rows), sum_frauds(&self.rows));
        (fraud_count / top_rows.len().max(1) as f64, base_amount / f64::max(total_fraud_amount, f64::MIN_POSITIVE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn average_precision_treats_ties_as_one_step() {
        let ranking = Ranking {
            name: String::new(),
            rows: vec![(3.0, 30.0, true), (2.0, 5.0, false), (2.0, 10.0, true), (1.0, 5.0, false)],
        };
        assert!((ranking.compute_average_precision() - (1.0 + 2.0 / 3.0) / 2.0).abs() < 1e-12);
        assert_eq!(ranking.compute_precision_and_recall_at(2), (0.5, 0.75));
    }
}
