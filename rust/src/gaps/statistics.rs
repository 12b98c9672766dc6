//! What the rows of the stretches add to an E-step.
//!
//! A row adds its posterior mean to each likely state's moments, as a complete row would, and its
//! posterior covariance besides.

use ndarray::Array2;

use super::Gaps;
use super::quadratic::*;
use super::smoother::Smoothed;
use crate::emissions::{Autoregression, CompletedRows, Dynamics};
use crate::error::Result;
use crate::regression::Sums;
use crate::simd::*;

/// A state's rows wait until there are this many, which hides the cost of horizontal sums.
const WAITING_ROWS: usize = 256;
/// After its terms, a waiting row has the four numbers of `CompletedRows`.
const NUM_EXTRAS: usize = 4;
/// A diffuse cell that no output has determined in so many rows hardly bears on them. Until then
/// the rows are left out, as those that are conditioned on are.
const SETTLED_AGE: usize = 50;

/// One part's rows and covariances, on their way into its sums.
struct Collector<'a> {
    part: Autoregression<'a>,
    dynamics: &'a Dynamics,
    /// For each state, rows of `stride` numbers.
    waiting: Vec<Vec<f64>>,
    stride: usize,
    /// For each block, a triangle over the cells of a window.
    spread: Scratch<Lanes>,
    room: Vec<Lanes>,
}

impl<'a> Collector<'a> {
    fn new(&(part, dynamics): &(Autoregression<'a>, &'a Dynamics)) -> Self {
        Self {
            waiting: vec![Vec::new(); dynamics.num_states],
            stride: (dynamics.num_terms + NUM_EXTRAS).next_multiple_of(LANES),
            spread: zeroed(dynamics.num_blocks * triangle(dynamics.num_cells)),
            room: Vec::new(),
            part,
            dynamics,
        }
    }

    /// For Student's t, the expected precision of a row. The missing cells take up some of its
    /// degrees of freedom, as the parameters of a regression would.
    #[inline(always)]
    fn precision<S: Simd>(&mut self, dof: Vector<S>, row: &Smoothed, block: usize) -> Vector<S> {
        let (s, size, posterior) = (dof.simd, row.posterior.size, row.posterior.block(block));
        let room = sized_to(&mut self.room, triangle(size) + self.dynamics.num_outputs);
        let (quadratic, residuals) = room.split_at_mut(triangle(size));
        row.belief.window.write_residuals(s, block, residuals);
        row.belief.window.write_quadratic(s, block, Some(residuals), quadratic);
        let (mut square, mut used) = (quadratic[packed(size, size)].load(s), splat(s, 0.0));
        for i in 0..size {
            let mut slope = quadratic[packed(size, i)].load(s) * 2.0;
            for j in 0..size {
                let entry = quadratic[symmetric(i, j)].load(s);
                slope = entry.mul_add(posterior[packed(size, j)].load(s), slope);
                used = entry.mul_add(posterior[symmetric(i, j)].load(s), used);
            }
            square = slope.mul_add(posterior[packed(size, i)].load(s), square);
        }
        (dof + (-used + self.dynamics.num_outputs as f64).max(0.0)) / (dof + square.max(0.0))
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, s: S, row: &Smoothed, sums: &mut Sums) {
        let (window, size, dynamics) = (&row.belief.window, row.posterior.size, self.dynamics);
        for (block, weights) in row.weights.iter().enumerate() {
            let (weight, posterior) = (weights.load(s), row.posterior.block(block));
            let is_heavy = weight.simd_gt(0.0);
            if !is_heavy.any_true() {
                continue;
            }
            let spread = &mut self.spread[block * triangle(dynamics.num_cells)..];
            for (i, &cell) in window.cells.iter().enumerate() {
                let own = &mut spread[packed(cell, 0)..];
                for (entry, &other) in posterior[packed(i, 0)..][..=i].iter().zip(&window.cells) {
                    own[other].add(only(is_heavy, weight * entry.load(s)));
                }
            }
            let scaled = match &dynamics.dofs {
                Some(dofs) => (weight * self.precision(dofs[block].load(s), row, block)).to_array(),
                None => weights.0,
            };
            let corner = &row.belief.posterior.block(block)[packed(size, size)];
            for lane in lanes_of(is_heavy.to_bitmask() as u8) {
                let waiting = &mut self.waiting[block * LANES + lane];
                let first = waiting.len();
                waiting.extend_from_slice(&window.terms);
                for (mean, &cell) in posterior[packed(size, 0)..].iter().zip(&window.cells) {
                    waiting[first + cell] += mean.0[lane];
                }
                let count = window.num_observed();
                let square = if count > 0 { (-corner.0[lane]).max(0.0) } else { 0.0 };
                waiting.extend_from_slice(&[weights.0[lane], scaled[lane], count as f64, square]);
                waiting.resize(first + self.stride, 0.0);
                if waiting.len() == WAITING_ROWS * self.stride {
                    self.flush(block * LANES + lane, sums);
                }
            }
        }
    }

    fn flush(&mut self, state: usize, sums: &mut Sums) {
        let (rows, stride, dynamics) = (&mut self.waiting[state], self.stride, self.dynamics);
        let num_rows = rows.len() / stride;
        if num_rows == 0 {
            return;
        }
        let len = num_rows.div_ceil(LANES).next_multiple_of(STEP_TILE);
        // Copies of the first row, with no weight, fill the last vectors.
        for _ in num_rows..len * LANES {
            rows.extend_from_within(..dynamics.num_terms);
            rows.resize(rows.len() + stride - dynamics.num_terms, 0.0);
        }
        let mut values = scratch::<Lanes>(stride * (len + 1));
        vectorized!(|s| for (t, rows) in rows.chunks(LANES * stride).enumerate() {
            for first in (0..stride).step_by(LANES) {
                let mut tile = [[0.0; LANES]; LANES];
                for lane in 0..LANES {
                    tile[lane].copy_from_slice(&rows[lane * stride + first..][..LANES]);
                }
                for (i, column) in transposed(s, tile).into_iter().enumerate() {
                    values[(first + i) * (len + 1) + t] = Lanes(column);
                }
            }
        });
        rows.clear();
        let (lagged, num_cells) = (dynamics.num_lagged(), dynamics.num_cells);
        let controls = num_cells..num_cells + dynamics.design.controls.len();
        let columns = (0..lagged).chain(controls).chain(lagged..num_cells);
        let offsets: Vec<usize> = columns.map(|column| column * (len + 1)).collect();
        let (values, extras) = values.split_at_mut(dynamics.num_terms * (len + 1));
        let (x, y) =
            Columns { values, offsets: &offsets }.split_at(dynamics.design.num_regressors());
        let mut extras = extras.chunks_mut(len + 1).map(|column| &mut column[..len]);
        let [posterior, weights, counts, squares] = std::array::from_fn::<_, NUM_EXTRAS, _>(|_| {
            extras.next().expect("the stride holds them")
        });
        self.part.add_rows(
            state,
            CompletedRows { x, y, posterior, weights, counts, squares },
            sums,
        );
    }

    fn finish(&mut self, sums: &mut Sums) {
        let size = self.dynamics.num_cells;
        for state in 0..self.dynamics.num_states {
            self.flush(state, sums);
            let own = &self.spread[state / LANES * triangle(size)..];
            let entry = |(i, j)| own[symmetric(i, j)].0[state % LANES];
            self.part.add_spread(state, &Array2::from_shape_fn([size; 2], entry), sums);
        }
    }
}

impl Gaps<'_> {
    fn teaches(&self, row: &Smoothed) -> bool {
        let (belief, num_observed) = (row.belief, row.belief.window.num_observed());
        let has_news = num_observed > 0 || !(belief.is_diffuse || row.message.is_empty());
        let is_settled = !belief.is_diffuse
            || belief.diffuse.age > SETTLED_AGE && belief.num_scored == num_observed;
        has_news && is_settled && !self.is_early(row.sequence, row.row)
    }

    /// `smoothed` has the states' probabilities for the rows of all stretches. `total` is the
    /// emissions' sums.
    pub fn add_statistics(&self, smoothed: &[f64], total: &mut Sums) -> Result<()> {
        let emissions = self.model.emissions;
        let column = |part: usize| self.patches.columns[part].start;
        let sums = self.smooth(
            smoothed,
            || (self.parts.iter().map(Collector::new).collect::<Vec<_>>(), emissions.zero()),
            |row, (collectors, sums)| {
                if self.teaches(&row) {
                    let sums = emissions.sums_of(column(row.part), sums);
                    vectorized!(|s| collectors[row.part].add(s, &row, sums));
                }
            },
            |(collectors, sums)| {
                for (part, mut collector) in collectors.drain(..).enumerate() {
                    collector.finish(emissions.sums_of(column(part), sums));
                }
            },
        )?;
        sums.iter().for_each(|(_, own)| total.merge(own));
        Ok(())
    }
}
