//! Expectation-maximisation, plain or with SQUAREM's extrapolation.

use super::{Evaluation, Problem};
use crate::error::{Error, Result};
use crate::parallel;

/// A fall of the objective by less than this share is rounding.
const ROUNDING: f64 = 1e-13;
/// A step that loses less than this share, and that no halving mends, began at a maximum. Sums over
/// data with a large offset are that noisy.
const NOISE: f64 = 1e-9;
const MAX_HALVINGS: usize = 8;
/// Approximate EM has stopped gaining once so many steps in a row end below its best model.
const PATIENCE: usize = 4;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Climbing,
    /// At a maximum, to within the tolerance.
    Converged,
    /// The M-step points downhill, however much it is shortened.
    Stalled,
}

pub struct Run<P: Problem> {
    pub model: P::Model,
    pub log_likelihood: f64,
    /// The objective of each model so far.
    pub evolution: Vec<f64>,
    pub status: Status,
    /// Of `model` or, at the end of a run that is not resumable, of the one before.
    pub statistics: P::Statistics,
    /// The model from which one plain step led to `model`.
    previous: Option<P::Model>,
    /// The longest extrapolation to try.
    reach: f64,
    /// What the latest step lost before it was halved, beyond noise.
    setback: f64,
    detour: Option<Detour<P>>,
}

/// Where approximate EM has gone since its best model, and in how many steps.
struct Detour<P: Problem> {
    model: P::Model,
    statistics: P::Statistics,
    num_steps: usize,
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
            status: Status::Climbing,
            statistics: evaluation.statistics.expect("they were wanted"),
            previous: None,
            reach: 4.0,
            setback: 0.0,
            detour: None,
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
        if self.status != Status::Stalled {
            self.status = self.judge(settings, true);
        }
        while self.status == Status::Climbing && self.evolution.len() <= settings.max_iterations {
            parallel::checkpoint()?;
            let wanted = settings.resumable || self.evolution.len() < settings.max_iterations;
            let next = match &self.detour {
                Some(detour) => problem.maximize(&detour.model, &detour.statistics)?,
                None => problem.maximize(&self.model, &self.statistics)?,
            };
            let is_direct = self.detour.is_none();
            self.setback = 0.0;
            let beyond = if settings.accelerate && is_direct {
                self.extrapolated(problem, &next, wanted)?
            } else {
                None
            };
            let is_plain = beyond.is_none();
            let step = if is_plain { self.uphill(problem, next, wanted)? } else { beyond };
            let has_moved = step.is_some();
            match step {
                Some((model, evaluation)) => {
                    let before = std::mem::replace(&mut self.model, model);
                    self.previous = (is_plain && is_direct).then_some(before);
                    self.log_likelihood = evaluation.log_likelihood;
                    self.evolution.push(objective_of(&evaluation));
                    evaluation
                        .statistics
                        .into_iter()
                        .for_each(|statistics| self.statistics = statistics);
                }
                None => self.evolution.push(self.objective()),
            }
            self.status = self.judge(settings, has_moved);
            observe(self)?;
        }
        Ok(())
    }

    fn judge(&self, settings: Settings, has_moved: bool) -> Status {
        let Some(tolerance) = settings.tolerance else { return Status::Climbing };
        if self.detour.as_ref().is_some_and(|detour| detour.num_steps < PATIENCE) {
            return Status::Climbing;
        }
        // A gain that is small only because the step had to be cut says nothing of a maximum.
        if self.setback > tolerance {
            return if has_moved { Status::Climbing } else { Status::Stalled };
        }
        // A small plain step may precede a long extrapolation, so acceleration waits for two.
        let needed = 1 + usize::from(settings.accelerate);
        let gains =
            self.evolution.windows(2).rev().take(needed).map(|pair| (pair[1] - pair[0]).abs());
        let has_settled = gains.filter(|&gain| gain < tolerance).count() == needed;
        if has_settled { Status::Converged } else { Status::Climbing }
    }

    /// Extrapolates, and takes one plain step from there. None if that is no gain.
    fn extrapolated(
        &mut self,
        problem: &P,
        next: &P::Model,
        wanted: bool,
    ) -> Result<Option<Step<P>>> {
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

    /// Takes a step of approximate EM. One that loses is followed up, but is not the run's model.
    fn onward(&mut self, problem: &P, model: P::Model) -> Result<Option<Step<P>>> {
        let num_steps = self.detour.take().map_or(1, |detour| detour.num_steps + 1);
        let evaluation = problem.evaluate(&model, true)?;
        if objective_of(&evaluation) - self.objective() >= -ROUNDING * self.objective().abs() {
            return Ok(Some((model, evaluation)));
        }
        self.detour =
            evaluation.statistics.map(|statistics| Detour { model, statistics, num_steps });
        Ok(None)
    }

    /// Halves a step until it is no loss. None if the model had better stay as it is.
    fn uphill(&mut self, problem: &P, mut next: P::Model, wanted: bool) -> Result<Option<Step<P>>> {
        if problem.is_approximate(&self.statistics) {
            return self.onward(problem, next);
        }
        for halvings in 0..MAX_HALVINGS {
            let evaluation = problem.evaluate(&next, wanted)?;
            let gain = objective_of(&evaluation) - self.objective();
            if gain >= -ROUNDING * self.objective().abs() {
                return Ok(Some((next, evaluation)));
            }
            match problem.halfway(&self.model, &next) {
                Some(shorter) => next = shorter,
                None => return Ok(Some((next, evaluation))),
            }
            if halvings == 0 && (gain.is_nan() || -gain > NOISE * (1.0 + self.objective().abs())) {
                self.setback = if gain.is_nan() { f64::INFINITY } else { -gain };
            }
        }
        Ok(None)
    }
}
