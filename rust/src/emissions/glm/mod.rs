//! Families in which each output has one linear predictor. A family states its density and
//! derivatives; `part` does the rest.

pub mod bernoulli;
pub mod beta;
mod conjugate;
pub mod gamma;
pub mod negative_binomial;
mod part;
pub mod poisson;
mod products;
pub mod weibull;

use super::Kind;
use crate::data::Support;
use crate::parameters::{Axis, Declaration, Link};
use crate::random::Generator;
use crate::simd::*;

const CONTROL_WEIGHTS: Declaration =
    Declaration::control_weights(&[Axis::State, Axis::Output, Axis::Control]);

const fn biases(link: Link) -> Declaration {
    Declaration::biases(&[Axis::State, Axis::Output], link)
}

/// A positive parameter among `parameters` is the family's shape.
const fn kind<F: Family>(name: &'static str, parameters: &'static [Declaration]) -> Kind {
    Kind { name, parameters, build: part::build::<F> }
}

/// A first derivative of the log density, and minus the second.
type Derivatives<S> = (Vector<S>, Vector<S>);

/// Methods on vectors must be `#[inline(always)]`.
trait Family: Send + Sync + 'static {
    const SUPPORT: Support;
    /// Whether the kernel is `y * eta` plus its value at zero.
    const IS_CANONICAL: bool = false;

    /// The part of the log density that is the same in every state.
    #[inline(always)]
    fn log_base<S: Simd>(y: Vector<S>) -> Vector<S> {
        splat(y.simd, 0.0)
    }

    /// The rest of it.
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Vector<S>;

    /// By `eta`. The third derivative may not be larger than `steepness` times the second.
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Derivatives<S>;

    fn steepness(_shape: f64) -> f64 {
        1.0
    }

    /// By the log of the shape.
    #[inline(always)]
    fn shape_derivatives<S: Simd>(y: Vector<S>, _eta: Vector<S>, _shape: f64) -> Derivatives<S> {
        (splat(y.simd, 0.0), splat(y.simd, 0.0))
    }

    /// The function of the output whose average `best_eta` takes.
    #[inline(always)]
    fn averaged<S: Simd>(y: Vector<S>, _eta: Vector<S>, _shape: f64) -> Vector<S> {
        y
    }

    /// The best predictor for all rows alike, if it has a closed form. `eta` is the present one.
    fn best_eta(average: f64, _eta: f64, _shape: f64) -> Option<f64> {
        Some(Self::link(average))
    }

    /// A finite `eta` that gives this mean, or all but.
    fn link(mean: f64) -> f64 {
        mean.max(1e-100).ln()
    }

    fn mean(eta: f64) -> f64 {
        eta.exp()
    }

    /// The output's mean, for a family whose `mean` is only a scale.
    fn expectation(mean: f64, _shape: f64) -> f64 {
        mean
    }

    fn variance(mean: f64, shape: f64) -> f64;
    fn sample(mean: f64, shape: f64, generator: &mut Generator) -> f64;
    /// The probabilities of values below `y`, and above.
    fn tails(y: f64, mean: f64, shape: f64) -> [f64; 2];
}

/// `count * log`, where zero times minus infinity is zero.
#[inline(always)]
fn times_log<S: Simd>(count: Vector<S>, log: Vector<S>) -> Vector<S> {
    only(count.simd_gt(0.0), count * log)
}
