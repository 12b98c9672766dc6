//! The search on rows that fit in memory: a race of starts, then split and merge on the winner.

use ndarray::Array2;
use rand::RngExt;

use super::clusters::{clusters, in_order};
use super::effort::Effort;
use super::features::Features;
use super::grow::Grower;
use super::names::{by_overlap, by_transitions, rename};
use super::race::{Candidate, ROUNDS, Race, SAME};
use super::split::fewest_rows;
use super::{Optimum, Request, Stage};
use crate::error::{Error, Result};
use crate::learning::em::unless_diverged;
use crate::learning::{Run, Searchable};
use crate::random::{self, Generator};

/// Of so many starts, one is grown, if there are enough states for that to pay.
const GROWN_EVERY: usize = 8;
const FEWEST_GROWN_STATES: usize = 4;
/// With fewer starts than this the first is grown in any case, since no kind is more reliable.
const FEW_STARTS: usize = 8;
/// The start that labels equal stretches in order, unless structural zeros make it the second.
const IN_ORDER: usize = 12;
/// A round of growth that gains less than this for each row has failed.
const GROWTH_TOLERANCE: f64 = 2e-4;
const MAX_CHALLENGES: usize = 24;
/// Paths of about this many rows in all stand for a posterior.
const ROWS_DRAWN: usize = 20_000;

/// Some rows, and what the search knows of them.
pub struct Sample<'a, P> {
    pub problem: &'a P,
    pub features: &'a Features,
    /// A state or -1 for each row, or empty.
    pub known: &'a [i64],
}

struct Search<'a, P: Searchable> {
    problem: &'a P,
    features: &'a Features,
    known: &'a [i64],
    request: &'a Request<'a, P::Model>,
    effort: Effort,
    seed: u64,
    /// Paths drawn from the guess, end to end, or nothing.
    guessed: Vec<i64>,
}

impl<P: Searchable> Sample<'_, P> {
    /// The distinct maxima, best first. `incumbent` is the best model of an earlier sample.
    pub fn search(
        &self,
        request: &Request<P::Model>,
        incumbent: Option<&P::Model>,
        seed: u64,
    ) -> Result<Vec<Optimum<P::Model>>> {
        let Self { problem, features, known } = *self;
        let effort = Effort::new(features, request.num_states, request.restarts);
        let mut search =
            Search { problem, features, known, request, effort, seed, guessed: vec![] };
        if let Some(guess) = request.guess {
            search.guessed = search.posterior_paths(guess)?;
        }
        let report = |objective| (request.report)(Stage::Starts, Some(objective));
        let Effort { tolerance, side_by_side, first_starts, most_starts, .. } = search.effort;
        let mut race =
            Race { problem, tolerance, side_by_side, report: &report, finishers: vec![] };

        // A model that the caller or an earlier sample brought is never dropped early.
        for model in request.guess.into_iter().chain(incumbent) {
            race.add(unless_diverged(search.finish(&race, model.clone()))?);
        }
        let is_alone = request.restarts == Some(1) && !race.finishers.is_empty();
        let mut entered = usize::from(is_alone);
        while entered < first_starts || (entered < most_starts && race.optima()[0].1 < 2) {
            let count = first_starts.min(most_starts.max(first_starts) - entered);
            race.enter(count, |index| search.start(entered + index))?;
            entered += count;
        }
        let report = |objective| (request.report)(Stage::SplitAndMerge, Some(objective));
        race.report = &report;
        if !is_alone {
            search.challenge(&mut race)?;
        }
        let describe = |(own, count): (&Candidate<P>, usize)| Optimum {
            model: own.run.model.clone(),
            objective: own.objective(),
            flaws: own.flaws.clone(),
            count,
        };
        let mut optima: Vec<_> = race.optima().into_iter().map(describe).collect();
        if let Some(renamed) = unless_diverged(search.named_like_guess(&race))?.flatten() {
            optima[0] = describe((&renamed, optima[0].count));
        }
        Ok(optima)
    }
}

impl<P: Searchable> Search<'_, P> {
    fn posterior_paths(&self, model: &P::Model) -> Result<Vec<i64>> {
        self.problem.draw_paths(model, self.seed, ROWS_DRAWN.div_ceil(self.features.num_rows()))
    }

    fn finish(&self, race: &Race<P>, model: P::Model) -> Result<Candidate<P>> {
        race.run(Run::new(self.problem, model)?, ROUNDS[2].1, f64::MIN)
    }

    fn start(&self, index: usize) -> Result<P::Model> {
        let (features, count) = (self.features, self.request.num_states);
        let mut generator = random::stream(self.seed, index);
        let has_room = features.usable.len() >= 2 * count * fewest_rows(features);
        let pays = count >= FEWEST_GROWN_STATES || self.effort.first_starts < FEW_STARTS;
        let grows = index.is_multiple_of(GROWN_EVERY) || !self.effort.side_by_side;
        let labels = if index == if self.request.allowed.is_some() { 1 } else { IN_ORDER } {
            in_order(features, count)
        } else if let Some(labels) = (count > 1 && has_room && pays && grows)
            .then(|| unless_diverged(self.grown(index, generator.clone())))
            .transpose()?
            .flatten()
        {
            labels
        } else {
            clusters(features, count, index - usize::from(pays && index > 0), &mut generator)?
        };
        self.start_from_labels(labels)
    }

    /// The first is grown from the neighbour's states, if there is one, and the others from one.
    fn grown(&self, index: usize, mut generator: Generator) -> Result<Vec<i64>> {
        let labels = match self.request.neighbour.filter(|_| index == 0) {
            Some(model) => self.problem.draw_paths(model, generator.random(), 1)?,
            None => vec![0; self.features.num_rows()],
        };
        let mut grower = Grower::new(self.features, labels, generator)?;
        let tolerance = GROWTH_TOLERANCE * self.features.num_rows() as f64;
        let report = || (self.request.report)(Stage::Growing, None);
        grower.grow(self.request.num_states, self.effort.growth_patience, tolerance, &report)?;
        Ok(grower.into_labels())
    }

    /// Names the clusters as the known states, the structural zeros or the guess ask.
    fn start_from_labels(&self, mut labels: Vec<i64>) -> Result<P::Model> {
        let count = self.request.num_states;
        let names = if self.known.iter().any(|&state| state >= 0) {
            Some(by_overlap(&labels, self.known, count)?)
        } else if let Some(allowed) = self.request.allowed {
            Some(by_transitions(self.features, &labels, allowed))
        } else {
            (!self.guessed.is_empty())
                .then(|| by_overlap(&labels, &self.guessed, count))
                .transpose()?
        };
        names.iter().for_each(|names| rename(&mut labels, names));
        for (label, &state) in labels.iter_mut().zip(self.known).filter(|(_, state)| **state >= 0) {
            *label = state;
        }
        self.start_from_paths(&labels)
    }

    /// A model fitted to the average of some paths. A negative label says nothing about its row.
    fn start_from_paths(&self, paths: &[i64]) -> Result<P::Model> {
        let (num_rows, penalty) = (self.features.num_rows(), self.problem.label_penalty() as f32);
        let mut table = Array2::<f32>::zeros((num_rows, self.request.num_states));
        for (index, &label) in paths.iter().enumerate().filter(|(_, label)| **label >= 0) {
            table[[index % num_rows, label as usize]] += 1.0;
        }
        table.mapv_inplace(|count| match count {
            0.0 => -penalty,
            1.0 => 0.0,
            _ => count.ln(),
        });
        self.problem.start_from(table.view())
    }

    /// Splits and merges the states of the best fit, until that fails several times in a row.
    fn challenge(&self, race: &mut Race<P>) -> Result<()> {
        let (count, mut failures) = (self.request.num_states, 0);
        let width = if self.effort.first_starts > 1 { 2 } else { 1 };
        for round in 0..MAX_CHALLENGES {
            if failures >= self.effort.challenge_patience {
                break;
            }
            let (before, flaws) = (race.best().objective(), race.best().num_flaws());
            let challengers = race.gather(width, |index| {
                let turn = failures * width + index;
                let mut generator = random::stream(!self.seed, round * width + index);
                let best = race.best();
                let mut labels = self.problem.draw_paths(&best.run.model, generator.random(), 1)?;
                let is_flawed =
                    |label: &&mut i64| best.flaws.collapsed.contains(&(**label as usize));
                labels.iter_mut().filter(is_flawed).for_each(|label| *label = -1);
                let mut grower = Grower::new(self.features, labels, generator)?;
                if turn % 2 == 1 {
                    grower.grow(count, 0, 0.0, &|| Ok(()))?;
                } else if !grower.exchange(
                    count,
                    if turn == 0 { count.div_ceil(4) } else { 1 },
                    turn > 0,
                )? {
                    return Err(Error::Diverged("no split is worth a merger".into()));
                }
                let run = Run::new(self.problem, self.start_from_labels(grower.into_labels())?)?;
                race.run(run, ROUNDS[2].1, race.bar())
            });
            // A challenger that falls back to where it came from is no second witness.
            let margin = SAME * self.effort.tolerance;
            let is_new = |own: &Candidate<P>| (own.objective() - before).abs() > margin;
            race.add(unless_diverged(challengers)?.into_iter().flatten().filter(is_new));
            let has_gained = race.best().num_flaws() < flaws
                || race.best().objective()
                    > before + GROWTH_TOLERANCE * self.features.num_rows() as f64;
            failures = if has_gained { 0 } else { failures + 1 };
        }
        Ok(())
    }

    /// The best fit under the guess's labels, if it has others and the model's constraints let it.
    ///
    /// It is fitted afresh from its own posterior, which needs no model to know how to permute.
    fn named_like_guess(&self, race: &Race<P>) -> Result<Option<Candidate<P>>> {
        if self.guessed.is_empty() {
            return Ok(None);
        }
        let best = race.best();
        let mut paths = self.posterior_paths(&best.run.model)?;
        let names = by_overlap(&paths, &self.guessed, self.request.num_states)?;
        if names.is_sorted() {
            return Ok(None);
        }
        rename(&mut paths, &names);
        let renamed = self.finish(race, self.start_from_paths(&paths)?)?;
        let is_as_good = renamed.objective() > best.objective() - SAME * self.effort.tolerance;
        Ok((is_as_good && renamed.num_flaws() <= best.num_flaws()).then_some(renamed))
    }
}
