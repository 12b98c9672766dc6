//! The fit of a model for each subject.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::data::Data;
use super::learning::Reporter;
use super::model::Model;
use crate::error::Result;
use crate::learning::subjects::{self, Request};
use crate::model::Reads;

/// With the pooled model, all that it takes to place a new subject. It pickles.
#[pyclass(frozen, module = "rhmm._core")]
pub struct Population(subjects::Population);

#[pymethods]
impl Population {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        let read = postcard::from_bytes(state);
        read.map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (postcard::to_stdvec(&self.0).expect("plain numbers always serialise"),)
    }

    #[getter]
    fn precisions(&self) -> Vec<f64> {
        self.0.precisions.clone()
    }

    fn adapt(
        &self,
        pooled: &Model,
        data: &Bound<'_, Data>,
        tolerance: f64,
        max_iterations: usize,
    ) -> PyResult<SubjectsFit> {
        let request =
            Request { shrinkage: None, tolerance, max_iterations, report: &|_, _| Ok(()) };
        let fit = pooled
            .run(data, Reads::Everything, |pooled, data| self.0.adapt(pooled, data, &request))?;
        SubjectsFit::new(data.py(), fit)
    }
}

#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct SubjectsFit {
    population: Py<Population>,
    population_model: Py<Model>,
    free_to_vary: Vec<usize>,
    models: Vec<Py<Model>>,
    num_iterations: usize,
    converged: bool,
}

impl SubjectsFit {
    fn new(py: Python<'_>, fit: subjects::SubjectsFit) -> PyResult<Self> {
        let models = fit.models.into_iter().map(|model| Py::new(py, Model(model)));
        Ok(Self {
            population: Py::new(py, Population(fit.population))?,
            population_model: Py::new(py, Model(fit.population_model))?,
            free_to_vary: fit.free_to_vary,
            models: models.collect::<PyResult<_>>()?,
            num_iterations: fit.num_iterations,
            converged: fit.converged,
        })
    }
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are those of the public function")]
pub fn fit_subjects(
    pooled: &Model,
    whole: &Bound<'_, Data>,
    subjects: Vec<Bound<'_, Data>>,
    halves: [Vec<Bound<'_, Data>>; 2],
    varying: Vec<bool>,
    shrinkage: Option<f64>,
    tolerance: f64,
    max_iterations: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<SubjectsFit> {
    let [subjects, halves @ ..] = [&subjects, &halves[0], &halves[1]]
        .map(|each| each.iter().map(|own| own.get().view()).collect::<Vec<_>>());
    if halves[0].len() != halves[1].len() {
        return Err(PyValueError::new_err("each subject needs both halves or neither"));
    }
    let tell = Reporter::shared(progress.as_ref(), "subjects");
    let request = Request { shrinkage, tolerance, max_iterations, report: &tell };
    let fit = pooled.run(whole, Reads::Everything, |pooled, whole| -> Result<_> {
        let mut all = subjects.iter().chain(halves.iter().flatten());
        all.try_for_each(|own| pooled.require_tables(own, Reads::Everything))?;
        subjects::Population::fit(pooled, whole, &subjects, &halves, varying, &request)
    })?;
    SubjectsFit::new(whole.py(), fit)
}
