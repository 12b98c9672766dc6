//! The regression on `[1, lags, controls]` that every emission family and logit transitions share.

mod centred;
mod chunks;
mod coefficients;
mod design;
mod least_squares;
mod moments;
mod parameter;
mod softmax;
mod sums;
mod ties;
mod triangle;

pub use chunks::{Chunk, for_each_chunk};
pub use coefficients::Coefficients;
pub use design::Design;
pub use least_squares::weighted_least_squares;
pub use moments::{Moments, Root};
pub use parameter::{Parameter, Shapes, Values};
pub use softmax::Softmax;
pub use sums::Sums;
pub use ties::{Slot, Ties};
pub use triangle::Triangle;

/// A state or a transition row with less posterior weight than this keeps its parameters.
pub const NO_EVIDENCE: f64 = 1e-80;
/// Keeps what the data never showed from turning into a structural zero.
pub const LEAST_PROBABILITY: f64 = 1e-300;
