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
        // Spaced out, so that the origins' lists spread over the cache.
        const ROOM: usize = NUM_ROWS + size_of::<Lanes>() / size_of::<Term>();
        let (size, width) = (self.num_states, products.len() / self.num_states);
        let (mut terms, mut lens) = (scratch::<[Term; ROOM]>(size), scratch::<usize>(size));
        let mut rows = scratch::<[Lanes; SPARSE_BLOCK]>(NUM_ROWS);
        let mut highest = zeroed::<Lanes>(size);
        let (terms, lens, rows) = (&mut *terms, &mut *lens, &mut *rows);
        vectorized!(|s| for steps in chunks(self.frame.len, SPARSE_RUN) {
            lens.fill(0);
            for (i, t) in steps.clone().enumerate() {
                let (filtered, live) = (&self.filtered[t * size..][..size], self.frame.live[t]);
                // The row before the frame has no smoothed probabilities, so all its weights count.
                let smoothed =
                    t.checked_sub(1).map(|before| &self.posterior[before * size..][..size]);
                for (origin, (weights, highest)) in filtered.iter().zip(&mut *highest).enumerate() {
                    prefetch_at(&self.gains[t * size + origin]);
                    let mut counts = weights.load(s).simd_gt(0.0);
                    if let Some(smoothed) = smoothed {
                        let visits = only(mask(s, live), smoothed[origin].load(s));
                        highest.store(highest.load(s).max(visits));
                        counts &= visits.simd_gt(highest.load(s) * share);
                    }
                    for lane in lanes_of(counts.to_bitmask() as u8 & live) {
                        let start = (i * LANES + lane) * SPARSE_BLOCK;
                        terms[origin][lens[origin]] = term(weights.0[lane], start);
                        lens[origin] += 1;
                    }
                }
            }
            for highest in highest.iter_mut() {
                highest.store(splat(s, highest.load(s).reduce_max()));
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
                for ((terms, &len), out) in terms.iter().zip(&*lens).zip(products.chunks_mut(width))
                {
                    if len > 0 {
                        let (own, rows) = (&terms[..len], rows.as_flattened());
                        sum_rows::<_, Scaled<_>, SPARSE_BLOCK>(s, own, rows, &mut out[block..]);
                    }
                }
            }
        });
    }
}
