//! The EM driver and the search, for each place where a model and its data can live.

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use super::data::Data;
use super::hooks::{HookedProblem, RemoteEngine, Shared};
use super::model::Model;
use super::parts::flat;
use super::statistics::Statistics;
use crate::data::OutputScales;
use crate::error::Result;
use crate::learning::{self, Engine, Native, Problem, Run, Searchable, Settings};

/// The model, its statistics, its log-likelihood, the evolution, and whether it converged.
type Outcome = (Py<PyAny>, Py<PyAny>, f64, Vec<f64>, bool);

/// A problem whose models and statistics can be handed to Python.
trait Exported: Problem {
    fn model(&self, py: Python<'_>, model: &Self::Model) -> PyResult<Py<PyAny>>;
    fn statistics(&self, py: Python<'_>, statistics: Self::Statistics) -> PyResult<Py<PyAny>>;
}

impl<E: Engine> Exported for Native<'_, E> {
    fn model(&self, py: Python<'_>, model: &Self::Model) -> PyResult<Py<PyAny>> {
        Ok(Py::new(py, Model(model.clone()))?.into_any())
    }

    fn statistics(&self, py: Python<'_>, inner: Self::Statistics) -> PyResult<Py<PyAny>> {
        Ok(Py::new(py, Statistics { inner, scales: self.scales.clone() })?.into_any())
    }
}

impl Exported for HookedProblem {
    fn model(&self, py: Python<'_>, model: &Shared) -> PyResult<Py<PyAny>> {
        Ok(model.clone_ref(py))
    }

    fn statistics(&self, _py: Python<'_>, statistics: Py<PyAny>) -> PyResult<Py<PyAny>> {
        Ok(statistics)
    }
}

/// What a search works from, and how many starts it tries.
#[pyclass(frozen, module = "rhmm._core")]
pub struct Features {
    inner: learning::Features,
    known: Vec<i64>,
    include_guess: bool,
    num_starts: Option<usize>,
    seed: u64,
}

#[pymethods]
impl Features {
    #[new]
    fn new(
        data: &Bound<'_, Data>,
        num_lags: usize,
        is_discrete: Vec<bool>,
        known: PyReadonlyArrayDyn<i64>,
        include_guess: bool,
        num_starts: Option<usize>,
        seed: u64,
    ) -> PyResult<Self> {
        let inner = data
            .get()
            .run(data.py(), |data| Ok(learning::Features::new(data, num_lags, &is_discrete)))?;
        Ok(Self { inner, known: flat(&known), include_guess, num_starts, seed })
    }
}

/// How to iterate, and whom to tell.
#[pyclass(frozen, module = "rhmm._core")]
pub struct Fitting {
    settings: Settings,
    /// Gets the iteration, the model and the objective.
    callback: Option<Py<PyAny>>,
    /// Gets the stage, the iteration and the objective, a few times a second.
    progress: Option<Py<PyAny>>,
}

impl Fitting {
    fn drive<P: Exported>(&self, problem: &P, mut run: Run<P>) -> Result<Outcome> {
        let mut report = self.reporter();
        run.advance(problem, self.settings, &mut |run| {
            let iteration = run.evolution.len() - 1;
            if let Some(callback) = &self.callback {
                Python::attach(|py| {
                    callback
                        .call1(py, (iteration, problem.model(py, &run.model)?, run.objective()))
                        .map(drop)
                })?;
            }
            report("EM", iteration, run.objective())
        })?;
        Ok(Python::attach(|py| -> PyResult<Outcome> {
            let (model, statistics) =
                (problem.model(py, &run.model)?, problem.statistics(py, run.statistics)?);
            Ok((model, statistics, run.log_likelihood, run.evolution, run.converged))
        })?)
    }

    fn reporter(&self) -> impl FnMut(&str, usize, f64) -> Result<()> {
        let mut latest = std::time::Instant::now();
        move |stage, count, objective| {
            if let Some(progress) =
                self.progress.as_ref().filter(|_| latest.elapsed().as_millis() >= 100)
            {
                latest = std::time::Instant::now();
                Python::attach(|py| progress.call1(py, (stage, count, objective)).map(drop))?;
            }
            Ok(())
        }
    }

    fn search_and_drive<P: Exported + Searchable>(
        &self,
        problem: &P,
        guess: &P::Model,
        features: Option<&Features>,
    ) -> Result<Outcome> {
        let Some(Features { inner, known, include_guess, num_starts, seed }) = features else {
            return self.drive(problem, Run::new(problem, guess.clone())?);
        };
        let (mut report, mut rounds) = (self.reporter(), 1..);
        let progress = &mut |objective| report("search", rounds.next().unwrap_or(0), objective);
        let best = learning::search(
            problem,
            inner,
            include_guess.then_some(guess),
            known,
            *num_starts,
            *seed,
            progress,
        )?;
        // Running the winner again gives the evolution, callback and cap their usual meaning.
        self.drive(problem, Run::new(problem, best)?)
    }
}

#[pymethods]
impl Fitting {
    #[new]
    fn new(
        tolerance: Option<f64>,
        max_iterations: usize,
        accelerate: bool,
        callback: Option<Py<PyAny>>,
        progress: Option<Py<PyAny>>,
    ) -> Self {
        Self {
            settings: Settings { tolerance, max_iterations, accelerate, resumable: false },
            callback,
            progress,
        }
    }

    fn native(
        &self,
        py: Python<'_>,
        guess: &Model,
        data: &Data,
        features: Option<&Features>,
    ) -> PyResult<Outcome> {
        data.run(py, |data| {
            let problem =
                Native { engine: data, template: &guess.0, scales: crate::data::scales(data) };
            self.search_and_drive(&problem, &guess.0, features)
        })
    }

    fn remote(
        &self,
        py: Python<'_>,
        guess: &Model,
        expect: Py<PyAny>,
        score: Py<PyAny>,
        scales: Vec<f64>,
    ) -> PyResult<Outcome> {
        let problem = Native {
            engine: &RemoteEngine(expect, score),
            template: &guess.0,
            scales: OutputScales(scales),
        };
        Ok(py.detach(|| self.drive(&problem, Run::new(&problem, guess.0.clone())?))?)
    }

    fn hooked(
        &self,
        guess: Py<PyAny>,
        hooks: Py<PyAny>,
        num_states: usize,
        features: Option<&Features>,
    ) -> PyResult<Outcome> {
        Ok(self.search_and_drive(
            &HookedProblem { hooks, num_states },
            &Shared::new(guess),
            features,
        )?)
    }
}
