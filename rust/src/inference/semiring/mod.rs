//! The three kinds of number that the recursions run on.
//!
//! `Scaled` is a plain probability, fast but limited in range. `ExtendedRange` adds an exponent of
//! its own, which gives the range of log space without its logarithms. `MaxPlus` is Viterbi's.

mod extended;
mod plain;

use std::f64::consts::LN_2;

use bytemuck::Pod;
pub use extended::ExtendedRange;
pub use plain::{MaxPlus, Scaled};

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

    /// How many numbers a weight is made of.
    #[inline(always)]
    pub(super) const fn num_planes(self) -> usize {
        if matches!(self, Self::ExtendedRange) { 2 } else { 1 }
    }

    /// What `from_relative` takes for this density.
    pub(super) fn relative(self, density: f64) -> f64 {
        if self == Self::Scaled { density } else { density.ln() }
    }

    pub(super) fn ln(self, [number, exponent]: Entry) -> f64 {
        if self == Self::MaxPlus { number } else { number.ln() + exponent * LN_2 }
    }

    /// For a probability.
    pub(super) fn inverse(self, [number, exponent]: Entry) -> Entry {
        [number.recip(), -exponent]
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
    /// From each of the `FORM.num_planes()` vectors that it is made of.
    fn from_planes(plane: impl Fn(usize) -> Vector<S>) -> Self;
    fn plane(self, index: usize) -> Vector<S>;
    /// In every lane.
    fn sum_of_lanes(self) -> Self;

    #[inline(always)]
    fn first_lane(self) -> Entry {
        let exponent = if Self::FORM.num_planes() > 1 { self.plane(1).to_array()[0] } else { 0.0 };
        [self.plane(0).to_array()[0], exponent]
    }

    /// The same number, with any mantissa back between 1 and 2.
    #[inline(always)]
    fn normalized(self) -> Self {
        self
    }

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

    /// `T` sums side by side. They are not normalised.
    #[inline(always)]
    fn sums_of_products<Term, const T: usize>(
        s: S,
        terms: impl Iterator<Item = Term> + Clone,
        factors: impl Fn(Term) -> [[Self; T]; 2],
    ) -> [Self; T] {
        let mut sums = [Self::zero(s); T];
        for term in terms {
            let [a, b] = factors(term);
            for i in 0..T {
                sums[i] = a[i].times_plus(b[i], sums[i]);
            }
        }
        sums
    }

    #[inline(always)]
    fn sum_of_products(s: S, count: usize, factors: impl Fn(usize) -> (Self, Self)) -> Self {
        let [sum] = Self::sums_of_products(
            s,
            0..count,
            #[inline(always)]
            |term| {
                let (a, b) = factors(term);
                [[a], [b]]
            },
        );
        sum.normalized()
    }
}

/// A weight whose sum is the sum of probabilities.
pub trait Probability<S: Simd>: Semiring<S> {
    /// `numerator / denominator`, and zero if either is.
    fn ratio(numerator: Vector<S>, denominator: Self) -> Self;
}

/// Turns weights into probabilities that sum to 1, or into zeros if they all are.
#[derive(Clone, Copy)]
pub struct Normalizer<S: Simd, W> {
    factor: W,
    inverse: Vector<S>,
}

impl<S: Simd, W: Semiring<S>> Normalizer<S, W> {
    #[inline(always)]
    pub fn new(total: W) -> Self {
        let factor = total.rescaler().0;
        let rescaled = total.times(factor).value();
        Self { factor, inverse: only(!total.is_zero(), splat(rescaled.simd, 1.0) / rescaled) }
    }

    /// For products that are probabilities already, unless huge exponents have been rounded.
    #[inline(always)]
    pub fn if_extended(s: S, count: usize, weight: impl Fn(usize) -> W) -> Option<Self> {
        if W::FORM != Form::ExtendedRange {
            return None;
        }
        let mut total = W::zero(s);
        for index in 0..count {
            total = total.plus(weight(index));
        }
        Some(Self::new(total))
    }

    #[inline(always)]
    pub fn apply(self, weight: W) -> Vector<S> {
        weight.times(self.factor).value() * self.inverse
    }

    /// The plain value, if there is no normaliser.
    #[inline(always)]
    pub fn probability(normalizer: Option<Self>, weight: W) -> Vector<S> {
        match normalizer {
            Some(normalizer) => normalizer.apply(weight),
            None => weight.value(),
        }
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
pub(crate) use with_probability;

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
pub(crate) use with_semiring;

#[inline(always)]
pub fn cells<C: Pod>(buffer: &[Lanes], len: usize) -> &[C] {
    bytemuck::cast_slice(&buffer[..len * (size_of::<C>() / size_of::<Lanes>())])
}

#[inline(always)]
pub fn cells_mut<C: Pod>(buffer: &mut Vec<Lanes>, len: usize) -> &mut [C] {
    bytemuck::cast_slice_mut(sized_to(buffer, len * (size_of::<C>() / size_of::<Lanes>())))
}
