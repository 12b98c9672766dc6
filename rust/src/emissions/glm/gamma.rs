//! Positive values with mean `exp(eta)` and variance `mean^2 / shape`.

use rand::RngExt;

use super::*;
use crate::emissions::rising::{STIRLING_FROM, stirling_error};
use crate::emissions::tails::gamma_tails;

const SHAPES: Declaration = Declaration::per_output("shapes", "shape", [1e-4, 1e8]);
pub const GAMMA: Kind = kind::<Gamma>("gamma", &[biases(Link::Log), CONTROL_WEIGHTS, SHAPES]);

pub struct Gamma;

/// `1 + x - exp(x)`, which a large shape multiplies, so it must keep its digits near zero.
#[inline(always)]
fn misfit<S: Simd>(x: Vector<S>) -> Vector<S> {
    let series = x.mul_add(1.0 / 120.0, 1.0 / 24.0).mul_add(x, 1.0 / 6.0).mul_add(x, 0.5);
    x.abs().simd_lt(1e-3).select(-(x * x * series), x + 1.0 - math::exp(x))
}

impl Family for Gamma {
    const SUPPORT: Support = Support::Positive;

    #[inline(always)]
    fn log_base<S: Simd>(y: Vector<S>) -> Vector<S> {
        -math::ln(y)
    }

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Vector<S> {
        let (large, shape) = (shape >= STIRLING_FROM, splat(y.simd, shape));
        let constant = if large {
            math::ln(shape) * 0.5
                - special::HALF_LN_TAU
                - stirling_error(splat(y.simd, 1.0) / shape)
        } else {
            shape * (math::ln(shape) - 1.0) - special::ln_gamma(shape)
        };
        shape.mul_add(misfit(math::ln(y) - eta), constant)
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Derivatives<S> {
        let ratio = y * math::exp(-eta);
        ((ratio - 1.0) * shape, ratio * shape)
    }

    #[inline(always)]
    fn shape_derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, shape: f64) -> Derivatives<S> {
        let shape = splat(y.simd, shape);
        let (digamma, trigamma) = special::digamma_trigamma(shape);
        let slope = shape * (misfit(math::ln(y) - eta) + (math::ln(shape) - digamma));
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
        gamma_tails(shape, y * shape / mean)
    }
}
