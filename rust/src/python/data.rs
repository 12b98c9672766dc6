//! NumPy arrays as the core's data, and as its outputs.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2, PyReadwriteArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::errors::explain;
use crate::data::{self, Block, Sink, Source, Strided, Table};
use crate::error::Result;

/// Borrows arrays that it keeps alive itself.
#[pyclass(frozen, module = "rhmm._core")]
pub struct Data {
    inner: data::Data<'static>,
    owners: Vec<Py<PyAny>>,
    layout: Py<PyAny>,
}

impl Data {
    /// The lifetime is that of `self.owners`. Nothing may leave this type with a longer one.
    fn keep<T: Element, D: ndarray::Dimension>(
        &mut self,
        array: &Bound<'_, numpy::PyArray<T, D>>,
    ) -> ndarray::ArrayView<'static, T, D> {
        self.owners.push(array.clone().into_any().unbind());
        // SAFETY: NumPy does not move or free the memory of an array that is referenced, and the
        // package passes only aligned arrays. Tracked borrows would take quadratic time on a list
        // of views of one array.
        unsafe { array.as_raw_array().deref_into_view() }
    }

    fn block(&mut self, array: &Bound<'_, PyAny>) -> PyResult<Block<'static>> {
        Ok(if let Ok(array) = array.cast::<PyArray2<f64>>() {
            Block::F64(self.keep(array).into())
        } else if let Ok(array) = array.cast::<PyArray2<f32>>() {
            Block::F32(self.keep(array).into())
        } else {
            Block::I64(self.keep(array.cast::<PyArray2<i64>>()?).into())
        })
    }

    fn set_table(&mut self, source: Source, arrays: &[Bound<'_, PyAny>]) -> PyResult<()> {
        let blocks = arrays.iter().map(|array| self.block(array)).collect::<PyResult<Vec<_>>>()?;
        self.inner.tables[source as usize] = Table::new(blocks);
        Ok(())
    }

    fn rows(&mut self, array: Option<&Bound<'_, PyArray2<f64>>>) -> Option<Strided<'static, f64>> {
        array.map(|array| self.keep(array).into())
    }

    fn copy(&self, py: Python<'_>) -> Self {
        let owners = self.owners.iter().map(|owner| owner.clone_ref(py)).collect();
        Self { inner: self.inner.clone(), owners, layout: self.layout.clone_ref(py) }
    }

    /// Runs `work` without the GIL.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&data::Data) -> Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(&self.inner)).map_err(|error| explain(error, self.layout.bind(py)))
    }
}

#[pymethods]
impl Data {
    #[new]
    fn new(
        layout: Py<PyAny>,
        ends: &Bound<'_, PyArray1<i64>>,
        obs: Vec<Bound<'_, PyAny>>,
        controls: Vec<Bound<'_, PyAny>>,
        history: Option<&Bound<'_, PyArray2<f64>>>,
        required_lags: usize,
    ) -> PyResult<Self> {
        let mut new = Self { inner: data::Data::default(), owners: Vec::with_capacity(4), layout };
        let ends = new
            .keep(ends)
            .to_slice()
            .ok_or_else(|| PyValueError::new_err("ends must be contiguous"))?;
        new.inner.ends = bytemuck::cast_slice(ends);
        new.set_table(Source::Obs, &obs)?;
        new.set_table(Source::Controls, &controls)?;
        (new.inner.history, new.inner.required_lags) = (new.rows(history), required_lags);
        Ok(new)
    }

    fn with_table(
        &self,
        py: Python<'_>,
        name: &str,
        blocks: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let source = Source::ALL.into_iter().find(|source| source.name() == name);
        let mut new = self.copy(py);
        new.set_table(
            source.ok_or_else(|| PyValueError::new_err(format!("no table {name}")))?,
            &blocks,
        )?;
        Ok(new)
    }

    fn with_starts(&self, log_probs: &Bound<'_, PyArray2<f64>>, resumed: bool) -> Self {
        let mut new = self.copy(log_probs.py());
        (new.inner.starts, new.inner.resumed) = (new.rows(Some(log_probs)), resumed);
        new
    }

    fn scales(&self, py: Python<'_>) -> PyResult<Vec<f64>> {
        self.run(py, |data| Ok(data::scales(data).0))
    }

    fn costly_gap(&self, py: Python<'_>, num_lags: usize) -> PyResult<Option<Gap>> {
        self.run(py, |data| {
            let controls: Vec<usize> = (0..data.table(Source::Controls).width()).collect();
            Ok(data::costly_gap(data, 0..data.table(Source::Obs).width(), num_lags, &controls)
                .map(gap))
        })
    }
}

pub type Gap = (usize, &'static str, usize, usize, usize, usize);

pub fn gap(gap: data::CostlyGap) -> Gap {
    (gap.sequence, gap.source.name(), gap.column, gap.lost, gap.observed, gap.num_others)
}

/// A C-ordered array for the core to fill, with one row on its first axis for each result.
pub type Output<'py> = Option<PyReadwriteArrayDyn<'py, f64>>;

pub fn rows<'a>(array: &'a mut PyReadwriteArrayDyn<'_, f64>) -> PyResult<Sink<'a>> {
    let width = array.shape()[1..].iter().product();
    Ok(Sink::new(array.as_slice_mut()?, width))
}

pub fn sink<'a>(output: &'a mut Output<'_>) -> PyResult<Option<Sink<'a>>> {
    output.as_mut().map(rows).transpose()
}
