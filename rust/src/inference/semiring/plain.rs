//! The weights that are one number: a probability, or the log of the best path's.

use std::f64::consts::LN_2;

use super::{Entry, Form, NEGLIGIBLE, Probability, Semiring};
use crate::simd::math::{self, inverse_scale, split};
use crate::simd::*;

/// The methods that are the same for every weight made of one vector.
macro_rules! one_vector {
    ($zero:expr) => {
        type Cell = Lanes;

        #[inline(always)]
        fn raw(self) -> Vector<S> {
            self.0
        }
        #[inline(always)]
        fn from_raw(raw: Vector<S>) -> Self {
            Self(raw)
        }
        #[inline(always)]
        fn from_planes(plane: impl Fn(usize) -> Vector<S>) -> Self {
            Self(plane(0))
        }
        #[inline(always)]
        fn plane(self, _index: usize) -> Vector<S> {
            self.0
        }
        #[inline(always)]
        fn load(s: S, cell: &Lanes) -> Self {
            Self(cell.load(s))
        }
        #[inline(always)]
        fn store(self, cell: &mut Lanes) {
            cell.store(self.0);
        }
        #[inline(always)]
        fn constant(s: S, entry: Entry) -> Self {
            Self(splat(s, entry[0]))
        }
        #[inline(always)]
        fn gather(s: S, entry: impl Fn(usize) -> Entry) -> Self {
            Self(gather(
                s,
                #[inline(always)]
                |lane| entry(lane)[0],
            ))
        }
        #[inline(always)]
        fn lane(cell: &Lanes, lane: usize) -> Entry {
            [cell.0[lane], 0.0]
        }
        #[inline(always)]
        fn zero(s: S) -> Self {
            Self(splat(s, $zero))
        }
        #[inline(always)]
        fn select(mask: Mask<S>, chosen: Self, other: Self) -> Self {
            Self(mask.select(chosen.0, other.0))
        }
        #[inline(always)]
        fn is_zero(self) -> Mask<S> {
            self.0.simd_eq($zero)
        }
    };
}

#[derive(Clone, Copy)]
pub struct Scaled<S: Simd>(Vector<S>);

impl<S: Simd> Semiring<S> for Scaled<S> {
    const FORM: Form = Form::Scaled;
    one_vector!(0.0);

    #[inline(always)]
    fn sum_of_lanes(self) -> Self {
        Self(splat(self.0.simd, self.0.reduce_sum()))
    }
    #[inline(always)]
    fn from_log(log: Vector<S>) -> Self {
        Self(math::exp_each_above([log], NEGLIGIBLE.ln())[0])
    }
    #[inline(always)]
    fn from_relative(density: Vector<S>) -> Self {
        Self(density)
    }
    #[inline(always)]
    fn ln(self) -> Vector<S> {
        math::ln(self.0)
    }
    #[inline(always)]
    fn value(self) -> Vector<S> {
        self.0
    }
    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0 * other.0)
    }
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
    #[inline(always)]
    fn times_plus(self, factor: Self, sum: Self) -> Self {
        Self(self.0.mul_add(factor.0, sum.0))
    }
    #[inline(always)]
    fn rescaler(self) -> (Self, Vector<S>) {
        (Self(inverse_scale(self.0)), split(self.0).1 * LN_2)
    }
}

impl<S: Simd> Probability<S> for Scaled<S> {
    #[inline(always)]
    fn ratio(numerator: Vector<S>, denominator: Self) -> Self {
        Self(only(denominator.0.simd_gt(0.0), numerator / denominator.0))
    }
}

/// The log probability of the best path.
#[derive(Clone, Copy)]
pub struct MaxPlus<S: Simd>(Vector<S>);

impl<S: Simd> Semiring<S> for MaxPlus<S> {
    const FORM: Form = Form::MaxPlus;
    one_vector!(f64::NEG_INFINITY);

    #[inline(always)]
    fn sum_of_lanes(self) -> Self {
        Self(splat(self.0.simd, self.0.reduce_max()))
    }
    #[inline(always)]
    fn from_log(log: Vector<S>) -> Self {
        Self(raise(splat(log.simd, f64::NEG_INFINITY), log))
    }
    #[inline(always)]
    fn ln(self) -> Vector<S> {
        self.0
    }
    #[inline(always)]
    fn value(self) -> Vector<S> {
        math::exp(self.0)
    }
    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
    #[inline(always)]
    fn rescaler(self) -> (Self, Vector<S>) {
        let log = self.0.max(f64::MIN);
        (Self(-log), log)
    }
}
