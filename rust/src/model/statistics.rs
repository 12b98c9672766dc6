//! The one product of an E-step, and the M-step that reads it. Threads and machines just add them.

use serde::{Deserialize, Serialize};

use super::{Collect, Model};
use crate::data::OutputScales;
use crate::error::{Error, Result};
use crate::memory;
use crate::parameters::{Definition, Domain};
use crate::regression::{Coefficients, Sums};
use crate::transitions::ChainSums;

/// Statistics may hold this many numbers.
const MAX_VALUES: usize = 100_000_000;
/// The tasks of a pass and the driver hold about this many copies of them at once.
const NUM_COPIES: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    pub log_likelihood: f64,
    pub num_observations: usize,
    pub has_gaps: bool,
    /// Whether missing lags were integrated out, so that an M-step need not gain.
    pub is_approximate: bool,
    pub chain: ChainSums,
    pub emissions: Sums,
}

impl Statistics {
    pub fn zero(model: &Model, collect: Collect) -> Self {
        if collect == Collect::Everything {
            return Self {
                chain: model.chain.zero(),
                emissions: model.emissions.zero(),
                ..Self::default()
            };
        }
        Self { chain: model.chain.zero_counts(collect == Collect::Counts), ..Self::default() }
    }

    /// Both must come from the same model.
    pub fn merge(&mut self, other: &Self) {
        self.log_likelihood += other.log_likelihood;
        self.num_observations += other.num_observations;
        self.has_gaps |= other.has_gaps;
        self.is_approximate |= other.is_approximate;
        self.chain.merge(&other.chain);
        self.emissions.merge(&other.emissions);
    }

    /// The sums of `init`, `trans` and `emissions`.
    fn of_parts(&self) -> [&Sums; 3] {
        [&self.chain.initial, &self.chain.transitions, &self.emissions]
    }

    /// Whether `other` has the same sizes.
    pub fn is_like(&self, other: &Self) -> bool {
        self.chain.starts.len() == other.chain.starts.len()
            && self
                .of_parts()
                .into_iter()
                .zip(other.of_parts())
                .all(|(ours, theirs)| ours.is_like(theirs))
    }

    /// Makes every start and transition a little likely, since EM could never revive one that is not.
    pub fn soften(&mut self) {
        let ChainSums { starts, transitions, .. } = &mut self.chain;
        let extra = 1.0 / starts.len() as f64;
        let typical = transitions.counts.iter().sum::<f64>() * extra * extra;
        starts.iter_mut().for_each(|count| *count += 1.0);
        transitions.counts.iter_mut().for_each(|count| *count += extra + 0.02 * typical);
    }
}

fn three_parts(definition: &mut Definition) -> &mut [Definition; 3] {
    (&mut definition.children[..]).try_into().expect("a model has three parts")
}

impl Model {
    /// Roughly the number of values that an E-step collects.
    pub(super) fn statistics_len(&self, collect: Collect) -> usize {
        let of_transitions =
            || self.chain.transitions.varying().map_or(0, |varying| varying.sums_len());
        match collect {
            Collect::Starts => 0,
            Collect::Counts => self.chain.num_counts(),
            Collect::Everything => {
                self.chain.num_counts() + of_transitions() + self.emissions.sums_len()
            }
        }
    }

    /// The origin, the destination and the expected number of each transition, in model states.
    pub fn transition_counts<'a>(
        &'a self,
        statistics: &'a Statistics,
    ) -> impl Iterator<Item = ((usize, usize), f64)> + 'a {
        self.chain.count_positions().zip(statistics.chain.transitions.counts.iter().copied())
    }

    pub fn require_room(&self, collect: Collect) -> Result<()> {
        let len = self.statistics_len(collect);
        if len > MAX_VALUES {
            return Err(Error::Invalid(format!(
                "the model is too large to fit: its statistics would hold {len} numbers, and the \
                 limit is {MAX_VALUES}; use fewer states, classes, outputs or regressors"
            )));
        }
        memory::require((NUM_COPIES * len * size_of::<f64>()) as f64, "the statistics of this fit")
    }

    pub fn maximize(&self, statistics: &Statistics, scales: &OutputScales) -> Result<Self> {
        let mut next = self.definition.clone();
        let [init, trans, emissions] = three_parts(&mut next);
        self.emissions.maximize(&statistics.emissions, scales, emissions)?;
        let chain = self.chain.maximize(&statistics.chain, init, trans)?;
        self.with_chain(next, chain)
    }

    /// The gradient, but with the expected counts of probabilities in place of theirs.
    pub fn slopes_and_counts(&self, statistics: &Statistics) -> Result<Definition> {
        let mut out = self.definition.zeros();
        let [init, trans, emissions] = three_parts(&mut out);
        self.chain.gradient(&statistics.chain, init, trans)?;
        self.emissions.gradient(&statistics.emissions, emissions)?;
        Ok(out)
    }

    /// Of the log-likelihood, by Fisher's identity.
    pub fn gradient(&self, statistics: &Statistics) -> Result<Definition> {
        let mut gradient = self.slopes_and_counts(statistics)?;
        for (slopes, own) in
            gradient.all_parameters_mut().into_iter().zip(self.definition.all_parameters())
        {
            if own.domain() == Domain::Simplex {
                slopes.values = own.gradient_of_counts(&slopes.values);
            }
        }
        Ok(gradient)
    }

    /// Each regression that has regressors which add nothing, and those regressors.
    pub fn redundant_regressors(&self, statistics: &Statistics) -> Vec<(&Definition, Vec<usize>)> {
        let mut found = Vec::new();
        let mut waiting: Vec<_> =
            self.definition.children.iter().zip(statistics.of_parts()).collect();
        while let Some((part, sums)) = waiting.pop() {
            waiting.extend(part.children.iter().zip(&sums.children).rev());
            // A far row may be all that tells a regressor from the others.
            if part.num_regressors() > 0 && sums.far_rows.is_empty() {
                found.push((part, Coefficients::new(part).redundant_regressors(&sums.moments)));
            }
        }
        found.retain(|(_, regressors)| !regressors.is_empty());
        found
    }
}
