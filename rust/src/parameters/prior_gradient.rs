//! The gradient of the log prior, in the conventions of the likelihood's.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};

use super::{Definition, Domain, Link, Parameter, Prior, Wishart};
use crate::linalg::{invert_lower, log_sum_exp};

/// The slopes of the log probability of seeing each possible outcome once.
fn slopes_of_each_outcome(biases: &Parameter, link: Link) -> Vec<f64> {
    let of_row = |row: &[f64]| -> Vec<f64> {
        let (log_total, count) = (log_sum_exp(row), row.iter().filter(|b| b.is_finite()).count());
        let slope = |bias: &f64| 1.0 - count as f64 * (bias - log_total).exp();
        row.iter().map(|bias| if bias.is_finite() { slope(bias) } else { 0.0 }).collect()
    };
    match link {
        Link::Softmax => biases.values.chunks(biases.row_len()).flat_map(of_row).collect(),
        _ => biases.values.iter().map(|&bias| of_row(&[0.0, bias])[1]).collect(),
    }
}

fn precision(covariances: &Parameter, state: usize) -> Array2<f64> {
    let size = covariances.row_len();
    if !covariances.is_full_covariance() {
        let variances = ndarray::aview1(&covariances.values[state * size..][..size]);
        return Array2::from_diag(&variances.recip());
    }
    let factor = &covariances.factors[state * size * size..][..size * size];
    let whitener = invert_lower(ArrayView2::from_shape([size; 2], factor).expect("square"));
    whitener.t().dot(&whitener)
}

impl Definition {
    fn add_wishart_gradient(&self, prior: &Wishart, share: f64, out: &mut Self) {
        let (num_states, size, _) = prior.locations.dim();
        for state in 0..num_states {
            let blocks = self.parameters.iter().filter(|own| own.is_coefficient()).map(|own| {
                let len = own.values.len() / num_states;
                ArrayView2::from_shape((size, len / size), &own.values[state * len..][..len])
                    .expect("whole rows")
            });
            let coefficients = concatenate(Axis(1), &blocks.collect::<Vec<_>>()).expect("biases");
            let (whitener, precision) =
                (&prior.column_whiteners[state], precision(&self["covariances"], state));
            let gap = &prior.locations.index_axis(Axis(0), state) - &coefficients;
            let residuals = gap.dot(&whitener.t());
            let by_coefficient = precision.dot(&residuals).dot(whitener);
            let scatter =
                &prior.scatters.index_axis(Axis(0), state) + residuals.dot(&residuals.t());
            let by_covariance =
                (precision.dot(&scatter).dot(&precision) - prior.counts[state] * &precision) / 2.0;

            let mut first_term = 0;
            for own in &mut out.parameters {
                let len = own.values.len() / num_states;
                let slopes: Vec<f64> = if own.is_coefficient() {
                    let terms = first_term..first_term + len / size;
                    first_term = terms.end;
                    by_coefficient.slice(s![.., terms]).iter().copied().collect()
                } else if own.is_full_covariance() {
                    by_covariance.iter().copied().collect()
                } else if own.domain() == Domain::Covariance {
                    by_covariance.diag().to_vec()
                } else {
                    continue;
                };
                add_share(&mut own.values[state * len..], share, &slopes);
            }
        }
    }

    /// Adds `share` times the gradient of the log prior, a Wishart's included, to `out`.
    pub fn add_prior_gradient(&self, share: f64, out: &mut Self) {
        for (own, out) in self.parameters.iter().zip(&mut out.parameters) {
            let slopes = match own.domain() {
                Domain::Simplex if !own.concentrations.is_empty() => {
                    let counts: Vec<f64> = own.concentrations.iter().map(|c| c - 1.0).collect();
                    own.gradient_of_counts(&counts)
                }
                Domain::Weight if self.ridge() > 0.0 => {
                    own.values.iter().map(|weight| -self.ridge() * weight).collect()
                }
                Domain::Bias(link) if self.pseudo_count() > 0.0 => {
                    let slopes = slopes_of_each_outcome(own, link);
                    slopes.into_iter().map(|slope| self.pseudo_count() * slope).collect()
                }
                _ => continue,
            };
            add_share(&mut out.values, share, &slopes);
        }
        if let Prior::Wishart(prior) = &self.prior {
            self.add_wishart_gradient(prior, share, out);
        }
        for (child, out) in self.children.iter().zip(&mut out.children) {
            child.add_prior_gradient(share, out);
        }
    }
}

fn add_share(sums: &mut [f64], share: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += share * term);
}
