//! One step at a time, for work that feeds on its own outputs.

use super::Model;
use crate::data::{Data, Inputs, Source};
use crate::error::Result;
use crate::inference::Chain;
use crate::transitions::Probabilities;

pub struct Stepper<'a> {
    model: &'a Model,
    data: &'a Data<'a>,
    probabilities: Probabilities<'a>,
    /// The latest `num_lags` rows of outputs, oldest first.
    pub lags: Vec<f64>,
    controls: Vec<f64>,
    given_transitions: Vec<f64>,
    /// For transitions that vary: every state, and room for a row of probabilities.
    every_state: Vec<usize>,
    row: Vec<f64>,
}

impl<'a> Stepper<'a> {
    pub fn new(model: &'a Model, data: &'a Data<'a>) -> Self {
        let row_len = if model.matrix().is_some() { 0 } else { model.num_states() };
        Self {
            probabilities: model.chain.transitions.probabilities(),
            lags: vec![0.0; model.num_outputs() * model.num_lags()],
            controls: vec![0.0; data.table(Source::Controls).width()],
            given_transitions: vec![0.0; data.table(Source::Transitions).width()],
            every_state: (0..row_len).collect(),
            row: vec![0.0; row_len],
            model,
            data,
        }
    }

    /// Takes the lags that precede a sequence. Missing ones become zero: transitions read them so,
    /// and callers refuse those that emissions would read.
    pub fn begin(&mut self, sequence: usize) {
        for (back, lag) in self.lags.iter_mut().rev().enumerate() {
            let history = self.data.history.filter(|rows| back < rows.num_columns());
            let value =
                history.map_or(0.0, |rows| rows.get(sequence, rows.num_columns() - 1 - back));
            *lag = if value.is_nan() { 0.0 } else { value };
        }
    }

    /// Goes to a row of the data's controls and transition matrices.
    #[inline]
    pub fn seek(&mut self, row: usize) {
        self.data.table(Source::Controls).read_row(row, &mut self.controls);
        self.data.table(Source::Transitions).read_row(row, &mut self.given_transitions);
    }

    #[inline]
    pub fn push(&mut self, outputs: &[f64]) {
        if !self.lags.is_empty() {
            let kept = self.lags.len() - outputs.len();
            self.lags.copy_within(outputs.len().., 0);
            self.lags[kept..].copy_from_slice(outputs);
        }
    }

    #[inline(always)]
    pub fn inputs(&self) -> Inputs<'_> {
        let width = self.model.num_outputs();
        Inputs {
            lags: &self.lags,
            width,
            controls: &self.controls,
            transitions: &self.given_transitions,
        }
    }

    /// The chain states that can follow `origin`, and their probabilities.
    #[inline(always)]
    pub fn transitions(&mut self, origin: usize) -> (&[usize], &[f64]) {
        match self.probabilities {
            Probabilities::Constant(matrix) => {
                let row = matrix.pattern.row(origin);
                (&matrix.pattern.columns[row.clone()], &matrix.values[row])
            }
            Probabilities::Varying(varying) => {
                let mut row = std::mem::take(&mut self.row);
                varying.row(origin, &self.inputs(), &mut row);
                self.row = row;
                (&self.every_state, &self.row)
            }
        }
    }

    /// The distribution of a sequence's first step or, if the data is resumed, of the step before.
    pub fn start(&mut self, sequence: usize) -> Result<Vec<f64>> {
        if let Some(starts) = self.data.starts {
            return Ok((0..self.model.num_states())
                .map(|state| starts.get(sequence, state).exp())
                .collect());
        }
        self.seek(self.data.rows_of(sequence).start);
        self.model.chain.initial.probabilities(&self.inputs())
    }
}
