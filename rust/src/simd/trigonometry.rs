//! Sines and cosines of vectors.

use std::f64::consts::{FRAC_1_PI, TAU};

use super::math::polynomial;
use super::*;

/// Adding this rounds to an integer.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// What `TAU` lacks of two pi.
const TAU_REST: f64 = 2.449_293_598_294_706_4e-16;

/// Taylor's series of `sin(x) / x` or of `cos(x)` in `x^2`, highest power first. Up to a quarter
/// turn it is exact to rounding.
const fn taylor(first_power: usize) -> [f64; 11] {
    let (mut series, mut index) = ([1.0; 11], 10);
    while index > 0 {
        let power = first_power + 2 * (11 - index);
        series[index - 1] = -series[index] / (power * (power - 1)) as f64;
        index -= 1;
    }
    series
}

/// The sine and the cosine of half of the angle, once that is brought within half a turn of zero.
///
/// From them, `sin` and `1 - cos` of the whole angle follow with no cancellation.
#[inline(always)]
pub fn half_sin_cos<S: Simd>(angle: Vector<S>) -> (Vector<S>, Vector<S>) {
    let turns = angle.mul_add(0.5 * FRAC_1_PI, ROUNDER) - ROUNDER;
    // The clamp keeps angles that have no digits left from overflowing the series.
    let half = (turns.mul_add(-TAU_REST, turns.mul_add(-TAU, angle)) * 0.5).max(-2.0).min(2.0);
    let square = half * half;
    (half * polynomial(square, &const { taylor(1) }), polynomial(square, &const { taylor(0) }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::math::tests::on_every_level;

    #[inline(always)]
    fn sin<S: Simd>(angle: Vector<S>) -> Vector<S> {
        let (sin, cos) = half_sin_cos(angle);
        sin * cos * 2.0
    }

    #[test]
    fn agrees_with_the_scalar_sine() {
        for angle in (-2000..2000).map(|i| f64::from(i) * 0.0137) {
            assert!(
                on_every_level!(sin, angle).all(|y| (y - angle.sin()).abs() < 5e-15),
                "{angle}"
            );
        }
    }
}
