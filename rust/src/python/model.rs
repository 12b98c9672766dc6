//! The core's model, and each query on it.

use std::collections::HashMap;

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::Output;
use super::data::Data;
use super::gaps::by_sequence;
use super::parts::{Part, by_path};
use super::results::{CostlyGap, Draws, Inference, Prediction, Redundancy, StateHealth};
use super::statistics::Statistics;
use crate::data;
use crate::error::Result;
use crate::inference::Chain;
use crate::model::{self, Collect, FilterOutputs, Goal, Reads, SmoothOutputs};

type Array = Option<Py<PyAny>>;

#[pyclass(frozen, module = "rhmm._core")]
pub struct Model(pub model::Model);

impl Model {
    /// Runs `work` without the GIL, once the data is known to have the tables that it reads.
    pub fn run<T: Send>(
        &self,
        data: &Bound<'_, Data>,
        reads: Reads,
        work: impl FnOnce(&model::Model, &data::Data) -> Result<T> + Send,
    ) -> PyResult<T> {
        data.get().run(data.py(), |data| {
            self.0.require_tables(data, reads)?;
            work(&self.0, data)
        })
    }

    fn own<'a>(&self, statistics: &'a Statistics) -> PyResult<&'a model::Statistics> {
        let is_own =
            statistics.inner.is_like(&model::Statistics::zero(&self.0, Collect::Everything));
        let refusal = || {
            PyValueError::new_err("statistics must come from the model that is passed with them")
        };
        is_own.then_some(&statistics.inner).ok_or_else(refusal)
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python<'_>,
        num_states: usize,
        init: &Part,
        trans: &Part,
        emissions: &Part,
    ) -> PyResult<Self> {
        Ok(Self(py.detach(|| {
            model::Model::new(num_states, [init, trans, emissions].map(|part| part.0.clone()))
        })?))
    }

    #[getter]
    fn num_states(&self) -> usize {
        self.0.num_model_states()
    }

    #[getter]
    fn num_outputs(&self) -> usize {
        self.0.num_outputs()
    }

    #[getter]
    fn reads_controls(&self) -> bool {
        !self.0.design().controls.is_empty()
    }

    #[getter]
    fn model_states(&self) -> Vec<usize> {
        (0..self.0.num_states()).map(|state| self.0.chain.model_state(state)).collect()
    }

    #[getter]
    fn entry_states(&self) -> Vec<usize> {
        self.0.chain.entry_states()
    }

    #[getter]
    fn num_emitting_states(&self) -> usize {
        self.0.num_emitting_states()
    }

    fn by_emitting_state(&self) -> Self {
        Self(self.0.by_emitting_state())
    }

    fn parts(&self) -> HashMap<String, Part> {
        by_path(&self.0.definition)
    }

    fn fingerprint(&self) -> u64 {
        self.0.definition.fingerprint()
    }

    fn require_room(&self) -> PyResult<()> {
        Ok(self.0.require_room(Collect::Everything)?)
    }

    fn log_prior(&self) -> f64 {
        self.0.log_prior()
    }

    #[pyo3(signature = (data, *, scores=false))]
    fn log_likelihood(&self, data: &Bound<'_, Data>, scores: bool) -> PyResult<Inference> {
        let mut scores = Output::<f64>::when(scores, data.py(), &[data.get().num_sequences()])?;
        let sink = scores.sink();
        let totals =
            self.run(data, Reads::Everything, |model, data| model.log_likelihood(data, sink))?;
        Ok(Inference { scores: scores.finish(), ..totals.into() })
    }

    #[pyo3(signature = (data, *, filtered=false, predicted=false, log_densities=false, last=false))]
    fn filter(
        &self,
        data: &Bound<'_, Data>,
        filtered: bool,
        predicted: bool,
        log_densities: bool,
        last: bool,
    ) -> PyResult<Inference> {
        let (py, num_rows, num_sequences) =
            (data.py(), data.get().num_rows(), data.get().num_sequences());
        let mut filtered = Output::<f64>::when(filtered, py, &[num_rows, self.num_states()])?;
        let mut predicted = Output::<f64>::when(predicted, py, &[num_rows, self.num_states()])?;
        let mut log_densities = Output::<f64>::when(log_densities, py, &[num_rows])?;
        let suited = |_: &model::Model, data: &data::Data| self.0.suited_to(data, Goal::Resuming);
        let resumable = last.then(|| self.run(data, Reads::Everything, suited)).transpose()?;
        let model = resumable.as_deref().unwrap_or(&self.0);
        let mut last = Output::<f64>::when(last, py, &[num_sequences, model.num_states()])?;
        let mut scores = Output::<f64>::new(py, &[num_sequences])?;
        let outputs = FilterOutputs {
            filtered: filtered.sink(),
            predicted: predicted.sink(),
            log_densities: log_densities.sink(),
            last: last.sink(),
            scores: scores.sink(),
        };
        let (totals, edges) = self.run(data, Reads::Everything, |_, data| match outputs.last {
            Some(_) => model.with_edges(data, |data| model.filter(data, outputs)),
            None => Ok((model.filter(data, outputs)?, Vec::new())),
        })?;
        Ok(Inference {
            edges: by_sequence(py, edges)?,
            filtered: filtered.finish(),
            predicted: predicted.finish(),
            log_densities: log_densities.finish(),
            last: last.finish(),
            scores: scores.finish(),
            ..totals.into()
        })
    }

    #[pyo3(signature = (data, collect, *, pairs=false))]
    fn smooth(&self, data: &Bound<'_, Data>, collect: &str, pairs: bool) -> PyResult<Inference> {
        let (py, num_rows, size) = (data.py(), data.get().num_rows(), self.num_states());
        let collect = match collect {
            "starts" => Collect::Starts,
            "counts" => Collect::Counts,
            _ => Collect::Everything,
        };
        let mut pairs = Output::<f64>::when(pairs, py, &[num_rows, size, size])?;
        let mut smoothed = Output::<f64>::new(py, &[num_rows, size])?;
        let mut scores = Output::<f64>::new(py, &[data.get().num_sequences()])?;
        let outputs = SmoothOutputs {
            posterior: smoothed.sink(),
            pairs: pairs.sink(),
            scores: scores.sink(),
            ..SmoothOutputs::default()
        };
        let statistics =
            self.run(data, Reads::Everything, |model, data| model.smooth(data, collect, outputs))?;
        Ok(Inference {
            log_likelihood: statistics.log_likelihood,
            num_observations: statistics.num_observations,
            has_gaps: statistics.has_gaps,
            smoothed: smoothed.finish(),
            pairs: pairs.finish(),
            scores: scores.finish(),
            statistics: Some(Py::new(py, Statistics::from(statistics))?),
            ..Inference::default()
        })
    }

    fn paths(
        &self,
        data: &Bound<'_, Data>,
        seed: Option<u64>,
        count: usize,
    ) -> PyResult<Inference> {
        let mut states = Output::<i64>::new(data.py(), &[count, data.get().num_rows()])?;
        let mut scores = Output::<f64>::new(data.py(), &[data.get().num_sequences()])?;
        let (values, sink) = (states.values(), scores.sink());
        let totals =
            self.run(data, Reads::Everything, |model, data| model.paths(data, seed, values, sink))?;
        Ok(Inference { states: states.finish(), scores: scores.finish(), ..totals.into() })
    }

    fn log_densities(&self, data: &Bound<'_, Data>) -> PyResult<Array> {
        let mut logs =
            Output::<f64>::new(data.py(), &[data.get().num_rows(), self.0.num_emitting_states()])?;
        let out = logs.rows();
        self.run(data, Reads::Rows, |model, data| model.tabulate(data, None, out))?;
        Ok(logs.finish())
    }

    fn log_transitions(&self, data: &Bound<'_, Data>) -> PyResult<Array> {
        let (num_rows, size) = (data.get().num_rows(), self.num_states());
        let mut logs = Output::<f64>::new(data.py(), &[size, num_rows, size])?;
        let mut of_origins = logs.values().chunks_mut(num_rows * size).enumerate();
        self.run(data, Reads::Transitions, |model, data| {
            of_origins.try_for_each(|(origin, out)| {
                model.tabulate(data, Some(origin), data::Sink::new(out, size))
            })
        })?;
        Ok(logs.finish())
    }

    fn initial_probabilities(&self, data: &Bound<'_, Data>) -> PyResult<Array> {
        let mut probabilities =
            Output::<f64>::new(data.py(), &[data.get().num_sequences(), self.num_states()])?;
        let out = probabilities.rows();
        self.run(data, Reads::Transitions, |model, data| model.initial_probabilities(data, out))?;
        Ok(probabilities.finish())
    }

    fn predict(&self, data: &Bound<'_, Data>, seed: Option<u64>) -> PyResult<Prediction> {
        let shape = [data.get().num_rows(), self.num_outputs()];
        let mut means = Output::<f64>::new(data.py(), &shape)?;
        let mut residuals = Output::<f64>::when(seed.is_some(), data.py(), &shape)?;
        let (out, sink) = (means.rows(), residuals.sink());
        self.run(data, Reads::WeightedRows, |model, data| {
            model.predict(data, seed.unwrap_or(0), out, sink)
        })?;
        Ok(Prediction {
            means: means.finish(),
            residuals: residuals.finish(),
            ..Prediction::default()
        })
    }

    /// Or, with `shortfalls`, the means below them.
    #[pyo3(signature = (data, levels, *, shortfalls=false))]
    fn quantiles(
        &self,
        data: &Bound<'_, Data>,
        levels: Vec<f64>,
        shortfalls: bool,
    ) -> PyResult<Array> {
        let mut quantiles = Output::<f64>::new(
            data.py(),
            &[data.get().num_rows(), levels.len(), self.num_outputs()],
        )?;
        let out = quantiles.rows();
        let fill = if shortfalls { model::Model::shortfalls } else { model::Model::quantiles };
        self.run(data, Reads::WeightedRows, |model, data| fill(model, data, &levels, out))?;
        Ok(quantiles.finish())
    }

    fn sample(&self, data: &Bound<'_, Data>, seed: u64, count: usize) -> PyResult<Draws> {
        let shape = [count, data.get().num_rows(), self.num_outputs()];
        let (mut states, mut obs) =
            (Output::<i64>::new(data.py(), &shape[..2])?, Output::<f64>::new(data.py(), &shape)?);
        let out = (states.values(), obs.values());
        self.run(data, Reads::Chain, |model, data| model.sample(data, seed, out.0, out.1))?;
        Ok(Draws { states: states.finish(), obs: obs.finish() })
    }

    fn forecast(&self, data: &Bound<'_, Data>) -> PyResult<Prediction> {
        let (py, num_rows, width) = (data.py(), data.get().num_rows(), self.num_outputs());
        let new = |shape: &[usize]| Output::<f64>::new(py, shape);
        let mut arrays = [
            new(&[num_rows, self.num_states()])?,
            new(&[num_rows, width])?,
            new(&[num_rows, width, width])?,
        ];
        let out = arrays.each_mut().map(Output::rows);
        self.run(data, Reads::Chain, |model, data| model.forecast(data, out))?;
        let [state_probs, means, covariances] = arrays.map(Output::finish);
        Ok(Prediction { state_probs, means, covariances, residuals: None })
    }

    fn level_sums(&self, data: &Bound<'_, Data>, centre: f64) -> PyResult<Vec<[f64; 3]>> {
        self.run(data, Reads::Everything, |model, data| model.level_sums(data, centre))
    }

    fn costly_gap(&self, data: &Bound<'_, Data>) -> PyResult<Option<CostlyGap>> {
        self.run(data, Reads::Rows, |model, data| Ok(model.costly_gap(data).map(CostlyGap::from)))
    }

    fn expect(&self, data: &Bound<'_, Data>) -> PyResult<Statistics> {
        self.run(data, Reads::Everything, model::Model::expect).map(Statistics::from)
    }

    fn expect_given_weights(&self, data: &Bound<'_, Data>) -> PyResult<Statistics> {
        self.run(data, Reads::WeightedRows, model::Model::expect_given_weights)
            .map(Statistics::from)
    }

    fn maximize(&self, py: Python<'_>, statistics: &Statistics) -> PyResult<Self> {
        let sums = self.own(statistics)?;
        Ok(Self(py.detach(|| self.0.maximize(sums, &statistics.scales))?))
    }

    fn gradient(&self, statistics: &Statistics) -> PyResult<HashMap<String, Part>> {
        Ok(by_path(&self.0.gradient(self.own(statistics)?)?))
    }

    fn initial_counts<'py>(
        &self,
        py: Python<'py>,
        statistics: &Statistics,
    ) -> Bound<'py, PyArray1<f64>> {
        statistics.inner.chain.starts.clone().into_pyarray(py)
    }

    #[pyo3(signature = (statistics, *, dense=true))]
    fn transition_counts(
        &self,
        py: Python<'_>,
        statistics: &Statistics,
        dense: bool,
    ) -> PyResult<Array> {
        let (size, counts) = (self.num_states(), self.0.transition_counts(&statistics.inner));
        if !dense {
            return Ok(Some(
                PyArray1::from_iter(py, counts.map(|(_, count)| count)).into_any().unbind(),
            ));
        }
        let mut matrix = Output::<f64>::new(py, &[size; 2])?;
        let values = matrix.values();
        values.fill(0.0);
        counts.for_each(|((from, to), count)| values[from * size + to] += count);
        Ok(matrix.finish())
    }

    fn health(&self, statistics: &Statistics) -> PyResult<Vec<StateHealth>> {
        let health = self.0.health(self.own(statistics)?, &statistics.scales).into_iter();
        Ok(health
            .map(|model::StateHealth { occupancy, at_floor, collapsed }| StateHealth {
                occupancy,
                at_floor,
                collapsed,
            })
            .collect())
    }

    fn dependent_outputs(&self, statistics: &Statistics) -> PyResult<Vec<usize>> {
        Ok(self.0.dependent_outputs(self.own(statistics)?, &statistics.scales))
    }

    fn redundant_regressors(&self, statistics: &Statistics) -> PyResult<Vec<Redundancy>> {
        let found = self.0.redundant_regressors(self.own(statistics)?).into_iter();
        Ok(found
            .map(|(part, regressors)| Redundancy {
                path: part.path.to_string(),
                num_free: part.num_free_on(&regressors),
                regressors,
            })
            .collect())
    }
}
