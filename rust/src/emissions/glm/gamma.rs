//! Positive values with mean `exp(eta)` and variance `mean^2 / shape`.

use rand::RngExt;
use statrs::function::gamma::{gamma_lr, gamma_ur};

use super::*;

pub struct Gamma;

impl Family for Gamma {
    const SUPPORT: Support = Support::Positive;
    const SHAPE: Option<(&'static str, [f64; 2])> = Some(("shapes", [1e-4, 1e8]));

    #[inline(always)]
    fn log_base<S: Simd>(y: Vector<S>) -> Vector<S> {
        -math::ln(y)
    }

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: Vector<S>) -> Vector<S> {
        let log_ratio = math::ln(y) - eta;
        shape * (log_ratio - math::exp(log_ratio))
            + (shape * math::ln(shape) - special::ln_gamma(shape))
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: Vector<S>) -> Derivatives<S> {
        let ratio = y * math::exp(-eta);
        (shape * (ratio - 1.0), shape * ratio)
    }

    #[inline(always)]
    fn shape_derivatives<S: Simd>(
        y: Vector<S>,
        eta: Vector<S>,
        shape: Vector<S>,
    ) -> Derivatives<S> {
        let (digamma, trigamma) = special::digamma_trigamma(shape);
        let misfit = math::ln(y) - eta - y * math::exp(-eta) + 1.0;
        let slope = shape * (misfit + (math::ln(shape) - digamma));
        (slope, shape * (shape * trigamma - 1.0) - slope)
    }

    fn link(mean: f64) -> f64 {
        mean.ln()
    }

    fn variance(mean: f64, shape: f64) -> f64 {
        mean * mean / shape
    }

    fn sample(mean: f64, shape: f64, generator: &mut Generator) -> f64 {
        let standard =
            generator.sample(rand_distr::Gamma::new(shape, 1.0).expect("positive shape"));
        (standard * mean / shape).max(f64::MIN_POSITIVE)
    }

    fn tails(y: f64, mean: f64, shape: f64) -> [f64; 2] {
        let standard = (y * shape / mean).clamp(1e-300, 1e300);
        [gamma_lr(shape, standard), gamma_ur(shape, standard)]
    }
}
