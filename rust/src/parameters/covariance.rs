//! Full covariance matrices, and the lower factors that go with them.

use ndarray::{Array2, ArrayView2};

use super::Parameter;
use crate::error::{Error, Result};
use crate::linalg::{cholesky, symmetric_eigen};

/// Matrices that were held in single precision are symmetric to this share of their scale.
const SYMMETRY_SLACK: f64 = 1e-6;
/// A factor belongs to a matrix if their difference is rounding, at this share of the scale.
const FACTOR_SLACK: f64 = 1e-13;

fn square(values: &[f64], size: usize) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape([size; 2], values).expect("square")
}

/// The first entry at which two matrices differ by more than `slack` of the first one's scale.
fn mismatch(matrix: ArrayView2<f64>, other: ArrayView2<f64>, slack: f64) -> Option<(usize, usize)> {
    let scale = |i: usize| matrix[[i, i]].abs().sqrt();
    let agrees = |(i, j)| (matrix[[i, j]] - other[[i, j]]).abs() <= slack * scale(i) * scale(j);
    ndarray::indices(matrix.dim()).into_iter().find(|&at| !agrees(at))
}

/// Makes the matrices exactly symmetric, and returns their factors: those `given` that agree with
/// them, and else new ones.
pub fn read(name: &str, values: &mut [f64], size: usize, given: &[f64]) -> Result<Vec<f64>> {
    let mut factors = Vec::with_capacity(values.len());
    let mut given = given.chunks_exact(size * size);
    for (state, values) in values.chunks_mut(size * size).enumerate() {
        let matrix = square(values, size);
        if let Some((i, j)) = mismatch(matrix, matrix.t(), SYMMETRY_SLACK) {
            return Err(Error::Invalid(format!(
                "{name}[{state}, {i}, {j}] must be equal to its mirror image in a symmetric \
                 matrix, got {:?}",
                matrix[[i, j]]
            )));
        }
        let matrix = Array2::from_shape_fn([size; 2], |(i, j)| {
            let (entry, mirrored) = (matrix[[i, j]], matrix[[j, i]]);
            if entry == mirrored { entry } else { entry.midpoint(mirrored) }
        });
        let belongs = |factor: &ArrayView2<f64>| {
            let is_lower = |((i, j), &x): ((usize, usize), &f64)| {
                if i == j { x > 0.0 } else { i > j || x == 0.0 }
            };
            factor.indexed_iter().all(is_lower)
                && mismatch(matrix.view(), factor.dot(&factor.t()).view(), FACTOR_SLACK).is_none()
        };
        match given.next().map(|factor| square(factor, size)).filter(belongs) {
            Some(factor) => factors.extend(factor),
            None => factors.extend(&cholesky(matrix.view()).ok_or_else(|| {
                let least = symmetric_eigen(matrix.view()).map_or(f64::NAN, |eigen| eigen.0[0]);
                Error::Invalid(format!(
                    "{name}[{state}] must be positive definite, got an eigenvalue of {least:.2e}"
                ))
            })?),
        }
        values.iter_mut().zip(&matrix).for_each(|(value, &entry)| *value = entry);
    }
    Ok(factors)
}

/// The factors of new values, which keep those of unchanged matrices. None unless all are definite.
pub fn refactor(parameter: &Parameter, values: &[f64]) -> Option<Vec<f64>> {
    let (size, mut factors) = (parameter.row_len(), parameter.factors.clone());
    let matrices = values.chunks(size * size).zip(parameter.values.chunks(size * size));
    for (factor, (new, old)) in factors.chunks_mut(size * size).zip(matrices) {
        if new != old {
            factor.copy_from_slice(cholesky(square(new, size))?.as_slice()?);
        }
    }
    Some(factors)
}
