//! Every state's covariance, with its factor, in any of the three structures.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2};

use super::whitener::Whitener;
use crate::linalg::{cholesky, dot, invert_lower, symmetric_eigen};
use crate::regression::{GivensQr, NO_EVIDENCE, Slot, Ties};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    Full,
    Diagonal,
    Spherical,
}

#[derive(Clone)]
pub struct Covariances {
    structure: Structure,
    size: usize,
    /// State after state: a matrix, a diagonal or one number.
    pub values: Vec<f64>,
    /// Lower factors of full matrices. Factoring a floored matrix again would lose the floor.
    pub factors: Vec<f64>,
    pub ties: Arc<Ties>,
    pub half_log_dets: Vec<f64>,
    /// The inverse factors, if the outputs are coupled.
    pub(super) whiteners: Vec<Whitener>,
    /// The inverse diagonals of the factors.
    pub(super) inverse_deviations: Vec<f64>,
    deviations: Vec<f64>,
}

impl Covariances {
    /// None unless all are positive definite. `factors` may be empty.
    pub fn new(
        structure: Structure,
        size: usize,
        values: Vec<f64>,
        factors: Vec<f64>,
        ties: Arc<Ties>,
    ) -> Option<Self> {
        let structure = if size == 1 { Structure::Diagonal } else { structure };
        let (half_log_dets, whiteners, inverse_deviations, deviations) = Default::default();
        let mut new = Self {
            structure,
            size,
            values,
            factors,
            ties,
            half_log_dets,
            whiteners,
            inverse_deviations,
            deviations,
        };
        for state in 0..new.values.len() / new.len() {
            if new.is_coupled() {
                if new.factors.len() == state * new.len() {
                    new.factors.extend(&cholesky(new.square(&new.values, state))?);
                }
                let inverse = invert_lower(new.square(&new.factors, state));
                new.whiteners.push(Whitener::new(inverse.view()));
                new.inverse_deviations.extend(inverse.diag());
            } else {
                (0..size).for_each(|d| {
                    new.inverse_deviations.push(new.entry(state, d, d).sqrt().recip())
                });
            }
            new.half_log_dets
                .push(-new.inverse_deviations[state * size..].iter().map(|x| x.ln()).sum::<f64>());
        }
        new.deviations = new.inverse_deviations.iter().map(|inverse| inverse.recip()).collect();
        new.half_log_dets.iter().chain(&new.values).all(|x| x.is_finite()).then_some(new)
    }

    /// Keeps the factor of every matrix that is unchanged.
    pub fn with_values(&self, values: Vec<f64>) -> Option<Self> {
        let mut factors = self.factors.clone();
        for (state, factor) in factors.chunks_mut(self.len()).enumerate() {
            if self.square(&values, state) != self.square(&self.values, state) {
                factor.copy_from_slice(cholesky(self.square(&values, state))?.as_slice()?);
            }
        }
        Self::new(self.structure, self.size, values, factors, self.ties.clone())
    }

    pub fn is_coupled(&self) -> bool {
        self.structure == Structure::Full
    }

    /// The number of values for each state.
    pub(super) fn len(&self) -> usize {
        match self.structure {
            Structure::Full => self.size * self.size,
            Structure::Diagonal => self.size,
            Structure::Spherical => 1,
        }
    }

    fn square<'a>(&self, values: &'a [f64], state: usize) -> ArrayView2<'a, f64> {
        ArrayView2::from_shape([self.size; 2], &values[state * self.len()..][..self.len()])
            .expect("square")
    }

    #[inline]
    pub fn entry(&self, state: usize, i: usize, j: usize) -> f64 {
        match self.structure {
            Structure::Full => self.values[(state * self.size + i) * self.size + j],
            _ if i != j => 0.0,
            Structure::Diagonal => self.values[state * self.size + i],
            Structure::Spherical => self.values[state],
        }
    }

    /// The matrix that turns a state's residuals into independent standard ones.
    pub fn whitener(&self, state: usize) -> Array2<f64> {
        if self.is_coupled() {
            return invert_lower(self.square(&self.factors, state));
        }
        Array2::from_diag(&Array1::from(
            self.inverse_deviations[state * self.size..][..self.size].to_vec(),
        ))
    }

    /// Fills `out` with `centre` plus noise of this covariance, from independent standard draws.
    #[inline(always)]
    pub fn draw(
        &self,
        state: usize,
        centre: &[f64],
        mut noise: impl FnMut() -> f64,
        out: &mut [f64],
    ) {
        if self.is_coupled() {
            out.fill_with(noise);
            for d in (0..self.size).rev() {
                out[d] = centre[d]
                    + dot(&self.factors[(state * self.size + d) * self.size..][..=d], out);
            }
        } else {
            for ((out, centre), deviation) in
                out.iter_mut().zip(centre).zip(&self.deviations[state * self.size..])
            {
                *out = centre + deviation * noise();
            }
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
    ) -> Option<Self> {
        let (len, spherical) = (self.len(), self.structure == Structure::Spherical);
        let average = |values: &[f64]| values.iter().sum::<f64>() / self.size as f64;
        let mut values =
            if spherical { scatters.chunks(self.size).map(average).collect() } else { scatters };
        let mut counts: Vec<f64> =
            counts.iter().flat_map(|&count| std::iter::repeat_n(count, len)).collect();
        self.ties.pool(&mut values);
        self.ties.pool(&mut counts);
        let mut factors = self.factors.clone();
        for (entry, value) in values.iter_mut().enumerate() {
            *value /= counts[entry];
            if self.ties.slots[entry] == Slot::Fixed || counts[entry] < NO_EVIDENCE {
                *value = self.values[entry];
            } else if !self.is_coupled() && !value.is_nan() {
                *value = value.max(if spherical { average(floors) } else { floors[entry % len] });
            }
        }
        for (state, factor) in factors.chunks_mut(len).enumerate() {
            if self.square(&values, state) != self.square(&self.values, state) {
                let floored = floor_matrix(&mut values[state * len..][..len], floors)?;
                factor.iter_mut().zip(&floored).for_each(|(out, &entry)| *out = entry);
            }
        }
        Self::new(self.structure, self.size, values, factors, self.ties.clone())
    }

    /// The least eigenvalue in units of `floors`, leaving out the columns that have none.
    pub(super) fn floor_margin(&self, state: usize, floors: &[Option<f64>]) -> Option<f64> {
        let kept: Vec<(usize, f64)> =
            floors.iter().enumerate().filter_map(|(d, f)| Some((d, (*f)?))).collect();
        if kept.is_empty()
            || !self.ties.slots[state * self.len()..][..self.len()].contains(&Slot::Own)
        {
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
    let scales: Vec<f64> = floors.iter().map(|floor| floor.sqrt()).collect();
    let scaled = Array2::from_shape_fn([size; 2], |(i, j)| matrix[[i, j]] / scales[i] / scales[j]);
    let (eigenvalues, vectors) = symmetric_eigen(scaled.view())?;
    let mut triangle = GivensQr::new(size);
    for (value, vector) in eigenvalues.iter().zip(vectors.columns()) {
        let scale = value.max(1.0).sqrt();
        triangle.insert(
            &mut vector
                .iter()
                .zip(&scales)
                .map(|(v, unit)| scale * v * unit)
                .chain([0.0])
                .collect::<Vec<_>>(),
        );
    }
    let factor =
        Array2::from_shape_fn([size; 2], |(i, j)| triangle.row(j)[i] * triangle.row(j)[j].signum());
    for (entry, value) in values.iter_mut().enumerate() {
        *value = factor.row(entry / size).dot(&factor.row(entry % size));
    }
    Some(factor)
}
