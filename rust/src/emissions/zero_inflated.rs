//! Each output is zero with its own probability, and otherwise a draw from the part inside.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;

use super::{Density, Emissions, Estimation, Kind, Prediction};
use crate::data::{Design, Frame, Inputs, OutputScales, Source, Support};
use crate::error::{Error, Result};
use crate::parameters::Axis::{Output, State};
use crate::parameters::{Declaration, Definition, Domain, Parameter};
use crate::random::Generator;
use crate::regression::Sums;
use crate::simd::*;

pub const ZERO_INFLATED: Kind = Kind {
    name: "zero_inflated",
    parameters: &[Declaration::new(
        "zero_probs",
        "zero probability",
        &[State, Output],
        Domain::Probability,
    )
    .with_plain(0.1)],
    build,
};

/// A cell is one output in one state. Each has its weight in `Sums::counts`, and the weight of its
/// extra zeros in `Sums::totals`. `Sums::children` go with `outputs`.
struct ZeroInflated {
    zero_probs: Parameter,
    /// The part inside, for each output alone, since each weighs the rows in its own way.
    outputs: Vec<Arc<dyn Emissions>>,
    design: Arc<Design>,
    support: Support,
}

fn build(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    let (zero_probs, design) = (definition["zero_probs"].clone(), definition.design.clone());
    let refusal = || Error::Invalid(format!("{} cannot inflate this part", definition.path));
    let is_by_output = |own: &Parameter| own.shape.get(..2) == Some(&zero_probs.shape[..]);
    let part = definition.children.first().filter(|part| {
        part.link().is_some()
            && part.design.num_lags == 0
            && part.parameters.iter().all(is_by_output)
    });
    let outputs: Vec<_> = (0..zero_probs.row_len())
        .map(|output| super::build(&part.ok_or_else(refusal)?.of_output(output)))
        .collect::<Result<_>>()?;
    let support = outputs[0].support(design.outputs.start).with_zero().ok_or_else(refusal)?;
    Ok(Arc::new(ZeroInflated { zero_probs, outputs, design, support }))
}

/// From the log probabilities of an extra zero and of a zero from the part: the log of their sum,
/// and the share of each.
#[inline(always)]
fn either<S: Simd>(extra: f64, own: Vector<S>) -> [Vector<S>; 3] {
    let extra = splat(own.simd, extra);
    let (top, extra_leads) = (raise(extra, own), !own.simd_gt(extra));
    let odds = only(own.min(extra).simd_gt(f64::NEG_INFINITY), math::exp(own.min(extra) - top));
    let larger = splat(own.simd, 1.0) / (odds + 1.0);
    let smaller = odds * larger;
    [
        top + math::ln_1p(odds),
        extra_leads.select(larger, smaller),
        extra_leads.select(smaller, larger),
    ]
}

impl ZeroInflated {
    fn cell(&self, state: usize, output: usize) -> usize {
        state * self.outputs.len() + output
    }

    /// The probability of an extra zero, and the part for that column of `obs`.
    fn at(&self, state: usize, column: usize) -> (f64, &dyn Emissions) {
        let output = column - self.design.outputs.start;
        (self.zero_probs.values[self.cell(state, output)], &*self.outputs[output])
    }

    /// The logs of the probability of an extra zero, and of one less that.
    fn logs(&self, state: usize, output: usize) -> [f64; 2] {
        let probability = self.zero_probs.values[self.cell(state, output)];
        [probability.ln(), (-probability).ln_1p()]
    }

    /// For each step, the lanes in which one output is scored, and those of them where it is zero.
    fn lanes(&self, frame: &Frame, output: usize, steps: Range<usize>) -> [Scratch<u8>; 2] {
        let [mut scored, mut zeros] = [steps.len(); 2].map(scratch::<u8>);
        self.outputs[output].scored(frame, steps.clone(), &mut scored);
        let values = frame.column(Source::Obs, self.design.outputs.start + output, steps);
        vectorized!(
            |s| for ((zeros, value), lanes) in zeros.iter_mut().zip(values).zip(&*scored) {
                *zeros = value.load(s).simd_eq(0.0).to_bitmask() as u8 & lanes;
            }
        );
        [scored, zeros]
    }

    /// Takes the extra zeros out of one output's weights, and adds them to `sums`.
    fn set_zeros_aside(
        &self,
        frame: &Frame,
        output: usize,
        weights: &mut [Lanes],
        sums: &mut Sums,
    ) {
        let num_states = self.zero_probs.shape[0];
        let mut logs = scratch::<Lanes>(num_states * STRIDE);
        for steps in chunks(frame.len, CHUNK) {
            let [scored, zeros] = self.lanes(frame, output, steps.clone());
            if self.support.is_discrete() {
                self.outputs[output].log_densities(frame, steps.clone(), &scored, &mut logs);
            }
            for (state, logs) in logs.chunks(STRIDE).enumerate() {
                let [log_extra, log_rest] = self.logs(state, output);
                let [count, total] = vectorized!(|s| {
                    let [mut count, mut total] = [splat(s, 0.0); 2];
                    for (i, t) in steps.clone().enumerate() {
                        let (cell, is_zero) =
                            (&mut weights[t * num_states + state], mask(s, zeros[i]));
                        let weight = only(mask(s, scored[i]), cell.load(s));
                        let [_, extra, own] = match self.support.is_discrete() && zeros[i] != 0 {
                            true => either(log_extra, logs[i].load(s) + log_rest),
                            false => [splat(s, 0.0), splat(s, 1.0), splat(s, 0.0)],
                        };
                        (count, total) = (count + weight, total + only(is_zero, weight * extra));
                        cell.store(is_zero.select(weight * own, weight));
                    }
                    [count.reduce_sum(), total.reduce_sum()]
                });
                sums.counts[self.cell(state, output)] += count;
                sums.totals[self.cell(state, output)] += total;
            }
        }
    }

    /// Lets each output's part write to its own share of the part inside `whole`.
    fn for_each_output(
        &self,
        sums: &Sums,
        whole: &mut Definition,
        write: impl Fn(&dyn Emissions, &Sums, &mut Definition) -> Result<()>,
    ) -> Result<()> {
        for (output, (part, sums)) in self.outputs.iter().zip(&sums.children).enumerate() {
            let mut own = whole.children[0].of_output(output);
            write(&**part, sums, &mut own)?;
            whole.children[0].set_output(output, &own);
        }
        Ok(())
    }
}

impl Density for ZeroInflated {
    fn design(&self) -> &Design {
        &self.design
    }

    fn support(&self, _column: usize) -> Support {
        self.support
    }

    fn cost(&self) -> usize {
        self.outputs.iter().map(|part| part.cost() + 30).sum()
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _scored: &[u8], out: &mut [Lanes]) {
        let mut logs = scratch::<Lanes>(out.len());
        out.chunks_mut(STRIDE).for_each(|column| column[..steps.len()].fill(Lanes::ZERO));
        for (output, part) in self.outputs.iter().enumerate() {
            let [scored, zeros] = self.lanes(frame, output, steps.clone());
            part.log_densities(frame, steps.clone(), &scored, &mut logs);
            for (state, (out, logs)) in out.chunks_mut(STRIDE).zip(logs.chunks(STRIDE)).enumerate()
            {
                let [log_extra, log_rest] = self.logs(state, output);
                vectorized!(|s| for t in 0..steps.len() {
                    let own = logs[t].load(s) + log_rest;
                    let of_zero = match self.support.is_discrete() && zeros[t] != 0 {
                        true => either(log_extra, own)[0],
                        false => splat(s, log_extra),
                    };
                    out[t].add(only(mask(s, scored[t]), mask(s, zeros[t]).select(of_zero, own)));
                });
            }
        }
    }
}

impl Estimation for ZeroInflated {
    fn sums_len(&self) -> usize {
        self.outputs.iter().map(|part| part.sums_len()).sum()
    }

    fn zero(&self) -> Sums {
        let cells = self.zero_probs.values.len();
        let children = self.outputs.iter().map(|part| part.zero()).collect();
        Sums { totals: vec![0.0; cells], children, ..Sums::of_counts(cells) }
    }

    fn collect(&self, frame: &Frame, posterior: Rows, _scored: &[u8], sums: &mut Sums) {
        let mut weights = scratch::<Lanes>(posterior.values.len());
        for (output, part) in self.outputs.iter().enumerate() {
            weights.copy_from_slice(posterior.values);
            self.set_zeros_aside(frame, output, &mut weights, sums);
            let [mut scored, zeros] = self.lanes(frame, output, 0..frame.len);
            if !self.support.is_discrete() {
                scored.iter_mut().zip(&*zeros).for_each(|(lanes, zeros)| *lanes &= !zeros);
            }
            let rest = Rows { values: &weights, ..posterior };
            part.collect(frame, rest, &scored, &mut sums.children[output]);
        }
    }

    fn finish(&self, sums: &mut Sums) {
        self.outputs.iter().zip(&mut sums.children).for_each(|(part, sums)| part.finish(sums));
    }

    fn maximize(&self, sums: &Sums, scales: &OutputScales, next: &mut Definition) -> Result<()> {
        next["zero_probs"].fit_shares(&sums.totals, &sums.counts).ok_or_else(Error::overflow)?;
        self.for_each_output(sums, next, |part, sums, own| part.maximize(sums, scales, own))
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        out["zero_probs"].values = self.zero_probs.gradient_of_shares(&sums.totals, &sums.counts);
        self.for_each_output(sums, out, |part, sums, own| part.gradient(sums, own))
    }

    fn floor_margin(&self, state: usize, scales: &OutputScales, skip: bool) -> Option<f64> {
        self.outputs.iter().filter_map(|own| own.floor_margin(state, scales, skip)).reduce(f64::min)
    }
}

impl Prediction for ZeroInflated {
    fn sample(&self, state: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]) {
        for column in self.design.outputs.clone() {
            let (probability, part) = self.at(state, column);
            if generator.random::<f64>() < probability {
                row[column] = 0.0;
            } else {
                part.sample(state, inputs, generator, row);
            }
        }
    }

    fn mean(&self, state: usize, inputs: &Inputs, column: usize) -> f64 {
        let (probability, part) = self.at(state, column);
        (1.0 - probability) * part.mean(state, inputs, column)
    }

    fn covariance(&self, state: usize, inputs: &Inputs, [column, other]: [usize; 2]) -> f64 {
        if column != other {
            return 0.0;
        }
        let (probability, part) = self.at(state, column);
        let between = probability * part.mean(state, inputs, column).powi(2);
        (1.0 - probability) * (part.covariance(state, inputs, [column; 2]) + between)
    }

    fn tails(&self, state: usize, inputs: &Inputs, column: usize, value: f64) -> [f64; 2] {
        let (probability, part) = self.at(state, column);
        let is_inside = value > 0.0 || self.support.is_discrete();
        let [below, above] =
            if is_inside { part.tails(state, inputs, column, value) } else { [0.0, 1.0] };
        let extra = if value > 0.0 { probability } else { 0.0 };
        [extra + (1.0 - probability) * below, (1.0 - probability) * above]
    }
}
