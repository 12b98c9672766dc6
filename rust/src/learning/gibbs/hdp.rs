//! The weak limit of the sticky hierarchical Dirichlet process (Fox, Sudderth, Jordan and Willsky, 2011).

use rand::RngExt;

use crate::linalg::log_sum_exp;
use crate::random::{Generator, log_gamma};

/// The states' shares are Dirichlet(`gamma` / K), and row j of the transitions is
/// Dirichlet(`alpha` shares), with `kappa` more at j.
#[derive(Clone, Copy)]
pub struct StickyHdp {
    pub alpha: f64,
    pub gamma: f64,
    pub kappa: f64,
}

impl StickyHdp {
    /// Those of every row of the transitions, end to end.
    pub fn concentrations(&self, shares: &[f64]) -> Vec<f64> {
        let entry =
            |from, to: usize| self.alpha * shares[to] + if from == to { self.kappa } else { 0.0 };
        (0..shares.len())
            .flat_map(|from| (0..shares.len()).map(move |to| entry(from, to)))
            .collect()
    }

    /// New shares given the counts of transitions, with their probabilities integrated out.
    ///
    /// In the Chinese restaurant franchise, each transition opens a table or joins one. Only the
    /// tables that `kappa` did not claim inform the shares.
    pub fn draw_shares(
        &self,
        shares: &[f64],
        counts: &[f64],
        generator: &mut Generator,
    ) -> Vec<f64> {
        let size = shares.len();
        let mut tables = vec![self.gamma / size as f64; size];
        for (entry, (&count, all)) in counts.iter().zip(self.concentrations(shares)).enumerate() {
            let own = self.alpha * shares[entry % size];
            let opens = |&seated: &usize| generator.random::<f64>() * (seated as f64 + all) <= own;
            tables[entry % size] += (0..count as usize).filter(opens).count() as f64;
        }
        let logs: Vec<f64> = tables.iter().map(|&count| log_gamma(count, generator)).collect();
        let total = log_sum_exp(&logs);
        logs.iter().map(|log| (log - total).exp()).collect()
    }
}
