//! Each row's mean and quantile residual under a mixture over the states.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc_inv;

use super::Model;
use crate::data::{Data, Frame, Sink, Source};
use crate::emissions::Emissions;
use crate::error::Result;
use crate::inference::{Chain, for_each_frame};
use crate::random::Numbered;

impl Model {
    /// The data's weights are the mixture. Results are NaN where a row lacks what they need.
    ///
    /// A discrete output's residual is drawn uniformly from the step of its distribution function.
    pub fn predict(
        &self,
        data: &Data,
        seed: u64,
        means: Sink,
        residuals: Option<Sink>,
    ) -> Result<()> {
        for_each_frame(
            self,
            data,
            || (),
            |frame, ()| {
                for (index, part) in self.parts.iter().enumerate() {
                    let numbers = Numbered::new(seed, index);
                    for lane in 0..frame.segments.len() {
                        self.predict_lane(&**part, frame, lane, &numbers, means, residuals);
                    }
                }
                Ok(())
            },
        )
        .map(drop)
    }

    fn predict_lane(
        &self,
        part: &dyn Emissions,
        frame: &Frame,
        lane: usize,
        numbers: &Numbered,
        means: Sink,
        residuals: Option<Sink>,
    ) {
        let (design, segment) = (&part.coefficients().design, frame.segments[lane]);
        let (offsets, size, num_x) =
            (design.offsets(frame, 0), design.outputs.len(), design.num_regressors());

        let (mut row, mut eta, mut mean) =
            (vec![0.0; offsets.len()], vec![0.0; part.coefficients().num_rows()], vec![0.0; size]);
        let mut mixed = vec![[0.0; 3]; size];
        for t in 0..segment.len {
            for (value, offset) in row.iter_mut().zip(&*offsets) {
                *value = if frame.missing[offset + t] >> lane & 1 == 1 {
                    f64::NAN
                } else {
                    frame.values[offset + t].0[lane]
                };
            }
            let (x, y) = row.split_at(num_x);
            let known = !x.iter().any(|value| value.is_nan());
            mixed.fill(if known { [0.0; 3] } else { [f64::NAN; 3] });
            for state in 0..if known { self.num_states() } else { 0 } {
                let weight = frame.values[frame.offset(Source::Weights, state) + t].0[lane];
                if weight > 0.0 {
                    part.coefficients().predict_one(state, x, &mut eta);
                    part.mean(state, &eta, &mut mean);
                    for (d, sums) in mixed.iter_mut().enumerate() {
                        let wanted = residuals.is_some() && !y[d].is_nan();
                        let [below, above] =
                            if wanted { part.tails(state, &eta, d, y[d]) } else { [f64::NAN; 2] };
                        *sums = [
                            sums[0] + weight * mean[d],
                            sums[1] + weight * below,
                            sums[2] + weight * above,
                        ];
                    }
                }
            }
            for (column, &[mean, mut below, mut above]) in design.outputs.clone().zip(&mixed) {
                means.set(segment.row + t, column, mean);
                if part.support().is_discrete() {
                    let mass = (1.0 - below - above).max(0.0);
                    let share =
                        numbers.uniform((segment.row + t) * size + column - design.outputs.start);
                    (below, above) = (below + share * mass, above + (1.0 - share) * mass);
                }
                residuals
                    .inspect(|sink| sink.set(segment.row + t, column, normal_score(below, above)));
            }
        }
    }
}

/// The standard normal quantile, from whichever tail holds more digits.
pub fn normal_score(below: f64, above: f64) -> f64 {
    if below.is_nan() {
        return f64::NAN;
    }
    SQRT_2 * erfc_inv(2.0 * below.min(above).max(1e-300)) * (below - above).signum()
}
