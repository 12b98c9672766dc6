//! Standard errors, and what else a report of a fit needs.

use std::collections::HashMap;

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray3};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::Output;
use super::data::Data;
use super::model::Model;
use super::parts::{Part, by_path};
use crate::model::Reads;
use crate::uncertainty::{self, ErrorKind};
use crate::{parallel, transitions};

#[pyclass(frozen, module = "rhmm._core")]
pub struct Uncertainty(uncertainty::Uncertainty);

#[pymethods]
impl Uncertainty {
    #[new]
    fn new(model: &Model, data: &Bound<'_, Data>, kind: &str) -> PyResult<Self> {
        let kind = match kind {
            "robust" => ErrorKind::Robust,
            "cluster" => ErrorKind::Cluster,
            _ => ErrorKind::Observed,
        };
        model.run(data, Reads::Everything, |model, data| {
            uncertainty::Uncertainty::new(model, data, kind).map(Self)
        })
    }

    #[getter]
    fn log_likelihood(&self) -> f64 {
        self.0.log_likelihood
    }

    #[getter]
    fn has_boundary(&self) -> bool {
        self.0.has_boundary
    }

    #[getter]
    fn has_unidentified(&self) -> bool {
        self.0.has_unidentified
    }

    fn errors(&self) -> HashMap<String, Part> {
        by_path(&self.0.errors)
    }

    fn rows(&self) -> HashMap<String, Part> {
        by_path(&self.0.rows)
    }

    fn covariance<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray2<f64>> {
        self.0.covariance().into_pyarray(py)
    }

    /// `function` takes a model, and returns `count` numbers.
    fn errors_of<'py>(
        &self,
        function: &Bound<'py, PyAny>,
        count: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let call = |model| -> PyResult<Vec<f64>> {
            let values: PyReadonlyArray1<f64> = function.call1((Model(model),))?.extract()?;
            Ok(values.as_array().to_vec())
        };
        Ok(self.0.errors_of(&|model| Ok(call(model)?), count)?.into_pyarray(function.py()))
    }
}

#[pyfunction]
pub fn impulse_responses(
    py: Python<'_>,
    model: &Model,
    count: usize,
    orthogonal: bool,
) -> PyResult<Option<Py<PyAny>>> {
    let (size, width) =
        (crate::inference::Chain::num_model_states(&model.0), model.0.num_outputs());
    let mut responses = Output::<f64>::new(py, &[size, count, width, width])?;
    let out = responses.rows();
    py.detach(|| model.0.impulse_responses(count, orthogonal, out))?;
    Ok(responses.finish())
}

#[pyfunction]
pub fn stationary_distributions(
    py: Python<'_>,
    matrices: PyReadonlyArray3<f64>,
) -> PyResult<Option<Py<PyAny>>> {
    let matrices = matrices.as_array();
    let (count, size, width) = matrices.dim();
    if size != width {
        return Err(PyValueError::new_err("trans must be square"));
    }
    let mut distributions = Output::<f64>::new(py, &[count, size])?;
    let out = distributions.rows();
    py.detach(|| {
        matrices.outer_iter().enumerate().try_for_each(|(row, matrix)| {
            out.set_row(row, &transitions::stationary_distribution(matrix.to_owned())?);
            parallel::checkpoint()
        })
    })?;
    Ok(distributions.finish())
}

/// `function(index)` for each index, on the core's threads. What it asks of the core stays on its own.
#[pyfunction]
pub fn map_on_threads(py: Python<'_>, function: Py<PyAny>, count: usize) -> PyResult<Vec<f64>> {
    let call = |index| Ok(Python::attach(|py| function.call1(py, (index,))?.extract(py))?);
    Ok(py.detach(|| parallel::map(count, true, call))?)
}
