//! The observed information, with the prior's, by central differences of the exact gradient.

use ndarray::{Array2, ArrayView2};

use super::directions::Direction;
use crate::data::Data;
use crate::error::Result;
use crate::inference::Chain;
use crate::linalg::symmetric_eigen;
use crate::model::Model;
use crate::parallel;

/// In standard errors: small enough to be linear, large enough to drown rounding.
pub const IDEAL_STEP: f64 = 1e-3;
/// A step is tried again at most this often, until it is near the ideal.
const MOST_TRIES: usize = 6;
/// Roughly in cycles: less work than this is not worth a second thread.
const WORTH_THREADS: usize = 20_000;

pub fn is_worth_threads(model: &Model, data: &Data, num_passes: usize) -> bool {
    num_passes.saturating_mul(data.num_rows() * model.density_cost()) > WORTH_THREADS
}

/// The slope along each direction, at `step` along one of them. NaN where that is no model.
fn slopes(
    model: &Model,
    data: &Data,
    directions: &[Direction],
    along: &Direction,
    step: f64,
) -> Result<Vec<f64>> {
    let Some(moved) = along.applied(model, step) else {
        return Ok(vec![f64::NAN; directions.len()]);
    };
    let mut gradient = moved.gradient(&moved.expect(data)?)?;
    moved.definition.add_prior_gradient(1.0, &mut gradient);
    let gradient: Vec<_> = gradient.all_parameters().collect();
    let slope = |own: &Direction| {
        own.entries.iter().map(|(at, speed)| gradient[at.parameter].values[at.entry] * speed).sum()
    };
    Ok(directions.iter().map(slope).collect())
}

/// A row and a column for each direction, NaN where the model cannot move that way.
pub fn observed_information(
    model: &Model,
    data: &Data,
    directions: &[Direction],
) -> Result<Array2<f64>> {
    let row = |index: usize| {
        let (direction, mut row) = (&directions[index], Vec::new());
        let mut step = direction.first_step.min(direction.longest_step);
        for _ in 0..MOST_TRIES {
            let [ahead, behind] =
                [step, -step].map(|step| slopes(model, data, directions, direction, step));
            row = behind?
                .iter()
                .zip(ahead?)
                .map(|(behind, ahead)| (behind - ahead) / (2.0 * step))
                .collect();
            let ideal = if row[index].is_nan() {
                step / 100.0
            } else {
                IDEAL_STEP / row[index].abs().sqrt()
            };
            let ideal = ideal.min(step * 1e4).min(direction.longest_step);
            if (0.01..10.0).contains(&(step / ideal)) {
                break;
            }
            step = ideal;
        }
        Ok(row)
    };
    let rows =
        parallel::map(directions.len(), is_worth_threads(model, data, directions.len()), row)?;
    Ok(Array2::from_shape_vec([directions.len(); 2], rows.concat()).expect("square"))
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
