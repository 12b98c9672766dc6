//! Functions that are no query on one model.

use ndarray::Ix2;
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArrayDyn,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::model::Model;
use super::parts::Parameter;
use crate::data::OutputScales;
use crate::model::Bisection;
use crate::parameters::Fold;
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
    trans: &Parameter,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    transitions::require_size(trans.0.row_len())?;
    let matrix = trans.0.show(&trans.0.values, Fold::Same, 0.0)?.into_dimensionality::<Ix2>().ok();
    let matrix = matrix
        .filter(|own| own.is_square())
        .ok_or_else(|| PyValueError::new_err("trans must be square"))?;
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

/// For each of `count` values, the least float that `reaches`, a function of them all, says yes to.
#[pyfunction]
pub fn bisect<'py>(
    reaches: &Bound<'py, PyAny>,
    count: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let mut searches: Vec<_> = (0..count).map(|_| Bisection::new([f64::MIN, f64::MAX])).collect();
    loop {
        let trials = PyArray1::from_iter(reaches.py(), searches.iter().map(Bisection::trial));
        if searches.iter().all(Bisection::is_done) {
            return Ok(trials);
        }
        let answers: PyReadonlyArray1<bool> = reaches.call1((trials,))?.extract()?;
        let answers = answers.as_array().into_iter().copied().chain(std::iter::repeat(true));
        searches.iter_mut().zip(answers).for_each(|(search, answer)| search.narrow(answer));
    }
}

/// Each model comes with a row of controls.
#[pyfunction]
pub fn resting_point(models: Vec<(PyRef<Model>, Vec<f64>)>, width: usize) -> Vec<f64> {
    let has_controls =
        |own: &model::Model, row: &[f64]| own.design().controls.iter().all(|&at| at < row.len());
    let models = models.iter().map(|(own, row)| (&own.0, &row[..]));
    model::resting_point(
        &models.filter(|(own, row)| has_controls(own, row)).collect::<Vec<_>>(),
        width,
    )
}

/// The column for each row, one to one, with the highest total score.
#[pyfunction]
pub fn best_assignment(py: Python<'_>, scores: PyReadonlyArray2<f64>) -> PyResult<Vec<usize>> {
    let scores = scores.as_array();
    Ok(py.detach(|| crate::assignment::best_assignment(scores))?)
}
