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

/// For whole numbers. Most counts are small, and are looked up.
#[inline(always)]
pub fn ln_factorial<S: Simd>(n: Vector<S>) -> Vector<S> {
    const SMALL: [[f64; LANES]; 2] = [
        [
            0.0,
            0.0,
            std::f64::consts::LN_2,
            1.791_759_469_228_055,
            3.178_053_830_347_945_8,
            4.787_491_742_782_046,
            6.579_251_212_010_101,
            8.525_161_361_065_415,
        ],
        [
            10.604_602_902_745_25,
            12.801_827_480_081_469,
            15.104_412_573_075_516,
            17.502_307_845_873_887,
            19.987_214_495_661_885,
            22.552_163_853_123_425,
            25.191_221_182_738_68,
            27.899_271_383_840_89,
        ],
    ];
    if !n.simd_lt(2.0 * LANES as f64).all_true() {
        return ln_gamma(n + 1.0);
    }
    let (low, high) = (Vector::load_array(n.simd, SMALL[0]), Vector::load_array(n.simd, SMALL[1]));
    // That sum has the number in its lowest bits.
    look_up(low, high, n + (1u64 << 52) as f64)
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
        for n in (0..40).map(f64::from) {
            assert!(on_every_level!(ln_factorial, n).all(|y| close(
                y,
                gamma::ln_gamma(n + 1.0),
                1e-13
            )));
        }
        for x in (-50..200).map(|i| (f64::from(i) * 0.1).exp()) {
            assert!(on_every_level!(ln_gamma, x).all(|y| close(y, gamma::ln_gamma(x), 1e-13)));
            assert!(on_every_level!(first, x).all(|y| close(y, gamma::digamma(x), 1e-12)));
            let slope = (gamma::digamma(x * 1.0001) - gamma::digamma(x * 0.9999)) / (x * 0.0002);
            assert!(on_every_level!(second, x).all(|y| close(y, slope, 1e-7)), "{x}");
        }
    }
}
