//! Densities, statistics and the damped Newton M-step of any `Family`.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayViewMut2;

use super::Family;
use crate::data::{Frame, OutputScales, Source, Support};
use crate::emissions::{Emissions, Part};
use crate::error::{Error, Result};
use crate::random::Generator;
use crate::regression::*;
use crate::simd::*;

/// A cell is one output in one state. The totals are each cell's shape derivatives, and then each
/// cell's weight and weighted sum of outputs.
struct Glm<F> {
    coefficients: Coefficients,
    shapes: PositiveParameters,
    family: PhantomData<F>,
}

pub(super) fn build<F: Family>(coefficients: Coefficients, shapes: PositiveParameters) -> Part {
    Arc::new(Glm::<F> { coefficients, shapes, family: PhantomData })
}

impl<F: Family> Glm<F> {
    fn num_cells(&self) -> usize {
        self.coefficients.num_states() * self.coefficients.num_rows()
    }

    fn shape(&self, state: usize, output: usize) -> f64 {
        self.shapes
            .values
            .get(state * self.coefficients.num_rows() + output)
            .copied()
            .unwrap_or(0.0)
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

    fn collect_chunk(&self, frame: &Frame, chunk: Chunk, sums: &mut Sums) {
        let (size, len) = (self.coefficients.num_rows(), chunk.weights.len());
        let mut buffer = scratch::<Lanes>((size + 1) * STRIDE);
        let (curvatures, etas) = buffer.split_at_mut(STRIDE);
        self.coefficients.predict(chunk.state, chunk.x, len, Output::Values, etas);
        for (output, etas) in etas.chunks_mut(STRIDE).enumerate() {
            let (cell, missing) =
                (chunk.state * size + output, self.missing(frame, chunk.step, output));
            let totals = vectorized!(|s| {
                let shape = splat(s, self.shape(chunk.state, output));
                let mut totals = [splat(s, 0.0); 4];
                for (t, y) in chunk.y.get(output, len).iter().enumerate() {
                    let (y, eta, weight) = (y.load(s), etas[t].load(s), chunk.weights[t].load(s));
                    // Rows without weight may hold anything, and must not add NaN.
                    let counts = weight.simd_gt(0.0) & mask(s, !missing[t]);
                    let (slope, curvature) = F::derivatives(y, eta, shape);
                    etas[t].store(only(counts, weight * slope));
                    curvatures[t].store(only(counts, weight * curvature));
                    let (slope, curvature) = F::shape_derivatives(y, eta, shape);
                    for (total, term) in totals.iter_mut().zip([slope, curvature, splat(s, 1.0), y])
                    {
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
            sums.moments[cell].add_newton(chunk.x, &mut etas[..len], &mut curvatures[..len]);
            crate::linalg::add_to(&mut sums.totals[2 * cell..], &totals[..2]);
            crate::linalg::add_to(&mut sums.totals[2 * (self.num_cells() + cell)..], &totals[2..]);
        }
    }
}

impl<F: Family> Emissions for Glm<F> {
    fn coefficients(&self) -> &Coefficients {
        &self.coefficients
    }

    fn support(&self) -> Support {
        F::SUPPORT
    }

    fn cost(&self) -> usize {
        self.coefficients.num_rows()
            * (self.coefficients.num_terms() + if F::SHAPE.is_some() { 100 } else { 40 })
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _usable: &[u8], out: &mut [Lanes]) {
        let ((num_states, size, num_terms), len) = (self.coefficients.shape, steps.len());
        let offsets = self.coefficients.design.offsets(frame, steps.start);
        let (x, y) = Columns { values: &frame.values, offsets: &offsets }.split_at(num_terms - 1);
        let (mut base, mut etas) = (zeroed::<Lanes>(len), scratch::<Lanes>(size * STRIDE));
        vectorized!(|s| {
            for output in 0..size {
                let missing = self.missing(frame, Some(steps.start), output);
                for ((sum, y), &missing) in base.iter_mut().zip(y.get(output, len)).zip(missing) {
                    sum.add(only(mask(s, !missing), F::log_base(y.load(s))));
                }
            }
        });
        for (state, out) in out.chunks_mut(STRIDE).enumerate().take(num_states) {
            self.coefficients.predict(state, x, len, Output::Values, &mut etas);
            out[..len].copy_from_slice(&base);
            vectorized!(|s| {
                for (output, etas) in etas.chunks(STRIDE).enumerate() {
                    let (shape, missing) = (
                        splat(s, self.shape(state, output)),
                        self.missing(frame, Some(steps.start), output),
                    );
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

    fn zero(&self) -> Sums {
        let num_x = self.coefficients.num_terms() - 1;
        Sums::new(
            vec![Moments::new(num_x, 1, false); self.num_cells()],
            4 * self.num_cells(),
            num_x,
        )
    }

    fn collect(&self, frame: &Frame, posterior: Rows, usable: &[u8], sums: &mut Sums) {
        let (design, (_, size, num_terms)) = (&self.coefficients.design, self.coefficients.shape);
        let cost =
            if self.may_be_partial(frame) { 0 } else { self.cost() + size * num_terms * num_terms };
        sums.cover(design, frame, usable);
        for_each_chunk(design, frame, posterior, usable, [cost, CHUNK], &mut |chunk| {
            self.collect_chunk(frame, chunk, sums)
        });
    }

    fn maximize(&self, sums: &Sums, _scales: &OutputScales) -> Result<Part> {
        let (coefficients, num_terms) = (&self.coefficients, self.coefficients.num_terms());
        let (shape_derivatives, averages) = sums.totals.split_at(2 * self.num_cells());
        let change = if num_terms == 1 && coefficients.ties.num_shared == 0 {
            let to_average = |cell: usize| {
                let (weight, sum) = (averages[2 * cell], averages[2 * cell + 1]);
                let moves = coefficients.ties.slots[cell] == Slot::Own && weight >= NO_EVIDENCE;
                if moves { F::link(sum / weight) - coefficients.flat()[cell] } else { 0.0 }
            };
            (0..self.num_cells()).map(to_average).collect()
        } else {
            let mut change = coefficients.solve(1, |cell, add| {
                sums.moments[cell]
                    .root()
                    .each_row()
                    .for_each(|row| add(&row[..num_terms], row[num_terms]));
            });
            coefficients.damp(&mut change, 1, &sums.ranges);
            change
        };
        let shapes = F::SHAPE.map_or_else(PositiveParameters::default, |(_, range)| {
            self.shapes.improve(shape_derivatives, range)
        });
        if !change.iter().chain(&shapes.values).all(|x| x.is_finite()) {
            return Err(Error::overflow());
        }
        Ok(build::<F>(coefficients.moved_by(&change), shapes))
    }

    fn parameters(&self) -> Vec<Parameter> {
        let shapes = F::SHAPE.map(|(name, _)| Parameter::new(name, &self.shapes.values, true));
        [self.coefficients.parameter()].into_iter().chain(shapes).collect()
    }

    fn with_parameters(&self, values: &mut Values) -> Option<Part> {
        let coefficients = self.coefficients.with_values(values.next()?);
        let shapes = if F::SHAPE.is_some() { values.next()? } else { Vec::new() };
        Some(build::<F>(coefficients, self.shapes.with_values(shapes)))
    }

    fn gradient(&self, sums: &Sums) -> Vec<Vec<f64>> {
        let terms = 0..self.coefficients.num_terms();
        let scores = sums
            .moments
            .iter()
            .flat_map(|moments| terms.clone().map(|term| moments.score(0, term)));
        [scores.collect()]
            .into_iter()
            .chain(F::SHAPE.map(|_| self.shapes.gradient(&sums.totals)))
            .collect()
    }

    fn floor_margin(
        &self,
        state: usize,
        _scales: &OutputScales,
        _skip_constant_columns: bool,
    ) -> Option<f64> {
        // Only a continuous density can grow without bound.
        let (_, [_, highest]) = F::SHAPE.filter(|_| !F::SUPPORT.is_discrete())?;
        (0..self.coefficients.num_rows())
            .map(|output| highest / self.shape(state, output))
            .reduce(f64::min)
    }

    fn sample(&self, state: usize, eta: &[f64], generator: &mut Generator, out: &mut [f64]) {
        for (output, out) in out.iter_mut().enumerate() {
            *out = F::sample(F::mean(eta[output]), self.shape(state, output), generator);
        }
    }

    fn mean(&self, _state: usize, eta: &[f64], out: &mut [f64]) {
        out.iter_mut().zip(eta).for_each(|(out, &eta)| *out = F::mean(eta));
    }

    fn covariance(&self, state: usize, eta: &[f64], mut out: ArrayViewMut2<f64>) {
        (0..eta.len())
            .for_each(|d| out[[d, d]] = F::variance(F::mean(eta[d]), self.shape(state, d)));
    }

    fn tails(&self, state: usize, eta: &[f64], output: usize, value: f64) -> [f64; 2] {
        F::tails(value, F::mean(eta[output]), self.shape(state, output))
    }
}
