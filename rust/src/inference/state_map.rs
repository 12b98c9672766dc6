//! The map from the states of a chain down to those of its model.

use crate::error::{Error, Result};
use crate::simd::*;

/// The model state that each chain state stands for.
///
/// A semi-Markov chain has a state for each model state and age, and Hamilton's has one for each
/// run of recent model states.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateMap {
    model_states: Vec<usize>,
    num_model_states: usize,
    shares_densities: bool,
}

impl StateMap {
    /// Chain states take the densities of their model state. Every model state needs a chain state.
    pub fn new(model_states: Vec<usize>) -> Result<Self> {
        let mut used = model_states.clone();
        used.sort_unstable();
        used.dedup();
        if used.last().is_none_or(|&last| last != used.len() - 1) {
            return Err(Error::Invalid("every model state needs a state of the chain".into()));
        }
        Ok(Self { model_states, num_model_states: used.len(), shares_densities: true })
    }

    /// For a chain that supplies densities, and collects statistics, for each chain state.
    pub fn with_chain_densities(self) -> Self {
        Self { shares_densities: false, ..self }
    }

    /// The model state of a chain state.
    #[inline(always)]
    pub fn of(&self, chain_state: usize) -> usize {
        self.model_states[chain_state]
    }

    pub fn num_chain_states(&self) -> usize {
        self.model_states.len()
    }

    pub fn num_model_states(&self) -> usize {
        self.num_model_states
    }

    /// Whether the emitting states are the model's, and not the chain's.
    pub fn shares_densities(&self) -> bool {
        self.shares_densities
    }

    pub fn num_emitting_states(&self) -> usize {
        if self.shares_densities { self.num_model_states } else { self.num_chain_states() }
    }

    /// The model state of an emitting state.
    #[inline(always)]
    pub fn of_emitting(&self, state: usize) -> usize {
        if self.shares_densities { state } else { self.of(state) }
    }

    /// Sums numbers for the chain states into numbers for the model's.
    pub fn sum_up(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.num_model_states];
        self.model_states.iter().zip(values).for_each(|(&state, value)| sums[state] += value);
        sums
    }

    /// Copies `len` steps of each model state's column to those of its chain states.
    pub(super) fn expand(&self, columns: &[Lanes], len: usize, out: &mut [Lanes]) {
        for (out, &state) in out.chunks_mut(STRIDE).zip(&self.model_states) {
            out[..len].copy_from_slice(&columns[state * STRIDE..][..len]);
        }
    }

    /// Sums rows of probabilities of chain states into rows of model states.
    pub(super) fn collapse(&self, rows: &[Lanes]) -> Scratch<Lanes> {
        let (from, to) = (self.num_chain_states(), self.num_model_states);
        let mut sums = zeroed::<Lanes>(rows.len() / from * to);
        vectorized!(|s| for (sums, row) in sums.chunks_mut(to).zip(rows.chunks(from)) {
            for (probability, &state) in row.iter().zip(&self.model_states) {
                sums[state].add(probability.load(s));
            }
            // Rounding may lift a certain state just past 1.
            for sum in sums {
                sum.store(sum.load(s).min(1.0));
            }
        });
        sums
    }
}
