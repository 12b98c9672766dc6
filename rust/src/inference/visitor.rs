//! What a caller does with the results of a pass, and the totals that every pass finds.

use super::{Posterior, Recursion};
use crate::data::{Frame, Source};
use crate::error::{Error, Result};

/// What to do with each group once the recursions have run.
pub trait Pass: Sync {
    type Sum: Send;

    fn recursion(&self) -> Recursion<'_>;
    fn zero(&self) -> Self::Sum;
    /// May be called again for the same rows, with a fresh sum, after a shortcut has failed.
    fn visit(&self, posterior: &Posterior, sum: &mut Self::Sum) -> Result<()>;
    fn merge(&self, sum: &mut Self::Sum, other: Self::Sum);

    /// Follows a sum's last visit.
    fn finish(&self, _sum: &mut Self::Sum) {}

    /// Whether it reads each sequence's last filtered distribution.
    fn needs_exact_ends(&self) -> bool {
        false
    }

    /// Roughly the number of values in a sum.
    fn sum_len(&self) -> usize {
        0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub log_likelihood: f64,
    pub num_observations: usize,
    /// The first sequence and step with probability zero.
    pub impossible: Option<(usize, usize)>,
    pub has_gaps: bool,
}

impl Totals {
    pub fn require_possible(self) -> Result<Self> {
        self.impossible
            .map_or(Ok(self), |(sequence, step)| Err(Error::Impossible { sequence, step }))
    }

    pub fn of_frame(frame: &Frame, num_observations: usize) -> Self {
        let has_gaps = [Source::Obs, Source::Controls].iter().any(|&s| frame.has_gaps[s as usize]);
        Self { num_observations, has_gaps, ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.num_observations += other.num_observations;
        self.impossible = self.impossible.into_iter().chain(other.impossible).min();
        self.has_gaps |= other.has_gaps;
    }
}

/// Adds up the results of tasks, in their order.
pub(super) fn merge_all<P: Pass>(pass: &P, results: Vec<(Totals, P::Sum)>) -> (Totals, P::Sum) {
    let merged = results.into_iter().reduce(|(mut totals, mut sum), (more_totals, more)| {
        totals.merge(more_totals);
        pass.merge(&mut sum, more);
        (totals, sum)
    });
    merged.unwrap_or_else(|| (Totals::default(), pass.zero()))
}
