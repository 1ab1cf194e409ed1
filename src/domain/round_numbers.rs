//! Finds numbers that are easy to read, for thresholds that code writes.

/// Returns the number in `low < x <= high` that has the fewest digits, or `high` if there is none.
pub fn find_roundest_number(low: f64, high: f64) -> f64 {
    if low < 0.0 && high >= 0.0 {
        return 0.0;
    }
    let top_exponent = low.abs().max(high.abs()).max(f64::MIN_POSITIVE).log10().floor() as i32;
    let round_down = |(exponent, multiple): (i32, f64)| {
        // The tolerance absorbs the error of a value that was stored as an `f32`.
        let count = ((high + high.abs() * 1e-7) / (multiple * 10_f64.powi(exponent))).floor();
        format!("{}e{exponent}", count * multiple).parse::<f64>().ok()
    };
    let steps = (top_exponent - 6..=top_exponent).rev().flat_map(|exponent| [(exponent, 5.0), (exponent, 1.0)]);
    steps.filter_map(round_down).find(|number| *number as f32 > low as f32).unwrap_or(high)
}

#[cfg(test)]
#[test]
fn finds_the_number_with_the_fewest_digits() {
    for (low, high, expected) in
        [(219.98, 220.4, 220.0), (0.0, 1.0, 1.0), (-3.0, 8.0, 0.0), (99.91, 99.97, 99.95), (-74.3, -73.9, -74.0)]
    {
        assert_eq!(find_roundest_number(low, high), expected);
    }
    assert_eq!(find_roundest_number(0.69, 0.7_f32.into()), 0.7);
}
