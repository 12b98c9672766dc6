//! The search, on data that the Python package cuts into samples and passes over.

use std::ops::Range;

use ndarray::Array2;
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use super::arrays::flat;
use super::data::Data;
use super::hooks::{Exported, HookedProblem};
use super::model::Model;
use crate::error::Result;
use crate::learning::search::{
    self, Corpus, Extent, Features, Noise, Optimum, Request, Rows, Stage,
};
use crate::learning::{Engine, Native};
use crate::model::Surprise;

/// Some rows, as features and as the model reads them.
#[pyclass(frozen, module = "rhmm._core")]
pub struct Sample {
    features: Features,
    known: Vec<i64>,
    /// The `Data` of a built-in model, or the hooks of any other.
    problem: Py<PyAny>,
}

#[pymethods]
impl Sample {
    #[new]
    fn new(
        problem: Py<PyAny>,
        features: &Bound<'_, Data>,
        num_lags: usize,
        is_discrete: Vec<bool>,
        is_coupled: bool,
        is_shared: bool,
        known: PyReadonlyArrayDyn<i64>,
    ) -> PyResult<Self> {
        let noise = Noise { is_discrete, is_coupled, is_shared };
        let features =
            features.get().run(features.py(), |data| Features::new(data, num_lags, noise))?;
        Ok(Self { features, known: flat(&known), problem })
    }
}

impl Sample {
    fn of<'a, P>(&'a self, problem: &'a P) -> search::Sample<'a, P> {
        search::Sample { problem, features: &self.features, known: &self.known }
    }
}

/// A problem that can be posed on a sample of its rows.
pub trait Sampled: Exported {
    fn search(
        &self,
        sample: &Sample,
        request: &Request<Self::Model>,
        incumbent: Option<&Self::Model>,
        seed: u64,
    ) -> Result<Vec<Optimum<Self::Model>>>;
}

impl<E: Engine> Sampled for Native<'_, E> {
    fn search(
        &self,
        sample: &Sample,
        request: &Request<Self::Model>,
        incumbent: Option<&Self::Model>,
        seed: u64,
    ) -> Result<Vec<Optimum<Self::Model>>> {
        let Self { template, scales, least, .. } = self;
        Ok(Python::attach(|py| {
            sample.problem.cast_bound::<Data>(py)?.get().run(py, |engine| {
                let problem = Native { engine, template, scales: scales.clone(), least: *least };
                sample.of(&problem).search(request, incumbent, seed)
            })
        })?)
    }
}

impl Sampled for HookedProblem {
    fn search(
        &self,
        sample: &Sample,
        request: &Request<Self::Model>,
        incumbent: Option<&Self::Model>,
        seed: u64,
    ) -> Result<Vec<Optimum<Self::Model>>> {
        let hooks = Python::attach(|py| sample.problem.clone_ref(py));
        let problem = Self { hooks, num_states: request.num_states, least: self.least };
        sample.of(&problem).search(request, incumbent, seed)
    }
}

/// What to search for, and in which data.
#[pyclass(frozen, module = "rhmm._core")]
pub struct Search {
    corpus: Py<PyAny>,
    extent: Extent,
    num_completions: usize,
    known: Py<PyArray1<i64>>,
    num_states: usize,
    allowed: Option<Array2<bool>>,
    has_guess: bool,
    neighbour: Option<Py<PyAny>>,
    restarts: Option<usize>,
    seed: u64,
}

#[pymethods]
impl Search {
    #[new]
    fn new(
        corpus: Bound<'_, PyAny>,
        num_states: usize,
        allowed: Option<PyReadonlyArray2<bool>>,
        has_guess: bool,
        neighbour: Option<Py<PyAny>>,
        restarts: Option<usize>,
        seed: u64,
    ) -> PyResult<Self> {
        let size = |name: &str| corpus.getattr(name)?.extract::<usize>();
        let extent = Extent {
            num_rows: size("num_rows")?,
            num_sequences: size("num_sequences")?,
            num_columns: size("num_columns")?,
            num_joint: size("num_joint")?,
        };
        let num_completions = size("num_completions")?;
        let known = corpus.getattr("known")?.extract()?;
        let (corpus, allowed) = (corpus.unbind(), allowed.map(|mask| mask.to_owned_array()));
        Ok(Self {
            corpus,
            extent,
            num_completions,
            known,
            num_states,
            allowed,
            has_guess,
            neighbour,
            restarts,
            seed,
        })
    }
}

impl Search {
    pub fn least_probability(&self) -> f64 {
        search::least_probability(self.extent.num_rows)
    }

    /// The distinct maxima, best first. `template` is the guess, if there is one.
    pub fn run<P: Sampled>(
        &self,
        problem: &P,
        template: &P::Model,
        report: &(dyn Fn(Stage, Option<f64>) -> Result<()> + Sync),
    ) -> Result<Vec<Optimum<P::Model>>> {
        let import = |model: &Py<PyAny>| Python::attach(|py| P::import(model.bind(py)));
        let neighbour = self.neighbour.as_ref().map(import).transpose()?;
        let request = Request {
            num_states: self.num_states,
            guess: self.has_guess.then_some(template),
            neighbour: neighbour.as_ref(),
            allowed: self.allowed.as_ref(),
            restarts: self.restarts,
            seed: self.seed,
            report,
        };
        search::search(problem, &(self, problem), &request)
    }
}

impl<P: Sampled> Corpus<P::Model> for (&Search, &P) {
    fn extent(&self) -> Extent {
        self.0.extent
    }

    fn num_completions(&self) -> usize {
        self.0.num_completions
    }

    fn with_known<T>(&self, read: impl FnOnce(&[i64]) -> T) -> Result<T> {
        Ok(Python::attach(|py| -> PyResult<T> {
            Ok(read(self.0.known.bind(py).readonly().as_slice()?))
        })?)
    }

    fn search(
        &self,
        rows: Rows,
        request: &Request<P::Model>,
        incumbent: Option<&P::Model>,
        seed: u64,
    ) -> Result<Vec<Optimum<P::Model>>> {
        let bounds = |stretches: Vec<Range<usize>>| {
            Some(stretches.into_iter().map(|rows| [rows.start, rows.end]).collect::<Vec<_>>())
        };
        let (bounds, widen) = match rows {
            Rows::All => (None, true),
            Rows::Stretches(stretches) => (bounds(stretches), false),
            Rows::Sequences(stretches) => (bounds(stretches), true),
        };
        let sample: Py<Sample> = Python::attach(|py| -> PyResult<_> {
            let drawer = incumbent.filter(|_| self.0.num_completions > 0);
            let arguments =
                (bounds, widen, drawer.map(|own| self.1.model(py, own)).transpose()?, seed);
            Ok(self.0.corpus.bind(py).call_method1("sample", arguments)?.extract()?)
        })?;
        self.1.search(sample.get(), request, incumbent, seed)
    }

    fn surprises(&self, model: &P::Model, count: usize) -> Result<Vec<Surprise>> {
        let found: Vec<Scored> = Python::attach(|py| {
            let model = self.1.model(py, model)?;
            self.0.corpus.bind(py).call_method1("surprises", (model, count))?.extract()
        })?;
        Ok(found
            .into_iter()
            .map(|(start, end, score)| Surprise { rows: start..end, score })
            .collect())
    }
}

/// A stretch's first row, its end and its score, as plain numbers that travel between workers.
type Scored = (usize, usize, f64);

#[pyfunction]
pub fn density_sums(py: Python<'_>, model: &Model, data: &Data) -> PyResult<Vec<[f64; 3]>> {
    data.run(py, |data| model.0.density_sums(data))
}

#[pyfunction]
pub fn surprises(
    py: Python<'_>,
    model: &Model,
    data: &Data,
    sums: Vec<[f64; 3]>,
    count: usize,
) -> PyResult<Vec<Scored>> {
    let found = data.run(py, |data| model.0.surprises(data, &sums, count))?;
    Ok(found.into_iter().map(|Surprise { rows, score }| (rows.start, rows.end, score)).collect())
}

#[pyfunction]
pub fn diverging_origins(py: Python<'_>, model: &Model, data: &Data) -> PyResult<Vec<usize>> {
    data.run(py, |data| model.0.diverging_origins(data))
}

#[pyfunction]
pub fn floored(model: &Model, least: f64) -> PyResult<Model> {
    Ok(Model(model.0.floored(least)?))
}
