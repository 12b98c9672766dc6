//! The expected number of transitions along each entry of a transition matrix.

use super::pruned::{LEAST_PRUNED, Term, sum_rows, term};
use crate::inference::matrix::Matrix;
use crate::inference::semiring::{Form, Scaled};
use crate::inference::trellis::Trellis;
use crate::shortcuts::Shortcut;
use crate::simd::*;

/// So many steps' rows, this many vectors at a time, stay in the nearest cache.
const SPARSE_RUN: usize = 16;
const SPARSE_BLOCK: usize = 4;

impl Trellis {
    /// Adds to `counts`, which follow the matrix's pattern.
    pub fn add_counts(&self, matrix: Option<&Matrix>, counts: &mut [f64]) {
        let Some(matrix) = matrix.filter(|m| m.is_dense() && self.form == Form::Scaled) else {
            let mut sums = zeroed::<Lanes>(counts.len());
            self.add_pairs(matrix, 0..self.frame.len, &mut sums, [0, 1]);
            return counts.iter_mut().zip(&*sums).for_each(|(count, sum)| *count += sum.sum());
        };
        // The matrix is constant, so it can wait until all steps are summed.
        let (size, is_sparse) = (self.num_states, self.has_few_origins());
        let width = if is_sparse { size.next_multiple_of(SPARSE_BLOCK * LANES) } else { size };
        let mut products = zeroed::<f64>(size * width);
        if is_sparse {
            Shortcut::PrunedCounts.note();
            let share = matrix.negligible_visit();
            self.add_sparse_products(share, bytemuck::cast_slice_mut(&mut products));
        } else {
            self.add_products(&mut products);
        }
        for (i, products) in products.chunks(width).enumerate() {
            for entry in matrix.pattern.row(i) {
                counts[entry] += matrix.values[entry] * products[matrix.pattern.columns[entry]];
            }
        }
    }

    /// Whether a glance at a few steps finds that most filtered weights are zero or in idle lanes.
    fn has_few_origins(&self) -> bool {
        let (size, len) = (self.num_states, self.frame.len);
        let count = |t: usize| {
            let row = &self.filtered[(t + 1) * size..][..size];
            let in_lane = |lane| row.iter().filter(|weights| weights.0[lane] != 0.0).count();
            lanes_of(self.frame.live[t]).map(in_lane).sum::<usize>()
        };
        size >= 3 * LEAST_PRUNED && count(len / 3) + count(2 * len / 3) < size * LANES * 3 / 4
    }

    /// Sums, over all steps, each filtered weight times each gain of the next step.
    fn add_products(&self, products: &mut [f64]) {
        let size = self.num_states;
        let run = if size > 32 { CHUNK } else { (256 / size).max(CHUNK / 2) };
        // Rows of a power of two would crowd a few sets of the cache, so wide ones are spaced out.
        let stride = size + usize::from(size > 16 && size.is_multiple_of(16));
        let mut spaced =
            [(); 2].map(|()| scratch::<Lanes>(if stride > size { run * stride } else { 0 }));
        for steps in chunks(self.frame.len, run) {
            let mut sides = [&self.filtered, &self.gains]
                .map(|rows| &rows[steps.start * size..steps.end * size]);
            for (side, copy) in sides.iter_mut().zip(&mut spaced).filter(|_| stride > size) {
                copy.chunks_mut(stride)
                    .zip(side.chunks(size))
                    .for_each(|(to, from)| to[..size].copy_from_slice(from));
                *side = &copy[..steps.len() * stride];
            }
            let [before, after] = sides.map(|values| Rows { values, width: stride });
            add_gram(before, after, size, products);
        }
    }

    /// Likewise, with states in the vectors and no time spent on origins whose probability is
    /// below this share of their highest so far.
    fn add_sparse_products(&self, share: f64, products: &mut [Lanes]) {
        const NUM_ROWS: usize = SPARSE_RUN * LANES;
        let (size, width) = (self.num_states, products.len() / self.num_states);
        let (mut terms, mut ends) = (scratch::<Term>(size * NUM_ROWS), scratch::<usize>(size));
        let mut rows = scratch::<[Lanes; SPARSE_BLOCK]>(NUM_ROWS);
        let mut highest = zeroed::<f64>(size);
        let (terms, ends, rows) = (&mut *terms, &mut *ends, &mut *rows);
        vectorized!(|s| for steps in chunks(self.frame.len, SPARSE_RUN) {
            let mut len = 0;
            for (origin, (end, highest)) in ends.iter_mut().zip(&mut *highest).enumerate() {
                let (mut visits, mut top) = ([splat(s, 0.0); SPARSE_RUN], splat(s, *highest));
                for (visit, t) in visits.iter_mut().zip(steps.clone()).filter(|(_, t)| *t > 0) {
                    let smoothed = self.posterior[(t - 1) * size + origin].load(s);
                    *visit = only(mask(s, self.frame.live[t]), smoothed);
                    top = top.max(*visit);
                }
                *highest = top.reduce_max();
                for (i, t) in steps.clone().enumerate() {
                    let weights = &self.filtered[t * size + origin];
                    let lanes = match t {
                        0 => weights.load(s).simd_gt(0.0).to_bitmask() as u8 & self.frame.live[0],
                        _ => visits[i].simd_gt(*highest * share).to_bitmask() as u8,
                    };
                    for lane in lanes_of(lanes) {
                        terms[len] = term(weights.0[lane], (i * LANES + lane) * SPARSE_BLOCK);
                        len += 1;
                    }
                }
                *end = len;
            }
            for block in (0..width).step_by(SPARSE_BLOCK) {
                for (t, rows) in steps.clone().zip(rows.as_chunks_mut::<LANES>().0) {
                    let gains = &self.gains[t * size..][..size];
                    for part in 0..SPARSE_BLOCK {
                        let by_lane = transposed_from(s, gains, (block + part) * LANES);
                        for lane in 0..LANES {
                            rows[lane][part] = Lanes(by_lane[lane]);
                        }
                    }
                }
                let mut start = 0;
                for (&end, out) in ends.iter().zip(products.chunks_mut(width)) {
                    let (own, rows) = (&terms[start..end], rows.as_flattened());
                    sum_rows::<_, Scaled<_>, SPARSE_BLOCK>(s, own, rows, &mut out[block..]);
                    start = end;
                }
            }
        });
    }
}
