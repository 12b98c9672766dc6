//! One output that takes one of several values, by a softmax regression or a plain table.

mod table;

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayViewMut2;
use rand::RngExt;
use table::{Table, positions};

use super::{Emissions, Part};
use crate::data::{Frame, OutputScales, Source, Support};
use crate::error::Result;
use crate::random::{Generator, pick};
use crate::regression::*;
use crate::simd::*;

pub struct Categorical {
    softmax: Softmax,
    /// If there are no regressors.
    table: Option<Table>,
    /// Whether counting symbols is the whole M-step.
    counts_suffice: bool,
}

fn probabilities(eta: &[f64]) -> Scratch<f64> {
    let mut probabilities = scratch(eta.len());
    probabilities.copy_from_slice(eta);
    Softmax::normalize(&mut probabilities);
    probabilities
}

impl Categorical {
    /// `unconstrained` says that no bias is fixed or shared, but for the reference class.
    pub fn new(coefficients: Coefficients, unconstrained: bool) -> Self {
        let table = (coefficients.num_terms() == 1).then(|| Table::new(&coefficients));
        let counts_suffice = unconstrained && table.is_some();
        Self { softmax: Softmax { coefficients }, table, counts_suffice }
    }

    fn like(&self, coefficients: Coefficients) -> Part {
        Arc::new(Self::new(coefficients, self.counts_suffice))
    }

    fn symbols<'a>(&self, frame: &'a Frame, steps: Range<usize>) -> &'a [Lanes] {
        frame.column(Source::Obs, self.coefficients().design.outputs.start, steps)
    }

    fn counted(&self) -> Option<&Table> {
        self.table.as_ref().filter(|_| self.counts_suffice)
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
        if self.table.is_none() { num_symbols * (num_terms + 20) } else { 8 }
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _usable: &[u8], out: &mut [Lanes]) {
        let (num_states, num_symbols, num_terms) = self.coefficients().shape;
        let symbols = self.symbols(frame, steps.clone());
        if let Some(table) = &self.table {
            return table.log_densities(symbols, out);
        }
        let offsets = self.coefficients().design.offsets(frame, steps.start);
        let x = Columns { values: &frame.values, offsets: &offsets[..num_terms - 1] };
        let mut logs = scratch::<Lanes>(num_symbols * STRIDE);
        for (state, out) in out.chunks_mut(STRIDE).enumerate().take(num_states) {
            self.softmax.evaluate(state, x, steps.len(), true, &mut logs);
            vectorized!(|s| {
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
        let Some(table) = &self.table else { return false };
        table.relative_densities(self.symbols(frame, steps), out, shifts);
        true
    }

    fn sums_len(&self) -> usize {
        self.counted().map_or_else(|| self.softmax.sums_len(), Table::num_counts)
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
        if let Some(table) = self.counted() {
            let symbols = self.symbols(frame, 0..frame.len);
            return table.count(symbols, posterior, usable, &mut sums.totals);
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
                vectorized!(|s| {
                    for (symbol, counts) in counts.chunks_mut(STRIDE).enumerate() {
                        for ((count, seen), weight) in
                            counts.iter_mut().zip(chunk.y.get(0, len)).zip(chunk.weights)
                        {
                            count.store(only(seen.load(s).simd_eq(symbol as f64), weight.load(s)));
                        }
                    }
                });
                self.softmax.collect(chunk.state, chunk.x, &counts, len, sums);
            },
        );
    }

    fn maximize(&self, sums: &Sums, _scales: &OutputScales) -> Result<Part> {
        let Some(table) = self.counted() else {
            return Ok(self.like(self.softmax.improve(sums).coefficients));
        };
        let mut biases = self.coefficients().flat().to_vec();
        for (state, biases) in biases.chunks_mut(self.coefficients().num_rows()).enumerate() {
            let counts = table.counts_of(state, &sums.totals);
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
        let Some(table) = self.counted() else { return vec![self.softmax.gradient(sums)] };
        let of_state = |state| {
            let (counts, expected) = (table.counts_of(state, &sums.totals), table.law(state));
            let total: f64 = counts.iter().sum();
            counts.iter().zip(expected).map(|(count, p)| count - total * p).collect::<Vec<_>>()
        };
        vec![(0..self.coefficients().num_states()).flat_map(of_state).collect()]
    }

    fn sample(&self, state: usize, eta: &[f64], generator: &mut Generator, out: &mut [f64]) {
        out[0] = match &self.table {
            Some(table) => pick(table.law(state), generator.random()),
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
