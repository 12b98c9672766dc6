//! Quantiles of each row's mixture, as roots of its distribution function.

use std::f64::consts::PI;

use super::Model;
use super::predictive::Mixture;
use crate::data::{Data, Sink, Support};
use crate::error::Result;

/// The search for the least float that reaches a level. It halves the floats that are left, not the
/// distance, so it needs no scale and ends exactly, within 64 trials.
pub struct Bisection {
    /// Positions in the order of all floats: one that falls short, and one that reaches.
    short: i64,
    reached: i64,
}

/// Turns a float's bits into its position among all floats, or back.
fn mirrored(bits: i64) -> i64 {
    if bits < 0 { i64::MIN - bits } else { bits }
}

impl Bisection {
    pub fn new([lowest, highest]: [f64; 2]) -> Self {
        let [lowest, highest] = [lowest, highest].map(|x| mirrored(x.to_bits() as i64));
        Self { short: lowest - 1, reached: highest }
    }

    fn middle(&self) -> i64 {
        self.short.midpoint(self.reached).max(self.short + 1)
    }

    pub fn is_done(&self) -> bool {
        self.short + 1 >= self.reached
    }

    /// The value to try next, which is the answer once it is done.
    pub fn trial(&self) -> f64 {
        f64::from_bits(mirrored(self.middle()) as u64)
    }

    pub fn narrow(&mut self, trial_reaches: bool) {
        if !self.is_done() {
            *(if trial_reaches { &mut self.reached } else { &mut self.short }) = self.middle();
        }
    }
}

impl Mixture<'_> {
    pub(super) fn quantile(&self, column: usize, level: f64) -> f64 {
        let support = self.emissions.support(column);
        let mut search = Bisection::new(match support {
            _ if self.emissions.is_angle(column) => [-PI, PI],
            Support::Category(count) => [0.0, count as f64 - 1.0],
            Support::Real => [f64::MIN, f64::MAX],
            Support::Proportion | Support::ProportionOrZero => [0.0, 1.0],
            _ => [0.0, f64::MAX],
        });
        while !search.is_done() {
            let value = if support.is_discrete() { search.trial().floor() } else { search.trial() };
            let [below, above] = self.tails(column, value);
            // Whichever tail holds more digits decides. A discrete value's own mass is in neither.
            search.narrow(if level > 0.5 || support.has_mass_at(value) {
                above <= 1.0 - level
            } else {
                below >= level
            });
        }
        search.trial()
    }
}

impl Model {
    /// For each row, each level's quantile of each output, under the data's weights. They are NaN
    /// where a regressor is missing.
    pub fn quantiles(&self, data: &Data, levels: &[f64], out: Sink) -> Result<()> {
        self.for_each_level(data, levels, out, |mixture, column, level| {
            mixture.quantile(column, level)
        })
    }

    pub(super) fn for_each_level(
        &self,
        data: &Data,
        levels: &[f64],
        out: Sink,
        statistic: impl Fn(&Mixture, usize, f64) -> f64 + Sync,
    ) -> Result<()> {
        self.for_each_mixture(data, |row, outputs, mixture| {
            for column in mixture.columns.clone() {
                let is_known = !mixture.mean(column).is_nan();
                for (index, &level) in levels.iter().enumerate() {
                    let value = if is_known { statistic(mixture, column, level) } else { f64::NAN };
                    out.set(row, index * outputs.len() + column, value);
                }
            }
        })
    }
}
