//! Expectation-maximisation, plain or with SQUAREM's leaps.

use super::{Evaluation, Problem};
use crate::error::{Error, Result};
use crate::parallel;

/// A fall of the objective by less than this share is rounding.
const ROUNDING: f64 = 1e-13;
const MAX_HALVINGS: usize = 8;

#[derive(Clone, Copy)]
pub struct Settings {
    /// A smaller gain is convergence.
    pub tolerance: Option<f64>,
    /// Counted from the start of the run.
    pub max_iterations: usize,
    pub accelerate: bool,
    /// Whether the run may be carried on, and so needs the statistics of its last model.
    pub resumable: bool,
}

pub struct Run<P: Problem> {
    pub model: P::Model,
    pub log_likelihood: f64,
    /// The objective of each model so far.
    pub evolution: Vec<f64>,
    pub converged: bool,
    /// Of `model` or, at the end of a run that is not resumable, of the one before.
    pub statistics: P::Statistics,
    /// The model from which one plain step led to `model`.
    previous: Option<P::Model>,
    /// The longest leap to try.
    reach: f64,
}

type Step<P> = (<P as Problem>::Model, Evaluation<<P as Problem>::Statistics>);

fn objective_of<S>(evaluation: &Evaluation<S>) -> f64 {
    evaluation.log_likelihood + evaluation.log_prior
}

/// None if the failure is the model's own, so that another model may do better.
pub(super) fn unless_diverged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Diverged(_) | Error::Impossible { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl<P: Problem> Run<P> {
    pub fn new(problem: &P, model: P::Model) -> Result<Self> {
        let evaluation = problem.evaluate(&model, true)?;
        Ok(Self {
            model,
            log_likelihood: evaluation.log_likelihood,
            evolution: vec![objective_of(&evaluation)],
            converged: false,
            statistics: evaluation.statistics.expect("they were wanted"),
            previous: None,
            reach: 4.0,
        })
    }

    pub fn objective(&self) -> f64 {
        self.evolution[self.evolution.len() - 1]
    }

    /// Iterates until `settings` says stop, and shows `observe` each new model.
    pub fn advance(
        &mut self,
        problem: &P,
        settings: Settings,
        observe: &mut dyn FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        self.converged = self.has_settled(settings);
        while !self.converged && self.evolution.len() <= settings.max_iterations {
            parallel::checkpoint()?;
            let wanted = settings.resumable || self.evolution.len() < settings.max_iterations;
            let next = problem.maximize(&self.model, &self.statistics)?;
            let leap = if settings.accelerate { self.leap(problem, &next, wanted)? } else { None };
            let is_plain = leap.is_none();
            let step = if is_plain { self.uphill(problem, next, wanted)? } else { leap };
            match step {
                Some((model, evaluation)) => {
                    let before = std::mem::replace(&mut self.model, model);
                    self.previous = is_plain.then_some(before);
                    self.log_likelihood = evaluation.log_likelihood;
                    self.evolution.push(objective_of(&evaluation));
                    evaluation
                        .statistics
                        .into_iter()
                        .for_each(|statistics| self.statistics = statistics);
                }
                None => self.evolution.push(self.objective()),
            }
            self.converged = self.has_settled(settings);
            observe(self)?;
        }
        Ok(())
    }

    /// A small plain step may precede a long leap, so acceleration waits for two small gains.
    fn has_settled(&self, settings: Settings) -> bool {
        let needed = 1 + usize::from(settings.accelerate);
        let gains =
            self.evolution.windows(2).rev().take(needed).map(|pair| (pair[1] - pair[0]).abs());
        settings
            .tolerance
            .is_some_and(|tolerance| gains.filter(|&gain| gain < tolerance).count() == needed)
    }

    /// Leaps, and takes one plain step from there. None if that is no gain.
    fn leap(&mut self, problem: &P, next: &P::Model, wanted: bool) -> Result<Option<Step<P>>> {
        let path = self.previous.as_ref().map(|previous| [previous, &self.model, next]);
        let Some((beyond, length)) = path.and_then(|path| problem.extrapolate(path, self.reach))
        else {
            return Ok(None);
        };
        let land = || {
            let statistics = problem.evaluate(&beyond, true)?.statistics.expect("they were wanted");
            let model = problem.maximize(&beyond, &statistics)?;
            let evaluation = problem.evaluate(&model, wanted)?;
            Ok((model, evaluation))
        };
        let step = unless_diverged(land())?
            .filter(|(_, evaluation)| objective_of(evaluation) >= self.objective());
        self.reach =
            if step.is_some() { self.reach.max(4.0 * length) } else { (length / 4.0).max(2.0) };
        Ok(step)
    }

    /// Halves a step until it is no loss. None if the model had better stay as it is.
    fn uphill(&self, problem: &P, mut next: P::Model, wanted: bool) -> Result<Option<Step<P>>> {
        for _ in 0..MAX_HALVINGS {
            let evaluation = problem.evaluate(&next, wanted)?;
            let gain = objective_of(&evaluation) - self.objective();
            if gain >= -ROUNDING * self.objective().abs() {
                return Ok(Some((next, evaluation)));
            }
            match problem.halfway(&self.model, &next) {
                Some(shorter) => next = shorter,
                None => return Ok(Some((next, evaluation))),
            }
        }
        Ok(None)
    }
}
