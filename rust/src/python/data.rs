//! NumPy arrays as the core's data.

use numpy::prelude::*;
use numpy::{Element, IntoPyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::errors::explain;
use super::gaps::Edge;
use super::results::CostlyGap;
use crate::data::{self, Block, Design, Source, Strided, Table};
use crate::error::Result;
use crate::model;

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
    ) -> PyResult<ndarray::ArrayView<'static, T, D>> {
        if !array.is_aligned() {
            // Dask's workers hand each other arrays that begin at any byte.
            return self.keep(array.call_method0("copy")?.cast()?);
        }
        self.owners.push(array.clone().into_any().unbind());
        // SAFETY: NumPy does not move or free the memory of an array that is referenced, and it is
        // aligned. Tracked borrows would take quadratic time on a list of views of one array.
        Ok(unsafe { array.as_raw_array().deref_into_view() })
    }

    fn block(&mut self, array: &Bound<'_, PyAny>) -> PyResult<Block<'static>> {
        Ok(if let Ok(array) = array.cast::<PyArray2<f64>>() {
            Block::F64(self.keep(array)?.into())
        } else if let Ok(array) = array.cast::<PyArray2<f32>>() {
            Block::F32(self.keep(array)?.into())
        } else {
            Block::I64(self.keep(array.cast::<PyArray2<i64>>()?)?.into())
        })
    }

    fn set_table(&mut self, source: Source, arrays: &[Bound<'_, PyAny>]) -> PyResult<()> {
        let blocks = arrays.iter().map(|array| self.block(array)).collect::<PyResult<Vec<_>>>()?;
        let table = Table::new(blocks);
        require(
            table.suits(self.inner.ends),
            "blocks must have one width, and hold whole sequences",
        )?;
        self.inner.tables[source as usize] = table;
        Ok(())
    }

    /// An array with a row for each sequence.
    fn rows(&mut self, array: &Bound<'_, PyArray2<f64>>) -> PyResult<Strided<'static, f64>> {
        require(array.shape()[0] == self.num_sequences(), "each sequence needs a row")?;
        Ok(self.keep(array)?.into())
    }

    pub fn num_rows(&self) -> usize {
        self.inner.num_rows()
    }

    pub fn num_sequences(&self) -> usize {
        self.inner.ends.len()
    }

    /// For work on several at once, whose errors no one layout could explain.
    pub fn view(&self) -> data::Data<'_> {
        self.inner.clone()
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
        let ends = new.keep(ends)?.to_slice().unwrap_or_default();
        let rise = ends.first().is_some_and(|&first| first > 0) && ends.is_sorted_by(|a, b| a < b);
        require(rise, "ends must be contiguous, and rise from above 0")?;
        new.inner.ends = bytemuck::cast_slice(ends);
        new.set_table(Source::Obs, &obs)?;
        new.set_table(Source::Controls, &controls)?;
        new.inner.history = history.map(|rows| new.rows(rows)).transpose()?;
        new.inner.required_lags = required_lags;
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

    fn with_starts(&self, log_probs: &Bound<'_, PyArray2<f64>>, resumed: bool) -> PyResult<Self> {
        let mut new = self.copy(log_probs.py());
        (new.inner.starts, new.inner.resumed) = (Some(new.rows(log_probs)?), resumed);
        Ok(new)
    }

    fn with_past_controls(&self, rows: &Bound<'_, PyArray2<f64>>) -> PyResult<Self> {
        let mut new = self.copy(rows.py());
        new.inner.past_controls = Some(new.rows(rows)?);
        Ok(new)
    }

    fn with_edge(&self, py: Python<'_>, edge: Option<&Edge>) -> Self {
        let mut new = self.copy(py);
        new.inner.edge = edge.map(|edge| edge.0.clone());
        new
    }

    fn skipping_gaps(&self, py: Python<'_>) -> Self {
        let mut new = self.copy(py);
        new.inner.skips_gaps = true;
        new
    }

    fn scales(&self, py: Python<'_>) -> PyResult<Vec<f64>> {
        self.run(py, |data| Ok(data::scales(data).0))
    }

    fn scored_rows<'py>(
        &self,
        py: Python<'py>,
        num_lags: usize,
    ) -> PyResult<Bound<'py, PyArray1<bool>>> {
        Ok(self.run(py, |data| model::scored_rows(data, &whole(data, num_lags)))?.into_pyarray(py))
    }

    fn costly_gap(&self, py: Python<'_>, num_lags: usize) -> PyResult<Option<CostlyGap>> {
        self.run(py, |data| {
            let Design { outputs, controls, .. } = whole(data, num_lags);
            Ok(data::costly_gap(data, outputs, num_lags, &controls).map(CostlyGap::from))
        })
    }
}

/// The design that reads every column.
fn whole(data: &data::Data, num_lags: usize) -> Design {
    let controls = (0..data.table(Source::Controls).width()).collect();
    Design { outputs: 0..data.table(Source::Obs).width(), num_lags, controls, lags_controls: false }
}

fn require(is_sound: bool, expected: &'static str) -> PyResult<()> {
    is_sound.then_some(()).ok_or_else(|| PyValueError::new_err(expected))
}
