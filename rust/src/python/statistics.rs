//! The E-step's statistics, which add and pickle.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::data::OutputScales;
use crate::model;

#[pyclass(frozen, module = "rhmm._core")]
pub struct Statistics {
    pub inner: model::Statistics,
    pub scales: OutputScales,
}

impl From<model::Statistics> for Statistics {
    fn from(inner: model::Statistics) -> Self {
        Self { inner, scales: OutputScales::default() }
    }
}

#[pymethods]
impl Statistics {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        let (inner, scales) = postcard::from_bytes(state)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(Self { inner, scales })
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (postcard::to_stdvec(&(&self.inner, &self.scales)).expect("plain numbers always serialise"),)
    }

    fn __add__(&self, other: &Self) -> PyResult<Self> {
        if !self.inner.is_like(&other.inner) {
            return Err(PyValueError::new_err("statistics add only if they come from one model"));
        }
        let (mut inner, mut scales) = (self.inner.clone(), self.scales.clone());
        inner.merge(&other.inner);
        scales.merge(&other.scales);
        Ok(Self { inner, scales })
    }

    fn with_scales(&self, scales: Vec<f64>) -> Self {
        Self { inner: self.inner.clone(), scales: OutputScales(scales) }
    }

    fn softened(&self) -> Self {
        let mut inner = self.inner.clone();
        inner.soften();
        Self { inner, scales: self.scales.clone() }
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
}
