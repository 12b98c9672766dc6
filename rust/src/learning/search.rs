//! Many cheap starts, a race that drops the losers early, and then split and merge.

use std::sync::Mutex;

use ndarray::Array2;

use super::em::unless_diverged;
use super::features::{Features, Recipe, View};
use super::regroup::regroup;
use super::{Run, Searchable, Settings};
use crate::error::{Error, Result};
use crate::{parallel, random};

const RECIPES: [Recipe; 12] = [
    (View::Levels, 1),
    (View::Variance, 10),
    (View::Dynamics, 8),
    (View::Residuals, 1),
    (View::Levels, 5),
    (View::Random, 12),
    (View::Dynamics, 1),
    (View::Variance, 3),
    (View::Dynamics, 20),
    (View::Residuals, 4),
    (View::Variance, 40),
    (View::Random, 3),
];
/// For each heat of the race: one in how many starts is still in it, and the iteration it ends at.
const HEATS: [(usize, usize); 3] = [(1, 6), (2, 16), (5, 60)];
/// Objectives closer than this are the same optimum, as far as the search cares.
const TOLERANCE: f64 = 1e-3;
/// Split and merge tries this many regroupings at once, until that fails so often in a row.
const REGROUPINGS: usize = 2;
const PATIENCE: usize = 2;
const MAX_ROUNDS: usize = 16;

struct Candidate<P: Searchable> {
    start: P::Model,
    run: Run<P>,
    num_collapsed: usize,
}

impl<P: Searchable> Candidate<P> {
    fn new(problem: &P, start: P::Model, max_iterations: usize) -> Result<Self> {
        Self { run: Run::new(problem, start.clone())?, start, num_collapsed: 0 }
            .advanced(problem, max_iterations)
    }

    fn advanced(mut self, problem: &P, max_iterations: usize) -> Result<Self> {
        let settings = Settings {
            tolerance: Some(TOLERANCE),
            max_iterations,
            accelerate: true,
            resumable: true,
        };
        self.run.advance(problem, settings, &mut |_| Ok(()))?;
        self.num_collapsed = problem.num_collapsed(&self.run.model, &self.run.statistics)?;
        Ok(self)
    }

    /// The better one is less. A collapsed state is worse than any loss of likelihood.
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.num_collapsed
            .cmp(&other.num_collapsed)
            .then(other.run.objective().total_cmp(&self.run.objective()))
    }
}

/// A negative label says nothing about its row.
pub(super) fn start_from_labels<P: Searchable>(problem: &P, labels: &[i64]) -> Result<P::Model> {
    let penalty = problem.label_penalty();
    let hint = |(row, state): (usize, usize)| {
        if labels[row] < 0 || labels[row] == state as i64 { 0.0 } else { -penalty }
    };
    problem.start_from(Array2::from_shape_fn((labels.len(), problem.num_states()), hint).view())
}

fn first_labels(
    features: &Features,
    count: usize,
    seed: u64,
    index: usize,
    known: &[i64],
) -> Vec<i64> {
    let mut labels = vec![-1; features.y.nrows()];
    if index == RECIPES.len() {
        // Equal stretches in order, which is what a left-to-right chain needs.
        for (start, &end) in [0].iter().chain(&features.ends).zip(&features.ends) {
            (*start..end)
                .for_each(|row| labels[row] = ((row - start) * count / (end - start)) as i64);
        }
    } else {
        let (view, window) = RECIPES[index % RECIPES.len()];
        let recipe = (view, window.min(features.usable.len() / (4 * count)).max(1));
        let clusters =
            features.cluster(&features.usable, count, recipe, &mut random::stream(seed, index));
        features
            .usable
            .iter()
            .zip(clusters)
            .for_each(|(&row, cluster)| labels[row] = cluster as i64);
    }
    match_known(&mut labels, known, count);
    labels
}

/// Renames the clusters to agree with the known states, largest overlap first.
fn match_known(labels: &mut [i64], known: &[i64], count: usize) {
    if known.is_empty() {
        return;
    }
    let mut overlaps = vec![0; count * count];
    for (&label, &state) in
        labels.iter().zip(known).filter(|(label, state)| **label >= 0 && **state >= 0)
    {
        overlaps[label as usize * count + state as usize] += 1;
    }
    let mut pairs: Vec<usize> = (0..count * count).collect();
    pairs.sort_by_key(|&pair| std::cmp::Reverse(overlaps[pair]));
    let (mut names, mut taken) = (vec![-1; count], vec![false; count]);
    for (label, state) in pairs.into_iter().map(|pair| (pair / count, pair % count)) {
        if names[label] < 0 && !std::mem::replace(&mut taken[state], true) {
            names[label] = state as i64;
        }
    }
    for (label, &state) in labels.iter_mut().zip(known) {
        *label = if state >= 0 || *label < 0 { state } else { names[*label as usize] };
    }
}

/// The candidates that did not go astray, best first. If all did, the first one's error.
fn gather<P: Searchable>(
    count: usize,
    make: impl Fn(usize) -> Result<Candidate<P>> + Sync,
) -> Result<Vec<Candidate<P>>> {
    let keep_astray = |index| match make(index) {
        Err(error @ (Error::Diverged(_) | Error::Impossible { .. })) => Ok(Err(error)),
        other => other.map(Ok),
    };
    let mut outcomes = parallel::map(count, P::PARALLEL, keep_astray)?;
    if outcomes.iter().any(Result::is_ok) {
        outcomes.retain(Result::is_ok);
    }
    let mut candidates = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
    candidates.sort_by(Candidate::order);
    Ok(candidates)
}

fn carry_on<P: Searchable>(
    problem: &P,
    runners: Vec<Candidate<P>>,
    max_iterations: usize,
) -> Result<Vec<Candidate<P>>> {
    let slots: Vec<_> = runners.into_iter().map(|candidate| Mutex::new(Some(candidate))).collect();
    gather(slots.len(), |index| {
        let runner =
            slots[index].lock().ok().and_then(|mut slot| slot.take()).expect("each is taken once");
        runner.advanced(problem, max_iterations)
    })
}

/// Runs the later heats. Dropped starts get their turn if every leader collapses or goes astray.
fn race<P: Searchable>(problem: &P, mut waiting: Vec<Candidate<P>>) -> Result<Candidate<P>> {
    let field = waiting.len();
    let mut finishers: Vec<Candidate<P>> = Vec::new();
    loop {
        let mut outcome = Ok(std::mem::take(&mut waiting));
        for (one_in, max_iterations) in &HEATS[1..] {
            outcome = outcome.and_then(|mut leaders: Vec<_>| {
                waiting.extend(leaders.drain(field.div_ceil(*one_in).max(2).min(leaders.len())..));
                carry_on(problem, leaders, *max_iterations)
            });
        }
        if waiting.is_empty() && finishers.is_empty() {
            finishers = outcome?;
        } else {
            finishers.extend(unless_diverged(outcome)?.into_iter().flatten());
        }
        finishers.sort_by(Candidate::order);
        waiting.retain(|candidate| {
            finishers.first().is_none_or(|best| candidate.num_collapsed < best.num_collapsed)
        });
        waiting.sort_by(Candidate::order);
        if waiting.is_empty() {
            return Ok(finishers.swap_remove(0));
        }
    }
}

/// The start from which EM went highest. `guess` counts as one of the starts.
///
/// `known` has a state or -1 for each row, or is empty. `progress` hears of each stage.
pub fn search<P: Searchable>(
    problem: &P,
    features: &Features,
    guess: Option<&P::Model>,
    known: &[i64],
    num_starts: Option<usize>,
    seed: u64,
    progress: &mut dyn FnMut(f64) -> Result<()>,
) -> Result<P::Model> {
    let count = problem.num_states();
    let field = num_starts.unwrap_or(if count == 1 { 1 } else { (6 + 4 * count).min(26) });
    let starters = gather(field, |index| {
        let model = match guess {
            Some(guess) if index + 1 == field => guess.clone(),
            _ => start_from_labels(problem, &first_labels(features, count, seed, index, known))?,
        };
        Candidate::new(problem, model, HEATS[0].1)
    })?;
    progress(starters[0].run.objective())?;
    let mut best = race(problem, starters)?;

    let mut failures = 0;
    for round in 0..if count > 2 && field > 1 && known.is_empty() { MAX_ROUNDS } else { 0 } {
        progress(best.run.objective())?;
        let labels = problem.decode(&best.run.model)?;
        let challengers = gather(REGROUPINGS, |index| {
            let mut generator = random::stream(seed, field + round * REGROUPINGS + index);
            let labels =
                regroup(features, &labels, count, &mut generator)?.ok_or_else(Error::overflow)?;
            Candidate::new(problem, start_from_labels(problem, &labels)?, HEATS[1].1)
        });
        failures += 1;
        let challenger = unless_diverged(challengers)?.map(|mut all| all.swap_remove(0));
        if let Some(winner) = challenger.filter(|challenger| challenger.order(&best).is_lt()) {
            if winner.num_collapsed < best.num_collapsed
                || winner.run.objective() > best.run.objective() + 0.5
            {
                failures = 0;
            }
            let finished = unless_diverged(winner.advanced(problem, HEATS[2].1))?;
            best = finished.filter(|finished| finished.order(&best).is_lt()).unwrap_or(best);
        }
        // With more states there are more ways to split them.
        if failures == PATIENCE + count / 10 {
            break;
        }
    }
    Ok(best.start)
}
