//! Proportions with mean `sigmoid(eta)`. The two shapes of the beta distribution sum to the precision.

use rand::RngExt;

use super::bernoulli::Bernoulli;
use super::*;
use crate::emissions::tails::beta_tails;

const PRECISIONS: Declaration = Declaration::per_output("precisions", "precision", [1e-4, 1e6]);
pub const BETA: Kind =
    kind::<Beta>("beta", &[biases(Link::Proportion), CONTROL_WEIGHTS, PRECISIONS]);

/// Beyond this predictor, one of the two shapes would underflow.
const FURTHEST: f64 = 300.0;

pub struct Beta;

/// The mean, and one less the mean.
#[inline(always)]
fn shares<S: Simd>(eta: Vector<S>) -> [Vector<S>; 2] {
    let odds = math::exp(eta.max(-FURTHEST).min(FURTHEST));
    let rest = splat(eta.simd, 1.0) / (odds + 1.0);
    [odds * rest, rest]
}

/// For one shape `a` and the log that it multiplies: the slope of `a * log - ln Γ(a)` by `ln a`,
/// and `a^2` times the trigamma function. Both stay finite as `a` nears zero.
#[inline(always)]
fn by_log_of<S: Simd>(a: Vector<S>, log: Vector<S>) -> Derivatives<S> {
    let (digamma, trigamma) = special::digamma_trigamma(a + 1.0);
    (a.mul_add(log - digamma, 1.0), (a * a).mul_add(trigamma, 1.0))
}

/// `ln(y)` and `ln(1 - y)`.
#[inline(always)]
fn logs<S: Simd>(y: Vector<S>) -> [Vector<S>; 2] {
    [math::ln(y), -math::ln_1p(y / (splat(y.simd, 1.0) - y))]
}

/// Curvatures are Fisher's expected ones, since the observed ones may be negative.
impl Family for Beta {
    const SUPPORT: Support = Support::Proportion;

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, precision: f64) -> Vector<S> {
        let ([mean, rest], [log, log_rest]) = (shares(eta), logs(y));
        let (a, b) = (mean * precision, rest * precision);
        special::ln_gamma(splat(y.simd, precision)) - special::ln_gamma(a) - special::ln_gamma(b)
            + (a - 1.0) * log
            + (b - 1.0) * log_rest
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, precision: f64) -> Derivatives<S> {
        let ([mean, rest], [log, log_rest]) = (shares(eta), logs(y));
        let (a, b) = (by_log_of(mean * precision, log), by_log_of(rest * precision, log_rest));
        (rest * a.0 - mean * b.0, rest * rest * a.1 + mean * mean * b.1)
    }

    #[inline(always)]
    fn shape_derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, precision: f64) -> Derivatives<S> {
        let ([mean, rest], [log, log_rest]) = (shares(eta), logs(y));
        let (a, b) = (by_log_of(mean * precision, log), by_log_of(rest * precision, log_rest));
        let whole = by_log_of(splat(y.simd, precision), splat(y.simd, 0.0));
        (a.0 + b.0 - whole.0, a.1 + b.1 - whole.1)
    }

    fn best_eta(_average: f64, _eta: f64, _precision: f64) -> Option<f64> {
        None
    }

    fn mean(eta: f64) -> f64 {
        Bernoulli::mean(eta.clamp(-FURTHEST, FURTHEST)).min(1_f64.next_down())
    }

    fn variance(mean: f64, precision: f64) -> f64 {
        mean * (1.0 - mean) / (1.0 + precision)
    }

    fn sample(mean: f64, precision: f64, generator: &mut Generator) -> f64 {
        let beta = rand_distr::Beta::new(mean * precision, (1.0 - mean) * precision);
        beta.map_or(mean, |beta| generator.sample(beta)).clamp(f64::MIN_POSITIVE, 1_f64.next_down())
    }

    fn tails(y: f64, mean: f64, precision: f64) -> [f64; 2] {
        if y >= 1.0 {
            return [1.0, 0.0];
        }
        beta_tails(mean * precision, (1.0 - mean) * precision, y / (1.0 - y))
    }
}
