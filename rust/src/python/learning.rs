//! The EM driver, for each place where a model and its data can live.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use super::data::Data;
use super::hooks::{HookedProblem, RemoteEngine, Shared};
use super::model::Model;
use super::search::{Sampled, Search};
use crate::data::OutputScales;
use crate::error::Result;
use crate::learning::search::{Stage, summarize};
use crate::learning::{Native, Run, Settings, Status};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// How a fit ended.
#[pyclass(frozen, get_all, module = "rhmm._core")]
pub struct Fitted {
    model: Py<PyAny>,
    /// Of the last E-step.
    statistics: Py<PyAny>,
    log_likelihood: f64,
    evolution: Vec<f64>,
    converged: bool,
    stalled: bool,
    /// The objective of each maximum that the search met, and how often.
    optima: Vec<(f64, usize)>,
    /// The states whose transition slopes diverge.
    diverging: Vec<usize>,
}

/// Tells a Python function of the stage, the step and the best objective, a few times a second.
pub struct Reporter<'a> {
    progress: Option<&'a Py<PyAny>>,
    latest: Instant,
    steps: usize,
    /// On a sample, and on all the rows.
    best: [Option<f64>; 2],
}

impl<'a> Reporter<'a> {
    fn new(progress: Option<&'a Py<PyAny>>) -> Mutex<Self> {
        Mutex::new(Self { progress, latest: Instant::now(), steps: 0, best: [None; 2] })
    }

    /// For work of one stage: takes the step and the objective, from any thread.
    pub fn shared(
        progress: Option<&'a Py<PyAny>>,
        stage: &'a str,
    ) -> impl Fn(usize, f64) -> Result<()> + Sync + 'a {
        let reporter = Self::new(progress);
        move |step, objective| {
            let mut reporter = reporter.lock().unwrap_or_else(PoisonError::into_inner);
            reporter.tell(stage, step, Some(objective))
        }
    }

    fn tell(&mut self, stage: &str, step: usize, objective: Option<f64>) -> Result<()> {
        if let Some(progress) = self.progress.filter(|_| self.latest.elapsed() >= REPORT_INTERVAL) {
            self.latest = Instant::now();
            Python::attach(|py| progress.call1(py, (stage, step, objective)).map(drop))?;
        }
        Ok(())
    }

    fn tell_of_search(&mut self, stage: Stage, objective: Option<f64>) -> Result<()> {
        let best = &mut self.best[usize::from(stage == Stage::AllRows)];
        *best = objective.into_iter().chain(*best).reduce(f64::max);
        self.steps += 1;
        self.tell(stage.name(), self.steps, self.best[1].or(self.best[0]))
    }
}

/// How to iterate, and whom to tell.
#[pyclass(frozen, module = "rhmm._core")]
pub struct Fitting {
    settings: Settings,
    /// Gets the iteration, the model and the objective.
    callback: Option<Py<PyAny>>,
    progress: Option<Py<PyAny>>,
    /// Finds where to start. Without it, EM is plain and starts from the guess.
    search: Option<Py<Search>>,
}

impl Fitting {
    fn least_probability(&self) -> Option<f64> {
        self.search.as_ref().map(|search| search.get().least_probability())
    }

    fn drive<P: Sampled>(&self, problem: &P, guess: &P::Model) -> Result<Fitted> {
        let reporter = Reporter::new(self.progress.as_ref());
        let lock = || reporter.lock().unwrap_or_else(PoisonError::into_inner);
        let guess = problem.floored(guess.clone())?;
        let report = |stage, objective| lock().tell_of_search(stage, objective);
        let found = self.search.as_ref().map(|search| search.get().run(problem, &guess, &report));
        let optima = found.transpose()?.unwrap_or_default();

        let mut run = Run::new(problem, optima.first().map_or(guess, |best| best.model.clone()))?;
        run.advance(problem, self.settings, &mut |run| {
            let iteration = run.evolution.len() - 1;
            if let Some(callback) = &self.callback {
                Python::attach(|py| {
                    let model = problem.model(py, &run.model)?;
                    callback.call1(py, (iteration, model, run.objective())).map(drop)
                })?;
            }
            lock().tell("EM", iteration, Some(run.objective()))
        })?;
        Ok(Python::attach(|py| -> PyResult<Fitted> {
            Ok(Fitted {
                optima: summarize(&optima, run.objective()),
                diverging: optima.first().map_or(Vec::new(), |best| best.flaws.diverging.clone()),
                model: problem.model(py, &run.model)?,
                statistics: problem.statistics(py, run.statistics)?,
                log_likelihood: run.log_likelihood,
                evolution: run.evolution,
                converged: run.status == Status::Converged,
                stalled: run.status == Status::Stalled,
            })
        })?)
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
        search: Option<Py<Search>>,
    ) -> Self {
        let settings = Settings { tolerance, max_iterations, accelerate, resumable: false };
        Self { settings, callback, progress, search }
    }

    fn native(&self, py: Python<'_>, guess: &Model, data: &Data) -> PyResult<Fitted> {
        data.run(py, |engine| {
            let (scales, least) = (crate::data::scales(engine), self.least_probability());
            self.drive(&Native { engine, template: &guess.0, scales, least }, &guess.0)
        })
    }

    fn remote(
        &self,
        py: Python<'_>,
        guess: &Model,
        expect: Py<PyAny>,
        score: Py<PyAny>,
        scales: Vec<f64>,
    ) -> PyResult<Fitted> {
        let problem = Native {
            engine: &RemoteEngine(expect, score),
            template: &guess.0,
            scales: OutputScales(scales),
            least: self.least_probability(),
        };
        Ok(py.detach(|| self.drive(&problem, &guess.0))?)
    }

    fn hooked(
        &self,
        py: Python<'_>,
        guess: Py<PyAny>,
        hooks: Py<PyAny>,
        num_states: usize,
    ) -> PyResult<Fitted> {
        let problem = HookedProblem { hooks, num_states, least: self.least_probability() };
        Ok(py.detach(|| self.drive(&problem, &Shared::new(guess)))?)
    }
}
