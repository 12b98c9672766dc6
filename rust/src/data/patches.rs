//! What integrating out missing lags adds to the data. `crate::gaps` works it out.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::{Frame, Sink, Source};
use crate::error::{Error, Result};
use crate::simd::*;

/// Consecutive rows of one sequence, each of which lacks an output or a lag.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub sequence: usize,
    pub rows: Range<usize>,
    /// The number of rows in all the stretches before it.
    pub first: usize,
}

/// Results for the rows of all stretches, end to end. The kernels pass over those rows.
#[derive(Default)]
pub struct Patches {
    /// The outputs of each part whose missing cells are integrated out.
    pub columns: Vec<Range<usize>>,
    pub stretches: Vec<Stretch>,
    /// For each row, the log density of each state, and then 1 if the row is scored.
    pub log_densities: Vec<f64>,
    /// For each row, the outputs as a recurrent chain reads them. Empty for any other chain.
    pub filled: Vec<f64>,
    /// For each sequence, the steps that `Data::required_lags` leaves unscored. Empty if that is 0.
    pub openings: Vec<usize>,
}

/// What the filter knows of a sequence's last rows, when some of their cells are missing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edge {
    /// The last rows, oldest first, with filtered means in the gaps, or 0 where there is none.
    pub lags: Vec<f64>,
    pub parts: Vec<MissingLags>,
}

/// The Gaussian over one part's missing lags, given each state of the last row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MissingLags {
    /// Their positions in `Edge::lags`.
    pub positions: Vec<usize>,
    pub means: Vec<Vec<f64>>,
    /// By rows.
    pub covariances: Vec<Vec<f64>>,
    /// The directions of infinite variance. Empty if no state has any.
    pub diffuse: Vec<Vec<Vec<f64>>>,
    /// For how many rows there have been such directions.
    pub diffuse_age: usize,
    /// How many of the sequence's first rows, which are conditioned on, are still to come.
    pub opening: usize,
}

impl MissingLags {
    /// Whether the data leaves some lag without a distribution.
    pub fn is_diffuse(&self) -> bool {
        self.opening > 0 || !self.diffuse.is_empty()
    }
}

impl Edge {
    pub const OF_ANOTHER_MODEL: &str = "the missing lags were filtered under another model";

    /// It may have come from a pickle, so nothing is taken on trust.
    pub fn require_sizes(&self, num_lagged: usize, num_states: usize) -> Result<()> {
        let all_have = |rows: &[Vec<f64>], len: usize| rows.iter().all(|row| row.len() == len);
        let is_sound = |part: &MissingLags| {
            let size = part.positions.len();
            part.positions.iter().all(|&position| position < num_lagged)
                && [part.means.len(), part.covariances.len()] == [num_states; 2]
                && [0, num_states].contains(&part.diffuse.len())
                && all_have(&part.means, size)
                && all_have(&part.covariances, size * size)
                && part.diffuse.iter().all(|directions| all_have(directions, size))
        };
        let suits = self.lags.len() == num_lagged && self.parts.iter().all(is_sound);
        suits.then_some(()).ok_or_else(|| Error::Invalid(Self::OF_ANOTHER_MODEL.into()))
    }

    /// The mean and the covariance of all the lags, given the state of the last row.
    pub fn moments(&self, state: usize) -> (Vec<f64>, Array2<f64>) {
        let (mut mean, mut covariance) = (self.lags.clone(), Array2::zeros([self.lags.len(); 2]));
        for MissingLags { positions, means, covariances, .. } in &self.parts {
            for (i, &at) in positions.iter().enumerate() {
                mean[at] = means[state][i];
                let row = &covariances[state][i * positions.len()..];
                positions.iter().zip(row).for_each(|(&other, &x)| covariance[[at, other]] = x);
            }
        }
        (mean, covariance)
    }
}

impl Patches {
    pub fn num_rows(&self) -> usize {
        self.stretches.last().map_or(0, |last| last.first + last.rows.len())
    }

    /// Each of `rows` that lies in a stretch, and its position among those of all stretches.
    fn within(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let first = self.stretches.partition_point(|own| own.rows.end <= rows.start);
        let touched = self.stretches[first..].iter().take_while(move |s| s.rows.start < rows.end);
        touched.flat_map(move |own| {
            let shared = own.rows.start.max(rows.start)..own.rows.end.min(rows.end);
            shared.map(|row| (row, own.first + row - own.rows.start))
        })
    }

    /// Visits the lane, the step and the position of each row of a stretch among `steps`.
    fn for_each(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        mut visit: impl FnMut(usize, usize, usize),
    ) {
        for (lane, segment) in frame.segments.iter().enumerate() {
            let rows = segment.row + steps.start..segment.row + steps.end.min(segment.len);
            self.within(rows).for_each(|(row, at)| visit(lane % LANES, row - segment.row, at));
        }
    }

    /// Overwrites the columns of `out`, one for each of `size` states, and the lanes in `scored`.
    pub fn write_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        size: usize,
        out: &mut [Lanes],
        scored: &mut [u8],
    ) {
        self.for_each(frame, steps.clone(), |lane, step, at| {
            let (row, t) = (&self.log_densities[at * (size + 1)..][..=size], step - steps.start);
            for (column, &log) in out.chunks_mut(STRIDE).zip(&row[..size]) {
                column[t].0[lane] = log;
            }
            scored[t] = scored[t] & !(1 << lane) | (row[size] as u8) << lane;
        });
    }

    /// Copies what `rows` holds for the steps of a frame to `out`, which has the stretches' rows.
    pub fn keep(&self, frame: &Frame, rows: Rows, out: Sink) {
        self.for_each(frame, 0..frame.len, |lane, step, at| {
            for (column, value) in rows.values[step * rows.width..][..rows.width].iter().enumerate()
            {
                out.set(at, column, value.0[lane]);
            }
        });
    }

    /// Puts filtered means in place of the placeholders, for transitions to read. The cells still
    /// count as missing.
    pub(super) fn fill(&self, frame: &mut Frame, num_lags: usize, edge: Option<&Edge>) {
        let Some(width) = self.filled.len().checked_div(self.num_rows()).filter(|&own| own > 0)
        else {
            return;
        };
        for lane in 0..frame.segments.len() {
            let segment = frame.segments[lane];
            let mut put = |step: isize, row: &[f64]| {
                for column in self.columns.iter().flat_map(Range::clone) {
                    let at = frame.offset(Source::Obs, column).wrapping_add_signed(step);
                    frame.values[at].0[lane] = row[column];
                }
            };
            let rows = segment.row - num_lags.min(segment.step)..segment.row + segment.len;
            for (row, at) in self.within(rows) {
                put(row as isize - segment.row as isize, &self.filled[at * width..][..width]);
            }
            let before = edge.into_iter().flat_map(|edge| edge.lags.rchunks(width));
            for (back, row) in (segment.step + 1..=num_lags).zip(before) {
                put(-(back as isize), row);
            }
        }
    }
}
