//! How a shock to one output travels through an autoregression that stays in one state.

use ndarray::{Array2, Axis, concatenate, s};

use super::Model;
use crate::data::{Inputs, Sink};
use crate::error::{Error, Result};
use crate::inference::Chain;
use crate::linalg::cholesky;
use crate::parallel;

impl Model {
    /// A column for each shock: of one unit, or of one standard deviation in the Cholesky order.
    fn shocks(&self, state: usize, orthogonal: bool) -> Result<Array2<f64>> {
        let width = self.num_outputs();
        if !orthogonal {
            return Ok(Array2::eye(width));
        }
        let num_controls = self.design().controls.iter().max().map_or(0, |last| last + 1);
        let (lags, controls) = (vec![0.0; width * self.num_lags()], vec![0.0; num_controls]);
        let inputs = Inputs { lags: &lags, width, controls: &controls, ..Inputs::default() };
        let covariance = Array2::from_shape_fn([width; 2], |(i, j)| {
            self.emissions.covariance(state, &inputs, [i, j])
        });
        let factor = cholesky(covariance.view()).filter(|own| own.iter().all(|x| x.is_finite()));
        factor.ok_or_else(|| {
            Error::Invalid(format!(
                "the noise of state {state} has no finite, regular covariance to make shocks \
                 from; pass orthogonal=False"
            ))
        })
    }

    /// `out` has a row for each state, with a matrix for each of `count` horizons from 0 on.
    pub fn impulse_responses(&self, count: usize, orthogonal: bool, out: Sink) -> Result<()> {
        let width = self.num_outputs();
        for state in 0..self.num_model_states() {
            let mut weights = Array2::zeros((width, width * self.num_lags()));
            self.emissions.write_lag_weights(state, &mut weights);
            let mut window = Array2::zeros((weights.ncols(), width));
            let mut response = self.shocks(state, orthogonal)?;
            for horizon in 0..count {
                parallel::checkpoint()?;
                for (entry, &value) in response.iter().enumerate() {
                    out.set(state, horizon * width * width + entry, value);
                }
                window = concatenate![Axis(0), window, response].slice_move(s![width.., ..]);
                response = weights.dot(&window);
            }
        }
        Ok(())
    }
}
