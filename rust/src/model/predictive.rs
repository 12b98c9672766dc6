//! Each row's mean and quantile residual under a mixture over the states.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use statrs::function::erf::erfc_inv;

use super::Model;
use crate::data::{Data, Frame, Inputs, Sink, Source};
use crate::emissions::{Emissions, circular_moments};
use crate::error::Result;
use crate::gaps::Widened;
use crate::inference::{Chain, for_each_frame};
use crate::parallel;
use crate::random::Numbered;
use crate::simd::scratch;

/// Interrupts are looked for about once in this many distribution functions.
const CHECKPOINT_CELLS: usize = 1024;

/// The distribution of one row: that of each state, with its weight.
pub(super) struct Mixture<'a> {
    pub emissions: &'a dyn Emissions,
    pub weights: &'a [f64],
    pub inputs: Inputs<'a>,
    /// The outputs that it speaks of.
    pub columns: Range<usize>,
    /// For one output whose lags are integrated out: each state's mean, and the factor on its noise.
    widened: Option<&'a [[f64; 2]]>,
}

impl<'a> Mixture<'a> {
    pub fn new(model: &'a Model, weights: &'a [f64], inputs: Inputs<'a>) -> Self {
        let columns = 0..model.num_outputs();
        Self { emissions: &*model.emissions, weights, inputs, columns, widened: None }
    }

    fn sum(&self, of_state: impl Fn(usize) -> [f64; 2]) -> [f64; 2] {
        let present = self.weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0);
        present.fold([0.0; 2], |sums, (state, weight)| {
            let terms = of_state(state);
            [sums[0] + weight * terms[0], sums[1] + weight * terms[1]]
        })
    }

    /// An angle's mean direction and variance, as `Prediction` defines them.
    pub fn angle_moments(&self, column: usize) -> [f64; 2] {
        let Self { emissions, weights, inputs, .. } = self;
        let present = weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0);
        circular_moments(present.map(|(state, &weight)| {
            let variance = emissions.covariance(state, inputs, [column; 2]);
            [weight, emissions.mean(state, inputs, column), variance]
        }))
    }

    /// NaN if a regressor is missing.
    pub fn mean(&self, column: usize) -> f64 {
        if self.emissions.is_angle(column) {
            return self.angle_moments(column)[0];
        }
        let plain = |state| self.emissions.mean(state, &self.inputs, column);
        self.sum(|state| [self.widened.map_or_else(|| plain(state), |own| own[state][0]), 0.0])[0]
    }

    /// For a column whose mean is known.
    pub fn tails(&self, column: usize, value: f64) -> [f64; 2] {
        self.sum(|state| {
            let value = self.widened.map_or(value, |own| {
                let [mean, factor] = own[state];
                self.emissions.mean(state, &self.inputs, column) + (value - mean) / factor
            });
            self.emissions.tails(state, &self.inputs, column, value)
        })
    }
}

/// One lane of a table, with NaN for what is missing. `back` counts steps before `step`.
fn read_row(frame: &Frame, source: Source, [step, back, lane]: [usize; 3], out: &mut [f64]) {
    for (column, value) in out.iter_mut().enumerate() {
        let at = frame.offset(source, column) + step - back;
        *value =
            if frame.missing[at] >> lane & 1 == 1 { f64::NAN } else { frame.values[at].0[lane] };
    }
}

impl Model {
    /// Visits each row's number and outputs, and its mixture under the data's weights. An output
    /// whose missing lags are integrated out is then visited once more.
    pub(super) fn for_each_mixture(
        &self,
        data: &Data,
        visit: impl Fn(usize, &[f64], &Mixture) + Sync,
    ) -> Result<()> {
        let (width, num_lags, size) =
            (self.num_outputs(), self.num_lags(), self.num_emitting_states());
        let num_controls = data.table(Source::Controls).width();
        let num_past =
            if self.emissions.design().lags_controls { num_lags * num_controls } else { 0 };
        let lens = [width * num_lags, width, num_controls, num_past, size];
        let checked_every = CHECKPOINT_CELLS.div_ceil(size * width.max(1));
        let visit_frame = |frame: &Frame, buffers: &mut [Vec<f64>; 5]| {
            let [lags, outputs, controls, past_controls, weights] = buffers;
            for (lane, segment) in frame.segments.iter().enumerate() {
                for step in 0..segment.len {
                    if (segment.row + step) % checked_every == 0 {
                        parallel::checkpoint()?;
                    }
                    for (back, row) in (1..=num_lags).rev().zip(lags.chunks_mut(width.max(1))) {
                        read_row(frame, Source::Obs, [step, back, lane], row);
                    }
                    read_row(frame, Source::Obs, [step, 0, lane], outputs);
                    read_row(frame, Source::Controls, [step, 0, lane], controls);
                    for (back, row) in (1..).zip(past_controls.chunks_mut(num_controls.max(1))) {
                        read_row(frame, Source::Controls, [step, back, lane], row);
                    }
                    read_row(frame, Source::Weights, [step, 0, lane], weights);
                    let inputs = Inputs { lags, width, controls, past_controls, transitions: &[] };
                    visit(segment.row + step, outputs, &Mixture::new(self, weights, inputs));
                }
            }
            Ok(())
        };
        for_each_frame(self, data, || lens.map(|len| vec![0.0; len]), visit_frame)?;
        let wider = self.widened_for(data)?;
        let Some(gaps) = wider.as_ref().unwrap_or(self).gaps(data, false)? else { return Ok(()) };
        let zeros = vec![0.0; lens.into_iter().max().unwrap_or(0)];
        let inputs =
            Inputs { lags: &zeros[..lens[0]], width, controls: &zeros, ..Inputs::default() };
        gaps.for_each_prediction(|Widened { row, column, states }| {
            let (mut outputs, mut weights) = (scratch(width), scratch(size));
            data.table(Source::Obs).read_row(row, &mut outputs);
            data.table(Source::Weights).read_row(row, &mut weights);
            let plain = Mixture::new(self, &weights, inputs);
            visit(
                row,
                &outputs,
                &Mixture { columns: column..column + 1, widened: Some(states), ..plain },
            );
        })
    }

    /// The data's weights are the mixture. Results are NaN where a row lacks what they need.
    ///
    /// A discrete output's residual is drawn uniformly from the step of its distribution function.
    pub fn predict(
        &self,
        data: &Data,
        seed: u64,
        means: Sink,
        residuals: Option<Sink>,
    ) -> Result<()> {
        let numbers = Numbered::new(seed, 0);
        self.for_each_mixture(data, |row, outputs, mixture| {
            for column in mixture.columns.clone() {
                let (value, mean) = (outputs[column], mixture.mean(column));
                means.set(row, column, mean);
                let Some(residuals) = residuals else { continue };
                let is_known = !(mean.is_nan() || value.is_nan());
                let [mut below, mut above] =
                    if is_known { mixture.tails(column, value) } else { [f64::NAN; 2] };
                if self.emissions.support(column).has_mass_at(value) {
                    let (mass, share) = (
                        (1.0 - below - above).max(0.0),
                        numbers.uniform(row * outputs.len() + column),
                    );
                    (below, above) = (below + share * mass, above + (1.0 - share) * mass);
                }
                residuals.set(row, column, normal_score(below, above));
            }
        })
    }
}

/// The standard normal quantile, from whichever tail holds more digits.
pub fn normal_score(below: f64, above: f64) -> f64 {
    if below.is_nan() {
        return f64::NAN;
    }
    SQRT_2 * erfc_inv(2.0 * below.min(above).max(1e-300)) * (below - above).signum()
}
