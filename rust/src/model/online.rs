//! A filter that takes its rows as they come. It is the forward pass, resumed.

use std::sync::Arc;

use ndarray::ArrayView2;

use super::{FilterOutputs, Goal, Model, Reads};
use crate::data::{Data, Edge, Sink, Source};
use crate::error::{Error, Result};
use crate::inference::Chain;

#[derive(Clone, Debug)]
pub struct OnlineFilter {
    /// The log filtered distribution of the chain states at the latest row, once there has been one.
    pub log_probs: Option<Vec<f64>>,
    /// The latest rows, oldest first, as many as the model has lags.
    pub history: Vec<f64>,
    /// Their controls, from the latest back, if the model reads those.
    pub past_controls: Vec<f64>,
    /// What is known of the cells that they lack.
    pub edge: Option<Arc<Edge>>,
    pub log_likelihood: f64,
    pub num_steps: usize,
}

fn one_row(values: &[f64]) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((1, values.len()), values).expect("one row")
}

impl OnlineFilter {
    /// Takes in one sequence of rows and returns their log density. On failure nothing changes.
    pub fn advance(
        &mut self,
        model: &Model,
        rows: &Data,
        log_densities: Option<Sink>,
    ) -> Result<f64> {
        let mut data = rows.clone();
        data.history = Some(one_row(&self.history).into());
        data.past_controls = Some(one_row(&self.past_controls).into());
        data.edge = self.edge.clone();
        if let Some(log_probs) = &self.log_probs {
            (data.starts, data.resumed) = (Some(one_row(log_probs).into()), true);
        }
        model.require_tables(&data, Reads::Everything)?;
        if let Some(column) =
            model.chain.awaited_control(rows).filter(|_| !data.resumed && rows.num_rows() == 1)
        {
            let expected =
                "a number, since a stationary start reads it; or pass the first two rows together"
                    .into();
            return Err(Error::Value {
                argument: "controls",
                row: 0,
                column,
                value: f64::NAN,
                expected,
            });
        }
        let model = model.suited_to(&data, Goal::Resuming)?;
        let mut last = vec![0.0; model.num_states()];
        let outputs = FilterOutputs {
            last: Some(Sink::new(&mut last, model.num_states())),
            log_densities,
            ..Default::default()
        };
        let filtered = model.with_edges(&data, |data| model.filter(data, outputs));
        let (totals, mut edges) = filtered.map_err(|error| match error {
            Error::Impossible { sequence, step } => {
                Error::Impossible { sequence, step: self.num_steps + step }
            }
            other => other,
        })?;
        let (width, len) = (data.table(Source::Obs).width().max(1), self.history.len());
        let lag = |entry: usize| {
            data.lag(0, data.num_rows(), (len - entry).div_ceil(width), entry % width)
        };
        let num_controls = data.table(Source::Controls).width();
        let num_past = if model.emissions.design().lags_controls { model.num_lags() } else { 0 };
        let past = ndarray::indices((num_past, num_controls)).into_iter();
        let past =
            past.map(|(back, column)| data.control_lag(0, data.num_rows(), back + 1, column));
        (self.history, self.past_controls) = ((0..len).map(lag).collect(), past.collect());
        self.edge = edges.pop().map(|(_, edge)| Arc::new(edge));
        self.log_probs = Some(last);
        self.log_likelihood += totals.log_likelihood;
        self.num_steps += rows.num_rows();
        Ok(totals.log_likelihood)
    }

    pub fn update(&mut self, model: &Model, obs: &[f64], controls: &[f64]) -> Result<f64> {
        let data = Data::new(&[1]).with(Source::Obs, one_row(obs).into());
        self.advance(model, &data.with(Source::Controls, one_row(controls).into()), None)
    }
}
