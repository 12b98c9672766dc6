//! Log densities that come with the data: the user's own, or those that Python emissions gave.

use std::ops::Range;
use std::sync::Arc;

use super::{Density, Estimation, Kind, Prediction};
use crate::data::{Design, Frame, Inputs, OutputScales, Source, Support};
use crate::error::Result;
use crate::parameters::Definition;
use crate::random::Generator;
use crate::regression::Sums;
use crate::simd::*;

pub const PRECOMPUTED: Kind = Kind {
    name: "precomputed",
    parameters: &[],
    build: |_| Ok(Arc::new(Precomputed(Design::default()))),
};

/// It reads no column of `obs`, and so has nothing to learn or to predict.
struct Precomputed(Design);

impl Density for Precomputed {
    fn design(&self) -> &Design {
        &self.0
    }

    fn support(&self, _column: usize) -> Support {
        Support::Real
    }

    fn cost(&self) -> usize {
        1
    }

    fn scored(&self, frame: &Frame, steps: Range<usize>, out: &mut [u8]) {
        out.copy_from_slice(&frame.live[steps.clone()]);
        if frame.has_gaps[Source::Precomputed as usize] {
            let missing = &frame.missing[frame.offset(Source::Precomputed, 0)..][steps];
            out.iter_mut().zip(missing).for_each(|(lanes, missing)| *lanes &= !missing);
        }
    }

    fn log_densities(&self, frame: &Frame, steps: Range<usize>, _scored: &[u8], out: &mut [Lanes]) {
        for (state, out) in out.chunks_mut(STRIDE).enumerate() {
            out[..steps.len()].copy_from_slice(frame.column(
                Source::Precomputed,
                state,
                steps.clone(),
            ));
        }
    }
}

impl Estimation for Precomputed {
    fn sums_len(&self) -> usize {
        0
    }

    fn zero(&self) -> Sums {
        Sums::default()
    }

    fn collect(&self, _frame: &Frame, _posterior: Rows, _scored: &[u8], _sums: &mut Sums) {}

    fn maximize(&self, _sums: &Sums, _scales: &OutputScales, _next: &mut Definition) -> Result<()> {
        Ok(())
    }

    fn gradient(&self, _sums: &Sums, _out: &mut Definition) -> Result<()> {
        Ok(())
    }
}

impl Prediction for Precomputed {
    fn sample(
        &self,
        _state: usize,
        _inputs: &Inputs,
        _generator: &mut Generator,
        _row: &mut [f64],
    ) {
    }

    fn mean(&self, _state: usize, _inputs: &Inputs, _column: usize) -> f64 {
        f64::NAN
    }

    fn covariance(&self, _state: usize, _inputs: &Inputs, _columns: [usize; 2]) -> f64 {
        f64::NAN
    }

    fn tails(&self, _state: usize, _inputs: &Inputs, _column: usize, _value: f64) -> [f64; 2] {
        [f64::NAN; 2]
    }
}
