//! The state of an online filter.

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyList, PyTuple, PyType};

use super::arrays::Output;
use super::data::Data;
use super::gaps::Edge;
use super::model::Model;
use crate::model::OnlineFilter;

#[pyclass(module = "rhmm._core")]
pub struct Filter(OnlineFilter);

/// A real number of Python's or of NumPy's. NumPy's durations claim to be one too.
fn plain_number(value: &Bound<'_, PyAny>) -> Option<f64> {
    static REAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static DURATION: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = value.py();
    let is_real = value.is_instance_of::<PyFloat>()
        || (value.is_instance(REAL.import(py, "numbers", "Real").ok()?).ok()?
            && !value.is_instance(DURATION.import(py, "numpy", "timedelta64").ok()?).ok()?);
    is_real.then(|| value.extract().ok())?
}

/// The numbers of a plain row of the right length, in the forms that are quick to tell.
fn plain_row(row: &Bound<'_, PyAny>, len: usize) -> Option<Vec<f64>> {
    let values = if row.is_none() {
        Vec::new()
    } else if row.is_exact_instance_of::<PyList>() || row.is_exact_instance_of::<PyTuple>() {
        row.try_iter().ok()?.map(|item| plain_number(&item.ok()?)).collect::<Option<_>>()?
    } else if let Ok(array) = row.cast_exact::<PyUntypedArray>() {
        // NumPy reads its own strides and alignment, but would turn times into integers.
        if array.ndim() > 1 || array.len() != len || !b"biuf".contains(&array.dtype().kind()) {
            return None;
        }
        return plain_row(&array.call_method0(intern!(row.py(), "tolist")).ok()?, len)
            .filter(|_| len > 0);
    } else {
        vec![plain_number(row)?]
    };
    (values.len() == len).then_some(values)
}

#[pymethods]
impl Filter {
    #[new]
    #[pyo3(signature = (log_probs, history, log_likelihood, num_steps, past_controls, edge=None))]
    fn new(
        log_probs: Option<Vec<f64>>,
        history: Vec<f64>,
        log_likelihood: f64,
        num_steps: usize,
        past_controls: Vec<f64>,
        edge: Option<&Edge>,
    ) -> Self {
        let edge = edge.map(|edge| edge.0.clone());
        Self(OnlineFilter { log_probs, history, past_controls, edge, log_likelihood, num_steps })
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let OnlineFilter { log_probs, history, past_controls, edge, log_likelihood, num_steps } =
            self.0.clone();
        (log_probs, history, log_likelihood, num_steps, past_controls, edge.map(Edge))
            .into_pyobject(py)
    }

    #[getter]
    fn edge(&self) -> Option<Edge> {
        self.0.edge.clone().map(Edge)
    }

    #[getter]
    fn log_probs(&self) -> Option<Vec<f64>> {
        self.0.log_probs.clone()
    }

    #[getter]
    fn history(&self) -> Vec<f64> {
        self.0.history.clone()
    }

    #[getter]
    fn past_controls(&self) -> Vec<f64> {
        self.0.past_controls.clone()
    }

    #[getter]
    fn log_likelihood(&self) -> f64 {
        self.0.log_likelihood
    }

    #[getter]
    fn num_steps(&self) -> usize {
        self.0.num_steps
    }

    /// None if the row is not plain or is refused, so that the general path can say why.
    fn update(
        &mut self,
        model: &Model,
        row: &Bound<'_, PyAny>,
        controls: &Bound<'_, PyAny>,
        num_controls: usize,
    ) -> PyResult<Option<f64>> {
        let Some((row, controls)) =
            plain_row(row, model.0.num_outputs()).zip(plain_row(controls, num_controls))
        else {
            return Ok(None);
        };
        match self.0.update(&model.0, &row, &controls) {
            Err(interrupt @ crate::error::Error::Caller(_)) => Err(interrupt.into()),
            other => Ok(other.ok()),
        }
    }

    fn advance(
        &mut self,
        py: Python<'_>,
        model: &Model,
        data: &Data,
    ) -> PyResult<Option<Py<PyAny>>> {
        let mut log_densities = Output::<f64>::new(py, &[data.num_rows()])?;
        let sink = log_densities.sink();
        data.run(py, |data| self.0.advance(&model.0, data, sink))?;
        Ok(log_densities.finish())
    }
}
