//! Logistic regression with a Gaussian prior and bounds on each weight.

use rayon::prelude::*;

use super::trees::Sums;

/// Fixed, so that the order of additions does not depend on the number of threads.
const EXAMPLES_PER_TASK: usize = 8192;

/// The Gaussian prior and the bounds of one weight.
#[derive(Debug, Clone, Copy)]
pub struct Prior {
    pub mean: f64,
    pub std_dev: f64,
    pub lower_bound: f64,
    pub upper_bound: f64,
}

pub struct Example {
    /// The non-zero features as `(index, value)`, in ascending order of index.
    pub features: Vec<(u16, f32)>,
    /// The log-odds contribution of the terms that are not fitted.
    pub offset: f64,
    pub is_fraud: bool,
    /// Sample weight: the number of payments that this example represents.
    pub weight: f64,
}

impl Example {
    fn compute_log_odds(&self, weights: &[f64]) -> f64 {
        self.offset
            + self.features.iter().map(|&(index, value)| weights[usize::from(index)] * f64::from(value)).sum::<f64>()
    }
}

fn compute_loss(examples: &[Example], priors: &[Prior], weights: &[f64]) -> f64 {
    let compute_log_loss = |example: &Example| {
        let negative_margin =
            if example.is_fraud { -example.compute_log_odds(weights) } else { example.compute_log_odds(weights) };
        example.weight * (negative_margin.max(0.0) + (-negative_margin.abs()).exp().ln_1p())
    };
    let l2_penalty =
        priors.iter().zip(weights).map(|(prior, weight)| ((weight - prior.mean) / prior.std_dev).powi(2) / 2.0);
    let losses: Vec<f64> =
        examples.par_chunks(EXAMPLES_PER_TASK).map(|chunk| chunk.iter().map(compute_log_loss).sum()).collect();
    losses.iter().sum::<f64>() + l2_penalty.sum::<f64>()
}

/// Returns the gradient of the log loss, and the lower triangle of its Hessian.
fn sum_derivatives(examples: &[Example], weights: &[f64]) -> (Vec<f64>, Vec<Vec<f64>>) {
    let (mut gradient, mut hessian) = (vec![0.0; weights.len()], vec![vec![0.0; weights.len()]; weights.len()]);
    for example in examples {
        let sums = Sums::from_prediction(example.compute_log_odds(weights), example.is_fraud, example.weight);
        for (feature_index, &(row, value)) in example.features.iter().enumerate() {
            gradient[usize::from(row)] -= sums.residual * f64::from(value);
            let (row, scaled_value) = (&mut hessian[usize::from(row)], sums.variance * f64::from(value));
            (example.features[..=feature_index].iter())
                .for_each(|&(column, other_value)| row[usize::from(column)] += scaled_value * f64::from(other_value));
        }
    }
    (gradient, hessian)
}

/// Fits the weights by Newton's method, solving each bounded quadratic subproblem by coordinate descent.
pub fn fit_weights(examples: &[Example], priors: &[Prior]) -> Vec<f64> {
    let weight_count = priors.len();
    let mut weights: Vec<f64> = priors.iter().map(|prior| prior.mean).collect();
    let mut best_loss = compute_loss(examples, priors, &weights);
    for _ in 0..40 {
        let partial_sums: Vec<_> =
            examples.par_chunks(EXAMPLES_PER_TASK).map(|chunk| sum_derivatives(chunk, &weights)).collect();
        let mut gradient: Vec<f64> =
            priors.iter().zip(&weights).map(|(prior, weight)| (weight - prior.mean) / prior.std_dev.powi(2)).collect();
        let mut hessian = vec![vec![0.0; weight_count]; weight_count];
        for (partial_gradient, partial_hessian) in partial_sums {
            let terms = partial_gradient.iter().chain(partial_hessian.iter().flatten());
            gradient.iter_mut().chain(hessian.iter_mut().flatten()).zip(terms).for_each(|(sum, term)| *sum += term);
        }
        for row in 0..weight_count {
            hessian[row][row] += priors[row].std_dev.powi(-2);
            (0..row).for_each(|column| hessian[column][row] = hessian[row][column]);
        }
        let mut step = vec![0.0; weight_count];
        for index in (0..weight_count).cycle().take(weight_count * 1000) {
            let (prior, current_weight) = (priors[index], weights[index] + step[index]);
            let delta = (current_weight - gradient[index] / hessian[index][index])
                .clamp(prior.lower_bound, prior.upper_bound)
                - current_weight;
            step[index] += delta;
            gradient.iter_mut().zip(&hessian[index]).for_each(|(gradient, hessian)| *gradient += hessian * delta);
        }
        let apply_scaled_step = |halving_count| {
            weights
                .iter()
                .zip(&step)
                .map(|(weight, step)| weight + step * 0.5_f64.powi(halving_count))
                .collect::<Vec<f64>>()
        };
        let improvement = (0..12)
            .map(apply_scaled_step)
            .map(|candidate_weights| (compute_loss(examples, priors, &candidate_weights), candidate_weights))
            .find(|(candidate_loss, _)| *candidate_loss < best_loss - 1e-2);
        let Some(improvement) = improvement else { break };
        (best_loss, weights) = improvement;
    }
    weights
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recovers_generating_weights_and_respects_bounds() {
        let mut rng = fastrand::Rng::with_seed(9);
        let generate_example = |_| {
            let (a, b) = (rng.f32(), rng.f32());
            let is_fraud = rng.f32() < 1.0 / (1.0 + (2.0 - 3.0 * a + 2.0 * b).exp());
            Example { features: vec![(0, 1.0), (1, a), (2, b)], offset: 0.0, is_fraud, weight: 1.0 }
        };
        let examples: Vec<Example> = (0..8000).map(generate_example).collect();
        let unbounded = Prior { mean: 0.0, std_dev: 10.0, lower_bound: f64::MIN, upper_bound: f64::MAX };
        let weights = fit_weights(&examples, &[unbounded, unbounded, unbounded, Prior { mean: 0.7, ..unbounded }]);
        assert!(
            weights.iter().zip([-2.0, 3.0, -2.0, 0.7]).all(|(actual, expected)| (actual - expected).abs() < 0.25),
            "{weights:?}"
        );
        assert_eq!(fit_weights(&examples, &[unbounded, unbounded, Prior { lower_bound: 0.0, ..unbounded }])[2], 0.0);
    }
}
