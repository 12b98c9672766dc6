//! Differences of log-gamma functions that keep their digits when the argument is huge, as it is
//! where Student's t nears the Gaussian and the negative binomial nears the Poisson.

use crate::simd::math::ln_1p;
use crate::simd::special::{digamma_trigamma, ln_gamma};
use crate::simd::*;

/// From here on, two terms of Stirling's series are exact to rounding.
pub const STIRLING_FROM: f64 = 1e3;

/// What `ln_gamma` has beyond Stirling's formula, from the inverse of a large argument.
#[inline(always)]
pub fn stirling_error<S: Simd>(inverse: Vector<S>) -> Vector<S> {
    (inverse * inverse).mul_add(-1.0 / 360.0, 1.0 / 12.0) * inverse
}

/// `ln(Γ(a + n) / Γ(a) / a^n)`.
#[inline(always)]
pub fn ln_rising<S: Simd>(a: f64, n: Vector<S>) -> Vector<S> {
    let (start, end) = (splat(n.simd, a), n + a);
    if a < STIRLING_FROM {
        return ln_gamma(end) - ln_gamma(start) - n * math::ln(start);
    }
    let one = splat(n.simd, 1.0);
    (end - 0.5) * ln_1p(n / a) - n + (stirling_error(one / end) - stirling_error(one / start))
}

/// The first two derivatives of `ln(Γ(a + n) / Γ(a))` by `a`.
#[inline(always)]
pub fn rising_derivatives<S: Simd>(a: f64, n: Vector<S>) -> (Vector<S>, Vector<S>) {
    if a < STIRLING_FROM {
        let (upper, lower) = (digamma_trigamma(n + a), digamma_trigamma(splat(n.simd, a)));
        return (upper.0 - lower.0, upper.1 - lower.1);
    }
    let (late, early) = (splat(n.simd, 1.0) / (n + a), 1.0 / a);
    // Every term of the two series is a multiple of this difference of inverses.
    let gap = n * late * early;
    let first = ln_1p(n * early) + gap * ((late + early) * (1.0 / 12.0) + 0.5);
    let cubic = (late * (late + early) + early * early) * (1.0 / 6.0);
    (first, -(gap * ((late + early) * 0.5 + cubic + 1.0)))
}
