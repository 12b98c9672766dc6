//! In each state, the row is a draw from one of several parts for the same outputs.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use rand::RngExt;

use super::interface::circular_moments;
use super::{ComponentHealth, Density, Emissions, Estimation, Kind, Prediction};
use crate::data::{Design, Frame, Inputs, OutputScales, Support};
use crate::error::{Error, Result};
use crate::parameters::Axis::{Component, State};
use crate::parameters::{Declaration, Definition, Domain, Parameter};
use crate::random::{Generator, pick};
use crate::regression::Sums;
use crate::simd::*;

pub const MIXTURE: Kind = Kind {
    name: "mixture",
    parameters: &[Declaration::new(
        "weights",
        "weight of component",
        &[State, Component],
        Domain::Simplex,
    )],
    build,
};

/// A share below about 1e-130 is taken for zero, so that no product with a weight is subnormal.
const LEAST_LOG_SHARE: f64 = -300.0;

type VisitState<'a> = &'a mut dyn FnMut(usize, &[Lanes], &[Lanes], &[Lanes]);

/// `Sums::counts` has the expected number of rows for each entry of the weights.
struct Mixture {
    components: Vec<Arc<dyn Emissions>>,
    weights: Parameter,
    /// For each state, the weight of each component, zeros included.
    dense_weights: Vec<f64>,
    design: Arc<Design>,
}

fn build(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    let (weights, design) = (definition["weights"].clone(), definition.design.clone());
    let components: Vec<_> = definition.children.iter().map(super::build).collect::<Result<_>>()?;
    let is_like_first = |own: &Arc<dyn Emissions>| {
        let kind = |part: &dyn Emissions, column| (part.support(column), part.is_angle(column));
        own.design().outputs == design.outputs
            && design.outputs.clone().all(|at| kind(&**own, at) == kind(&*components[0], at))
    };
    if components.len() != weights.row_len() || !components.iter().all(is_like_first) {
        return Err(Error::Invalid(format!(
            "{} needs a component for each weight, and all must allow the same values of each output",
            definition.path
        )));
    }
    let mut dense_weights = vec![0.0; weights.shape.iter().product()];
    weights.places().zip(&weights.values).for_each(|(at, &weight)| dense_weights[at] = weight);
    Ok(Arc::new(Mixture { components, weights, dense_weights, design }))
}

impl Mixture {
    fn num_states(&self) -> usize {
        self.weights.shape[0]
    }

    fn weights_in(&self, state: usize) -> &[f64] {
        &self.dense_weights[state * self.components.len()..][..self.components.len()]
    }

    /// The components that a state can draw from, with their weights.
    fn possible(&self, state: usize) -> impl Iterator<Item = (f64, &dyn Emissions)> + Clone {
        let pairs = self.weights_in(state).iter().zip(&self.components);
        pairs.filter(|(weight, _)| **weight > 0.0).map(|(&weight, own)| (weight, &**own))
    }

    /// Shows `visit` a state, the highest log of a weight times a density at each step, each
    /// component's product over that highest, `STRIDE` apart, and the sum of those ratios.
    fn for_each_state(&self, frame: &Frame, steps: Range<usize>, scored: &[u8], visit: VisitState) {
        let (table_len, len) =
            (self.num_states() * STRIDE, steps.len().next_multiple_of(STEP_TILE));
        let mut logs = scratch::<Lanes>(self.components.len() * table_len);
        for (component, logs) in self.components.iter().zip(logs.chunks_mut(table_len)) {
            component.log_densities(frame, steps.clone(), scored, logs);
        }
        let [mut tops, mut totals, mut ratios] =
            [len, len, self.components.len() * STRIDE].map(scratch::<Lanes>);
        for state in 0..self.num_states() {
            let (tops, totals) = (&mut *tops, &mut *totals);
            tops.fill(Lanes([f64::MIN; LANES]));
            totals.fill(Lanes::ZERO);
            let columns = logs.chunks(table_len).map(|table| &table[state * STRIDE..][..len]);
            let columns = columns.zip(self.weights_in(state).iter().map(|weight| weight.ln()));
            vectorized!(|s| {
                for (logs, log_weight) in columns.clone() {
                    for (top, log) in tops.iter_mut().zip(logs) {
                        top.store(raise(top.load(s), log.load(s) + log_weight));
                    }
                }
                for ((logs, log_weight), ratios) in columns.clone().zip(ratios.chunks_mut(STRIDE)) {
                    for first in (0..len).step_by(STEP_TILE) {
                        let mut gaps = [splat(s, 0.0); STEP_TILE];
                        for i in 0..STEP_TILE {
                            gaps[i] =
                                logs[first + i].load(s) + log_weight - tops[first + i].load(s);
                        }
                        let tile = math::exp_each_above(gaps, LEAST_LOG_SHARE);
                        for i in 0..STEP_TILE {
                            ratios[first + i].store(tile[i]);
                            totals[first + i].add(tile[i]);
                        }
                    }
                }
            });
            visit(state, tops, &ratios, totals);
        }
    }

    /// How far a component's mean lies from the mixture's. An angle counts by its sine.
    fn offset(&self, own: &dyn Emissions, state: usize, inputs: &Inputs, column: usize) -> f64 {
        let gap = own.mean(state, inputs, column) - self.mean(state, inputs, column);
        if !self.is_angle(column) {
            return gap;
        }
        (-0.5 * own.covariance(state, inputs, [column; 2])).exp() * gap.sin()
    }

    fn angle_moments(&self, state: usize, inputs: &Inputs, column: usize) -> [f64; 2] {
        circular_moments(self.possible(state).map(|(weight, own)| {
            [weight, own.mean(state, inputs, column), own.covariance(state, inputs, [column; 2])]
        }))
    }

    fn lag_weights_of(own: &dyn Emissions, state: usize, shape: (usize, usize)) -> Array2<f64> {
        let mut weights = Array2::zeros(shape);
        own.write_lag_weights(state, &mut weights);
        weights
    }
}

impl Density for Mixture {
    fn design(&self) -> &Design {
        &self.design
    }

    fn support(&self, column: usize) -> Support {
        self.components[0].support(column)
    }

    fn cost(&self) -> usize {
        self.components.iter().map(|own| own.cost() + 16).sum::<usize>() + 20
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, scored: &[u8], out: &mut [Lanes]) {
        self.for_each_state(frame, steps, scored, &mut |state, tops, _, totals| {
            let out = &mut out[state * STRIDE..];
            vectorized!(|s| for ((out, top), total) in out.iter_mut().zip(tops).zip(totals) {
                out.store(top.load(s) + math::ln(total.load(s)));
            });
        });
    }
}

impl Estimation for Mixture {
    fn sums_len(&self) -> usize {
        self.components.iter().map(|own| own.sums_len()).sum()
    }

    fn zero(&self) -> Sums {
        let children = self.components.iter().map(|own| own.zero()).collect();
        Sums { children, ..Sums::of_counts(self.weights.values.len()) }
    }

    fn collect(&self, frame: &Frame, posterior: Rows, scored: &[u8], sums: &mut Sums) {
        let (size, table_len) = (self.num_states(), posterior.values.len());
        // For each component, the posterior of it and of each state together.
        let mut joint = scratch::<Lanes>(self.components.len() * table_len);
        let mut counts = zeroed::<Lanes>(self.dense_weights.len());
        let mut scales = scratch::<Lanes>(CHUNK);
        for steps in chunks(frame.len, CHUNK) {
            let scored = &scored[steps.clone()];
            self.for_each_state(frame, steps.clone(), scored, &mut |state, _, ratios, totals| {
                let scales = &mut *scales;
                let tables = joint.chunks_mut(table_len).zip(ratios.chunks(STRIDE));
                let counts = &mut counts[state * self.components.len()..];
                vectorized!(|s| {
                    for (i, t) in steps.clone().enumerate() {
                        let (weight, total) =
                            (&posterior.values[t * size + state], totals[i].load(s));
                        let is_used = mask(s, scored[i]) & total.simd_gt(0.0);
                        scales[i].store(only(is_used, weight.load(s) / total));
                    }
                    for ((table, ratios), count) in tables.zip(counts) {
                        let mut sum = splat(s, 0.0);
                        for (i, t) in steps.clone().enumerate() {
                            let scale = scales[i].load(s);
                            let weight = only(scale.simd_gt(0.0), scale * ratios[i].load(s));
                            table[t * size + state].store(weight);
                            sum += weight;
                        }
                        count.add(sum);
                    }
                });
            });
        }
        for (count, place) in sums.counts.iter_mut().zip(self.weights.places()) {
            *count += counts[place].sum();
        }
        let parts = self.components.iter().zip(&mut sums.children);
        for ((component, sums), values) in parts.zip(joint.chunks(table_len)) {
            component.collect(frame, Rows { values, width: size }, scored, sums);
        }
    }

    fn finish(&self, sums: &mut Sums) {
        self.components.iter().zip(&mut sums.children).for_each(|(own, sums)| own.finish(sums));
    }

    fn maximize(&self, sums: &Sums, scales: &OutputScales, next: &mut Definition) -> Result<()> {
        next["weights"].fit_counts(sums.counts.clone());
        let mut parts = self.components.iter().zip(&sums.children).zip(&mut next.children);
        parts.try_for_each(|((own, sums), next)| own.maximize(sums, scales, next))
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        out["weights"].values.clone_from(&sums.counts);
        let mut parts = self.components.iter().zip(&sums.children).zip(&mut out.children);
        parts.try_for_each(|((own, sums), out)| own.gradient(sums, out))
    }

    fn own_log_prior(&self) -> f64 {
        self.components.iter().map(|own| own.own_log_prior()).sum()
    }

    fn floor_margin(&self, state: usize, scales: &OutputScales, skip: bool) -> Option<f64> {
        let margins = self.possible(state).map(|(_, own)| own.floor_margin(state, scales, skip));
        margins.flatten().reduce(f64::min)
    }

    fn component_health(&self, state: usize, scales: &OutputScales) -> Vec<ComponentHealth> {
        let of_component = |(share, own): (f64, &dyn Emissions)| {
            Some(ComponentHealth { share, margin: own.floor_margin(state, scales, true)? })
        };
        self.possible(state).filter_map(of_component).collect()
    }
}

impl Prediction for Mixture {
    fn sample(&self, state: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]) {
        let chosen = pick(self.weights_in(state), generator.random());
        self.components[chosen].sample(state, inputs, generator, row);
    }

    fn mean(&self, state: usize, inputs: &Inputs, column: usize) -> f64 {
        if self.is_angle(column) {
            return self.angle_moments(state, inputs, column)[0];
        }
        self.possible(state).map(|(weight, own)| weight * own.mean(state, inputs, column)).sum()
    }

    fn covariance(&self, state: usize, inputs: &Inputs, columns: [usize; 2]) -> f64 {
        if columns[0] == columns[1] && self.is_angle(columns[0]) {
            return self.angle_moments(state, inputs, columns[0])[1];
        }
        let of_component = |(weight, own): (f64, &dyn Emissions)| {
            let [first, second] = columns.map(|column| self.offset(own, state, inputs, column));
            weight * (own.covariance(state, inputs, columns) + first * second)
        };
        self.possible(state).map(of_component).sum()
    }

    fn tails(&self, state: usize, inputs: &Inputs, column: usize, value: f64) -> [f64; 2] {
        self.possible(state).fold([0.0; 2], |sums, (weight, own)| {
            let [below, above] = own.tails(state, inputs, column, value);
            [sums[0] + weight * below, sums[1] + weight * above]
        })
    }

    fn write_lag_weights(&self, state: usize, out: &mut Array2<f64>) {
        for (weight, own) in self.possible(state) {
            let weights = Self::lag_weights_of(own, state, out.dim());
            out.scaled_add(weight, &weights);
        }
    }

    fn add_lag_noise(&self, state: usize, lags: ArrayView2<f64>, out: &mut Array2<f64>) {
        let shape = (out.nrows(), lags.nrows());
        let average = Self::lag_weights_of(self, state, shape);
        for (weight, own) in self.possible(state) {
            let gap = Self::lag_weights_of(own, state, shape) - &average;
            let mut noise = Array2::zeros(out.dim());
            if gap.iter().any(|&entry| entry != 0.0) {
                noise = gap.dot(&lags).dot(&gap.t());
            }
            own.add_lag_noise(state, lags, &mut noise);
            out.scaled_add(weight, &noise);
        }
    }

    fn is_angle(&self, column: usize) -> bool {
        self.components[0].is_angle(column)
    }
}
