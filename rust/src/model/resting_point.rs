//! Where autoregressive models live, for work that needs typical lags and has no data.

use ndarray::Array2;

use super::Model;
use crate::data::Inputs;
use crate::inference::Chain;
use crate::regression::GivensQr;

/// The outputs that, held through all lags, every state of these models moves least from.
///
/// That is a least-squares problem in units of each state's noise, so the answer follows any change
/// of offset or units. An output that no state pulls anywhere rests at zero. Each model comes with
/// a row of controls.
pub fn resting_point(models: &[(&Model, &[f64])], width: usize) -> Vec<f64> {
    let mut factor = GivensQr::new(width);
    for &(model, controls) in models.iter().filter(|(model, _)| model.num_outputs() == width) {
        let lags = vec![0.0; width * model.num_lags()];
        let inputs = Inputs { lags: &lags, width, controls, ..Inputs::default() };
        for state in 0..model.num_model_states() {
            let mut weights = Array2::zeros((width, lags.len()));
            model.emissions.write_lag_weights(state, &mut weights);
            for (column, weights) in weights.rows().into_iter().enumerate() {
                let mut row = vec![0.0; width + 1];
                weights.iter().enumerate().for_each(|(lag, weight)| row[lag % width] -= weight);
                row[column] += 1.0;
                row[width] = model.emissions.mean(state, &inputs, column);
                // Noise of infinite variance still has a say.
                let variance = model.emissions.covariance(state, &inputs, [column; 2]).min(1e100);
                row.iter_mut().for_each(|entry| *entry /= variance.sqrt());
                if row.iter().all(|entry| entry.is_finite()) {
                    factor.insert_data(&mut row, false);
                }
            }
        }
    }
    factor.drop_redundant(width);
    factor.solve(&[])
}
