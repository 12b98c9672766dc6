//! Constructors for the pieces of a model.

use std::sync::Arc;

use numpy::{Element, PyReadonlyArray1, PyReadonlyArray3, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::emissions::{self, Categorical, Covariances, Gaussian, Prior, Structure};
use crate::inference::{Matrix, Pattern};
use crate::regression::{self, Design, PositiveParameters, Softmax, Ties};
use crate::transitions::{self, Simplex};

type Floats<'py> = PyReadonlyArrayDyn<'py, f64>;
/// Values, and an id for each: equal where they are shared, negative where they are fixed.
type Tied<'py> = (Floats<'py>, PyReadonlyArrayDyn<'py, i64>);
type PriorArrays<'py> =
    (PyReadonlyArray3<'py, f64>, PyReadonlyArray3<'py, f64>, Vec<f64>, PyReadonlyArray3<'py, f64>);

pub fn flat<T: Element + Copy>(array: &PyReadonlyArrayDyn<'_, T>) -> Vec<T> {
    array.as_array().iter().copied().collect()
}

fn shapes((values, ids): &Tied) -> PositiveParameters {
    PositiveParameters { values: flat(values), ties: Arc::new(Ties::from_ids(&flat(ids))) }
}

#[pyclass(frozen, module = "rhmm._core")]
pub struct Coefficients(regression::Coefficients);

#[pymethods]
impl Coefficients {
    #[new]
    fn new(
        values: PyReadonlyArray3<f64>,
        ids: PyReadonlyArrayDyn<i64>,
        outputs: [usize; 2],
        num_lags: usize,
        controls: Vec<usize>,
        ridge: f64,
    ) -> Self {
        let design = Arc::new(Design { outputs: outputs[0]..outputs[1], num_lags, controls });
        let values = values.as_array().as_standard_layout().into_owned();
        Self(regression::Coefficients::new(
            design,
            values,
            Arc::new(Ties::from_ids(&flat(&ids))),
            ridge,
        ))
    }
}

#[pyclass(frozen, module = "rhmm._core")]
pub struct Part(pub emissions::Part);

#[pymethods]
impl Part {
    #[staticmethod]
    fn gaussian(
        coefficients: &Coefficients,
        covariances: Tied,
        factors: Floats,
        dofs: Option<Tied>,
        prior: Option<PriorArrays>,
    ) -> PyResult<Self> {
        let not_definite =
            |name| PyValueError::new_err(format!("{name} must be positive definite"));
        let structure = [Structure::Spherical, Structure::Diagonal, Structure::Full]
            [covariances.0.as_array().ndim() - 1];
        let (size, PositiveParameters { values, ties }) =
            (coefficients.0.num_rows(), shapes(&covariances));
        let covariances = Covariances::new(structure, size, values, flat(&factors), ties);
        let build_prior = |(locations, columns, dofs, scatters): PriorArrays| {
            let prior = Prior::new(
                locations.as_array().to_owned(),
                columns.as_array(),
                &dofs,
                scatters.as_array().to_owned(),
            );
            prior.map(Arc::new).ok_or_else(|| not_definite("the scales of the prior"))
        };
        Ok(Self(Arc::new(Gaussian {
            coefficients: coefficients.0.clone(),
            covariances: covariances.ok_or_else(|| not_definite("covariances"))?,
            dofs: dofs.as_ref().map(shapes),
            prior: prior.map(build_prior).transpose()?,
        })))
    }

    #[staticmethod]
    fn categorical(coefficients: &Coefficients, unconstrained: bool) -> Self {
        Self(Arc::new(Categorical::new(coefficients.0.clone(), unconstrained)))
    }

    #[staticmethod]
    fn glm(family: &str, coefficients: &Coefficients, second: Option<Tied>) -> PyResult<Self> {
        let part = emissions::glm(
            family,
            coefficients.0.clone(),
            second.as_ref().map(shapes).unwrap_or_default(),
        );
        part.map(Self).ok_or_else(|| PyValueError::new_err(format!("no family {family}")))
    }
}

#[pyclass(frozen, module = "rhmm._core")]
pub struct Transitions(pub transitions::Transitions);

#[pymethods]
impl Transitions {
    #[staticmethod]
    fn constant(
        bounds: PyReadonlyArray1<i64>,
        columns: PyReadonlyArray1<i64>,
        values: Floats,
        fixed: PyReadonlyArrayDyn<bool>,
        concentrations: Floats,
    ) -> Self {
        let [bounds, columns] =
            [bounds, columns].map(|array| array.as_array().iter().map(|&i| i as usize).collect());
        let pattern = Arc::new(Pattern { bounds, columns });
        let rule = Simplex::new(pattern.clone(), flat(&fixed), &flat(&concentrations));
        Self(transitions::Transitions::Constant(
            Arc::new(Matrix::new(pattern, flat(&values))),
            Arc::new(rule),
        ))
    }

    #[staticmethod]
    fn logit(coefficients: &Coefficients) -> Self {
        Self(transitions::Transitions::Logit(Softmax { coefficients: coefficients.0.clone() }))
    }

    #[staticmethod]
    fn given() -> Self {
        Self(transitions::Transitions::Given)
    }
}
