//! How much the search does. It goes by sizes alone, never by the clock, so that fits repeat.

use super::features::Features;

/// The first starts together may cost this much for each pass over the rows, in multiply-adds.
const FIRST_BUDGET: usize = 100_000_000;
/// While the best maximum has been met only once, starts are added up to this much.
const DOUBT_BUDGET: usize = 600_000_000;
/// The most starts at first, however small the data.
const MOST_STARTS: usize = 26;
/// What a state costs on each row beside its density and transitions.
const STATE_OVERHEAD: usize = 60;
/// Up to this cost of a pass, threads are better spent on whole starts than on the rows of one.
const SIDE_BY_SIDE: usize = 200_000_000;
/// A run ends when it gains less than this much, or so much a row.
const TOLERANCE: f64 = 1e-3;
const TOLERANCE_PER_ROW: f64 = 1e-6;

pub struct Effort {
    pub first_starts: usize,
    pub most_starts: usize,
    /// How many rounds of split and merge in a row may fail, while growing and on the best fit.
    pub growth_patience: usize,
    pub challenge_patience: usize,
    pub side_by_side: bool,
    pub tolerance: f64,
}

pub fn tolerance(num_rows: usize) -> f64 {
    TOLERANCE.max(TOLERANCE_PER_ROW * num_rows as f64)
}

impl Effort {
    pub fn new(features: &Features, num_states: usize, restarts: Option<usize>) -> Self {
        let density = features.num_outputs() * features.num_joint();
        let pass = features.num_rows() * num_states * (density + num_states + STATE_OVERHEAD);
        let ample = if num_states == 1 { 1 } else { (6 + 4 * num_states).min(MOST_STARTS) };
        let first_starts = restarts.unwrap_or((FIRST_BUDGET / pass).clamp(1, ample));
        let in_doubt = (DOUBT_BUDGET / pass).clamp(1, if num_states == 1 { 1 } else { 3 * ample });
        Self {
            first_starts,
            most_starts: restarts.unwrap_or(in_doubt),
            growth_patience: 2,
            challenge_patience: if num_states > 2 { 1 + first_starts.ilog2() as usize } else { 0 },
            side_by_side: pass <= SIDE_BY_SIDE,
            tolerance: tolerance(features.num_rows()),
        }
    }
}
