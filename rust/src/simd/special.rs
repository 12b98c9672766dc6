//! The gamma function's logarithm and derivatives on vectors, for positive arguments.
//!
//! Each steps its argument up until the asymptotic series is exact to rounding.

use super::math::{ln, polynomial};
use super::*;

const STEPS: usize = 10;
pub const HALF_LN_TAU: f64 = 0.918_938_533_204_672_8;

#[inline(always)]
pub fn ln_gamma<S: Simd>(x: Vector<S>) -> Vector<S> {
    const SERIES: [f64; 6] =
        [-691.0 / 360_360.0, 1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    let small = x.simd_lt(STEPS as f64);
    let mut product = x;
    for step in 1..STEPS {
        product *= x + step as f64;
    }
    let z = small.select(x + STEPS as f64, x);
    let inverse = splat(x.simd, 1.0) / z;
    let tail = polynomial(inverse * inverse, &SERIES).mul_add(inverse, HALF_LN_TAU);
    (z - 0.5).mul_add(ln(z), tail - z) - only(small, ln(product))
}

/// The first two derivatives of `ln_gamma`.
#[inline(always)]
pub fn digamma_trigamma<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    const FIRST: [f64; 6] =
        [-691.0 / 32760.0, 1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];
    const SECOND: [f64; 6] =
        [-691.0 / 2730.0, 5.0 / 66.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 1.0 / 6.0];
    let one = splat(x.simd, 1.0);
    let z = x + STEPS as f64;
    let inverse = one / z;
    let square = inverse * inverse;
    let mut first = ln(z) - inverse * 0.5 - square * polynomial(square, &FIRST);
    let mut second = inverse + square * polynomial(square, &SECOND).mul_add(inverse, 0.5);
    for step in 0..STEPS {
        let term = one / (x + step as f64);
        first -= term;
        second = term.mul_add(term, second);
    }
    (first, second)
}

#[cfg(test)]
mod tests {
    use statrs::function::gamma;

    use super::*;
    use crate::simd::math::tests::on_every_level;

    #[inline(always)]
    fn first<S: Simd>(x: Vector<S>) -> Vector<S> {
        digamma_trigamma(x).0
    }

    #[inline(always)]
    fn second<S: Simd>(x: Vector<S>) -> Vector<S> {
        digamma_trigamma(x).1
    }

    #[test]
    fn agree_with_scalar_functions() {
        let close = |a: f64, b: f64, tolerance| (a - b).abs() <= tolerance * (1.0 + b.abs());
        for x in (-50..200).map(|i| (f64::from(i) * 0.1).exp()) {
            assert!(on_every_level!(ln_gamma, x).all(|y| close(y, gamma::ln_gamma(x), 1e-13)));
            assert!(on_every_level!(first, x).all(|y| close(y, gamma::digamma(x), 1e-12)));
            let slope = (gamma::digamma(x * 1.0001) - gamma::digamma(x * 0.9999)) / (x * 0.0002);
            assert!(on_every_level!(second, x).all(|y| close(y, slope, 1e-7)), "{x}");
        }
    }
}
