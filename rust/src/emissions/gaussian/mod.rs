//! Gaussian and Student's t regression. A plain Gaussian and an autoregression are special cases.

mod collect;
mod conjugate;
mod covariances;
mod distances;
mod dynamics;
mod gaps;
pub mod mean_adjusted;
mod precision;
mod prior;
mod student;
mod update;
mod weak_prior;
mod whitener;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use covariances::Covariances;
use distances::Distances;
pub use dynamics::{Autoregression, CompletedRows, Dynamics, TERM_TILE};
use ndarray::Array2;
pub use precision::{packed, sweep};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::tails::{normal_tails, student_tails};
use super::{Conjugate, Density, Emissions, Estimation, Kind, Prediction};
use crate::data::{Design, Frame, Inputs, OutputScales, Support};
use crate::error::{Error, Result};
use crate::parameters::Axis::{self, Control, Lag, State};
use crate::parameters::{Declaration, Definition, Domain, Link, Parameter, Prior, Wishart};
use crate::random::Generator;
use crate::regression::*;
use crate::simd::special::HALF_LN_TAU;
use crate::simd::*;

const BIASES: Declaration = Declaration::biases(&[State, Axis::Output], Link::Identity);
const LAG_WEIGHTS: Declaration = Declaration::lag_weights(&[State, Axis::Output, Lag]);
const CONTROL_WEIGHTS: Declaration = Declaration::control_weights(&[State, Axis::Output, Control]);
const COVARIANCES: Declaration = Declaration::new(
    "covariances",
    "variance",
    &[State, Axis::Output, Axis::Output],
    Domain::Covariance,
);
const DOFS: Declaration =
    Declaration::new("dofs", "degrees of freedom", &[State], Domain::Positive([0.5, 1e5]))
        .with_plain(5.0);

pub const GAUSSIAN: Kind = Kind {
    name: "gaussian",
    parameters: &[BIASES, LAG_WEIGHTS, CONTROL_WEIGHTS, COVARIANCES],
    build,
};
pub const STUDENT_T: Kind = Kind {
    name: "student_t",
    parameters: &[
        BIASES,
        LAG_WEIGHTS,
        CONTROL_WEIGHTS,
        Declaration { label: "squared scale", ..COVARIANCES },
        DOFS,
    ],
    build,
};

struct Gaussian {
    coefficients: Coefficients,
    covariances: Covariances,
    /// Student's t has them.
    dofs: Option<Parameter>,
    prior: Option<Arc<Wishart>>,
    /// Only data with gaps needs them.
    dynamics: OnceLock<Dynamics>,
}

fn build(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    Ok(Arc::new(Gaussian::new(definition)?))
}

impl Gaussian {
    fn new(definition: &Definition) -> Result<Self> {
        let (coefficients, covariances) =
            (Coefficients::new(definition), Covariances::new(&definition["covariances"]));
        let prior =
            if let Prior::Wishart(prior) = &definition.prior { Some(prior.clone()) } else { None };
        if prior.as_ref().is_some_and(|prior| prior.locations.dim() != coefficients.shape) {
            return Err(Error::Invalid(format!(
                "prior.loc must have shape {:?}",
                coefficients.shape
            )));
        }
        if !covariances.half_log_dets.iter().all(|log| log.is_finite()) {
            return Err(Error::overflow());
        }
        Ok(Self {
            coefficients,
            covariances,
            dofs: definition.get("dofs").cloned(),
            prior,
            dynamics: OnceLock::new(),
        })
    }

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
}

impl Density for Gaussian {
    fn design(&self) -> &Design {
        &self.coefficients.design
    }

    fn support(&self, _column: usize) -> Support {
        Support::Real
    }

    fn cost(&self) -> usize {
        let whitening = if self.covariances.is_coupled() { self.num_outputs() / 2 } else { 0 };
        self.num_outputs() * (self.coefficients.num_terms() + whitening + 2) + 4
    }

    fn autoregressions(&self) -> Vec<Autoregression<'_>> {
        vec![Autoregression(self)]
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, scored: &[u8], out: &mut [Lanes]) {
        let design = &self.coefficients.design;
        let offsets = design.offsets(frame, steps.start);
        let (x, y) =
            Columns { values: &frame.values, offsets: &offsets }.split_at(design.num_regressors());
        let mut distances = Distances::new(&self.coefficients, &self.covariances);
        distances.find_gaps(frame, steps.start, scored);
        let (len, size) = (steps.len().next_multiple_of(STEP_TILE), self.num_outputs() as f64);
        let line =
            |state: usize| [-0.5, -self.covariances.half_log_dets[state] - HALF_LN_TAU * size];
        if self.dofs.is_none() && distances.measure_levels(y, len, line, out) {
            return;
        }
        for (state, out) in out.chunks_mut(STRIDE).enumerate().take(self.coefficients.num_states())
        {
            let out = &mut out[..len];
            if let Some(dof) = self.dof(state) {
                distances.measure(state, [x, y], false, [1.0, 0.0], out);
                student::log_densities(dof, &distances, state, out);
                continue;
            }
            distances.measure(state, [x, y], false, line(state), out);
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
}

impl Estimation for Gaussian {
    fn sums_len(&self) -> usize {
        let (num_states, size, num_terms) = self.coefficients.shape;
        num_states
            * (num_terms + size)
            * (num_terms + if self.covariances.is_coupled() { size } else { 0 })
    }

    fn zero(&self) -> Sums {
        let (num_states, size, num_terms) = self.coefficients.shape;
        Sums {
            moments: vec![self.no_moments(); num_states],
            ranges: vec![Sums::NO_RANGE; num_terms - 1 + size],
            derivatives: vec![[0.0; 2]; if self.dofs.is_some() { num_states } else { 0 }],
            ..Sums::of_counts(num_states)
        }
    }

    fn collect(&self, frame: &Frame, posterior: Rows, scored: &[u8], sums: &mut Sums) {
        self.collect_moments(frame, posterior, scored, sums);
    }

    fn finish(&self, sums: &mut Sums) {
        self.subtract_fit(sums);
    }

    fn maximize(&self, sums: &Sums, scales: &OutputScales, next: &mut Definition) -> Result<()> {
        self.update(sums, scales, next)
    }

    fn conjugate(
        &self,
        sums: &Sums,
        scales: &OutputScales,
        own: &Definition,
    ) -> Result<Option<Box<dyn Conjugate>>> {
        let prior = || Ok(Box::new(self.conjugate_prior(sums, scales, own)?) as _);
        self.dofs.is_none().then(prior).transpose()
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        self.write_gradient(sums, out)
    }

    fn own_log_prior(&self) -> f64 {
        self.prior.as_ref().map_or(0.0, |prior| self.prior_log_density(prior))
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
}

impl Prediction for Gaussian {
    fn sample(&self, state: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]) {
        let scale = self.dof(state).map_or(1.0, |dof| student::sample_scale(dof, generator));
        let out = &mut row[self.design().outputs.clone()];
        self.covariances.draw(state, || scale * generator.sample::<f64, _>(StandardNormal), out);
        for (output, out) in out.iter_mut().enumerate() {
            *out += self.coefficients.predict_one(state, output, inputs);
        }
    }

    fn mean(&self, state: usize, inputs: &Inputs, column: usize) -> f64 {
        self.coefficients.predict_one(state, column - self.design().outputs.start, inputs)
    }

    fn covariance(&self, state: usize, _inputs: &Inputs, columns: [usize; 2]) -> f64 {
        let [i, j] = columns.map(|column| column - self.design().outputs.start);
        let inflation = self.dof(state).map_or(1.0, |dof| dof / (dof - 2.0).max(0.0));
        let entry = self.covariances.entry(state, i, j);
        if entry == 0.0 { 0.0 } else { inflation * entry }
    }

    fn write_lag_weights(&self, state: usize, out: &mut Array2<f64>) {
        let (design, (width, len)) = (self.design(), out.dim());
        for (column, weights) in design.outputs.clone().zip(self.coefficients.matrix(state).rows())
        {
            for index in 0..design.num_lagged() {
                out[[column, design.lag_position(index, len, width)]] = weights[1 + index];
            }
        }
    }

    fn tails(&self, state: usize, inputs: &Inputs, column: usize, value: f64) -> [f64; 2] {
        let output = column - self.design().outputs.start;
        let z = (value - self.mean(state, inputs, column))
            / self.covariances.entry(state, output, output).sqrt();
        self.dof(state).map_or_else(|| normal_tails(z), |dof| student_tails(dof, z))
    }
}
