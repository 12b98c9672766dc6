//! Counts with mean and variance `exp(eta)`.

use rand::RngExt;
use statrs::function::gamma::{gamma_lr, gamma_ur};

use super::*;

pub struct Poisson;

impl Family for Poisson {
    const SUPPORT: Support = Support::Count;

    #[inline(always)]
    fn log_base<S: Simd>(y: Vector<S>) -> Vector<S> {
        -special::ln_gamma(y + 1.0)
    }

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, _shape: Vector<S>) -> Vector<S> {
        times_log(y, eta) - math::exp(eta)
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, _shape: Vector<S>) -> Derivatives<S> {
        let mean = math::exp(eta);
        (y - mean, mean)
    }

    fn variance(mean: f64, _shape: f64) -> f64 {
        mean
    }

    fn sample(mean: f64, _shape: f64, generator: &mut Generator) -> f64 {
        // The sampler refuses a mean of zero, and one so large that the noise is lost in rounding.
        rand_distr::Poisson::new(mean).map_or(mean.round(), |law| generator.sample(law))
    }

    fn tails(y: f64, mean: f64, _shape: f64) -> [f64; 2] {
        let mean = mean.clamp(1e-300, 1e300);
        [if y > 0.0 { gamma_ur(y, mean) } else { 0.0 }, gamma_lr(y + 1.0, mean)]
    }
}
