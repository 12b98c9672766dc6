//! Counts with mean `exp(eta)` and variance `mean + dispersion * mean^2`.

use super::gamma::Gamma;
use super::poisson::Poisson;
use super::*;
use crate::emissions::rising::{ln_rising, rising_derivatives};
use crate::emissions::tails::beta_tails;

const DISPERSIONS: Declaration = Declaration::per_output("dispersions", "dispersion", [1e-6, 1e4]);
pub const NEGATIVE_BINOMIAL: Kind = kind::<NegativeBinomial>(
    "negative_binomial",
    &[biases(Link::Rate), CONTROL_WEIGHTS, DISPERSIONS],
);

pub struct NegativeBinomial;

/// The gamma shape of the Poisson rate. Beyond the cap the counts are Poisson to the last digit.
#[inline(always)]
fn size(dispersion: f64) -> f64 {
    dispersion.recip().min(1e100)
}

impl Family for NegativeBinomial {
    const SUPPORT: Support = Support::Count;

    #[inline(always)]
    fn log_base<S: Simd>(y: Vector<S>) -> Vector<S> {
        Poisson::log_base(y)
    }

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, dispersion: f64) -> Vector<S> {
        let size = size(dispersion);
        ln_rising(size, y) + times_log(y, eta)
            - (y + size) * math::ln_1p(math::exp(eta) * size.recip())
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, dispersion: f64) -> Derivatives<S> {
        let mean = math::exp(eta);
        let inverse = splat(y.simd, 1.0) / mean.mul_add(dispersion, 1.0);
        ((y - mean) * inverse, mean * inverse * y.mul_add(dispersion, 1.0) * inverse)
    }

    #[inline(always)]
    fn shape_derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, dispersion: f64) -> Derivatives<S> {
        let (size, mean) = (size(dispersion), math::exp(eta));
        let (rising, odds) = (rising_derivatives(size, y), mean * size.recip());
        let inverse = splat(y.simd, 1.0) / (mean + size);
        let first = rising.0 - math::ln_1p(odds) + (mean - y) * inverse;
        let second = rising.1 + (odds - (mean - y) * inverse) * inverse;
        (first * -size, second.mul_add(size, first) * -size)
    }

    fn variance(mean: f64, dispersion: f64) -> f64 {
        mean + dispersion * mean * mean
    }

    fn sample(mean: f64, dispersion: f64, generator: &mut Generator) -> f64 {
        Poisson::sample(Gamma::sample(mean, size(dispersion), generator), 0.0, generator)
    }

    fn tails(y: f64, mean: f64, dispersion: f64) -> [f64; 2] {
        let tails = |count: f64| beta_tails(count, size(dispersion), mean / size(dispersion));
        [if y > 0.0 { tails(y)[1] } else { 0.0 }, tails(y + 1.0)[0]]
    }
}
