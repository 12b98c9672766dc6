//! The E-step's statistics, which add and pickle.

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::data::Units;
use crate::model;

#[pyclass(frozen, module = "rhmm._core")]
pub struct Statistics {
    pub inner: model::Statistics,
    pub units: Units,
}

impl From<model::Statistics> for Statistics {
    fn from(inner: model::Statistics) -> Self {
        Self { inner, units: Units::default() }
    }
}

#[pymethods]
impl Statistics {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        let (inner, units) = postcard::from_bytes(state)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(Self { inner, units })
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (postcard::to_stdvec(&(&self.inner, &self.units)).expect("plain numbers always serialise"),)
    }

    fn __add__(&self, other: &Self) -> Self {
        let (mut inner, mut units) = (self.inner.clone(), self.units.clone());
        inner.merge(&other.inner);
        units.merge(&other.units);
        Self { inner, units }
    }

    fn with_units(&self, units: Vec<f64>) -> Self {
        Self { inner: self.inner.clone(), units: Units(units) }
    }

    fn softened(&self) -> Self {
        let mut inner = self.inner.clone();
        inner.soften();
        Self { inner, units: self.units.clone() }
    }

    #[getter]
    fn log_likelihood(&self) -> f64 {
        self.inner.log_likelihood
    }

    #[getter]
    fn num_observations(&self) -> usize {
        self.inner.num_observations
    }

    #[getter]
    fn has_gaps(&self) -> bool {
        self.inner.has_gaps
    }

    #[getter]
    fn starts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.inner.starts.clone().into_pyarray(py)
    }
}
