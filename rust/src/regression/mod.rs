//! The regression on `[1, lags, controls]`, as a helper for the parts that are one.

mod centred;
mod chunks;
mod coefficients;
mod far_rows;
mod givens;
mod least_squares;
mod moments;
mod newton;
mod softmax;
mod sums;

pub use chunks::{Chunk, for_each_chunk};
pub use coefficients::Coefficients;
pub use far_rows::{FarRow, far_lanes};
pub use givens::GivensQr;
pub use least_squares::weighted_least_squares;
pub use moments::{Moments, Root};
pub use newton::{Concave, Contrast};
pub use softmax::Softmax;
pub use sums::Sums;
