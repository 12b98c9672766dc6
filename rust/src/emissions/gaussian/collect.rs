//! Each state's moments of regressors and residuals.
//!
//! Where it is as good, the outputs' own moments are collected in a second half of `Sums::moments`,
//! and the fit is taken from them once.

use super::distances::Distances;
use super::{Gaussian, student};
use crate::data::Frame;
use crate::emissions::Density;
use crate::regression::{Chunk, Sums, for_each_chunk};
use crate::shortcuts::Shortcut;
use crate::simd::*;

/// Residuals may be taken from the moments, and not row by row, while the terms of the regression
/// range over at most this many standard deviations. A typical row spans a tenth of that.
const MOST_CANCELLED: f64 = 100.0;
/// A chunk of this many vectors is long enough to hide the cost of its horizontal sums.
const CHUNK_VECTORS: usize = 1024;

impl Gaussian {
    pub(super) fn collect_moments(
        &self,
        frame: &Frame,
        posterior: Rows,
        usable: &[u8],
        sums: &mut Sums,
    ) {
        let (design, mut distances) =
            (&self.coefficients.design, Distances::new(&self.coefficients, &self.covariances));
        let mut has_gaps = |step: usize| {
            distances.find_gaps(frame, step, &usable[step..frame.len.min(step + CHUNK)])
        };
        let has_partial_rows = (0..frame.len).step_by(CHUNK).any(&mut has_gaps);
        let (num_states, size, num_terms) = self.coefficients.shape;
        let cost = sums.moments[0].size() + 3 * num_terms;

        let is_plain = !has_partial_rows && self.dofs.is_none();
        if is_plain && self.can_skip_residuals(frame, usable, sums) {
            Shortcut::OutputMoments.note();
            let max_len = (CHUNK_VECTORS / (num_terms + size + num_states.min(8))).max(CHUNK);
            // Without regressors the residuals are a mere shift, so nothing has to wait.
            let first = if num_terms == 1 { 0 } else { num_states };
            sums.moments.resize_with(first + num_states, || self.no_moments());
            let mut add = |Chunk { state, x, y, weights, .. }: Chunk| {
                let origins = if num_terms == 1 { self.coefficients.biases(state) } else { &[] };
                sums.counts[state] += sums.moments[first + state].add(x, y, origins, weights);
            };
            return for_each_chunk(design, frame, posterior, usable, [cost, max_len], &mut add);
        }
        let (cost, mut current_step) =
            (if has_partial_rows { 0 } else { cost + self.cost() }, None);
        for_each_chunk(design, frame, posterior, usable, [cost, CHUNK], &mut |chunk| {
            if let Some(step) =
                chunk.step.filter(|_| has_partial_rows && chunk.step != current_step)
            {
                distances.find_gaps(frame, step, &usable[step..frame.len.min(step + CHUNK)]);
                current_step = chunk.step;
            }
            self.collect_chunk(&mut distances, chunk, sums);
        });
    }

    pub(super) fn subtract_fit(&self, sums: &mut Sums) {
        let waiting = sums.moments.split_off(self.coefficients.num_states());
        for (state, mut moments) in waiting.into_iter().enumerate() {
            moments.subtract_fit(self.coefficients.of_state(state));
            sums.moments[state].merge(&moments);
        }
    }

    /// Widens the ranges of `sums` to this frame, and says whether they are narrow enough.
    fn can_skip_residuals(&self, frame: &Frame, usable: &[u8], sums: &mut Sums) -> bool {
        let (_, size, num_terms) = self.coefficients.shape;
        // Short frames would not repay the second set of moments.
        if num_terms == 1 || frame.len < CHUNK {
            return num_terms == 1;
        }
        sums.cover(&self.coefficients.design, frame, usable);
        let span = |column: usize| sums.ranges[column][1] - sums.ranges[column][0];
        self.coefficients.flat().chunks(num_terms).enumerate().all(|(cell, row)| {
            let explained: f64 = (1..num_terms).map(|term| row[term].abs() * span(term - 1)).sum();
            let spread = explained + span(num_terms - 1 + cell % size);
            spread * self.covariances.inverse_deviations[cell] <= MOST_CANCELLED
        })
    }

    fn collect_chunk(&self, distances: &mut Distances, chunk: Chunk, sums: &mut Sums) {
        let Chunk { state, x, y, weights, .. } = chunk;
        let moments = &mut sums.moments[state];
        let Some(dof) = self.dof(state) else {
            distances.find_residuals(state, x, y, weights.len());
            distances.fill_gaps(state, weights, moments);
            sums.counts[state] += moments.add(x, distances.residuals(), &[], weights);
            return;
        };
        let mut scaled = scratch::<Lanes>(weights.len());
        distances.measure(state, [x, y], true, [1.0, 0.0], &mut scaled);
        distances.fill_gaps(state, weights, moments);
        let counts = |t| distances.observed(t).map(|[count, _]| count);
        let [weight, slope, curvature] =
            student::reweigh(dof, distances.size, counts, weights, &mut scaled);
        moments.add(x, distances.residuals(), &[], &scaled);
        sums.counts[state] += weight;
        crate::linalg::add_to(&mut sums.derivatives[state], &[slope, curvature]);
    }
}
