//! Draws of a Gaussian regression from its posterior, under a matrix-normal-inverse-Wishart prior.

use ndarray::{Array2, ArrayView2, Axis, concatenate};
use rand::RngExt;
use rand_distr::StandardNormal;
use statrs::function::gamma::ln_gamma;

use super::{Covariances, Gaussian};
use crate::data::OutputScales;
use crate::emissions::{Conjugate, LogMarginal};
use crate::error::{Error, Result};
use crate::linalg::{add_to, cholesky, dot, invert_lower};
use crate::parameters::{Definition, Parameter, Slot, Wishart};
use crate::random::{Generator, gamma};
use crate::regression::{Moments, Root, Sums};

pub struct GaussianPrior {
    /// Its whiteners are upper triangular.
    wishart: Wishart,
    floors: Vec<f64>,
}

impl Gaussian {
    pub(super) fn conjugate_prior(
        &self,
        sums: &Sums,
        scales: &OutputScales,
        own: &Definition,
    ) -> Result<GaussianPrior> {
        let floors = self.coefficients.design.outputs.clone().map(|c| scales.floor(c)).collect();
        let Some(given) = &self.prior else {
            return Ok(GaussianPrior { wishart: self.weak_prior(sums, scales, own)?, floors });
        };
        let upper = |lower: &Array2<f64>| {
            Some(cholesky(lower.t().dot(lower).view())?.t().as_standard_layout().into_owned())
        };
        let whiteners = given.column_whiteners.iter().map(upper).collect::<Option<_>>();
        let column_whiteners = whiteners.ok_or_else(Error::overflow)?;
        Ok(GaussianPrior { wishart: Wishart { column_whiteners, ..Wishart::clone(given) }, floors })
    }
}

impl Conjugate for GaussianPrior {
    fn draw(&self, sums: &Sums, generator: &mut Generator, next: &mut Definition) -> Result<()> {
        let (now, prior) = (Gaussian::new(next)?, &self.wishart);
        let (num_states, size, num_terms) = now.coefficients.shape;
        let mut counts = sums.counts.clone();
        add_to(&mut counts, &prior.counts);
        let root_of = |state: usize| {
            let (mut moments, terms) =
                (sums.moments[state].clone(), &prior.column_whiteners[state]);
            moments.add_root(&concatenate![Axis(1), *terms, now.prior_residuals(prior, state)]);
            let mut root = moments.root();
            prior.add_scatter(state, &mut root.remainder);
            Ok(root)
        };
        let is_large = num_states * (num_terms + size).pow(3) > 1 << 18;
        let roots = crate::parallel::map(num_states, is_large, root_of)?;

        let is_free = now.coefficients.ties.slots.iter().all(|&slot| slot == Slot::Own);
        let change = if is_free && now.coefficients.ridge == 0.0 {
            // The coefficients can be integrated out, so both are drawn at once.
            counts.iter_mut().zip(&roots).for_each(|(n, root)| *n -= root.rows.nrows() as f64);
            let scatters = roots.iter().flat_map(|root| &root.remainder).copied().collect();
            next["covariances"] = self.covariances(&now, scatters, &counts, generator)?;
            let roots = perturbed(&roots, &Covariances::new(&next["covariances"]), size, generator);
            roots.iter().flat_map(|root| back_substitute(root, num_terms)).collect()
        } else {
            // The best fit to targets with fresh noise is a draw, whatever the constraints.
            let deviation = now.coefficients.ridge.sqrt().recip();
            let mut shifts =
                vec![0.0; if deviation.is_finite() { now.coefficients.flat().len() } else { 0 }];
            shifts.fill_with(|| deviation * generator.sample::<f64, _>(StandardNormal));
            let change =
                now.best_change(&perturbed(&roots, &now.covariances, size, generator), &shifts);
            let scatters = now.scatters(roots, &change);
            next["covariances"] = self.covariances(&now, scatters, &counts, generator)?;
            change
        };
        now.coefficients.add_to(&change, next)
    }

    fn log_marginal<'a>(
        &'a self,
        sums: &'a Sums,
        own: &Definition,
    ) -> Result<Option<LogMarginal<'a>>> {
        let (now, prior) = (Gaussian::new(own)?, &self.wishart);
        if own.parameters.iter().any(|own| own.fixed.contains(&true)) {
            return Ok(None);
        }
        // States can be pooled once their residuals are from the same fit.
        let around_prior = |(state, moments): (usize, &Moments)| {
            let gap = &prior.locations.index_axis(Axis(0), 0) - &now.coefficients.matrix(state);
            let mut moments = moments.clone();
            moments.subtract_fit(gap.as_standard_layout().as_slice().expect("standard layout"));
            moments
        };
        let each: Vec<_> = sums.moments.iter().enumerate().map(around_prior).collect();
        let (mut base, terms) = (now.no_moments(), &prior.column_whiteners[0]);
        let zeros = Array2::zeros((terms.nrows(), now.num_outputs()));
        base.add_root(&concatenate![Axis(1), *terms, zeros]);
        let log_integral = move |states: &[usize]| {
            let mut moments = base.clone();
            states.iter().for_each(|&state| moments.merge(&each[state]));
            self.log_integral(moments.root(), states.iter().map(|&k| sums.counts[k]).sum())
        };
        let of_prior = log_integral(&[]);
        Ok(Some(Box::new(move |states| log_integral(states) - of_prior)))
    }
}

impl GaussianPrior {
    /// Of the first state's prior times the likelihood of `count` rows, whose joint root is given.
    fn log_integral(&self, mut root: Root, count: f64) -> f64 {
        let size = self.floors.len();
        self.wishart.add_scatter(0, &mut root.remainder);
        let pivots = root.each_row().filter_map(|row| row.iter().find(|&&entry| entry != 0.0));
        let of_terms = size as f64 * pivots.map(|pivot| pivot.ln()).sum::<f64>();
        let (coupled, log_det) = match ArrayView2::from_shape([size; 2], &root.remainder) {
            Ok(full) => (size, cholesky(full).map_or(f64::NAN, |own| 2.0 * own.diag().ln().sum())),
            Err(_) => (1, root.remainder.iter().map(|square| square.ln()).sum()),
        };
        let degrees = self.wishart.counts[0] + count - (root.rows.nrows() + coupled + 1) as f64;
        let gammas: f64 = (0..size).map(|d| ln_gamma((degrees - (d % coupled) as f64) / 2.0)).sum();
        gammas - 0.5 * degrees * log_det - of_terms
    }

    /// From the density `|S|^(-count / 2) exp(-trace(scatter / S) / 2)`, pooled over ties.
    fn covariances(
        &self,
        now: &Gaussian,
        scatters: Vec<f64>,
        counts: &[f64],
        generator: &mut Generator,
    ) -> Result<Parameter> {
        let modes = now.covariances.estimate(scatters, counts, &self.floors);
        let mut drawn = modes.ok_or_else(Error::overflow)?;
        let (size, len) = (now.num_outputs(), drawn.values.len() / counts.len());
        let mut totals: Vec<f64> = (0..drawn.values.len()).map(|at| counts[at / len]).collect();
        drawn.ties.pool(&mut totals);
        let (is_coupled, leaders) = (now.covariances.is_coupled(), drawn.layout.clone());
        let block = if is_coupled { len } else { 1 };
        for first in (0..totals.len()).step_by(block) {
            let (own, total) = (first..first + block, totals[first]);
            match leaders.leaders[first] {
                None => {}
                Some(leader) if leader < first => {
                    drawn.values.copy_within(leader..leader + block, first);
                    if is_coupled {
                        drawn.factors.copy_within(leader..leader + block, first);
                    }
                }
                Some(_) if is_coupled => {
                    let mode = ArrayView2::from_shape([size; 2], &drawn.factors[own.clone()]);
                    let spread = inverse_wishart(size, total - (size + 1) as f64, generator);
                    let factor = mode.expect("square").dot(&spread) * total.sqrt();
                    for (at, entry) in own.enumerate() {
                        drawn.factors[entry] = factor[[at / size, at % size]];
                        drawn.values[entry] = factor.row(at / size).dot(&factor.row(at % size));
                    }
                }
                Some(_) => drawn.values[first] *= total / chi_squared(total - 2.0, generator),
            }
        }
        Ok(drawn)
    }
}

/// With almost no degrees of freedom it could underflow, and an idle state's variance overflow.
fn chi_squared(degrees: f64, generator: &mut Generator) -> f64 {
    (2.0 * gamma(degrees / 2.0, generator)).max(1e-30)
}

/// The lower factor of a draw whose scale is the identity, by Bartlett's decomposition.
fn inverse_wishart(size: usize, degrees: f64, generator: &mut Generator) -> Array2<f64> {
    let entry = |(i, j): (usize, usize)| match i.cmp(&j) {
        std::cmp::Ordering::Less => 0.0,
        std::cmp::Ordering::Equal => chi_squared(degrees - (size - 1 - i) as f64, generator).sqrt(),
        std::cmp::Ordering::Greater => generator.sample(StandardNormal),
    };
    invert_lower(Array2::from_shape_fn([size; 2], entry).view())
}

/// With noise of each state's covariance on the residuals of every row.
fn perturbed(
    roots: &[Root],
    covariances: &Covariances,
    size: usize,
    generator: &mut Generator,
) -> Vec<Root> {
    let mut noise = vec![0.0; size];
    let perturb = |(state, root): (usize, &Root)| {
        let mut rows = root.rows.clone();
        for mut row in rows.rows_mut() {
            covariances.draw(state, || generator.sample(StandardNormal), &mut noise);
            let row = row.as_slice_mut().expect("standard layout");
            add_to(row.rchunks_mut(size).next().expect("a row has residuals"), &noise);
        }
        Root { rows, remainder: Vec::new() }
    };
    roots.iter().enumerate().map(perturb).collect()
}

/// The least-squares change of each output's terms. That of a redundant term is zero.
fn back_substitute(root: &Root, num_terms: usize) -> Vec<f64> {
    let mut change = vec![0.0; num_terms * (root.rows.ncols() - num_terms)];
    for row in root.each_row().rev() {
        let (terms, targets) = row.split_at(num_terms);
        let pivot = terms.iter().position(|&entry| entry != 0.0).expect("a row has a pivot");
        for (change, target) in change.chunks_mut(num_terms).zip(targets) {
            change[pivot] = (target - dot(&terms[pivot..], &change[pivot..])) / terms[pivot];
        }
    }
    change
}
