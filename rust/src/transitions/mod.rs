//! The law of the hidden chain: how it starts and how it moves.

mod chain;
mod logit;
mod simplex;
mod stationary;

pub use chain::{Start, StateChain, Transitions};
pub use simplex::{Simplex, raise_to_floor};
pub use stationary::stationary_distribution;
