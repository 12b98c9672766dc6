//! Signs of a bad fit: idle or collapsed states, diverging slopes, and dependent outputs.

use super::{Model, Statistics};
use crate::data::{Data, Design, OutputScales};
use crate::error::Result;
use crate::inference::{Chain, for_each_frame};
use crate::linalg::add_to;
use crate::simd::*;

/// A margin below this is the floor, give or take rounding.
const AT_FLOOR: f64 = 2.0;
/// Shorter visits to a state at the floor are scattered ties, not a flat stretch.
const FLAT_STRETCH: f64 = 5.0;
/// A state has few rows up to this multiple of those that it needs.
const FEW: f64 = 5.0;
/// A state with few rows is shrinking onto them if the typical variance is this many times its own.
const NARROW: f64 = 1e3;
/// Slopes diverge if they leave less than this share of a transition's Gini impurity. On a normal
/// regressor that takes a slope of about 50 for each standard deviation.
const UNDECIDED: f64 = 0.03;

pub struct StateHealth {
    /// The expected number of rows in the state.
    pub occupancy: f64,
    pub at_floor: bool,
    /// Whether it has shrunk onto a few rows or onto ties, which is a spurious optimum.
    pub collapsed: bool,
}

impl Model {
    pub fn health(&self, statistics: &Statistics, scales: &OutputScales) -> Vec<StateHealth> {
        let (occupancy, visits) = self.usage(statistics);
        // Dependent outputs are at the floor in every state, which is no fault of any one.
        let mut independent = scales.clone();
        let dependent = self.dependent_given(&occupancy, scales);
        dependent.iter().for_each(|&column| independent.0[column] = 0.0);
        let margins: Vec<f64> = (0..occupancy.len())
            .map(|state| self.floor_margin(state, &independent, true))
            .collect();
        let total: f64 = occupancy.iter().sum();
        let log_typical: f64 = margins
            .iter()
            .zip(&occupancy)
            .map(|(m, rows)| m.clamp(1.0, 1e300).ln() * rows / total)
            .sum();
        let [for_one_output, for_all_outputs] = self.rows_needed();
        let has_constants = dependent.is_empty()
            && (0..self.num_outputs()).any(|column| scales.is_constant(column));
        let of_state = |state: usize| {
            let (rows, own) = (occupancy[state], margins[state]);
            let on_ties = own < AT_FLOOR && rows < FLAT_STRETCH * visits[state];
            // With no variance of its own a state has a bounded likelihood, however few its rows.
            let is_on_few = |rows: f64, own: f64| {
                own.is_finite() && rows < for_one_output + 1.0
                    || own < AT_FLOOR && rows < FEW * for_all_outputs
                    || own.ln() < log_typical - NARROW.ln() && rows < FEW * for_one_output
            };
            // One component at the floor beside a wider one has caught ties.
            let components = self.emissions.component_health(state, &independent);
            let is_wide = components.iter().any(|own| own.margin >= AT_FLOOR);
            let on_few = is_on_few(rows, own)
                || components.iter().filter(|own| rows * own.share >= 0.5).any(|own| {
                    is_on_few(rows * own.share, own.margin) || is_wide && own.margin < AT_FLOOR
                });
            let at_floor = own < AT_FLOOR
                || (has_constants && self.floor_margin(state, scales, false) < AT_FLOOR);
            StateHealth { occupancy: rows, at_floor, collapsed: rows >= 0.5 && (on_ties || on_few) }
        };
        (0..occupancy.len()).map(of_state).collect()
    }

    /// The expected numbers of rows in each state, and of visits to it.
    fn usage(&self, statistics: &Statistics) -> (Vec<f64>, Vec<f64>) {
        let mut occupancy = statistics.chain.starts.clone();
        let mut visits = occupancy.clone();
        for ((from, to), count) in self.transition_counts(statistics) {
            occupancy[to] += count;
            visits[to] += if from == to { 0.0 } else { count };
        }
        (occupancy, visits)
    }

    fn floor_margin(&self, state: usize, scales: &OutputScales, skip_constants: bool) -> f64 {
        self.emissions.floor_margin(state, scales, skip_constants).unwrap_or(f64::INFINITY)
    }

    /// The fewest rows that leave a variance above zero, and a full covariance matrix regular.
    fn rows_needed(&self) -> [f64; 2] {
        let most = |count: fn(&Design) -> usize| {
            self.emission_designs().map(count).max().unwrap_or(0) as f64
        };
        [most(|d| 2 + d.num_regressors()), most(|d| 1 + d.num_regressors() + d.outputs.len())]
    }

    /// The outputs that are linear functions of earlier ones, and of the regressors, in all states.
    pub fn dependent_outputs(&self, statistics: &Statistics, scales: &OutputScales) -> Vec<usize> {
        self.dependent_given(&self.usage(statistics).0, scales)
    }

    fn dependent_given(&self, occupancy: &[f64], scales: &OutputScales) -> Vec<usize> {
        // A state with few rows is singular whatever the outputs are.
        let enough = 2.0 * self.rows_needed()[1];
        let witnesses: Vec<usize> =
            (0..occupancy.len()).filter(|&k| occupancy[k] >= enough).collect();
        let is_singular = |scales: &OutputScales| {
            witnesses.iter().all(|&state| self.floor_margin(state, scales, true) < AT_FLOOR)
        };
        let (width, mut dependent) = (scales.0.len(), Vec::new());
        if width < 2 || witnesses.is_empty() || !is_singular(scales) {
            return dependent;
        }
        // A column with no scale is left out of the margin.
        let mut kept = OutputScales(vec![0.0; width]);
        for column in 0..width {
            let mut alone = OutputScales(vec![0.0; width]);
            (alone.0[column], kept.0[column]) = (scales.0[column], scales.0[column]);
            if is_singular(&kept) {
                kept.0[column] = 0.0;
                dependent.extend((!is_singular(&alone)).then_some(column));
            }
        }
        dependent
    }

    /// The states out of which the regressors decide the transition all but surely, as they do when
    /// the slopes diverge. Unlike the size of a slope, this does not depend on any units.
    pub fn diverging_origins(&self, data: &Data) -> Result<Vec<usize>> {
        let size = self.num_model_states();
        if self.matrix().is_some() {
            return Ok(Vec::new());
        }
        // For each transition, the sums of its probability and of the square of that.
        let zero = || vec![[0.0; 2]; size * size];
        let partial_sums = for_each_frame(self, data, zero, |frame, sums| {
            let mut logs = scratch::<Lanes>(size * STRIDE);
            for steps in chunks(frame.len, CHUNK) {
                for (origin, sums) in sums.chunks_mut(size).enumerate() {
                    self.chain.log_model_transitions(frame, origin, steps.clone(), &mut logs)?;
                    vectorized!(|s| for (sums, logs) in sums.iter_mut().zip(logs.chunks(STRIDE)) {
                        let (mut total, mut squares) = (splat(s, 0.0), splat(s, 0.0));
                        for (log, t) in logs.iter().zip(steps.clone()) {
                            let moved = frame.live[t] & if t == 0 { !frame.starting } else { !0 };
                            let probability = only(mask(s, moved), math::exp(log.load(s)));
                            total += probability;
                            squares += probability * probability;
                        }
                        add_to(sums, &[total.reduce_sum(), squares.reduce_sum()]);
                    });
                }
            }
            Ok(())
        })?;
        let mut sums = zero();
        partial_sums.iter().for_each(|own| add_to(sums.as_flattened_mut(), own.as_flattened()));
        let is_decided = |row: &[[f64; 2]]| {
            let count: f64 = row.iter().map(|[total, _]| total).sum();
            let impurity: f64 = row.iter().map(|[total, squares]| total - squares).sum();
            let without_slopes: f64 = row.iter().map(|[t, _]| t * (1.0 - t / count)).sum();
            without_slopes > 1.0 && impurity < UNDECIDED * without_slopes
        };
        Ok((0..size).filter(|&origin| is_decided(&sums[origin * size..][..size])).collect())
    }
}
