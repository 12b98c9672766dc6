//! Labels for many states, grown from few by splitting, and improved by splitting and merging.

use rand::RngExt;

use super::conjugate::{Prior, Scatter};
use super::features::Features;
use super::merge::merge;
use super::split::split;
use super::stand_in::{Partition, for_each};
use crate::error::Result;
use crate::random::{self, Generator};

/// The share of the states that one step of growth splits.
const GROWTH: f64 = 0.6;
/// Sweeps after states were split, and after they were merged.
const SWEEPS: usize = 2;
const MAX_ROUNDS: usize = 30;

pub struct Grower<'a> {
    features: &'a Features,
    partition: Partition,
    prior: Prior,
    generator: Generator,
    /// That of the stand-in at the latest sweep.
    log_likelihood: f64,
}

impl<'a> Grower<'a> {
    /// A negative label says nothing about its row.
    pub fn new(features: &'a Features, labels: Vec<i64>, generator: Generator) -> Result<Self> {
        let count = labels.iter().fold(0, |most, &label| most.max(label)) as usize + 1;
        let partition = Partition::new(features, labels, count)?;
        let (first, rest) = partition.scatters.split_first().expect("one state or more");
        let pooled = rest.iter().fold(first.clone(), |sum, own| sum.plus(1.0, own));
        let prior = Prior::weak(features, &pooled)?;
        let mut new = Self { features, partition, prior, generator, log_likelihood: f64::MIN };
        (0..2).try_for_each(|_| new.learn())?;
        Ok(new)
    }

    pub fn into_labels(self) -> Vec<i64> {
        self.partition.labels
    }

    fn learn(&mut self) -> Result<()> {
        let regressions = self.partition.regressions(self.features, &self.prior)?;
        let counts = self.partition.scatters.iter().map(Scatter::count);
        let groups: Vec<_> = counts.zip(&regressions).filter(|(count, _)| *count > 0.0).collect();
        self.prior.learn(self.features, &groups)
    }

    fn sweep(&mut self, times: usize) -> Result<()> {
        let features = self.features;
        for _ in 0..times {
            let regressions = self.partition.regressions(features, &self.prior)?;
            let (labels, log_likelihood) =
                self.partition.draw(features, features, &regressions, &mut self.generator)?;
            self.partition = Partition::new(features, labels, regressions.len())?;
            self.log_likelihood = log_likelihood;
        }
        self.learn()
    }

    /// Makes the best splits, at most `count`, and returns the pairs of halves.
    fn split(&mut self, count: usize) -> Result<Vec<[usize; 2]>> {
        let (features, prior, seed) = (self.features, &self.prior, self.generator.random());
        let Partition { labels, scatters } = &mut self.partition;
        let members = features.members(labels, scatters.len());
        let splits = for_each(features, members.len(), |state| {
            let found = split(features, &members[state], prior, &mut random::stream(seed, state))?;
            Ok(found.map(|split| (state, split)))
        })?;
        let mut splits: Vec<_> = splits.into_iter().flatten().collect();
        splits.sort_by(|a, b| b.1.gain.total_cmp(&a.1.gain));
        let mut pairs = Vec::new();
        for (state, split) in splits.into_iter().take(count) {
            pairs.push([state, scatters.len()]);
            split.moved.iter().for_each(|&row| labels[row] = scatters.len() as i64);
            let moved = Scatter::new(features, &split.moved);
            scatters[state] = scatters[state].plus(-1.0, &moved);
            scatters.push(moved);
        }
        Ok(pairs)
    }

    fn merge(&mut self, wanted: usize, apart: &[[usize; 2]]) -> Result<Vec<usize>> {
        merge(self.features, &mut self.partition, &self.prior, wanted, apart)
    }

    /// Splits until there are some more than `wanted` states, and merges back.
    fn round(&mut self, wanted: usize) -> Result<()> {
        let most = wanted + ((wanted as f64 * 0.25) as usize).max(2);
        let sweeps = SWEEPS;
        while let Some(room @ 1..) = most.checked_sub(self.partition.num_states()) {
            let step = (GROWTH * self.partition.num_states() as f64).ceil() as usize;
            if self.split(step.min(room))?.is_empty() {
                break;
            }
            self.sweep(sweeps)?;
        }
        self.merge(wanted, &[])?;
        self.sweep(sweeps)
    }

    /// Repeats rounds until `patience` in a row have gained less than `tolerance`. Keeps the best.
    pub fn grow(
        &mut self,
        wanted: usize,
        patience: usize,
        tolerance: f64,
        report: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let (mut best, mut failures) = ((f64::MIN, self.partition.clone()), 0);
        for _ in 0..MAX_ROUNDS {
            report()?;
            self.round(wanted)?;
            failures = if self.log_likelihood > best.0 + tolerance { 0 } else { failures + 1 };
            if self.log_likelihood > best.0 {
                best = (self.log_likelihood, self.partition.clone());
            }
            if failures >= patience {
                break;
            }
        }
        self.partition = best.1;
        Ok(())
    }

    /// Makes the `count` best splits and as many mergers, with no sweep that could carry the labels
    /// away from the real model's. Returns whether that changed anything, as it must if `forced`.
    pub fn exchange(&mut self, wanted: usize, count: usize, forced: bool) -> Result<bool> {
        let missing = wanted.saturating_sub(self.partition.num_states());
        let pairs = self.split(count + missing)?;
        let owners = self.merge(wanted, if forced { &pairs } else { &[] })?;
        Ok(pairs.iter().any(|&[a, b]| owners[a] != owners[b]))
    }
}
