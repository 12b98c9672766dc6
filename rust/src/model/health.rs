//! Signs that a fit has gone astray: idle or collapsed states, and redundant regressors.

use super::{Model, Statistics};
use crate::data::OutputScales;

/// A margin below this is the floor, give or take rounding.
const AT_FLOOR: f64 = 2.0;
/// Shorter visits to a state at the floor are scattered ties, not a flat stretch.
const FLAT_STRETCH: f64 = 5.0;

pub struct StateHealth {
    /// The expected number of rows in the state.
    pub occupancy: f64,
    pub at_floor: bool,
    /// Whether it has shrunk onto a few rows or onto ties, which is a spurious optimum.
    pub collapsed: bool,
}

impl Model {
    pub fn health(&self, statistics: &Statistics, scales: &OutputScales) -> Vec<StateHealth> {
        let (mut occupancy, mut visits) = (statistics.starts.clone(), statistics.starts.clone());
        for ((from, to), count) in self.chain.count_positions().zip(&statistics.moves.totals) {
            occupancy[to] += count;
            visits[to] += if from == to { 0.0 } else { *count };
        }
        let margin = |state, skip_constant_columns| {
            let margins = self
                .parts
                .iter()
                .filter_map(|part| part.floor_margin(state, scales, skip_constant_columns));
            margins.fold(f64::INFINITY, f64::min)
        };
        let margins: Vec<f64> = (0..occupancy.len()).map(|state| margin(state, true)).collect();
        let total: f64 = occupancy.iter().sum();
        let log_typical: f64 = margins
            .iter()
            .zip(&occupancy)
            .map(|(m, rows)| m.clamp(1.0, 1e300).ln() * rows / total)
            .sum();
        let needed =
            self.designs().take(self.parts.len()).map(|d| 1 + d.num_regressors() + d.outputs.len());
        let needed = needed.max().unwrap_or(0) as f64;
        let has_constants = (0..self.num_outputs()).any(|column| scales.is_constant(column));
        let of_state = |state: usize| {
            let (rows, own) = (occupancy[state], margins[state]);
            let on_ties = own < AT_FLOOR && rows < FLAT_STRETCH * visits[state];
            let on_few = rows < needed + 1.0
                || rows < 5.0 * needed && (own < AT_FLOOR || own.ln() < log_typical - 1e3_f64.ln());
            let at_floor = own < AT_FLOOR || (has_constants && margin(state, false) < AT_FLOOR);
            StateHealth { occupancy: rows, at_floor, collapsed: rows >= 0.5 && (on_ties || on_few) }
        };
        (0..occupancy.len()).map(of_state).collect()
    }

    /// For each part, and then for logit transitions: the regressors that add nothing.
    pub fn redundant_regressors(&self, statistics: &Statistics) -> Vec<Vec<usize>> {
        let sums = statistics.parts.iter().chain([&statistics.moves]);
        self.regressions()
            .zip(sums)
            .map(|(coefficients, sums)| coefficients.redundant_regressors(&sums.moments))
            .collect()
    }
}
