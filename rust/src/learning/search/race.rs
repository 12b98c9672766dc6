//! Runs of EM that compete: the losers are dropped early, and the maxima reached are counted.

use std::cmp::Ordering;
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::learning::em::unless_diverged;
use crate::learning::{Flaws, Problem, Run, Searchable, Settings, Status};
use crate::parallel;

/// For each round: one in how many starts is still in it, and the iteration that it ends at.
pub const ROUNDS: [(usize, usize); 3] = [(1, 6), (2, 16), (5, 60)];
/// A run is given up if it would need more iterations than this, at its pace, to reach its rival.
const HOPELESS: f64 = 30.0;
/// Objectives closer than this many tolerances are the same maximum.
pub const SAME: f64 = 30.0;
/// Where two maxima are this close, there tend to be more.
const CLOSE: f64 = 10.0;
/// Slopes are followed to this share of the tolerance, which is as far as the last run of a fit
/// goes, and looked at so many times on the way.
const VETTING_TOLERANCE: f64 = 5e-5;
const VETTING_CHECKS: usize = 20;

pub struct Candidate<P: Problem> {
    pub run: Run<P>,
    pub flaws: Flaws,
    /// Whether its slopes were followed far enough to tell if they diverge.
    is_vetted: bool,
}

impl<P: Problem> Candidate<P> {
    pub fn objective(&self) -> f64 {
        self.run.objective()
    }

    pub fn num_flaws(&self) -> [usize; 2] {
        [self.flaws.collapsed.len(), self.flaws.diverging.len()]
    }

    /// The better one is less. A flaw is worse than any loss of likelihood.
    pub fn order(&self, other: &Self) -> Ordering {
        self.num_flaws()
            .cmp(&other.num_flaws())
            .then(other.objective().total_cmp(&self.objective()))
    }
}

/// Iterates until a maximum is reached, or until `rival` is out of reach.
pub fn chase<P: Problem>(
    problem: &P,
    run: &mut Run<P>,
    tolerance: f64,
    max_iterations: usize,
    rival: f64,
) -> Result<()> {
    for max_iterations in run.evolution.len()..=max_iterations {
        let pace = run.evolution.iter().nth_back(3).map(|before| (run.objective() - before) / 3.0);
        if pace.is_some_and(|pace| run.objective() + HOPELESS * pace < rival - SAME * tolerance) {
            break;
        }
        let tolerance = Some(tolerance);
        let settings = Settings { tolerance, max_iterations, accelerate: true, resumable: true };
        run.advance(problem, settings, &mut |_| Ok(()))?;
        if run.status != Status::Climbing {
            break;
        }
    }
    Ok(())
}

pub struct Race<'a, P: Searchable> {
    pub problem: &'a P,
    /// A smaller gain ends a run.
    pub tolerance: f64,
    /// Whether the runs share the threads, and not the rows of each run.
    pub side_by_side: bool,
    pub report: &'a (dyn Fn(f64) -> Result<()> + Sync),
    /// The candidates that have finished, best first.
    pub finishers: Vec<Candidate<P>>,
}

impl<P: Searchable> Race<'_, P> {
    pub fn best(&self) -> &Candidate<P> {
        &self.finishers[0]
    }

    pub fn run(&self, mut run: Run<P>, max_iterations: usize, rival: f64) -> Result<Candidate<P>> {
        chase(self.problem, &mut run, self.tolerance, max_iterations, rival)?;
        (self.report)(run.objective())?;
        Ok(Candidate {
            flaws: self.problem.flaws(&run.model, &run.statistics)?,
            run,
            is_vetted: false,
        })
    }

    /// The objective that a run must be able to reach. A flawed leader is no bar to others.
    pub fn bar(&self) -> f64 {
        let sound = self.finishers.first().filter(|best| best.num_flaws() == [0, 0]);
        sound.map_or(f64::MIN, Candidate::objective)
    }

    /// The candidates that did not diverge, best first. If all did, the first one's error.
    pub fn gather(
        &self,
        count: usize,
        make: impl Fn(usize) -> Result<Candidate<P>> + Sync,
    ) -> Result<Vec<Candidate<P>>> {
        let keep_diverged = |index| match make(index) {
            Err(error @ (Error::Diverged(_) | Error::Impossible { .. })) => Ok(Err(error)),
            other => other.map(Ok),
        };
        let mut outcomes = parallel::map(count, P::PARALLEL && self.side_by_side, keep_diverged)?;
        if outcomes.iter().any(Result::is_ok) {
            outcomes.retain(Result::is_ok);
        }
        let mut candidates = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
        candidates.sort_by(Candidate::order);
        Ok(candidates)
    }

    fn carry_on(&self, runners: Vec<Candidate<P>>, until: usize) -> Result<Vec<Candidate<P>>> {
        let slots: Vec<_> = runners.into_iter().map(|runner| Mutex::new(Some(runner))).collect();
        self.gather(slots.len(), |index| {
            let runner = slots[index].lock().ok().and_then(|mut slot| slot.take());
            self.run(runner.expect("each is taken once").run, until, self.bar())
        })
    }

    pub fn add(&mut self, finishers: impl IntoIterator<Item = Candidate<P>>) {
        self.finishers.extend(finishers);
        self.finishers.sort_by(Candidate::order);
    }

    /// Races `count` more starts. Dropped ones get their turn if every leader turns out flawed.
    pub fn enter(
        &mut self,
        count: usize,
        start: impl Fn(usize) -> Result<P::Model> + Sync,
    ) -> Result<()> {
        let begin = |i| self.run(Run::new(self.problem, start(i)?)?, ROUNDS[0].1, self.bar());
        let mut outcome = self.gather(count, begin);
        let mut waiting = Vec::new();
        // Runs that diverge lead long before they show it. Once one has, being behind is no fault.
        let keeps_all = self.finishers.iter().any(|own| !own.flaws.diverging.is_empty());
        loop {
            for (one_in, until) in &ROUNDS[1..] {
                outcome = outcome.and_then(|mut leaders: Vec<_>| {
                    let kept = if keeps_all { count } else { count.div_ceil(*one_in).max(2) };
                    let kept = kept.min(leaders.len());
                    waiting.extend(leaders.drain(kept..));
                    self.carry_on(leaders, *until)
                });
            }
            if waiting.is_empty() && self.finishers.is_empty() {
                self.add(outcome?);
            } else {
                self.add(unless_diverged(outcome)?.into_iter().flatten());
            }
            let has_arrived = |own: &mut Candidate<P>| own.run.status == Status::Converged;
            self.add(waiting.extract_if(.., has_arrived));
            let fewest = self.finishers.first().map(Candidate::num_flaws);
            waiting.retain(|own| fewest.is_none_or(|fewest| own.num_flaws() < fewest));
            waiting.sort_by(Candidate::order);
            if waiting.is_empty() {
                return Ok(());
            }
            outcome = Ok(std::mem::take(&mut waiting));
        }
    }

    /// Follows the leader to a far tighter tolerance, until one is left whose slopes stay finite.
    pub fn vet(&mut self) -> Result<()> {
        while self.problem.has_slopes() && !self.best().is_vetted {
            let mut leader = self.finishers.remove(0);
            for _ in 0..VETTING_CHECKS {
                if !leader.flaws.diverging.is_empty() {
                    break;
                }
                let (run, tolerance) = (&mut leader.run, VETTING_TOLERANCE * self.tolerance);
                let until = run.evolution.len() + ROUNDS[1].1;
                unless_diverged(chase(self.problem, run, tolerance, until, f64::MIN))?;
                leader.flaws = self.problem.flaws(&run.model, &run.statistics)?;
                if run.status != Status::Climbing {
                    break;
                }
            }
            self.add([Candidate { is_vetted: true, ..leader }]);
        }
        Ok(())
    }

    /// Whether the best maximum diverges, or was met once, or has a close rival.
    pub fn is_in_doubt(&self) -> bool {
        let optima = self.optima();
        !self.best().flaws.diverging.is_empty()
            || optima[0].1 < 2
            || optima
                .get(1)
                .is_some_and(|(rival, _)| rival.objective() > self.best().objective() - CLOSE)
    }

    /// The distinct maxima that are as sound as the best, each with how often it was met.
    pub fn optima(&self) -> Vec<(&Candidate<P>, usize)> {
        let mut optima: Vec<(&Candidate<P>, usize)> = Vec::new();
        for own in
            self.finishers.iter().take_while(|own| own.num_flaws() == self.best().num_flaws())
        {
            match optima.last_mut() {
                Some((last, count))
                    if last.objective() - own.objective() < SAME * self.tolerance =>
                {
                    *count += 1
                }
                Some(_) if own.run.status != Status::Converged => {}
                _ => optima.push((own, 1)),
            }
        }
        optima
    }
}
