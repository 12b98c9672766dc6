//! Densities, statistics and the M-step of any `Family`.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Fallback;

use super::Family;
use super::bernoulli::Bernoulli;
use super::conjugate::CellPrior;
use super::products::{self, Kernels};
use crate::data::{Design, Frame, Inputs, OutputScales, Source, Support};
use crate::emissions::{Conjugate, Density, Emissions, Estimation, Prediction};
use crate::error::{Error, Result};
use crate::linalg::add_to;
use crate::parameters::{Definition, Domain, NO_WEIGHT, Parameter, Slot};
use crate::random::Generator;
use crate::regression::*;
use crate::simd::*;

/// A cell is one output in one state. Each has its weight in `Sums::counts`, and its weighted sum
/// of `Family::averaged` in `Sums::totals`.
struct Glm<F> {
    coefficients: Coefficients,
    shapes: Option<Parameter>,
    /// If the densities are a matrix product.
    kernels: Option<Kernels>,
    family: PhantomData<F>,
}

pub(super) fn build<F: Family>(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    let shapes =
        definition.parameters.iter().find(|own| matches!(own.domain(), Domain::Positive(_)));
    let coefficients = Coefficients::new(definition);
    let scalar = |x| splat(Fallback::new(), x);
    let at_zero = |eta| F::log_kernel(scalar(0.0), scalar(eta), 0.0).to_array()[0];
    let is_product = F::IS_CANONICAL && coefficients.num_terms() == 1;
    let kernels = is_product
        .then(|| Kernels::new(coefficients.flat(), coefficients.num_rows(), at_zero))
        .flatten();
    Ok(Arc::new(Glm::<F> { coefficients, shapes: shapes.cloned(), kernels, family: PhantomData }))
}

/// The slope and curvature by `eta` at one row of weight 1.
fn derivatives_at<F: Family>(y: f64, eta: f64, shape: f64) -> [f64; 2] {
    let (slope, curvature) =
        F::derivatives(splat(Fallback::new(), y), splat(Fallback::new(), eta), shape);
    [slope.to_array()[0], curvature.to_array()[0]]
}

impl<F: Family> Glm<F> {
    fn num_cells(&self) -> usize {
        self.coefficients.num_states() * self.coefficients.num_rows()
    }

    /// Whether each cell's weight and total say all, so that no moments are collected.
    fn sums_suffice(&self) -> bool {
        F::IS_CANONICAL && self.coefficients.num_terms() == 1
    }

    /// The sums with the moments of a Newton step.
    fn with_moments<'a>(&self, sums: &'a Sums) -> Cow<'a, Sums> {
        let of_cell = |cell: usize| {
            let [slope, curvature] = derivatives_at::<F>(0.0, self.coefficients.flat()[cell], 0.0);
            let weight = sums.counts[cell];
            Moments::of_newton_step(sums.totals[cell] + weight * slope, weight * curvature)
        };
        if !self.sums_suffice() {
            return Cow::Borrowed(sums);
        }
        Cow::Owned(Sums { moments: (0..self.num_cells()).map(of_cell).collect(), ..sums.clone() })
    }

    fn shape(&self, state: usize, output: usize) -> f64 {
        let cell = state * self.coefficients.num_rows() + output;
        self.shapes.as_ref().map_or(0.0, |shapes| shapes.values[cell])
    }

    /// The mean and the shape of one column of `obs` at one step.
    fn at(&self, state: usize, inputs: &Inputs, column: usize) -> (f64, f64) {
        let output = column - self.design().outputs.start;
        (F::mean(self.coefficients.predict_one(state, output, inputs)), self.shape(state, output))
    }

    /// The missing lanes of one output from `step` on, where other outputs may be observed.
    fn missing<'a>(&self, frame: &'a Frame, step: Option<usize>, output: usize) -> &'a [u8] {
        let column = self.coefficients.design.outputs.start + output;
        let step = step.filter(|_| self.may_be_partial(frame));
        step.map_or(&[0; CHUNK], |step| &frame.missing[frame.offset(Source::Obs, column) + step..])
    }

    fn may_be_partial(&self, frame: &Frame) -> bool {
        self.coefficients.num_rows() > 1 && frame.has_gaps[Source::Obs as usize]
    }

    /// `far` has the far lanes of each of the chunk's steps, or nothing.
    fn collect_chunk(&self, frame: &Frame, chunk: Chunk, far: &[u8], sums: &mut Sums) {
        let (size, len) = (self.coefficients.num_rows(), chunk.weights.len());
        let mut buffer = scratch::<Lanes>((size + 1) * STRIDE);
        let (curvatures, etas) = buffer.split_at_mut(STRIDE);
        self.coefficients.predict(chunk.state, chunk.x, len, Output::Values, etas);
        for (output, slopes) in etas.chunks_mut(STRIDE).enumerate() {
            let (cell, missing) =
                (chunk.state * size + output, self.missing(frame, chunk.step, output));
            let (outputs, shape) = (chunk.y.get(output, len), self.shape(chunk.state, output));
            let totals = vectorized!(|s| {
                let mut totals = [splat(s, 0.0); 4];
                for (t, y) in outputs.iter().enumerate() {
                    let (y, eta, weight) = (y.load(s), slopes[t].load(s), chunk.weights[t].load(s));
                    // Rows without weight may hold anything, and must not add NaN.
                    let counts = weight.simd_gt(0.0) & mask(s, !missing[t]);
                    let (slope, curvature) = F::derivatives(y, eta, shape);
                    slopes[t].store(only(counts, weight * slope));
                    curvatures[t].store(only(counts, weight * curvature));
                    let (slope, curvature) = F::shape_derivatives(y, eta, shape);
                    let terms = [slope, curvature, splat(s, 1.0), F::averaged(y, eta, shape)];
                    for (total, term) in totals.iter_mut().zip(terms) {
                        *total += only(counts, weight * term);
                    }
                }
                [
                    totals[0].reduce_sum(),
                    totals[1].reduce_sum(),
                    totals[2].reduce_sum(),
                    totals[3].reduce_sum(),
                ]
            });
            for (t, &lanes) in far.iter().enumerate().take(len) {
                for lane in
                    lanes_of(lanes & !missing[t]).filter(|&lane| chunk.weights[t].0[lane] > 0.0)
                {
                    (slopes[t].0[lane], curvatures[t].0[lane]) = (0.0, 0.0);
                    let targets = vec![outputs[t].0[lane], chunk.weights[t].0[lane]];
                    sums.far_rows.push(FarRow::new(cell, chunk.x, [t, lane], targets));
                }
            }
            sums.moments[cell].add_newton(chunk.x, &mut slopes[..len], &mut curvatures[..len]);
            add_to(&mut sums.derivatives[cell], &totals[..2]);
            sums.counts[cell] += totals[2];
            sums.totals[cell] += totals[3];
        }
    }

    /// The change that gives each cell its average, if that is the whole M-step of the biases.
    fn change_to_averages(&self, sums: &Sums) -> Option<Vec<f64>> {
        let coefficients = &self.coefficients;
        let of_cell = |cell: usize| {
            let moves =
                coefficients.ties.slots[cell] == Slot::Own && sums.counts[cell] >= NO_WEIGHT;
            let (eta, average) = (coefficients.flat()[cell], sums.totals[cell] / sums.counts[cell]);
            let best = F::best_eta(average, eta, self.shape(0, cell))?;
            Some(if moves { best - eta } else { 0.0 })
        };
        let suffices = coefficients.num_terms() == 1
            && coefficients.ties.num_shared == 0
            && coefficients.pseudo_count == 0.0;
        suffices.then(|| (0..self.num_cells()).map(of_cell).collect())?
    }
}

impl<F: Family> Concave for Glm<F> {
    fn coefficients(&self) -> &Coefficients {
        &self.coefficients
    }

    fn block_rows(&self) -> usize {
        1
    }

    fn contrasts(&self, _moments: &[Moments]) -> Vec<Contrast> {
        vec![Contrast { plus: 0, minus: Vec::new() }]
    }

    fn derivatives(&self, cell: usize, eta: &[f64], targets: &[f64]) -> Vec<[f64; 2]> {
        let (y, weight) = (targets[0], targets[1]);
        vec![derivatives_at::<F>(y, eta[0], self.shape(0, cell)).map(|x| weight * x)]
    }

    fn steepness(&self, cell: usize) -> f64 {
        F::steepness(self.shape(0, cell))
    }

    fn prior_derivatives(&self, eta: &[f64]) -> Vec<[f64; 2]> {
        let [zero, one] = [0.0, 1.0].map(|y| derivatives_at::<Bernoulli>(y, eta[0], 0.0));
        vec![[zero[0] + one[0], zero[1] + one[1]]]
    }
}

impl<F: Family> Density for Glm<F> {
    fn design(&self) -> &Design {
        &self.coefficients.design
    }

    fn support(&self, _column: usize) -> Support {
        F::SUPPORT
    }

    fn cost(&self) -> usize {
        if self.kernels.is_some() {
            return self.coefficients.num_rows() + 4;
        }
        self.coefficients.num_rows()
            * (self.coefficients.num_terms() + if self.shapes.is_some() { 100 } else { 40 })
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _scored: &[u8], out: &mut [Lanes]) {
        let ((num_states, size, num_terms), len) = (self.coefficients.shape, steps.len());
        let offsets = self.coefficients.design.offsets(frame, steps.start);
        let (x, y) = Columns { values: &frame.values, offsets: &offsets }.split_at(num_terms - 1);
        let mut base = zeroed::<Lanes>(len);
        vectorized!(|s| {
            for output in 0..size {
                let missing = self.missing(frame, Some(steps.start), output);
                for ((sum, y), &missing) in base.iter_mut().zip(y.get(output, len)).zip(missing) {
                    sum.add(only(mask(s, !missing), F::log_base(y.load(s))));
                }
            }
        });
        if let Some(kernels) = &self.kernels {
            return kernels.log_densities(self.design(), frame, steps, &base, out);
        }
        let mut etas = scratch::<Lanes>(size * STRIDE);
        for (state, out) in out.chunks_mut(STRIDE).enumerate().take(num_states) {
            self.coefficients.predict(state, x, len, Output::Values, &mut etas);
            out[..len].copy_from_slice(&base);
            vectorized!(|s| {
                for (output, etas) in etas.chunks(STRIDE).enumerate() {
                    let (shape, missing) =
                        (self.shape(state, output), self.missing(frame, Some(steps.start), output));
                    for (((sum, y), eta), &missing) in
                        out.iter_mut().zip(y.get(output, len)).zip(etas).zip(missing)
                    {
                        let kernel = F::log_kernel(y.load(s), eta.load(s), shape);
                        sum.add(if missing == 0 {
                            kernel
                        } else {
                            only(mask(s, !missing), kernel)
                        });
                    }
                }
            });
        }
    }
}

impl<F: Family> Estimation for Glm<F> {
    fn sums_len(&self) -> usize {
        self.num_cells()
            * if self.sums_suffice() { 2 } else { (self.coefficients.num_terms() + 4).pow(2) }
    }

    fn zero(&self) -> Sums {
        let cells = self.num_cells();
        if self.sums_suffice() {
            return Sums { totals: vec![0.0; cells], ..Sums::of_counts(cells) };
        }
        Sums {
            counts: vec![0.0; cells],
            totals: vec![0.0; cells],
            derivatives: vec![[0.0; 2]; cells],
            ..Sums::of_regressions(cells, self.coefficients.num_terms() - 1)
        }
    }

    fn collect(&self, frame: &Frame, posterior: Rows, scored: &[u8], sums: &mut Sums) {
        let (design, (_, size, num_terms)) = (self.design(), self.coefficients.shape);
        if self.sums_suffice() {
            return products::collect(design, frame, posterior, scored, sums);
        }
        let far = far_lanes(design, frame, scored, sums);
        // Gathered rows would lose the places that these masks go by.
        let needs_places = far.is_some() || self.may_be_partial(frame);
        let cost = if needs_places { 0 } else { self.cost() + size * num_terms * num_terms };
        for_each_chunk(design, frame, posterior, scored, [cost, CHUNK], &mut |chunk| {
            let far = far.as_ref().zip(chunk.step).map_or(&[][..], |(far, step)| &far[step..]);
            self.collect_chunk(frame, chunk, far, sums)
        });
    }

    fn maximize(&self, sums: &Sums, _scales: &OutputScales, next: &mut Definition) -> Result<()> {
        if let Some(shapes) = &self.shapes {
            next[shapes.name()].step_in_logs(&sums.derivatives).ok_or_else(Error::overflow)?;
        }
        let change = self
            .change_to_averages(sums)
            .unwrap_or_else(|| self.best_change(&self.with_moments(sums)));
        self.coefficients.add_to(&change, next)
    }

    fn conjugate(
        &self,
        sums: &Sums,
        _scales: &OutputScales,
        _own: &Definition,
    ) -> Result<Option<Box<dyn Conjugate>>> {
        let prior = || Box::new(CellPrior::new(sums, self.coefficients.num_rows())) as _;
        Ok(self.sums_suffice().then(prior))
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        if let Some(shapes) = &self.shapes {
            out[shapes.name()].values = shapes.gradient_of_logs(&sums.derivatives);
        }
        self.coefficients.add_to(&self.coefficient_gradient(&self.with_moments(sums)), out)
    }

    fn floor_margin(
        &self,
        state: usize,
        _scales: &OutputScales,
        _skip_constant_columns: bool,
    ) -> Option<f64> {
        // Only a continuous density can grow without bound.
        self.shapes.as_ref().filter(|_| !F::SUPPORT.is_discrete())?.upper_margin(state)
    }
}

impl<F: Family> Prediction for Glm<F> {
    fn sample(&self, state: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]) {
        for column in self.design().outputs.clone() {
            let (mean, shape) = self.at(state, inputs, column);
            row[column] = F::sample(mean, shape, generator);
        }
    }

    fn mean(&self, state: usize, inputs: &Inputs, column: usize) -> f64 {
        let (mean, shape) = self.at(state, inputs, column);
        F::expectation(mean, shape)
    }

    fn covariance(&self, state: usize, inputs: &Inputs, [column, other]: [usize; 2]) -> f64 {
        if column != other {
            return 0.0;
        }
        let (mean, shape) = self.at(state, inputs, column);
        F::variance(mean, shape)
    }

    fn tails(&self, state: usize, inputs: &Inputs, column: usize, value: f64) -> [f64; 2] {
        let (mean, shape) = self.at(state, inputs, column);
        F::tails(value, mean, shape)
    }
}
