//! What the recursions ask of a model.

use std::ops::Range;

use super::{Form, Matrix, StateMap};
use crate::data::{Frame, Support};
use crate::error::Result;
use crate::simd::Lanes;

/// A Markov chain, and the log densities of the data in its states.
///
/// The start and the transitions are in chain states. Densities are in emitting states, which are
/// the model's unless the `StateMap` says otherwise.
///
/// Results for a range of steps go to one column of `out` for each state, `STRIDE` apart.
pub trait Chain: Sync {
    /// The number of chain states.
    fn num_states(&self) -> usize;
    /// None if the chain's states are the model's.
    fn state_map(&self) -> Option<&StateMap> {
        None
    }
    fn num_model_states(&self) -> usize {
        self.state_map().map_or(self.num_states(), StateMap::num_model_states)
    }
    /// The number of columns of densities, and of `Posterior::smoothed`.
    fn num_emitting_states(&self) -> usize {
        self.state_map().map_or(self.num_states(), StateMap::num_emitting_states)
    }
    fn num_lags(&self) -> usize;
    fn supports(&self) -> &[Support];
    /// Roughly the cycles that the log densities of one step take.
    fn density_cost(&self) -> usize;
    /// The transition matrix, unless it varies.
    fn matrix(&self) -> Option<&Matrix>;
    /// One vector for each chain state.
    fn log_start(&self, frame: &Frame, out: &mut [Lanes]) -> Result<()>;
    /// The distribution of each step given that the one before is in state `origin`.
    fn log_transitions(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) -> Result<()>;
    /// Zero where a step is not scored. Sets the lanes that are in `scored`.
    fn log_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        scored: &mut [u8],
    );
    /// For rows with nothing missing: `Scaled` densities over each row's highest, whose log goes to
    /// `shifts`. Returns false, having done nothing, unless that is quicker than by logs.
    fn relative_densities(
        &self,
        _frame: &Frame,
        _steps: Range<usize>,
        _out: &mut [Lanes],
        _shifts: &mut [Lanes],
    ) -> bool {
        false
    }
    /// Likewise for a whole frame, in any form, with neighbouring states in the lanes.
    fn density_rows(&self, _frame: &Frame, _form: Form, _out: DensityRows) -> bool {
        false
    }
}

/// Room for a frame's relative densities, in the form that the recursion takes.
pub struct DensityRows<'a> {
    /// Lane after lane, a row of `width` vectors for each step. Lanes past the last state may hold
    /// any density.
    pub rows: &'a mut [Lanes],
    pub width: usize,
    /// For each step, the log of what its densities are relative to.
    pub shifts: &'a mut [Lanes],
}
