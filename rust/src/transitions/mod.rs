//! The hidden chain: how it starts, and its transitions. A new kind of either is one file and a line
//! in `INITIAL_KINDS` or `KINDS`.

mod chain;
mod expansion;
mod given;
mod initial;
mod interface;
mod logit;
mod logit_initial;
mod matrix;
mod runs;
mod semi_markov;
mod stationary;
mod stationary_start;
mod sums;

use std::sync::Arc;

pub use chain::MarkovChain;
pub use given::GIVEN;
pub use interface::{Initial, Pairs, Probabilities, Transitions, Varying};
pub use runs::Runs;
pub use semi_markov::{Ages, DURATION_KINDS, Horizon};
pub use stationary::{require_size, stationary_distribution};
pub use sums::ChainSums;

use crate::error::Result;
use crate::parameters::{self, Definition};

/// Its builder also gets the number of the model's states.
pub type Kind = parameters::Kind<fn(&Definition, usize) -> Result<Arc<dyn Transitions>>>;
pub type InitialKind =
    parameters::Kind<fn(&Definition, &Arc<dyn Transitions>) -> Result<Arc<dyn Initial>>>;

pub const KINDS: &[Kind] = &[matrix::MATRIX, logit::LOGIT, semi_markov::SEMI_MARKOV, given::GIVEN];
pub const INITIAL_KINDS: &[InitialKind] =
    &[initial::INITIAL, stationary_start::STATIONARY, logit_initial::LOGIT_INITIAL];
