//! Durations with a probability of their own for each length.

use super::{DurationKind, Durations};
use crate::error::Result;
use crate::parameters::{Axis, Declaration, Definition, Domain, Parameter};
use crate::regression::Sums;

pub const TABULATED: DurationKind = DurationKind {
    name: "tabulated_durations",
    parameters: &[Declaration::new(
        "probs",
        "probability of duration",
        &[Axis::State, Axis::Duration],
        Domain::Simplex,
    )],
    build: |definition| Ok(Box::new(Tabulated(definition["probs"].clone()))),
};

/// `Sums::counts` has the expected number of visits for each entry.
struct Tabulated(Parameter);

impl Tabulated {
    /// Each of a state's entries, and its duration less 1.
    fn entries(&self, state: usize) -> impl Iterator<Item = (usize, usize)> {
        let pattern = self.0.pattern.as_ref().expect("probabilities have a pattern");
        pattern.row(state).map(move |entry| (entry, pattern.columns[entry]))
    }

    fn longest(&self, state: usize) -> usize {
        self.entries(state).last().map_or(0, |(_, extra)| extra) + 1
    }

    /// With extra visits, mostly short, that pull on the probabilities as the start does.
    fn counts(&self, sums: &Sums, pulls: &[f64]) -> Vec<f64> {
        let mut counts = sums.counts.clone();
        for (state, pull) in pulls.iter().enumerate() {
            let longest = self.longest(state);
            for (entry, extra) in self.entries(state) {
                counts[entry] += pull * self.0.values[entry] * (longest - 1 - extra) as f64;
            }
        }
        counts
    }
}

impl Durations for Tabulated {
    fn mean(&self, state: usize) -> f64 {
        self.entries(state).map(|(entry, extra)| self.0.values[entry] * (extra + 1) as f64).sum()
    }

    fn is_bounded(&self) -> bool {
        true
    }

    fn staying_odds(&self, state: usize, _least_len: usize) -> Result<Vec<f64>> {
        let (mut odds, mut longer) = (vec![0.0; self.longest(state)], 0.0);
        self.entries(state).for_each(|(entry, extra)| odds[extra] = self.0.values[entry]);
        for own in odds.iter_mut().rev() {
            (*own, longer) = (longer / *own, longer + *own);
        }
        Ok(odds)
    }

    fn zero(&self) -> Sums {
        Sums::of_counts(self.0.values.len())
    }

    fn collect(&self, state: usize, visits: &[f64], sums: &mut Sums) {
        for (entry, extra) in self.entries(state) {
            sums.counts[entry] += visits.get(extra).unwrap_or(&0.0);
        }
    }

    fn maximize(&self, sums: &Sums, pulls: &[f64], next: &mut Definition) -> Result<()> {
        next["probs"].fit_counts(self.counts(sums, pulls));
        Ok(())
    }

    fn gradient(&self, sums: &Sums, pulls: &[f64], out: &mut Definition) {
        out["probs"].values = self.counts(sums, pulls);
    }
}
