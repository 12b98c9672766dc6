//! Exact means and covariances of future outputs, for moves that do not depend on the outputs.
//!
//! Given each state, the window of lags has a mean and a covariance. Both recur linearly.

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::Model;
use super::step::Stepper;
use crate::data::{Data, Sink};
use crate::error::Result;
use crate::inference::Chain;
use crate::parallel;

#[derive(Clone)]
struct Spread {
    mean: Array1<f64>,
    covariance: Array2<f64>,
}

impl Spread {
    fn zeros(size: usize) -> Self {
        Self { mean: Array1::zeros(size), covariance: Array2::zeros([size; 2]) }
    }

    fn mixture(weights: &[f64], components: &[Self]) -> Self {
        let total: f64 = weights.iter().sum();
        let present = || weights.iter().zip(components).filter(|(weight, _)| **weight > 0.0);
        let mut mixed = Self::zeros(components[0].mean.len());
        present()
            .for_each(|(weight, component)| mixed.mean.scaled_add(weight / total, &component.mean));
        for (weight, Self { mean, covariance }) in present() {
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

impl Model {
    /// One row for each row of `data`, which resumes from the filter and has the future's controls.
    ///
    /// `out` takes the state probabilities, the means and the covariances.
    pub fn forecast(&self, data: &Data, out: [Sink; 3]) -> Result<()> {
        let (size, width) = (self.num_states(), self.num_outputs());
        let mut stepper = Stepper::new(self, data);
        for sequence in 0..data.ends.len() {
            stepper.begin(sequence);
            let mut probs = stepper.start(sequence)?;
            let known = Spread {
                mean: stepper.window.clone().into(),
                ..Spread::zeros(stepper.window.len())
            };
            let mut windows = vec![known; size];
            for (step, row) in data.rows_of(sequence).enumerate() {
                parallel::checkpoint()?;
                stepper.seek(row);
                let mut arrivals = vec![vec![0.0; size]; size];
                for (origin, mass) in probs.iter().enumerate() {
                    let (next, moves) = if step > 0 || data.resumed {
                        stepper.moves(origin)
                    } else {
                        (&[origin][..], &[1.0][..])
                    };
                    next.iter()
                        .zip(moves)
                        .for_each(|(&state, p)| arrivals[state][origin] = mass * p);
                }
                probs = arrivals.iter().map(|masses| masses.iter().sum()).collect();
                let extend = |state: usize| {
                    self.extend(&mut stepper, state, Spread::mixture(&arrivals[state], &windows))
                };
                let extended: Vec<Spread> = (0..size).map(extend).collect();
                let outputs = Spread::mixture(
                    &probs,
                    &extended.iter().map(|e| e.tail(width)).collect::<Vec<_>>(),
                );
                windows = extended.iter().map(|e| e.tail(stepper.window.len())).collect();
                out[0].set_row(row, &probs);
                out[1].set_row(row, &outputs.mean.to_vec());
                // Zero weights on an infinite variance leave NaN.
                let entries =
                    outputs.covariance.iter().map(|&x| if x.is_nan() { f64::INFINITY } else { x });
                out[2].set_row(row, &entries.collect::<Vec<_>>());
            }
        }
        Ok(())
    }

    /// The spread of the window followed by the outputs that `state` emits after it.
    fn extend(&self, stepper: &mut Stepper, state: usize, window: Spread) -> Spread {
        let (width, len) = (self.num_outputs(), window.mean.len());
        stepper.window = window.mean.to_vec();
        let (mut mean, mut noise, mut weights) =
            (vec![0.0; width], Array2::zeros([width; 2]), Array2::zeros((width, len)));
        for part in &self.parts {
            let (coefficients, eta) =
                (part.coefficients(), &*stepper.eta(part.coefficients(), state));
            let (columns, num_lags) =
                (coefficients.design.outputs.clone(), coefficients.design.num_lags);
            part.mean(state, eta, &mut mean[columns.clone()]);
            part.covariance(state, eta, noise.slice_mut(s![columns.clone(), columns.clone()]));
            for lag in 0..num_lags {
                let (from, to) =
                    (1 + lag * columns.len(), len - (num_lags - lag) * width + columns.start);
                let block =
                    coefficients.matrix(state).slice_move(s![.., from..from + columns.len()]);
                weights.slice_mut(s![columns.clone(), to..to + columns.len()]).assign(&block);
            }
        }
        let cross = weights.dot(&window.covariance);
        let own = cross.dot(&weights.t()) + noise;
        let covariance = concatenate![
            Axis(0),
            concatenate![Axis(1), window.covariance, cross.t()],
            concatenate![Axis(1), cross, own]
        ];
        Spread { mean: window.mean.into_iter().chain(mean).collect(), covariance }
    }
}
