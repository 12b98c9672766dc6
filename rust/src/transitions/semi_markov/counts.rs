//! Durations that are 1 more than a Poisson or a negative binomial count.

use super::{DurationKind, Durations};
use crate::error::{Error, Result};
use crate::parameters::{Axis, Declaration, Definition, Domain, NO_WEIGHT, Parameter, Slot};
use crate::regression::Sums;

pub(super) const LONGEST_MEAN: f64 = 1e5;
/// A table of odds is at most this long.
const MOST_AGES: usize = 1 << 22;
/// A table ends once probabilities have fallen by this much: twice the digits of a float.
const NEGLIGIBLE_FALL: f64 = 1e-32;
/// Keeps every duration possible, however far it lies below the mean.
const HIGHEST_ODDS: f64 = 1e300;

const MEANS: Declaration = Declaration::new(
    "means",
    "mean duration",
    &[Axis::State],
    Domain::Positive([1.0 + 1e-6, LONGEST_MEAN]),
)
.with_plain(5.0);
const DISPERSIONS: Declaration =
    Declaration::new("dispersions", "dispersion", &[Axis::State], Domain::Positive([1e-6, 1e2]));

pub const POISSON: DurationKind =
    DurationKind { name: "poisson_durations", parameters: &[MEANS], build };
pub const NEGATIVE_BINOMIAL: DurationKind =
    DurationKind { name: "negative_binomial_durations", parameters: &[MEANS, DISPERSIONS], build };

/// Each state has its number of visits in `Sums::counts`, and the sum of their counts in `totals`.
struct Counts {
    means: Parameter,
    dispersions: Option<Parameter>,
}

fn build(definition: &Definition) -> Result<Box<dyn Durations>> {
    let (means, dispersions) =
        (definition["means"].clone(), definition.get("dispersions").cloned());
    if let Some((state, mean)) = means.values.iter().enumerate().find(|(_, mean)| **mean < 1.0) {
        return Err(Error::Invalid(format!(
            "means[{state}] must be at least 1, since a visit lasts a step or more; got {mean:?}"
        )));
    }
    Ok(Box::new(Counts { means, dispersions }))
}

impl Counts {
    /// The mean of the count, and its dispersion.
    fn of(&self, state: usize) -> (f64, f64) {
        let dispersion = self.dispersions.as_ref().map_or(0.0, |own| own.values[state]);
        (self.means.values[state] - 1.0, dispersion)
    }

    /// For each state, two numbers such that the slope by the rate is `gain / rate - cost`.
    fn gains_and_costs(&self, sums: &Sums, pulls: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let of_state = |(state, pull): (usize, &f64)| {
            let (rate, dispersion) = self.of(state);
            let weight = (1.0 + dispersion * rate).recip();
            (weight * sums.totals[state], weight * sums.counts[state] + pull)
        };
        pulls.iter().enumerate().map(of_state).unzip()
    }
}

impl Durations for Counts {
    fn mean(&self, state: usize) -> f64 {
        self.means.values[state]
    }

    fn is_bounded(&self) -> bool {
        false
    }

    fn staying_odds(&self, state: usize, least_len: usize) -> Result<Vec<f64>> {
        let (rate, dispersion) = self.of(state);
        let scale = rate / (1.0 + dispersion * rate);
        // First, each count's probability over that of the one before.
        let (mut odds, mut fall) = (Vec::new(), 1.0);
        while fall > NEGLIGIBLE_FALL {
            let count = odds.len() as f64;
            let ratio = scale * (1.0 + dispersion * count) / (1.0 + count);
            fall *= if odds.len() < least_len { 1.0 } else { ratio.min(1.0) };
            odds.push(ratio);
            if odds.len() > MOST_AGES {
                return Err(super::ages::too_long(state));
            }
        }
        let mut later = 0.0;
        for odds in odds.iter_mut().rev() {
            later = (*odds * (1.0 + later)).min(HIGHEST_ODDS);
            *odds = later;
        }
        odds.push(0.0);
        Ok(odds)
    }

    fn zero(&self) -> Sums {
        let size = self.means.values.len();
        Sums { totals: vec![0.0; size], derivatives: vec![[0.0; 2]; size], ..Sums::of_counts(size) }
    }

    fn collect(&self, state: usize, visits: &[f64], sums: &mut Sums) {
        let (rate, dispersion) = self.of(state);
        // The share of a count's variance that is beyond a Poisson count's.
        let excess = |mean: f64| dispersion * mean / (1.0 + dispersion * mean);
        let at_rate = excess(rate);
        let [mut slope, mut curve] = [0.0; 2];
        if dispersion > 0.0 {
            slope = ((dispersion * rate).ln_1p() - at_rate) / dispersion;
            curve = at_rate * at_rate / dispersion - slope;
        }
        for (count, &weight) in visits.iter().enumerate() {
            sums.counts[state] += weight;
            sums.totals[state] += weight * count as f64;
            crate::linalg::add_to(&mut sums.derivatives[state], &[weight * slope, -weight * curve]);
            let own = excess(count as f64);
            slope += own - at_rate;
            curve += own * (1.0 - own) - at_rate * (1.0 - at_rate);
        }
    }

    fn maximize(&self, sums: &Sums, pulls: &[f64], next: &mut Definition) -> Result<()> {
        if self.dispersions.is_some() {
            next["dispersions"].step_in_logs(&sums.derivatives).ok_or_else(Error::overflow)?;
        }
        let ((mut gains, mut costs), ties) = (self.gains_and_costs(sums, pulls), &self.means.ties);
        ties.pool(&mut gains);
        ties.pool(&mut costs);
        let means = self.means.values.iter().enumerate().map(|(state, &old)| {
            let stays = ties.slots[state] == Slot::Fixed || costs[state] < NO_WEIGHT;
            if stays { old } else { 1.0 + gains[state] / costs[state] }
        });
        next["means"].set(means.collect()).ok_or_else(Error::overflow)
    }

    fn gradient(&self, sums: &Sums, pulls: &[f64], out: &mut Definition) {
        if let Some(dispersions) = &self.dispersions {
            out["dispersions"].values = dispersions.gradient_of_logs(&sums.derivatives);
        }
        let (gains, costs) = self.gains_and_costs(sums, pulls);
        for (state, slope) in out["means"].values.iter_mut().enumerate() {
            *slope = gains[state] / self.of(state).0.max(f64::MIN_POSITIVE) - costs[state];
        }
    }
}
