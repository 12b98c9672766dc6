//! Parameters as plain data. A kind of part declares its own once, and checking, tying, permuting,
//! counting, bounding and extrapolating them are written here for all kinds.

mod components;
mod coordinates;
mod covariance;
mod declaration;
mod definition;
mod extrapolation;
mod floor;
mod outputs;
mod parameter;
mod placement;
mod positive;
mod prior;
mod prior_gradient;
mod probability;
mod reading;
mod simplex;
mod ties;
mod typical;
mod units;

pub use coordinates::{Coordinates, Whitening};
pub use declaration::{Axis, Declaration, Domain, Kind, Link};
pub use definition::Definition;
pub use parameter::{Fold, Layout, Parameter, wrapped};
pub use prior::{Prior, Wishart};
pub use reading::{Argument, Given, probabilities};
pub use simplex::{weak_concentration, weighted_log_sum};
pub use ties::{Slot, Ties};

/// A state or a row of probabilities with less posterior weight than this keeps its parameters.
pub const NO_WEIGHT: f64 = 1e-80;
/// Keeps what the data never showed from turning into a structural zero.
pub const LEAST_PROBABILITY: f64 = 1e-300;
