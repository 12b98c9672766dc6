//! The laws of one step at a time, for work that feeds on its own outputs.

use super::Model;
use crate::data::{Data, Source};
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
        let regressors =
            vec![0.0; model.designs().map(|design| design.num_regressors()).max().unwrap_or(0)];
        let eta = vec![
            0.0;
            model
                .regressions()
                .map(Coefficients::num_rows)
                .fold(model.num_states(), usize::max)
        ];
        Self { model, data, width, row: 0, window, controls, regressors, eta, every_state }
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
    #[inline]
    pub fn seek(&mut self, row: usize) {
        self.row = row;
        self.data.table(Source::Controls).read_row(row, &mut self.controls);
    }

    #[inline]
    pub fn push(&mut self, outputs: &[f64]) {
        if !self.window.is_empty() {
            let kept = self.window.len() - self.width;
            self.window.copy_within(self.width.., 0);
            self.window[kept..].copy_from_slice(outputs);
        }
    }

    /// The linear predictor in `state`.
    #[inline(always)]
    pub fn eta(&mut self, coefficients: &Coefficients, state: usize) -> &mut [f64] {
        let regressors = coefficients.design.regressors(
            &self.window,
            self.width,
            &self.controls,
            &mut self.regressors,
        );
        let eta = &mut self.eta[..coefficients.num_rows()];
        coefficients.predict_one(state, regressors, eta);
        eta
    }

    /// The states that can follow `origin`, and their probabilities.
    #[inline(always)]
    pub fn moves(&mut self, origin: usize) -> (&[usize], &[f64]) {
        let (model, size) = (self.model, self.every_state.len());
        if let Some(matrix) = model.matrix() {
            let row = matrix.pattern.row(origin);
            return (&matrix.pattern.columns[row.clone()], &matrix.values[row]);
        }
        if let Some(logit) = model.chain.logit() {
            Softmax::normalize(self.eta(&logit.coefficients, origin));
        } else {
            let matrices = self.data.table(Source::Transitions);
            (0..size).for_each(|j| self.eta[j] = matrices.get(self.row, origin * size + j));
        }
        (&self.every_state, &self.eta[..size])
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
        self.seek(self.data.rows_of(sequence).start);
        let matrix: Vec<f64> = (0..size).flat_map(|origin| self.moves(origin).1.to_vec()).collect();
        stationary_distribution(
            ndarray::ArrayView2::from_shape([size; 2], &matrix).expect("square"),
        )
    }
}
