//! The regression on `[1, lags, controls]` that every emission family and logit transitions share.

mod centred;
mod chunks;
mod coefficients;
mod design;
mod givens;
mod least_squares;
mod moments;
mod parameter;
mod softmax;
mod sums;
mod ties;

pub use chunks::{Chunk, for_each_chunk};
pub use coefficients::Coefficients;
pub use design::Design;
pub use givens::GivensQr;
pub use least_squares::weighted_least_squares;
pub use moments::{Moments, Root};
pub use parameter::{Parameter, PositiveParameters, Values};
pub use softmax::Softmax;
pub use sums::Sums;
pub use ties::{Slot, Ties};

/// A state or a transition row with less posterior weight than this keeps its parameters.
pub const NO_EVIDENCE: f64 = 1e-80;
/// Keeps what the data never showed from turning into a structural zero.
pub const LEAST_PROBABILITY: f64 = 1e-300;
