//! Problems and engines that are written in Python. They run on the calling thread.

use ndarray::ArrayView2;
use numpy::{PyReadonlyArrayDyn, ToPyArray};
use pyo3::prelude::*;

use super::parts::flat;
use super::statistics::Statistics;
use crate::error::Result;
use crate::learning::{Engine, Evaluation, Problem, Searchable};
use crate::model;

/// A Python object that can be cloned without the GIL.
pub type Shared = std::sync::Arc<Py<PyAny>>;

fn attached<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Ok(Python::attach(work)?)
}

/// Functions of a core model: its statistics, and its log-likelihood alone.
pub struct RemoteEngine(pub Py<PyAny>, pub Py<PyAny>);

impl Engine for RemoteEngine {
    fn expect(&self, model: &model::Model) -> Result<model::Statistics> {
        attached(|py| {
            let statistics = self.0.bind(py).call1((super::model::Model(model.clone()),))?;
            Ok(statistics.cast::<Statistics>()?.get().inner.clone())
        })
    }

    fn log_likelihood(&self, model: &model::Model) -> Result<f64> {
        attached(|py| self.1.bind(py).call1((super::model::Model(model.clone()),))?.extract())
    }
}

/// An object with the methods below, whose models and statistics are opaque.
pub struct HookedProblem {
    pub hooks: Py<PyAny>,
    pub num_states: usize,
}

impl Problem for HookedProblem {
    type Model = Shared;
    type Statistics = Py<PyAny>;

    fn evaluate(&self, model: &Shared, _wanted: bool) -> Result<Evaluation<Py<PyAny>>> {
        attached(|py| {
            let (log_likelihood, log_prior, statistics) =
                self.hooks.bind(py).call_method1("evaluate", (&**model,))?.extract()?;
            Ok(Evaluation { log_likelihood, log_prior, statistics: Some(statistics) })
        })
    }

    fn maximize(&self, model: &Shared, statistics: &Py<PyAny>) -> Result<Shared> {
        attached(|py| {
            self.hooks.call_method1(py, "maximize", (&**model, statistics)).map(Shared::new)
        })
    }
}

impl Searchable for HookedProblem {
    const PARALLEL: bool = false;

    fn num_states(&self) -> usize {
        self.num_states
    }

    /// The outputs may be discrete, so labels stay a little soft.
    fn label_penalty(&self) -> f64 {
        3.0 + (self.num_states as f64).ln()
    }

    fn start_from(&self, log_densities: ArrayView2<f64>) -> Result<Shared> {
        attached(|py| {
            self.hooks
                .call_method1(py, "start_from", (log_densities.to_pyarray(py),))
                .map(Shared::new)
        })
    }

    fn decode(&self, model: &Shared) -> Result<Vec<i64>> {
        attached(|py| {
            Ok(flat(
                &self
                    .hooks
                    .bind(py)
                    .call_method1("decode", (&**model,))?
                    .extract::<PyReadonlyArrayDyn<i64>>()?,
            ))
        })
    }

    fn num_collapsed(&self, _model: &Shared, statistics: &Py<PyAny>) -> Result<usize> {
        attached(|py| self.hooks.bind(py).call_method1("num_collapsed", (statistics,))?.extract())
    }
}
