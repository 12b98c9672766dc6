//! The core's model and its algorithms.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArrayDyn, PyReadwriteArrayDyn};
use pyo3::prelude::*;

use super::data::{Data, Gap, Output, gap, rows, sink};
use super::parts::{Part, Transitions, flat};
use super::statistics::Statistics;
use crate::inference::{Pattern, Totals};
use crate::model::{self, Collect, FilterOutputs, Nudge, SmoothOutputs};
use crate::transitions::{Simplex, Start, StateChain};

type Array1<'py> = Bound<'py, PyArray1<f64>>;
type Array2<'py> = Bound<'py, PyArray2<f64>>;
/// The log-likelihood, the number of observations, and whether there were gaps.
type Summary = (f64, usize, bool);

fn summary(totals: Totals) -> Summary {
    (totals.log_likelihood, totals.num_observations, totals.has_gaps)
}

#[pyclass(frozen, module = "rhmm._core")]
pub struct Model(pub model::Model);

#[pymethods]
impl Model {
    /// Without `init_rule`, its fixed entries and concentrations, the start is stationary.
    #[new]
    fn new(
        init: PyReadonlyArrayDyn<f64>,
        init_rule: Option<(PyReadonlyArrayDyn<bool>, PyReadonlyArrayDyn<f64>)>,
        transitions: &Transitions,
        parts: Vec<PyRef<Part>>,
    ) -> PyResult<Self> {
        let init = flat(&init);
        let start = init_rule.map_or(Start::Stationary, |(fixed, concentrations)| {
            Start::Free(Arc::new(Simplex::new(
                Arc::new(Pattern::one_row(init.len())),
                flat(&fixed),
                &flat(&concentrations),
            )))
        });
        let chain = StateChain::new(start, init, transitions.0.clone())?;
        Ok(Self(model::Model::new(chain, parts.iter().map(|part| part.0.clone()).collect())))
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Vec<Array1<'py>> {
        self.0.parameters().into_iter().map(|parameter| parameter.values.into_pyarray(py)).collect()
    }

    fn log_prior(&self) -> f64 {
        self.0.log_prior()
    }

    fn log_likelihood(&self, py: Python<'_>, data: &Data, mut scores: Output) -> PyResult<Summary> {
        let scores = sink(&mut scores)?;
        data.run(py, |data| self.0.log_likelihood(data, scores)).map(summary)
    }

    #[pyo3(signature = (data, *, filtered=None, predicted=None, log_densities=None, last=None, scores=None))]
    fn filter(
        &self,
        data: &Bound<'_, Data>,
        mut filtered: Output,
        mut predicted: Output,
        mut log_densities: Output,
        mut last: Output,
        mut scores: Output,
    ) -> PyResult<Summary> {
        let outputs = FilterOutputs {
            filtered: sink(&mut filtered)?,
            predicted: sink(&mut predicted)?,
            log_densities: sink(&mut log_densities)?,
            last: sink(&mut last)?,
            scores: sink(&mut scores)?,
        };
        data.get().run(data.py(), |data| self.0.filter(data, outputs)).map(summary)
    }

    /// `collect` is 0 for the starts, 1 for transition counts too, 2 for all that an M-step needs.
    #[pyo3(signature = (data, collect, posterior=None, pairs=None, scores=None))]
    fn smooth(
        &self,
        py: Python<'_>,
        data: &Data,
        collect: usize,
        mut posterior: Output,
        mut pairs: Output,
        mut scores: Output,
    ) -> PyResult<Statistics> {
        let outputs = SmoothOutputs {
            posterior: sink(&mut posterior)?,
            pairs: sink(&mut pairs)?,
            scores: sink(&mut scores)?,
        };
        let collect = [Collect::Starts, Collect::Counts, Collect::Everything][collect];
        data.run(py, |data| self.0.smooth(data, collect, outputs)).map(Statistics::from)
    }

    fn paths(
        &self,
        py: Python<'_>,
        data: &Data,
        seed: Option<u64>,
        mut states: PyReadwriteArrayDyn<i64>,
        mut scores: Output,
    ) -> PyResult<Summary> {
        let (states, scores) = (states.as_slice_mut()?, sink(&mut scores)?);
        data.run(py, |data| self.0.paths(data, seed, states, scores)).map(summary)
    }

    fn tabulate(
        &self,
        py: Python<'_>,
        data: &Data,
        origin: Option<usize>,
        mut out: Output,
    ) -> PyResult<()> {
        sink(&mut out)?
            .map_or(Ok(()), |out| data.run(py, |data| self.0.tabulate(data, origin, out)))
    }

    fn predict(
        &self,
        py: Python<'_>,
        data: &Data,
        seed: u64,
        mut means: Output,
        mut residuals: Output,
    ) -> PyResult<()> {
        let residuals = sink(&mut residuals)?;
        sink(&mut means)?.map_or(Ok(()), |means| {
            data.run(py, |data| self.0.predict(data, seed, means, residuals))
        })
    }

    fn sample(
        &self,
        py: Python<'_>,
        data: &Data,
        seed: u64,
        mut states: PyReadwriteArrayDyn<i64>,
        mut obs: PyReadwriteArrayDyn<f64>,
    ) -> PyResult<()> {
        let (states, obs) = (states.as_slice_mut()?, obs.as_slice_mut()?);
        data.run(py, |data| self.0.sample(data, seed, states, obs))
    }

    fn forecast(
        &self,
        py: Python<'_>,
        data: &Data,
        mut out: [PyReadwriteArrayDyn<f64>; 3],
    ) -> PyResult<()> {
        let [probs, means, covariances] = out.each_mut().map(rows);
        let out = [probs?, means?, covariances?];
        data.run(py, |data| self.0.forecast(data, out))
    }

    fn level_sums(&self, py: Python<'_>, data: &Data, centre: f64) -> PyResult<Vec<[f64; 3]>> {
        data.run(py, |data| self.0.level_sums(data, centre))
    }

    fn expect_given_weights(&self, py: Python<'_>, data: &Data) -> PyResult<Statistics> {
        data.run(py, |data| self.0.expect_given_weights(data)).map(Statistics::from)
    }

    fn maximize(&self, py: Python<'_>, statistics: &Statistics) -> PyResult<Self> {
        Ok(Self(py.detach(|| self.0.maximize(&statistics.inner, &statistics.scales))?))
    }

    fn gradient<'py>(&self, py: Python<'py>, statistics: &Statistics) -> Vec<Array1<'py>> {
        self.0
            .gradient(&statistics.inner)
            .into_iter()
            .map(|values| values.into_pyarray(py))
            .collect()
    }

    #[expect(clippy::type_complexity, reason = "the fields of a `Nudge`")]
    fn information(
        &self,
        py: Python<'_>,
        data: &Data,
        nudges: Vec<(Vec<(usize, f64)>, [f64; 2])>,
    ) -> PyResult<Vec<Vec<f64>>> {
        let nudges: Vec<Nudge> =
            nudges.into_iter().map(|(entries, steps)| Nudge { entries, steps }).collect();
        data.run(py, |data| self.0.information(data, &nudges))
    }

    fn transition_counts<'py>(&self, py: Python<'py>, statistics: &Statistics) -> Array2<'py> {
        let mut counts = ndarray::Array2::zeros([self.0.chain.init.len(); 2]);
        self.0
            .chain
            .count_positions()
            .zip(&statistics.inner.moves.totals)
            .for_each(|(at, &count)| counts[at] = count);
        counts.into_pyarray(py)
    }

    /// For each state: its occupancy, whether it is at the floor, and whether it has collapsed.
    fn health(&self, statistics: &Statistics) -> Vec<(f64, bool, bool)> {
        let health = self.0.health(&statistics.inner, &statistics.scales);
        health.iter().map(|state| (state.occupancy, state.at_floor, state.collapsed)).collect()
    }

    fn dependent_outputs(&self, statistics: &Statistics) -> Vec<usize> {
        self.0.dependent_outputs(&statistics.inner, &statistics.scales)
    }

    fn redundant_regressors(&self, statistics: &Statistics) -> Vec<Vec<usize>> {
        self.0.redundant_regressors(&statistics.inner)
    }

    fn costly_gap(&self, py: Python<'_>, data: &Data) -> PyResult<Option<Gap>> {
        data.run(py, |data| Ok(self.0.costly_gap(data).map(gap)))
    }
}
