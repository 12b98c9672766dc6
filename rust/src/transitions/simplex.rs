//! Rows of probabilities, with fixed entries and a Dirichlet prior.

use std::sync::Arc;

use statrs::function::gamma::ln_gamma;

use crate::inference::Pattern;
use crate::regression::{LEAST_PROBABILITY, NO_EVIDENCE};

pub struct Simplex {
    pub pattern: Arc<Pattern>,
    /// One for each entry of the pattern, like every slice below.
    fixed: Vec<bool>,
    /// The concentrations less one, or nothing.
    pseudo_counts: Vec<f64>,
    log_normalizer: f64,
}

impl Simplex {
    /// A concentration of zero leaves its entry out of the prior.
    pub fn new(pattern: Arc<Pattern>, fixed: Vec<bool>, concentrations: &[f64]) -> Self {
        let row_normalizer = |row| {
            let present = || concentrations[pattern.row(row)].iter().copied().filter(|&c| c > 0.0);
            ln_gamma(present().sum()) - present().map(ln_gamma).sum::<f64>()
        };
        let num_rows = if concentrations.is_empty() { 0 } else { pattern.num_rows() };
        let log_normalizer = (0..num_rows).map(row_normalizer).sum();
        let pseudo_counts = concentrations.iter().map(|c| (c - 1.0).max(0.0)).collect();
        Self { pattern, fixed, pseudo_counts, log_normalizer }
    }

    /// Shares out each row's free mass in proportion to `weights`.
    pub fn normalize(&self, current: &[f64], mut weights: Vec<f64>) -> Vec<f64> {
        for row in (0..self.pattern.num_rows()).map(|row| self.pattern.row(row)) {
            let (mut total, mut mass) = (0.0, 1.0);
            for entry in row.clone() {
                if self.fixed[entry] { mass -= current[entry] } else { total += weights[entry] }
            }
            for entry in row {
                let keep = self.fixed[entry] || total < NO_EVIDENCE;
                weights[entry] = if keep {
                    current[entry]
                } else {
                    (weights[entry] / total * mass).max(LEAST_PROBABILITY)
                };
            }
        }
        weights
    }

    pub fn floored(&self, values: &[f64], least: f64) -> Vec<f64> {
        let mut values = values.to_vec();
        for row in (0..self.pattern.num_rows()).map(|row| self.pattern.row(row)) {
            raise_to_floor(&mut values[row.clone()], |at| !self.fixed[row.start + at], least);
        }
        values
    }

    pub fn with_prior(&self, counts: &[f64]) -> Vec<f64> {
        let mut counts = counts.to_vec();
        crate::linalg::add_to(&mut counts, &self.pseudo_counts);
        counts
    }

    pub fn log_prior(&self, values: &[f64]) -> f64 {
        self.log_normalizer + weighted_log_sum(&self.pseudo_counts, values)
    }

    /// The derivative of `sum(counts * ln(values))` when each row is normalised afterwards.
    pub fn gradient(&self, values: &[f64], counts: &[f64]) -> Vec<f64> {
        let row_gradient = |row| {
            let total: f64 = counts[self.pattern.row(row)].iter().sum();
            self.pattern
                .row(row)
                .map(move |e| if values[e] > 0.0 { counts[e] / values[e] - total } else { 0.0 })
        };
        (0..self.pattern.num_rows()).flat_map(row_gradient).collect()
    }
}

/// Lifts the free probabilities of one row to `least`, at the cost of the others in proportion.
pub fn raise_to_floor(row: &mut [f64], is_free: impl Fn(usize) -> bool, least: f64) {
    let free: Vec<usize> = (0..row.len()).filter(|&entry| is_free(entry)).collect();
    let mass: f64 = free.iter().map(|&entry| row[entry]).sum();
    let least = least.min(mass / free.len() as f64);
    while free.iter().any(|&entry| row[entry] < least) {
        let above = || free.iter().map(|&entry| row[entry]).filter(|&p| p > least);
        let scale = (mass - least * (free.len() - above().count()) as f64) / above().sum::<f64>();
        for &entry in &free {
            row[entry] = if row[entry] > least { row[entry] * scale } else { least };
        }
    }
}

pub fn weighted_log_sum(weights: &[f64], values: &[f64]) -> f64 {
    weights
        .iter()
        .zip(values)
        .filter(|(weight, _)| **weight > 0.0)
        .map(|(w, value)| w * value.ln())
        .sum()
}
