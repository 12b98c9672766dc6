//! The chain of runs of recent states, for emissions that depend on earlier states too.

use super::Transitions;
use super::expansion::{Expansion, sparse_matrix};
use crate::error::{Error, Result};
use crate::inference::{Matrix, StateMap};

/// Each run has a regression and moments of its own.
const MOST_RUNS: usize = 1 << 16;
/// Transitions that vary take a dense matrix for each step.
const MOST_VARYING_RUNS: usize = 256;

/// A run's number has its latest state as the lowest digit, and then each step's difference to the
/// state before. So runs `0..num_states` are those that stay in one state throughout.
#[derive(Clone, Copy)]
pub struct Runs {
    pub num_states: usize,
    pub num_lags: usize,
    pub count: usize,
}

fn too_many(num_states: usize, num_lags: usize, limit: &str) -> Error {
    Error::Invalid(format!(
        "the mean-adjusted form tracks every run of L + 1 states, which for {num_states} states \
         and {num_lags} lags is beyond the limit of {limit}; use fewer, or lag_form=\"intercept\""
    ))
}

impl Runs {
    pub fn new(num_states: usize, num_lags: usize) -> Result<Self> {
        let count = num_states.checked_pow(num_lags as u32 + 1).filter(|&own| own <= MOST_RUNS);
        let refusal = || too_many(num_states, num_lags, &format!("{MOST_RUNS} runs"));
        Ok(Self { num_states, num_lags, count: count.ok_or_else(refusal)? })
    }

    /// The states of a run, from the latest back. They repeat beyond its length.
    pub fn states(self, run: usize) -> impl Iterator<Item = usize> {
        let size = self.num_states;
        let back =
            move |&(state, rest): &(usize, usize)| Some(((state + rest) % size, rest / size));
        std::iter::successors(Some((run % size, run / size)), back).map(|(state, _)| state)
    }

    /// The run that a step into `state` makes of this one.
    #[inline]
    pub fn successor(self, run: usize, state: usize) -> usize {
        let size = self.num_states;
        (state + size * ((run + size - state) % size + run / size * size)) % self.count
    }

    /// The origin and the destination of each step within a run, from the latest back.
    pub(super) fn steps(self, run: usize) -> impl Iterator<Item = (usize, usize)> {
        self.states(run).skip(1).zip(self.states(run)).take(self.num_lags)
    }

    /// Each run's long-run share among those that end in the same state.
    fn long_run_shares(self, matrix: &Matrix, stationary: &[f64]) -> Vec<f64> {
        let dense = matrix.to_dense();
        let backward = |(from, to): (usize, usize)| match stationary[to] {
            0.0 => 0.0,
            share => stationary[from] * dense[[from, to]] / share,
        };
        (0..self.count).map(|run| self.steps(run).map(backward).product()).collect()
    }

    /// The states before a sequence follow from a `stationary` distribution, or else are its first.
    pub(super) fn expand(
        self,
        transitions: &dyn Transitions,
        stationary: Option<&[f64]>,
    ) -> Result<Expansion> {
        let (size, count) = (self.num_states, self.count);
        if transitions.matrix().is_none() && count > MOST_VARYING_RUNS {
            let limit = format!("{MOST_VARYING_RUNS} runs under transitions that vary");
            return Err(too_many(size, self.num_lags, &limit));
        }
        let matrix = transitions.matrix().map(|own| {
            sparse_matrix(count, |run, row| {
                let entries = own.pattern.row(run % size);
                row.extend(
                    entries
                        .map(|at| (self.successor(run, own.pattern.columns[at]), own.values[at])),
                );
            })
        });
        Ok(Expansion {
            map: StateMap::new((0..count).map(|run| run % size).collect())?.with_chain_densities(),
            matrix,
            shares: match transitions.matrix().zip(stationary) {
                Some((own, stationary)) => self.long_run_shares(own, stationary),
                None => (0..count).map(|run| f64::from(run < size)).collect(),
            },
        })
    }
}
