//! Transitions that are a softmax regression on controls and lagged outputs.

use std::ops::Range;
use std::sync::Arc;

use super::{Kind, Pairs, Probabilities, Transitions, Varying};
use crate::data::{Design, Frame, Inputs};
use crate::error::Result;
use crate::parameters::Axis::{Control, Destination, Lag, State};
use crate::parameters::{Declaration, Definition, Link};
use crate::regression::{Coefficients, Concave, Softmax, Sums, far_lanes};
use crate::simd::*;

pub const LOGIT: Kind = Kind {
    name: "logit",
    parameters: &[
        Declaration::biases(&[State, Destination], Link::Softmax),
        Declaration::lag_weights(&[State, Destination, Lag]),
        Declaration::control_weights(&[State, Destination, Control]).with_optional(State),
    ],
    build: |definition, _| {
        Ok(Arc::new(Logit(Softmax { coefficients: Coefficients::new(definition) })))
    },
};

struct Logit(Softmax);

impl Transitions for Logit {
    fn probabilities(&self) -> Probabilities<'_> {
        Probabilities::Varying(self)
    }

    fn maximize(&self, sums: &Sums, next: &mut Definition) -> Result<()> {
        self.0.coefficients.add_to(&self.0.best_change(sums), next)
    }

    fn gradient(&self, sums: &Sums, out: &mut Definition) -> Result<()> {
        self.0.coefficients.add_to(&self.0.coefficient_gradient(sums), out)
    }
}

impl Varying for Logit {
    fn num_states(&self) -> usize {
        self.0.coefficients.num_states()
    }

    fn design(&self) -> &Design {
        &self.0.coefficients.design
    }

    fn log_probabilities(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) {
        let offsets = self.design().offsets(frame, steps.start);
        let x =
            Columns { values: &frame.values, offsets: &offsets[..self.design().num_regressors()] };
        self.0.evaluate(origin, x, steps.len(), true, out);
    }

    fn row(&self, origin: usize, inputs: &Inputs, out: &mut [f64]) {
        self.0.probabilities(origin, inputs, out);
    }

    fn sums_len(&self) -> usize {
        self.0.sums_len()
    }

    fn zero(&self) -> Sums {
        self.0.zero()
    }

    fn collect(&self, frame: &Frame, entered: &[u8], pairs: Pairs, sums: &mut Sums) -> Result<()> {
        let (size, design) = (self.num_states(), self.design());
        let far = far_lanes(design, frame, entered, sums);
        let mut counts = scratch::<Lanes>(size * size * STRIDE);
        for steps in chunks(frame.len, CHUNK) {
            pairs(steps.clone(), &mut counts)?;
            let offsets = design.offsets(frame, steps.start);
            let x = Columns { values: &frame.values, offsets: &offsets[..design.num_regressors()] };
            for (origin, counts) in counts.chunks_mut(size * STRIDE).enumerate() {
                if let Some(far) = &far {
                    self.0.set_aside(origin, x, &far[steps.clone()], counts, sums);
                }
                self.0.collect(origin, x, counts, steps.len().next_multiple_of(STEP_TILE), sums);
            }
        }
        Ok(())
    }
}
