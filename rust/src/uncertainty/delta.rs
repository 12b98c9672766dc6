//! The delta method, for any function of a model.

use ndarray::ArrayView1;

use super::Uncertainty;
use super::directions::{Direction, Position};
use crate::error::{Error, Result};
use crate::parallel;

/// In standard errors. A probability's is at most ten times itself, so no step leaves the domain.
const STEP: f64 = 1e-4;
/// A value has no error if what has none moves it by this share of the error that the rest gives.
const UNKNOWN_SHARE: f64 = 0.01;

/// Gives a fixed number of values for any model of one layout.
pub type Function<'a> = &'a dyn Fn(crate::model::Model) -> Result<Vec<f64>>;

impl Uncertainty {
    fn combination(&self, speeds: ArrayView1<f64>) -> Direction {
        let scaled = self.directions.free.iter().zip(speeds).flat_map(|(direction, &speed)| {
            direction.entries.iter().map(move |&(at, own)| (at, own * speed))
        });
        Direction::of_entries(scaled.collect())
    }

    /// For each value of `function`, the sum over the directions of its squared slope.
    fn squared_slopes(
        &self,
        function: Function,
        count: usize,
        directions: impl Iterator<Item = Direction>,
    ) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; count];
        for direction in directions {
            parallel::checkpoint()?;
            let moved = [STEP, -STEP].map(|step| direction.applied(&self.model, step));
            let [Some(ahead), Some(behind)] = moved else { continue };
            let (ahead, behind) = (function(ahead)?, function(behind)?);
            if ahead.len() != count || behind.len() != count {
                return Err(Error::Invalid("function must always return one shape".into()));
            }
            for ((sum, ahead), behind) in sums.iter_mut().zip(ahead).zip(behind) {
                *sum += ((ahead - behind) / (2.0 * STEP)).powi(2);
            }
        }
        Ok(sums)
    }

    /// The standard errors of the `count` values of `function`. A value that hangs on parameters
    /// which are on a boundary, or not identified, gets NaN.
    pub fn errors_of(&self, function: Function, count: usize) -> Result<Vec<f64>> {
        let along_axes = self.root.columns().into_iter().map(|axis| self.combination(axis));
        let variances = self.squared_slopes(function, count, along_axes)?;

        let parameters: Vec<_> = self.model.definition.all_parameters().collect();
        let in_proportion = |&at: &Position| {
            Direction::of_entries(vec![(at, parameters[at.parameter].values[at.entry])])
        };
        let flat = self.flat.columns().into_iter().map(|axis| self.combination(axis));
        let bounded = self.directions.on_boundary.iter().map(in_proportion);
        let unknown = self.squared_slopes(function, count, flat.chain(bounded))?;

        let error = |(variance, unknown): (f64, f64)| match variance.sqrt() {
            error if unknown.sqrt() <= UNKNOWN_SHARE * error => error,
            _ => f64::NAN,
        };
        Ok(variances.into_iter().zip(unknown).map(error).collect())
    }
}
