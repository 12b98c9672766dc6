//! Rows of probabilities, with fixed entries and a Dirichlet prior.

use std::ops::Range;

use statrs::function::gamma::ln_gamma;

use super::{LEAST_PROBABILITY, Layout, NO_WEIGHT, Parameter};
use crate::random::{Generator, log_gamma};

/// Drawn probabilities stay above this share of their row's highest, so that the recursions keep
/// to their quick path.
const LEAST_DRAWN: f64 = 1e-40;

/// That of a Dirichlet prior on so many outcomes that is worth two rows.
pub fn weak_concentration(num_outcomes: usize) -> f64 {
    2.0 / num_outcomes as f64
}

impl Layout {
    /// The entries of each row of probabilities.
    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        let pattern = self.pattern.as_ref().expect("only probabilities have rows");
        (0..pattern.num_rows()).map(|row| pattern.row(row))
    }

    /// Those of its Dirichlet prior or, if it has none, of a weak one.
    pub fn prior_concentrations(&self) -> Vec<f64> {
        if !self.concentrations.is_empty() {
            return self.concentrations.clone();
        }
        self.rows().flat_map(|row| vec![weak_concentration(row.len()); row.len()]).collect()
    }

    pub(super) fn dirichlet_normalizer(&self) -> f64 {
        let of_row = |row: &[f64]| {
            ln_gamma(row.iter().sum()) - row.iter().map(|&each| ln_gamma(each)).sum::<f64>()
        };
        self.rows().filter_map(|row| self.concentrations.get(row)).map(of_row).sum()
    }
}

impl Parameter {
    /// Shares out each row's free mass in proportion to `weights`.
    pub(super) fn normalized(&self, mut weights: Vec<f64>) -> Vec<f64> {
        for row in self.rows() {
            let (mut total, mut mass) = (0.0, 1.0);
            for entry in row.clone() {
                if self.fixed[entry] { mass -= self.values[entry] } else { total += weights[entry] }
            }
            for entry in row {
                weights[entry] = if self.fixed[entry] || total < NO_WEIGHT {
                    self.values[entry]
                } else {
                    (weights[entry] / total * mass).max(LEAST_PROBABILITY)
                };
            }
        }
        weights
    }

    /// The M-step of probabilities, from each entry's expected count.
    pub fn fit_counts(&mut self, mut counts: Vec<f64>) {
        counts.iter_mut().zip(&self.concentrations).for_each(|(count, own)| *count += own - 1.0);
        self.values = self.normalized(counts);
    }

    /// Draws the free entries of each row.
    pub fn draw_dirichlet(&mut self, concentrations: &[f64], generator: &mut Generator) {
        let mut weights = vec![f64::MIN; concentrations.len()];
        for row in self.rows() {
            for entry in row.clone().filter(|&entry| !self.fixed[entry]) {
                weights[entry] = log_gamma(concentrations[entry], generator);
            }
            let top = weights[row.clone()].iter().copied().fold(f64::MIN, f64::max);
            weights[row].iter_mut().for_each(|log| *log = (*log - top).exp().max(LEAST_DRAWN));
        }
        self.values = self.normalized(weights);
    }

    pub(super) fn dirichlet_log_density(&self) -> f64 {
        let terms = self.concentrations.iter().zip(&self.values);
        self.log_normalizer + terms.map(|(own, value)| (own - 1.0) * value.ln()).sum::<f64>()
    }

    /// The derivative of `sum(counts * ln(values))` when each row is normalised afterwards.
    pub fn gradient_of_counts(&self, counts: &[f64]) -> Vec<f64> {
        let of_row = |row: Range<usize>| {
            let total: f64 = counts[row.clone()].iter().sum();
            row.map(move |entry| counts[entry] / self.values[entry] - total)
        };
        self.rows().flat_map(of_row).collect()
    }
}

/// `sum(weights * ln(values))`, where a weight of zero silences its value.
pub fn weighted_log_sum(weights: &[f64], values: &[f64]) -> f64 {
    let present = weights.iter().zip(values).filter(|(weight, _)| **weight > 0.0);
    present.map(|(weight, value)| weight * value.ln()).sum()
}
