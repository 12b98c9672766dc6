//! Probabilities, read from a block that the sweeps have filled.

use std::ops::Range;

use super::block::Block;
use super::rows::as_numbers;
use super::sweep::Sweep;
use crate::data::Sink;
use crate::inference::FilterSinks;
use crate::inference::matrix::Direction::{Backward, Forward};
use crate::simd::*;

impl Block<'_> {
    /// For each step of the frame, the smoothed probabilities of the emitting states.
    pub fn smoothed(&self) -> &[Lanes] {
        self.smoothed_steps
            .get_or_init(|| self.space.slots.to_steps(&self.smoothed, self.frame.len))
    }

    /// For a chain without a map, whose rows of slots are already those of the result.
    pub fn write_smoothed(&self, sink: Sink) {
        let stride = self.space.slots.len();
        sink.set_rows(self.first_row(), &self.smoothed[..self.len * stride], stride);
    }

    /// The smoothed probabilities of the chain states at a sequence's first row.
    pub fn first_smoothed(&self) -> Vec<f64> {
        let layout = &self.space.layout;
        let mut first = scratch::<Lanes>(layout.num_vectors);
        layout.distribution(self.weights_before(0), self.weights(Backward, 0), &mut first);
        let cleaned =
            |&probability: &f64| if probability > self.noise() { probability } else { 0.0 };
        as_numbers(&first)[..layout.num_states].iter().map(cleaned).collect()
    }

    /// `places` has the column of each entry of the matrix's pattern.
    pub fn write_pairs(&self, places: &[usize], sink: Sink) {
        for row in 0..self.len {
            let (mut packed, mut pairs) =
                (zeroed::<f64>(places.len()), zeroed::<f64>(sink.width()));
            self.add_counts_into(row..row + 1, &mut packed);
            places.iter().zip(&*packed).for_each(|(&place, pair)| pairs[place] += pair);
            sink.set_row(self.first_row() + row, &pairs);
        }
    }

    /// Fills in a row's filtered probabilities, and returns its log density given the rows before.
    fn filter_row(&self, row: usize, probabilities: &mut [Lanes]) -> f64 {
        let (layout, ones) = (&self.space.layout, &self.space.ones);
        let log_before = layout.form.ln(layout.dot(self.weights_before(row), ones));
        let log_total = layout.distribution(self.weights(Forward, row), ones, probabilities);
        self.shifts[row % self.frame.len].0[row / self.frame.len] + (log_total - log_before)
    }

    /// The same for steps of the frame, in its lanes.
    pub fn read_filter(
        &self,
        steps: Range<usize>,
        filtered: &mut [Lanes],
        log_densities: &mut [Lanes],
    ) {
        let layout = &self.space.layout;
        let mut probabilities = scratch::<Lanes>(layout.num_vectors);
        filtered.fill(Lanes::ZERO);
        log_densities.fill(Lanes::ZERO);
        for ((t, out), log_density) in
            steps.zip(filtered.chunks_mut(layout.num_states)).zip(log_densities)
        {
            for lane in lanes_of(self.frame.live[t]) {
                log_density.0[lane] =
                    self.filter_row(lane * self.frame.len + t, &mut probabilities);
                out.iter_mut()
                    .zip(as_numbers(&probabilities))
                    .for_each(|(out, &own)| out.0[lane] = own);
            }
        }
    }

    pub fn write_filter(&self, sinks: FilterSinks) {
        let (layout, ones) = (&self.space.layout, &self.space.ones);
        let mut predictor = Sweep::new(self.space, Forward, 0);
        let mut probabilities = scratch::<Lanes>(layout.num_vectors);
        for row in 0..self.len {
            let log_density = self.filter_row(row, &mut probabilities);
            sinks.log_densities.inspect(|sink| sink.set(self.first_row() + row, 0, log_density));
            sinks.filtered.inspect(|&sink| self.write_in_model_states(row, &probabilities, sink));
            if let Some(sink) = sinks.predicted {
                let at_edge = row == 0 && self.at_edge[Forward as usize];
                let predicted = predictor.predict(self.weights_before(row), at_edge);
                layout.distribution(predicted, ones, &mut probabilities);
                self.write_in_model_states(row, &probabilities, sink);
            }
        }
    }

    fn write_in_model_states(&self, row: usize, probabilities: &[Lanes], sink: Sink) {
        let probabilities = &as_numbers(probabilities)[..self.space.layout.num_states];
        let Some(map) = self.space.chain.state_map() else {
            return sink.set_row(self.first_row() + row, probabilities);
        };
        let mut sums = zeroed::<f64>(map.num_model_states());
        probabilities.iter().enumerate().for_each(|(state, own)| sums[map.of(state)] += own);
        sums.iter_mut().for_each(|sum| *sum = sum.min(1.0));
        sink.set_row(self.first_row() + row, &sums);
    }

    pub fn write_last_filtered(&self, sink: Sink) {
        if self.at_edge[Backward as usize] {
            let (layout, last) = (&self.space.layout, self.weights(Forward, self.len - 1));
            let log_total = layout.form.ln(layout.dot(last, &self.space.ones));
            for state in 0..layout.num_states {
                let log = layout.form.ln(layout.entry(last, state)) - log_total;
                sink.set(self.frame.segments[0].sequence, state, log);
            }
        }
    }

    /// The first row at which the forward weights are all zero.
    pub(super) fn first_impossible(&self) -> Option<usize> {
        let layout = &self.space.layout;
        let is_impossible = |row: &usize| {
            layout.form.ln(layout.dot(self.weights(Forward, *row), &self.space.ones))
                == f64::NEG_INFINITY
        };
        is_impossible(&(self.len - 1)).then(|| (0..self.len).find(is_impossible))?
    }
}
