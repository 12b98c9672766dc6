//! Transitions under which a visit lasts a draw from its state's durations, and then jumps.

mod ages;
mod counts;
mod tabulated;
mod visits;

pub use ages::{Ages, Horizon};

use super::expansion::sparse_matrix;
use super::{Kind, Probabilities, Transitions};
use crate::error::{Error, Result};
use crate::inference::Matrix;
use crate::parameters::Axis::{Destination, State};
use crate::parameters::{self, Declaration, Definition, Domain, Parameter};
use crate::regression::Sums;

pub const SEMI_MARKOV: Kind = Kind {
    name: "semi_markov",
    parameters: &[Declaration::new("jumps", "jump", &[State, Destination], Domain::Simplex)],
    build: |definition, _| Ok(std::sync::Arc::new(SemiMarkov::new(definition)?)),
};

pub type DurationKind = parameters::Kind<fn(&Definition) -> Result<Box<dyn Durations>>>;

pub const DURATION_KINDS: &[DurationKind] =
    &[counts::POISSON, counts::NEGATIVE_BINOMIAL, tabulated::TABULATED];

/// A geometric distribution has all but 1e-9 of its mass within this multiple of its mean.
const GEOMETRIC_REACH: f64 = 21.0;

/// The distribution of the length of a visit to each state.
///
/// A stationary start favours long visits, and makes up for that by a slope against each mean.
/// `pulls` has those slopes, as positive numbers.
pub trait Durations: Send + Sync {
    fn mean(&self, state: usize) -> f64;
    /// Whether there is a longest duration.
    fn is_bounded(&self) -> bool;
    /// For each age from 1, the odds that a visit goes on. The last are 0. Without a bound, they
    /// reach so far beyond `least_len` ages that the rest is lost in rounding.
    fn staying_odds(&self, state: usize, least_len: usize) -> Result<Vec<f64>>;
    fn zero(&self) -> Sums;
    /// `visits` has the expected number of each length from 1.
    fn collect(&self, state: usize, visits: &[f64], sums: &mut Sums);
    fn maximize(&self, sums: &Sums, pulls: &[f64], next: &mut Definition) -> Result<()>;
    /// For probabilities, their expected counts.
    fn gradient(&self, sums: &Sums, pulls: &[f64], out: &mut Definition);
}

/// The one entry of `Sums::children` is that of the durations.
pub struct SemiMarkov {
    jumps: Parameter,
    pub durations: Box<dyn Durations>,
    /// The long-run share of steps from each state into each. As a Markov chain, it has the same
    /// jumps, mean durations and stationary distribution.
    average: Matrix,
}

impl SemiMarkov {
    fn new(definition: &Definition) -> Result<Self> {
        let (jumps, size) = (definition["jumps"].clone(), definition["jumps"].row_len());
        if let Some(place) = jumps.places().find(|place| place % (size + 1) == 0) {
            let state = place / size;
            return Err(Error::Invalid(format!(
                "jumps[{state}, {state}] must be 0, since a visit ends in another state"
            )));
        }
        let part = definition.children.first();
        let part = part.ok_or_else(|| Error::Invalid("durations are missing".into()))?;
        let durations = (DurationKind::find(DURATION_KINDS, part.kind)?.build)(part)?;
        let average = sparse_matrix(size, |state, row| {
            let leaving = durations.mean(state).recip().min(1.0);
            row.extend(jumps_from(&jumps, state).map(|(to, p)| (to, leaving * p)));
            row.push((state, 1.0 - leaving));
        });
        Ok(Self { jumps, durations, average })
    }

    /// Of numbers for the entries of `average`, those that are jumps.
    fn of_jumps(&self, values: &[f64]) -> Vec<f64> {
        let entries = self.average.pattern.positions().zip(values);
        entries.filter(|((from, to), _)| from != to).map(|(_, &value)| value).collect()
    }

    fn pulls(&self, sums: &Sums) -> Vec<f64> {
        let pull = |state| sums.totals.get(state).map_or(0.0, |n| n / self.durations.mean(state));
        (0..self.jumps.row_len()).map(pull).collect()
    }

    /// Brings `next` as near to a Markov chain as its durations and constraints allow.
    pub fn imitate(&self, matrix: &Matrix, next: &mut Definition) -> Result<()> {
        let (dense, mut of_durations) = (matrix.to_dense(), self.durations.zero());
        for (state, &stay) in dense.diag().iter().enumerate() {
            let leave = (1.0 - stay).max(counts::LONGEST_MEAN.recip());
            let visits = std::iter::successors(Some(leave), |last| Some(last * (1.0 - leave)));
            let visits: Vec<f64> = visits.take((GEOMETRIC_REACH / leave) as usize).collect();
            self.durations.collect(state, &visits, &mut of_durations);
        }
        let counts = self.average.pattern.positions().map(|at| dense[at]).collect();
        self.maximize(&Sums { counts, children: vec![of_durations], ..Sums::default() }, next)
    }
}

/// Each state that can follow this one, and its probability.
fn jumps_from(jumps: &Parameter, state: usize) -> impl Iterator<Item = (usize, f64)> {
    let pattern = jumps.pattern.as_ref().expect("probabilities have a pattern");
    pattern.row(state).map(move |entry| (pattern.columns[entry], jumps.values[entry]))
}

impl Transitions for SemiMarkov {
    fn probabilities(&self) -> Probabilities<'_> {
        Probabilities::Constant(&self.average)
    }

    fn maximize(&self, sums: &Sums, next: &mut Definition) -> Result<()> {
        next["jumps"].fit_counts(self.of_jumps(&sums.counts));
        self.durations.maximize(&sums.children[0], &self.pulls(sums), &mut next.children[0])
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        out["jumps"].values = self.of_jumps(&sums.counts);
        self.durations.gradient(&sums.children[0], &self.pulls(sums), &mut out.children[0]);
        Ok(())
    }

    fn as_semi_markov(&self) -> Option<&SemiMarkov> {
        Some(self)
    }
}
