//! The proof that `Scaled` weights have lost nothing that matters.
//!
//! Weights below `NEGLIGIBLE` are flushed to zero, which leaves an absolute error in the predicted
//! distribution. In an entry far above that error it is a relative error within rounding, and stays one for
//! good. The other entries are in doubt, and their error grows only as fast as the best of them
//! explains the data better than the whole mixture does.

use crate::inference::semiring::NEGLIGIBLE;
use crate::simd::*;

/// An entry this many times the error is beyond doubt.
const MARGIN: f64 = 1e15;
/// Up to this error, the mass in doubt is lost in rounding.
const MAX_ERROR: f64 = 1e-32;
/// The error that a lenient message may carry over a cut.
pub const CUT_ERROR: f64 = 1e-80;
/// Of that, what its sender may have dropped, and the log of entries too small to compare.
const MAX_DROPPED: f64 = 1e-82;
pub const LOG_IGNORED: f64 = -203.0;

/// A filter writes out weights of any size, and above this one they have absorbed all flushing.
pub const LEAST_WRITTEN: f64 = 1e-130;

/// With states in the lanes, each step adds this to every weight. That is more than flushing takes.
pub const FLOOR: f64 = 8.0 * NEGLIGIBLE;
/// A likelihood is found again with this floor. If that hardly lifts it, `FLOOR` is lost in rounding.
pub const RAISED_FLOOR: f64 = 1e25 * FLOOR;
/// The log of the most that it may be lifted by.
pub const MOST_LIFT: f64 = 1.0;
/// The floor has a share of `FLOOR` over the sum of the forward times the backward weights.
pub const LEAST_OVERLAP: f64 = 1e-90;
/// At the least overlap, the floors of 1e18 states and steps add up to less than this.
pub const FLOOR_NOISE: f64 = 1e-40;

/// How exact the tiny entries of a segment's last filtered distribution must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoundaryTolerance {
    /// Messages at cuts carry `CUT_ERROR`. A piece that cannot bear it fails the whole pass.
    Lenient,
    ExactCuts,
    /// At the ends of sequences too, for a filter that will be resumed.
    ExactEnds,
}

impl BoundaryTolerance {
    /// The most mass that a segment may drop from its last distribution.
    pub fn allowance(self, is_cut: bool) -> f64 {
        match (self, is_cut) {
            (Self::Lenient, true) => MAX_DROPPED,
            (Self::Lenient | Self::ExactCuts, false) => 1.0,
            _ => 0.0,
        }
    }
}

pub struct UnderflowBound<S: Simd> {
    /// A bound on the predicted distribution's total absolute error.
    pub error: Vector<S>,
    /// This step's highest relative density in a state that is in doubt.
    worst: Vector<S>,
    any_doubt: Mask<S>,
    /// What one step may flush.
    leak: f64,
    size: f64,
}

impl<S: Simd> UnderflowBound<S> {
    #[inline(always)]
    pub fn new(error: Vector<S>, num_states: usize) -> Self {
        let (s, size) = (error.simd, num_states as f64);
        let leak = 8.0 * size * NEGLIGIBLE;
        Self { error, worst: splat(s, 0.0), any_doubt: Mask::splat(s, false), leak, size }
    }

    /// The error before a segment. The lanes in `inexact` enter over a lenient cut.
    #[inline(always)]
    pub fn first_error(s: S, num_states: usize, inexact: u8) -> Vector<S> {
        let bound = Self::new(only(mask(s, inexact), splat(s, CUT_ERROR)), num_states);
        bound.error + bound.leak
    }

    #[inline(always)]
    pub fn doubts(&self, predicted: Vector<S>) -> Mask<S> {
        predicted.simd_lt(self.error * MARGIN)
    }

    #[inline(always)]
    pub fn note(&mut self, predicted: Vector<S>, density: Vector<S>) {
        let doubts = self.doubts(predicted);
        self.worst = self.worst.max(only(doubts, density));
        self.any_doubt |= doubts;
    }

    /// Ends a step whose weights `factor` rescales. Returns a bound on the filtered mass in doubt,
    /// or None if that is too much.
    #[inline(always)]
    pub fn close(&mut self, factor: Vector<S>) -> Option<Vector<S>> {
        self.error = self.error.mul_add(self.worst, self.leak) * factor;
        let in_doubt = only(self.any_doubt, self.error * (MARGIN * self.size));
        (self.worst, self.any_doubt) = (splat(factor.simd, 0.0), Mask::splat(factor.simd, false));
        self.error.simd_le(MAX_ERROR).all_true().then_some(in_doubt)
    }
}
