//! One output that takes one of several values, by a softmax regression or a plain table.

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayViewMut2;
use rand::RngExt;

use super::{Emissions, Part};
use crate::data::{Frame, Source, Support, Units};
use crate::error::Result;
use crate::inference::Form;
use crate::linalg::add_to;
use crate::random::{Generator, pick};
use crate::regression::*;
use crate::simd::*;

pub struct Categorical {
    softmax: Softmax,
    /// Without regressors: the log probabilities. Each symbol has whole vectors of states.
    table: Vec<Lanes>,
    /// Likewise each symbol's probabilities over its highest, and the log of that.
    relative: Vec<Lanes>,
    tops: Vec<f64>,
    /// The probabilities, by state and then symbol.
    laws: Vec<f64>,
    /// Whether counting symbols is the whole M-step.
    counts_suffice: bool,
}

fn probabilities(eta: &[f64]) -> Scratch<f64> {
    let mut probabilities = scratch(eta.len());
    probabilities.copy_from_slice(eta);
    Softmax::normalize(&mut probabilities);
    probabilities
}

/// The symbols as positions. Placeholders are symbol 0.
#[inline(always)]
fn positions<S: Simd>(symbols: Vector<S>, stride: usize) -> [u64; LANES] {
    let shifted = symbols.mul_add(stride as f64, (1u64 << 52) as f64);
    (shifted.to_bits() & u64::from(u32::MAX)).to_array()
}

impl Categorical {
    /// `unconstrained` says that no bias is fixed or shared, but for the reference class.
    pub fn new(coefficients: Coefficients, unconstrained: bool) -> Self {
        let (num_states, num_symbols, num_terms) = coefficients.shape;
        let (width, num_tabled) =
            (num_states.div_ceil(LANES), if num_terms == 1 { num_states } else { 0 });
        let (mut table, mut laws) =
            (vec![Lanes::ZERO; num_tabled.div_ceil(LANES) * num_symbols], Vec::new());
        for state in 0..num_tabled {
            let biases = coefficients.biases(state);
            let top = biases.iter().copied().fold(f64::MIN, f64::max);
            let log_total = biases.iter().map(|bias| (bias - top).exp()).sum::<f64>().ln();
            for (symbol, log) in biases.iter().map(|bias| bias - top - log_total).enumerate() {
                table[symbol * width + state / LANES].0[state % LANES] = log;
                laws.push(log.exp());
            }
        }
        let (mut relative, mut tops) = (table.clone(), Vec::new());
        for row in relative.chunks_mut(width) {
            let logs: &mut [f64] = &mut bytemuck::cast_slice_mut(row)[..num_states];
            let top = logs.iter().copied().fold(f64::MIN, f64::max);
            logs.iter_mut().for_each(|log| *log = Form::Scaled.entry((*log - top).exp())[0]);
            tops.push(top);
        }
        Self {
            softmax: Softmax { coefficients },
            table,
            relative,
            tops,
            laws,
            counts_suffice: unconstrained && num_terms == 1,
        }
    }

    fn like(&self, coefficients: Coefficients) -> Part {
        Arc::new(Self::new(coefficients, self.counts_suffice))
    }

    fn symbols<'a>(&self, frame: &'a Frame, steps: Range<usize>) -> &'a [Lanes] {
        frame.column(Source::Obs, self.coefficients().design.outputs.start, steps)
    }

    /// Fills a column of `out` for each of the first `count` entries of the symbols' rows.
    fn look_up(&self, table: &[Lanes], count: usize, symbols: &[Lanes], out: &mut [Lanes]) {
        vectorized!(s => {
            for columns in chunks(count, LANES) {
                let (table, out) = (&table[columns.start / LANES..], &mut out[columns.start * STRIDE..]);
                sized!(columns.len(), [1, 2, 3, 4, 5, 6, 7] else 8, N => {
                    let out = &mut out[..N * STRIDE];
                    for (t, symbols) in symbols.iter().enumerate().take(CHUNK) {
                        let positions = positions(symbols.load(s), count.div_ceil(LANES));
                        let mut rows = [[0.0; LANES]; LANES];
                        for lane in 0..LANES {
                            rows[lane] = table[positions[lane] as usize].0;
                        }
                        let values = transposed(s, rows);
                        for column in 0..N {
                            out[column * STRIDE + t].store(Vector::load_array(s, values[column]));
                        }
                    }
                });
            }
        });
    }

    fn count_symbols(&self, symbols: &[Lanes], posterior: Rows, usable: &[u8], sums: &mut Sums) {
        // Aligned counts are much quicker to update, but a long list is not worth clearing.
        let mut aligned =
            zeroed::<f64>(if self.table.len() <= symbols.len() { sums.totals.len() } else { 0 });
        let totals = if aligned.is_empty() { &mut sums.totals[..] } else { &mut aligned[..] };
        let (width, totals) = (posterior.width.div_ceil(LANES), totals.as_chunks_mut::<LANES>().0);
        vectorized!(s => {
            let rows = posterior.values.chunks_exact(posterior.width).zip(symbols).zip(usable);
            for ((row, symbols), &lanes) in rows {
                let (positions, lanes) = (positions(symbols.load(s), width), mask(s, lanes));
                for part in 0..width {
                    let mut weights = [[0.0; LANES]; LANES];
                    for state in 0..LANES {
                        let weight = row.get(part * LANES + state).unwrap_or(&Lanes::ZERO);
                        weights[state] = only(lanes, weight.load(s)).to_array();
                    }
                    let by_lane = transposed(s, weights);
                    for lane in 0..LANES {
                        let counts = &mut totals[positions[lane] as usize + part];
                        (Vector::load_array(s, *counts) + Vector::load_array(s, by_lane[lane])).store_array(counts);
                    }
                }
            }
        });
        add_to(&mut sums.totals, &aligned);
    }

    /// One state's counts from the totals, which are laid out like the table.
    fn counts(&self, sums: &Sums, state: usize) -> Vec<f64> {
        let width = self.coefficients().num_states().next_multiple_of(LANES);
        sums.totals.iter().skip(state).step_by(width).copied().collect()
    }
}

impl Emissions for Categorical {
    fn coefficients(&self) -> &Coefficients {
        &self.softmax.coefficients
    }

    fn support(&self) -> Support {
        Support::Category(self.coefficients().num_rows())
    }

    fn cost(&self) -> usize {
        let (_, num_symbols, num_terms) = self.coefficients().shape;
        if self.table.is_empty() { num_symbols * (num_terms + 20) } else { 8 }
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _usable: &[u8], out: &mut [Lanes]) {
        let (num_states, num_symbols, num_terms) = self.coefficients().shape;
        let symbols = self.symbols(frame, steps.clone());
        if !self.table.is_empty() {
            return self.look_up(&self.table, num_states, symbols, out);
        }
        let offsets = self.coefficients().design.offsets(frame, steps.start);
        let x = Columns { values: &frame.values, offsets: &offsets[..num_terms - 1] };
        let mut logs = scratch::<Lanes>(num_symbols * STRIDE);
        for (state, out) in out.chunks_mut(STRIDE).enumerate().take(num_states) {
            self.softmax.evaluate(state, x, steps.len(), true, &mut logs);
            vectorized!(s => {
                for (t, symbols) in symbols.iter().enumerate() {
                    let columns = positions(symbols.load(s), STRIDE);
                    out[t].store(gather(s, |lane| logs[columns[lane] as usize + t].0[lane]));
                }
            });
        }
    }

    fn relative_densities(
        &self,
        frame: &Frame,
        steps: Range<usize>,
        out: &mut [Lanes],
        shifts: &mut [Lanes],
    ) -> bool {
        if self.table.is_empty() {
            return false;
        }
        let symbols = self.symbols(frame, steps);
        self.look_up(&self.relative, self.coefficients().num_states(), symbols, out);
        vectorized!(s => {
            for (shift, symbols) in shifts.iter_mut().zip(symbols) {
                let positions = positions(symbols.load(s), 1);
                shift.store(gather(s, |lane| self.tops[positions[lane] as usize]) + 0.0);
            }
        });
        true
    }

    fn sums_len(&self) -> usize {
        if self.counts_suffice { self.table.len() * LANES } else { self.softmax.sums_len() }
    }

    fn zero(&self) -> Sums {
        if self.counts_suffice {
            Sums::new(Vec::new(), self.sums_len(), 0)
        } else {
            self.softmax.zero(0)
        }
    }

    fn collect(&self, frame: &Frame, posterior: Rows, usable: &[u8], sums: &mut Sums) {
        let num_symbols = self.coefficients().num_rows();
        if self.counts_suffice {
            return self.count_symbols(self.symbols(frame, 0..frame.len), posterior, usable, sums);
        }
        let design = &self.coefficients().design;
        sums.cover(design, frame, usable);
        let mut counts = scratch::<Lanes>(num_symbols * STRIDE);
        for_each_chunk(
            design,
            frame,
            posterior,
            usable,
            [num_symbols * self.cost() / 2, CHUNK],
            &mut |chunk| {
                let len = chunk.weights.len();
                vectorized!(s => {
                    for (symbol, counts) in counts.chunks_mut(STRIDE).enumerate() {
                        for ((count, seen), weight) in counts.iter_mut().zip(chunk.y.get(0, len)).zip(chunk.weights) {
                            count.store(only(seen.load(s).simd_eq(symbol as f64), weight.load(s)));
                        }
                    }
                });
                self.softmax.collect(chunk.state, chunk.x, &counts, len, sums);
            },
        );
    }

    fn maximize(&self, sums: &Sums, _units: &Units) -> Result<Part> {
        if !self.counts_suffice {
            return Ok(self.like(self.softmax.improve(sums).coefficients));
        }
        let mut biases = self.coefficients().flat().to_vec();
        for (state, biases) in biases.chunks_mut(self.coefficients().num_rows()).enumerate() {
            let counts = self.counts(sums, state);
            let total: f64 = counts.iter().sum();
            for (bias, count) in
                biases.iter_mut().zip(counts).filter(|(b, _)| b.is_finite() && total >= NO_EVIDENCE)
            {
                *bias = (count / total).max(LEAST_PROBABILITY).ln();
            }
        }
        Ok(self.like(self.coefficients().with_values(biases)))
    }

    fn parameters(&self) -> Vec<Parameter> {
        vec![self.coefficients().parameter()]
    }

    fn with_parameters(&self, values: &mut Values) -> Option<Part> {
        Some(self.like(self.coefficients().with_values(values.next()?)))
    }

    fn gradient(&self, sums: &Sums) -> Vec<Vec<f64>> {
        if !self.counts_suffice {
            return vec![self.softmax.gradient(sums)];
        }
        let of_state = |state| {
            let (counts, expected) =
                (self.counts(sums, state), probabilities(self.coefficients().biases(state)));
            let total: f64 = counts.iter().sum();
            counts.iter().zip(&*expected).map(|(count, p)| count - total * p).collect::<Vec<_>>()
        };
        vec![(0..self.coefficients().num_states()).flat_map(of_state).collect()]
    }

    fn sample(&self, state: usize, eta: &[f64], generator: &mut Generator, out: &mut [f64]) {
        out[0] = match self.laws.get(state * eta.len()..(state + 1) * eta.len()) {
            Some(law) => pick(law, generator.random()),
            None => pick(&probabilities(eta), generator.random()),
        } as f64;
    }

    fn mean(&self, _state: usize, eta: &[f64], out: &mut [f64]) {
        out[0] = probabilities(eta).iter().enumerate().map(|(symbol, p)| symbol as f64 * p).sum();
    }

    fn covariance(&self, state: usize, eta: &[f64], mut out: ArrayViewMut2<f64>) {
        let mut mean = [0.0];
        self.mean(state, eta, &mut mean);
        out[[0, 0]] = probabilities(eta)
            .iter()
            .enumerate()
            .map(|(symbol, p)| (symbol as f64 - mean[0]).powi(2) * p)
            .sum();
    }

    fn tails(&self, _state: usize, eta: &[f64], _output: usize, value: f64) -> [f64; 2] {
        let (probabilities, symbol) = (probabilities(eta), value as usize);
        [probabilities[..symbol].iter().sum(), probabilities[symbol + 1..].iter().sum()]
    }
}
