//! Draws of the symbols' probabilities from their posterior.

use statrs::function::gamma::ln_gamma;

use super::Table;
use crate::emissions::{Conjugate, LogMarginal};
use crate::error::Result;
use crate::linalg::{add_to, log_sum_exp};
use crate::parameters::{Definition, LEAST_PROBABILITY, weak_concentration};
use crate::random::{Generator, log_gamma};
use crate::regression::{Coefficients, Sums};

/// A Dirichlet prior: flat but for the pseudo-count or, without one, worth two rows.
pub struct SymbolPrior;

/// Each state's counts of the symbols, and the prior's concentration.
fn counted(sums: &Sums, own: &Definition) -> (Vec<Vec<f64>>, f64) {
    let coefficients = Coefficients::new(own);
    let (table, (num_states, size, _)) = (Table::new(&coefficients), coefficients.shape);
    let extra = coefficients.pseudo_count;
    (
        (0..num_states).map(|state| table.counts_of(state, &sums.counts)).collect(),
        if extra > 0.0 { 1.0 + extra } else { weak_concentration(size) },
    )
}

impl Conjugate for SymbolPrior {
    fn draw(&self, sums: &Sums, generator: &mut Generator, next: &mut Definition) -> Result<()> {
        let (counts, prior) = counted(sums, next);
        for (biases, counts) in next["biases"].values.chunks_mut(counts[0].len()).zip(&counts) {
            for (bias, count) in biases.iter_mut().zip(counts).filter(|(own, _)| own.is_finite()) {
                *bias = log_gamma(count + prior, generator).max(LEAST_PROBABILITY.ln());
            }
            let total = log_sum_exp(biases);
            biases.iter_mut().for_each(|bias| *bias -= total);
        }
        Ok(())
    }

    fn log_marginal<'a>(
        &'a self,
        sums: &'a Sums,
        own: &Definition,
    ) -> Result<Option<LogMarginal<'a>>> {
        let (counts, prior) = counted(sums, own);
        let log_beta = move |states: &[usize]| {
            let mut pooled = vec![prior; counts[0].len()];
            states.iter().for_each(|&state| add_to(&mut pooled, &counts[state]));
            pooled.iter().map(|&count| ln_gamma(count)).sum::<f64>() - ln_gamma(pooled.iter().sum())
        };
        let (of_prior, has_zeros) =
            (log_beta(&[]), own["biases"].values.contains(&f64::NEG_INFINITY));
        Ok((!has_zeros).then(|| Box::new(move |states: &[usize]| log_beta(states) - of_prior) as _))
    }
}
