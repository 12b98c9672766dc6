//! What a pass shows its visitor: the results for one group of segments, read only.

use std::ops::Range;

use super::kernels::states::Block;
use super::{Chain, FilterSinks, Recursion, Trellis};
use crate::data::{Frame, Sink};
use crate::linalg::add_to;
use crate::simd::*;

/// The results for the segments of one frame.
///
/// `frame` serves any recursion. `filtered` and `write_filter` need `Recursion::Filter`, and
/// `write_last_filtered` a pass that `needs_exact_ends` and traces no paths. The rest need
/// `Recursion::Smooth`.
///
/// What is written out for each row is in model states. What fitting and resuming read is in chain
/// states.
pub struct Posterior<'a> {
    chain: &'a dyn Chain,
    solved: Solved<'a>,
    /// The smoothed probabilities of the model states, if those emit and the chain has others.
    collapsed: Option<Scratch<Lanes>>,
}

/// The workspace of either kernel.
#[derive(Clone, Copy)]
enum Solved<'a> {
    Segments(&'a Trellis),
    States(&'a Block<'a>),
}

impl<'a> Posterior<'a> {
    pub(super) fn of_trellis(
        chain: &'a dyn Chain,
        trellis: &'a Trellis,
        recursion: Recursion,
    ) -> Self {
        let is_smoothed = matches!(recursion, Recursion::Smooth);
        let map = chain.state_map().filter(|map| is_smoothed && map.shares_densities());
        let len = trellis.frame.len * trellis.num_states;
        let collapsed = map.map(|map| map.collapse(&trellis.posterior[..len]));
        Self { chain, solved: Solved::Segments(trellis), collapsed }
    }

    pub(super) fn of_block(chain: &'a dyn Chain, block: &'a Block<'a>) -> Self {
        Self { chain, solved: Solved::States(block), collapsed: None }
    }

    /// The data, with a segment in each lane.
    pub fn frame(&self) -> &'a Frame {
        match self.solved {
            Solved::Segments(trellis) => &trellis.frame,
            Solved::States(block) => &block.frame,
        }
    }

    /// For each step of the frame, the smoothed probabilities of the emitting states. They are zero
    /// past the end of a segment.
    pub fn smoothed(&self) -> Rows<'_> {
        let values = match self.solved {
            Solved::Segments(trellis) => self.collapsed.as_deref().unwrap_or(&trellis.posterior),
            Solved::States(block) => block.smoothed(),
        };
        let width = self.chain.num_emitting_states();
        Rows { values: &values[..self.frame().len * width], width }
    }

    /// The smoothed probabilities of the model states at step 0, in a lane that begins a sequence.
    pub fn first_smoothed(&self, lane: usize) -> impl Iterator<Item = f64> {
        let first: Vec<f64> = match self.solved {
            Solved::Segments(trellis) => {
                trellis.posterior[..trellis.num_states].iter().map(|first| first.0[lane]).collect()
            }
            Solved::States(block) => block.first_smoothed(),
        };
        self.chain.state_map().map(|map| map.sum_up(&first)).unwrap_or(first).into_iter()
    }

    /// Adds the expected number of sequences that begin in each chain state.
    pub fn add_start_counts(&self, counts: &mut [f64]) {
        let starting = self.frame().starting;
        match self.solved {
            _ if starting == 0 => {}
            Solved::Segments(trellis) => {
                for (count, first) in counts.iter_mut().zip(&trellis.posterior) {
                    *count += lanes_of(starting).map(|lane| first.0[lane]).sum::<f64>();
                }
            }
            Solved::States(block) => add_to(counts, &block.first_smoothed()),
        }
    }

    /// Adds the expected number of transitions between chain states: one count for each entry of
    /// the matrix's pattern or, if the transitions vary, for each pair by rows.
    pub fn add_transition_counts(&self, counts: &mut [f64]) {
        match self.solved {
            Solved::Segments(trellis) => trellis.add_counts(self.chain.matrix(), counts),
            Solved::States(block) => block.add_counts(counts),
        }
    }

    /// For transitions that vary: adds the probability of each pair of chain states, at each of
    /// `steps` and the step before. Pair `(i, j)` has column `i * num_states + j`, `STRIDE` apart.
    pub fn add_pairs(&self, steps: Range<usize>, columns: &mut [Lanes]) {
        let (Solved::Segments(trellis), None) = (self.solved, self.chain.matrix()) else {
            panic!("constant transitions need only their counts");
        };
        trellis.add_pairs(None, steps, columns, [1, STRIDE]);
    }

    /// Writes each row's smoothed probabilities of the model states.
    pub fn write_smoothed(&self, sink: Sink) {
        if let (Solved::States(block), None) = (self.solved, self.chain.state_map()) {
            return block.write_smoothed(sink);
        }
        let rows = self.smoothed().values;
        let map = self.chain.state_map().filter(|map| !map.shares_densities());
        sink.scatter(self.frame(), 0, map.map(|map| map.collapse(rows)).as_deref().unwrap_or(rows));
    }

    /// Writes, for each row, the probability of each pair of model states at the row before and at
    /// this one. The first row of a sequence gets zeros.
    pub fn write_pairs(&self, sink: Sink) {
        let (matrix, size) = (self.chain.matrix(), self.chain.num_states());
        let model_state = |state| self.chain.state_map().map_or(state, |map| map.of(state));
        let place = |(i, j)| model_state(i) * self.chain.num_model_states() + model_state(j);
        let places: Vec<usize> = match matrix {
            Some(matrix) => matrix.pattern.positions().map(place).collect(),
            None => (0..size * size).map(|entry| place((entry / size, entry % size))).collect(),
        };
        match self.solved {
            Solved::Segments(trellis) => trellis.write_pairs(matrix, &places, sink),
            Solved::States(block) => block.write_pairs(&places, sink),
        }
    }

    /// For each of `steps`: a row of the model states' filtered probabilities, and the log density
    /// given the rows before.
    pub fn filtered(&self, steps: Range<usize>) -> [Scratch<Lanes>; 2] {
        let mut rows = scratch(self.chain.num_states() * steps.len());
        let mut densities = scratch(steps.len());
        match self.solved {
            Solved::Segments(trellis) => {
                trellis.read_filter(self.chain.matrix(), steps, &mut rows, &mut [], &mut densities)
            }
            Solved::States(block) => block.read_filter(steps, &mut rows, &mut densities),
        }
        [self.chain.state_map().map(|map| map.collapse(&rows)).unwrap_or(rows), densities]
    }

    pub fn write_filter(&self, sinks: FilterSinks) {
        match self.solved {
            Solved::Segments(trellis) => trellis.write_filter(self.chain, sinks),
            Solved::States(block) => block.write_filter(sinks),
        }
    }

    /// Writes, for each sequence that ends here, the log filtered distribution of the chain states
    /// at its last row.
    pub fn write_last_filtered(&self, sink: Sink) {
        match self.solved {
            Solved::Segments(trellis) => trellis.write_last_filtered(sink),
            Solved::States(block) => block.write_last_filtered(sink),
        }
    }
}
