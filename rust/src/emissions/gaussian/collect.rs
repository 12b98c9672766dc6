//! Each state's moments of regressors and residuals.

use super::distances::Distances;
use super::{Gaussian, student};
use crate::data::Frame;
use crate::emissions::Emissions;
use crate::regression::{Chunk, Sums, for_each_chunk};
use crate::simd::*;

/// Residuals may be taken from the moments, and not row by row, while the terms of the regression
/// range over at most this many standard deviations. A typical row spans a tenth of that.
const MOST_CANCELLED: f64 = 100.0;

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
        let cost = sums.moments[0].size() + 3 * self.coefficients.num_terms();

        if !has_partial_rows && self.can_skip_residuals(frame, usable) {
            let mut own = self.zero();
            for_each_chunk(
                design,
                frame,
                posterior,
                usable,
                cost,
                &mut |Chunk { state, x, y, weights, .. }| {
                    own.moments[state].add(x, y, &[], weights);
                },
            );
            for (state, moments) in own.moments.iter_mut().enumerate() {
                moments.subtract_fit(self.coefficients.of_state(state));
                own.totals[state] = moments.weight;
            }
            return sums.merge(&own);
        }
        let (cost, mut current_step) =
            (if has_partial_rows { 0 } else { cost + self.cost() }, None);
        for_each_chunk(design, frame, posterior, usable, cost, &mut |chunk| {
            if let Some(step) =
                chunk.step.filter(|_| has_partial_rows && chunk.step != current_step)
            {
                distances.find_gaps(frame, step, &usable[step..frame.len.min(step + CHUNK)]);
                current_step = chunk.step;
            }
            self.collect_chunk(&mut distances, chunk, sums);
        });
    }

    /// Whether it pays, and is as good, to collect the outputs' own moments.
    fn can_skip_residuals(&self, frame: &Frame, usable: &[u8]) -> bool {
        let (num_states, size, num_terms) = self.coefficients.shape;
        let (num_x, width) = (num_terms - 1, num_terms - 1 + size);
        if self.dofs.is_some() || num_states * size * num_x < 3 * width || frame.len < 4 * CHUNK {
            return false;
        }
        let mut seen = Sums::new(Vec::new(), 0, width);
        seen.cover(&self.coefficients.design, frame, usable);
        let spans: Vec<f64> = seen.ranges.iter().map(|[low, high]| high - low).collect();
        self.coefficients.flat().chunks(num_terms).enumerate().all(|(cell, row)| {
            let explained: f64 =
                row[1..].iter().zip(&spans).map(|(weight, span)| weight.abs() * span).sum();
            (explained + spans[num_x + cell % size]) * self.covariances.inverse_deviations[cell]
                <= MOST_CANCELLED
        })
    }

    fn collect_chunk(&self, distances: &mut Distances, chunk: Chunk, sums: &mut Sums) {
        let Chunk { state, x, y, weights, .. } = chunk;
        let (num_states, moments) = (self.coefficients.num_states(), &mut sums.moments[state]);
        let Some(dof) = self.dof(state) else {
            let before = moments.weight;
            if x.offsets.is_empty() && !distances.is_partial() {
                moments.add(x, y, self.coefficients.biases(state), weights);
            } else {
                distances.find_residuals(state, x, y, weights.len());
                distances.fill_gaps(state, weights, moments);
                moments.add(x, distances.residuals(), &[], weights);
            }
            sums.totals[state] += moments.weight - before;
            return;
        };
        let mut scaled = scratch::<Lanes>(weights.len());
        distances.measure(state, [x, y], true, [1.0, 0.0], &mut scaled);
        distances.fill_gaps(state, weights, moments);
        let [weight, slope, curvature] = student::reweigh(dof, distances, weights, &mut scaled);
        moments.add(x, distances.residuals(), &[], &scaled);
        sums.totals[state] += weight;
        sums.totals[num_states + 2 * state] += slope;
        sums.totals[num_states + 2 * state + 1] += curvature;
    }
}
