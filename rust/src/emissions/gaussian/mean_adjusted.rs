//! Hamilton's form: an autoregression in each row's deviation from its own state's level.
//!
//! Given a run of states that is a plain regression on the lags and the lagged controls, which
//! scores and predicts the rows. The M-step fits the levels, and then the deviations from them.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array2;

use super::covariances::Covariances;
use super::{BIASES, CONTROL_WEIGHTS, COVARIANCES, GAUSSIAN, LAG_WEIGHTS};
use crate::data::{Design, Frame, Inputs, OutputScales, Support};
use crate::emissions::{Density, Emissions, Estimation, Kind, Prediction};
use crate::error::{Error, Result};
use crate::parameters::{Argument, Definition, Prior, Slot, Ties};
use crate::random::Generator;
use crate::regression::{Coefficients, Sums};
use crate::simd::{Lanes, Rows};
use crate::transitions::Runs;

pub const MEAN_ADJUSTED: Kind = Kind {
    name: "mean_adjusted",
    parameters: &[BIASES, LAG_WEIGHTS, CONTROL_WEIGHTS, COVARIANCES],
    build,
};

/// Its sums are those of `of_runs`, and where a method takes a state it means a run.
struct MeanAdjusted {
    form: Form,
    of_runs: Arc<dyn Emissions>,
    of_deviations: Arc<dyn Emissions>,
}

/// How the coefficients of the runs follow from the part's own.
struct Form {
    runs: Runs,
    /// The biases and control weights.
    levels: Coefficients,
    /// The autoregression of the deviations, with its biases fixed at zero.
    deviations: Definition,
}

fn without(definition: &Definition, name: &str) -> Definition {
    let mut new = definition.clone();
    new.parameters.retain(|own| own.name() != name);
    new
}

fn build(definition: &Definition) -> Result<Arc<dyn Emissions>> {
    let design = &definition.design;
    if matches!(definition.prior, Prior::Wishart(_)) {
        return Err(Error::Invalid("the mean-adjusted form has no conjugate prior".into()));
    }
    if design.num_lags == 0 {
        return super::build(definition);
    }
    let mut deviations = without(definition, "control_weights");
    deviations.design = Arc::new(Design { controls: Vec::new(), ..Design::clone(design) });
    let biases = &mut deviations["biases"];
    let ties = Ties { slots: vec![Slot::Fixed; biases.values.len()], num_shared: 0 };
    biases.values.fill(0.0);
    Arc::make_mut(&mut biases.layout).ties = Arc::new(ties);

    let levels = Coefficients::new(&without(definition, "lag_weights"));
    let form = Form { runs: Runs::new(levels.num_states(), design.num_lags)?, levels, deviations };
    let (of_runs, of_deviations) =
        (super::build(&form.of_runs()?)?, super::build(&form.deviations)?);
    Ok(Arc::new(MeanAdjusted { form, of_runs, of_deviations }))
}

impl Form {
    /// The numbers of outputs, lags and controls.
    fn sizes(&self) -> (usize, usize, usize) {
        (self.levels.num_rows(), self.deviations.design.num_lags, self.levels.num_terms() - 1)
    }

    /// The terms of a run's regression: 1, the lags, and the controls from the latest row back.
    fn num_terms(&self) -> usize {
        let (size, num_lags, num_controls) = self.sizes();
        1 + size * num_lags + num_controls * (1 + num_lags)
    }

    /// Which of them multiplies a term of the level of the row `back` steps before.
    fn term_of(&self, back: usize, term: usize) -> usize {
        let (size, num_lags, num_controls) = self.sizes();
        if term == 0 { 0 } else { size * num_lags + back * num_controls + term }
    }

    /// Shows `visit` an output, a term of its regression in this run, an entry of the levels, and
    /// the derivative of that coefficient by that entry.
    fn for_each_effect(&self, run: usize, mut visit: impl FnMut(usize, usize, usize, f64)) {
        let ((size, num_lags, _), width) = (self.sizes(), self.levels.num_terms());
        let len = size * size * num_lags;
        let weights = &self.deviations["lag_weights"].values[run % self.runs.num_states * len..];
        for (back, state) in self.runs.states(run).enumerate().take(1 + num_lags) {
            for (output, source) in ndarray::indices((size, size)) {
                let effect = match back {
                    0 => f64::from(output == source),
                    _ => -weights[((output + 1) * num_lags - back) * size + source],
                };
                for term in 0..width {
                    visit(
                        output,
                        self.term_of(back, term),
                        (state * size + source) * width + term,
                        effect,
                    );
                }
            }
        }
    }

    /// What these levels, or a change in them, add to the coefficients of a run.
    fn coefficients(&self, run: usize, levels: &[f64]) -> Vec<f64> {
        let num_terms = self.num_terms();
        let mut packed = vec![0.0; self.levels.num_rows() * num_terms];
        self.for_each_effect(run, |output, term, entry, effect| {
            packed[output * num_terms + term] += effect * levels[entry]
        });
        packed
    }

    fn of_runs(&self) -> Result<Definition> {
        let ((size, num_lags, _), count) = (self.sizes(), self.runs.count);
        let (num_terms, copies) = (self.num_terms(), count / self.runs.num_states);
        crate::memory::require(
            64.0 * (count * size * (num_terms + size)) as f64,
            "the runs of states",
        )?;
        let (mut biases, mut control_weights) = (Vec::new(), Vec::new());
        for run in 0..count {
            for row in self.coefficients(run, self.levels.flat()).chunks(num_terms) {
                biases.push(row[0]);
                control_weights.extend(&row[1 + size * num_lags..]);
            }
        }
        let mut arguments = vec![Argument::new("biases", &[count, size], biases)];
        for own in &self.deviations.parameters[1..] {
            let shape = [&[count], &own.shape[1..]].concat();
            let argument = Argument::new(own.name(), &shape, own.values.repeat(copies));
            arguments.push(Argument { factors: own.factors.repeat(copies), ..argument });
        }
        if !control_weights.is_empty() {
            let shape = [count, size, num_terms - 1 - size * num_lags];
            arguments.push(Argument::new("control_weights", &shape, control_weights));
        }
        let read = Definition::read(GAUSSIAN.name, GAUSSIAN.parameters, arguments, Prior::Flat);
        let design = Design { lags_controls: true, ..Design::clone(&self.levels.design) };
        Ok(Definition { design: Arc::new(design), ..read.map_err(|_| Error::overflow())? })
    }

    /// States the least-squares problem for a change of all the levels, row by row.
    fn for_each_row(&self, sums: &Sums, add: &mut dyn FnMut(&[f64], f64)) {
        let ((size, _, num_controls), num_terms) = (self.sizes(), self.num_terms());
        let covariances = Covariances::new(&self.deviations["covariances"]);
        let whiteners: Vec<_> =
            (0..self.runs.num_states).map(|k| covariances.whitener(k)).collect();
        let mut effects = Array2::<f64>::zeros((size, self.levels.flat().len()));
        let mut entries = vec![0.0; effects.ncols()];
        for (run, moments) in sums.moments.iter().enumerate() {
            // Only the row of means has an intercept.
            let rows: Vec<f64> = match num_controls {
                0 => moments.row_of_means().collect(),
                _ => moments.root().rows.into_raw_vec_and_offset().0,
            };
            for row in rows.chunks(num_terms + size) {
                effects.fill(0.0);
                self.for_each_effect(run, |output, term, entry, effect| {
                    effects[[output, entry]] += effect * row[term]
                });
                for mix in whiteners[run % whiteners.len()].rows() {
                    entries
                        .iter_mut()
                        .zip(effects.columns())
                        .for_each(|(out, own)| *out = mix.dot(&own));
                    add(&entries, mix.iter().zip(&row[num_terms..]).map(|(a, b)| a * b).sum());
                }
            }
        }
    }

    /// Adds the runs' sums to those of the deviations from the levels, moved by `change`.
    fn add_deviations(&self, sums: &Sums, change: &[f64], out: &mut Sums) {
        let ((size, num_lags, _), width) = (self.sizes(), self.levels.num_terms());
        let levels: Vec<f64> = self.levels.flat().iter().zip(change).map(|(a, b)| a + b).collect();
        let mut map = Array2::zeros((size * num_lags, self.num_terms()));
        for (run, (moments, count)) in sums.moments.iter().zip(&sums.counts).enumerate() {
            for (back, state) in self.runs.states(run).enumerate().skip(1).take(num_lags) {
                for (output, level) in
                    levels.chunks(width).skip(state * size).take(size).enumerate()
                {
                    let lag = (num_lags - back) * size + output;
                    map[[lag, 1 + lag]] = 1.0;
                    for (term, weight) in level.iter().enumerate() {
                        map[[lag, self.term_of(back, term)]] = -weight;
                    }
                }
            }
            let (mut moments, state) = (moments.clone(), run % self.runs.num_states);
            moments.subtract_fit(&self.coefficients(run, change));
            out.moments[state].merge(&moments.with_regressors(map.view()));
            out.counts[state] += count;
        }
    }
}

impl MeanAdjusted {
    /// Adds packed numbers to the levels of `whole`, and lets `write` set its other parameters
    /// from the sums of the deviations, once the levels have moved by `change`.
    fn write_parameters(
        &self,
        sums: &Sums,
        [packed, change]: [&[f64]; 2],
        whole: &mut Definition,
        write: impl FnOnce(&Sums, &mut Definition) -> Result<()>,
    ) -> Result<()> {
        let (mut levels, mut deviations) =
            (without(whole, "lag_weights"), without(whole, "control_weights"));
        let mut of_deviations = self.of_deviations.zero();
        self.form.levels.add_to(packed, &mut levels)?;
        self.form.add_deviations(sums, change, &mut of_deviations);
        write(&of_deviations, &mut deviations)?;
        for own in levels.parameters.into_iter().chain(deviations.parameters.into_iter().skip(1)) {
            let name = own.name();
            whole[name] = own;
        }
        Ok(())
    }
}

impl Density for MeanAdjusted {
    fn design(&self) -> &Design {
        self.of_runs.design()
    }

    fn support(&self, _column: usize) -> Support {
        Support::Real
    }

    fn cost(&self) -> usize {
        self.of_runs.cost()
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, scored: &[u8], out: &mut [Lanes]) {
        self.of_runs.log_densities(frame, steps, scored, out);
    }

    fn runs(&self) -> Option<Runs> {
        Some(self.form.runs)
    }
}

impl Estimation for MeanAdjusted {
    fn sums_len(&self) -> usize {
        self.of_runs.sums_len()
    }

    fn zero(&self) -> Sums {
        self.of_runs.zero()
    }

    fn collect(&self, frame: &Frame, posterior: Rows, scored: &[u8], sums: &mut Sums) {
        self.of_runs.collect(frame, posterior, scored, sums);
    }

    fn finish(&self, sums: &mut Sums) {
        self.of_runs.finish(sums);
    }

    fn maximize(&self, sums: &Sums, scales: &OutputScales, next: &mut Definition) -> Result<()> {
        let levels = &self.form.levels;
        let num_cells = levels.num_states() * levels.num_rows();
        let change = levels.solve(num_cells, &[], |_, add| self.form.for_each_row(sums, add));
        self.write_parameters(sums, [&change, &change], next, |sums, next| {
            self.of_deviations.maximize(sums, scales, next)
        })
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        let still = vec![0.0; self.form.levels.flat().len()];
        let mut slopes = still.clone();
        self.form.for_each_row(sums, &mut |entries, target| {
            slopes.iter_mut().zip(entries).for_each(|(slope, entry)| *slope += entry * target)
        });
        self.write_parameters(sums, [&slopes, &still], out, |sums, out| {
            self.of_deviations.gradient(sums, out)
        })
    }

    fn floor_margin(&self, state: usize, scales: &OutputScales, skip: bool) -> Option<f64> {
        self.of_deviations.floor_margin(state, scales, skip)
    }
}

impl Prediction for MeanAdjusted {
    fn sample(&self, run: usize, inputs: &Inputs, generator: &mut Generator, row: &mut [f64]) {
        self.of_runs.sample(run, inputs, generator, row);
    }

    fn mean(&self, run: usize, inputs: &Inputs, column: usize) -> f64 {
        self.of_runs.mean(run, inputs, column)
    }

    fn covariance(&self, run: usize, inputs: &Inputs, columns: [usize; 2]) -> f64 {
        self.of_runs.covariance(run, inputs, columns)
    }

    fn tails(&self, run: usize, inputs: &Inputs, column: usize, value: f64) -> [f64; 2] {
        self.of_runs.tails(run, inputs, column, value)
    }

    fn write_lag_weights(&self, run: usize, out: &mut Array2<f64>) {
        self.of_runs.write_lag_weights(run, out);
    }
}
