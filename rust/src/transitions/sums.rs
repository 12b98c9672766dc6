//! What an E-step collects for the chain, and the M-step, in which a stationary start bears on the
//! transitions. Sums are in the model's states, so they add whatever chains they came from.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::stationary_start::Stationary;
use super::{MarkovChain, Probabilities};
use crate::error::{Error, Result};
use crate::inference::{Matrix, Posterior};
use crate::linalg::add_to;
use crate::parameters::{Definition, weighted_log_sum};
use crate::regression::Sums;
use crate::simd::*;

/// A step under a stationary start is halved at most this often before it is given up.
const MOST_HALVINGS: usize = 12;
/// A fall of that step's objective by less than this share is rounding.
const ROUNDING: f64 = 1e-14;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChainSums {
    /// The expected number of sequences that begin in each state.
    pub starts: Vec<f64>,
    pub initial: Sums,
    pub transitions: Sums,
    /// The starts and transition counts of a chain with more states, until `MarkovChain::collapse`.
    expanded: [Vec<f64>; 2],
    /// What the states of a history's rows add to `starts` and to the transition counts, or nothing.
    of_past: [Vec<f64>; 2],
}

impl ChainSums {
    pub fn merge(&mut self, other: &Self) {
        add_to(&mut self.starts, &other.starts);
        self.initial.merge(&other.initial);
        self.transitions.merge(&other.transitions);
        let theirs = other.expanded.iter().chain(&other.of_past);
        for (ours, theirs) in self.expanded.iter_mut().chain(&mut self.of_past).zip(theirs) {
            add_to(sized_to(ours, theirs.len()), theirs);
        }
    }

    /// As though each sequence began with its history.
    fn with_past(&self) -> Cow<'_, Self> {
        let mut whole = Cow::Borrowed(self);
        if !self.of_past[0].is_empty() {
            add_to(&mut whole.to_mut().starts, &self.of_past[0]);
            add_to(&mut whole.to_mut().transitions.counts, &self.of_past[1]);
        }
        whole
    }
}

/// The origin and the destination of each transition count.
fn positions(
    matrix: Option<&Matrix>,
    size: usize,
) -> Box<dyn Iterator<Item = (usize, usize)> + '_> {
    match matrix {
        Some(matrix) => Box::new(matrix.pattern.positions()),
        None => Box::new((0..size * size).map(move |entry| (entry / size, entry % size))),
    }
}

fn num_counts(matrix: Option<&Matrix>, size: usize) -> usize {
    matrix.map_or(size * size, |matrix| matrix.values.len())
}

impl MarkovChain {
    /// The origin and the destination of each transition count.
    pub fn count_positions(&self) -> Box<dyn Iterator<Item = (usize, usize)> + '_> {
        positions(self.transitions.matrix(), self.transitions.num_states())
    }

    /// Between chain states.
    pub fn num_counts(&self) -> usize {
        num_counts(self.matrix(), self.num_states())
    }

    /// With the starts, and the transition counts if they are wanted.
    pub fn zero_counts(&self, has_transitions: bool) -> ChainSums {
        let (matrix, size) = (self.transitions.matrix(), self.transitions.num_states());
        let durations = self.transitions.as_semi_markov().map(|part| part.durations.zero());
        // Ages need their counts in any case, to tell if there are enough of them.
        let len = if has_transitions || durations.is_some() { num_counts(matrix, size) } else { 0 };
        let transitions =
            Sums { children: durations.into_iter().collect(), ..Sums::of_counts(len) };
        ChainSums { starts: vec![0.0; size], transitions, ..ChainSums::default() }
    }

    /// With all that an M-step needs.
    pub fn zero(&self) -> ChainSums {
        let mut sums = ChainSums { initial: self.initial.zero(), ..self.zero_counts(true) };
        if let Some(varying) = self.transitions.varying() {
            sums.transitions = Sums { counts: sums.transitions.counts, ..varying.zero() };
        }
        sums
    }

    fn collect_starts(&self, posterior: &Posterior, sums: &mut ChainSums) {
        posterior.add_start_counts(match self.expansion {
            Some(_) => sized_to(&mut sums.expanded[0], self.num_states()),
            None => &mut sums.starts[..],
        });
    }

    /// Collects what `zero_counts` has room for.
    pub fn collect_counts(&self, posterior: &Posterior, sums: &mut ChainSums) {
        self.collect_starts(posterior, sums);
        if !sums.transitions.counts.is_empty() {
            posterior.add_transition_counts(match self.expansion {
                Some(_) => sized_to(&mut sums.expanded[1], self.num_counts()),
                None => &mut sums.transitions.counts[..],
            });
        }
    }

    /// Adds to a column for each pair of the model's states its probability at these steps.
    fn add_pairs(&self, posterior: &Posterior, steps: Range<usize>, columns: &mut [Lanes]) {
        let Some(runs) = self.runs else { return posterior.add_pairs(steps, columns) };
        let (size, len) = (runs.num_states, steps.len());
        let mut of_runs = zeroed::<Lanes>(runs.count * runs.count * STRIDE);
        posterior.add_pairs(steps, &mut of_runs);
        for (run, state) in ndarray::indices((runs.count, size)) {
            let own = &of_runs[(run * runs.count + runs.successor(run, state)) * STRIDE..][..len];
            let sums = &mut columns[(run % size * size + state) * STRIDE..][..len];
            add_to(bytemuck::cast_slice_mut(sums), bytemuck::cast_slice(own));
        }
    }

    /// Collects what `zero` has room for.
    pub fn collect(&self, posterior: &Posterior, sums: &mut ChainSums) -> Result<()> {
        let frame = posterior.frame();
        if frame.starting != 0 {
            self.initial.collect(posterior, &mut sums.initial);
        }
        let Probabilities::Varying(varying) = self.transitions.probabilities() else {
            self.collect_counts(posterior, sums);
            return Ok(());
        };
        self.collect_starts(posterior, sums);
        let sums_of_transitions = &mut sums.transitions;
        let is_stationary = self.initial.as_stationary().is_some();
        let mut entered = frame.live[..frame.len].to_vec();
        entered[0] &= if is_stationary { ALL_LANES } else { !frame.starting };
        let mut counts = std::mem::take(&mut sums_of_transitions.counts);
        let mut pairs = |steps: Range<usize>, columns: &mut [Lanes]| {
            let len = steps.len().next_multiple_of(STEP_TILE);
            columns.chunks_mut(STRIDE).for_each(|column| column[..len].fill(Lanes::ZERO));
            self.add_pairs(posterior, steps.clone(), columns);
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

    /// Ends a pass, by moving its sums over chain states into the model's.
    ///
    /// Returns false if the chain had too few ages for them to be exact.
    pub fn collapse(&self, sums: &mut ChainSums) -> bool {
        let Some(expansion) = &self.expansion else { return true };
        let ([starts, counts], map) = (std::mem::take(&mut sums.expanded), &expansion.map);
        sums.starts = map.sum_up(&starts);
        let size = sums.starts.len();
        let entry_of = |(from, to): (usize, usize)| {
            self.transitions.matrix().map_or(from * size + to, |own| {
                let row = own.pattern.row(from);
                row.start + own.pattern.columns[row].partition_point(|&column| column < to)
            })
        };
        for ((from, to), count) in positions(self.matrix(), self.num_states()).zip(&counts) {
            sums.transitions.counts[entry_of((map.of(from), map.of(to)))] += count;
        }
        if let Some(runs) = self.runs.filter(|_| self.has_past && !counts.is_empty()) {
            sums.of_past = [vec![0.0; size], vec![0.0; sums.transitions.counts.len()]];
            for (run, &count) in starts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
                for (from, to) in runs.steps(run) {
                    sums.of_past[0][from] += count;
                    sums.of_past[0][to] -= count;
                    sums.of_past[1][entry_of((from, to))] += count;
                }
            }
        }
        let visits = self.ages().zip(self.transitions.as_semi_markov()).zip(self.matrix());
        visits.is_none_or(|((ages, part), matrix)| {
            ages.collect(part, matrix, [&starts, &counts], &mut sums.transitions.children[0])
        })
    }

    /// The sums that the transitions learn from, with the pull of a stationary start.
    fn effective_sums<'a>(&self, sums: &'a ChainSums) -> Cow<'a, Sums> {
        let mut effective = Cow::Borrowed(&sums.transitions);
        if let Some((stationary, matrix)) =
            self.initial.as_stationary().zip(self.transitions.matrix())
        {
            let (own, total) = (effective.to_mut(), sums.starts.iter().sum::<f64>());
            stationary.add_counts(matrix, &sums.starts, &mut own.counts);
            own.totals = stationary.probabilities.iter().map(|share| share * total).collect();
        }
        effective
    }

    /// Under a stationary start and constant transitions, what their M-step has to raise.
    fn joint_objective(&self, trans: &Definition, sums: &ChainSums) -> Option<f64> {
        let matrix = self.transitions.matrix().filter(|_| self.ages().is_none());
        let (stationary, matrix) = self.initial.as_stationary().zip(matrix)?;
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
        let sums = &*sums.with_past();
        self.initial.maximize(&sums.starts, &sums.initial, init)?;
        let objective = self.joint_objective(trans, sums);
        let old = (objective.is_some() || self.ages().is_some()).then(|| trans.clone());
        let rebuilt = |trans: &Definition| Self::new(init, trans, sums.starts.len(), self.runs);
        self.transitions.maximize(&self.effective_sums(sums), trans)?;
        let Some(old) = old else { return rebuilt(trans) };
        // That was one step of a fixed-point iteration, which EM repeats. It only has to be uphill,
        // and to leave durations that can be tracked.
        for _ in 0..MOST_HALVINGS {
            if let Ok(chain) = rebuilt(trans)
                && chain.joint_objective(trans, sums)
                    >= objective.map(|before| before - ROUNDING * before.abs())
            {
                return Ok(chain);
            }
            *trans = old.halfway_to(trans).ok_or_else(Error::overflow)?;
        }
        *trans = old;
        rebuilt(trans)
    }

    pub fn gradient(
        &self,
        sums: &ChainSums,
        init: &mut Definition,
        trans: &mut Definition,
    ) -> Result<()> {
        let sums = &*sums.with_past();
        self.initial.gradient(&sums.starts, &sums.initial, init)?;
        self.transitions.gradient(&self.effective_sums(sums), trans)
    }
}
