//! NumPy arrays on their way in, and new ones for the core to fill.

use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyReadonlyArrayDyn, PyReadwriteArrayDyn};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;

use crate::data::Sink;
use crate::memory;

/// Zeroing up to so many numbers costs less than a call through Python for an empty array.
const MOST_ZEROED: f64 = 2048.0;

pub fn flat<T: Element + Copy>(array: &PyReadonlyArrayDyn<'_, T>) -> Vec<T> {
    let view = array.as_array();
    view.as_slice().map_or_else(|| view.iter().copied().collect(), <[T]>::to_vec)
}

/// A C-ordered array of 64-bit numbers, or nothing if it is not wanted.
pub struct Output<'py, T: Element = f64>(Option<PyReadwriteArrayDyn<'py, T>>);

impl<'py, T: Element + bytemuck::Pod> Output<'py, T> {
    pub fn new(py: Python<'py>, shape: &[usize]) -> PyResult<Self> {
        static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let len: f64 = shape.iter().map(|&size| size as f64).product();
        if len <= MOST_ZEROED && len > 0.0 {
            return Ok(Self(Some(PyArrayDyn::zeros(py, shape, false).readwrite())));
        }
        memory::require(len * size_of::<T>() as f64, "the result")?;
        let array = EMPTY
            .import(py, "numpy", "empty")?
            .call1((PyTuple::new(py, shape)?, T::get_dtype(py)))?;
        Ok(Self(Some(array.cast_into::<PyArrayDyn<T>>()?.readwrite())))
    }

    pub fn when(is_wanted: bool, py: Python<'py>, shape: &[usize]) -> PyResult<Self> {
        if is_wanted { Self::new(py, shape) } else { Ok(Self(None)) }
    }

    pub fn values(&mut self) -> &mut [T] {
        self.0.as_mut().map_or(&mut [], |array| array.as_slice_mut().expect("C-ordered"))
    }

    /// With a row for each entry of the first axis.
    pub fn rows(&mut self) -> Sink<'_> {
        let width = self.0.as_ref().map_or(0, |array| array.shape()[1..].iter().product());
        Sink::new(self.values(), width)
    }

    pub fn sink(&mut self) -> Option<Sink<'_>> {
        self.0.is_some().then(|| self.rows())
    }

    pub fn finish(self) -> Option<Py<PyAny>> {
        self.0.map(|array| array.as_any().clone().unbind())
    }
}
