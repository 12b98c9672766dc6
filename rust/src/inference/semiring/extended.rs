//! Probabilities with an exponent of their own.

use std::f64::consts::LN_2;

use super::{Entry, Form, Probability, Semiring};
use crate::simd::math::{self, power_of_two, split, split_exp};
use crate::simd::*;

/// Below this log, an exponent would overflow.
const LEAST_LOG: f64 = -1e308;
/// Below this, a quotient of a mantissa could be subnormal, and would not split.
const LEAST_NUMERATOR: f64 = 1e-300;

/// `mantissa * 2^exponent`, with a mantissa not far from 1. Zero has the exponent `-inf`.
#[derive(Clone, Copy)]
pub struct ExtendedRange<S: Simd> {
    mantissa: Vector<S>,
    exponent: Vector<S>,
}

impl<S: Simd> ExtendedRange<S> {
    /// The value over `2^exponent`, for a finite exponent that is not below its own.
    #[inline(always)]
    fn add_over(self, exponent: Vector<S>, sum: Vector<S>) -> Vector<S> {
        self.mantissa.mul_add(power_of_two(self.exponent - exponent), sum)
    }
}

impl<S: Simd> Semiring<S> for ExtendedRange<S> {
    const FORM: Form = Form::ExtendedRange;
    type Cell = [Lanes; 2];

    #[inline(always)]
    fn load(s: S, cell: &[Lanes; 2]) -> Self {
        Self { mantissa: cell[0].load(s), exponent: cell[1].load(s) }
    }
    #[inline(always)]
    fn store(self, cell: &mut [Lanes; 2]) {
        cell[0].store(self.mantissa);
        cell[1].store(self.exponent);
    }
    #[inline(always)]
    fn constant(s: S, entry: Entry) -> Self {
        Self { mantissa: splat(s, entry[0]), exponent: splat(s, entry[1]) }
    }
    #[inline(always)]
    fn gather(s: S, entry: impl Fn(usize) -> Entry) -> Self {
        let mantissa = gather(
            s,
            #[inline(always)]
            |lane| entry(lane)[0],
        );
        Self {
            mantissa,
            exponent: gather(
                s,
                #[inline(always)]
                |lane| entry(lane)[1],
            ),
        }
    }
    #[inline(always)]
    fn lane(cell: &[Lanes; 2], lane: usize) -> Entry {
        [cell[0].0[lane], cell[1].0[lane]]
    }
    #[inline(always)]
    fn zero(s: S) -> Self {
        Self::constant(s, [1.0, f64::NEG_INFINITY])
    }
    #[inline(always)]
    fn select(mask: Mask<S>, chosen: Self, other: Self) -> Self {
        let mantissa = mask.select(chosen.mantissa, other.mantissa);
        Self { mantissa, exponent: mask.select(chosen.exponent, other.exponent) }
    }
    #[inline(always)]
    fn from_log(log: Vector<S>) -> Self {
        let (mantissa, exponent) = split_exp(log);
        Self::select(log.simd_gt(LEAST_LOG), Self { mantissa, exponent }, Self::zero(log.simd))
    }
    #[inline(always)]
    fn ln(self) -> Vector<S> {
        self.exponent.mul_add(LN_2, math::ln(self.mantissa))
    }
    #[inline(always)]
    fn value(self) -> Vector<S> {
        self.mantissa * power_of_two(self.exponent)
    }
    #[inline(always)]
    fn is_zero(self) -> Mask<S> {
        self.exponent.simd_eq(f64::NEG_INFINITY)
    }
    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self { mantissa: self.mantissa * other.mantissa, exponent: self.exponent + other.exponent }
    }
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let exponent = self.exponent.max(other.exponent);
        let (top, zero) = (exponent.max(f64::MIN), splat(exponent.simd, 0.0));
        Self { mantissa: self.add_over(top, other.add_over(top, zero)), exponent }
    }
    #[inline(always)]
    fn rescaler(self) -> (Self, Vector<S>) {
        let exponent = only(!self.is_zero(), self.exponent);
        (Self { mantissa: splat(exponent.simd, 1.0), exponent: -exponent }, exponent * LN_2)
    }

    #[inline(always)]
    fn from_planes(plane: impl Fn(usize) -> Vector<S>) -> Self {
        Self { mantissa: plane(0), exponent: plane(1) }
    }
    #[inline(always)]
    fn plane(self, index: usize) -> Vector<S> {
        if index == 0 { self.mantissa } else { self.exponent }
    }
    #[inline(always)]
    fn sum_of_lanes(self) -> Self {
        let s = self.exponent.simd;
        let exponent = splat(s, self.exponent.reduce_max());
        let shares = self.add_over(exponent.max(f64::MIN), splat(s, 0.0));
        Self { mantissa: splat(s, shares.reduce_sum()), exponent }
    }
    #[inline(always)]
    fn normalized(self) -> Self {
        let (mantissa, carry) = split(self.mantissa);
        Self { mantissa, exponent: self.exponent + carry }
    }

    /// Finds the top exponents first, which halves the work of adding term by term.
    #[inline(always)]
    fn sums_of_products<Term, const T: usize>(
        s: S,
        terms: impl Iterator<Item = Term> + Clone,
        factors: impl Fn(Term) -> [[Self; T]; 2],
    ) -> [Self; T] {
        let mut sums = [Self::constant(s, [0.0, f64::NEG_INFINITY]); T];
        for term in terms.clone() {
            let [a, b] = factors(term);
            for i in 0..T {
                sums[i].exponent = sums[i].exponent.max(a[i].exponent + b[i].exponent);
            }
        }
        for term in terms {
            let [a, b] = factors(term);
            for i in 0..T {
                let top = sums[i].exponent.max(f64::MIN);
                sums[i].mantissa = a[i].times(b[i]).add_over(top, sums[i].mantissa);
            }
        }
        sums
    }
}

impl<S: Simd> Probability<S> for ExtendedRange<S> {
    #[inline(always)]
    fn ratio(numerator: Vector<S>, denominator: Self) -> Self {
        let (mantissa, exponent) = split(numerator / denominator.mantissa);
        let quotient = Self { mantissa, exponent: exponent - denominator.exponent };
        let positive = numerator.simd_gt(LEAST_NUMERATOR) & !denominator.is_zero();
        Self::select(positive, quotient, Self::zero(numerator.simd))
    }
}
