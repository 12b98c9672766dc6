//! Each state's coefficients on `[1, lags, controls]`, and the updates that all regressions share.

use std::sync::Arc;

use ndarray::ArrayView2;

use super::least_squares::{AddRow, solve_tied};
use super::{GivensQr, Moments};
use crate::data::{Design, Inputs};
use crate::error::{Error, Result};
use crate::parameters::{Definition, Domain, Parameter, Slot, Ties};
use crate::simd::*;

/// A part's biases and weights, packed with a row of terms for each output or class of each state.
pub struct Coefficients {
    pub design: Arc<Design>,
    /// The numbers of states, of outputs or classes, and of terms.
    pub shape: (usize, usize, usize),
    pub ties: Ties,
    pub ridge: f64,
    pub pseudo_count: f64,
    values: Vec<f64>,
    biases: Vec<f64>,
    panels: Vec<Panels>,
}

fn is_coefficient(parameter: &Parameter) -> bool {
    matches!(parameter.domain(), Domain::Bias(_) | Domain::Weight)
}

impl Coefficients {
    pub fn new(definition: &Definition) -> Self {
        let biases = &definition.parameters[0];
        let (num_cells, num_rows) = (biases.values.len(), biases.row_len());
        let num_terms = 1 + definition.num_regressors();
        let (mut values, mut ties) =
            (vec![0.0; num_cells * num_terms], Ties::free(num_cells * num_terms));
        let mut first_term = 0;
        for parameter in definition.parameters.iter().filter(|own| is_coefficient(own)) {
            let width = parameter.values.len() / num_cells;
            for (entry, (&value, &slot)) in
                parameter.values.iter().zip(&parameter.ties.slots).enumerate()
            {
                let at = entry / width * num_terms + first_term + entry % width;
                values[at] = value;
                ties.slots[at] = match slot {
                    Slot::Shared(index) => Slot::Shared(ties.num_shared + index),
                    other => other,
                };
            }
            ties.num_shared += parameter.ties.num_shared;
            first_term += width;
        }
        let pack = |own: &[f64]| {
            Panels::new([num_rows, num_terms - 1], TILE_ROWS, |row, x| own[row * num_terms + 1 + x])
        };
        Self {
            design: definition.design.clone(),
            shape: (num_cells / num_rows, num_rows, num_terms),
            ridge: definition.ridge(),
            pseudo_count: definition.pseudo_count(),
            panels: values.chunks(num_rows * num_terms).map(pack).collect(),
            biases: biases.values.clone(),
            ties,
            values,
        }
    }

    /// Adds packed numbers, such as a change or a gradient, to the biases and weights of `out`.
    pub fn add_to(&self, packed: &[f64], out: &mut Definition) -> Result<()> {
        if !packed.iter().all(|x| x.is_finite()) {
            return Err(Error::overflow());
        }
        let (mut first_term, num_terms) = (0, self.num_terms());
        for parameter in out.parameters.iter_mut().filter(|own| is_coefficient(own)) {
            let width = parameter.values.len() / self.biases.len();
            for (entry, value) in parameter.values.iter_mut().enumerate() {
                *value += packed[entry / width * num_terms + first_term + entry % width];
            }
            first_term += width;
        }
        Ok(())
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

    /// The linear predictor of one output or class at one step.
    #[inline(always)]
    pub fn predict_one(&self, state: usize, row: usize, inputs: &Inputs) -> f64 {
        let terms = &self.values[(state * self.num_rows() + row) * self.num_terms()..];
        terms[0] + self.design.weigh(&terms[1..], inputs)
    }

    /// The best change of the coefficients, under the ridge. Each block is `block_rows` rows that
    /// interact, and `rows` states its least-squares problem. `moved` is a change already made.
    pub fn solve(
        &self,
        block_rows: usize,
        moved: &[f64],
        mut rows: impl FnMut(usize, AddRow),
    ) -> Vec<f64> {
        let (len, strength) = (block_rows * self.num_terms(), self.ridge.sqrt());
        solve_tied(&self.ties, [len, self.num_terms()], |block, add| {
            rows(block, add);
            for entry in (0..len).filter(|entry| strength > 0.0 && entry % self.num_terms() > 0) {
                let (mut row, at) = (vec![0.0; len], block * len + entry);
                row[entry] = strength;
                add(&row, -strength * (self.values[at] + moved.get(at).unwrap_or(&0.0)));
            }
        })
    }

    /// Shortens a Newton step so that the objective cannot fall.
    ///
    /// These families' curvature grows at most by `exp(s)` when the predictor moves by `s`, so the
    /// share `ln(1 + s) / s` is safe. In a softmax, `s` is the spread over a block's rows.
    /// A block's `steepness` multiplies its `s`.
    pub fn damp(
        &self,
        change: &mut [f64],
        block_rows: usize,
        ranges: &[[f64; 2]],
        steepness: impl Fn(usize) -> f64,
    ) {
        let reach_of = |block: &[f64]| {
            let (mut lowest, mut highest) = (0.0_f64, 0.0_f64);
            for row in block.chunks(self.num_terms()) {
                let seen = || row[1..].iter().zip(ranges).filter(|(_, [low, high])| low <= high);
                let ends = || seen().map(|(w, [low, high])| (w * low, w * high));
                lowest = lowest.min(row[0] + ends().map(|(a, b)| a.min(b)).sum::<f64>());
                highest = highest.max(row[0] + ends().map(|(a, b)| a.max(b)).sum::<f64>());
            }
            // Of two classes, one holds still unless there is a ridge.
            if block_rows > 2 || (block_rows == 2 && self.ridge > 0.0) {
                highest - lowest
            } else {
                highest.max(-lowest)
            }
        };
        let len = block_rows * self.num_terms();
        let reaches: Vec<f64> =
            change.chunks(len).enumerate().map(|(at, own)| steepness(at) * reach_of(own)).collect();
        let furthest = reaches.iter().copied().fold(0.0, f64::max);
        for (block, own) in change.chunks_mut(len).zip(reaches) {
            let reach = if self.ties.num_shared > 0 { furthest } else { own };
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
        let (mut factor, root) = (GivensQr::new(free.len()), pooled.root());
        for row in root.each_row() {
            let mut entries: Vec<f64> = free.iter().map(|&term| row[term]).chain([0.0]).collect();
            factor.insert_data(&mut entries, row[0] != 0.0);
        }
        factor.drop_redundant(free.len());
        let redundant =
            (0..free.len()).filter(|&j| root.rows.nrows() > 0 && factor.is_redundant(j));
        redundant.filter_map(|j| free[j].checked_sub(1)).collect()
    }
}
