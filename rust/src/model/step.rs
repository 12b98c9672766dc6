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
    /// Empty unless the emissions read them.
    past_controls: Vec<f64>,
    sequence: usize,
    given_transitions: Vec<f64>,
    /// For transitions that vary: the chain state that each model state leads to, and its probability.
    successors: Vec<usize>,
    row: Vec<f64>,
}

impl<'a> Stepper<'a> {
    pub fn new(model: &'a Model, data: &'a Data<'a>) -> Self {
        let row_len =
            if model.matrix().is_some() { 0 } else { model.chain.transitions.num_states() };
        let num_past = if model.emissions.design().lags_controls { model.num_lags() } else { 0 };
        Self {
            probabilities: model
                .matrix()
                .map_or(model.chain.transitions.probabilities(), Probabilities::Constant),
            past_controls: vec![0.0; num_past * data.table(Source::Controls).width()],
            sequence: 0,
            lags: vec![0.0; model.num_outputs() * model.num_lags()],
            controls: vec![0.0; data.table(Source::Controls).width()],
            given_transitions: vec![0.0; data.table(Source::Transitions).width()],
            successors: (0..row_len).collect(),
            row: vec![0.0; row_len],
            model,
            data,
        }
    }

    /// Takes the lags that precede a sequence. Missing ones become zero: transitions read them so,
    /// and callers refuse those that emissions would read. At an edge they are its filtered means.
    pub fn begin(&mut self, sequence: usize) {
        self.sequence = sequence;
        for (back, lag) in self.lags.iter_mut().rev().enumerate() {
            let history = self.data.history.filter(|rows| back < rows.num_columns());
            let value =
                history.map_or(0.0, |rows| rows.get(sequence, rows.num_columns() - 1 - back));
            *lag = if value.is_nan() { 0.0 } else { value };
        }
        self.data.edge.iter().for_each(|edge| self.lags.copy_from_slice(&edge.lags));
    }

    /// Goes to a row of the data's controls and transition matrices.
    #[inline]
    pub fn seek(&mut self, row: usize) {
        self.data.table(Source::Controls).read_row(row, &mut self.controls);
        self.data.table(Source::Transitions).read_row(row, &mut self.given_transitions);
        for (entry, value) in self.past_controls.iter_mut().enumerate() {
            let (step, width) = (row - self.data.rows_of(self.sequence).start, self.controls.len());
            *value = self.data.control_lag(self.sequence, step, 1 + entry / width, entry % width);
        }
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
            past_controls: &self.past_controls,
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
                let mut state = origin;
                if let Some(runs) = self.model.chain.runs {
                    state = origin % runs.num_states;
                    for (next, successor) in self.successors.iter_mut().enumerate() {
                        *successor = runs.successor(origin, next);
                    }
                }
                varying.row(state, &self.inputs(), &mut row);
                self.row = row;
                (&self.successors, &self.row)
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
        self.model.chain.start(&self.inputs())
    }
}
