//! Labels for many states, grown from few by splitting, and improved by splitting and merging.

use std::cmp::Reverse;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::conjugate::{Prior, Scatter};
use super::effort::Schedule;
use super::features::Features;
use super::merge::merge;
use super::names::have_same_states;
use super::split::{Trial, split};
use super::stand_in::{Partition, for_each};
use crate::error::Result;
use crate::random::{self, Generator};

/// The share of the states that one step of growth adds.
const GROWTH: f64 = 0.6;
/// Splits that gain this share of the best one are made with it, before its halves are tried.
const RIVAL: f64 = 0.3;
/// Sweeps between two steps of growth, or of merging.
const SWEEPS_BETWEEN: usize = 2;
/// Sweeps after the last merger, whose log-likelihood judges the round.
const SWEEPS_AFTER: usize = 4;
/// One round in so many looks for the best splits. The others split states at random.
const BEST_EVERY: usize = 4;
/// After so many rounds that end far from the best, the data has many maxima, as real data does.
/// With so many states, the rounds are then widened.
const UPSETS: usize = 2;
const FEWEST_WIDENED_STATES: usize = 12;
/// The paths that the real model is fitted to.
const LAST_PATHS: usize = 8;

pub struct Grower<'a> {
    features: &'a Features,
    partition: Partition,
    prior: Prior,
    generator: Generator,
    report: &'a (dyn Fn() -> Result<()> + Sync),
}

impl<'a> Grower<'a> {
    /// A negative label says nothing about its row. `report` hears of each sweep.
    pub fn new(
        features: &'a Features,
        labels: Vec<i64>,
        generator: Generator,
        report: &'a (dyn Fn() -> Result<()> + Sync),
    ) -> Result<Self> {
        let count = labels.iter().fold(0, |most, &label| most.max(label)) as usize + 1;
        let partition = Partition::new(features, labels, count)?;
        let (first, rest) = partition.scatters.split_first().expect("one state or more");
        let pooled = rest.iter().fold(first.clone(), |sum, own| sum.plus(1.0, own));
        let prior = Prior::weak(features, &pooled)?;
        let mut new = Self { features, partition, prior, generator, report };
        new.learn_prior()?;
        Ok(new)
    }

    pub fn into_labels(self) -> Vec<i64> {
        self.partition.labels
    }

    /// Several paths, end to end. A model fitted to one alone would learn its noise by heart.
    pub fn into_paths(mut self) -> Result<Vec<i64>> {
        let (features, generator) = (self.features, &mut self.generator);
        let regressions = self.partition.regressions(features, &self.prior)?;
        Ok(self.partition.draw(features, features, &regressions, LAST_PATHS, generator)?.0)
    }

    fn num_states(&self) -> usize {
        self.partition.num_states()
    }

    fn learn_prior(&mut self) -> Result<()> {
        let regressions = self.partition.regressions(self.features, &self.prior)?;
        let counts = self.partition.scatters.iter().map(Scatter::count);
        let groups: Vec<_> = counts.zip(&regressions).filter(|(count, _)| *count > 0.0).collect();
        self.prior.learn(self.features, &groups)
    }

    /// Draws new labels so many times. Returns the stand-in's last log-likelihood.
    fn sweep(&mut self, times: usize) -> Result<f64> {
        let (features, mut latest) = (self.features, f64::MIN);
        for _ in 0..times {
            let regressions = self.partition.regressions(features, &self.prior)?;
            let (labels, log_likelihood) =
                self.partition.draw(features, features, &regressions, 1, &mut self.generator)?;
            self.partition.update(features, labels)?;
            latest = log_likelihood;
            (self.report)()?;
        }
        self.learn_prior()?;
        Ok(latest)
    }

    /// Makes at most `count` splits, and returns the pairs of halves.
    ///
    /// Among the best splits the halves compete in turn, since one state may hide many while most
    /// hide none.
    fn split(&mut self, count: usize, trial: Trial) -> Result<Vec<[usize; 2]>> {
        let (features, prior) = (self.features, &self.prior);
        let Partition { labels, scatters, .. } = &mut self.partition;
        let mut members = features.members(labels, scatters.len());
        let mut untried: Vec<usize> = (0..members.len()).collect();
        if trial == Trial::Random {
            untried.shuffle(&mut self.generator);
            untried.truncate(count);
        }
        let (mut splits, mut pairs) = (Vec::new(), Vec::new());
        while pairs.len() < count {
            let seed = self.generator.random();
            // The largest go first, so that the threads finish together.
            untried.sort_by_key(|&state| Reverse(members[state].len()));
            let found = for_each(features, untried.len(), |index| {
                let (state, generator) = (untried[index], &mut random::stream(seed, index));
                let found = split(features, &members[state], prior, trial, generator)?;
                Ok(found.map(|split| (state, split)))
            })?;
            splits.extend(found.into_iter().flatten());
            splits.sort_by(|a, b| b.1.gain.total_cmp(&a.1.gain));
            let Some(best) = splits.first().map(|(_, split)| split.gain) else { break };
            let least = if trial == Trial::Best { RIVAL * best } else { f64::MIN };
            let rivals = splits.partition_point(|(_, split)| split.gain > least);
            untried.clear();
            for (state, split) in splits.drain(..rivals.clamp(1, count - pairs.len())) {
                let new = scatters.len();
                split.moved.iter().for_each(|&row| labels[row] = new as i64);
                members[state].retain(|&row| labels[row] != new as i64);
                scatters.push(Scatter::new(features, &split.moved));
                scatters[state] = scatters[state].plus(-1.0, &scatters[new]);
                members.push(split.moved);
                untried.extend([state, new]);
                pairs.push([state, new]);
            }
        }
        Ok(pairs)
    }

    /// Splits until there are more than `wanted` states, and merges back. Returns the stand-in's
    /// log-likelihood.
    pub fn round(&mut self, wanted: usize, schedule: &Schedule, trial: Trial) -> Result<f64> {
        let most = wanted + ((wanted as f64 * schedule.surplus) as usize).max(2);
        while let Some(room @ 1..) = most.checked_sub(self.num_states()) {
            let step = (GROWTH * self.num_states() as f64).ceil() as usize;
            if self.split(step.min(room), trial)?.is_empty() {
                break;
            }
            self.sweep(if self.num_states() < most { SWEEPS_BETWEEN } else { schedule.sweeps })?;
        }
        // States that moved into the place of a merged one make the next merger better informed.
        for step in (1..=schedule.merging_steps).rev() {
            let surplus = self.num_states().saturating_sub(wanted) / 2;
            let is_last = step == 1 || surplus == 0;
            let count = if is_last { wanted } else { wanted + surplus };
            merge(self.features, &mut self.partition, &self.prior, count, &[])?;
            if is_last {
                break;
            }
            self.sweep(SWEEPS_BETWEEN)?;
        }
        self.sweep(SWEEPS_AFTER.min(schedule.sweeps))
    }

    /// Repeats rounds while they gain, and keeps the best.
    pub fn grow(&mut self, wanted: usize, schedule: &Schedule) -> Result<()> {
        let Schedule { least_gain, patience, most_rounds, .. } = *schedule;
        let (mut best, mut failures) = ((f64::MIN, self.partition.clone()), 0.0);
        let mut num_upsets = 0;
        for round in 0..most_rounds {
            let is_due = round == 0 || round % BEST_EVERY == 2 || round + 1 == most_rounds;
            let trial = if is_due || patience == 1 { Trial::Best } else { Trial::Random };
            let is_wide = num_upsets >= UPSETS && wanted >= FEWEST_WIDENED_STATES;
            let own = if is_wide { schedule.widened() } else { *schedule };
            let log_likelihood = self.round(wanted, &own, trial)?;
            num_upsets +=
                usize::from(round > 0 && (log_likelihood - best.0).abs() > 2.0 * least_gain);
            // The same states may score higher just by having learnt their rows by heart.
            let is_new = || !have_same_states(&self.partition.labels, &best.1.labels, wanted);
            if log_likelihood > best.0 + least_gain && (best.0 == f64::MIN || is_new()) {
                failures = 0.0;
            } else if log_likelihood < best.0 - 2.0 * least_gain {
                // A far lower end shows many maxima, and so is weak evidence that none is higher.
                failures += 0.5;
                self.partition = best.1.clone();
            } else {
                failures += 1.0;
            }
            if log_likelihood > best.0 {
                best = (log_likelihood, self.partition.clone());
            }
            if failures >= patience as f64 {
                break;
            }
        }
        self.partition = best.1;
        Ok(())
    }

    /// Makes `count` splits and as many mergers, with no sweep that could carry the labels away
    /// from the real model's. Returns whether that changed anything. A random split always stands.
    pub fn exchange(&mut self, wanted: usize, count: usize, trial: Trial) -> Result<bool> {
        let missing = wanted.saturating_sub(self.num_states());
        let pairs = self.split(count + missing, trial)?;
        let apart = if trial == Trial::Random { &pairs[..] } else { &[] };
        let owners = merge(self.features, &mut self.partition, &self.prior, wanted, apart)?;
        Ok(pairs.iter().any(|&[a, b]| owners[a] != owners[b]))
    }
}
