//! Probabilities and counts, read from a trellis that the recursions have filled.

use std::ops::Range;

use super::Trellis;
use super::matrix::{Direction, Matrix};
use super::mover::Mover;
use super::weight::*;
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
        with_probability!(self.form, W => vectorized!(s => {
            let rows = cells(&self.filtered, (self.frame.len + 1) * size);
            let moves = cells(&self.moves, self.num_moves(matrix.is_none()));
            let mut mover = Mover::new::<_, 0>(s, matrix, moves, self.form, Direction::Forward);
            let mut moved = scratch(size);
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
                    mover.apply::<_, W<_>, 0>(s, t, self.frame.live[t], before, &mut moved);
                    normalize::<_, W<_>>(s, &moved, &mut predicted[i * size..]);
                    for k in 0..if t == 0 { size } else { 0 } {
                        let start = math::exp(self.entering[k].load(s));
                        predicted[k].store_where(mask(s, self.frame.starting), start);
                    }
                }
            }
        }));
    }

    /// Adds the posterior of each move into `steps`, for each entry of the matrix's pattern, to
    /// `out[step * step_stride + entry * entry_stride]`.
    pub fn add_pairs(
        &self,
        matrix: Option<&Matrix>,
        steps: Range<usize>,
        out: &mut [Lanes],
        [step_stride, entry_stride]: [usize; 2],
    ) {
        with_probability!(self.form, W => vectorized!(s => {
            self.add_pairs_as::<_, W<_>>(s, matrix, steps, out, step_stride, entry_stride)
        }));
    }

    #[inline(always)]
    fn add_pairs_as<S: Simd, W: Weight<S>>(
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
        let moves = cells(&self.moves, self.num_moves(matrix.is_none()));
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
                    for (cell, gain) in moves[(t * size + i) * size..][..size].iter().zip(gains) {
                        out[at].add(before.times(W::load(s, cell)).times(W::load(s, gain)).value());
                        at += entry_stride;
                    }
                }
            }
        }
    }

    /// Adds the expected number of moves along each entry of the matrix's pattern.
    pub fn add_counts(&self, matrix: Option<&Matrix>, counts: &mut [f64]) {
        let (size, len) = (self.num_states, self.frame.len);
        let Some(matrix) = matrix.filter(|m| m.is_dense() && self.form == Form::Scaled) else {
            let mut sums = zeroed::<Lanes>(counts.len());
            self.add_pairs(matrix, 0..len, &mut sums, [0, 1]);
            return counts.iter_mut().zip(&*sums).for_each(|(count, sum)| *count += sum.sum());
        };
        // The matrix is constant, so it can wait until all steps are summed.
        let mut products = zeroed::<f64>(size * size);
        // Rows of a power of two would crowd a few sets of the cache, so wide ones are spaced out.
        let (run, stride) = (
            if size > 32 { CHUNK } else { (256 / size).max(CHUNK / 2) },
            if size < 16 { size } else { size | 1 },
        );
        let mut spaced =
            [(); 2].map(|()| scratch::<Lanes>(if stride > size { run * stride } else { 0 }));
        for steps in chunks(len, run) {
            let mut sides = [&self.filtered, &self.gains]
                .map(|rows| &rows[steps.start * size..steps.end * size]);
            for (side, copy) in sides.iter_mut().zip(&mut spaced) {
                if stride > size {
                    copy.chunks_mut(stride)
                        .zip(side.chunks(size))
                        .for_each(|(to, from)| to[..size].copy_from_slice(from));
                    *side = &copy[..steps.len() * stride];
                } else {
                    prefetch(side);
                }
            }
            let [before, after] = sides.map(|values| Rows { values, width: stride });
            add_gram(before, after, [size; 2], false, &mut products);
        }
        for (i, products) in products.chunks(size).enumerate() {
            for entry in matrix.pattern.row(i) {
                counts[entry] += matrix.values[entry] * products[matrix.pattern.columns[entry]];
            }
        }
    }
}

/// Writes the row over its total, and returns the total.
#[inline(always)]
fn normalize<S: Simd, W: Weight<S>>(s: S, row: &[W::Cell], out: &mut [Lanes]) -> W {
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
