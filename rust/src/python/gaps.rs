//! What is known of missing cells: at the edge of the data, and given all of it.

use std::collections::HashMap;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::Output;
use super::data::Data;
use super::model::Model;
use crate::data;
use crate::model::Reads;

/// The distribution of the cells that a sequence's last rows lack.
#[pyclass(frozen, module = "rhmm._core")]
pub struct Edge(pub Arc<data::Edge>);

#[pymethods]
impl Edge {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        let edge = postcard::from_bytes(state).map_err(|e| PyValueError::new_err(e.to_string()))?;
        Ok(Self(Arc::new(edge)))
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (postcard::to_stdvec(&*self.0).expect("plain numbers always serialise"),)
    }

    /// Those of the missing cells that have a distribution, in the flattened last rows.
    #[getter]
    fn positions(&self) -> Vec<usize> {
        let parts = self.0.parts.iter().filter(|part| !part.is_diffuse());
        parts.flat_map(|part| part.positions.clone()).collect()
    }
}

pub fn by_sequence(
    py: Python<'_>,
    edges: Vec<(usize, data::Edge)>,
) -> PyResult<HashMap<usize, Py<Edge>>> {
    edges.into_iter().map(|(at, edge)| Ok((at, Py::new(py, Edge(Arc::new(edge)))?))).collect()
}

#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct Imputed {
    means: Option<Py<PyAny>>,
    deviations: Option<Py<PyAny>>,
    has_gaps: bool,
}

#[pyfunction]
pub fn impute(model: &Model, data: &Bound<'_, Data>) -> PyResult<Imputed> {
    let new = || Output::<f64>::new(data.py(), &[data.get().num_rows(), model.0.num_outputs()]);
    let mut arrays = [new()?, new()?];
    let out = arrays.each_mut().map(Output::rows);
    let has_gaps = model.run(data, Reads::Everything, |model, data| model.impute(data, out))?;
    let [means, deviations] = arrays.map(Output::finish);
    Ok(Imputed { means, deviations, has_gaps })
}

#[pyfunction]
pub fn num_near_gaps(model: &Model, data: &Bound<'_, Data>) -> PyResult<usize> {
    model.run(data, Reads::Rows, |model, data| model.num_near_gaps(data))
}

/// `obs`, with the missing cells of Gaussian and Student's t parts drawn along a posterior path.
#[pyfunction]
pub fn draw_missing(
    model: &Model,
    data: &Bound<'_, Data>,
    seed: u64,
) -> PyResult<Option<Py<PyAny>>> {
    let mut obs = Output::<f64>::new(data.py(), &[data.get().num_rows(), model.0.num_outputs()])?;
    let out = obs.values();
    model.run(data, Reads::Everything, |model, data| {
        let mut states = vec![0; data.num_rows()];
        model.paths(data, Some(seed), &mut states, None)?;
        model.draw_missing(data, &states, !seed, out)
    })?;
    Ok(obs.finish())
}
