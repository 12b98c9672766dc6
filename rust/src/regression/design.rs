//! Which columns a regression reads. Lags are windows onto `obs`, never a copy.

use std::ops::Range;

use crate::data::{Frame, Source};
use crate::simd::{Scratch, scratch};

#[derive(Clone, Debug, Default)]
pub struct Design {
    /// The columns of `obs` that it explains and takes lags of.
    pub outputs: Range<usize>,
    pub num_lags: usize,
    pub controls: Vec<usize>,
}

impl Design {
    pub fn num_lagged(&self) -> usize {
        self.outputs.len() * self.num_lags
    }

    /// Without the intercept.
    pub fn num_regressors(&self) -> usize {
        self.num_lagged() + self.controls.len()
    }

    /// Where the regressors, then the outputs, lie in the frame from `step` on.
    pub fn offsets(&self, frame: &Frame, step: usize) -> Scratch<usize> {
        let mut offsets = scratch(self.num_regressors() + self.outputs.len());
        let mut slots = offsets.iter_mut();
        let mut push = |offset| *slots.next().expect("one slot for each column") = offset;
        for back in (1..=self.num_lags).rev() {
            self.outputs.clone().for_each(|c| push(frame.offset(Source::Obs, c) + step - back));
        }
        self.controls.iter().for_each(|&c| push(frame.offset(Source::Controls, c) + step));
        self.outputs.clone().for_each(|c| push(frame.offset(Source::Obs, c) + step));
        offsets
    }

    /// The lanes of each step that have every regressor and at least one output.
    pub fn usable(&self, frame: &Frame, steps: Range<usize>, out: &mut [u8]) {
        out.copy_from_slice(&frame.live[steps.clone()]);
        if !frame.has_gaps.contains(&true) && steps.start >= frame.complete_from {
            return;
        }
        let offsets = self.offsets(frame, steps.start);
        let (regressors, outputs) = offsets.split_at(self.num_regressors());
        let mut absent = scratch::<u8>(out.len());
        absent.fill(u8::MAX);
        for &offset in outputs {
            absent.iter_mut().zip(&frame.missing[offset..]).for_each(|(all, one)| *all &= one);
        }
        let older = (self.num_lags + 1..=frame.required_lags)
            .flat_map(|back| outputs.iter().map(move |at| at - back));
        for missing in
            regressors.iter().copied().chain(older).map(|at| &frame.missing[at..]).chain([&*absent])
        {
            out.iter_mut().zip(missing).for_each(|(lanes, missing)| *lanes &= !missing);
        }
    }

    /// The regressors of one step. `window` ends with the latest full row of `width` outputs.
    #[inline(always)]
    pub fn regressors<'a>(
        &self,
        window: &[f64],
        width: usize,
        controls: &[f64],
        out: &'a mut [f64],
    ) -> &'a [f64] {
        let mut count = 0;
        for back in (1..self.num_lags + 1).rev() {
            for &lag in &window[window.len() - back * width..][self.outputs.clone()] {
                out[count] = if lag.is_nan() { 0.0 } else { lag };
                count += 1;
            }
        }
        for &column in &self.controls {
            out[count] = controls[column];
            count += 1;
        }
        &out[..count]
    }
}
