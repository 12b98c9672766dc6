//! Exact means and covariances of future outputs, for as long as no transition reads one of them.
//!
//! Given each state, the window of lags has a mean and a covariance. Both recur linearly.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};

use super::Model;
use super::predictive::Mixture;
use super::step::Stepper;
use crate::data::{Data, Edge, Inputs, Sink};
use crate::error::Result;
use crate::inference::Chain;
use crate::{memory, parallel};

#[derive(Clone)]
struct Spread {
    mean: Array1<f64>,
    covariance: Array2<f64>,
}

impl Spread {
    fn mixture(components: &[(f64, &Self)]) -> Self {
        let (total, size) =
            (components.iter().map(|(weight, _)| weight).sum::<f64>(), components[0].1.mean.len());
        let mut mixed = Self { mean: Array1::zeros(size), covariance: Array2::zeros([size; 2]) };
        components
            .iter()
            .for_each(|(weight, own)| mixed.mean.scaled_add(weight / total, &own.mean));
        for (weight, Self { mean, covariance }) in components {
            for ((i, j), sum) in mixed.covariance.indexed_iter_mut() {
                *sum += weight / total
                    * (covariance[[i, j]] + (mean[i] - mixed.mean[i]) * (mean[j] - mixed.mean[j]));
            }
        }
        mixed
    }

    fn tail(&self, size: usize) -> Self {
        let first = self.mean.len() - size;
        Self {
            mean: self.mean.slice(s![first..]).to_owned(),
            covariance: self.covariance.slice(s![first.., first..]).to_owned(),
        }
    }
}

/// A product in which a weight of zero silences an infinite variance.
fn weighed(weights: &Array2<f64>, covariance: ArrayView2<f64>) -> Array2<f64> {
    let mut product = Array2::zeros((weights.nrows(), covariance.ncols()));
    for ((i, j), &weight) in weights.indexed_iter().filter(|(_, weight)| **weight != 0.0) {
        product.row_mut(i).scaled_add(weight, &covariance.row(j));
    }
    product
}

/// A chain state that the forecast can be in: its probability, and the spread of what it has seen.
struct Branch {
    state: usize,
    probability: f64,
    spread: Spread,
}

impl Model {
    /// One row for each row of `data`, which resumes from the filter and has the future's controls.
    ///
    /// `out` takes the state probabilities, the means and the covariances.
    pub fn forecast(&self, data: &Data, out: [Sink; 3]) -> Result<()> {
        if let Some(wider) = self.widened_for(data)? {
            return wider.forecast(data, out);
        }
        let (mut stepper, width) = (Stepper::new(self, data), self.num_outputs());
        let len = stepper.lags.len();
        memory::require(
            32.0 * self.num_states() as f64 * ((len + width) as f64).powi(2),
            "this forecast",
        )?;
        for sequence in 0..data.ends.len() {
            stepper.begin(sequence);
            let known = (stepper.lags.clone(), Array2::zeros([len; 2]));
            let spread = |state| {
                let of_edge = |edge: &Edge| edge.moments(self.chain.model_state(state));
                let (mean, covariance) =
                    data.edge.as_deref().map_or_else(|| known.clone(), of_edge);
                Spread { mean: mean.into(), covariance }
            };
            let possible =
                stepper.start(sequence)?.into_iter().enumerate().filter(|(_, p)| *p > 0.0);
            let mut branches: Vec<_> = possible
                .map(|(state, probability)| Branch { state, probability, spread: spread(state) })
                .collect();
            for (step, row) in data.rows_of(sequence).enumerate() {
                stepper.seek(row);
                if step > 0 || data.resumed {
                    branches = advance(&mut stepper, &branches)?;
                }
                branches.iter_mut().for_each(|branch| self.extend(branch, stepper.inputs()));
                self.write_step(&branches, stepper.inputs(), row, out);
                branches.iter_mut().for_each(|branch| branch.spread = branch.spread.tail(len));
            }
        }
        Ok(())
    }

    /// Appends to a branch's window of lags the outputs that its state emits after it.
    fn extend(&self, branch: &mut Branch, inputs: Inputs) {
        let (width, state, window) =
            (self.num_outputs(), self.chain.emitting_state(branch.state), &branch.spread);
        let inputs = Inputs { lags: window.mean.as_slice().expect("contiguous"), ..inputs };
        let mean = (0..width).map(|column| self.emissions.mean(state, &inputs, column));
        let mut noise = Array2::from_shape_fn([width; 2], |(i, j)| {
            self.emissions.covariance(state, &inputs, [i, j])
        });
        self.emissions.add_lag_noise(state, window.covariance.view(), &mut noise);
        let mut weights = Array2::zeros((width, window.mean.len()));
        self.emissions.write_lag_weights(state, &mut weights);
        let cross = weighed(&weights, window.covariance.view());
        let own = weighed(&weights, cross.t()) + noise;
        let covariance = concatenate![
            Axis(0),
            concatenate![Axis(1), window.covariance, cross.t()],
            concatenate![Axis(1), cross, own]
        ];
        branch.spread =
            Spread { mean: window.mean.iter().copied().chain(mean).collect(), covariance };
    }

    fn write_step(&self, branches: &[Branch], inputs: Inputs, row: usize, out: [Sink; 3]) {
        let (width, mut weights) = (self.num_outputs(), vec![0.0; self.num_model_states()]);
        branches
            .iter()
            .for_each(|own| weights[self.chain.model_state(own.state)] += own.probability);
        let mut outputs: Vec<Spread> = branches.iter().map(|own| own.spread.tail(width)).collect();
        let mixture = Mixture::new(self, &weights, inputs);
        let angles = (0..width).filter(|&column| self.emissions.is_angle(column));
        let angles: Vec<_> = angles.map(|column| (column, mixture.angle_moments(column))).collect();
        // An angle covaries with the other outputs through its sine around the mean direction.
        for own in &mut outputs {
            for &(column, [direction, _]) in &angles {
                let length = (-0.5 * own.covariance[[column; 2]]).exp();
                own.mean[column] = direction + length * (own.mean[column] - direction).sin();
            }
        }
        let mut mixed = Spread::mixture(
            &branches.iter().map(|own| own.probability).zip(&outputs).collect::<Vec<_>>(),
        );
        angles.iter().for_each(|&(column, [_, variance])| mixed.covariance[[column; 2]] = variance);
        out[0].set_row(row, &weights);
        out[1].set_row(row, &mixed.mean.to_vec());
        // Infinite variances of opposite signs leave NaN.
        let entries = mixed.covariance.iter().map(|&x| if x.is_nan() { f64::INFINITY } else { x });
        out[2].set_row(row, &entries.collect::<Vec<_>>());
    }
}

/// Takes every branch one transition on. It costs by the transitions that are possible.
fn advance(stepper: &mut Stepper, branches: &[Branch]) -> Result<Vec<Branch>> {
    let mut arrivals: BTreeMap<usize, Vec<(f64, &Spread)>> = BTreeMap::new();
    for branch in branches {
        let (states, probabilities) = stepper.transitions(branch.state);
        for (&state, p) in
            states.iter().zip(probabilities).filter(|(_, p)| branch.probability * **p > 0.0)
        {
            arrivals.entry(state).or_default().push((branch.probability * p, &branch.spread));
        }
    }
    let merge = |(state, arrivals): (usize, Vec<(f64, &Spread)>)| {
        parallel::checkpoint()?;
        Ok(Branch {
            state,
            probability: arrivals.iter().map(|(mass, _)| mass).sum(),
            spread: Spread::mixture(&arrivals),
        })
    };
    arrivals.into_iter().map(merge).collect()
}
