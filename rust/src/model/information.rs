//! The observed information, by central differences of the exact gradient.

use ndarray::{Array2, ArrayView2};

use super::Model;
use crate::data::Data;
use crate::error::Result;
use crate::inference::Chain;
use crate::linalg::symmetric_eigen;
use crate::parallel;

/// In standard errors: small enough to be linear, large enough to drown rounding.
const IDEAL_STEP: f64 = 1e-3;

/// A direction in which the parameters are free to move.
pub struct Nudge {
    /// Positions in all parameters end to end, and how fast each moves.
    pub entries: Vec<(usize, f64)>,
    /// The first step to try, and the longest that keeps the model valid.
    pub steps: [f64; 2],
}

impl Model {
    /// One row for each nudge, NaN where the model cannot move that way.
    pub fn information(&self, data: &Data, nudges: &[Nudge]) -> Result<Vec<Vec<f64>>> {
        let parameters = self.parameters();
        let flat: Vec<f64> =
            parameters.iter().flat_map(|parameter| parameter.values.clone()).collect();
        let slopes_at = |nudge: &Nudge, step: f64| -> Result<Vec<f64>> {
            let mut moved = flat.clone();
            nudge.entries.iter().for_each(|&(entry, speed)| moved[entry] += step * speed);
            let mut moved = moved.into_iter();
            let values = parameters
                .iter()
                .map(|parameter| moved.by_ref().take(parameter.values.len()).collect());
            let Some(model) = self.with_parameters(values.collect()) else {
                return Ok(vec![f64::NAN; nudges.len()]);
            };
            let gradient = model.gradient(&model.expect(data)?).concat();
            Ok(nudges
                .iter()
                .map(|nudge| {
                    nudge.entries.iter().map(|&(entry, speed)| gradient[entry] * speed).sum()
                })
                .collect())
        };
        let row = |index: usize| {
            let [mut step, longest] = nudges[index].steps;
            let mut row = Vec::new();
            for _ in 0..6 {
                let (ahead, behind) =
                    (slopes_at(&nudges[index], step)?, slopes_at(&nudges[index], -step)?);
                row = behind
                    .iter()
                    .zip(ahead)
                    .map(|(behind, ahead)| (behind - ahead) / (2.0 * step))
                    .collect();
                let ideal = if row[index].is_nan() {
                    step / 100.0
                } else {
                    IDEAL_STEP / row[index].abs().sqrt()
                };
                let ideal = ideal.min(step * 1e4).min(longest);
                if (0.01..10.0).contains(&(step / ideal)) {
                    break;
                }
                step = ideal;
            }
            Ok(row)
        };
        parallel::map(
            nudges.len(),
            nudges.len() * data.num_rows() * self.density_cost() > 20_000,
            row,
        )
    }
}

/// Columns `R` with `R R'` the inverse of the information wherever that curves down, and columns
/// that span the rest. `flat` is the least eigenvalue that counts, at a unit diagonal.
pub fn inverse_root(information: ArrayView2<f64>, flat: f64) -> [Array2<f64>; 2] {
    let size = information.nrows();
    let curves =
        |i: usize| information[[i, i]] > 0.0 && information.row(i).iter().all(|x| x.is_finite());
    let is_curved: Vec<bool> = (0..size).map(curves).collect();
    let scale = |i: usize| {
        Some(information[[i, i]].abs().sqrt().recip()).filter(|x| x.is_finite()).unwrap_or(1.0)
    };
    let scaled = Array2::from_shape_fn([size; 2], |(i, j)| match is_curved[i] && is_curved[j] {
        true => (information[[i, j]] + information[[j, i]]) / 2.0 * scale(i) * scale(j),
        false => 0.0,
    });
    let eigen = (size > 0).then(|| symmetric_eigen(scaled.view())).flatten();
    let (values, vectors) = eigen.unwrap_or_else(|| (vec![0.0; size], Array2::eye(size)));
    let num_flat = values.partition_point(|&value| value <= flat);
    [
        Array2::from_shape_fn((size, size - num_flat), |(i, j)| {
            scale(i) * vectors[[i, num_flat + j]] / values[num_flat + j].sqrt()
        }),
        Array2::from_shape_fn((size, num_flat), |(i, j)| scale(i) * vectors[[i, j]]),
    ]
}
