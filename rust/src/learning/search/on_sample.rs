//! The search on rows that fit in memory: a race of starts, then split and merge on the winner.

use ndarray::Array2;
use rand::RngExt;

use super::change_points::by_change_points;
use super::clusters::{clusters, in_order};
use super::effort::Effort;
use super::features::Features;
use super::grow::Grower;
use super::names::{by_overlap, by_transitions, rename};
use super::race::{Candidate, ROUNDS, Race, SAME};
use super::split::{Trial, fewest_rows};
use super::{Optimum, Request, Stage};
use crate::error::{Error, Result};
use crate::learning::em::unless_diverged;
use crate::learning::{Run, Searchable};
use crate::random::{self, Generator};

/// The start that labels equal stretches in order, unless structural zeros make it the second.
const IN_ORDER: usize = 12;
/// A one-way chain also starts from the change points of so many sequences or fewer.
const MOST_CUT_SEQUENCES: usize = 32;
/// While the best maximum is in doubt, so many challenges may fail for each doubling of the starts.
const PATIENCE: usize = 4;
const MAX_CHALLENGES: usize = 40;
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
        while entered < first_starts || (entered < most_starts && race.is_in_doubt()) {
            let count = first_starts.min(most_starts - entered);
            race.enter(count, |index| search.start(entered + index))?;
            race.vet()?;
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

    /// The start that cuts each sequence at its change points. For a lone one it is the best.
    fn cut_start(&self) -> Option<usize> {
        let count = self.features.ends.len();
        let is_apt = self.request.is_one_way() && !self.features.usable.is_empty();
        (is_apt && count <= MOST_CUT_SEQUENCES).then_some(if count == 1 { 0 } else { 2 })
    }

    fn start(&self, index: usize) -> Result<P::Model> {
        let (features, count) = (self.features, self.request.num_states);
        let mut generator = random::stream(self.seed, index);
        if self.cut_start() == Some(index) {
            return self.start_from_labels(by_change_points(features, count)?);
        }
        if index == if self.request.allowed.is_some() { 1 } else { IN_ORDER } {
            return self.start_from_labels(in_order(features, count));
        }
        let has_room = count > 1 && features.usable.len() >= 2 * count * fewest_rows(features);
        let is_due = self.effort.grown_every.is_some_and(|every| index.is_multiple_of(every));
        let neighbour = self.request.neighbour.filter(|_| index == 0);
        if has_room
            && (is_due || neighbour.is_some())
            && let Some(paths) = unless_diverged(self.grown(neighbour, generator.clone()))?
        {
            return self.start_from_labels(paths);
        }
        // The first recipe is the most reliable, and must not lose its turn to a grown start.
        let recipe = index.saturating_sub(usize::from(self.effort.grown_every.is_some()));
        self.start_from_labels(clusters(features, count, recipe, &mut generator)?)
    }

    /// Paths grown from the states of `neighbour`, or else from one state.
    fn grown(&self, neighbour: Option<&P::Model>, mut generator: Generator) -> Result<Vec<i64>> {
        let labels = match neighbour {
            Some(model) => self.problem.draw_paths(model, generator.random(), 1)?,
            None => vec![0; self.features.num_rows()],
        };
        let report = || (self.request.report)(Stage::Growing, None);
        let mut grower = Grower::new(self.features, labels, generator, &report)?;
        grower.grow(self.request.num_states, &self.effort.schedule)?;
        grower.into_paths()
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
        for (label, &state) in
            labels.iter_mut().zip(self.known.iter().cycle()).filter(|(_, state)| **state >= 0)
        {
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
        let (count, starts) = (self.request.num_states, self.effort.first_starts);
        let is_sure = starts > 1 && !race.is_in_doubt();
        let patience = match count {
            1 => 0,
            2 if is_sure => 0,
            _ if starts == 1 && self.cut_start() == Some(0) => 0,
            _ if is_sure || starts == 1 => 1,
            _ => PATIENCE * starts.ilog2() as usize,
        };
        let (width, mut failures) = (starts.min(2), 0);
        for round in 0..MAX_CHALLENGES {
            if failures >= patience {
                break;
            }
            let (before, flaws) = (race.best().objective(), race.best().num_flaws());
            let challengers = race.gather(width, |index| {
                let generator = random::stream(!self.seed, round * width + index);
                let labels = self.regrouped(race.best(), failures * width + index, generator)?;
                let run = Run::new(self.problem, self.start_from_labels(labels)?)?;
                race.run(run, ROUNDS[2].1, race.bar())
            });
            // A challenger that falls back to where it came from is no second witness.
            let margin = SAME * self.effort.tolerance;
            let is_new = |own: &Candidate<P>| (own.objective() - before).abs() > margin;
            race.add(unless_diverged(challengers)?.into_iter().flatten().filter(is_new));
            race.vet()?;
            let has_gained = race.best().num_flaws() < flaws
                || race.best().objective() > before + self.effort.schedule.least_gain;
            failures = if has_gained { 0 } else { failures + 1 };
        }
        Ok(())
    }

    /// The labels of a challenger. Later attempts move further from `best`.
    fn regrouped(
        &self,
        best: &Candidate<P>,
        attempt: usize,
        mut generator: Generator,
    ) -> Result<Vec<i64>> {
        let count = self.request.num_states;
        let mut labels = self.problem.draw_paths(&best.run.model, generator.random(), 1)?;
        let has_collapsed = |label: &&mut i64| best.flaws.collapsed.contains(&(**label as usize));
        labels.iter_mut().filter(has_collapsed).for_each(|label| *label = -1);
        let report = || (self.request.report)(Stage::SplitAndMerge, None);
        let mut grower = Grower::new(self.features, labels, generator, &report)?;
        let has_changed = match attempt {
            0 => grower.exchange(count, count.div_ceil(4), Trial::Best)?,
            _ if attempt % 2 == 1 => grower.exchange(count, 1, Trial::Random)?,
            _ => grower.round(count, &self.effort.schedule, Trial::Random).map(|_| true)?,
        };
        if !has_changed {
            return Err(Error::Diverged("no split is worth a merger".into()));
        }
        Ok(grower.into_labels())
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
