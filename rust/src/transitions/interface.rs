//! What a kind of transition does, and a kind of initial distribution.
//!
//! Both speak of the model's states, whatever chain `MarkovChain` makes of them.

use std::ops::Range;

use super::semi_markov::SemiMarkov;
use crate::data::{Design, Frame, Inputs, Source};
use crate::error::{Error, Result};
use crate::inference::{Matrix, Posterior};
use crate::parameters::Definition;
use crate::regression::Sums;
use crate::simd::*;

pub enum Probabilities<'a> {
    Constant(&'a Matrix),
    Varying(&'a dyn Varying),
}

/// `Sums::counts` has the expected number of each transition: one for each entry of a constant
/// matrix's pattern, or else for each pair of states. Under a stationary start and a constant
/// matrix, `Sums::totals` has the number of sequences that it would begin in each state.
pub trait Transitions: Send + Sync {
    fn probabilities(&self) -> Probabilities<'_>;
    /// Raises the expected log-likelihood plus the log prior. `next` holds the present values.
    fn maximize(&self, sums: &Sums, next: &mut Definition) -> Result<()>;
    /// Of the log-likelihood; for probabilities, their expected counts. `out` holds zeros.
    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()>;

    /// If the probabilities are only the long-run averages of ones that depend on a visit's age.
    fn as_semi_markov(&self) -> Option<&SemiMarkov> {
        None
    }
}

/// Fills a column for each pair of states with its posterior probability at each of some steps.
pub type Pairs<'a> = &'a mut dyn FnMut(Range<usize>, &mut [Lanes]) -> Result<()>;

/// Transitions that differ from step to step. Each method is about the transition into a step.
pub trait Varying {
    fn num_states(&self) -> usize;
    fn design(&self) -> &Design;
    /// Fills a column of `out` for each destination.
    fn log_probabilities(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    );
    fn row(&self, origin: usize, inputs: &Inputs, out: &mut [f64]);
    /// Roughly the number of values in `zero`.
    fn sums_len(&self) -> usize;
    /// What the M-step needs besides the counts.
    fn zero(&self) -> Sums;
    /// It must ask `pairs` for every step once. `entered` has the lanes in which they may be above zero.
    fn collect(&self, frame: &Frame, entered: &[u8], pairs: Pairs, sums: &mut Sums) -> Result<()>;
}

/// `starts` is the expected number of sequences that begin in each state.
pub trait Initial: Send + Sync {
    /// One vector for each state.
    fn log_probabilities(&self, frame: &Frame, out: &mut [Lanes]) -> Result<()>;
    /// Given a sequence's first row.
    fn probabilities(&self, inputs: &Inputs) -> Result<Vec<f64>>;
    fn maximize(&self, starts: &[f64], sums: &Sums, next: &mut Definition) -> Result<()>;
    fn gradient(&self, starts: &[f64], sums: &Sums, out: &mut Definition) -> Result<()>;

    /// What the M-step needs besides `starts`.
    fn zero(&self) -> Sums {
        Sums::default()
    }

    fn collect(&self, _posterior: &Posterior, _sums: &mut Sums) {}

    /// If it follows from the transitions, and so bears on their M-step.
    fn as_stationary(&self) -> Option<&super::stationary_start::Stationary> {
        None
    }
}

impl dyn Transitions + '_ {
    pub fn matrix(&self) -> Option<&Matrix> {
        if let Probabilities::Constant(matrix) = self.probabilities() { Some(matrix) } else { None }
    }

    pub fn varying(&self) -> Option<&dyn Varying> {
        if let Probabilities::Varying(varying) = self.probabilities() {
            Some(varying)
        } else {
            None
        }
    }

    pub fn num_states(&self) -> usize {
        match self.probabilities() {
            Probabilities::Constant(matrix) => matrix.num_states(),
            Probabilities::Varying(varying) => varying.num_states(),
        }
    }
}

/// Refuses a missing control in the lanes of `needed` at these steps. `reader` says who reads it.
pub fn require_controls(
    design: &Design,
    frame: &Frame,
    steps: Range<usize>,
    needed: impl Fn(usize) -> u8,
    reader: &str,
) -> Result<()> {
    for &column in design.controls.iter().filter(|_| frame.has_gaps[Source::Controls as usize]) {
        let missing = &frame.missing[frame.offset(Source::Controls, column)..];
        if let Some((t, lane)) =
            steps.clone().find_map(|t| Some((t, lanes_of(missing[t] & needed(t)).next()?)))
        {
            let (row, expected) =
                (frame.segments[lane].row + t, format!("a number, since {reader} it"));
            return Err(Error::Value {
                argument: "controls",
                row,
                column,
                value: f64::NAN,
                expected,
            });
        }
    }
    Ok(())
}
