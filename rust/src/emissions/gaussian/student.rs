//! Student's t, as a Gaussian whose precision is drawn afresh for each row.

use rand::RngExt;
use rand_distr::ChiSquared;

use super::distances::Distances;
use crate::emissions::rising::{ln_rising, rising_derivatives};
use crate::random::Generator;
use crate::simd::math::ln_1p;
use crate::simd::special::HALF_LN_TAU;
use crate::simd::*;

#[inline(always)]
fn log_normalizer<S: Simd>(dof: f64, count: Vector<S>) -> Vector<S> {
    ln_rising(dof * 0.5, count * 0.5) - count * HALF_LN_TAU
}

pub fn scalar_log_normalizer(dof: f64, count: f64) -> f64 {
    vectorized!(|s| log_normalizer(dof, splat(s, count)).to_array()[0])
}

/// The first two derivatives of `log_normalizer` by `dof`.
#[inline(always)]
fn normalizer_derivatives<S: Simd>(dof: f64, count: Vector<S>) -> (Vector<S>, Vector<S>) {
    let (first, second) = rising_derivatives(dof * 0.5, count * 0.5);
    ((first - count / dof) * 0.5, second * 0.25 + count * (0.5 / (dof * dof)))
}

/// Turns squared distances into log densities.
pub fn log_densities(dof: f64, distances: &Distances, state: usize, squares: &mut [Lanes]) {
    vectorized!(|s| {
        let size = splat(s, distances.size as f64);
        let whole = log_normalizer(dof, size) - distances.covariances.half_log_dets[state];
        for (t, square) in squares.iter_mut().enumerate() {
            let (count, constant) = match distances.observed(t) {
                Some([count, half_log_det]) => {
                    (count.load(s), log_normalizer(dof, count.load(s)) - half_log_det.load(s))
                }
                None => (size, whole),
            };
            square.store(constant - (count + dof) * 0.5 * ln_1p(square.load(s) * dof.recip()));
        }
    });
}

/// Turns squared distances into posterior weights times expected precisions.
///
/// `counts` gives the number of observed outputs at a step that may have fewer than `size`.
/// Returns the total posterior weight, and the slope and curvature by `ln(dof)`.
pub fn reweigh<'a>(
    dof: f64,
    size: usize,
    counts: impl Fn(usize) -> Option<&'a Lanes>,
    weights: &[Lanes],
    squares: &mut [Lanes],
) -> [f64; 3] {
    vectorized!(|s| {
        let size = splat(s, size as f64);
        let whole = normalizer_derivatives(dof, size);
        let [mut total, mut first, mut second] = [splat(s, 0.0); 3];
        for (t, (out, weight)) in squares.iter_mut().zip(weights).enumerate() {
            let (count, constant) = match counts(t) {
                Some(count) => (count.load(s), normalizer_derivatives(dof, count.load(s))),
                None => (size, whole),
            };
            let (square, weight) = (out.load(s).min(1e300), weight.load(s));
            let inverse = splat(s, 1.0) / (square + dof);
            let (precision, share) = ((count + dof) * inverse, square * inverse * dof.recip());
            total += weight;
            first +=
                weight * (constant.0 + ((count + dof) * share - ln_1p(square * dof.recip())) * 0.5);
            second += weight
                * (constant.1
                    + share * (splat(s, 1.0) - precision * (square + 2.0 * dof) * (0.5 / dof)));
            out.store(weight * precision);
        }
        let slope = dof * first.reduce_sum();
        [total.reduce_sum(), slope, -slope - dof * dof * second.reduce_sum()]
    })
}

pub fn sample_scale(dof: f64, generator: &mut Generator) -> f64 {
    (dof / generator.sample(ChiSquared::new(dof).expect("positive dofs"))).sqrt()
}
