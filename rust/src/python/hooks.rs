//! Problems and engines that are written in Python. They run on the calling thread.

use ndarray::ArrayView2;
use numpy::{PyReadonlyArrayDyn, ToPyArray};
use pyo3::prelude::*;

use super::arrays::flat;
use super::model::Model;
use super::statistics::Statistics;
use crate::error::Result;
use crate::learning::{Engine, Evaluation, Flaws, Native, Problem, Searchable};
use crate::model;

/// A Python object that can be cloned without the GIL.
pub type Shared = std::sync::Arc<Py<PyAny>>;

fn attached<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Ok(Python::attach(work)?)
}

/// A problem whose models and statistics can be handed to Python.
pub trait Exported: Problem {
    fn import(model: &Bound<'_, PyAny>) -> PyResult<Self::Model>;
    fn model(&self, py: Python<'_>, model: &Self::Model) -> PyResult<Py<PyAny>>;
    fn statistics(&self, py: Python<'_>, statistics: Self::Statistics) -> PyResult<Py<PyAny>>;
}

impl<E: Engine> Exported for Native<'_, E> {
    fn import(model: &Bound<'_, PyAny>) -> PyResult<Self::Model> {
        Ok(model.cast::<Model>()?.get().0.clone())
    }

    fn model(&self, py: Python<'_>, model: &Self::Model) -> PyResult<Py<PyAny>> {
        Ok(Py::new(py, Model(model.clone()))?.into_any())
    }

    fn statistics(&self, py: Python<'_>, inner: Self::Statistics) -> PyResult<Py<PyAny>> {
        Ok(Py::new(py, Statistics { inner, scales: self.scales.clone() })?.into_any())
    }
}

impl Exported for HookedProblem {
    fn import(model: &Bound<'_, PyAny>) -> PyResult<Shared> {
        Ok(Shared::new(model.clone().unbind()))
    }

    fn model(&self, py: Python<'_>, model: &Shared) -> PyResult<Py<PyAny>> {
        Ok(model.clone_ref(py))
    }

    fn statistics(&self, _py: Python<'_>, statistics: Py<PyAny>) -> PyResult<Py<PyAny>> {
        Ok(statistics)
    }
}

/// Functions of a core model: its statistics, and its log-likelihood alone.
pub struct RemoteEngine(pub Py<PyAny>, pub Py<PyAny>);

impl Engine for RemoteEngine {
    fn expect(&self, model: &model::Model) -> Result<model::Statistics> {
        attached(|py| {
            let statistics = self.0.bind(py).call1((Model(model.clone()),))?;
            Ok(statistics.cast::<Statistics>()?.get().inner.clone())
        })
    }

    fn log_likelihood(&self, model: &model::Model) -> Result<f64> {
        attached(|py| self.1.bind(py).call1((Model(model.clone()),))?.extract())
    }
}

/// An object with the methods below, whose models and statistics are opaque.
pub struct HookedProblem {
    pub hooks: Py<PyAny>,
    pub num_states: usize,
    /// The floor for probabilities and rates, if there is one.
    pub least: Option<f64>,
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
        let next = attached(|py| self.hooks.call_method1(py, "maximize", (&**model, statistics)))?;
        self.floored(Shared::new(next))
    }

    fn floored(&self, model: Shared) -> Result<Shared> {
        let Some(least) = self.least else { return Ok(model) };
        attached(|py| self.hooks.call_method1(py, "floored", (&*model, least)).map(Shared::new))
    }
}

impl Searchable for HookedProblem {
    const PARALLEL: bool = false;

    /// The outputs may be discrete, so labels stay a little soft.
    fn label_penalty(&self) -> f64 {
        3.0 + (self.num_states as f64).ln()
    }

    fn start_from(&self, log_densities: ArrayView2<f32>) -> Result<Shared> {
        let start = attached(|py| {
            self.hooks.call_method1(py, "start_from", (log_densities.to_pyarray(py),))
        })?;
        self.floored(Shared::new(start))
    }

    fn draw_paths(&self, model: &Shared, seed: u64, count: usize) -> Result<Vec<i64>> {
        attached(|py| {
            let paths = self.hooks.bind(py).call_method1("draw_paths", (&**model, seed, count))?;
            Ok(flat(&paths.extract::<PyReadonlyArrayDyn<i64>>()?))
        })
    }

    fn flaws(&self, model: &Shared, statistics: &Py<PyAny>) -> Result<Flaws> {
        attached(|py| {
            let hooks = self.hooks.bind(py);
            Ok(Flaws {
                collapsed: hooks.call_method1("collapsed", (&**model, statistics))?.extract()?,
                diverging: hooks.call_method1("diverging", (statistics,))?.extract()?,
            })
        })
    }
}
