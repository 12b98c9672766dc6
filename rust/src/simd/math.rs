//! Exponentials and logarithms of vectors.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, SQRT_2};

use super::*;

/// Adding this rounds to an integer, which lands in the low bits.
const ROUNDER: f64 = 1.5 * TWO_TO_52;
const TWO_TO_52: f64 = (1u64 << 52) as f64;
const MANTISSA_BITS: u64 = (1 << 52) - 1;

/// Chebyshev fit of `(2^r - 1) / r` for `|r| <= 1/2`, highest power first.
const EXP2_SERIES: [f64; 11] = [
    4.454_960_598_186_518_6e-10,
    7.072_585_949_269_223e-9,
    1.017_806_244_584_577_4e-7,
    1.321_544_258_792_169e-6,
    1.525_273_382_983_612e-5,
    1.540_353_044_173_605e-4,
    1.333_355_814_641_693_6e-3,
    9.618_129_107_606_888e-3,
    5.550_410_866_482_16e-2,
    0.240_226_506_959_100_97,
    LN_2,
];

/// `2^(j / 16)`, and a Chebyshev fit of `(2^(r / 16) - 1) / r` for `|r| <= 1/2`.
const SIXTEENTHS: [[f64; LANES]; 2] = [
    [
        1.0,
        1.044_273_782_427_413_8,
        1.090_507_732_665_257_7,
        1.138_788_634_756_691_6,
        1.189_207_115_002_721,
        1.241_857_812_073_484,
        1.296_839_554_651_009_6,
        1.354_255_546_936_892_7,
    ],
    [
        SQRT_2,
        1.476_826_145_939_499_3,
        1.542_210_825_407_940_7,
        1.610_490_331_949_254_3,
        1.681_792_830_507_429,
        1.756_252_160_373_299_5,
        1.834_008_086_409_342_4,
        1.915_206_561_397_147_4,
    ],
];
const SIXTEENTH_SERIES: [f64; 6] = [
    9.181_334_960_907_254e-12,
    1.271_608_503_034_998_7e-9,
    1.467_610_032_183_767_2e-7,
    1.355_080_777_749_983e-5,
    9.383_847_928_089_873e-4,
    0.043_321_698_784_996_61,
];

/// Chebyshev fit of `2 atanh(f) / f` in `f^2`, for the `f` that `ln` forms.
const LN_SERIES: [f64; 8] = [
    0.146_178_071_534_173_25,
    0.153_316_117_220_550_08,
    0.181_828_924_325_368_7,
    0.222_222_110_893_794_96,
    0.285_714_286_262_538_36,
    0.399_999_999_998_988_9,
    0.666_666_666_666_667,
    2.0,
];

/// Horner's rule on odd and even powers apart, which halves the latency.
#[inline(always)]
pub(super) fn polynomial<S: Simd, const N: usize>(x: Vector<S>, series: &[f64; N]) -> Vector<S> {
    let square = x * x;
    let mut sums = [splat(x.simd, series[0]), splat(x.simd, series[1])];
    for i in 2..N {
        sums[i % 2] = sums[i % 2].mul_add(square, series[i]);
    }
    sums[N % 2].mul_add(x, sums[(N + 1) % 2])
}

/// `2^n` for whole `n <= 1023`. Zero below the normal range.
#[inline(always)]
pub fn power_of_two<S: Simd>(n: Vector<S>) -> Vector<S> {
    Vector::from_bits((n.max(-1023.0) + (TWO_TO_52 + 1023.0)).to_bits() << 52u32)
}

/// `(m, e)` with `x = m 2^e` and `1 <= m < 2`, for normal positive `x`. Zero gives `(1, -1023)`.
#[inline(always)]
pub fn split<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let bits = x.to_bits();
    let mantissa = Vector::from_bits((bits & MANTISSA_BITS) | 1f64.to_bits());
    let exponent = Vector::from_bits((bits >> 52u32) | TWO_TO_52.to_bits()) - (TWO_TO_52 + 1023.0);
    (mantissa, exponent)
}

/// `1 / 2^e` for the `e` of `split`.
#[inline(always)]
pub fn inverse_scale<S: Simd>(x: Vector<S>) -> Vector<S> {
    let top = splat(x.simd, 2f64.powi(1023)).to_bits();
    Vector::from_bits(top - (x.to_bits() & f64::INFINITY.to_bits()))
}

/// `(m, e)` with `exp(x) = m 2^e`, for any finite `x`.
#[inline(always)]
pub fn split_exp<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let power = x * LOG2_E;
    let whole = (power + ROUNDER) - ROUNDER;
    // Beyond 2^51 the rounding trick is off by a unit in the last place of `power`.
    let rest = (power - whole).max(-0.5).min(0.5);
    (polynomial(rest, &EXP2_SERIES).mul_add(rest, 1.0), whole)
}

/// `exp(x)` for `x <= 709`, and zero for NaN or `x` below about `cutoff`, itself at least -708.
///
/// The error is that of moving `x` by a unit in its last place. Several vectors advance in step,
/// since one alone would wait on its own latency.
#[inline(always)]
pub fn exp_each_above<S: Simd, const N: usize>(x: [Vector<S>; N], cutoff: f64) -> [Vector<S>; N] {
    if is_wide(x[0].simd) {
        let mut values = x;
        for i in 0..N {
            values[i] = exp_by_table(x[i], cutoff);
        }
        return values;
    }
    let (mut rests, mut rounded, mut sums) = (x, x, x);
    for i in 0..N {
        rounded[i] = x[i].mul_add(LOG2_E, ROUNDER);
        rests[i] = x[i].mul_sub(LOG2_E, rounded[i] - ROUNDER);
        sums[i] = if N == 1 {
            polynomial(rests[i], &EXP2_SERIES)
        } else {
            rests[i].mul_add(EXP2_SERIES[0], EXP2_SERIES[1])
        };
    }
    if N > 1 {
        // If the compiler unrolled this loop, it would put the vectors one after the other again.
        for term in std::hint::black_box(&EXP2_SERIES[2..]) {
            for i in 0..N {
                sums[i] = sums[i].mul_add(rests[i], *term);
            }
        }
    }
    for i in 0..N {
        let bits = sums[i].mul_add(rests[i], 1.0).to_bits() + (rounded[i].to_bits() << 52u32);
        sums[i] = only(rounded[i].simd_gt(cutoff * LOG2_E + ROUNDER), Vector::from_bits(bits));
    }
    sums
}

/// Where a lookup among sixteen numbers is one instruction, it halves the series.
#[inline(always)]
fn exp_by_table<S: Simd>(x: Vector<S>, cutoff: f64) -> Vector<S> {
    const SCALE: f64 = 16.0 * LOG2_E;
    let (s, rounded) = (x.simd, x.mul_add(SCALE, ROUNDER));
    let rest = x.mul_sub(SCALE, rounded - ROUNDER);
    let mut series = splat(s, SIXTEENTH_SERIES[0]);
    for term in &SIXTEENTH_SERIES[1..] {
        series = series.mul_add(rest, *term);
    }
    let [low, high] = &SIXTEENTHS;
    let root = look_up(Vector::load_array_ref(s, low), Vector::load_array_ref(s, high), rounded);
    let power = (rounded.to_bits() << 48u32) & !MANTISSA_BITS;
    let bits = (root * rest).mul_add(series, root).to_bits() + power;
    only(rounded.simd_gt(cutoff * SCALE + ROUNDER), Vector::from_bits(bits))
}

/// Saturates at `exp(709)`, and is never subnormal.
#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    exp_each_above([x.min(709.0)], -708.0)[0]
}

/// For finite `x >= 0`.
#[inline(always)]
pub fn ln<S: Simd>(x: Vector<S>) -> Vector<S> {
    let s = x.simd;
    let subnormal = x.simd_lt(f64::MIN_POSITIVE);
    let (mantissa, exponent) = split(subnormal.select(x * TWO_TO_52, x));
    let high = mantissa.simd_gt(2.0 * FRAC_1_SQRT_2);
    let mantissa = high.select(mantissa * 0.5, mantissa);
    let exponent = exponent + only(high, splat(s, 1.0)) - only(subnormal, splat(s, 52.0));
    let f = (mantissa - 1.0) / (mantissa + 1.0);
    let log = exponent.mul_add(LN_2, f * polynomial(f * f, &LN_SERIES));
    x.simd_gt(0.0).select(log, splat(s, f64::NEG_INFINITY))
}

/// `ln(1 + x)` for `x >= 0`.
#[inline(always)]
pub fn ln_1p<S: Simd>(x: Vector<S>) -> Vector<S> {
    let x = x.min(f64::MAX);
    let sum = x + 1.0;
    ln(sum) + (x - (sum - 1.0)) / sum
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Evaluates a vector function at one point, on every level.
    macro_rules! on_every_level {
        ($function:ident, $x:expr) => {
            levels().into_iter().map(|name| {
                set_level(name);
                vectorized!(|s| $function(splat(s, $x)).to_array()[3])
            })
        };
    }
    pub(crate) use on_every_level;

    fn ulps(found: f64, exact: f64) -> f64 {
        (found - exact).abs() / (exact.abs() * f64::EPSILON).max(f64::MIN_POSITIVE)
    }

    #[test]
    fn exp_is_as_exact_as_its_argument() {
        for x in (-7000..7000).map(|i| f64::from(i) * 0.100_37) {
            assert!(on_every_level!(exp, x).all(|y| ulps(y, x.exp()) <= 2.0 + x.abs()), "{x}");
        }
        assert!(on_every_level!(exp, f64::NEG_INFINITY).all(|y| y == 0.0));
        assert!(on_every_level!(exp, 0.0).all(|y| y == 1.0));
    }

    #[test]
    fn logarithms_are_within_three_ulps() {
        let wide = (-7400..7000).map(|i| (f64::from(i) * 0.100_37).exp());
        for x in wide.chain((1..3000).map(|i| f64::from(i) * 1e-3)) {
            assert!(on_every_level!(ln, x).all(|y| ulps(y, x.ln()) <= 3.0), "{x}");
            assert!(on_every_level!(ln_1p, x).all(|y| ulps(y, x.ln_1p()) <= 3.0), "{x}");
        }
        assert!(on_every_level!(ln, 0.0).all(|y| y == f64::NEG_INFINITY));
    }
}
