//! Prints each figure beside its limit, and remembers whether one was missed.

#[derive(Default)]
pub struct Figures {
    pub missed: bool,
}

impl Figures {
    pub fn show(&self, what: &str, value: f64) {
        println!("{what}: {value:.2}");
    }

    pub fn at_most(&mut self, what: &str, value: f64, limit: f64) {
        let met = value <= limit;
        self.missed |= !met;
        println!("{what}: {value:.2} (limit {limit}){}", if met { "" } else { "  MISSED" });
    }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) =
        values.into_iter().fold((0.0, 0.0), |(n, sum), value| (n + 1.0, sum + value));
    sum / count
}

/// `share` is 0.5 for the median, and 1 for the largest.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// One of [`crate::support::Node::usage`]'s sizes.
pub fn mebibytes(usage: &serde_json::Value, which: &str) -> f64 {
    usage[format!("{which}_kib")].as_f64().expect("the process is running") / 1024.0
}

/// The standard error of a median, from the quartiles, so that a few stalls don't swamp it.
pub fn median_error(values: impl Iterator<Item = f64> + Clone) -> f64 {
    // Both as in a normal distribution.
    const DEVIATIONS_BETWEEN_QUARTILES: f64 = 1.349;
    const MEDIAN_TO_MEAN_ERROR: f64 = 1.253;
    let spread = quantile(values.clone(), 0.75) - quantile(values.clone(), 0.25);
    MEDIAN_TO_MEAN_ERROR * spread / DEVIATIONS_BETWEEN_QUARTILES / (values.count() as f64).sqrt()
}
