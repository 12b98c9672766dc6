//! Zero or one, with `P(y = 1) = sigmoid(eta)`.

use rand::RngExt;

use super::*;

pub const BERNOULLI: Kind = kind::<Bernoulli>("bernoulli", &[biases(Link::Logit), CONTROL_WEIGHTS]);

pub struct Bernoulli;

impl Family for Bernoulli {
    const SUPPORT: Support = Support::Category(2);
    const IS_CANONICAL: bool = true;

    #[inline(always)]
    fn log_kernel<S: Simd>(y: Vector<S>, eta: Vector<S>, _shape: f64) -> Vector<S> {
        y.simd_gt(0.0).select(eta, -eta).min(0.0) - math::ln_1p(math::exp(-eta.abs()))
    }

    #[inline(always)]
    fn derivatives<S: Simd>(y: Vector<S>, eta: Vector<S>, _shape: f64) -> Derivatives<S> {
        let odds = math::exp(-eta.abs());
        let likely = splat(y.simd, 1.0) / (odds + 1.0);
        let unlikely = odds * likely;
        let (one, zero) =
            (eta.simd_gt(0.0).select(likely, unlikely), eta.simd_gt(0.0).select(unlikely, likely));
        (y.simd_gt(0.0).select(zero, -one), likely * unlikely)
    }

    fn link(mean: f64) -> f64 {
        (mean.max(1e-16) / (1.0 - mean).max(1e-16)).ln()
    }

    fn mean(eta: f64) -> f64 {
        1.0 / (1.0 + (-eta).exp())
    }

    fn variance(mean: f64, _shape: f64) -> f64 {
        mean * (1.0 - mean)
    }

    fn sample(mean: f64, _shape: f64, generator: &mut Generator) -> f64 {
        f64::from(generator.random::<f64>() < mean)
    }

    fn tails(y: f64, mean: f64, _shape: f64) -> [f64; 2] {
        if y > 0.0 { [1.0 - mean, 0.0] } else { [0.0, mean] }
    }
}
