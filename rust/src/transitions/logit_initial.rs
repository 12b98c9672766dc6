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
    /// The chain state of each class.
    entries: Vec<usize>,
    num_states: usize,
}

fn build(definition: &Definition, transitions: &Arc<dyn Transitions>) -> Result<Arc<dyn Initial>> {
    let softmax = Softmax { coefficients: Coefficients::new(definition) };
    Ok(Arc::new(LogitInitial {
        softmax,
        entries: transitions.entry_states(),
        num_states: transitions.num_states(),
    }))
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
            (self.design().offsets(frame, 0), scratch(self.entries.len() * STRIDE));
        self.softmax.evaluate(
            0,
            Columns { values: &frame.values, offsets: &offsets },
            1,
            true,
            &mut logs,
        );
        out.fill(Lanes([f64::NEG_INFINITY; LANES]));
        self.entries
            .iter()
            .zip(logs.chunks(STRIDE))
            .for_each(|(&state, logs)| out[state] = logs[0]);
        Ok(())
    }

    fn probabilities(&self, inputs: &Inputs) -> Result<Vec<f64>> {
        let (mut classes, mut states) = (vec![0.0; self.entries.len()], vec![0.0; self.num_states]);
        self.softmax.probabilities(0, inputs, &mut classes);
        self.entries.iter().zip(classes).for_each(|(&state, p)| states[state] = p);
        Ok(states)
    }

    fn zero(&self) -> Sums {
        self.softmax.zero()
    }

    fn collect(&self, posterior: &Posterior, sums: &mut Sums) {
        let (frame, mut counts) = (posterior.frame(), zeroed::<Lanes>(self.entries.len() * STRIDE));
        for lane in lanes_of(frame.starting) {
            let first: Vec<f64> = posterior.first_smoothed(lane).collect();
            for (column, &state) in counts.chunks_mut(STRIDE).zip(&self.entries) {
                column[0].0[lane] = first[state];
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
