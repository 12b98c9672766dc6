//! The priors on a regression. Those on probabilities lie with each parameter.

use std::f64::consts::{LN_2, PI, TAU};
use std::sync::Arc;

use ndarray::{Array2, Array3, ArrayView3, Axis};
use statrs::function::gamma::ln_gamma;

use super::{Definition, Domain, Link, Parameter};
use crate::error::{Error, Result};
use crate::linalg::{cholesky, invert_lower, log_sum_exp};

#[derive(Clone, Default)]
pub enum Prior {
    #[default]
    Flat,
    /// A ridge on the weights. Where probabilities or rates have none, it is a pseudo-count.
    Strength(f64),
    Wishart(Arc<Wishart>),
}

/// The matrix-normal-inverse-Wishart prior. Everything has the state first, and terms in the order
/// bias, lags, controls.
#[derive(Clone)]
pub struct Wishart {
    pub locations: Array3<f64>,
    /// The inverse factors of the column covariances.
    pub column_whiteners: Vec<Array2<f64>>,
    pub scatters: Array3<f64>,
    /// What the prior adds to each state's number of rows.
    pub counts: Vec<f64>,
    pub log_normalizer: f64,
}

impl Wishart {
    pub fn new(
        locations: Array3<f64>,
        column_scales: ArrayView3<f64>,
        dofs: &[f64],
        scatters: Array3<f64>,
    ) -> Result<Self> {
        let (states, outputs, terms) = locations.dim();
        if column_scales.dim() != (states, terms, terms)
            || scatters.dim() != (states, outputs, outputs)
            || dofs.len() != states
        {
            return Err(Error::Invalid("the arrays of the prior disagree in shape".into()));
        }
        let factor = |matrix| {
            cholesky(matrix).ok_or_else(|| {
                Error::Invalid("the scales of the prior must be positive definite".into())
            })
        };
        let half_log_det = |factor: &Array2<f64>| factor.diag().iter().map(|x| x.ln()).sum::<f64>();
        let (size, terms) = (outputs as f64, terms as f64);
        let (mut column_whiteners, mut log_normalizer) = (Vec::new(), 0.0);
        for (state, &dof) in dofs.iter().enumerate() {
            let columns = factor(column_scales.index_axis(Axis(0), state))?;
            let scatter = factor(scatters.index_axis(Axis(0), state))?;
            let gammas: f64 = (0..outputs).map(|d| ln_gamma((dof - d as f64) / 2.0)).sum();
            log_normalizer += dof * (half_log_det(&scatter) - size * LN_2 / 2.0)
                - gammas
                - size * (size - 1.0) / 4.0 * PI.ln()
                - size * (terms * TAU.ln() / 2.0 + half_log_det(&columns));
            column_whiteners.push(invert_lower(columns.view()));
        }
        let counts = dofs.iter().map(|dof| dof + size + 1.0 + terms).collect();
        Ok(Self { locations, column_whiteners, scatters, counts, log_normalizer })
    }

    /// Adds a state's scale to a scatter matrix, or to the diagonal of one.
    pub fn add_scatter(&self, state: usize, sums: &mut [f64]) {
        let scatter = self.scatters.index_axis(Axis(0), state);
        let step = if sums.len() == scatter.len() { 1 } else { scatter.nrows() + 1 };
        sums.iter_mut().zip(scatter.iter().step_by(step)).for_each(|(sum, entry)| *sum += entry);
    }
}

impl Prior {
    pub(super) fn strength(&self) -> f64 {
        if let Self::Strength(strength) = self { *strength } else { 0.0 }
    }

    pub(super) fn permuted(&self, order: &[usize]) -> Self {
        let Self::Wishart(own) = self else { return self.clone() };
        Self::Wishart(Arc::new(Wishart {
            locations: own.locations.select(Axis(0), order),
            column_whiteners: order.iter().map(|&k| own.column_whiteners[k].clone()).collect(),
            scatters: own.scatters.select(Axis(0), order),
            counts: order.iter().map(|&k| own.counts[k]).collect(),
            log_normalizer: own.log_normalizer,
        }))
    }
}

/// The log probability of seeing each possible outcome once. A rate `r` counts as the odds of a
/// Bernoulli outcome, which adds one event to a rare count and takes one from a frequent one.
fn log_of_each_outcome(biases: &Parameter, link: Link) -> f64 {
    let of_row = |row: &[f64]| {
        let log_total = log_sum_exp(row);
        row.iter().filter(|bias| bias.is_finite()).map(|bias| bias - log_total).sum::<f64>()
    };
    if link == Link::Softmax {
        return biases.values.chunks(biases.row_len()).map(of_row).sum();
    }
    biases.values.iter().filter(|bias| bias.is_finite()).map(|&bias| of_row(&[0.0, bias])).sum()
}

impl Definition {
    /// The log prior is `-ridge / 2` times the squared weights.
    pub fn ridge(&self) -> f64 {
        if self.num_regressors() > 0 { self.prior.strength() } else { 0.0 }
    }

    /// How many more times than in the data each outcome counts as seen.
    pub fn pseudo_count(&self) -> f64 {
        self.plain_discrete_link().map_or(0.0, |_| self.prior.strength())
    }

    /// Of this part and those inside it, but for a Wishart prior, which its part evaluates.
    pub fn log_prior(&self) -> f64 {
        let of_parameter = |parameter: &Parameter| match parameter.domain() {
            Domain::Simplex => parameter.dirichlet_log_density(),
            Domain::Weight if self.ridge() > 0.0 => {
                -0.5 * self.ridge() * parameter.values.iter().map(|w| w * w).sum::<f64>()
            }
            Domain::Bias(link) if self.pseudo_count() > 0.0 => {
                self.pseudo_count() * log_of_each_outcome(parameter, link)
            }
            _ => 0.0,
        };
        self.parameters.iter().map(of_parameter).sum::<f64>()
            + self.children.iter().map(Self::log_prior).sum::<f64>()
    }
}
