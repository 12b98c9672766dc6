//! The workspace of one group of segments, and the order in which the recursions fill it.

use std::cell::Cell;

use super::recursion::{Keep, Recursion};
use super::relative::Densities;
use super::semiring::Form;
use super::splitting::{BoundaryTolerance, LOG_IGNORED};
use super::{Chain, Matrix};
use crate::data::{Data, Frame, Segment};
use crate::error::Result;
use crate::shortcuts::Shortcut;
use crate::simd::*;

/// A thread gives back a workspace that has grown beyond this.
const KEPT_BYTES: usize = 1 << 26;

/// Rows of `num_states` weights, one row for each step.
#[derive(Default)]
pub struct Trellis {
    pub frame: Frame,
    pub num_states: usize,
    /// Each segment's log-likelihood given the rows before it. Meaningless if it is impossible.
    pub scores: Lanes,
    pub num_observations: usize,
    /// The log filtered distribution of each segment's last step.
    pub leaving: Vec<Lanes>,
    /// The smoothed probabilities.
    pub posterior: Vec<Lanes>,
    pub form: Form,
    /// The log distribution of step 0 in starting lanes, and else the log filtered distribution of
    /// the step before.
    pub entering: Vec<Lanes>,
    /// The backward message about each segment's last step, then about the step before its first.
    pub returning: Vec<Lanes>,
    /// Row `t + 1` is proportional to the filtered distribution of step `t`.
    pub filtered: Vec<Lanes>,
    /// The filtered over the predicted weights; after smoothing, the posterior over the predicted.
    pub gains: Vec<Lanes>,
    /// What the log of each step's filtered weights has lost to rescaling.
    pub log_scales: Vec<Lanes>,
    pub last_predicted: Vec<Lanes>,
    /// The relative log densities of each segment's last step.
    pub last_densities: Vec<Lanes>,
    pub densities: Densities,
    /// The transition matrices, if they vary.
    pub transitions: Vec<Lanes>,
    /// The number of steps before each segment becomes impossible.
    pub possible_steps: Lanes,
    /// A bound on the mass that `leaving` lacks. Zero where even its tiny entries are exact.
    pub dropped: Lanes,
}

thread_local! {
    static SPARE: Cell<Option<Box<Trellis>>> = const { Cell::new(None) };
}

impl Trellis {
    /// Lends this thread's workspace.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut trellis = SPARE.take().unwrap_or_default();
        let result = work(&mut trellis);
        let large =
            [&trellis.filtered, &trellis.gains, &trellis.transitions, &trellis.frame.values];
        let bytes: usize = large.iter().map(|buffer| size_of_val(&buffer[..])).sum();
        if bytes + trellis.densities.num_bytes() <= KEPT_BYTES {
            SPARE.set(Some(trellis));
        }
        result
    }

    /// The memory that one step of a group takes.
    pub fn step_bytes(chain: &dyn Chain, data: &Data, recursion: Recursion) -> usize {
        let size = chain.num_states();
        let rows =
            [0, 1, 3][recursion.keep() as usize] + if chain.matrix().is_none() { size } else { 0 };
        (rows * size + data.num_columns() + 1) * size_of::<Lanes>()
    }

    /// Loads a group, with the distribution that enters each segment: uniform where it is unknown.
    pub fn load(&mut self, chain: &dyn Chain, data: &Data, group: &[Segment]) -> Result<()> {
        self.frame.load(data, group, chain.num_lags(), chain.supports())?;
        self.num_states = chain.num_states();
        self.densities.forget();
        let first = self.frame.lanes_where(|segment| segment.step == 0);
        let from_model = if data.starts.is_none() { first } else { 0 };
        let entering = sized_to(&mut self.entering, self.num_states);
        if from_model != 0 {
            chain.log_start(&self.frame, entering)?;
        }
        for lane in lanes_of(!from_model) {
            let start = group.get(lane).filter(|segment| segment.step == 0).zip(data.starts);
            for (state, log) in entering.iter_mut().enumerate() {
                log.0[lane] =
                    start.map_or(0.0, |(segment, starts)| starts.get(segment.sequence, state));
            }
        }
        Ok(())
    }

    /// Runs forward on the fastest weights that are exact for this group.
    ///
    /// Returns false if none are, since a tiny probability at a lenient cut may matter.
    pub fn filter(
        &mut self,
        chain: &dyn Chain,
        data: &Data,
        recursion: Recursion,
        tolerance: BoundaryTolerance,
    ) -> Result<bool> {
        let inexact = self.frame.lanes_where(|segment| {
            tolerance == BoundaryTolerance::Lenient && segment.cut_before.is_some()
        });
        self.form = if recursion.is_viterbi() { Form::MaxPlus } else { Form::Scaled };
        let allowance = |segment: &Segment| tolerance.allowance(segment.cut_after.is_some());
        // A distribution that enters with tiny entries will most likely leave with some.
        let is_hopeless = |(lane, segment): (usize, &Segment)| {
            let entering = &self.entering[..self.num_states];
            allowance(segment) == 0.0
                && entering.iter().any(|logs| logs.0[lane] < 2.0 * LOG_IGNORED)
        };
        let is_bounded = self.form == Form::Scaled && !chain.matrix().is_some_and(Matrix::mixes);
        if !(is_bounded && self.frame.segments.iter().enumerate().any(is_hopeless))
            && self.forward(chain, data, recursion, inexact)?
            && self
                .frame
                .segments
                .iter()
                .zip(self.dropped.0)
                .all(|(own, mass)| mass <= allowance(own))
        {
            if is_bounded {
                Shortcut::UnderflowBound.note();
            }
            return Ok(true);
        }
        if inexact != 0 {
            return Ok(false);
        }
        Shortcut::ExtendedRange.note();
        self.form = Form::ExtendedRange;
        self.forward(chain, data, recursion, 0)
    }

    /// Runs backward. The lanes in `given` start from `returning`, the others from their filter.
    pub fn turn_back(
        &mut self,
        chain: &dyn Chain,
        recursion: Recursion,
        given: u8,
        write: bool,
    ) -> Result<()> {
        match recursion {
            Recursion::Likelihood | Recursion::Filter => {}
            Recursion::Smooth => self.backward(chain.matrix(), given),
            Recursion::Paths(paths) => self.trace_paths(chain, paths, given, write)?,
        }
        Ok(())
    }

    /// A copy of what smoothing would overwrite.
    pub fn save_gains(&self, recursion: Recursion) -> Scratch<Lanes> {
        let cells =
            if recursion.keep() == Keep::All { self.frame.len * self.num_states } else { 0 };
        let mut copy = scratch(cells * if self.form == Form::ExtendedRange { 2 } else { 1 });
        let len = copy.len();
        copy.copy_from_slice(&self.gains[..len]);
        copy
    }

    /// The step of its sequence at which a lane's segment has become impossible.
    pub fn impossible_from(&self, lane: usize) -> Option<usize> {
        let (segment, steps) = (&self.frame.segments[lane], self.possible_steps.0[lane]);
        (steps < segment.len as f64).then_some(segment.step + steps as usize)
    }
}
