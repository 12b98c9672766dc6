//! The laws of one step at a time, for work that feeds on its own outputs.

use super::Model;
use crate::data::{Data, Source};
use crate::emissions::Emissions;
use crate::inference::Chain;
use crate::regression::{Coefficients, Softmax};
use crate::transitions::stationary_distribution;

pub struct Stepper<'a> {
    model: &'a Model,
    data: &'a Data<'a>,
    width: usize,
    row: usize,
    /// The latest `num_lags` rows of outputs, oldest first.
    pub window: Vec<f64>,
    controls: Vec<f64>,
    regressors: Vec<f64>,
    eta: Vec<f64>,
    every_state: Vec<usize>,
}

impl<'a> Stepper<'a> {
    pub fn new(model: &'a Model, data: &'a Data<'a>) -> Self {
        let width = model.num_outputs();
        let (window, every_state) =
            (vec![0.0; width * model.num_lags()], (0..model.num_states()).collect());
        let controls = vec![0.0; data.table(Source::Controls).width()];
        Self {
            model,
            data,
            width,
            row: 0,
            window,
            controls,
            regressors: Vec::new(),
            eta: Vec::new(),
            every_state,
        }
    }

    /// Fills the window with what precedes a sequence.
    pub fn begin(&mut self, sequence: usize) {
        let history = self.data.history.as_ref();
        for (back, lag) in self.window.iter_mut().rev().enumerate() {
            *lag =
                history.map_or(f64::NAN, |rows| rows.get(sequence, rows.num_columns() - 1 - back));
        }
    }

    /// Moves to a row of the data's controls and transition matrices.
    pub fn seek(&mut self, row: usize) {
        self.row = row;
        let table = self.data.table(Source::Controls);
        self.controls
            .iter_mut()
            .enumerate()
            .for_each(|(column, control)| *control = table.get(row, column));
    }

    pub fn push(&mut self, outputs: &[f64]) {
        if let Some(kept) = self.window.len().checked_sub(self.width).filter(|_| self.width > 0) {
            self.window.copy_within(self.width.., 0);
            self.window[kept..].copy_from_slice(outputs);
        }
    }

    fn predict(&mut self, coefficients: &Coefficients, state: usize) {
        coefficients.design.regressors(
            &self.window,
            self.width,
            &self.controls,
            &mut self.regressors,
        );
        coefficients.predict_one(state, &self.regressors, &mut self.eta);
    }

    /// The states that can follow `origin`, and their probabilities.
    pub fn moves(&mut self, origin: usize) -> (&[usize], &[f64]) {
        let (model, size) = (self.model, self.every_state.len());
        if let Some(matrix) = model.matrix() {
            let row = matrix.pattern.row(origin);
            return (&matrix.pattern.columns[row.clone()], &matrix.values[row]);
        }
        if let Some(logit) = model.chain.logit() {
            self.predict(&logit.coefficients, origin);
            Softmax::normalize(&mut self.eta);
        } else {
            self.eta = (0..size)
                .map(|j| self.data.table(Source::Moves).get(self.row, origin * size + j))
                .collect();
        }
        (&self.every_state, &self.eta)
    }

    pub fn eta(&mut self, part: &dyn Emissions, state: usize) -> &[f64] {
        self.predict(part.coefficients(), state);
        &self.eta
    }

    /// The law of a sequence's first step or, if the data is resumed, of the step before it.
    pub fn start(&mut self, sequence: usize) -> crate::error::Result<Vec<f64>> {
        let size = self.every_state.len();
        if let Some(starts) = self.data.starts {
            return Ok((0..size).map(|state| starts.get(sequence, state).exp()).collect());
        }
        if self.model.chain.logit().is_none() || !self.model.chain.is_stationary() {
            return Ok(self.model.chain.init.clone());
        }
        let rows = self.data.rows_of(sequence);
        self.seek((rows.start + 1).min(rows.end - 1));
        let matrix: Vec<f64> = (0..size).flat_map(|origin| self.moves(origin).1.to_vec()).collect();
        stationary_distribution(
            ndarray::ArrayView2::from_shape([size; 2], &matrix).expect("square"),
        )
    }
}
