//! Each state's coefficients on `[1, lags, controls]`, and the updates that all families share.

use std::sync::Arc;

use ndarray::{Array3, ArrayView2};

use super::least_squares::{AddRow, solve_tied};
use super::{Design, GivensQr, Moments, Parameter, Slot, Ties};
use crate::linalg::dot;
use crate::simd::*;

#[derive(Clone)]
pub struct Coefficients {
    pub design: Arc<Design>,
    /// The numbers of states, of outputs or classes, and of terms.
    pub shape: (usize, usize, usize),
    pub ties: Arc<Ties>,
    /// The log prior is `-ridge / 2` times the squared weights. Biases go free.
    pub ridge: f64,
    values: Vec<f64>,
    biases: Vec<f64>,
    panels: Vec<Panels>,
}

impl Coefficients {
    pub fn new(design: Arc<Design>, values: Array3<f64>, ties: Arc<Ties>, ridge: f64) -> Self {
        let (shape, flat) = (values.dim(), values.iter().copied().collect());
        let (values, biases, panels) = Default::default();
        Self { design, shape, ties, ridge, values, biases, panels }.with_values(flat)
    }

    pub fn with_values(&self, values: Vec<f64>) -> Self {
        let (_, num_rows, num_terms) = self.shape;
        let pack = |own: &[f64]| {
            Panels::new([num_rows, num_terms - 1], TILE_ROWS, |row, x| own[row * num_terms + 1 + x])
        };
        Self {
            panels: values.chunks(num_rows * num_terms).map(pack).collect(),
            biases: values.iter().step_by(num_terms).copied().collect(),
            design: self.design.clone(),
            ties: self.ties.clone(),
            values,
            ..*self
        }
    }

    pub fn parameter(&self) -> Parameter {
        Parameter::new("coefficients", self.flat(), false)
    }

    pub fn flat(&self) -> &[f64] {
        &self.values
    }

    /// A row of terms for each output or class.
    #[inline]
    pub fn of_state(&self, state: usize) -> &[f64] {
        let len = self.num_rows() * self.num_terms();
        &self.values[state * len..][..len]
    }

    pub fn matrix(&self, state: usize) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape((self.num_rows(), self.num_terms()), self.of_state(state))
            .expect("whole rows")
    }

    pub fn num_states(&self) -> usize {
        self.shape.0
    }

    pub fn num_rows(&self) -> usize {
        self.shape.1
    }

    pub fn num_terms(&self) -> usize {
        self.shape.2
    }

    #[inline]
    pub fn biases(&self, state: usize) -> &[f64] {
        &self.biases[state * self.num_rows()..][..self.num_rows()]
    }

    /// The linear predictor, or what `output` makes of it, for `len` steps.
    pub fn predict(&self, state: usize, x: Columns, len: usize, output: Output, out: &mut [Lanes]) {
        self.panels[state].apply(self.biases(state), x, len, output, out);
    }

    /// The linear predictor of one step.
    #[inline(always)]
    pub fn predict_one(&self, state: usize, regressors: &[f64], out: &mut [f64]) {
        let (mut rest, biases) = (self.of_state(state), self.biases(state));
        if regressors.is_empty() {
            return out.iter_mut().zip(biases).for_each(|(eta, bias)| *eta = *bias);
        }
        for (eta, bias) in out.iter_mut().zip(biases) {
            *eta = bias + dot(&rest[1..], regressors);
            rest = &rest[self.num_terms()..];
        }
    }

    pub fn log_prior(&self) -> f64 {
        if self.ridge == 0.0 {
            return 0.0;
        }
        let weights = self.values.chunks(self.num_terms()).flat_map(|row| &row[1..]);
        -0.5 * self.ridge * weights.map(|w| w * w).sum::<f64>()
    }

    /// The best change of the coefficients. Each block is `rows_together` rows that interact.
    pub fn solve(&self, rows_together: usize, mut rows: impl FnMut(usize, AddRow)) -> Vec<f64> {
        let (len, strength) = (rows_together * self.num_terms(), self.ridge.sqrt());
        solve_tied(&self.ties, len, |block, add| {
            rows(block, add);
            for entry in (0..len).filter(|entry| strength > 0.0 && entry % self.num_terms() > 0) {
                let mut row = vec![0.0; len];
                row[entry] = strength;
                add(&row, -strength * self.flat()[block * len + entry]);
            }
        })
    }

    pub fn moved_by(&self, change: &[f64]) -> Self {
        self.with_values(
            self.flat().iter().zip(change).map(|(value, change)| value + change).collect(),
        )
    }

    /// Shortens a Newton step so that the objective cannot fall.
    ///
    /// These families' curvature grows at most by `exp(s)` when the predictor moves by `s`, so the
    /// share `ln(1 + s) / s` is safe. In a softmax, `s` is the spread over a block's rows.
    pub fn damp(&self, change: &mut [f64], rows_together: usize, ranges: &[[f64; 2]]) {
        let reach_of = |block: &[f64]| {
            let (mut lowest, mut highest) = (0.0_f64, 0.0_f64);
            for row in block.chunks(self.num_terms()) {
                let seen = || row[1..].iter().zip(ranges).filter(|(_, [low, high])| low <= high);
                let ends = || seen().map(|(w, [low, high])| (w * low, w * high));
                lowest = lowest.min(row[0] + ends().map(|(a, b)| a.min(b)).sum::<f64>());
                highest = highest.max(row[0] + ends().map(|(a, b)| a.max(b)).sum::<f64>());
            }
            // Of two classes, one holds still unless there is a ridge.
            if rows_together > 2 || (rows_together == 2 && self.ridge > 0.0) {
                highest - lowest
            } else {
                highest.max(-lowest)
            }
        };
        let len = rows_together * self.num_terms();
        let furthest = change.chunks(len).map(reach_of).fold(0.0, f64::max);
        for block in change.chunks_mut(len) {
            let reach = if self.ties.num_shared > 0 { furthest } else { reach_of(block) };
            if reach > 0.0 {
                block.iter_mut().for_each(|entry| *entry *= reach.ln_1p() / reach);
            }
        }
    }

    /// The free regressors that the others make redundant over all the data.
    pub fn redundant_regressors(&self, moments: &[Moments]) -> Vec<usize> {
        let Some((first, rest)) = moments.split_first() else { return Vec::new() };
        let mut pooled = first.clone();
        rest.iter().for_each(|moments| pooled.merge(moments));
        let num_terms = self.num_terms();
        let is_free = |&term: &usize| {
            self.ties.slots.iter().skip(term).step_by(num_terms).any(|&s| s != Slot::Fixed)
        };
        let free: Vec<usize> = (0..num_terms).filter(is_free).collect();
        let (mut triangle, root) = (GivensQr::new(free.len()), pooled.root());
        for row in root.each_row() {
            triangle
                .insert(&mut free.iter().map(|&term| row[term]).chain([0.0]).collect::<Vec<_>>());
        }
        triangle.drop_redundant(free.len());
        let redundant =
            (0..free.len()).filter(|&j| root.rows.nrows() > 0 && triangle.is_redundant(j));
        redundant.filter_map(|j| free[j].checked_sub(1)).collect()
    }
}
