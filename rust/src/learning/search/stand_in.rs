//! The simple model that stands in for the real one while the number of states changes.
//!
//! It is fitted to labels and gives labels back, so it serves every kind of model.

use ndarray::{Array2, s};
use rand::RngExt;

use super::conjugate::{Prior, Regression, Scatter};
use super::features::{Family, Features};
use crate::data::{Data, Source};
use crate::error::{Error, Result};
use crate::model::{Model, define};
use crate::parallel;
use crate::parameters::{self, Argument, Definition};
use crate::random::Generator;

/// With fewer values than this, threads cost more than they save.
const WORTH_THREADS: usize = 20_000;

/// A state for each row, or -1 for none, and the sums of each state's rows.
#[derive(Clone)]
pub struct Partition {
    pub labels: Vec<i64>,
    pub scatters: Vec<Scatter>,
    /// For each pair of states, how many runs of rows the last sweep moved from one to the other.
    pub confusions: Array2<f64>,
}

/// Runs `task` for each index, on all threads if the features are large enough.
pub fn for_each<T: Send>(
    features: &Features,
    count: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    parallel::map(count, features.values.len() >= WORTH_THREADS, |index| {
        parallel::checkpoint()?;
        task(index)
    })
}

impl Partition {
    pub fn new(features: &Features, labels: Vec<i64>, count: usize) -> Result<Self> {
        let members = features.members(&labels, count);
        let scatters = for_each(features, count, |k| Ok(Scatter::new(features, &members[k])))?;
        Ok(Self::of_sums(labels, scatters))
    }

    pub fn of_sums(labels: Vec<i64>, scatters: Vec<Scatter>) -> Self {
        Self { confusions: Array2::zeros([scatters.len(); 2]), labels, scatters }
    }

    /// Takes new labels. Where few rows have moved, only those are read.
    pub fn update(&mut self, features: &Features, labels: Vec<i64>) -> Result<()> {
        let count = self.num_states();
        let (mut left, mut joined) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        let has_moved = |row: &&usize| labels[**row] != self.labels[**row];
        let (mut confusions, mut latest) = (Array2::zeros([count; 2]), [0; 2]);
        for &row in features.usable.iter().filter(|&&row| self.labels[row] >= 0) {
            let pair = [self.labels[row] as usize, labels[row] as usize];
            confusions[pair] += f64::from(pair != std::mem::replace(&mut latest, pair));
        }
        if 2 * features.usable.iter().filter(has_moved).count() > features.usable.len() {
            *self = Self { confusions, ..Self::new(features, labels, count)? };
            return Ok(());
        }
        for &row in features.usable.iter().filter(has_moved) {
            usize::try_from(self.labels[row]).iter().for_each(|&state| left[state].push(row));
            joined[labels[row] as usize].push(row);
        }
        self.scatters = for_each(features, count, |state| {
            let [left, joined] =
                [&left[state], &joined[state]].map(|rows| Scatter::new(features, rows));
            Ok(self.scatters[state].plus(-1.0, &left).plus(1.0, &joined))
        })?;
        (self.labels, self.confusions) = (labels, confusions);
        Ok(())
    }

    pub fn num_states(&self) -> usize {
        self.scatters.len()
    }

    pub fn regressions(&self, features: &Features, prior: &Prior) -> Result<Vec<Regression>> {
        for_each(features, self.num_states(), |state| prior.posterior(&self.scatters[state]))
    }

    /// `count` paths through `features` and their log-likelihood, under the stand-in of `labelled` rows.
    ///
    /// A row then adds to the sums of one state, not of all, and the noise shakes off poor optima.
    pub fn draw(
        &self,
        labelled: &Features,
        features: &Features,
        regressions: &[Regression],
        count: usize,
        generator: &mut Generator,
    ) -> Result<(Vec<i64>, f64)> {
        let controls = features.values.slice(s![.., 1..features.num_terms]);
        let mut data = Data::new(&features.ends).with(Source::Obs, features.outputs().into());
        if controls.ncols() > 0 {
            data = data.with(Source::Controls, controls.into());
        }
        let model = self.model(labelled, emissions(features, regressions)?)?;
        let mut labels = vec![0; count * features.num_rows()];
        let totals = model.paths(&data, Some(generator.random()), &mut labels, None)?;
        Ok((labels, totals.log_likelihood))
    }

    fn model(&self, features: &Features, emissions: Definition) -> Result<Model> {
        let count = self.num_states();
        let mut counts = transition_counts(features, &self.labels, count);
        counts += 1.0 / count as f64;
        counts.diag_mut().mapv_inplace(|stays| stays + 1.0);
        for mut row in counts.rows_mut() {
            row /= row.sum();
        }
        let mut values = counts.into_raw_vec_and_offset().0;
        let init = values.split_off(count * count);
        Model::with_constant_chain(init, values, emissions)
    }
}

/// How often each label follows each other one. A last row counts the first label of each sequence.
pub fn transition_counts(features: &Features, labels: &[i64], count: usize) -> Array2<f64> {
    let mut counts = Array2::zeros((count + 1, count));
    for rows in features.sequences() {
        let mut before = count;
        for &label in labels[rows].iter().filter(|&&label| label >= 0) {
            counts[[before, label as usize]] += 1.0;
            before = label as usize;
        }
    }
    counts
}

fn emissions(features: &Features, regressions: &[Regression]) -> Result<Definition> {
    let (count, size, num_controls) =
        (regressions.len(), features.num_outputs(), features.num_terms - 1);
    let (mut biases, mut weights, mut covariances) = (Vec::new(), Vec::new(), Vec::new());
    for regression in regressions {
        let coefficients = regression.linked_coefficients(features.family);
        biases.extend(coefficients.column(0));
        weights.extend(coefficients.slice(s![.., 1..]));
        covariances.extend(&regression.covariance);
    }
    let full = [count, size, size];
    let mut arguments = vec![Argument::new("biases", &full[..2], biases)];
    if features.family == Family::Gaussian {
        let shape = &full[..2 + usize::from(features.noise.is_coupled)];
        arguments.push(Argument::new("covariances", shape, covariances));
    }
    if num_controls > 0 {
        arguments.push(Argument::new("control_weights", &[count, size, num_controls], weights));
    }
    let family = match features.family {
        Family::Gaussian => "gaussian",
        Family::Poisson => "poisson",
        Family::Bernoulli => "bernoulli",
    };
    let part = define(family, arguments, parameters::Prior::Flat).map_err(|_| Error::overflow())?;
    part.placed("emissions", 0..size, (0..num_controls).collect(), Vec::new())
}
