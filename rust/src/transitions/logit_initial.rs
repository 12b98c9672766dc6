//! An initial distribution that is a softmax regression on each sequence's first row of controls.

use std::sync::Arc;

use super::interface::require_controls;
use super::{Initial, InitialKind, Transitions};
use crate::data::{Design, Frame, Inputs};
use crate::error::Result;
use crate::inference::Posterior;
use crate::parameters::Axis::{Control, Destination};
use crate::parameters::{Declaration, Definition, Link};
use crate::regression::{Coefficients, Concave, Softmax, Sums, far_lanes};
use crate::simd::*;

pub const LOGIT_INITIAL: InitialKind = InitialKind {
    name: "logit_initial",
    parameters: &[
        Declaration::biases(&[Destination], Link::Softmax),
        Declaration::control_weights(&[Destination, Control]),
    ],
    build,
};

struct LogitInitial {
    softmax: Softmax,
    num_states: usize,
}

fn build(definition: &Definition, transitions: &Arc<dyn Transitions>) -> Result<Arc<dyn Initial>> {
    let softmax = Softmax { coefficients: Coefficients::new(definition) };
    Ok(Arc::new(LogitInitial { softmax, num_states: transitions.num_states() }))
}

impl LogitInitial {
    fn design(&self) -> &Design {
        &self.softmax.coefficients.design
    }
}

impl Initial for LogitInitial {
    fn log_probabilities(&self, frame: &Frame, out: &mut [Lanes]) -> Result<()> {
        require_controls(self.design(), frame, 0..1, |_| frame.starting, "init reads")?;
        let (offsets, mut logs) =
            (self.design().offsets(frame, 0), scratch(self.num_states * STRIDE));
        self.softmax.evaluate(
            0,
            Columns { values: &frame.values, offsets: &offsets },
            1,
            true,
            &mut logs,
        );
        out.iter_mut().zip(logs.chunks(STRIDE)).for_each(|(out, logs)| *out = logs[0]);
        Ok(())
    }

    fn probabilities(&self, inputs: &Inputs) -> Result<Vec<f64>> {
        let mut states = vec![0.0; self.num_states];
        self.softmax.probabilities(0, inputs, &mut states);
        Ok(states)
    }

    fn zero(&self) -> Sums {
        self.softmax.zero()
    }

    fn collect(&self, posterior: &Posterior, sums: &mut Sums) {
        let (frame, mut counts) = (posterior.frame(), zeroed::<Lanes>(self.num_states * STRIDE));
        for lane in lanes_of(frame.starting) {
            for (column, first) in counts.chunks_mut(STRIDE).zip(posterior.first_smoothed(lane)) {
                column[0].0[lane] = first;
            }
        }
        let offsets = self.design().offsets(frame, 0);
        let x = Columns { values: &frame.values, offsets: &offsets };
        if let Some(far) = far_lanes(self.design(), frame, &[frame.starting], sums) {
            self.softmax.set_aside(0, x, &far[..1], &mut counts, sums);
        }
        self.softmax.collect(0, x, &counts, STEP_TILE, sums);
    }

    fn maximize(&self, _starts: &[f64], sums: &Sums, next: &mut Definition) -> Result<()> {
        self.softmax.coefficients.add_to(&self.softmax.best_change(sums), next)
    }

    fn gradient(&self, _starts: &[f64], sums: &Sums, out: &mut Definition) -> Result<()> {
        self.softmax.coefficients.add_to(&self.softmax.coefficient_gradient(sums), out)
    }
}
