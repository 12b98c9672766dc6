//! What a pass shows its visitor: the results for one group of segments, read only.

use std::ops::Range;

use super::{Chain, Recursion, Trellis};
use crate::data::{Frame, Sink};
use crate::simd::*;

/// Rows are read out about this many vectors at a time, which stay in the nearest cache.
const READ_RUN: usize = 256;

/// Where `Posterior::write_filter` puts each row's results. Probabilities are in model states.
#[derive(Clone, Copy, Default)]
pub struct FilterSinks<'a> {
    pub filtered: Option<Sink<'a>>,
    pub predicted: Option<Sink<'a>>,
    /// Each row's log density given the rows before it.
    pub log_densities: Option<Sink<'a>>,
}

/// The results for the segments of one frame.
///
/// `frame` and `write_last_filtered` serve any recursion, and `filtered` and `write_filter` need
/// `Recursion::Filter`. The rest need `Recursion::Smooth`.
///
/// What is written out for each row is in model states. What fitting and resuming read is in chain
/// states.
pub struct Posterior<'a> {
    chain: &'a dyn Chain,
    trellis: &'a Trellis,
    /// The smoothed probabilities of the model states, if those emit and the chain has others.
    collapsed: Option<Scratch<Lanes>>,
}

impl<'a> Posterior<'a> {
    pub(super) fn new(chain: &'a dyn Chain, trellis: &'a Trellis, recursion: Recursion) -> Self {
        let is_smoothed = matches!(recursion, Recursion::Smooth);
        let map = chain.state_map().filter(|map| is_smoothed && map.shares_densities());
        let len = trellis.frame.len * trellis.num_states;
        Self { chain, trellis, collapsed: map.map(|map| map.collapse(&trellis.posterior[..len])) }
    }

    /// The data, with a segment in each lane.
    pub fn frame(&self) -> &'a Frame {
        &self.trellis.frame
    }

    /// For each step of the frame, the smoothed probabilities of the emitting states. They are zero
    /// past the end of a segment.
    pub fn smoothed(&self) -> Rows<'_> {
        let width = self.chain.num_emitting_states();
        let values = self.collapsed.as_deref().unwrap_or(&self.trellis.posterior);
        Rows { values: &values[..self.frame().len * width], width }
    }

    /// The smoothed probabilities of the chain states at step 0, in a lane that begins a sequence.
    pub fn first_smoothed(&self, lane: usize) -> impl Iterator<Item = f64> {
        self.trellis.posterior[..self.trellis.num_states].iter().map(move |first| first.0[lane])
    }

    /// Adds the expected number of sequences that begin in each chain state.
    pub fn add_start_counts(&self, counts: &mut [f64]) {
        for (count, first) in counts.iter_mut().zip(&self.trellis.posterior) {
            *count += lanes_of(self.frame().starting).map(|lane| first.0[lane]).sum::<f64>();
        }
    }

    /// Adds the expected number of transitions between chain states: one count for each entry of
    /// the matrix's pattern or, if the transitions vary, for each pair by rows.
    pub fn add_transition_counts(&self, counts: &mut [f64]) {
        self.trellis.add_counts(self.chain.matrix(), counts);
    }

    /// For transitions that vary: adds the probability of each pair of chain states, at each of
    /// `steps` and the step before. Pair `(i, j)` has column `i * num_states + j`, `STRIDE` apart.
    pub fn add_pairs(&self, steps: Range<usize>, columns: &mut [Lanes]) {
        assert!(self.chain.matrix().is_none(), "constant transitions need only their counts");
        self.trellis.add_pairs(None, steps, columns, [1, STRIDE]);
    }

    /// Writes each row's smoothed probabilities of the model states.
    pub fn write_smoothed(&self, sink: Sink) {
        let rows = self.smoothed().values;
        let map = self.chain.state_map().filter(|map| !map.shares_densities());
        sink.scatter(self.frame(), 0, map.map(|map| map.collapse(rows)).as_deref().unwrap_or(rows));
    }

    /// Writes, for each row, the probability of each pair of model states at the row before and at
    /// this one. The first row of a sequence gets zeros.
    pub fn write_pairs(&self, sink: Sink) {
        let (matrix, size, width) = (self.chain.matrix(), self.chain.num_states(), sink.width());
        let model_state = |state| self.chain.state_map().map_or(state, |map| map.of(state));
        let place = |(i, j)| model_state(i) * self.chain.num_model_states() + model_state(j);
        let places: Vec<usize> = match matrix {
            Some(matrix) => matrix.pattern.positions().map(place).collect(),
            None => (0..size * size).map(|entry| place((entry / size, entry % size))).collect(),
        };
        for steps in chunks(self.frame().len, (READ_RUN / width.max(places.len())).max(1)) {
            let mut packed = zeroed::<Lanes>(steps.len() * places.len());
            let mut rows = zeroed::<Lanes>(steps.len() * width);
            self.trellis.add_pairs(matrix, steps.clone(), &mut packed, [places.len(), 1]);
            vectorized!(|s| {
                for (row, packed) in rows.chunks_mut(width).zip(packed.chunks(places.len())) {
                    for (&place, pair) in places.iter().zip(packed) {
                        row[place].add(pair.load(s));
                    }
                }
            });
            sink.scatter(self.frame(), steps.start, &rows);
        }
    }

    /// For each of `steps`: a row of the model states' filtered probabilities, and the log density
    /// given the rows before.
    pub fn filtered(&self, steps: Range<usize>) -> [Scratch<Lanes>; 2] {
        let mut rows = scratch(self.chain.num_states() * steps.len());
        let mut densities = scratch(steps.len());
        self.trellis.read_filter(self.chain.matrix(), steps, &mut rows, &mut [], &mut densities);
        [self.chain.state_map().map(|map| map.collapse(&rows)).unwrap_or(rows), densities]
    }

    pub fn write_filter(&self, sinks: FilterSinks) {
        let (size, map) = (self.chain.num_states(), self.chain.state_map());
        for steps in chunks(self.frame().len, (READ_RUN / size).max(1)) {
            let wanted = |sink: Option<Sink>, width| sink.map_or(0, |_| width * steps.len());
            let lens =
                [size * steps.len(), wanted(sinks.predicted, size), wanted(sinks.log_densities, 1)];
            let [mut filtered, mut predicted, mut densities] = lens.map(scratch::<Lanes>);
            let matrix = self.chain.matrix();
            self.trellis.read_filter(
                matrix,
                steps.clone(),
                &mut filtered,
                &mut predicted,
                &mut densities,
            );
            for (sink, rows) in [(sinks.filtered, filtered), (sinks.predicted, predicted)] {
                if let Some(sink) = sink {
                    let collapsed = map.map(|map| map.collapse(&rows));
                    sink.scatter(self.frame(), steps.start, collapsed.as_deref().unwrap_or(&rows));
                }
            }
            sinks.log_densities.inspect(|sink| sink.scatter(self.frame(), steps.start, &densities));
        }
    }

    /// Writes, for each sequence that ends here, the log filtered distribution of the chain states
    /// at its last row. Its tiny entries are exact if the pass `needs_exact_ends`.
    pub fn write_last_filtered(&self, sink: Sink) {
        let ends =
            self.frame().segments.iter().enumerate().filter(|(_, own)| own.cut_after.is_none());
        for (lane, segment) in ends {
            for (state, logs) in self.trellis.leaving[..self.trellis.num_states].iter().enumerate()
            {
                sink.set(segment.sequence, state, logs.0[lane]);
            }
        }
    }
}
