//! The mean of each row's mixture below a quantile, by integrating its distribution function.
//!
//! For any distribution, that mean is the quantile less the area under the distribution function
//! up to it, over the level. So a family needs no formula of its own.

use std::f64::consts::PI;

use super::Model;
use super::predictive::Mixture;
use crate::data::{Data, Sink, Support};
use crate::error::Result;

/// The error allowed, as a share of the area that the first stretch could hold.
const TOLERANCE: f64 = 1e-10;
/// A stretch is halved at least and at most this often.
const HALVINGS: [usize; 2] = [2, 40];

/// Adaptive Simpson's rule. It misses no narrow component, since the function only rises.
struct Simpson<F> {
    function: F,
    tolerance: f64,
}

impl<F: Fn(f64) -> f64> Simpson<F> {
    fn area(&self, [low, high]: [f64; 2]) -> f64 {
        self.refined([low, high], [low, low.midpoint(high), high].map(&self.function), 0)
    }

    fn refined(&self, [low, high]: [f64; 2], [a, c, e]: [f64; 3], depth: usize) -> f64 {
        let middle = low.midpoint(high);
        let [b, d] = [low.midpoint(middle), middle.midpoint(high)].map(&self.function);
        let rough = (high - low) * (a + 4.0 * c + e) / 6.0;
        let fine = (high - low) * (a + 4.0 * b + 2.0 * c + 4.0 * d + e) / 12.0;
        let is_rough = depth < HALVINGS[0] || (fine - rough).abs() > self.tolerance;
        if !is_rough || depth == HALVINGS[1] || !(low < middle && middle < high) {
            return fine + (fine - rough) / 15.0;
        }
        self.refined([low, middle], [a, b, c], depth + 1)
            + self.refined([middle, high], [c, d, e], depth + 1)
    }
}

impl Mixture<'_> {
    fn shortfall(&self, column: usize, level: f64) -> f64 {
        let (support, quantile) = (self.emissions.support(column), self.quantile(column, level));
        let below = |value: f64| self.tails(column, value)[0];
        let lowest = match support {
            _ if self.emissions.is_angle(column) => -PI,
            Support::Real => f64::MIN,
            _ => 0.0,
        };
        // Straight lines between whole numbers have the area of the steps, less half of the last.
        let function = |value: f64| match support.is_discrete() {
            true => {
                let share = value - value.floor();
                (1.0 - share) * below(value.floor()) + share * below(value.ceil())
            }
            false => below(value.max(lowest.next_up())),
        };
        let spread = quantile - self.quantile(column, level / 2.0);
        let mut width = match support.is_discrete() {
            // A power of two keeps the halves on whole numbers.
            true => spread.max(1.0).log2().ceil().exp2(),
            false => spread.max(f64::EPSILON * quantile.abs()).max(f64::MIN_POSITIVE),
        };
        // Far from zero, the rounding of the values bounds what can be resolved.
        let tolerance = level * (TOLERANCE * width).max(f64::EPSILON * quantile.abs());
        let rule = Simpson { function, tolerance };

        let mut area = if support.is_discrete() { below(quantile) / 2.0 } else { 0.0 };
        let mut high = quantile;
        // A light component far below adds much, however little mass is left.
        while high > lowest && (rule.function)(high) > 0.0 {
            let low = (high - width).max(lowest);
            area += rule.area([low, high]);
            if (rule.function)(low) * width < f64::EPSILON * tolerance {
                break;
            }
            (high, width) = (low, 2.0 * width);
            // Tails as heavy as Cauchy's have no mean.
            if width > f64::MAX.sqrt() * 1e-10 && (rule.function)(low) * width > 1e3 * tolerance {
                return f64::NEG_INFINITY;
            }
        }
        quantile - area / level
    }
}

impl Model {
    /// Like `quantiles`, with the mean of what lies below each.
    pub fn shortfalls(&self, data: &Data, levels: &[f64], out: Sink) -> Result<()> {
        self.for_each_level(data, levels, out, |mixture, column, level| {
            mixture.shortfall(column, level)
        })
    }
}
