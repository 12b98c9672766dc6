//! One part's view of a row: its terms, and which of them are missing.

use super::quadratic::packed;
use super::stretches::history_len;
use crate::data::Data;
use crate::emissions::{Dynamics, TERM_TILE};
use crate::simd::*;

#[derive(Clone)]
pub struct Window<'a> {
    pub dynamics: &'a Dynamics,
    /// A missing cell holds a reference value, from which its distribution is measured.
    pub terms: Vec<f64>,
    /// The missing cells, oldest first.
    pub cells: Vec<usize>,
    /// How many of them are lags.
    pub num_lagged: usize,
    /// How many of the sequence's first rows, which are conditioned on, are still to come.
    pub opening: usize,
    /// Whether the row has a distribution. It has none in the opening, or without a control.
    pub is_modelled: bool,
}

/// For each state, the sum of a row of its numbers times the terms.
#[inline(always)]
fn weigh<S: Simd>(s: S, row: &[Lanes], terms: &[f64]) -> Vector<S> {
    let mut sums = [splat(s, 0.0); TERM_TILE];
    let tiles = row.as_chunks::<TERM_TILE>().0.iter().zip(terms.as_chunks::<TERM_TILE>().0);
    for (row, terms) in tiles {
        for i in 0..TERM_TILE {
            sums[i] = row[i].load(s).mul_add(terms[i], sums[i]);
        }
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

impl<'a> Window<'a> {
    pub fn new(dynamics: &'a Dynamics) -> Self {
        let mut terms = vec![0.0; dynamics.num_terms];
        terms[dynamics.num_cells + dynamics.design.controls.len()] = 1.0;
        Self { dynamics, terms, cells: Vec::new(), num_lagged: 0, opening: 0, is_modelled: true }
    }

    /// Takes the lags of a step from the data. Those before the sequence and its history are zero,
    /// since only rows of the opening have them.
    pub fn open(&mut self, data: &Data, sequence: usize, step: usize) {
        let (design, size) = (&self.dynamics.design, self.dynamics.num_outputs);
        let num_before =
            if step >= design.num_lags { step } else { step + history_len(data, sequence) };
        self.opening = design.num_lags.saturating_sub(num_before);
        let (absent, lags) =
            self.terms[..self.dynamics.num_lagged()].split_at_mut(self.opening * size);
        absent.fill(0.0);
        for (back, row) in (1..).zip(lags.rchunks_mut(size)) {
            for (lag, column) in row.iter_mut().zip(design.outputs.clone()) {
                *lag = data.lag(sequence, step, back, column);
            }
        }
        self.cells.clear();
        self.note_missing(0..self.dynamics.num_lagged());
        self.num_lagged = self.cells.len();
    }

    #[inline(always)]
    fn note_missing(&mut self, cells: std::ops::Range<usize>) {
        for (cell, term) in cells.clone().zip(&mut self.terms[cells]) {
            if term.is_nan() {
                *term = 0.0;
                self.cells.push(cell);
            }
        }
    }

    /// Takes a whole row of `obs` and of the controls.
    #[inline(always)]
    pub fn read(&mut self, outputs: &[f64], controls: &[f64]) {
        let cells = self.dynamics.num_lagged()..self.dynamics.num_cells;
        self.terms[cells.clone()].copy_from_slice(&outputs[self.dynamics.design.outputs.clone()]);
        self.note_missing(cells);
        self.read_controls(controls);
    }

    /// Takes all the cells at once, with NaN for the missing ones.
    #[inline(always)]
    pub fn load(&mut self, cells: &[f64], controls: &[f64], opening: usize) {
        self.terms[..cells.len()].copy_from_slice(cells);
        self.cells.clear();
        self.note_missing(0..self.dynamics.num_lagged());
        (self.num_lagged, self.opening) = (self.cells.len(), opening);
        self.note_missing(self.dynamics.num_lagged()..cells.len());
        self.read_controls(controls);
    }

    #[inline(always)]
    fn read_controls(&mut self, controls: &[f64]) {
        self.is_modelled = self.opening == 0;
        let own = &self.dynamics.design.controls;
        for (term, &column) in self.terms[self.dynamics.num_cells..].iter_mut().zip(own) {
            *term = controls[column];
            self.is_modelled &= !term.is_nan();
        }
    }

    /// Moves on by a row. The oldest cells leave.
    #[inline(always)]
    pub fn shift(&mut self) {
        let (size, num_leaving) = (self.dynamics.num_outputs, self.num_leaving());
        self.terms.copy_within(size..self.dynamics.num_cells, 0);
        self.num_lagged = self.cells.len() - num_leaving;
        for i in 0..self.num_lagged {
            self.cells[i] = self.cells[i + num_leaving] - size;
        }
        self.cells.truncate(self.num_lagged);
        self.opening = self.opening.saturating_sub(1);
    }

    /// How many of the missing cells the next row does not read.
    #[inline(always)]
    pub fn num_leaving(&self) -> usize {
        self.cells.iter().take_while(|&&cell| cell < self.dynamics.num_outputs).count()
    }

    #[inline(always)]
    pub fn num_observed(&self) -> usize {
        self.dynamics.num_outputs + self.num_lagged - self.cells.len()
    }

    /// The missing outputs: the position of each among `cells`, and its number in the part.
    #[inline(always)]
    pub fn missing_outputs(&self) -> impl Iterator<Item = (usize, usize)> {
        let first = self.dynamics.num_lagged();
        self.cells.iter().enumerate().skip(self.num_lagged).map(move |(i, cell)| (i, cell - first))
    }

    /// An output's mean in one state, with the missing lags at their reference values.
    #[inline(always)]
    pub fn mean(&self, state: usize, output: usize) -> f64 {
        let (mut sums, weights) = ([0.0; TERM_TILE], self.dynamics.weights(state, output));
        let tiles = self.terms.as_chunks::<TERM_TILE>().0;
        for (weights, terms) in weights.as_chunks::<TERM_TILE>().0.iter().zip(tiles) {
            (0..TERM_TILE).for_each(|i| sums[i] += weights[i] * terms[i]);
        }
        sums.iter().sum()
    }

    /// Writes each output's whitened residual, with the missing cells at their references.
    #[inline(always)]
    pub fn write_residuals<S: Simd>(&self, s: S, block: usize, out: &mut [Lanes]) {
        let (whitened, len) = (self.dynamics.whitened(block), self.dynamics.num_terms);
        for (output, out) in out.iter_mut().enumerate() {
            out.store(weigh(s, &whitened[output * len..][..len], &self.terms));
        }
    }

    /// Writes the row's squared distance as a quadratic in the missing cells. Its constant costs
    /// most, and is 0 unless it is given the `residuals`.
    #[inline(always)]
    pub fn write_quadratic<S: Simd>(
        &self,
        s: S,
        block: usize,
        residuals: Option<&[Lanes]>,
        out: &mut [Lanes],
    ) {
        let (dynamics, size) = (self.dynamics, self.cells.len());
        let (matrix, vector) = out.split_at_mut(packed(size, 0));
        for (i, &cell) in self.cells.iter().enumerate() {
            let gram = dynamics.gram(block, cell);
            for (entry, &other) in matrix[packed(i, 0)..][..=i].iter_mut().zip(&self.cells) {
                *entry = gram[other];
            }
        }
        let Some(residuals) = residuals else {
            for (entry, &cell) in vector.iter_mut().zip(&self.cells) {
                entry.store(weigh(s, dynamics.gram(block, cell), &self.terms));
            }
            return vector[size] = Lanes::ZERO;
        };
        let (whitened, len) = (dynamics.whitened(block), dynamics.num_terms);
        let mut square = splat(s, 0.0);
        for residual in residuals {
            square = residual.load(s).mul_add(residual.load(s), square);
        }
        for (entry, &cell) in vector.iter_mut().zip(&self.cells) {
            let mut sum = splat(s, 0.0);
            for (output, residual) in residuals.iter().enumerate() {
                sum = whitened[output * len + cell].load(s).mul_add(residual.load(s), sum);
            }
            entry.store(sum);
        }
        vector[size].store(square);
    }
}
