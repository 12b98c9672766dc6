//! The three kinds of number that the recursions run on.
//!
//! `Scaled` is a plain probability, fast but limited in range. `ExtendedRange` adds an exponent of its own,
//! which gives the range of log space without its logarithms. `MaxPlus` is Viterbi's max-plus.

use std::f64::consts::LN_2;

use bytemuck::Pod;

use crate::simd::math::{self, inverse_scale, power_of_two, split, split_exp};
use crate::simd::*;

/// `Scaled` flushes less than this to zero. A product of two weights is then never subnormal.
pub const NEGLIGIBLE: f64 = 1e-150;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Scaled,
    ExtendedRange,
    MaxPlus,
}

/// One lane of a weight. Only `ExtendedRange` uses the second number.
pub type Entry = [f64; 2];

impl Form {
    pub fn entry(self, probability: f64) -> Entry {
        match self {
            Self::Scaled => [if probability < NEGLIGIBLE { 0.0 } else { probability }, 0.0],
            Self::ExtendedRange if probability == 0.0 => [1.0, f64::NEG_INFINITY],
            Self::ExtendedRange => {
                // Lifted first, so that a subnormal number splits too.
                let bits = (probability * 2f64.powi(64)).to_bits();
                [f64::from_bits(bits << 12 >> 12 | 1f64.to_bits()), (bits >> 52) as f64 - 1087.0]
            }
            Self::MaxPlus => [probability.ln(), 0.0],
        }
    }
}

pub trait Semiring<S: Simd>: Copy {
    const FORM: Form;
    /// The form in memory.
    type Cell: Pod;

    fn load(s: S, cell: &Self::Cell) -> Self;
    fn store(self, cell: &mut Self::Cell);
    fn constant(s: S, entry: Entry) -> Self;
    fn gather(s: S, entry: impl Fn(usize) -> Entry) -> Self;
    fn lane(cell: &Self::Cell, lane: usize) -> Entry;
    fn zero(s: S) -> Self;
    fn select(mask: Mask<S>, chosen: Self, other: Self) -> Self;
    /// For `log <= 0`. NaN gives zero.
    fn from_log(log: Vector<S>) -> Self;
    fn ln(self) -> Vector<S>;
    fn value(self) -> Vector<S>;
    fn is_zero(self) -> Mask<S>;
    fn times(self, other: Self) -> Self;
    fn plus(self, other: Self) -> Self;
    /// A factor that brings `self` near 1 without rounding, and the log of its inverse.
    fn rescaler(self) -> (Self, Vector<S>);

    /// From a density over its row's highest: the number itself for `Scaled`, else its log.
    #[inline(always)]
    fn from_relative(density: Vector<S>) -> Self {
        Self::from_log(density)
    }

    /// The one vector that `Scaled` and `MaxPlus` are made of. It grows with the weight.
    fn raw(self) -> Vector<S> {
        unreachable!("only for weights made of one vector")
    }

    fn from_raw(_raw: Vector<S>) -> Self {
        unreachable!("only for weights made of one vector")
    }

    #[inline(always)]
    fn times_plus(self, factor: Self, sum: Self) -> Self {
        self.times(factor).plus(sum)
    }

    #[inline(always)]
    fn sum_of_products(s: S, count: usize, factors: impl Fn(usize) -> (Self, Self)) -> Self {
        let mut sum = Self::zero(s);
        for index in 0..count {
            let (a, b) = factors(index);
            sum = a.times_plus(b, sum);
        }
        sum
    }
}

/// A weight whose sum is the sum of probabilities.
pub trait Probability<S: Simd>: Semiring<S> {
    /// `numerator / denominator`, and zero if either is.
    fn ratio(numerator: Vector<S>, denominator: Self) -> Self;
}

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
        Self::select(log.simd_gt(-1e308), Self { mantissa, exponent }, Self::zero(log.simd))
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

    /// Finds the top exponent first, which halves the work of adding term by term.
    #[inline(always)]
    fn sum_of_products(s: S, count: usize, factors: impl Fn(usize) -> (Self, Self)) -> Self {
        let mut exponent = splat(s, f64::NEG_INFINITY);
        for index in 0..count {
            let (a, b) = factors(index);
            exponent = exponent.max(a.exponent + b.exponent);
        }
        let (top, mut sum) = (exponent.max(f64::MIN), splat(s, 0.0));
        for index in 0..count {
            let (a, b) = factors(index);
            sum = a.times(b).add_over(top, sum);
        }
        let (mantissa, carry) = split(sum);
        Self { mantissa, exponent: exponent + carry }
    }
}

impl<S: Simd> Probability<S> for ExtendedRange<S> {
    #[inline(always)]
    fn ratio(numerator: Vector<S>, denominator: Self) -> Self {
        let (mantissa, exponent) = split(numerator / denominator.mantissa);
        let quotient = Self { mantissa, exponent: exponent - denominator.exponent };
        let positive = numerator.simd_gt(1e-300) & !denominator.is_zero();
        Self::select(positive, quotient, Self::zero(numerator.simd))
    }
}

/// The log probability of the best path.
#[derive(Clone, Copy)]
pub struct MaxPlus<S: Simd>(Vector<S>);

impl<S: Simd> Semiring<S> for MaxPlus<S> {
    const FORM: Form = Form::MaxPlus;
    one_vector!(f64::NEG_INFINITY);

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

/// Runs `body` with `name` as the weight that the forward pass for probabilities settled on.
macro_rules! with_probability {
    ($form:expr, |$name:ident| $body:expr) => {
        if $form == $crate::inference::semiring::Form::ExtendedRange {
            type $name<S> = $crate::inference::semiring::ExtendedRange<S>;
            $body
        } else {
            type $name<S> = $crate::inference::semiring::Scaled<S>;
            $body
        }
    };
}
pub(super) use with_probability;

/// Likewise for any form.
macro_rules! with_semiring {
    ($form:expr, |$name:ident| $body:expr) => {
        if $form == $crate::inference::semiring::Form::MaxPlus {
            type $name<S> = $crate::inference::semiring::MaxPlus<S>;
            $body
        } else {
            with_probability!($form, |$name| $body)
        }
    };
}
pub(super) use with_semiring;

#[inline(always)]
pub fn cells<C: Pod>(buffer: &[Lanes], len: usize) -> &[C] {
    bytemuck::cast_slice(&buffer[..len * (size_of::<C>() / size_of::<Lanes>())])
}

#[inline(always)]
pub fn cells_mut<C: Pod>(buffer: &mut Vec<Lanes>, len: usize) -> &mut [C] {
    bytemuck::cast_slice_mut(sized_to(buffer, len * (size_of::<C>() / size_of::<Lanes>())))
}
