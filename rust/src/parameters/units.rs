//! The scales of a regression's coefficients: those of its regressors, and of its noise.

use super::{Definition, Domain, Layout};
use crate::data::{Data, Source};

impl Layout {
    pub fn is_coefficient(&self) -> bool {
        matches!(self.domain(), Domain::Bias(_) | Domain::Weight)
    }
}

impl Definition {
    /// One of its own regressors at a row of the data, or NaN if that is missing.
    pub fn regressor(&self, data: &Data, row: usize, index: usize) -> f64 {
        let (design, num_lagged) = (&self.design, self.size(super::Axis::Lag).unwrap_or(0));
        if let Some(control) = index.checked_sub(num_lagged) {
            return data.table(Source::Controls).get(row, design.controls[control]);
        }
        let (sequence, width) =
            (data.ends.partition_point(|&end| end <= row), design.outputs.len());
        let (step, back) = (row - data.rows_of(sequence).start, num_lagged / width - index / width);
        let lag = data.lag(sequence, step, back, design.outputs.start + index % width);
        lag - self.lag_origin(index % width)
    }

    /// Hamilton's form regresses on how far the lags were from their levels, which is roughly this.
    fn lag_origin(&self, output: usize) -> f64 {
        if self.kind != "mean_adjusted" {
            return 0.0;
        }
        let (biases, width) = (&self["biases"].values, self.design.outputs.len());
        biases[output..].iter().step_by(width).sum::<f64>() * width as f64 / biases.len() as f64
    }

    /// A change of one cell's linear predictor that one row of data would notice.
    pub fn predictor_scale(&self, cell: usize) -> f64 {
        self.parameters.iter().find(|own| own.domain() == Domain::Covariance).map_or(1.0, |own| {
            let size = own.row_len();
            let at = if own.is_full_covariance() { cell * size + cell % size } else { cell };
            own.values[at].sqrt()
        })
    }
}
