//! A part of a model and its parameters, of whatever kind.

use std::collections::HashMap;
use std::sync::Arc;

use ndarray::ArrayViewD;
use numpy::{
    IntoPyArray, PyArray1, PyArrayDyn, PyReadonlyArray2, PyReadonlyArray3, PyReadonlyArrayDyn,
    PyUntypedArrayMethods, ToPyArray,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::flat;
use crate::model;
use crate::parameters::{self, Argument, Axis, Definition, Fold, Given, Prior, Wishart};

type Floats<'py> = PyReadonlyArrayDyn<'py, f64>;
type Masks<'py> = HashMap<String, PyReadonlyArrayDyn<'py, bool>>;

/// An array, or a sparse one's shape, values and flat places.
#[derive(FromPyObject)]
pub enum Values<'py> {
    Dense(Floats<'py>),
    Sparse(Vec<usize>, Floats<'py>, PyReadonlyArrayDyn<'py, u64>),
}

impl From<&Values<'_>> for Given {
    fn from(values: &Values) -> Self {
        match values {
            Values::Dense(array) => {
                Self { shape: array.shape().to_vec(), values: flat(array), places: None }
            }
            Values::Sparse(shape, values, places) => {
                let places = places.as_array().iter().map(|&place| place as usize).collect();
                Self { shape: shape.clone(), values: flat(values), places: Some(places) }
            }
        }
    }
}

/// A strength, or the arguments of `Wishart::new`.
#[derive(FromPyObject)]
enum GivenPrior<'py> {
    Strength(f64),
    Wishart(
        PyReadonlyArray3<'py, f64>,
        PyReadonlyArray3<'py, f64>,
        Vec<f64>,
        PyReadonlyArray3<'py, f64>,
    ),
}

#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct Declaration {
    name: &'static str,
    label: &'static str,
    axes: Vec<&'static str>,
    domain: &'static str,
    plain: f64,
}

impl From<&parameters::Declaration> for Declaration {
    fn from(own: &parameters::Declaration) -> Self {
        let axes = own.axes.iter().map(|axis| axis.name()).collect();
        Self { name: own.name, label: own.label, axes, domain: own.domain.name(), plain: own.plain }
    }
}

#[pyfunction]
pub fn declarations(kind: &str) -> PyResult<Vec<Declaration>> {
    Ok(model::declarations(kind)?.1.iter().map(Declaration::from).collect())
}

#[pyclass(frozen, module = "rhmm._core")]
pub struct Parameter(pub parameters::Parameter);

#[pymethods]
impl Parameter {
    #[getter]
    fn declaration(&self) -> Declaration {
        self.0.declaration.into()
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.0.shape.clone()
    }

    #[getter]
    fn shown(&self) -> Vec<bool> {
        self.0.shown.clone()
    }

    #[getter]
    fn values<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.values.to_pyarray(py)
    }

    #[getter]
    fn places<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.0.places().map(|place| place as i64))
    }

    #[getter]
    fn is_shared(&self) -> Vec<bool> {
        self.0.shared.clone()
    }
}

#[pyclass(frozen, module = "rhmm._core")]
pub struct Part(pub Definition);

/// Every part inside a model, by its path.
pub fn by_path(model: &Definition) -> HashMap<String, Part> {
    model.parts().into_iter().map(|part| (part.path.to_string(), Part(part.clone()))).collect()
}

#[pymethods]
impl Part {
    #[new]
    #[pyo3(signature = (kind, arrays, *, aliases=None, fixed=None, shared=None, prior=None, concentrations=None, factors=None))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by name")]
    fn new(
        kind: &str,
        arrays: HashMap<String, Values>,
        aliases: Option<HashMap<String, String>>,
        fixed: Option<Masks>,
        shared: Option<Masks>,
        prior: Option<GivenPrior>,
        concentrations: Option<Floats>,
        factors: Option<Floats>,
    ) -> PyResult<Self> {
        let (aliases, fixed, shared) =
            (aliases.unwrap_or_default(), fixed.unwrap_or_default(), shared.unwrap_or_default());
        let arguments = arrays.iter().map(|(shown_name, values)| Argument {
            name: aliases.get(shown_name).unwrap_or(shown_name),
            shown_name,
            given: values.into(),
            fixed: fixed.get(shown_name).map(|mask| mask.as_array()),
            shared: shared.get(shown_name).map(|mask| mask.as_array()),
            concentrations: concentrations.as_ref().map(|array| array.as_array()),
            factors: factors.as_ref().map(flat).unwrap_or_default(),
        });
        let prior = match prior {
            None => Prior::Flat,
            Some(GivenPrior::Strength(strength)) => Prior::Strength(strength),
            Some(GivenPrior::Wishart(locations, columns, dofs, scatters)) => {
                let [locations, scatters] =
                    [locations, scatters].map(|own| own.as_array().to_owned());
                Prior::Wishart(Arc::new(Wishart::new(
                    locations,
                    columns.as_array(),
                    &dofs,
                    scatters,
                )?))
            }
        };
        Ok(Self(model::define(kind, arguments.collect(), prior)?))
    }

    #[getter]
    fn parameters(&self) -> Vec<Parameter> {
        self.0.parameters.iter().cloned().map(Parameter).collect()
    }

    #[getter]
    fn link(&self) -> Option<&'static str> {
        self.0.link().map(|link| link.name())
    }

    #[getter]
    fn num_free(&self) -> usize {
        self.0.num_free()
    }

    /// The lower factors of its covariances, if they are full.
    #[getter]
    fn factors<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArrayDyn<f64>>> {
        let own = self.0.parameters.iter().find(|own| own.is_full_covariance())?;
        Some(ArrayViewD::from_shape(&own.shape[..], &own.factors).ok()?.to_pyarray(py))
    }

    /// Each parameter by its name, in the user's shape. `add` sums the entries that are tied there.
    #[pyo3(signature = (*, add=false))]
    fn arrays<'py>(&self, py: Python<'py>, add: bool) -> PyResult<Bound<'py, PyDict>> {
        let (arrays, fold) = (PyDict::new(py), if add { Fold::Sum } else { Fold::Same });
        for own in &self.0.parameters {
            arrays.set_item(own.name(), own.show(&own.values, fold, 0.0)?.into_pyarray(py))?;
        }
        Ok(arrays)
    }

    fn size(&self, axis: &str) -> usize {
        Axis::ALL
            .into_iter()
            .find(|own| own.name() == axis)
            .and_then(|own| self.0.size(own))
            .unwrap_or(0)
    }

    fn placed(
        &self,
        path: &str,
        outputs: [usize; 2],
        controls: Vec<usize>,
        children: Vec<PyRef<Self>>,
    ) -> PyResult<Self> {
        let children = children.iter().map(|child| child.0.clone()).collect();
        Ok(Self(self.0.placed(path, outputs[0]..outputs[1], controls, children)?))
    }

    fn permuted(&self, order: Vec<usize>) -> PyResult<Self> {
        Ok(Self(Definition { children: Vec::new(), ..self.0.clone() }.permuted(&order)?))
    }

    fn rebased(&self) -> Self {
        Self(self.0.rebased())
    }

    fn typical_of(&self, obs: PyReadonlyArray2<f64>) -> Self {
        Self(self.0.typical_of(obs.as_array()))
    }
}

#[pyfunction]
pub fn probabilities<'py>(
    py: Python<'py>,
    name: &str,
    values: Values,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    Ok(parameters::probabilities(name, (&values).into())?.into_pyarray(py))
}
