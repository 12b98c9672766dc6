//! Functions that need no model.

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArrayDyn,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::data::OutputScales;
use crate::{model, parallel, regression, simd, transitions};

#[pyfunction]
pub fn set_num_threads(count: usize) {
    parallel::set_num_threads(count);
}

#[pyfunction]
pub fn get_num_threads() -> usize {
    parallel::num_threads()
}

#[pyfunction]
pub fn vector_levels() -> Vec<&'static str> {
    simd::levels()
}

#[pyfunction]
pub fn set_vector_level(name: &str) -> PyResult<()> {
    let unknown =
        || PyValueError::new_err(format!("name must be one of {:?}, got {name:?}", simd::levels()));
    simd::set_level(name).then_some(()).ok_or_else(unknown)
}

#[pyfunction]
pub fn stationary_distribution<'py>(
    py: Python<'py>,
    matrix: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let matrix = matrix.as_array();
    Ok(py.detach(|| transitions::stationary_distribution(matrix))?.into_pyarray(py))
}

#[pyfunction]
pub fn weighted_least_squares<'py>(
    py: Python<'py>,
    x: PyReadonlyArray2<f64>,
    y: PyReadonlyArray2<f64>,
    weights: PyReadonlyArray1<f64>,
) -> Bound<'py, PyArray2<f64>> {
    let (x, y, weights) = (x.as_array(), y.as_array(), weights.as_array());
    py.detach(|| regression::weighted_least_squares(x, y, weights)).into_pyarray(py)
}

#[pyfunction]
pub fn merge_scales(first: Vec<f64>, second: Vec<f64>) -> Vec<f64> {
    let mut scales = OutputScales(first);
    scales.merge(&OutputScales(second));
    scales.0
}

#[pyfunction]
pub fn normal_scores<'py>(
    py: Python<'py>,
    below: PyReadonlyArrayDyn<f64>,
) -> Bound<'py, PyArrayDyn<f64>> {
    below.as_array().mapv(|p| model::normal_score(p, 1.0 - p)).into_pyarray(py)
}

#[pyfunction]
pub fn inverse_root<'py>(
    py: Python<'py>,
    information: PyReadonlyArray2<f64>,
    flat: f64,
) -> (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray2<f64>>) {
    model::inverse_root(information.as_array(), flat).map(|columns| columns.into_pyarray(py)).into()
}

/// The column for each row, one to one, with the highest total score.
#[pyfunction]
pub fn best_assignment(py: Python<'_>, scores: PyReadonlyArray2<f64>) -> PyResult<Vec<usize>> {
    let scores = scores.as_array();
    Ok(py.detach(|| crate::assignment::best_assignment(scores))?)
}
