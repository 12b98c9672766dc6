//! The matrix-normal-inverse-Wishart prior, as extra rows of the least-squares problem.

use ndarray::{Array2, Axis, concatenate};

use super::Gaussian;
use crate::parameters::Wishart;
use crate::regression::Root;

impl Gaussian {
    pub(super) fn prior_residuals(&self, prior: &Wishart, state: usize) -> Array2<f64> {
        let gap = &prior.locations.index_axis(Axis(0), state) - &self.coefficients.matrix(state);
        prior.column_whiteners[state].dot(&gap.t())
    }

    pub(super) fn add_prior(&self, prior: &Wishart, state: usize, root: &mut Root) {
        let rows = concatenate![
            Axis(1),
            prior.column_whiteners[state],
            self.prior_residuals(prior, state)
        ];
        root.rows = concatenate![Axis(0), root.rows, rows].as_standard_layout().into_owned();
        prior.add_scatter(state, &mut root.remainder);
    }

    pub(super) fn prior_log_density(&self, prior: &Wishart) -> f64 {
        let penalty = |state: usize| {
            let (whitener, residuals) =
                (self.covariances.whitener(state), self.prior_residuals(prior, state));
            let scatter =
                &prior.scatters.index_axis(Axis(0), state) + residuals.t().dot(&residuals);
            prior.counts[state] * self.covariances.half_log_dets[state]
                + 0.5 * (whitener.dot(&scatter) * &whitener).sum()
        };
        prior.log_normalizer - (0..prior.counts.len()).map(penalty).sum::<f64>()
    }
}
