//! Draws of Poisson rates and Bernoulli probabilities from their posteriors.

use statrs::function::beta::ln_beta;
use statrs::function::gamma::ln_gamma;

use crate::emissions::{Conjugate, LogMarginal};
use crate::error::Result;
use crate::parameters::{Definition, Link};
use crate::random::{Generator, gamma, log_gamma};
use crate::regression::Sums;

/// Flat in the probability or, up to the highest state's, in the rate; and the part's pseudo-count.
pub struct CellPrior {
    /// For each output, the rows with no event that the prior on a rate is worth.
    exposures: Vec<f64>,
}

impl CellPrior {
    pub fn new(sums: &Sums, num_outputs: usize) -> Self {
        let exposure = |output: usize| {
            let cells = sums.counts.iter().zip(&sums.totals).skip(output).step_by(num_outputs);
            cells
                .map(|(rows, events)| rows / (events + 1.0))
                .filter(|&x| x > 0.0)
                .fold(1.0, f64::min)
        };
        Self { exposures: (0..num_outputs).map(exposure).collect() }
    }
}

impl Conjugate for CellPrior {
    fn draw(&self, sums: &Sums, generator: &mut Generator, next: &mut Definition) -> Result<()> {
        let (is_rate, biases) = (next.link() == Some(Link::Rate), next["biases"].layout.clone());
        let mut pooled = [
            sums.counts.clone(),
            sums.totals.clone(),
            vec![next.pseudo_count(); sums.counts.len()],
        ];
        pooled.iter_mut().for_each(|values| biases.ties.pool(values));
        let values = &mut next["biases"].values;
        for (cell, leader) in biases.leaders.iter().enumerate() {
            let [rows, events, pseudo_count] = [0, 1, 2].map(|at| pooled[at][cell]);
            values[cell] = match *leader {
                None => values[cell],
                Some(leader) if leader < cell => values[leader],
                Some(_) if is_rate => {
                    // The pseudo-count's factor (1 + rate)^(-2 s) is a mixture of exponentials.
                    let mixed = gamma(2.0 * pseudo_count, generator) / (1.0 + values[cell].exp());
                    let exposure = rows + mixed + self.exposures[cell % self.exposures.len()];
                    log_gamma(1.0 + events + pseudo_count, generator) - exposure.ln()
                }
                Some(_) => {
                    log_gamma(1.0 + events + pseudo_count, generator)
                        - log_gamma(1.0 + rows - events + pseudo_count, generator)
                }
            };
        }
        Ok(())
    }

    fn log_marginal<'a>(
        &'a self,
        sums: &'a Sums,
        own: &Definition,
    ) -> Result<Option<LogMarginal<'a>>> {
        let (is_rate, size) = (own.link() == Some(Link::Rate), self.exposures.len());
        let of_states = move |states: &[usize]| {
            let of_output = |(output, exposure): (usize, &f64)| {
                let [rows, events] = [&sums.counts, &sums.totals]
                    .map(|cells| states.iter().map(|k| cells[k * size + output]).sum::<f64>());
                if is_rate {
                    ln_gamma(1.0 + events) - (1.0 + events) * (rows + exposure).ln() + exposure.ln()
                } else {
                    ln_beta(1.0 + events, 1.0 + rows - events)
                }
            };
            self.exposures.iter().enumerate().map(of_output).sum()
        };
        Ok((!own["biases"].fixed.contains(&true)).then(|| Box::new(of_states) as _))
    }
}
