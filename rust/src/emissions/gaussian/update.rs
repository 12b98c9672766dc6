//! The Gaussian M-step and gradient, from each state's moments.

use ndarray::Array2;

use super::Gaussian;
use crate::data::OutputScales;
use crate::error::{Error, Result};
use crate::linalg::{add_to, dot};
use crate::parameters::Definition;
use crate::regression::{Root, Sums};

impl Gaussian {
    /// Coefficients given the old covariances, then covariances given the new coefficients.
    pub(super) fn update(
        &self,
        sums: &Sums,
        scales: &OutputScales,
        next: &mut Definition,
    ) -> Result<()> {
        let mut counts = sums.counts.clone();
        let mut roots: Vec<Root> = sums.moments.iter().map(|moments| moments.root()).collect();
        if let Some(prior) = &self.prior {
            roots
                .iter_mut()
                .enumerate()
                .for_each(|(state, root)| self.add_prior(prior, state, root));
            add_to(&mut counts, &prior.counts);
        }
        let change = self.best_change(&roots, &[]);
        let scatters = self.scatters(roots, &change);
        let floors: Vec<f64> =
            self.coefficients.design.outputs.clone().map(|column| scales.floor(column)).collect();
        next["covariances"] =
            self.covariances.estimate(scatters, &counts, &floors).ok_or_else(Error::overflow)?;
        if self.dofs.is_some() {
            next["dofs"].step_in_logs(&sums.derivatives).ok_or_else(Error::overflow)?;
        }
        self.coefficients.add_to(&change, next)
    }

    /// A ridge pulls the coefficients towards minus `shifts`, or zero if there are none.
    pub(super) fn best_change(&self, roots: &[Root], shifts: &[f64]) -> Vec<f64> {
        let (coefficients, size, num_terms) =
            (&self.coefficients, self.num_outputs(), self.coefficients.num_terms());
        let same_for_all_outputs =
            |slots: &[_]| slots.chunks(num_terms).all(|row| row == &slots[..num_terms]);
        let unconstrained = coefficients.ridge == 0.0
            && coefficients.ties.num_shared == 0
            && coefficients.ties.slots.chunks(size * num_terms).all(same_for_all_outputs);
        let mut entries = vec![0.0; size * num_terms];
        if unconstrained || !self.covariances.is_coupled() {
            // Outputs with the same free regressors are separate problems, however they correlate.
            return coefficients.solve(1, shifts, |block, add| {
                let scale = self.covariances.inverse_deviations[block];
                for row in roots[block / size].each_row() {
                    entries
                        .iter_mut()
                        .zip(&row[..num_terms])
                        .for_each(|(entry, x)| *entry = scale * x);
                    add(&entries[..num_terms], scale * row[num_terms + block % size]);
                }
            });
        }
        coefficients.solve(size, shifts, |state, add| {
            for mix in self.covariances.whitener(state).rows() {
                for row in roots[state].each_row() {
                    for (index, entry) in entries.iter_mut().enumerate() {
                        *entry = mix[index / num_terms] * row[index % num_terms];
                    }
                    add(&entries, mix.iter().zip(&row[num_terms..]).map(|(a, b)| a * b).sum());
                }
            }
        })
    }

    /// The residuals' sums of products once the coefficients have moved by `change`.
    pub(super) fn scatters(&self, roots: Vec<Root>, change: &[f64]) -> Vec<f64> {
        let changes = change.chunks(self.num_outputs() * self.coefficients.num_terms());
        roots.into_iter().zip(changes).flat_map(|(root, own)| self.scatter(root, own)).collect()
    }

    fn scatter(&self, mut root: Root, change: &[f64]) -> Vec<f64> {
        let (size, num_terms) = (self.num_outputs(), self.coefficients.num_terms());
        let (mut scatter, mut left) = (std::mem::take(&mut root.remainder), vec![0.0; size]);
        for row in root.each_row() {
            for (d, change) in change.chunks(num_terms).enumerate() {
                left[d] = row[num_terms + d] - dot(change, row);
            }
            if self.covariances.is_coupled() {
                for (sums, a) in scatter.chunks_mut(size).zip(&left) {
                    sums.iter_mut().zip(&left).for_each(|(sum, b)| *sum += a * b);
                }
            } else {
                scatter.iter_mut().zip(&left).for_each(|(sum, a)| *sum += a * a);
            }
        }
        scatter
    }

    pub(super) fn write_gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        let (size, num_terms) = (self.num_outputs(), self.coefficients.num_terms());
        let (mut for_coefficients, mut for_covariances) = (Vec::new(), Vec::new());
        for (state, (moments, &count)) in sums.moments.iter().zip(&sums.counts).enumerate() {
            let whitener = self.covariances.whitener(state);
            let precision = whitener.t().dot(&whitener);
            let scores =
                Array2::from_shape_fn((size, num_terms), |(d, term)| moments.score(d, term));
            for_coefficients.extend(&precision.dot(&scores));
            let excess = Array2::from_shape_fn([size; 2], |(i, j)| {
                let (a, b) = (num_terms - 1 + i, num_terms - 1 + j);
                if i != j && !self.covariances.is_coupled() {
                    return 0.0;
                }
                moments.centred(a, b) + moments.weight * moments.mean[a] * moments.mean[b]
                    - count * self.covariances.entry(state, i, j)
            });
            let gradient = precision.dot(&excess).dot(&precision) * 0.5;
            match self.covariances.is_coupled() {
                true => for_covariances.extend(&gradient),
                false => for_covariances.extend(gradient.diag()),
            }
        }
        out["covariances"].values = for_covariances;
        if let Some(dofs) = &self.dofs {
            out["dofs"].values = dofs.gradient_of_logs(&sums.derivatives);
        }
        self.coefficients.add_to(&for_coefficients, out)
    }
}
