//! Every state's covariance, full or diagonal, in the forms that the kernels take.

use ndarray::{Array1, Array2, ArrayView2};

use super::whitener::Whitener;
use crate::linalg::{cholesky, dot, invert_lower, symmetric_eigen};
use crate::parameters::{NO_WEIGHT, Parameter, Slot};
use crate::regression::GivensQr;

pub struct Covariances {
    /// State after state: a matrix or a diagonal. A spherical one is a diagonal of tied entries.
    parameter: Parameter,
    size: usize,
    is_coupled: bool,
    pub half_log_dets: Vec<f64>,
    /// The inverse factors, if the outputs are coupled.
    pub(super) whiteners: Vec<Whitener>,
    /// The inverse diagonals of the factors.
    pub(super) inverse_deviations: Vec<f64>,
    deviations: Vec<f64>,
}

impl Covariances {
    pub fn new(parameter: &Parameter) -> Self {
        let (size, is_coupled) = (parameter.row_len(), parameter.is_full_covariance());
        let (mut whiteners, mut inverse_deviations) = (Vec::new(), Vec::new());
        if is_coupled {
            for factor in parameter.factors.chunks(size * size) {
                let inverse =
                    invert_lower(ArrayView2::from_shape([size; 2], factor).expect("square"));
                whiteners.push(Whitener::new(inverse.view()));
                inverse_deviations.extend(inverse.diag());
            }
        } else {
            inverse_deviations
                .extend(parameter.values.iter().map(|variance| variance.sqrt().recip()));
        }
        let half_log_det = |inverses: &[f64]| -inverses.iter().map(|x| x.ln()).sum::<f64>();
        Self {
            half_log_dets: inverse_deviations.chunks(size).map(half_log_det).collect(),
            deviations: inverse_deviations.iter().map(|inverse| inverse.recip()).collect(),
            parameter: parameter.clone(),
            size,
            is_coupled,
            whiteners,
            inverse_deviations,
        }
    }

    pub fn is_coupled(&self) -> bool {
        self.is_coupled
    }

    /// The number of values for each state.
    fn len(&self) -> usize {
        if self.is_coupled { self.size * self.size } else { self.size }
    }

    #[inline]
    pub fn entry(&self, state: usize, i: usize, j: usize) -> f64 {
        match self.is_coupled {
            true => self.parameter.values[(state * self.size + i) * self.size + j],
            false if i == j => self.parameter.values[state * self.size + i],
            false => 0.0,
        }
    }

    /// The matrix that turns a state's residuals into independent standard ones.
    pub fn whitener(&self, state: usize) -> Array2<f64> {
        if self.is_coupled {
            let factor = &self.parameter.factors[state * self.len()..][..self.len()];
            return invert_lower(ArrayView2::from_shape([self.size; 2], factor).expect("square"));
        }
        Array2::from_diag(&Array1::from(
            self.inverse_deviations[state * self.size..][..self.size].to_vec(),
        ))
    }

    /// Fills `out` with noise of this covariance, from independent standard draws.
    #[inline(always)]
    pub fn draw(&self, state: usize, noise: impl FnMut() -> f64, out: &mut [f64]) {
        out.fill_with(noise);
        for d in (0..self.size).rev() {
            let row = state * self.size + d;
            out[d] = match self.is_coupled {
                true => dot(&self.parameter.factors[row * self.size..][..=d], out),
                false => self.deviations[row] * out[d],
            };
        }
    }

    /// The maximum-likelihood covariances whose eigenvalues, in units of `floors`, are at least 1.
    ///
    /// `scatters` has a matrix for each state if the outputs are coupled, else a diagonal.
    pub(super) fn estimate(
        &self,
        scatters: Vec<f64>,
        counts: &[f64],
        floors: &[f64],
    ) -> Option<Parameter> {
        let (len, old) = (self.len(), &self.parameter);
        let mut new = Parameter {
            layout: old.layout.clone(),
            values: scatters,
            factors: old.factors.clone(),
        };
        let mut counts: Vec<f64> =
            counts.iter().flat_map(|&count| std::iter::repeat_n(count, len)).collect();
        old.ties.pool(&mut new.values);
        old.ties.pool(&mut counts);
        let mean_floor = floors.iter().sum::<f64>() / self.size as f64;
        for (entry, value) in new.values.iter_mut().enumerate() {
            *value /= counts[entry];
            if old.ties.slots[entry] == Slot::Fixed || counts[entry] < NO_WEIGHT {
                *value = old.values[entry];
            } else if !value.is_finite() {
                return None;
            } else if !self.is_coupled {
                *value = value.max(if old.shown[1] { floors[entry % len] } else { mean_floor });
            }
        }
        let matrices = new.values.chunks_mut(len).zip(old.values.chunks(len));
        for (factor, (matrix, old)) in new.factors.chunks_mut(len).zip(matrices) {
            if matrix != old {
                let floored = floor_matrix(matrix, floors)?;
                factor.iter_mut().zip(&floored).for_each(|(out, &entry)| *out = entry);
            }
        }
        Some(new)
    }

    /// The least eigenvalue in units of `floors`, leaving out the columns that have none.
    pub(super) fn floor_margin(&self, state: usize, floors: &[Option<f64>]) -> Option<f64> {
        let kept: Vec<(usize, f64)> =
            floors.iter().enumerate().filter_map(|(d, f)| Some((d, (*f)?))).collect();
        let is_own = |entry: usize| !(self.parameter.fixed[entry] || self.parameter.shared[entry]);
        if kept.is_empty() || !(state * self.len()..(state + 1) * self.len()).any(is_own) {
            return None;
        }
        let scaled = |(i, j): (usize, usize)| {
            self.entry(state, kept[i].0, kept[j].0) / kept[i].1.sqrt() / kept[j].1.sqrt()
        };
        if !self.is_coupled() {
            return (0..kept.len()).map(|d| scaled((d, d))).reduce(f64::min);
        }
        Some(symmetric_eigen(Array2::from_shape_fn([kept.len(); 2], scaled).view())?.0[0])
    }
}

/// Lifts the eigenvalues of a symmetric matrix to the floor, and returns its lower factor.
fn floor_matrix(values: &mut [f64], floors: &[f64]) -> Option<Array2<f64>> {
    let size = floors.len();
    let matrix = Array2::from_shape_fn([size; 2], |(i, j)| values[i * size + j]);
    if cholesky((&matrix - Array2::from_diag(&Array1::from(floors.to_vec()))).view()).is_some()
        && let Some(factor) = cholesky(matrix.view())
    {
        return Some(factor);
    }
    let units: Vec<f64> = floors.iter().map(|floor| floor.sqrt()).collect();
    let scaled = Array2::from_shape_fn([size; 2], |(i, j)| matrix[[i, j]] / units[i] / units[j]);
    let (eigenvalues, vectors) = symmetric_eigen(scaled.view())?;
    let mut factor = GivensQr::new(size);
    for (value, vector) in eigenvalues.iter().zip(vectors.columns()) {
        let scale = value.max(1.0).sqrt();
        factor.insert(
            &mut vector
                .iter()
                .zip(&units)
                .map(|(v, unit)| scale * v * unit)
                .chain([0.0])
                .collect::<Vec<_>>(),
        );
    }
    let factor =
        Array2::from_shape_fn([size; 2], |(i, j)| factor.row(j)[i] * factor.row(j)[j].signum());
    for (entry, value) in values.iter_mut().enumerate() {
        *value = factor.row(entry / size).dot(&factor.row(entry % size));
    }
    Some(factor)
}
