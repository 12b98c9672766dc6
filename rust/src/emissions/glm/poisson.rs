//! Counts with mean and variance `exp(eta)`.

use rand::RngExt;

use super::*;
use crate::emissions::tails::gamma_tails;

pub const POISSON: Kind = kind::<Poisson>("poisson", &[biases(Link::Rate), CONTROL_WEIGHTS]);

pub struct Poisson;

impl Family for Poisson {
    const SUPPORT: Support = Support::Count;
    const IS_CANONICAL: bool = true;

    #[inline(always)]
    fn log_base<S: Simd>(y: Vector<S>) -> Vector<S> {
        -special::ln_factorial(y)
    }

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, _shape: f64) -> Vector<S> {
        times_log(y, eta) - math::exp(eta)
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, _shape: f64) -> Derivatives<S> {
        let mean = math::exp(eta);
        (y - mean, mean)
    }

    fn variance(mean: f64, _shape: f64) -> f64 {
        mean
    }

    fn sample(mean: f64, _shape: f64, generator: &mut Generator) -> f64 {
        // The sampler refuses a mean of zero, and one so large that the noise is lost in rounding.
        rand_distr::Poisson::new(mean).map_or(mean.round(), |counts| generator.sample(counts))
    }

    fn tails(y: f64, mean: f64, _shape: f64) -> [f64; 2] {
        [if y > 0.0 { gamma_tails(y, mean)[1] } else { 0.0 }, gamma_tails(y + 1.0, mean)[0]]
    }
}
