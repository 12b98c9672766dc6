//! The initial distribution and the transitions together, since a stationary start ties them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::interface::require_controls;
use super::stationary_start::Stationary;
use super::{INITIAL_KINDS, Initial, InitialKind, KINDS, Kind, Probabilities, Transitions};
use crate::data::{Data, Frame, Source};
use crate::error::{Error, Result};
use crate::inference::{Matrix, Posterior};
use crate::parameters::{Definition, weighted_log_sum};
use crate::regression::Sums;
use crate::simd::*;

/// A step under a stationary start is halved at most this often before it is given up.
const MOST_HALVINGS: usize = 12;
/// A fall of that step's objective by less than this share is rounding.
const ROUNDING: f64 = 1e-14;

#[derive(Clone)]
pub struct MarkovChain {
    pub initial: Arc<dyn Initial>,
    pub transitions: Arc<dyn Transitions>,
    /// The model's, of which the chain may have more.
    num_model_states: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChainSums {
    /// The expected number of sequences that begin in each chain state.
    pub starts: Vec<f64>,
    pub initial: Sums,
    pub transitions: Sums,
}

impl ChainSums {
    pub fn merge(&mut self, other: &Self) {
        crate::linalg::add_to(&mut self.starts, &other.starts);
        self.initial.merge(&other.initial);
        self.transitions.merge(&other.transitions);
    }
}

impl MarkovChain {
    pub fn new(init: &Definition, trans: &Definition, num_model_states: usize) -> Result<Self> {
        let transitions = (Kind::find(KINDS, trans.kind)?.build)(trans, num_model_states)?;
        let initial = (InitialKind::find(INITIAL_KINDS, init.kind)?.build)(init, &transitions)?;
        Ok(Self { initial, transitions, num_model_states })
    }

    pub fn num_states(&self) -> usize {
        self.transitions.num_states()
    }

    pub fn matrix(&self) -> Option<&Matrix> {
        self.transitions.matrix()
    }

    /// The model state that a chain state stands for.
    pub fn model_state(&self, state: usize) -> usize {
        self.transitions.state_map().map_or(state, |map| map.of(state))
    }

    /// Sums numbers for the chain states into numbers for the model's.
    pub fn in_model_states(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.num_model_states];
        values.iter().enumerate().for_each(|(state, value)| sums[self.model_state(state)] += value);
        sums
    }

    /// For transitions that vary.
    pub fn log_transitions(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) -> Result<()> {
        let varying = self
            .transitions
            .varying()
            .ok_or_else(|| Error::Invalid("the transitions are constant".into()))?;
        if origin == 0 {
            let entered = |t: usize| if t == 0 { !frame.starting } else { ALL_LANES };
            require_controls(
                varying.design(),
                frame,
                steps.clone(),
                entered,
                "the transitions read",
            )?;
        }
        varying.log_probabilities(frame, origin, steps, out);
        Ok(())
    }

    /// A control that the first row lacks, if that makes the start wait for the second row.
    pub fn awaited_control(&self, data: &Data) -> Option<usize> {
        let varying = self.initial.as_stationary().and(self.transitions.varying())?;
        varying
            .design()
            .controls
            .iter()
            .copied()
            .find(|&column| data.table(Source::Controls).get(0, column).is_nan())
    }

    /// The origin and the destination of each transition count.
    pub fn count_positions(&self) -> Box<dyn Iterator<Item = (usize, usize)> + '_> {
        let size = self.num_states();
        match self.matrix() {
            Some(matrix) => Box::new(matrix.pattern.positions()),
            None => Box::new((0..size * size).map(move |entry| (entry / size, entry % size))),
        }
    }

    pub fn num_counts(&self) -> usize {
        self.matrix().map_or(self.num_states().pow(2), |matrix| matrix.values.len())
    }

    /// With all that an M-step needs.
    pub fn zero(&self) -> ChainSums {
        let own = self.transitions.varying().map_or_else(Sums::default, |varying| varying.zero());
        ChainSums {
            starts: vec![0.0; self.num_states()],
            initial: self.initial.zero(),
            transitions: Sums { counts: vec![0.0; self.num_counts()], ..own },
        }
    }

    /// Collects all but the starts.
    pub fn collect(&self, posterior: &Posterior, sums: &mut ChainSums) -> Result<()> {
        let (frame, sums_of_transitions) = (posterior.frame(), &mut sums.transitions);
        if frame.starting != 0 {
            self.initial.collect(posterior, &mut sums.initial);
        }
        let Probabilities::Varying(varying) = self.transitions.probabilities() else {
            posterior.add_transition_counts(&mut sums_of_transitions.counts);
            return Ok(());
        };
        let is_stationary = self.initial.as_stationary().is_some();
        let mut entered = frame.live[..frame.len].to_vec();
        entered[0] &= if is_stationary { ALL_LANES } else { !frame.starting };
        let mut counts = std::mem::take(&mut sums_of_transitions.counts);
        let mut pairs = |steps: Range<usize>, columns: &mut [Lanes]| {
            let len = steps.len().next_multiple_of(STEP_TILE);
            columns.chunks_mut(STRIDE).for_each(|column| column[..len].fill(Lanes::ZERO));
            posterior.add_pairs(steps.clone(), columns);
            vectorized!(|s| for (count, column) in counts.iter_mut().zip(columns.chunks(STRIDE)) {
                let mut sum = splat(s, 0.0);
                for pair in &column[..len] {
                    sum += pair.load(s);
                }
                *count += sum.reduce_sum();
            });
            if is_stationary && steps.start == 0 {
                Stationary::add_pairs(varying, posterior, columns)
            } else {
                Ok(())
            }
        };
        varying.collect(frame, &entered, &mut pairs, sums_of_transitions)?;
        sums_of_transitions.counts = counts;
        Ok(())
    }

    /// The sums that the transitions learn from, with the pull of a stationary start.
    fn effective_sums<'a>(&self, sums: &'a ChainSums) -> Cow<'a, Sums> {
        let mut effective = Cow::Borrowed(&sums.transitions);
        if let Some((stationary, matrix)) = self.initial.as_stationary().zip(self.matrix()) {
            stationary.add_counts(matrix, &sums.starts, &mut effective.to_mut().counts);
        }
        effective
    }

    /// Under a stationary start and constant transitions, what their M-step has to raise.
    fn joint_objective(&self, trans: &Definition, sums: &ChainSums) -> Option<f64> {
        let (stationary, matrix) = self.initial.as_stationary().zip(self.matrix())?;
        let of_starts = weighted_log_sum(&sums.starts, &stationary.probabilities);
        Some(
            of_starts
                + weighted_log_sum(&sums.transitions.counts, &matrix.values)
                + trans.log_prior(),
        )
    }

    /// The M-step. It updates the definitions, and returns the chain that they then make.
    pub fn maximize(
        &self,
        sums: &ChainSums,
        init: &mut Definition,
        trans: &mut Definition,
    ) -> Result<Self> {
        self.initial.maximize(&sums.starts, &sums.initial, init)?;
        let before = self.joint_objective(trans, sums).map(|objective| (objective, trans.clone()));
        self.transitions.maximize(&self.effective_sums(sums), trans)?;
        let Some((objective, old)) = before else {
            return Self::new(init, trans, self.num_model_states);
        };
        // That was one step of a fixed-point iteration, which EM repeats. It only has to be uphill.
        for _ in 0..MOST_HALVINGS {
            if let Ok(chain) = Self::new(init, trans, self.num_model_states)
                && chain.joint_objective(trans, sums)
                    >= Some(objective - ROUNDING * objective.abs())
            {
                return Ok(chain);
            }
            *trans = old.halfway_to(trans).ok_or_else(Error::overflow)?;
        }
        *trans = old;
        Ok(self.clone())
    }

    pub fn gradient(
        &self,
        sums: &ChainSums,
        init: &mut Definition,
        trans: &mut Definition,
    ) -> Result<()> {
        self.initial.gradient(&sums.starts, &sums.initial, init)?;
        self.transitions.gradient(&self.effective_sums(sums), trans)
    }
}
