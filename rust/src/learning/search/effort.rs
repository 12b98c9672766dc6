//! How much the search does. It goes by sizes alone, never by the clock, so that fits repeat.

use super::features::Features;

/// What a state costs on each row beside its density and transitions, in multiply-adds.
const STATE_OVERHEAD: usize = 60;
/// A start takes more passes the more states there are. All starts together get this many
/// multiply-adds, counting one pass for each state.
const BUDGET: usize = 128_000_000;
/// With fewer rows than coefficients there are far more maxima, and the budget is this multiple.
const SCARCE: usize = 4;
/// The most starts at first, however small the data.
const MOST_STARTS: usize = 26;
/// While the best maximum is in doubt, starts grow to this multiple, within twice the budget.
const DOUBT: usize = 3;
/// Where no more starts than these are affordable, each must be a grown one to count.
const FEW_STARTS: usize = 4;
/// With fewer states, clusters are as good a start as any that is grown.
const FEWEST_GROWN_STATES: usize = 4;
/// One more round may fail for so many states, since a round splits only some of them.
const STATES_PER_FAILURE: usize = 7;
/// Up to this cost of a pass, threads are better spent on whole starts than on the rows of one.
const SIDE_BY_SIDE: usize = 200_000_000;
/// Beyond this cost of a pass, rounds are lean. So many rows show states plainly.
const LEAN: usize = 1_500_000_000;
/// A run ends when it gains less than this much, or so much a row.
const TOLERANCE: f64 = 1e-3;
const TOLERANCE_PER_ROW: f64 = 1e-6;
/// A round of split and merge that gains less than this for each row has failed.
const LEAST_GAIN_PER_ROW: f64 = 1e-3;

/// The rounds of split and merge of one grown start.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// The states that a round adds, as a share of those wanted.
    pub surplus: f64,
    /// The sweeps before they are merged back, and the steps in which they are.
    pub sweeps: usize,
    pub merging_steps: usize,
    /// Growth ends once so many rounds in a row have gained less than `least_gain`.
    pub patience: usize,
    pub least_gain: f64,
    pub most_rounds: usize,
}

impl Schedule {
    /// With twice the surplus. A round then costs twice as much, and regroups more of the states.
    pub fn widened(self) -> Self {
        Self { surplus: 2.0 * self.surplus, merging_steps: 2 * self.merging_steps, ..self }
    }
}

pub struct Effort {
    pub first_starts: usize,
    pub most_starts: usize,
    /// One start in so many is grown. The others are clusters, which cost a tenth as much.
    pub grown_every: Option<usize>,
    pub schedule: Schedule,
    pub side_by_side: bool,
    pub tolerance: f64,
}

pub fn tolerance(num_rows: usize) -> f64 {
    TOLERANCE.max(TOLERANCE_PER_ROW * num_rows as f64)
}

impl Effort {
    pub fn new(features: &Features, num_states: usize, restarts: Option<usize>) -> Self {
        let num_rows = features.num_rows();
        let num_coefficients = num_states * features.num_outputs() * features.num_joint();
        let pass = num_rows * (num_coefficients + num_states * (num_states + STATE_OVERHEAD));
        let budget = if num_rows < num_coefficients { SCARCE * BUDGET } else { BUDGET };
        let affordable = if num_states == 1 { 1 } else { (budget / pass / num_states).max(1) };
        let first_starts = restarts.unwrap_or(affordable.min(6 + 4 * num_states).min(MOST_STARTS));
        let may_add = restarts.is_none() && affordable > 1;
        let has_many_states = num_states >= FEWEST_GROWN_STATES;
        let grown_every = match (affordable <= FEW_STARTS, has_many_states) {
            (true, true) => Some(1),
            (false, false) => None,
            _ => Some(MOST_STARTS),
        };

        // The sampled labels make the stand-in's log-likelihood about this noisy.
        let noise = 0.4 * (num_coefficients as f64).sqrt();
        let least_gain = noise.max(LEAST_GAIN_PER_ROW * num_rows as f64);
        let thorough = Schedule {
            surplus: 0.5,
            sweeps: 5,
            merging_steps: 2,
            patience: (num_states / STATES_PER_FAILURE).max(2),
            least_gain,
            most_rounds: if affordable <= FEW_STARTS { 13 } else { 2 },
        };
        let lean = Schedule { surplus: 0.25, sweeps: 3, merging_steps: 1, patience: 1, ..thorough };
        Self {
            first_starts,
            most_starts: if may_add {
                (2 * affordable).min(DOUBT * first_starts)
            } else {
                first_starts
            },
            grown_every,
            schedule: if pass > LEAN { lean } else { thorough },
            side_by_side: pass <= SIDE_BY_SIDE,
            tolerance: tolerance(num_rows),
        }
    }
}
