//! One output that takes one of several values, by a softmax regression or a plain table.

mod conjugate;
mod table;

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use table::{Table, positions};

use super::{Conjugate, Density, Emissions, Estimation, Kind, Prediction};
use crate::data::{Design, Frame, Inputs, OutputScales, Source, Support};
use crate::error::Result;
use crate::inference::{DensityRows, Form};
use crate::parameters::Axis::{Class, Control, State};
use crate::parameters::{Declaration, Definition, LEAST_PROBABILITY, Link, NO_WEIGHT};
use crate::random::{Generator, pick};
use crate::regression::*;
use crate::simd::*;

pub const CATEGORICAL: Kind = Kind {
    name: "categorical",
    parameters: &[
        Declaration::biases(&[State, Class], Link::Softmax),
        Declaration::control_weights(&[State, Class, Control]),
    ],
    build,
};

struct Categorical {
    softmax: Softmax,
    /// If there are no regressors.
    table: Option<Table>,
    /// Whether counting symbols is the whole M-step.
    counts_suffice: bool,
}

fn build(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    let (coefficients, biases) = (Coefficients::new(definition), &definition["biases"]);
    let table = (coefficients.num_terms() == 1).then(|| Table::new(&coefficients));
    let counts_suffice =
        table.is_some() && !biases.fixed.contains(&true) && !biases.shared.contains(&true);
    Ok(Arc::new(Categorical { softmax: Softmax { coefficients }, table, counts_suffice }))
}

impl Categorical {
    fn num_symbols(&self) -> usize {
        self.softmax.coefficients.num_rows()
    }

    fn symbols<'a>(&self, frame: &'a Frame, steps: Range<usize>) -> &'a [Lanes] {
        frame.column(Source::Obs, self.design().outputs.start, steps)
    }

    fn counted(&self) -> Option<&Table> {
        self.table.as_ref().filter(|_| self.counts_suffice)
    }

    fn with_probabilities<T>(
        &self,
        state: usize,
        inputs: &Inputs,
        read: impl FnOnce(&[f64]) -> T,
    ) -> T {
        if let Some(table) = &self.table {
            return read(table.probabilities(state));
        }
        let mut probabilities = scratch(self.num_symbols());
        self.softmax.probabilities(state, inputs, &mut probabilities);
        read(&probabilities)
    }

    fn expectation(&self, state: usize, inputs: &Inputs, of: impl Fn(f64) -> f64) -> f64 {
        self.with_probabilities(state, inputs, |all| {
            (0..).zip(all).map(|(symbol, p)| of(symbol.into()) * p).sum()
        })
    }
}

impl Density for Categorical {
    fn design(&self) -> &Design {
        &self.softmax.coefficients.design
    }

    fn support(&self, _column: usize) -> Support {
        Support::Category(self.num_symbols())
    }

    fn cost(&self) -> usize {
        let (_, num_symbols, num_terms) = self.softmax.coefficients.shape;
        if self.table.is_none() { num_symbols * (num_terms + 20) } else { 8 }
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _scored: &[u8], out: &mut [Lanes]) {
        let (num_states, num_symbols, num_terms) = self.softmax.coefficients.shape;
        let symbols = self.symbols(frame, steps.clone());
        if let Some(table) = &self.table {
            return table.log_densities(symbols, out);
        }
        let offsets = self.softmax.coefficients.design.offsets(frame, steps.start);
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

    fn density_rows(&self, frame: &Frame, form: Form, out: DensityRows) -> bool {
        let Some(table) = &self.table else { return false };
        table.density_rows(self.symbols(frame, 0..frame.len), form, out);
        true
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
}

impl Estimation for Categorical {
    fn sums_len(&self) -> usize {
        self.counted().map_or_else(|| self.softmax.sums_len(), Table::num_counts)
    }

    fn zero(&self) -> Sums {
        self.counted()
            .map_or_else(|| self.softmax.zero(), |table| Sums::of_counts(table.num_counts()))
    }

    fn collect(&self, frame: &Frame, posterior: Rows, scored: &[u8], sums: &mut Sums) {
        if let Some(table) = self.counted() {
            return table.count(
                self.symbols(frame, 0..frame.len),
                posterior,
                scored,
                &mut sums.counts,
            );
        }
        let far = far_lanes(self.design(), frame, scored, sums);
        // Gathered rows would lose the places that the far lanes go by.
        let cost = if far.is_some() { 0 } else { self.num_symbols() * self.cost() / 2 };
        let mut counts = scratch::<Lanes>(self.num_symbols() * STRIDE);
        for_each_chunk(self.design(), frame, posterior, scored, [cost, CHUNK], &mut |chunk| {
            let Chunk { state, x, y, weights, step } = chunk;
            vectorized!(|s| {
                for (symbol, counts) in counts.chunks_mut(STRIDE).enumerate() {
                    for ((count, seen), weight) in
                        counts.iter_mut().zip(y.get(0, weights.len())).zip(weights)
                    {
                        count.store(only(seen.load(s).simd_eq(symbol as f64), weight.load(s)));
                    }
                }
            });
            if let Some((far, step)) = far.as_ref().zip(step) {
                self.softmax.set_aside(state, x, &far[step..][..weights.len()], &mut counts, sums);
            }
            self.softmax.collect(state, x, &counts, weights.len(), sums);
        });
    }

    fn maximize(&self, sums: &Sums, _scales: &OutputScales, next: &mut Definition) -> Result<()> {
        let coefficients = &self.softmax.coefficients;
        let Some(table) = self.counted() else {
            return coefficients.add_to(&self.softmax.best_change(sums), next);
        };
        for (state, biases) in next["biases"].values.chunks_mut(self.num_symbols()).enumerate() {
            let possible = biases
                .iter_mut()
                .zip(table.counts_of(state, &sums.counts))
                .filter(|(b, _)| b.is_finite());
            let counted: Vec<_> =
                possible.map(|(bias, count)| (bias, count + coefficients.pseudo_count)).collect();
            let total: f64 = counted.iter().map(|(_, count)| count).sum();
            for (bias, count) in counted.into_iter().filter(|_| total >= NO_WEIGHT) {
                *bias = (count / total).max(LEAST_PROBABILITY).ln();
            }
        }
        Ok(())
    }

    fn conjugate(
        &self,
        _sums: &Sums,
        _scales: &OutputScales,
        _own: &Definition,
    ) -> Result<Option<Box<dyn Conjugate>>> {
        Ok(self.counted().map(|_| Box::new(conjugate::SymbolPrior) as _))
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        let Some(table) = self.counted() else {
            return self.softmax.coefficients.add_to(&self.softmax.coefficient_gradient(sums), out);
        };
        for (state, slopes) in out["biases"].values.chunks_mut(self.num_symbols()).enumerate() {
            let counts = table.counts_of(state, &sums.counts);
            let total: f64 = counts.iter().sum();
            for ((slope, count), p) in slopes.iter_mut().zip(counts).zip(table.probabilities(state))
            {
                *slope = count - total * p;
            }
        }
        Ok(())
    }
}

impl Prediction for Categorical {
    fn sample(&self, state: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]) {
        let symbol = self.with_probabilities(state, inputs, |all| pick(all, generator.random()));
        row[self.design().outputs.start] = symbol as f64;
    }

    fn mean(&self, state: usize, inputs: &Inputs, _column: usize) -> f64 {
        self.expectation(state, inputs, |symbol| symbol)
    }

    fn covariance(&self, state: usize, inputs: &Inputs, [column, _]: [usize; 2]) -> f64 {
        let mean = self.mean(state, inputs, column);
        self.expectation(state, inputs, |symbol| (symbol - mean).powi(2))
    }

    fn tails(&self, state: usize, inputs: &Inputs, _column: usize, value: f64) -> [f64; 2] {
        let symbol = value as usize;
        self.with_probabilities(state, inputs, |all| {
            [all[..symbol].iter().sum(), all[symbol + 1..].iter().sum()]
        })
    }
}
