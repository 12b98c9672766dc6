//! Angles in radians, around the direction `bias + 2 atan(control_weights . controls)`.

use std::f64::consts::{PI, TAU};
use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;

use super::tails::normal_tails;
use super::{Density, Emissions, Estimation, Kind, Prediction};
use crate::data::{Design, Frame, Inputs, OutputScales, Source, Support};
use crate::error::{Error, Result};
use crate::linalg::add_to;
use crate::parameters::Axis::{self, Control, State};
use crate::parameters::{Declaration, Definition, Link, Parameter, Slot, wrapped};
use crate::random::Generator;
use crate::regression::*;
use crate::simd::trigonometry::half_sin_cos;
use crate::simd::*;

pub const VON_MISES: Kind = Kind {
    name: "von_mises",
    parameters: &[
        Declaration::biases(&[State, Axis::Output], Link::Angle),
        Declaration::control_weights(&[State, Axis::Output, Control]),
        Declaration::per_output("concentrations", "concentration", [1e-6, 1e8]),
    ],
    build,
};

/// From this concentration on, the expansions around the normal are exact to rounding.
const NEARLY_NORMAL: f64 = 1e4;
/// A step for the direction counts on at least this mean resultant length, to stay short.
const LEAST_RESULTANT: f64 = 0.05;
/// Damped Newton steps for the concentrations in one M-step. They cost no pass over the data.
const CONCENTRATION_STEPS: usize = 12;

/// The Bessel ratios `I(n) / I(n - 1)`, from the first `n` that matters down to 1.
fn bessel_ratios(concentration: f64) -> impl Iterator<Item = (f64, f64)> {
    (1..(9.0 * concentration.sqrt()) as u32 + 20).rev().map(f64::from).scan(0.0, move |ratio, n| {
        *ratio = concentration / (2.0 * n + concentration * *ratio);
        Some((n, *ratio))
    })
}

/// The log density at the mean direction, and one less the mean resultant length.
fn peak_and_spread(concentration: f64) -> [f64; 2] {
    if concentration >= NEARLY_NORMAL {
        let x = 1.0 / (8.0 * concentration);
        return [
            0.5 * (concentration / TAU).ln() - x * (1.0 + 4.0 * x),
            4.0 * x * (1.0 + 2.0 * x * (1.0 + 8.0 * x)),
        ];
    }
    // The density's Fourier series, at zero.
    let (sum, first) = bessel_ratios(concentration)
        .fold((0.0, 0.0), |(sum, _), (_, ratio)| (ratio * (1.0 + sum), ratio));
    [((1.0 + 2.0 * sum) / TAU).ln(), 1.0 - first]
}

/// The probability from the mean direction to `angle`, which may be any number of turns away.
fn mass_up_to(concentration: f64, angle: f64) -> f64 {
    let rest = wrapped(angle);
    let within_turn = if concentration >= NEARLY_NORMAL {
        let z = 2.0 * concentration.sqrt() * (rest / 2.0).sin();
        normal_tails(z * (1.0 - 1.0 / (8.0 * concentration)))[0] - 0.5
    } else {
        let series = bessel_ratios(concentration)
            .fold(0.0, |sum, (n, ratio)| ratio * ((n * rest).sin() / n + sum));
        rest / TAU + series / PI
    };
    ((angle - rest) / TAU).round() + within_turn
}

/// A cell is one output in one state. Each has its weight in `Sums::counts`, and in `Sums::totals`
/// the weighted sums of the residuals' `sin` and `1 - cos`.
struct VonMises {
    coefficients: Coefficients,
    concentrations: Parameter,
    log_peaks: Vec<f64>,
    spreads: Vec<f64>,
}

fn build(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    let concentrations = definition["concentrations"].clone();
    let (log_peaks, spreads) =
        concentrations.values.iter().map(|&own| peak_and_spread(own).into()).unzip();
    Ok(Arc::new(VonMises {
        coefficients: Coefficients::new(definition),
        concentrations,
        log_peaks,
        spreads,
    }))
}

/// The `sin` and `1 - cos` of the residual, where `turn` is the tangent of half the controls' effect.
#[inline(always)]
fn residual<S: Simd>(angle: Vector<S>, bias: f64, turn: Vector<S>) -> [Vector<S>; 2] {
    let (sin, cos) = half_sin_cos(angle - bias);
    let scale = splat(angle.simd, 2.0) / turn.mul_add(turn, 1.0);
    let (sin, cos) = (sin - cos * turn, cos + sin * turn);
    [sin * cos * scale, sin * sin * scale]
}

impl VonMises {
    fn cell(&self, state: usize, column: usize) -> usize {
        state * self.coefficients.num_rows() + column - self.design().outputs.start
    }

    /// A column for each output, with the controls' part of its predictor.
    fn turns(&self, state: usize, x: Columns, len: usize) -> Scratch<Lanes> {
        let mut turns = zeroed::<Lanes>(self.coefficients.num_rows() * STRIDE);
        let rows = self.coefficients.of_state(state).chunks(self.coefficients.num_terms());
        vectorized!(|s| for (turns, row) in turns.chunks_mut(STRIDE).zip(rows) {
            for (control, &weight) in row[1..].iter().enumerate() {
                for (turn, value) in turns.iter_mut().zip(x.get(control, len)) {
                    turn.store(value.load(s).mul_add(weight, turn.load(s)).max(-1e150).min(1e150));
                }
            }
        });
        turns
    }

    /// Each cell's weight, and its sums of `sin` and `1 - cos`.
    fn cells(sums: &Sums) -> impl Iterator<Item = [f64; 3]> {
        sums.counts
            .iter()
            .zip(sums.totals.chunks(2))
            .map(|(&count, pair)| [count, pair[0], pair[1]])
    }

    /// With no controls, the best turn of each bias has a closed form.
    fn best_turns(&self, sums: &Sums) -> Vec<f64> {
        let weighted = || Self::cells(sums).zip(&self.concentrations.values);
        let mut sines: Vec<f64> = weighted().map(|([_, sine, _], own)| own * sine).collect();
        let mut cosines: Vec<f64> =
            weighted().map(|([count, _, misfit], own)| own * (count - misfit)).collect();
        self.coefficients.ties.pool(&mut sines);
        self.coefficients.ties.pool(&mut cosines);
        let slots = self.coefficients.ties.slots.iter().enumerate();
        slots
            .map(
                |(cell, &slot)| {
                    if slot == Slot::Fixed { 0.0 } else { sines[cell].atan2(cosines[cell]) }
                },
            )
            .collect()
    }

    /// With controls, a step of Fisher's scoring.
    fn scoring_step(&self, sums: &Sums) -> Vec<f64> {
        let (cells, num_terms): (Vec<_>, _) =
            (Self::cells(sums).collect(), self.coefficients.num_terms());
        let mut change = self.coefficients.solve(1, &[], |cell, add| {
            let [count, sine, misfit] = cells[cell];
            let resultant = ((count - misfit).hypot(sine) / count).max(LEAST_RESULTANT);
            let scale = (self.concentrations.values[cell] * resultant).sqrt();
            for row in sums.moments[cell].root().each_row() {
                let terms: Vec<f64> = row[..num_terms].iter().map(|term| scale * term).collect();
                add(&terms, scale * row[num_terms] / resultant);
            }
        });
        self.coefficients.damp(&mut change, 1, &sums.ranges, |_| 1.0);
        change
    }
}

/// By the log of each concentration, from each cell's weight and its sum of `1 - cos`.
fn concentration_derivatives(
    concentrations: &Parameter,
    counts: &[f64],
    misfits: &[f64],
) -> Vec<[f64; 2]> {
    let of_cell = |((&own, count), misfit): ((&f64, &f64), &f64)| {
        let spread = peak_and_spread(own)[1];
        let variance = if own < NEARLY_NORMAL {
            spread * (2.0 - spread) - (1.0 - spread) / own
        } else {
            spread / own
        };
        let slope = own * (count * spread - misfit);
        [slope, own * own * count * variance - slope]
    };
    concentrations.values.iter().zip(counts).zip(misfits).map(of_cell).collect()
}

impl Density for VonMises {
    fn design(&self) -> &Design {
        &self.coefficients.design
    }

    fn support(&self, _column: usize) -> Support {
        Support::Real
    }

    fn cost(&self) -> usize {
        self.coefficients.num_rows() * (self.coefficients.num_terms() + 30)
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _scored: &[u8], out: &mut [Lanes]) {
        let (offsets, len) = (self.design().offsets(frame, steps.start), steps.len());
        let (x, y) = Columns { values: &frame.values, offsets: &offsets }
            .split_at(self.design().num_regressors());
        for (state, out) in out.chunks_mut(STRIDE).enumerate() {
            out[..len].fill(Lanes::ZERO);
            for (output, turns) in self.turns(state, x, len).chunks(STRIDE).enumerate() {
                let (cell, bias) =
                    (state * y.offsets.len() + output, self.coefficients.biases(state)[output]);
                let (angles, missing) = (y.get(output, len), &frame.missing[y.offsets[output]..]);
                vectorized!(|s| for t in 0..len {
                    let [_, misfit] = residual(angles[t].load(s), bias, turns[t].load(s));
                    let log =
                        misfit.mul_add(-self.concentrations.values[cell], self.log_peaks[cell]);
                    out[t].add(only(mask(s, !missing[t]), log));
                });
            }
        }
    }
}

impl Estimation for VonMises {
    fn sums_len(&self) -> usize {
        self.log_peaks.len() * (self.coefficients.num_terms() + 4).pow(2)
    }

    fn zero(&self) -> Sums {
        let cells = self.log_peaks.len();
        let regressions = Sums::of_regressions(cells, self.design().num_regressors());
        Sums { counts: vec![0.0; cells], totals: vec![0.0; 2 * cells], ..regressions }
    }

    fn collect(&self, frame: &Frame, posterior: Rows, scored: &[u8], sums: &mut Sums) {
        let (design, num_x) = (self.design(), self.design().num_regressors());
        // The arctangent already tames far rows, so they only have to stay out of the ranges.
        far_lanes(design, frame, scored, sums);
        // The direction's derivatives by the weights, then the sine, then the weight of each row.
        let offsets: Vec<usize> = (0..=num_x).map(|column| column * STRIDE).collect();
        let mut buffer = scratch::<Lanes>((num_x + 2) * STRIDE);
        for_each_chunk(design, frame, posterior, scored, [0, CHUNK], &mut |chunk| {
            let (len, (values, weights)) =
                (chunk.weights.len(), buffer.split_at_mut((num_x + 1) * STRIDE));
            for (output, turns) in self.turns(chunk.state, chunk.x, len).chunks(STRIDE).enumerate()
            {
                let column = design.outputs.start + output;
                let missing =
                    &frame.missing[frame.offset(Source::Obs, column) + chunk.step.unwrap_or(0)..];
                let (cell, bias) =
                    (self.cell(chunk.state, column), self.coefficients.biases(chunk.state)[output]);
                let totals = vectorized!(|s| {
                    let [mut count, mut sines, mut misfits] = [splat(s, 0.0); 3];
                    for (t, angle) in chunk.y.get(output, len).iter().enumerate() {
                        let (turn, weight) = (
                            turns[t].load(s),
                            only(mask(s, !missing[t]), chunk.weights[t].load(s)),
                        );
                        let [sine, misfit] = residual(angle.load(s), bias, turn);
                        (count, sines, misfits) =
                            (count + weight, sines + weight * sine, misfits + weight * misfit);
                        for control in 0..num_x {
                            let slope = chunk.x.get(control, len)[t].load(s) * 2.0
                                / turn.mul_add(turn, 1.0);
                            values[control * STRIDE + t].store(slope);
                        }
                        values[num_x * STRIDE + t].store(sine);
                        weights[t].store(weight);
                    }
                    [count.reduce_sum(), sines.reduce_sum(), misfits.reduce_sum()]
                });
                let (x, sines) = Columns { values, offsets: &offsets }.split_at(num_x);
                sums.moments[cell].add(x, sines, &[], &weights[..len]);
                sums.counts[cell] += totals[0];
                add_to(&mut sums.totals[2 * cell..], &totals[1..]);
            }
        });
    }

    fn maximize(&self, sums: &Sums, _scales: &OutputScales, next: &mut Definition) -> Result<()> {
        let has_controls = self.coefficients.num_terms() > 1;
        let change = if has_controls { self.scoring_step(sums) } else { self.best_turns(sums) };
        self.coefficients.add_to(&change, next)?;
        next["biases"].values.iter_mut().for_each(|bias| *bias = wrapped(*bias));
        let after_turn = |([count, sine, misfit], turn): ([f64; 3], &f64)| match has_controls {
            true => misfit,
            false => {
                misfit + (count - misfit) * 2.0 * (turn / 2.0).sin().powi(2) - sine * turn.sin()
            }
        };
        let misfits: Vec<f64> = Self::cells(sums).zip(&change).map(after_turn).collect();
        let concentrations = &mut next["concentrations"];
        for _ in 0..CONCENTRATION_STEPS {
            let derivatives = concentration_derivatives(concentrations, &sums.counts, &misfits);
            concentrations.step_in_logs(&derivatives).ok_or_else(Error::overflow)?;
        }
        Ok(())
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        let misfits: Vec<f64> = Self::cells(sums).map(|[_, _, misfit]| misfit).collect();
        let derivatives = concentration_derivatives(&self.concentrations, &sums.counts, &misfits);
        out["concentrations"].values = self.concentrations.gradient_of_logs(&derivatives);
        let scores =
            sums.moments.iter().zip(&self.concentrations.values).flat_map(|(moments, own)| {
                (0..self.coefficients.num_terms()).map(move |term| own * moments.score(0, term))
            });
        self.coefficients.add_to(&scores.collect::<Vec<_>>(), out)
    }

    fn floor_margin(
        &self,
        state: usize,
        _scales: &OutputScales,
        _skip_constant_columns: bool,
    ) -> Option<f64> {
        self.concentrations.upper_margin(state)
    }
}

impl Prediction for VonMises {
    /// Best and Fisher's rejection from a wrapped Cauchy, written to keep its digits at any concentration.
    fn sample(&self, state: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]) {
        for column in self.design().outputs.clone() {
            let concentration =
                self.concentrations.values[self.cell(state, column)].clamp(1e-100, 1e100);
            // The envelope's parameter, less 1, times twice the concentration.
            let excess = 1.0 + 1.0 / (2.0 * concentration + (2.0 * concentration).hypot(1.0));
            let width = (excess / (excess + 4.0 * concentration)).sqrt();
            let offset = loop {
                let offset = 2.0 * (width * (PI * (generator.random::<f64>() - 0.5)).tan()).atan();
                let depth = excess / 2.0 + 2.0 * concentration * (offset / 2.0).sin().powi(2);
                if generator.random::<f64>() < depth * (1.0 - depth).exp() {
                    break offset;
                }
            };
            row[column] = wrapped(self.mean(state, inputs, column) + offset);
        }
    }

    fn mean(&self, state: usize, inputs: &Inputs, column: usize) -> f64 {
        let terms =
            &self.coefficients.flat()[self.cell(state, column) * self.coefficients.num_terms()..];
        wrapped(terms[0] + 2.0 * self.design().weigh(&terms[1..], inputs).atan())
    }

    fn covariance(&self, state: usize, _inputs: &Inputs, [column, other]: [usize; 2]) -> f64 {
        if column == other { -2.0 * (-self.spreads[self.cell(state, column)]).ln_1p() } else { 0.0 }
    }

    /// The circle is cut at minus pi.
    fn tails(&self, state: usize, inputs: &Inputs, column: usize, value: f64) -> [f64; 2] {
        let (mean, own) = (
            self.mean(state, inputs, column),
            self.concentrations.values[self.cell(state, column)],
        );
        let below =
            (mass_up_to(own, wrapped(value) - mean) - mass_up_to(own, -PI - mean)).clamp(0.0, 1.0);
        [below, 1.0 - below]
    }

    fn is_angle(&self, _column: usize) -> bool {
        true
    }
}
