//! The recursions. They see a model only as a source of log densities and moves.

mod backward;
mod counts;
mod cuts;
mod densities;
mod forward;
mod guard;
mod matrix;
mod mover;
mod pass;
mod paths;
mod pruned;
mod readout;
mod relative;
mod sizing;
mod trellis;
mod weight;

use std::ops::Range;

pub use densities::log_densities;
pub use matrix::{Matrix, Pattern};
pub use pass::{Pass, Totals, for_each_frame, run};
pub use paths::Paths;
pub use trellis::{Recursion, Trellis};
pub use weight::Form;

use crate::data::{Frame, Support};
use crate::error::Result;
use crate::simd::Lanes;

/// What the recursions need from a model.
///
/// Results for a range of steps go to one column of `out` for each state, `STRIDE` apart.
pub trait Chain: Sync {
    fn num_states(&self) -> usize;
    fn num_lags(&self) -> usize;
    fn supports(&self) -> &[Support];
    /// Roughly the cycles that the log densities of one step take.
    fn density_cost(&self) -> usize;
    /// The transition matrix, unless it varies.
    fn matrix(&self) -> Option<&Matrix>;
    /// One vector for each state.
    fn log_start(&self, frame: &Frame, out: &mut [Lanes]) -> Result<()>;
    /// The law of each step given that the one before is in state `origin`.
    fn log_transitions(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) -> Result<()>;
    /// Zero where a step carries no evidence. Sets the lanes that do in `evidence`.
    fn log_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        evidence: &mut [u8],
    );
    /// For rows with nothing missing: `Scaled` densities over each row's highest, whose log goes to
    /// `shifts`. Returns false, having done nothing, unless that is quicker than by logs.
    fn relative_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        shifts: &mut [Lanes],
    ) -> bool;
}
