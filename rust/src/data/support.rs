//! The values that a column may hold.

use crate::simd::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    Real,
    Positive,
    PositiveOrZero,
    /// Above 0 and below 1.
    Proportion,
    ProportionOrZero,
    Count,
    /// Whole numbers below this one.
    Category(usize),
    LogDensity,
}

impl Support {
    /// False for NaN, which the caller reads as missing.
    #[inline(always)]
    pub fn contains<S: Simd>(self, x: Vector<S>) -> Mask<S> {
        const WHOLE_FROM: f64 = (1u64 << 52) as f64;
        let below = match self {
            Self::Real => return x.abs().simd_lt(f64::INFINITY),
            Self::Positive => return x.simd_gt(0.0) & x.simd_lt(f64::INFINITY),
            Self::PositiveOrZero => return x.simd_ge(0.0) & x.simd_lt(f64::INFINITY),
            Self::Proportion => return x.simd_gt(0.0) & x.simd_lt(1.0),
            Self::ProportionOrZero => return x.simd_ge(0.0) & x.simd_lt(1.0),
            Self::LogDensity => return x.simd_lt(f64::INFINITY),
            Self::Count => WHOLE_FROM,
            Self::Category(count) => count as f64,
        };
        x.simd_ge(0.0) & x.simd_lt(below) & ((x + WHOLE_FROM) - WHOLE_FROM).simd_eq(x)
    }

    /// For a multiple of `STEP_TILE` steps.
    #[inline(always)]
    pub fn contains_all<S: Simd>(self, s: S, values: &[Lanes]) -> bool {
        let mut all = Mask::splat(s, true);
        for [a, b, c, d] in values.as_chunks::<STEP_TILE>().0 {
            all &= (self.contains(a.load(s)) & self.contains(b.load(s)))
                & (self.contains(c.load(s)) & self.contains(d.load(s)));
        }
        all.all_true()
    }

    /// Stands in for what is missing, so that kernels stay finite.
    pub fn placeholder(self) -> f64 {
        match self {
            Self::Positive | Self::PositiveOrZero => 1.0,
            Self::Proportion | Self::ProportionOrZero => 0.5,
            _ => 0.0,
        }
    }

    /// The support under zero inflation, if that can be had.
    pub fn with_zero(self) -> Option<Self> {
        match self {
            Self::Positive => Some(Self::PositiveOrZero),
            Self::Proportion => Some(Self::ProportionOrZero),
            Self::Count => Some(Self::Count),
            _ => None,
        }
    }

    /// Whether this very value can have a probability above zero.
    pub fn has_mass_at(self, value: f64) -> bool {
        let is_inflated = matches!(self, Self::PositiveOrZero | Self::ProportionOrZero);
        self.is_discrete() || (is_inflated && value == 0.0)
    }

    /// What to do about a value that it refuses, or nothing.
    pub fn advice(self, value: f64) -> String {
        let families = match self {
            Self::Positive if value == 0.0 => r#""zero_inflated_gamma" or "zero_inflated_weibull""#,
            Self::Proportion if value == 0.0 => r#""zero_inflated_beta""#,
            _ => return String::new(),
        };
        format!(". For zeros, use the family {families}, or ZeroInflatedEmissions")
    }

    pub fn is_discrete(self) -> bool {
        matches!(self, Self::Count | Self::Category(_))
    }

    pub fn describe(self) -> String {
        match self {
            Self::Real => "a finite number".into(),
            Self::Positive => "a finite number above 0".into(),
            Self::PositiveOrZero => "a finite number from 0 up".into(),
            Self::Proportion => "a number above 0 and below 1".into(),
            Self::ProportionOrZero => "a number from 0 up and below 1".into(),
            Self::Count => "a whole number from 0 up".into(),
            Self::Category(count) => format!("a whole number from 0 to {}", count - 1),
            Self::LogDensity => "a log density below infinity".into(),
        }
    }
}
