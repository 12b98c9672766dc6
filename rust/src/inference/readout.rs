//! Probabilities, read from a trellis that the recursions have filled.

use std::ops::Range;

use super::Trellis;
use super::kernels::Product;
use super::matrix::{Direction, Matrix};
use super::semiring::*;
use crate::simd::*;

impl Trellis {
    /// Rows of filtered and of predicted probabilities, and each step's predictive log density.
    pub fn read_filter(
        &self,
        matrix: Option<&Matrix>,
        steps: Range<usize>,
        filtered: &mut [Lanes],
        predicted: &mut [Lanes],
        log_densities: &mut [Lanes],
    ) {
        let size = self.num_states;
        with_probability!(self.form, |W| vectorized!(|s| {
            let rows = cells(&self.filtered, (self.frame.len + 1) * size);
            let transitions = cells(&self.transitions, self.num_transitions(matrix.is_none()));
            let mut product =
                Product::new::<_, 0>(s, matrix, transitions, self.form, Direction::Forward);
            let mut next = scratch(size);
            let mut log_before = match steps.start {
                0 => splat(s, 0.0),
                t => normalize::<_, W<_>>(s, &rows[t * size..][..size], filtered).ln(),
            };
            for (i, t) in steps.enumerate() {
                let (before, row) = rows[t * size..][..2 * size].split_at(size);
                let total = normalize::<_, W<_>>(s, row, &mut filtered[i * size..]);
                if !log_densities.is_empty() {
                    log_densities[i].store(self.log_scales[t].load(s) + total.ln() - log_before);
                    log_before = total.ln();
                }
                if !predicted.is_empty() {
                    product.apply::<_, W<_>, 0>(s, t, self.frame.live[t], before, &mut next);
                    normalize::<_, W<_>>(s, &next, &mut predicted[i * size..]);
                    for k in 0..if t == 0 { size } else { 0 } {
                        let start = math::exp(self.entering[k].load(s));
                        predicted[k].store_where(mask(s, self.frame.starting), start);
                    }
                }
            }
        }));
    }

    /// Adds the posterior of each transition into `steps`, for each entry of the matrix's pattern, to
    /// `out[step * step_stride + entry * entry_stride]`.
    pub fn add_pairs(
        &self,
        matrix: Option<&Matrix>,
        steps: Range<usize>,
        out: &mut [Lanes],
        [step_stride, entry_stride]: [usize; 2],
    ) {
        with_probability!(self.form, |W| vectorized!(|s| {
            self.add_pairs_as::<_, W<_>>(s, matrix, steps, out, step_stride, entry_stride)
        }));
    }

    #[inline(always)]
    fn add_pairs_as<S: Simd, W: Semiring<S>>(
        &self,
        s: S,
        matrix: Option<&Matrix>,
        steps: Range<usize>,
        out: &mut [Lanes],
        step_stride: usize,
        entry_stride: usize,
    ) {
        let (size, len) = (self.num_states, self.frame.len);
        let (filtered, gains) = (cells(&self.filtered, len * size), cells(&self.gains, len * size));
        let transitions = cells(&self.transitions, self.num_transitions(matrix.is_none()));
        let lists = matrix.map(|matrix| matrix.lists(W::FORM, Direction::Backward));
        for t in steps.clone() {
            let (gains, mut at) = (&gains[t * size..][..size], (t - steps.start) * step_stride);
            for i in 0..size {
                let before = W::load(s, &filtered[t * size + i]);
                if let Some(lists) = lists {
                    for &(j, entry) in lists.of(i) {
                        let pair = before.times(W::constant(s, entry)).times(W::load(s, &gains[j]));
                        out[at].add(pair.value());
                        at += entry_stride;
                    }
                } else {
                    for (cell, gain) in
                        transitions[(t * size + i) * size..][..size].iter().zip(gains)
                    {
                        out[at].add(before.times(W::load(s, cell)).times(W::load(s, gain)).value());
                        at += entry_stride;
                    }
                }
            }
        }
    }
}

/// Writes the row over its total, and returns the total.
#[inline(always)]
fn normalize<S: Simd, W: Semiring<S>>(s: S, row: &[W::Cell], out: &mut [Lanes]) -> W {
    let mut total = W::zero(s);
    for cell in row {
        total = total.plus(W::load(s, cell));
    }
    let factor = total.rescaler().0;
    let inverse = splat(s, 1.0) / total.times(factor).value();
    for (cell, out) in row.iter().zip(out) {
        out.store(W::load(s, cell).times(factor).value() * inverse);
    }
    total
}
