//! Positive values whose ratio to the scale `exp(eta)`, raised to the shape, is standard exponential.

use rand::RngExt;
use statrs::function::gamma::ln_gamma;

use super::*;

const SHAPES: Declaration = Declaration::per_output("shapes", "shape", [1e-2, 1e4]);
pub const WEIBULL: Kind = kind::<Weibull>("weibull", &[biases(Link::Log), CONTROL_WEIGHTS, SHAPES]);

/// Leaves room to sum the cumulative hazards, and to multiply them by the square of their log.
const HIGHEST_LOG: f64 = 600.0;

pub struct Weibull;

/// The log of the cumulative hazard `(y / scale)^shape`, and that hazard.
#[inline(always)]
fn hazard<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> [Vector<S>; 2] {
    let log = ((math::ln(y) - eta) * shape).min(HIGHEST_LOG);
    [log, math::exp(log)]
}

/// What `Family` calls the mean is the scale here.
impl Family for Weibull {
    const SUPPORT: Support = Support::Positive;

    #[inline(always)]
    fn log_base<S: Simd>(y: Vector<S>) -> Vector<S> {
        -math::ln(y)
    }

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Vector<S> {
        let [log, hazard] = hazard(y, eta, shape);
        math::ln(splat(y.simd, shape)) + log - hazard
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Derivatives<S> {
        let [_, hazard] = hazard(y, eta, shape);
        ((hazard - 1.0) * shape, hazard * (shape * shape))
    }

    fn steepness(shape: f64) -> f64 {
        shape
    }

    #[inline(always)]
    fn shape_derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Derivatives<S> {
        let [log, hazard] = hazard(y, eta, shape);
        let pull = log * (hazard - 1.0);
        (-pull + 1.0, pull + log * log * hazard)
    }

    #[inline(always)]
    fn averaged<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Vector<S> {
        hazard(y, eta, shape)[1]
    }

    fn best_eta(average: f64, eta: f64, shape: f64) -> Option<f64> {
        Some(eta + average.max(f64::MIN_POSITIVE).ln() / shape)
    }

    fn expectation(scale: f64, shape: f64) -> f64 {
        scale * ln_gamma(1.0 + shape.recip()).exp()
    }

    fn variance(scale: f64, shape: f64) -> f64 {
        let log_ratio = ln_gamma(1.0 + 2.0 / shape) - 2.0 * ln_gamma(1.0 + shape.recip());
        Self::expectation(scale, shape).powi(2) * log_ratio.exp_m1()
    }

    fn sample(scale: f64, shape: f64, generator: &mut Generator) -> f64 {
        let hazard: f64 = generator.sample(rand_distr::Exp1);
        (scale * hazard.powf(shape.recip())).clamp(f64::MIN_POSITIVE, f64::MAX)
    }

    fn tails(y: f64, scale: f64, shape: f64) -> [f64; 2] {
        let hazard = (y / scale).powf(shape);
        [-(-hazard).exp_m1(), (-hazard).exp()]
    }
}
