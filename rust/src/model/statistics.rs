//! The one product of an E-step, and the M-step that reads it. Threads and machines just add them.

use serde::{Deserialize, Serialize};

use super::{Collect, Model};
use crate::data::OutputScales;
use crate::error::{Error, Result};
use crate::linalg::add_to;
use crate::regression::Sums;

/// A few copies of this many numbers still fit in memory.
const MAX_VALUES: usize = 100_000_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    pub log_likelihood: f64,
    pub num_observations: usize,
    pub has_gaps: bool,
    /// The expected number of sequences that begin in each state.
    pub starts: Vec<f64>,
    pub moves: Sums,
    pub parts: Vec<Sums>,
}

impl Statistics {
    pub(super) fn zero(model: &Model, collect: Collect) -> Self {
        let to_fit = collect == Collect::Everything;
        Self {
            starts: vec![0.0; model.chain.init.len()],
            moves: if collect >= Collect::Counts {
                model.chain.zero(to_fit)
            } else {
                Sums::default()
            },
            parts: model.parts.iter().filter(|_| to_fit).map(|part| part.zero()).collect(),
            ..Self::default()
        }
    }

    /// Both must come from the same model.
    pub fn merge(&mut self, other: &Self) {
        self.log_likelihood += other.log_likelihood;
        self.num_observations += other.num_observations;
        self.has_gaps |= other.has_gaps;
        add_to(&mut self.starts, &other.starts);
        self.moves.merge(&other.moves);
        self.parts.iter_mut().zip(&other.parts).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    /// Makes every start and move a little likely, since EM could never revive one that is not.
    pub fn soften(&mut self) {
        let extra = 1.0 / self.starts.len() as f64;
        let typical = self.moves.totals.iter().sum::<f64>() * extra * extra;
        self.starts.iter_mut().for_each(|count| *count += 1.0);
        self.moves.totals.iter_mut().for_each(|count| *count += extra + 0.02 * typical);
    }
}

impl Model {
    /// Roughly the number of values that an E-step collects.
    pub(super) fn statistics_len(&self, collect: Collect) -> usize {
        let counts =
            self.chain.matrix().map_or(self.chain.init.len().pow(2), |matrix| matrix.values.len());
        let parts = self.parts.iter().map(|part| part.sums_len());
        let moments: usize = parts.chain(self.chain.logit().map(|logit| logit.sums_len())).sum();
        [0, counts, counts + moments][collect as usize]
    }

    pub(super) fn require_room(&self, collect: Collect) -> Result<()> {
        let len = self.statistics_len(collect);
        if len > MAX_VALUES {
            return Err(Error::Invalid(format!(
                "the model is too large to fit: its statistics would hold {len} numbers, and the \
                 limit is {MAX_VALUES}; use fewer states, classes, outputs or regressors"
            )));
        }
        Ok(())
    }

    pub fn maximize(&self, statistics: &Statistics, scales: &OutputScales) -> Result<Self> {
        let chain = self.chain.maximize(&statistics.starts, &statistics.moves)?;
        let parts = self
            .parts
            .iter()
            .zip(&statistics.parts)
            .map(|(part, sums)| part.maximize(sums, scales));
        Ok(Self::new(chain, parts.collect::<Result<_>>()?))
    }

    pub fn log_prior(&self) -> f64 {
        self.chain.log_prior() + self.parts.iter().map(|part| part.log_prior()).sum::<f64>()
    }

    /// Of the log-likelihood, by Fisher's identity, in the layout of `parameters`.
    pub fn gradient(&self, statistics: &Statistics) -> Vec<Vec<f64>> {
        let parts =
            self.parts.iter().zip(&statistics.parts).flat_map(|(part, sums)| part.gradient(sums));
        self.chain
            .gradient(&statistics.starts, &statistics.moves)
            .into_iter()
            .chain(parts)
            .collect()
    }
}
