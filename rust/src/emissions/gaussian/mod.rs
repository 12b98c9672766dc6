//! Gaussian and Student's t regression. A plain Gaussian and an autoregression are special cases.

mod collect;
mod covariances;
mod distances;
mod prior;
mod student;
mod update;
mod whitener;

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;
use std::sync::Arc;

pub use covariances::{Covariances, Structure};
use distances::Distances;
use ndarray::ArrayViewMut2;
pub use prior::Prior;
use rand::RngExt;
use rand_distr::StandardNormal;
use statrs::function::erf::erfc;

use super::{Emissions, Part};
use crate::data::{Frame, OutputScales, Support};
use crate::error::Result;
use crate::random::Generator;
use crate::regression::*;
use crate::simd::special::HALF_LN_TAU;
use crate::simd::*;

#[derive(Clone)]
pub struct Gaussian {
    pub coefficients: Coefficients,
    pub covariances: Covariances,
    /// Student's t has them.
    pub dofs: Option<PositiveParameters>,
    pub prior: Option<Arc<Prior>>,
}

impl Gaussian {
    fn num_outputs(&self) -> usize {
        self.coefficients.num_rows()
    }

    fn dof(&self, state: usize) -> Option<f64> {
        self.dofs.as_ref().map(|dofs| dofs.values[state])
    }

    fn no_moments(&self) -> Moments {
        let num_x = self.coefficients.num_terms() - 1;
        Moments::new(num_x, self.num_outputs(), self.covariances.is_coupled())
    }

    /// Each state's posterior weight, and the derivatives for `dofs`.
    fn split_totals<'a>(&self, sums: &'a Sums) -> (&'a [f64], &'a [f64]) {
        sums.totals.split_at(self.coefficients.num_states())
    }
}

impl Emissions for Gaussian {
    fn coefficients(&self) -> &Coefficients {
        &self.coefficients
    }

    fn support(&self) -> Support {
        Support::Real
    }

    fn cost(&self) -> usize {
        let whitening = if self.covariances.is_coupled() { self.num_outputs() / 2 } else { 0 };
        self.num_outputs() * (self.coefficients.num_terms() + whitening + 2) + 4
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, usable: &[u8], out: &mut [Lanes]) {
        let design = &self.coefficients.design;
        let offsets = design.offsets(frame, steps.start);
        let (x, y) =
            Columns { values: &frame.values, offsets: &offsets }.split_at(design.num_regressors());
        let mut distances = Distances::new(&self.coefficients, &self.covariances);
        distances.find_gaps(frame, steps.start, usable);
        for (state, out) in out.chunks_mut(STRIDE).enumerate().take(self.coefficients.num_states())
        {
            let out = &mut out[..steps.len().next_multiple_of(STEP_TILE)];
            if let Some(dof) = self.dof(state) {
                distances.measure(state, [x, y], false, [1.0, 0.0], out);
                student::log_densities(dof, &distances, state, out);
                continue;
            }
            let constant =
                -self.covariances.half_log_dets[state] - HALF_LN_TAU * self.num_outputs() as f64;
            distances.measure(state, [x, y], false, [-0.5, constant], out);
            if distances.is_partial() {
                vectorized!(|s| {
                    for (t, out) in out.iter_mut().enumerate() {
                        if let Some([count, half_log_det]) = distances.observed(t) {
                            out.store(
                                out.load(s) * -0.5
                                    - count.load(s).mul_add(HALF_LN_TAU, half_log_det.load(s)),
                            );
                        }
                    }
                });
            }
        }
    }

    fn sums_len(&self) -> usize {
        let (num_states, size, num_terms) = self.coefficients.shape;
        num_states
            * (num_terms + size)
            * (num_terms + if self.covariances.is_coupled() { size } else { 0 })
    }

    fn zero(&self) -> Sums {
        let (num_states, size, num_terms) = self.coefficients.shape;
        let num_totals = num_states * if self.dofs.is_some() { 3 } else { 1 };
        Sums::new(vec![self.no_moments(); num_states], num_totals, num_terms - 1 + size)
    }

    fn collect(&self, frame: &Frame, posterior: Rows, usable: &[u8], sums: &mut Sums) {
        self.collect_moments(frame, posterior, usable, sums);
    }

    fn finish(&self, sums: &mut Sums) {
        self.subtract_fit(sums);
    }

    fn maximize(&self, sums: &Sums, scales: &OutputScales) -> Result<Part> {
        Ok(Arc::new(self.update(sums, scales)?))
    }

    fn takes_newton_steps(&self) -> bool {
        self.dofs.is_some()
    }

    fn parameters(&self) -> Vec<Parameter> {
        let covariances = &self.covariances;
        let mut parameters = vec![
            self.coefficients.parameter(),
            Parameter::new("covariances", &covariances.values, !covariances.is_coupled()),
            Parameter::new("factors", &covariances.factors, false),
        ];
        parameters.extend(self.dofs.iter().map(|dofs| Parameter::new("dofs", &dofs.values, true)));
        parameters
    }

    fn with_parameters(&self, values: &mut Values) -> Option<Part> {
        let coefficients = self.coefficients.with_values(values.next()?);
        let covariances = self.covariances.with_values(values.next()?)?;
        // The factors follow from the covariances.
        values.next()?;
        let dofs = self.dofs.as_ref().and_then(|dofs| Some(dofs.with_values(values.next()?)));
        Some(Arc::new(Self { coefficients, covariances, dofs, prior: self.prior.clone() }))
    }

    fn gradient(&self, sums: &Sums) -> Vec<Vec<f64>> {
        let mut gradient = self.gaussian_gradient(sums).to_vec();
        gradient.push(vec![0.0; self.covariances.factors.len()]);
        gradient.extend(self.dofs.iter().map(|dofs| dofs.gradient(self.split_totals(sums).1)));
        gradient
    }

    fn log_prior(&self) -> f64 {
        let wishart = |prior: &Arc<Prior>| prior.log_density(&self.coefficients, &self.covariances);
        self.coefficients.log_prior() + self.prior.as_ref().map_or(0.0, wishart)
    }

    fn floor_margin(
        &self,
        state: usize,
        scales: &OutputScales,
        skip_constant_columns: bool,
    ) -> Option<f64> {
        let columns = self.coefficients.design.outputs.clone();
        let floor = |column| {
            (!skip_constant_columns || !scales.is_constant(column)).then(|| scales.floor(column))
        };
        self.covariances.floor_margin(state, &columns.map(floor).collect::<Vec<_>>())
    }

    fn sample(&self, state: usize, eta: &[f64], generator: &mut Generator, out: &mut [f64]) {
        let scale = self.dof(state).map_or(1.0, |dof| student::sample_scale(dof, generator));
        self.covariances.draw(
            state,
            eta,
            || scale * generator.sample::<f64, _>(StandardNormal),
            out,
        );
    }

    fn mean(&self, _state: usize, eta: &[f64], out: &mut [f64]) {
        out.copy_from_slice(eta);
    }

    fn covariance(&self, state: usize, _eta: &[f64], mut out: ArrayViewMut2<f64>) {
        let inflation = self.dof(state).map_or(1.0, |dof| dof / (dof - 2.0).max(0.0));
        for ((i, j), out) in out.indexed_iter_mut() {
            let entry = self.covariances.entry(state, i, j);
            *out = if entry == 0.0 { 0.0 } else { inflation * entry };
        }
    }

    fn tails(&self, state: usize, eta: &[f64], output: usize, value: f64) -> [f64; 2] {
        let z = (value - eta[output]) / self.covariances.entry(state, output, output).sqrt();
        let beyond = self
            .dof(state)
            .map_or_else(|| 0.5 * erfc(z.abs() * FRAC_1_SQRT_2), |dof| student::tail(dof, z));
        if z < 0.0 { [beyond, 1.0 - beyond] } else { [1.0 - beyond, beyond] }
    }
}
