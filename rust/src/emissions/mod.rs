//! The distribution of the outputs given the state. A family is one file and a line in `KINDS`.

mod categorical;
mod gaussian;
mod glm;
mod independent;
mod interface;
mod mixture;
mod precomputed;
mod rising;
mod tails;
mod von_mises;
mod zero_inflated;

use std::sync::Arc;

pub use gaussian::{Autoregression, CompletedRows, Dynamics, TERM_TILE, packed, sweep};
pub use interface::{
    ComponentHealth, Conjugate, Density, Emissions, Estimation, LogMarginal, Prediction,
    circular_moments,
};
pub use precomputed::PRECOMPUTED;

use crate::error::Result;
use crate::parameters::{self, Definition};

pub type Kind = parameters::Kind<fn(&Definition) -> Result<Arc<dyn Emissions>>>;

pub const KINDS: &[Kind] = &[
    gaussian::GAUSSIAN,
    gaussian::STUDENT_T,
    gaussian::mean_adjusted::MEAN_ADJUSTED,
    glm::poisson::POISSON,
    glm::negative_binomial::NEGATIVE_BINOMIAL,
    glm::gamma::GAMMA,
    glm::weibull::WEIBULL,
    glm::beta::BETA,
    glm::bernoulli::BERNOULLI,
    categorical::CATEGORICAL,
    von_mises::VON_MISES,
    zero_inflated::ZERO_INFLATED,
    mixture::MIXTURE,
    independent::INDEPENDENT,
    precomputed::PRECOMPUTED,
];

pub fn build(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    (Kind::find(KINDS, definition.kind)?.build)(definition)
}
