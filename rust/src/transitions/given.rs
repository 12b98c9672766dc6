//! A transition matrix for each step that comes with the data, as Python hooks give it.

use std::ops::Range;
use std::sync::Arc;

use super::{Kind, Pairs, Probabilities, Transitions, Varying};
use crate::data::{Design, Frame, Inputs, Source};
use crate::error::Result;
use crate::parameters::Definition;
use crate::regression::Sums;
use crate::simd::*;

pub const GIVEN: Kind = Kind {
    name: "given",
    parameters: &[],
    build: |_, size| Ok(Arc::new(Given { size, design: Design::default() })),
};

struct Given {
    size: usize,
    design: Design,
}

impl Transitions for Given {
    fn probabilities(&self) -> Probabilities<'_> {
        Probabilities::Varying(self)
    }

    fn maximize(&self, _sums: &Sums, _next: &mut Definition) -> Result<()> {
        Ok(())
    }

    fn gradient(&self, _sums: &Sums, _out: &mut Definition) -> Result<()> {
        Ok(())
    }
}

impl Varying for Given {
    fn num_states(&self) -> usize {
        self.size
    }

    fn design(&self) -> &Design {
        &self.design
    }

    fn log_probabilities(
        &self,
        frame: &Frame,
        origin: usize,
        steps: Range<usize>,
        out: &mut [Lanes],
    ) {
        vectorized!(|s| for (j, out) in out.chunks_mut(STRIDE).enumerate().take(self.size) {
            let given = frame.column(Source::Transitions, origin * self.size + j, steps.clone());
            for ((out, probability), &live) in
                out.iter_mut().zip(given).zip(&frame.live[steps.clone()])
            {
                out.store(only(mask(s, live), math::ln(probability.load(s))));
            }
        });
    }

    fn row(&self, origin: usize, inputs: &Inputs, out: &mut [f64]) {
        out.copy_from_slice(&inputs.transitions[origin * self.size..][..self.size]);
    }

    fn sums_len(&self) -> usize {
        0
    }

    fn zero(&self) -> Sums {
        Sums::default()
    }

    fn collect(
        &self,
        frame: &Frame,
        _entered: &[u8],
        pairs: Pairs,
        _sums: &mut Sums,
    ) -> Result<()> {
        let mut columns = scratch::<Lanes>(self.size * self.size * STRIDE);
        chunks(frame.len, CHUNK).try_for_each(|steps| pairs(steps, &mut columns))
    }
}
