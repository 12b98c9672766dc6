//! The matrix-normal-inverse-Wishart prior, as extra rows of the least-squares problem.

use std::f64::consts::{LN_2, PI, TAU};

use ndarray::{Array2, Array3, ArrayView3, Axis, concatenate};
use statrs::function::gamma::ln_gamma;

use super::Covariances;
use crate::linalg::{cholesky, invert_lower};
use crate::regression::{Coefficients, Root};

/// Everything has the state first, and terms in the order of the coefficients.
pub struct Prior {
    locations: Array3<f64>,
    /// The inverse factors of the column covariances.
    column_whiteners: Vec<Array2<f64>>,
    scatters: Array3<f64>,
    /// What the prior adds to each state's number of rows.
    pub counts: Vec<f64>,
    log_normalizer: f64,
}

impl Prior {
    /// None unless the scales are positive definite.
    pub fn new(
        locations: Array3<f64>,
        column_scales: ArrayView3<f64>,
        dofs: &[f64],
        scatters: Array3<f64>,
    ) -> Option<Self> {
        let (outputs, terms) = (locations.dim().1 as f64, locations.dim().2 as f64);
        let half_log_det = |factor: &Array2<f64>| factor.diag().iter().map(|x| x.ln()).sum::<f64>();
        let (mut column_whiteners, mut log_normalizer) = (Vec::new(), 0.0);
        for ((scale, scatter), &dof) in
            column_scales.outer_iter().zip(scatters.outer_iter()).zip(dofs)
        {
            let factor = cholesky(scale)?;
            let gammas: f64 = (0..outputs as usize).map(|d| ln_gamma((dof - d as f64) / 2.0)).sum();
            log_normalizer += dof * (half_log_det(&cholesky(scatter)?) - outputs * LN_2 / 2.0)
                - gammas
                - outputs * (outputs - 1.0) / 4.0 * PI.ln()
                - outputs * (terms * TAU.ln() / 2.0 + half_log_det(&factor));
            column_whiteners.push(invert_lower(factor.view()));
        }
        let counts = dofs.iter().map(|dof| dof + outputs + 1.0 + terms).collect();
        Some(Self { locations, column_whiteners, scatters, counts, log_normalizer })
    }

    fn residuals(&self, coefficients: &Coefficients, state: usize) -> Array2<f64> {
        let gap = &self.locations.index_axis(Axis(0), state) - &coefficients.matrix(state);
        self.column_whiteners[state].dot(&gap.t())
    }

    pub fn extend(&self, coefficients: &Coefficients, state: usize, root: &mut Root) {
        let rows = concatenate![
            Axis(1),
            self.column_whiteners[state],
            self.residuals(coefficients, state)
        ];
        root.rows = concatenate![Axis(0), root.rows, rows].as_standard_layout().into_owned();
        let scatter = self.scatters.index_axis(Axis(0), state);
        if root.remainder.len() == scatter.len() {
            root.remainder.iter_mut().zip(scatter).for_each(|(sum, entry)| *sum += entry);
        } else {
            root.remainder.iter_mut().zip(scatter.diag()).for_each(|(sum, entry)| *sum += entry);
        }
    }

    pub fn log_density(&self, coefficients: &Coefficients, covariances: &Covariances) -> f64 {
        let penalty = |state: usize| {
            let (whitener, residuals) =
                (covariances.whitener(state), self.residuals(coefficients, state));
            let scatter = &self.scatters.index_axis(Axis(0), state) + residuals.t().dot(&residuals);
            self.counts[state] * covariances.half_log_dets[state]
                + 0.5 * (whitener.dot(&scatter) * &whitener).sum()
        };
        self.log_normalizer - (0..self.counts.len()).map(penalty).sum::<f64>()
    }
}
