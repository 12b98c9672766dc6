//! Counts with mean `exp(eta)` and variance `mean + dispersion * mean^2`.

use statrs::function::beta::beta_reg;

use super::gamma::Gamma;
use super::poisson::Poisson;
use super::*;

pub struct NegativeBinomial;

impl Family for NegativeBinomial {
    const SUPPORT: Support = Support::Count;
    const SHAPE: Option<(&'static str, [f64; 2])> = Some(("dispersions", [1e-6, 1e4]));

    #[inline(always)]
    fn log_base<S: Simd>(y: Vector<S>) -> Vector<S> {
        Poisson::log_base(y)
    }

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, dispersion: Vector<S>) -> Vector<S> {
        let size = splat(y.simd, 1.0) / dispersion;
        special::ln_gamma(y + size) - special::ln_gamma(size)
            + times_log(y, eta + math::ln(dispersion))
            - (y + size) * math::ln_1p(dispersion * math::exp(eta))
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, dispersion: Vector<S>) -> Derivatives<S> {
        let mean = math::exp(eta);
        let inverse = splat(y.simd, 1.0) / dispersion.mul_add(mean, 1.0);
        ((y - mean) * inverse, mean * inverse * dispersion.mul_add(y, 1.0) * inverse)
    }

    #[inline(always)]
    fn shape_derivatives<S: Simd>(
        y: Vector<S>,
        eta: Vector<S>,
        dispersion: Vector<S>,
    ) -> Derivatives<S> {
        let (size, mean) = (splat(y.simd, 1.0) / dispersion, math::exp(eta));
        let (upper, lower) = (special::digamma_trigamma(y + size), special::digamma_trigamma(size));
        let inverse = splat(y.simd, 1.0) / (size + mean);
        let first = upper.0 - lower.0 - math::ln_1p(dispersion * mean) + (mean - y) * inverse;
        let second = upper.1 - lower.1 + (dispersion * mean - (mean - y) * inverse) * inverse;
        (-(size * first), -(size * size.mul_add(second, first)))
    }

    fn variance(mean: f64, dispersion: f64) -> f64 {
        mean + dispersion * mean * mean
    }

    fn sample(mean: f64, dispersion: f64, generator: &mut Generator) -> f64 {
        Poisson::sample(Gamma::sample(mean, dispersion.recip(), generator), 0.0, generator)
    }

    fn tails(y: f64, mean: f64, dispersion: f64) -> [f64; 2] {
        let (size, success) = (dispersion.recip(), 1.0 / (1.0 + dispersion * mean));
        [
            if y > 0.0 { beta_reg(size, y, success) } else { 0.0 },
            beta_reg(y + 1.0, size, 1.0 - success),
        ]
    }
}
