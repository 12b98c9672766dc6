//! The workspace of one group of segments, and the order in which the recursions fill it.

use std::cell::Cell;

use super::Chain;
use super::forward::Keep;
use super::paths::Paths;
use super::weight::Form;
use crate::data::{Data, Frame, Segment, Sink, Source};
use crate::error::Result;
use crate::simd::*;

/// A thread gives back a workspace that has grown beyond this.
const KEPT_BYTES: usize = 1 << 26;

#[derive(Clone, Copy)]
pub enum Recursion<'a> {
    Likelihood,
    Filter,
    Smooth,
    Paths(Paths<'a>),
}

impl Recursion<'_> {
    pub(super) fn is_viterbi(&self) -> bool {
        matches!(self, Self::Paths(Paths { seed: None, .. }))
    }

    pub(super) fn keep(&self) -> Keep {
        match self {
            Self::Likelihood => Keep::Nothing,
            Self::Filter | Self::Paths(_) => Keep::Filtered,
            Self::Smooth => Keep::All,
        }
    }

    /// The size of what travels backward over a cut: a posterior, or a state for each path.
    pub(super) fn backward_width(&self, num_states: usize) -> usize {
        match self {
            Self::Likelihood | Self::Filter => 0,
            Self::Smooth => num_states,
            Self::Paths(paths) => paths.count,
        }
    }
}

/// Rows of `num_states` weights, one row for each step.
#[derive(Default)]
pub struct Trellis {
    pub frame: Frame,
    pub num_states: usize,
    /// Each segment's log-likelihood given the rows before it. Meaningless if it is impossible.
    pub scores: Lanes,
    pub num_observations: usize,
    /// The log filtered law of each segment's last step.
    pub leaving: Vec<Lanes>,
    /// The smoothed probabilities.
    pub posterior: Vec<Lanes>,
    pub(super) form: Form,
    /// The log law of step 0 in starting lanes, in the others the log filtered law of the step before.
    pub(super) entering: Vec<Lanes>,
    /// The backward message about each segment's last step, then about the step before its first.
    pub(super) returning: Vec<Lanes>,
    /// Row `t + 1` is proportional to the filtered law of step `t`.
    pub(super) filtered: Vec<Lanes>,
    /// The filtered over the predicted weights; after smoothing, the posterior over the predicted.
    pub(super) gains: Vec<Lanes>,
    /// What the log of each step's filtered weights has lost to rescaling.
    pub(super) log_scales: Vec<Lanes>,
    pub(super) last_predicted: Vec<Lanes>,
    /// The transition matrices, if they vary.
    pub(super) moves: Vec<Lanes>,
    /// The number of steps before each segment becomes impossible.
    pub(super) possible_steps: Lanes,
}

thread_local! {
    static SPARE: Cell<Option<Box<Trellis>>> = const { Cell::new(None) };
}

impl Trellis {
    /// Lends this thread's workspace.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut trellis = SPARE.take().unwrap_or_default();
        let result = work(&mut trellis);
        let large = [&trellis.filtered, &trellis.gains, &trellis.moves, &trellis.frame.values];
        if large.iter().map(|buffer| size_of_val(&buffer[..])).sum::<usize>() <= KEPT_BYTES {
            SPARE.set(Some(trellis));
        }
        result
    }

    /// The memory that one step of a group takes.
    pub(super) fn step_bytes(chain: &dyn Chain, data: &Data, recursion: Recursion) -> usize {
        let size = chain.num_states();
        let rows =
            [0, 1, 3][recursion.keep() as usize] + if chain.matrix().is_none() { size } else { 0 };
        let columns: usize = Source::ALL.iter().map(|&source| data.table(source).width()).sum();
        (rows * size + columns + 1) * size_of::<Lanes>()
    }

    /// Loads a group, with the law that each segment enters with: uniform where it is unknown.
    pub fn load(
        &mut self,
        chain: &dyn Chain,
        data: &Data,
        group: &[Segment],
        cuts: Option<Sink>,
    ) -> Result<()> {
        self.frame.load(data, group, chain.num_lags(), chain.supports())?;
        self.num_states = chain.num_states();
        let first = self.frame.lanes_where(|segment| segment.step == 0);
        let entering = sized_to(&mut self.entering, self.num_states);
        if first != 0 && data.starts.is_none() {
            chain.log_start(&self.frame, entering)?;
        }
        let from_model = if data.starts.is_none() { first } else { 0 };
        for lane in lanes_of(!from_model) {
            let segment = group.get(lane);
            let start = segment.filter(|segment| segment.step == 0).zip(data.starts);
            let cut = segment.and_then(|segment| segment.cut_before).zip(cuts);
            for (state, log) in entering.iter_mut().enumerate() {
                log.0[lane] = match (start, cut) {
                    (Some((segment, starts)), _) => starts.get(segment.sequence, state),
                    (_, Some((cut, messages))) => messages.get(cut as usize, state),
                    _ => 0.0,
                };
            }
        }
        Ok(())
    }

    /// Runs forward on the fastest weights that are exact for this group.
    pub fn filter(&mut self, chain: &dyn Chain, data: &Data, recursion: Recursion) -> Result<()> {
        self.form = if recursion.is_viterbi() { Form::Best } else { Form::Scaled };
        if !self.forward(chain, data, recursion.keep())? {
            self.form = Form::Wide;
            self.forward(chain, data, recursion.keep())?;
        }
        Ok(())
    }

    /// Runs backward from the messages at the cuts, or from the filter where there is none.
    pub(super) fn turn_back(
        &mut self,
        chain: &dyn Chain,
        recursion: Recursion,
        cuts: Option<Sink>,
        write: bool,
    ) {
        let returning = sized_to(&mut self.returning, recursion.backward_width(self.num_states));
        let mut given = 0;
        for (lane, segment) in self.frame.segments.iter().enumerate() {
            if let Some((cut, messages)) = segment.cut_after.zip(cuts) {
                given |= 1 << lane;
                for (column, message) in returning.iter_mut().enumerate() {
                    message.0[lane] = messages.get(cut as usize, column);
                }
            }
        }
        match recursion {
            Recursion::Likelihood | Recursion::Filter => {}
            Recursion::Smooth => self.backward(chain.matrix(), given),
            Recursion::Paths(paths) => self.trace_paths(chain.matrix(), paths, given, write),
        }
    }

    /// The step of its sequence at which a lane's segment has become impossible.
    pub fn impossible_from(&self, lane: usize) -> Option<usize> {
        let (segment, steps) = (&self.frame.segments[lane], self.possible_steps.0[lane]);
        (steps < segment.len as f64).then_some(segment.step + steps as usize)
    }
}
