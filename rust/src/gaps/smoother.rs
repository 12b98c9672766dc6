//! The posterior of each row's missing cells given its state: the filter's Gaussian times the
//! backward message. With one state that is the Kalman smoother.

use super::Gaps;
use super::backward::{Messages, NEGLIGIBLE, add_message};
use super::belief::Belief;
use super::filter::Filter;
use super::quadratic::*;
use crate::data::Stretch;
use crate::error::Result;
use crate::simd::*;

/// One part's view of one row.
pub struct Smoothed<'a> {
    pub part: usize,
    pub sequence: usize,
    pub row: usize,
    pub belief: &'a Belief<'a>,
    /// The smoothed probabilities by blocks, with zeros for the negligible ones.
    pub weights: &'a [Lanes],
    /// In the cells that the next row reads, measured from their references. It may be empty.
    pub message: &'a [f64],
    /// For the blocks that have weight. It leaves out the message if the row is diffuse.
    pub posterior: &'a Triangles,
}

/// Measures a message from the references of its cells, where it was from zero.
#[inline(always)]
fn recentred(message: &[f64], belief: &Belief, out: &mut Vec<f64>) {
    let window = &belief.window;
    let cells = &window.cells[window.num_leaving()..];
    out.clear();
    out.extend_from_slice(message);
    for i in 0..if message.is_empty() { 0 } else { cells.len() } {
        let terms = cells
            .iter()
            .enumerate()
            .map(|(j, &cell)| message[symmetric(i, j)] * window.terms[cell]);
        out[packed(cells.len(), i)] += terms.sum::<f64>();
    }
}

/// What a task keeps from stretch to stretch.
struct Smoother<'a> {
    messages: Vec<Messages<'a>>,
    weights: Vec<Lanes>,
    message: Vec<f64>,
    posterior: Triangles,
    room: Vec<Lanes>,
}

impl Smoother<'_> {
    fn combine(&mut self, belief: &Belief) {
        let (size, first) = (belief.window.cells.len(), belief.window.num_leaving());
        self.posterior.resize(self.weights.len(), size);
        let room = sized_to(&mut self.room, 2 * (size + 1));
        vectorized!(|s| for (block, weights) in self.weights.iter().enumerate() {
            if weights.load(s).simd_gt(0.0).any_true() {
                let out = self.posterior.block_mut(block);
                out.copy_from_slice(belief.information.block(block));
                add_message(s, &self.message, first, size, out);
                invert(out, size, room);
            }
        });
    }

    fn run(
        &mut self,
        stretch: &Stretch,
        filter: &mut Filter,
        smoothed: &[f64],
        mut visit: impl FnMut(Smoothed),
    ) -> Result<()> {
        let size = filter.states.size;
        let of_row = |index: usize| &smoothed[(stretch.first + index) * size..][..size];
        for messages in &mut self.messages {
            messages.pass_back(filter.gaps.data, stretch, |index, out| {
                out.copy_from_slice(of_row(index))
            })?;
        }
        for (index, row) in stretch.rows.clone().enumerate() {
            filter.predict()?;
            filter.reweigh(stretch.first + index);
            for (out, &weight) in flat_mut(&mut self.weights).iter_mut().zip(of_row(index)) {
                *out = if weight > NEGLIGIBLE { weight } else { 0.0 };
            }
            for (part, belief) in filter.beliefs.iter().enumerate() {
                if belief.window.cells.is_empty() {
                    continue;
                }
                recentred(self.messages[part].of(index), belief, &mut self.message);
                let is_filtered = belief.is_diffuse || self.message.is_empty();
                if !is_filtered {
                    self.combine(belief);
                }
                visit(Smoothed {
                    part,
                    sequence: stretch.sequence,
                    row,
                    belief,
                    weights: &self.weights,
                    message: &self.message,
                    posterior: if is_filtered { &belief.posterior } else { &self.posterior },
                });
            }
            filter.settle();
        }
        Ok(())
    }
}

impl Gaps<'_> {
    /// Shows `visit` each part's rows that lack a cell or a lag, and returns the sum of each task.
    /// `smoothed` has the states' probabilities for the rows of all stretches.
    pub(super) fn smooth<T: Send>(
        &self,
        smoothed: &[f64],
        zero: impl Fn() -> T + Sync,
        visit: impl Fn(Smoothed, &mut T) + Sync,
        finish: impl Fn(&mut T) + Sync,
    ) -> Result<Vec<T>> {
        let new = || Smoother {
            messages: self.parts.iter().map(|(_, dynamics)| Messages::new(dynamics)).collect(),
            weights: vec![Lanes::ZERO; self.num_states().div_ceil(LANES)],
            message: Vec::new(),
            posterior: Triangles::default(),
            room: Vec::new(),
        };
        let sums = self.replay(
            || (Some(new()), zero()),
            |stretch, filter, (smoother, sum)| {
                let smoother = smoother.as_mut().expect("it is dropped when the task ends");
                smoother.run(stretch, filter, smoothed, |row| visit(row, sum))
            },
            |(smoother, sum)| {
                *smoother = None;
                finish(sum)
            },
        )?;
        Ok(sums.into_iter().map(|(_, sum)| sum).collect())
    }
}
