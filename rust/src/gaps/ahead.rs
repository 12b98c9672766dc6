//! The residuals of the next few rows, found together.
//!
//! A large part's weights do not stay in the nearest cache, so a row alone would wait on memory.
//! Missing cells count as zero here, and are added once the filter has their references.

use std::ops::Range;

use super::window::Window;
use crate::data::{Data, Source};
use crate::simd::*;

const NUM_ROWS: usize = 6;
/// With `NUM_ROWS`, so many outputs keep the multipliers busy.
const OUTPUT_TILE: usize = 2;
/// A part with fewer vectors of weights is quicker row by row.
const LEAST_WEIGHTS: usize = 256;

#[derive(Clone, Default)]
pub struct Ahead {
    /// Those of the rows that are still to come. The first is the filter's.
    rows: Range<usize>,
    /// For each term, its value in each row.
    terms: Vec<[f64; NUM_ROWS]>,
    /// For each block and output.
    residuals: Vec<[Lanes; NUM_ROWS]>,
    /// The part's outputs, from the first row's lags on.
    cells: Vec<f64>,
    row: Vec<f64>,
}

impl Ahead {
    pub fn clear(&mut self) {
        self.rows = 0..0;
    }

    #[inline(always)]
    pub fn shift(&mut self) {
        self.rows.next();
    }

    /// Makes sure of the row in `window`, which is the first of the sequence's `rows` that are left.
    #[inline(always)]
    pub fn prepare(&mut self, window: &Window, data: &Data, rows: Range<usize>) {
        let dynamics = window.dynamics;
        let num_weights = dynamics.num_blocks * dynamics.num_outputs * dynamics.num_terms;
        if self.rows.is_empty() && num_weights >= LEAST_WEIGHTS && rows.len() >= NUM_ROWS {
            self.read(window, data, rows.start);
            self.multiply(window);
        }
    }

    fn read(&mut self, window: &Window, data: &Data, first: usize) {
        let (dynamics, design) = (window.dynamics, &window.dynamics.design);
        self.terms.clear();
        self.terms.extend(window.terms.iter().map(|&term| [term; NUM_ROWS]));
        self.cells.clear();
        self.cells.extend_from_slice(&window.terms[..dynamics.num_cells]);
        window.cells.iter().for_each(|&cell| self.cells[cell] = 0.0);
        for step in 1..NUM_ROWS {
            let row = sized_to(&mut self.row, design.outputs.end);
            data.table(Source::Obs).read_row(first + step, row);
            let outputs = row[design.outputs.clone()].iter();
            self.cells.extend(outputs.map(|&value| if value.is_nan() { 0.0 } else { value }));
            for (term, &column) in self.terms[dynamics.num_cells..].iter_mut().zip(&design.controls)
            {
                term[step] = data.table(Source::Controls).get(first + step, column);
            }
        }
        for step in 0..NUM_ROWS {
            let cells = &self.cells[step * dynamics.num_outputs..][..dynamics.num_cells];
            self.terms.iter_mut().zip(cells).for_each(|(term, &value)| term[step] = value);
        }
        self.rows = 0..NUM_ROWS;
    }

    fn multiply(&mut self, window: &Window) {
        let (dynamics, size, len) =
            (window.dynamics, window.dynamics.num_outputs, self.terms.len());
        self.residuals.resize(dynamics.num_blocks * size, [Lanes::ZERO; NUM_ROWS]);
        vectorized!(|s| for (block, out) in self.residuals.chunks_mut(size).enumerate() {
            for first in (0..size).step_by(OUTPUT_TILE) {
                let outputs = [first, (first + 1).min(size - 1)];
                let [a, b] = outputs.map(|output| &dynamics.whitened(block)[output * len..][..len]);
                let mut sums = [[splat(s, 0.0); NUM_ROWS]; OUTPUT_TILE];
                for ((a, b), terms) in a.iter().zip(b).zip(&self.terms) {
                    for step in 0..NUM_ROWS {
                        sums[0][step] = a.load(s).mul_add(terms[step], sums[0][step]);
                        sums[1][step] = b.load(s).mul_add(terms[step], sums[1][step]);
                    }
                }
                for i in 0..OUTPUT_TILE {
                    for step in 0..NUM_ROWS {
                        out[outputs[i]][step].store(sums[i][step]);
                    }
                }
            }
        });
    }

    /// As `Window::write_residuals`. Returns false, having done nothing, unless it has the row.
    #[inline(always)]
    pub fn write_residuals<S: Simd>(
        &self,
        s: S,
        window: &Window,
        block: usize,
        out: &mut [Lanes],
    ) -> bool {
        if self.rows.is_empty() {
            return false;
        }
        let (whitened, len) = (window.dynamics.whitened(block), self.terms.len());
        let own = &self.residuals[block * out.len()..];
        for (output, (out, own)) in out.iter_mut().zip(own).enumerate() {
            let (mut sum, weights) = (own[self.rows.start].load(s), &whitened[output * len..]);
            for &cell in &window.cells {
                sum = weights[cell].load(s).mul_add(window.terms[cell], sum);
            }
            out.store(sum);
        }
        true
    }
}
