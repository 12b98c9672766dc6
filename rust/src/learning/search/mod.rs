//! The search for the best maximum, on data of any size. `docs/search.md` describes the method.
//!
//! Large data is searched on a sample. The winner is judged on all the rows, and the stretches that
//! it explains worst join the next sample, until they lead to nothing better.

mod change_points;
mod clusters;
mod conjugate;
mod effort;
mod features;
mod grow;
mod halves;
mod kmeans;
mod merge;
mod names;
mod on_sample;
mod race;
mod runs;
mod split;
mod stand_in;
mod stretches;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use features::{Features, Noise};
use ndarray::Array2;
pub use on_sample::Sample;
use rand::RngExt;
pub use stretches::Extent;

use super::em::unless_diverged;
use super::{Flaws, Problem, Run};
use crate::error::Result;
use crate::model::Surprise;
use crate::random;

const MAX_SAMPLES: usize = 6;
/// So many of a sample's maxima are judged on all the rows, each after at most so many iterations.
const FINALISTS: usize = 3;
const FINAL_ITERATIONS: usize = 6;
/// The most stretches that one look at all the rows adds to the sample.
const SURPRISES: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Growing,
    Starts,
    SplitAndMerge,
    AllRows,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Growing => "search, growing states",
            Self::Starts => "search, racing starts",
            Self::SplitAndMerge => "search, splitting and merging",
            Self::AllRows => "search, checking all rows",
        }
    }
}

pub struct Request<'a, M> {
    pub num_states: usize,
    /// The result has its labels, and at least its objective.
    pub guess: Option<&'a M>,
    /// A fit to the same data with another number of states.
    pub neighbour: Option<&'a M>,
    /// If the chain has structural zeros: a row for each origin, and a last one for the start.
    pub allowed: Option<&'a Array2<bool>>,
    pub restarts: Option<usize>,
    pub seed: u64,
    /// Hears of each step and any objective that it reached, on any thread.
    pub report: &'a (dyn Fn(Stage, Option<f64>) -> Result<()> + Sync),
}

impl<M> Request<'_, M> {
    /// Whether the chain never returns to an earlier state.
    fn is_one_way(&self) -> bool {
        self.allowed.is_some_and(|allowed| {
            let start = allowed.ncols();
            allowed.indexed_iter().all(|((from, to), &can)| !can || from <= to || from == start)
        })
    }
}

#[derive(Clone)]
pub struct Optimum<M> {
    pub model: M,
    pub objective: f64,
    pub flaws: Flaws,
    /// How many runs reached it.
    pub count: usize,
}

/// The rows to search.
pub enum Rows {
    All,
    Stretches(Vec<Range<usize>>),
    /// Every sequence that these touch.
    Sequences(Vec<Range<usize>>),
}

/// All the data, wherever it lives.
pub trait Corpus<M> {
    fn extent(&self) -> Extent;
    /// If `search` fills gaps in lags by draws, how often that is worth doing on all the rows.
    fn num_completions(&self) -> usize {
        0
    }
    /// Shows `read` a state or -1 for each row, or nothing.
    fn with_known<T>(&self, read: impl FnOnce(&[i64]) -> T) -> Result<T>;
    /// `Sample::search` on a copy of these rows.
    fn search(
        &self,
        rows: Rows,
        request: &Request<M>,
        incumbent: Option<&M>,
        seed: u64,
    ) -> Result<Vec<Optimum<M>>>;
    /// The stretches that `model` explains worst, about `count` or more.
    fn surprises(&self, model: &M, count: usize) -> Result<Vec<Surprise>>;
}

/// The floor for a probability or a rate: an event never seen keeps a thousandth of a sighting.
pub fn least_probability(num_rows: usize) -> f64 {
    1e-3 / num_rows as f64
}

/// The objective and count of each maximum, once the last run has taken the best to `objective`.
pub fn summarize<M>(optima: &[Optimum<M>], objective: f64) -> Vec<(f64, usize)> {
    let mut summary: Vec<_> = optima.iter().map(|own| (own.objective, own.count)).collect();
    summary.iter_mut().take(1).for_each(|best| best.0 = objective);
    summary
}

/// The distinct maxima that were met, best first. `problem` is that of all the rows.
pub fn search<P: Problem>(
    problem: &P,
    corpus: &impl Corpus<P::Model>,
    request: &Request<P::Model>,
) -> Result<Vec<Optimum<P::Model>>> {
    let extent = corpus.extent();
    let mut optima = match extent.sample_size(request.num_states) {
        None if corpus.num_completions() > 0 => search_completions(problem, corpus, request)?,
        None => corpus.search(Rows::All, request, None, request.seed)?,
        Some(size) => search_samples(problem, corpus, request, size)?,
    };
    // A flaw may have ranked the guess's own run below one that ends lower than the guess began.
    if let Some(guess) = request.guess {
        let start = problem.evaluate(guess, false)?;
        let objective = start.log_likelihood + start.log_prior;
        if optima[0].objective < objective {
            optima.insert(
                0,
                Optimum { model: guess.clone(), objective, flaws: Flaws::default(), count: 1 },
            );
        }
    }
    Ok(optima)
}

/// Searches all the rows with draws in their gaps, and judges the maxima on the rows as they are.
/// Later draws come from the best model so far.
fn search_completions<P: Problem>(
    problem: &P,
    corpus: &impl Corpus<P::Model>,
    request: &Request<P::Model>,
) -> Result<Vec<Optimum<P::Model>>> {
    let tolerance = effort::tolerance(corpus.extent().num_rows);
    let mut optima: Vec<Optimum<P::Model>> = Vec::new();
    for turn in 0..corpus.num_completions() {
        let (incumbent, seed) =
            (optima.first().map(|best| &best.model), request.seed ^ turn as u64);
        for finalist in
            corpus.search(Rows::All, request, incumbent, seed)?.into_iter().take(FINALISTS)
        {
            let judged = judge(problem, request, finalist, tolerance, &mut optima);
            if optima.is_empty() { judged? } else { _ = unless_diverged(judged)? }
        }
    }
    Ok(optima)
}

fn search_samples<P: Problem>(
    problem: &P,
    corpus: &impl Corpus<P::Model>,
    request: &Request<P::Model>,
    size: usize,
) -> Result<Vec<Optimum<P::Model>>> {
    let (extent, mut generator) = (corpus.extent(), random::stream(request.seed, usize::MAX));
    // A chain that cannot start anywhere, or never returns, is misread from a sequence's middle.
    let takes_sequences = request.is_one_way()
        || request
            .allowed
            .is_some_and(|allowed| allowed.row(allowed.ncols()).iter().any(|can| !can));
    let mut kept =
        corpus.with_known(|known| stretches::labelled(known, request.num_states, size / 2))?;
    let tolerance = effort::tolerance(extent.num_rows);
    let mut optima: Vec<Optimum<P::Model>> = Vec::new();
    if let Some(guess) = request.guess {
        let start =
            Optimum { model: guess.clone(), objective: 0.0, flaws: Flaws::default(), count: 0 };
        judge(problem, request, start, tolerance, &mut optima)?;
    }
    for turn in 0..MAX_SAMPLES {
        let before = optima.first().map(|best| best.objective);
        let spread = extent.spread(size, takes_sequences, &mut generator);
        let rows = stretches::united([&kept[..], &spread].concat());
        let rows = if takes_sequences { Rows::Sequences(rows) } else { Rows::Stretches(rows) };
        let incumbent = optima.first().map(|best| &best.model);
        let finalists = corpus.search(rows, request, incumbent, generator.random())?;
        for finalist in finalists.into_iter().take(FINALISTS) {
            let judged = judge(problem, request, finalist, tolerance, &mut optima);
            if optima.is_empty() { judged? } else { _ = unless_diverged(judged)? }
        }
        let margin = race::SAME * tolerance;
        if turn > 0 && before.is_some_and(|before| optima[0].objective < before + margin) {
            break;
        }
        let mut surprises = corpus.surprises(&optima[0].model, SURPRISES)?;
        Surprise::keep_greatest(&mut surprises, SURPRISES);
        if request.num_states == 1
            || surprises.first().is_none_or(|worst| worst.score < Surprise::NOTABLE)
        {
            break;
        }
        // With their surroundings, which show how such a stretch begins and ends.
        kept.extend(surprises.into_iter().map(|Surprise { rows, .. }| {
            rows.start.saturating_sub(rows.len() / 2)
                ..extent.num_rows.min(rows.end + rows.len() / 2)
        }));
    }
    optima.iter_mut().for_each(|own| own.count = own.count.max(1));
    Ok(optima)
}

/// Runs a sample's maximum on all the rows, and files it among `optima`.
fn judge<P: Problem>(
    problem: &P,
    request: &Request<P::Model>,
    finalist: Optimum<P::Model>,
    tolerance: f64,
    optima: &mut Vec<Optimum<P::Model>>,
) -> Result<()> {
    let mut run = Run::new(problem, finalist.model)?;
    let rival = optima.first().map_or(f64::MIN, |best| best.objective);
    race::chase(problem, &mut run, tolerance, FINAL_ITERATIONS, rival)?;
    (request.report)(Stage::AllRows, Some(run.objective()))?;
    let judged = Optimum { objective: run.objective(), model: run.model, ..finalist };
    let is_same =
        |own: &&mut Optimum<_>| (own.objective - judged.objective).abs() < race::SAME * tolerance;
    match optima.iter_mut().find(is_same) {
        Some(same) => same.count += judged.count,
        None => optima.push(judged),
    }
    optima.sort_by(|a, b| b.objective.total_cmp(&a.objective));
    Ok(())
}
